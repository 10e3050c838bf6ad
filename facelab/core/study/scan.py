"""One scan, and every answer about it. Each is computed here alone, and goes through the cache."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import LandmarkError
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.frame import corrected_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Project
from facelab.core.study.cache import Arrays, Cache
from facelab.core.study.edits import Changes

if TYPE_CHECKING:  # algorithms are imported where they are used: most jobs need few of them, and so start sooner
    from facelab.core.detection.face import FoundFace
    from facelab.core.detection.quality import Quality
    from facelab.core.expression.group import ControlGroup
    from facelab.core.geometry.geodesics import GeodesicSurface
    from facelab.core.geometry.nearest import SurfaceLocator
    from facelab.core.landmarks.semilandmarks import Group
    from facelab.core.landmarks.tracing import Track
    from facelab.core.matching.protocol import Face, Method
    from facelab.core.template.fit import TemplateFit

Value = TypeVar("Value")
_NONE_PLACED = LandmarkSet().positions(MANUAL)


class Scan:
    """A scan of a project, always as it is now. Lengths are mm, in the frame of the scan's file.

    It is only a handle, so a list of thousands holds no mesh. Nothing here changes the project but `change_points`.
    """

    def __init__(self, project: Project, cache: Cache, scan_id: int) -> None:
        self._project, self._cache, self.id = project, cache, scan_id
        self._memory = cache

    def aside(self) -> "Scan":
        """A handle with a memory of its own, for passing work that must not push the scans in use out of theirs."""
        scan = copy(self)
        scan._memory = Cache(None)
        return scan

    # What is stored

    @property
    def info(self) -> ScanInfo:
        return self._project.info(self.id)

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def frame(self) -> Transform | None:
        """To the face frame, as found at import; None if no face was found."""
        return self.info.frame

    @property
    def mesh(self) -> Mesh:
        """The surface without what is trimmed away: what every job sees."""
        return self.held("mesh", self._read_mesh)

    @property
    def appearance(self) -> Appearance:
        return self.held("appearance", self._read_appearance)

    @property
    def thumbnail(self) -> bytes:
        """A small PNG of the face."""

        def draw() -> Arrays:
            from facelab.core.geometry.thumbnails import thumbnail

            frame = self.frame and Transform(scale=1 / self.info.view_scale) @ self.frame
            return {"png": np.frombuffer(thumbnail(self.mesh, self.appearance, frame), np.uint8)}

        return self.stored("thumbnail", self.info.found_frame, draw)["png"].tobytes()

    def _read_mesh(self) -> Mesh:
        whole = self._project.mesh(self.id)
        return whole.select(~self._project.trimmed(self.id))[0] if self.info.trim_key else whole

    def _read_appearance(self) -> Appearance:
        whole = self._project.appearance(self.id)
        if not self.info.trim_key:
            return whole
        kept = ~self._project.trimmed(self.id)
        return whole.select(kept, self._project.mesh(self.id).select(kept)[1])

    @property
    def landmarks(self) -> LandmarkSet:
        """The set in use, as stored."""
        return self._project.landmarks(self.id)

    def change_points(self, changes: Changes, *, if_still: LandmarkSet | None = None) -> None:
        """Changes some points of the set in use. The others stay as they are now.

        With `if_still`, the set that the changes were worked out from, a point that has changed since stays too.
        """
        with self._project.transaction():
            now = self._project.landmarks(self.id, if_still.observer, if_still.sitting) if if_still else self.landmarks
            before = (if_still or now).points
            changes = {label: point for label, point in changes.items() if now.points.get(label) == before.get(label)}
            self._project.save_landmarks(self.id, now.updated(changes), use=False)

    # The surface

    @property
    def locator(self) -> "SurfaceLocator":
        from facelab.core.geometry.nearest import SurfaceLocator

        return self.held("locator", lambda: SurfaceLocator(self.mesh))

    @property
    def geodesics(self) -> "GeodesicSurface":
        from facelab.core.geometry.geodesics import THINNED, GeodesicSurface

        shares = self.info.triangles > THINNED  # the locator, which it seldom needs on a lighter scan
        return self.held("geodesics", lambda: GeodesicSurface(self.mesh, self.locator if shares else None))

    # The face

    @property
    def found_face(self) -> "FoundFace | None":
        """What the landmark network makes of the face that was found at import; None if there was none."""
        from facelab.core.detection.face import FoundFace, read_face

        info = self.info
        if not info.has_face:
            return None

        def compute() -> Arrays:
            assert info.found is not None
            return read_face(self.mesh, info.found @ Transform(scale=1 / info.mm_per_unit)).to_arrays()

        stored = partial(self.stored, "face", info.found_frame, compute)
        return self.held("face", lambda: FoundFace.from_arrays(stored()), info.found_frame)

    def keep_face(self, face: "FoundFace") -> None:
        """Takes the face that a search has just found as `found_face`, which saves running the network again."""
        self._cache.put(("face", self.id), (self.info.surface_key, self.info.found_frame), face.to_arrays())

    @property
    def quality(self) -> "Quality | None":
        """Its noise, coverage and covers; None if no face was found and fewer than three landmarks show one."""
        from facelab.core.detection.quality import Quality

        placed = (LandmarkSet() if self.info.has_face else self.landmarks.settled()).positions(MANUAL)
        if not self.info.has_face and np.isfinite(placed[:, 0]).sum() < 3:
            return None
        with suppress(LandmarkError):  # the landmarks lie on one line
            inputs = self.info.found_frame, digest(placed.round(6))
            return Quality.from_arrays(self.stored("quality", inputs, lambda: self._quality_at(placed).to_arrays()))
        return None

    def _quality_at(self, placed: np.ndarray) -> "Quality":
        from facelab.core.detection.propose import face_to_use

        return self._measured(face_to_use(self.mesh, self.found_face, placed))

    def _measured(self, face: "FoundFace") -> "Quality":
        from facelab.core.detection.quality import measure_quality

        return self.held("measured", lambda: measure_quality(self.mesh, face), face)

    # Landmarks

    def detected(self, known: LandmarkSet | None = None, *, search: bool = False) -> dict[str, Landmark]:
        """The detector's proposals for those of the 20 that are not settled in `known`. Raises `NoFaceError`.

        With `search` the face is searched for anew, so that not even its frame comes from anybody's landmarks.
        """
        points = known.points if known else {}
        settled = LandmarkSet({label: points[label] for label in MANUAL if label in points and points[label].settled})
        if len(settled.points) == len(MANUAL):
            return {}

        def propose() -> dict[str, Landmark]:
            from facelab.core.detection.propose import propose_landmarks

            return propose_landmarks(self.mesh, self._search() if search else self.found_face, settled, self._measured)

        if self.info.has_face and not (search or settled.points):  # from the stored face, as quickly as by storing them
            return dict(self.held("detected", propose, self.info.found_frame))
        name, inputs = "searched" if search else "guided", (self.info.found_frame, settled.key())
        return _as_points(self.stored(name, inputs, lambda: _as_arrays(propose())))

    def _search(self) -> "FoundFace":
        """Of several faces, the one nearest to that which was chosen."""
        from facelab.core.detection.search import find_faces

        frame = self.frame or Transform()
        return min(find_faces(self.mesh, millimetres=True), key=lambda face: np.abs(frame(face.landmarks)).mean())

    @property
    def completed_landmarks(self) -> LandmarkSet:
        """The set in use, with the detector's proposals for those of the 20 that it lacks."""
        stored = self.landmarks
        if all(label in stored.points for label in MANUAL):
            return stored
        return stored.updated({**self.detected(stored), **stored.points})

    def all_landmarks(self, landmarks: LandmarkSet | None = None) -> LandmarkSet:
        """The set in use, or `landmarks`, with as many of the paper's 105 points as its placed ones allow."""
        landmarks = self.landmarks if landmarks is None else landmarks
        if sum(map(landmarks.placed, MANUAL)) < 2:
            return landmarks

        def compute() -> Arrays:
            from facelab.core.landmarks.derived import derive

            return _as_arrays(derive(self.geodesics, landmarks))

        derived = _as_points(self.stored("derived", landmarks.key(MANUAL), compute))
        return landmarks.updated(derived | dict(landmarks.settled().points))

    def frame_with(self, landmarks: LandmarkSet) -> Transform | None:
        """As `frame`, unless there is none or the anchors that a person placed in `landmarks` are somewhere else."""
        return corrected_frame(self.frame, landmarks)

    def tracks(self, groups: Iterable["Group"], landmarks: LandmarkSet, *, keep: bool = True) -> list["Track"]:
        """Curves and patches drawn on the scan through `landmarks`. Without `keep`, as in a drag, none is stored."""
        from facelab.core.landmarks import tracing

        frame = self.frame_with(landmarks)

        def of(group: "Group") -> list["Track"]:
            def compute() -> Arrays:
                return tracing.to_arrays(tracing.trace(self.geodesics, frame, landmarks, [group]))

            points, name = landmarks.positions(group.points).round(6) + 0.0, f"tracks-{digest(group.label)}"
            inputs = digest(repr(group), points, frame and frame.matrix.tolist())
            return tracing.from_arrays(self.stored(name, inputs, compute) if keep else self.held(name, compute, inputs))

        return [track for group in groups for track in of(group)]

    # The template

    @property
    def template(self) -> "TemplateFit":
        """The template fitted to the scan, through the settled points of the set in use. Raises `NoFaceError`."""
        known = self.landmarks
        return self.held("template", lambda: self.template_through(known), (self.info.found_frame, known.settled()))

    def template_through(self, known: LandmarkSet, own: Mapping[str, np.ndarray] | None = None) -> "TemplateFit":
        """The template through the settled points of `known`; `own` gives the places of labels that it does not know.

        Stored proposals play no part, as other scans may have taught them.
        """
        from facelab.core.template.fit import TemplateFit, fit_template, guiding

        settled = guiding(known, own or {})

        def compute() -> Arrays:
            quality = self._quality_at(settled.positions(MANUAL))  # not `quality`, which may rest on another set
            guides = settled.updated(self.detected(settled))
            return fit_template(
                self.mesh, guides, noise=quality.noise_mm, not_skin=quality.not_skin, own=own
            ).to_arrays()

        places = [place.round(2).tolist() for place in (own or {}).values()]
        inputs = self.info.found_frame, settled.key(), places
        name = "own-template" if own else "guided-template" if settled.points else "template"
        # Not held in memory: learning from many examples would push out the scan that is being worked on.
        return TemplateFit.from_arrays(self.stored(name, inputs, compute))

    # Matching

    def face(self, controls: "ControlGroup | None" = None, *, given: bool = True) -> "Face":
        """The scan as a matching method sees it. With `controls` it has `motions`.

        Its landmarks are those that people gave it, unless not `given`, and the detector's own for the rest. Stored
        proposals play no part, as other scans may have taught them, and a score depends on its two scans alone.
        """
        from facelab.core.matching.protocol import Face

        settled = self.landmarks.settled() if given and self.info.settled else LandmarkSet()
        landmarks = settled.updated(self.detected(settled, search=not given and bool(self.info.settled)))
        # With the mesh at hand, measuring again is about as quick as storing.
        quality = self._quality_at(_NONE_PLACED) if self.info.has_face else self.quality
        quality = quality or self._quality_at(landmarks.positions(MANUAL))
        face = Face(self.mesh, landmarks, self.info.sized, lambda: self.appearance, quality=quality)
        if controls is None:
            return face
        return replace(face, motions=partial(_motions, controls, self.all_landmarks(landmarks)))

    def face_key(self, *, given: bool = True) -> str:
        """Changes when `face` does, and costs no reading."""
        info = self.info
        landmarks = (
            ((info.settled_key or info.landmarks_key) if given else "searched") if info.settled else info.found_frame
        )
        return f"{info.surface_key} {info.sized} {landmarks}"

    def prepared(self, method: "Method", *, given: bool = True, keep: bool = False) -> Any:
        """What `method.prepare` makes of the scan as a probe. With `keep`, stored if the method `packs_probes`."""
        slot, inputs = ("probe", self.id), (type(method).__qualname__, method.settings, self.face_key(given=given))
        if method.packs_probes and (arrays := self._cache.find(slot, inputs)) is not None:
            return arrays
        probe = method.prepare(self.face(given=given))
        if keep and method.packs_probes:
            self._cache.put(slot, inputs, probe)
        return probe

    # The cache

    def held(self, name: Hashable, build: Callable[[], Value], key: Hashable = None) -> Value:
        """`build()`, kept in memory under `name` while the scan is in use and its surface and `key` stay the same."""
        info = self.info
        return self._memory.held(self.id, info.triangles, name, (info.surface_key, key), build)

    def stored(self, name: str, inputs: object, compute: Callable[[], Arrays]) -> Arrays:
        """`compute()`, kept in the project under `name` while the surface and `inputs` (as JSON) stay the same."""
        return self._cache.stored((name, self.id), (self.info.surface_key, inputs), compute)


