"""A project: scans, landmark sets, settings, runs and a cache in one crash-safe HDF5 file."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import LandmarkError, ProjectError
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.progress import Progress, silent
from facelab.core.project import catalog, encoding
from facelab.core.project.edits import Edit, Part, differences
from facelab.core.project.records import ANNOTATOR_SETTING, NEUTRAL, Role, Run, RunInfo, ScanInfo
from facelab.core.project.transactions import Transactions

CacheSlot = tuple[str, int | None]
"""The name of a cached result, and the id of its scan, or None if it is of the whole project."""


class Project(Transactions):
    """What a project holds. Every change is on disk when its method, or its `transaction`, returns."""

    def apply(self, edit: Edit, *, force: bool = False) -> None:
        """Makes an edit again, or undoes a `reversed` one. Unless forced, a value that has changed since stays."""
        with self.transaction():
            info = None if edit.scan_id is None else self._scans.get(edit.scan_id)
            if edit.part == Part.SCAN and edit.after["scan"]:
                self._restore_scan(*edit.after["scan"])
                return
            if edit.surface != (info.geometry_key if info else ""):
                return
            if edit.part == Part.SCAN:
                self._withdraw_scan(edit)
                return
            now = self._values(edit)
            values = {name: value for name, value in edit.after.items() if force or now.get(name) == edit.before[name]}
            if info is None:
                for name, value in values.items():
                    self.save_setting(name, value)
            elif edit.part == Part.POINTS:
                self._save_points(info.id, LandmarkSet(now, *edit.rater).updated(values))
            elif edit.part == Part.FIELDS:
                self.update_scan(info.id, **values)
            elif values:
                self._save_trim(info.id, values["trim"])

    # Scans

    @property
    def scans(self) -> list[ScanInfo]:
        """In the order they were imported."""
        return list(self._scans.values())

    def __contains__(self, scan_id: object) -> bool:
        return scan_id in self._scans

    def info(self, scan_id: int) -> ScanInfo:
        if (info := self._scans.get(scan_id)) is None:
            raise ProjectError("That scan is no longer in the project.")
        return info

    def find(self, name: str) -> ScanInfo:
        """By its name, or by its file's name if only one scan has that."""
        found = [scan for scan in self.scans if scan.name == name]
        found = found or [scan for scan in self.scans if scan.file_name == Path(name).name]
        if len(found) != 1:
            raise ProjectError(f"{self.path.name} has no scan named {name!r}. `facelab info` lists its scans.")
        return found[0]

    def add_scan(self, info: ScanInfo, mesh: Mesh, appearance: Appearance | None = None) -> ScanInfo:
        """`mesh` is in its file's own units, which `info.mm_per_unit` turns into millimetres."""
        geometry_key = mesh.key
        with self.transaction():
            self._require_free(info.name)
            observer, sitting = self.setting(ANNOTATOR_SETTING) or (info.observer, info.sitting)
            scan_id = encoding.take_number(self._file.root, "next_scan_id")
            encoding.write_scan(self._file.root, f"scans/{scan_id}", mesh, appearance or Appearance())
            sizes = {"vertices": len(mesh.vertices), "triangles": len(mesh.faces)}
            fields = {"observer": observer, "sitting": sitting, "geometry_key": geometry_key, **sizes, **_NO_POINTS}
            return self._put(replace(info, id=scan_id, **fields))

    def record_addition(self, scan_id: int, mesh: Mesh) -> None:
        """Lets undo take out a bare scan that `add_scan` was just given. An import is not undone, only erased."""
        with self.transaction():
            info = self.info(scan_id)
            self._record(Edit(Part.SCAN, {"scan": None}, {"scan": (info, mesh)}, scan_id, info.geometry_key))

    def update_scan(self, scan_id: int, **fields: Any) -> ScanInfo:
        """Changes fields of its `ScanInfo`. Landmarks stay on the surface when `mm_per_unit` changes."""
        with self.transaction() as change:
            old = self.info(scan_id)
            new = replace(old, **fields)
            if new.name != old.name:
                self._require_free(new.name)
            new = self._put(new)
            before, after = differences(*({name: getattr(each, name) for name in fields} for each in (old, new)))
            self._record(Edit(Part.FIELDS, before, after, scan_id, old.geometry_key))
            if (new.observer, new.sitting, new.mm_per_unit) != (old.observer, old.sitting, old.mm_per_unit):
                change.landmarks.add(scan_id)
                points = encoding.read_points(self._file.root, _set_path(scan_id, (new.observer, new.sitting)))
                new = self._put(replace(new, **_summary(LandmarkSet(points).scaled(new.mm_per_unit))))
            return new

    def remove_scans(
        self, scan_ids: Collection[int], progress: Progress = silent, *, settings: Mapping[str, object] | None = None
    ) -> None:
        """Writes the file anew without the scans, the runs they were in and the cache, and with new `settings`."""
        settings = settings or {}
        self._rewrite(self.path, scan_ids, settings, progress)
        # What was erased must not come back if the edits are done again on another copy.
        self._edits = [
            edit for edit in self._edits if edit.scan_id not in scan_ids and not edit.after.keys() & settings
        ]

    def mesh(self, scan_id: int) -> Mesh:
        """The whole surface, untrimmed, in millimetres and in the frame of the scan's file. Read at each call."""
        info, names = self.info(scan_id), ("vertices", "faces")
        vertices, faces = self._read(
            lambda root: [encoding.read_array(root, f"scans/{info.id}/{name}") for name in names]
        )
        return Mesh(np.multiply(vertices, info.mm_per_unit, dtype=np.float64), faces)

    def appearance(self, scan_id: int) -> Appearance:
        return self._read(lambda root: encoding.read_appearance(self._group(scan_id)))

    def trimmed(self, scan_id: int) -> np.ndarray:
        """(m,) which of the scan's triangles are trimmed away."""
        bits = np.frombuffer(self._trim(scan_id), np.uint8)
        count = self.info(scan_id).triangles
        return np.unpackbits(bits, count=count).view(bool) if len(bits) else np.zeros(count, bool)

    def save_trimmed(self, scan_id: int, trimmed: np.ndarray) -> None:
        with self.transaction():
            self._save_trim(scan_id, np.packbits(trimmed).tobytes() if trimmed.any() else b"")

    # Landmarks

    def landmarks(self, scan_id: int, observer: str | None = None, sitting: str | None = None) -> LandmarkSet:
        """The set in use, or another observer's or sitting's; empty if it has no points yet. In millimetres."""

        info = self.info(scan_id)
        rater = observer or info.observer, sitting or info.sitting
        return LandmarkSet(self._points(scan_id, rater), *rater).scaled(info.mm_per_unit)

    def landmark_sets(self, scan_id: int) -> list[LandmarkSet]:
        """Every set that has points, by observer and sitting."""

        def read(root: h5py.File) -> list[LandmarkSet]:
            group = self._group(scan_id).get("landmarks", ())
            return [encoding.read_landmarks(group, name) for name in group]

        sets = [each.scaled(self.info(scan_id).mm_per_unit) for each in self._read(read)]
        return sorted(sets, key=lambda each: (each.observer, each.sitting))

    def save_landmarks(self, scan_id: int, landmarks: LandmarkSet, *, use: bool = True) -> None:
        """Replaces that observer's and sitting's set; `use` makes it the one in use. An empty set is removed."""
        if not np.isfinite([point.position for point in landmarks.points.values() if point.position]).all():
            raise LandmarkError("A landmark's coordinates are not numbers.")
        with self.transaction():
            info = self.info(scan_id)
            if use and (landmarks.observer, landmarks.sitting) != (info.observer, info.sitting):
                self.update_scan(scan_id, observer=landmarks.observer, sitting=landmarks.sitting)
            # A point that did not change keeps its very bits, which a round trip through mm would not.
            stored = self._points(scan_id, (landmarks.observer, landmarks.sitting))
            same = LandmarkSet(stored).scaled(info.mm_per_unit).points
            kept = {label: stored[label] for label, point in landmarks.points.items() if same.get(label) == point}
            self._save_points(scan_id, landmarks.scaled(1 / info.mm_per_unit).updated(kept), stored)

    # Settings and the cache

    def setting(self, name: str, default: Any = None) -> Any:
        path = f"settings/{name}"
        return self._read(lambda root: encoding.read_json(root, path) if path.encode() in root.id else default)

    def save_setting(self, name: str, value: object) -> None:
        """`value` is anything JSON can hold. What it holds of a person must go in `workflows.projects.erase`."""
        with self.transaction() as change:
            before = {name: self.setting(name)}
            encoding.write_json(self._file.root, f"settings/{name}", value)
            change.settings.add(name)
            self._record(Edit(Part.SETTINGS, *differences(before, {name: self.setting(name)})))

    def cached(self, slot: CacheSlot) -> bytes:
        """What `save_cached` kept there; empty if nothing."""
        group, _, member = (path := _cache_path(slot)).rpartition("/")

        def read(root: h5py.File) -> bytes:
            if group not in self._file.cached and not self.read_only:
                self._file.cached[group] = set(root.get(group, ()))
            return encoding.read_cached(root, path)

        # Only a writer knows that nobody else has stored it.
        return self._read(read) if member in self._file.cached.get(group, (member,)) else b""

    def save_cached(self, entries: Mapping[CacheSlot, bytes]) -> None:
        """Keeps what can be computed again, if the file can take it. A failure leaves no change unsaved."""
        with self._lock:
            if self._change is not None or self.unsaved or self._file.changed_elsewhere():
                return
            with self._file.change():
                for slot, data in entries.items():
                    group, _, member = (path := _cache_path(slot)).rpartition("/")
                    encoding.write_cached(self._file.root, path, data)
                    self._file.cached.get(group, set()).add(member)
            self._file.save_or_drop()

    # Runs

    @property
    def runs(self) -> list[RunInfo]:
        """Oldest first."""
        return list(self._runs.values())

    def run(self, run_id: int, *, fits: bool = True) -> Run:
        def read(root: h5py.File) -> Run:
            if run_id not in self._runs:
                raise ProjectError("That run is no longer in the project.")
            group = root[f"runs/{run_id}"]
            return Run(self._runs[run_id], group["scores"][()], encoding.read_arrays(group["fits"]) if fits else {})

        return self._read(read)

    def add_run(self, run: Run) -> Run:
        with self.transaction() as change:
            for scan_id in (*run.info.probes, *run.info.gallery, *run.info.controls):
                self.info(scan_id)  # one that was removed during the run must leave no trace
            created = datetime.now(UTC).isoformat(timespec="seconds")
            info = replace(run.info, id=encoding.take_number(self._file.root, "next_run_id"), created=created)
            group = self._file.root.create_group(f"runs/{info.id}")
            encoding.write_json(group, "info", catalog.as_row(info))
            encoding.write_array(group, "scores", run.scores)
            encoding.write_arrays(group, "fits", run.fits)
            self._runs, change.runs = self._runs | {info.id: info}, True
        return replace(run, info=info)

    def remove_run(self, run_id: int) -> None:
        with self.transaction() as change:
            del self._file.root[f"runs/{run_id}"]
            self._runs, change.runs = {key: run for key, run in self._runs.items() if key != run_id}, True

    def _values(self, edit: Edit) -> dict[str, Any]:
        """What is there now, of the part that an edit changes."""
        if edit.scan_id is None:
            return {name: self.setting(name) for name in edit.after}
        if edit.part == Part.POINTS:
            return self._points(edit.scan_id, edit.rater)
        return {"trim": self._trim(edit.scan_id)} if edit.part == Part.TRIM else catalog.as_row(self.info(edit.scan_id))

    def _withdraw_scan(self, edit: Edit) -> None:
        """A scan that has since been scored in a run stays, or the run would be lost with it."""
        assert self._change is not None and edit.scan_id is not None
        if self.runs_with([edit.scan_id]):
            return
        root = self._file.root
        for name in root.get("cache", ()):
            root.pop(_cache_path((name, edit.scan_id)), None)
        del root[f"scans/{edit.scan_id}"], self._scans[edit.scan_id]
        self._change.scans.add(edit.scan_id)
        self._record(edit)

    def _restore_scan(self, info: ScanInfo, mesh: Mesh) -> None:
        """Under its old id, which later edits know it by."""
        if info.id in self._scans:
            return
        self._require_free(info.name)
        root = self._file.root
        root.attrs.modify("next_scan_id", max(int(root.attrs["next_scan_id"]), info.id + 1))
        encoding.write_scan(root, f"scans/{info.id}", mesh, Appearance())
        self._put(info)
        self._scans = dict(sorted(self._scans.items()))
        self.record_addition(info.id, mesh)

    def _trim(self, scan_id: int) -> bytes:
        return self._read(
            lambda root: encoding.read_bytes(self._group(scan_id), "trim") if self.info(scan_id).trim_key else b""
        )

    def _save_trim(self, scan_id: int, bits: bytes) -> None:
        info = self.info(scan_id)
        self._record(
            Edit(Part.TRIM, *differences({"trim": self._trim(scan_id)}, {"trim": bits}), scan_id, info.geometry_key)
        )
        encoding.write_bytes(self._group(scan_id), "trim", bits)
        self._put(replace(info, trim_key=digest(bits) if bits else ""))

    def _points(self, scan_id: int, rater: tuple[str, str]) -> dict[str, Landmark]:
        """In the units of the scan's file."""

        def read(root: h5py.File) -> dict[str, Landmark]:
            info = self.info(scan_id)
            is_empty = rater == (info.observer, info.sitting) and not (info.settled or info.proposed)
            return {} if is_empty else encoding.read_points(root, _set_path(scan_id, rater))

        return self._read(read)

    def _save_points(self, scan_id: int, new: LandmarkSet, old: Mapping[str, Landmark] | None = None) -> None:
        """`new` is in the units of the scan's file; so are its `old` points, if the caller has read them."""
        assert self._change is not None
        info, rater = self.info(scan_id), (new.observer, new.sitting)
        old = self._points(scan_id, rater) if old is None else old
        if new.points:
            encoding.write_landmarks(self._file.root, _set_path(scan_id, rater), new)
        elif old:
            del self._file.root[_set_path(scan_id, rater)]
        self._record(Edit(Part.POINTS, *differences(old, new.points), scan_id, info.geometry_key, rater))
        self._change.landmarks.add(scan_id)
        if rater == (info.observer, info.sitting):
            self._put(replace(info, **_summary(new.scaled(info.mm_per_unit))))

    def _group(self, scan_id: int) -> h5py.Group:
        return self._file.root[f"scans/{self.info(scan_id).id}"]

    def _put(self, info: ScanInfo) -> ScanInfo:
        assert self._change is not None
        if not info.name.strip():
            raise ProjectError("A scan needs a name.")
        if not 0 < info.mm_per_unit < np.inf:
            raise ProjectError(f"The scale of {info.name} must be a positive number.")
        expression = NEUTRAL if info.expression.strip().casefold() == NEUTRAL else info.expression.strip()
        info = replace(info, subject=info.subject.strip(), expression=expression, role=Role(info.role))
        self._scans[info.id] = info
        self._change.scans.add(info.id)
        return info

    def _require_free(self, name: str) -> None:
        if name in map(attrgetter("name"), self._scans.values()):
            raise ProjectError(f"There is already a scan named {name!r}.")


def _summary(landmarks: LandmarkSet) -> dict[str, Any]:
    """The fields of `ScanInfo` that describe the set in use."""
    settled = landmarks.settled()
    proposed = {label: point for label, point in landmarks.points.items() if not point.settled}
    return {
        "landmarks_key": landmarks.key(),
        "settled_key": settled.key(),
        "settled": tuple(settled.points),
        "proposed": tuple(proposed),
        "doubt": max((float(point.uncertainty or 0) for point in proposed.values()), default=0.0),
    }


_NO_POINTS = _summary(LandmarkSet())


def _set_path(scan_id: int, rater: tuple[str, str]) -> str:
    return f"scans/{scan_id}/landmarks/{digest(*rater)[:12]}"


def _cache_path(slot: CacheSlot) -> str:
    name, scan_id = slot
    return f"cache/{name}/{'project' if scan_id is None else scan_id}"
