"""From the files, folders and manifests that a user gives to a list of scans with their labels."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from facelab.core.errors import BadFileError, FaceLabError
from facelab.core.formats.cameras import Intrinsics, calibration
from facelab.core.formats.frgc import FrgcMetadata
from facelab.core.formats.landmark_files import find_sidecar, landmark_stem, landmark_suffix, read_landmarks
from facelab.core.formats.manifests import MANIFEST_SUFFIXES, Entry, Listing, parse_role, read_manifest
from facelab.core.formats.meshes.depth_images import SUFFIXES as DEPTH_SUFFIXES
from facelab.core.formats.meshes.depth_images import lacks_intrinsics
from facelab.core.formats.naming import infer_labels
from facelab.core.formats.scans import CLOSED_FORMATS, READERS, is_scan, scan_stem, scan_suffix
from facelab.core.formats.tables import WORKBOOKS
from facelab.core.formats.units import parse_units
from facelab.core.lazy import cached_property
from facelab.core.paths import AnyPath, expanded
from facelab.core.study.outputs import origin
from facelab.core.wording import first_few


@dataclass
class Plan(Listing):
    """`inputs` are the files that were read to make it, such as manifests."""

    inputs: list[Path] = field(default_factory=list)

    def calibrate(self, intrinsics: Intrinsics | None, depth_scale: float | None) -> None:
        """Says how its depth images were taken. What is not given is read from the JSON files beside each."""
        known = calibration(intrinsics, depth_scale)
        self.entries = [replace(entry, calibration=known) for entry in self.entries]
        self.inputs += known.files


def plan_import(
    paths: Iterable[AnyPath],
    *,
    subject: str | None = None,
    expression: str | None = None,
    role: str | None = None,
    units: str | None = None,
    landmarks: AnyPath | None = None,
    sidecars: bool = True,
    intrinsics: Intrinsics | None = None,
    depth_scale: float | None = None,
    face: int | None = None,
) -> Plan:
    """Reads no scan. The options hold for every scan, over a manifest; a manifest holds over names."""
    given = {"subject": subject, "expression": expression, "role": role and parse_role(role)}
    given["units"] = units and parse_units(units)
    stated = {name: str(value) for name, value in given.items() if value is not None}
    search = _Search(list(map(expanded, paths)), has_intrinsics=intrinsics is not None)
    drops_role = bool(role and role.strip()) and not stated["role"]
    entries = [
        replace(entry, labels={**entry.labels, **stated}, drops_role=drops_role, face=face)
        for entry in search.entries.values()
    ]
    if landmarks and entries:
        entries = _with_landmarks(entries, expanded(landmarks))
    plan = Plan(_with_sidecars(entries) if sidecars else entries, search.failures, search.notes, search.inputs)
    plan.calibrate(intrinsics, depth_scale)
    return plan


class _Search:
    """The `entries` that some paths come to, by origin."""

    def __init__(self, paths: list[Path], has_intrinsics: bool) -> None:
        self.entries: dict[str, Entry] = {}
        self.failures: list[str] = []
        self.notes: list[str] = []
        self.inputs: list[Path] = []
        self._paths, self._has_intrinsics = paths, has_intrinsics
        self._frgc = FrgcMetadata()
        # Folders given side by side say as much as they would if their parent were given.
        folders = [path for path in paths if path.is_dir()]
        siblings = folders if len(folders) > 1 and len({folder.parent for folder in folders}) == 1 else []
        for path in paths:
            try:
                if path not in siblings:
                    self._add_path(path)
                elif path == siblings[0]:
                    self._add_folders(siblings, path.parent)
            except FaceLabError as error:
                self.failures.append(str(error))
            except OSError as error:
                self.failures.append(f"{path}: it cannot be read ({error.strerror}).")
        self.inputs += self._frgc.files
        if unlabelled := dict.fromkeys(self._frgc.without_expression):
            names = first_few(unlabelled)
            self.notes.append(f"{names}: No expression was found in FRGC's metadata (BEE_DIST). Give it in a manifest.")

    @cached_property
    def _named_files(self) -> dict[Path, Entry]:
        """The files that were given one by one. Their names are read together, as one may explain another."""
        return {entry.path: entry for entry in self._guessed([Entry(path) for path in self._paths if path.is_file()])}

    def _add_path(self, path: Path) -> None:
        if path.is_dir():
            self._add_folders([path], path)
        elif not path.exists():
            raise BadFileError(f"{path}: there is no such file or folder.")
        elif path.suffix.lower() in MANIFEST_SUFFIXES:
            entries = (listing := read_manifest(path)).entries
            self.failures += listing.failures
            self.notes += listing.notes
            self.inputs.append(path)
            # A manifest with a subject column says all that is known, and its blanks are meant.
            self._add(entries if entries and "subject" in entries[0].labels else self._guessed(entries))
        elif path.suffix.lower() in WORKBOOKS:
            raise BadFileError(f"{path.name}: a manifest is a CSV file. Save the sheet as CSV, and import that.")
        elif landmark_suffix(path) not in (None, ".txt", ".pts"):
            raise BadFileError(f"{path.name}: this is a landmark file. Import its scan, and then the landmarks.")
        else:
            self._add([self._named_files.get(path, Entry(path))])

    def _add_folders(self, folders: list[Path], root: Path) -> None:
        scans = {folder: self._without_maps(_scans_in(folder, self.failures)) for folder in folders}
        self._add(self._guessed([Entry(scan) for found in scans.values() for scan in found], root))
        for folder, found in scans.items():
            if (folder / "manifest.csv").is_file():
                self._add_path(folder / "manifest.csv")
            elif not found:
                self.failures.append(f"{folder} holds no scans. FaceLab reads {', '.join(READERS)}.")

    def _without_maps(self, files: list[Path]) -> list[Path]:
        """Among meshes, a 16-bit image with no intrinsics is more likely some map of theirs than a depth image."""
        images = [file for file in files if scan_suffix(file) in DEPTH_SUFFIXES]
        if self._has_intrinsics or len(images) == len(files):
            return files
        maps = dict.fromkeys(filter(lacks_intrinsics, images))
        self.notes += [
            f"{file.name}: Passed over. If it is a depth image, import it with its intrinsics." for file in maps
        ]
        return [file for file in files if file not in maps]

    def _add(self, entries: list[Entry]) -> None:
        for entry in entries:
            # A scan that comes twice, by its folder and by a manifest, keeps what was stated of it.
            if (key := origin(entry.path)) not in self.entries or entry.labels or entry.attributes or entry.landmarks:
                self.entries[key] = entry

    def _guessed(self, entries: list[Entry], root: Path | None = None) -> list[Entry]:
        guesses = infer_labels([entry.path for entry in entries], root, self._frgc)
        return [replace(entry, guesses=guess) for entry, guess in zip(entries, guesses, strict=True)]


def _with_landmarks(entries: list[Entry], path: Path) -> list[Entry]:
    """One scan's landmarks must not be put on several, where they might lie near enough to pass."""
    if len(entries) > 1 and len(names := {each.scan or landmark_stem(path) for each in read_landmarks(path)}) == 1:
        owners = [entry for entry in entries if scan_stem(entry.path) in names]
        if len(owners) != 1:
            raise BadFileError(
                f"{path.name} holds one scan's landmarks, but there are {len(entries)} scans. "
                "Import that scan alone, or name each scan's landmarks in a manifest."
            )
        return [replace(entry, landmarks=path) if entry is owners[0] else entry for entry in entries]
    return [replace(entry, landmarks=path) for entry in entries]


def _with_sidecars(entries: list[Entry]) -> list[Entry]:
    @cache
    def neighbours(folder: Path) -> dict[str, Path]:
        _, _, names = next(os.walk(folder), ("", [], []))
        return {name.lower(): folder / name for name in names}

    def completed(entry: Entry) -> Entry:
        wanted = entry.landmarks is None and entry.wants_sidecar
        found = find_sidecar(entry.path, neighbours(entry.path.parent)) if wanted else None
        return replace(entry, landmarks=found, sidecar=True) if found else entry

    return list(map(completed, entries))


def _scans_in(folder: Path, failures: list[str]) -> list[Path]:
    """Also those in a closed format with no export beside them, so that the user hears of them."""

    def unreadable(error: OSError) -> None:
        failures.append(f"{error.filename}: it cannot be read ({error.strerror}).")

    scans = []
    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        readable = list(filter(is_scan, files))
        exported = set(map(scan_stem, readable))
        closed = [file for file in files if scan_suffix(file) in CLOSED_FORMATS and file.stem not in exported]
        scans += readable + closed
    return scans