class UnstoredScan(Scan):
    """A scan that is in no project, such as a file to identify or a probe that was degraded."""

    def __init__(
        self,
        info: ScanInfo,
        mesh: Mesh,
        appearance: Appearance | None = None,
        landmarks: LandmarkSet | None = None,
        face: "FoundFace | None" = None,
    ) -> None:
        self._cache = self._memory = Cache(None)
        self.id = info.id
        self._mesh, self._appearance, self._landmarks = mesh, appearance or Appearance(), landmarks or LandmarkSet()
        self._info = replace(info, settled=tuple(self._landmarks.settled().points))
        if face:
            self.held("face", lambda: face, info.found_frame)

    @property
    def info(self) -> ScanInfo:
        return self._info

    @property
    def mesh(self) -> Mesh:
        return self._mesh

    @property
    def appearance(self) -> Appearance:
        return self._appearance

    @property
    def landmarks(self) -> LandmarkSet:
        return self._landmarks


def _as_arrays(points: dict[str, Landmark]) -> Arrays:
    return {
        "labels": np.array(list(points), "U"),
        "positions": LandmarkSet(points).positions(points),
        "sources": np.array([str(point.source) for point in points.values()], "S"),
        "uncertainties": np.array([point.uncertainty for point in points.values()], float),
    }


def _as_points(arrays: Arrays) -> dict[str, Landmark]:
    columns = (arrays[name].tolist() for name in ("labels", "positions", "sources", "uncertainties"))
    return {
        label: Landmark(tuple(position), Source(source.decode()), False, None if math.isnan(error) else error)
        for label, position, source, error in zip(*columns, strict=True)
    }


def _motions(
    group: "ControlGroup",
    landmarks: LandmarkSet,
    points: np.ndarray,
    *,
    generic: bool = False,
    modes: int = 0,
    controls: int = 0,
) -> Arrays:
    from facelab.core.expression.model import expression_bases

    if controls:
        subjects = group.subjects[:controls]
        group = replace(group, motions=tuple(motion for motion in group.motions if motion.subject in subjects))
    return expression_bases(group, landmarks, points, generic=generic, modes=modes or None)
