"""Comparing any two scans of a project, such as one before and one after a treatment."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError, LandmarkError, NoFaceError
from facelab.core.formats.scans import write_scan
from facelab.core.formats.tables import write_table
from facelab.core.geometry.deviation import Deviation, Ruler, on_face, vertex_areas
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.landmarks.sets import Source
from facelab.core.matching.overlay import Overlay, Stage
from facelab.core.matching.protocol import Face
from facelab.core.matching.superimposition import DEFAULT_REGION, PATCH_RADIUS, Region, superimpose
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ScanInfo
from facelab.core.study.outputs import AnyPath
from facelab.core.study.study import Study

_SAME_UNIT = 1.3  # estimates of a unit that differ by less than this factor are taken to be of one unit
_BLOCK = 50_000  # vertices measured between two reports of progress


@dataclass(frozen=True, eq=False)
class Displacement:
    """How one landmark moved: `start` (3,) and `shift` (3,) are mm in the reference's face frame."""

    label: str
    start: np.ndarray
    shift: np.ndarray
    sources: tuple[Source, Source]

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.shift))


@dataclass(frozen=True, eq=False)
class ScanComparison:
    """`motion` takes the other scan's mesh to the reference's, in mm, and `frame` from there to the face frame.

    `distances` (n,) run from each vertex of the reference to the other surface: positive where that lies further
    out, NaN where it has none. `face` and `aligned` sum them up over the face and over the region aligned on.
    """

    reference: ScanInfo
    other: ScanInfo
    region: Region
    motion: Transform
    frame: Transform
    distances: np.ndarray
    face: Deviation
    aligned: Deviation | None
    displacements: tuple[Displacement, ...]
    overlay: Overlay
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """As JSON can hold it."""
        return {
            "reference": self.reference.name,
            "other": self.other.name,
            "region": self.region.name,
            "units": "mm",
            "face": asdict(self.face),
            "aligned_region": asdict(self.aligned) if self.aligned else None,
            "motion": self.motion.matrix.tolist(),
            "landmarks": [dict(zip(DISPLACEMENT_COLUMNS, row, strict=True)) for row in self.displacement_rows()],
            "notes": list(self.notes),
        }

    def displacement_rows(self) -> list[list[Any]]:
        return [
            [moved.label, *moved.shift.round(4).tolist(), round(moved.length, 4), *map(str, moved.sources)]
            for moved in self.displacements
        ]


DISPLACEMENT_COLUMNS = ("label", "left_mm", "up_mm", "forward_mm", "distance_mm", "reference_source", "other_source")


def compare(
    study: Study,
    reference_id: int,
    other_id: int,
    *,
    region: Region | str = DEFAULT_REGION,
    around: Iterable[str] = (),
    radius: float = PATCH_RADIUS,
    progress: Progress = silent,
) -> ScanComparison:
    """Aligns the other scan with the reference, without scaling it, and measures what differs. Stores nothing.

    `around` names landmarks of the reference: the region is then the patches of `radius` mm about them.
    """
    infos = study.project.info(reference_id), study.project.info(other_id)
    reference, other = parallel_map(partial(_face, study), infos, progress, "Reading the scans")
    scale = _common_scale(*infos)
    resize = Transform(scale=scale or _size_ratio(reference, other))
    if resize.scale != 1:
        other = Face(other.mesh.with_vertices(resize(other.mesh.vertices)), other.landmarks.scaled(resize.scale), False)
    if labels := list(around):
        region = Region("patches", tuple(map(tuple, reference.landmarks.require(labels).tolist())), radius)
    region = Region(region) if isinstance(region, str) else region
    motion, points, residuals = superimpose(reference, other, region)

    ruler = Ruler(SurfaceLocator(other.mesh), other.frame)
    starts = motion.inverse()(reference.mesh.vertices)
    blocks = np.array_split(starts, 1 + len(starts) // _BLOCK)
    distances = np.concatenate(list(parallel_map(ruler, blocks, progress, "Measuring distances")))
    model = reference.mesh.with_vertices(reference.frame(reference.mesh.vertices))
    areas = vertex_areas(model)
    face = Deviation.of(distances, areas * on_face(model.vertices))
    if face is None:
        raise FaceLabError(f"{infos[0].name} and {infos[1].name} do not overlap. Choose a region to align them on.")
    aligned = Deviation.of(distances, areas * region.holds(reference, model.vertices))

    pose = reference.frame @ motion
    stage = Stage(model, pose, points, residuals, (aligned or face).rms)
    notes = tuple(
        f"The unit of {info.name} is unknown, so its size is an estimate and so are the distances. Set its unit."
        for info, scan in zip(infos, (reference, other), strict=True)
        if not scan.sized
    )
    if scale is None:
        notes += (f"{infos[1].name} was scaled to the size of {infos[0].name}, so a difference in size does not show.",)
    moves = _displacements(reference, other, pose)
    overlay = Overlay(other.mesh, stage, (stage,))
    return ScanComparison(
        *infos, region, motion @ resize, reference.frame, distances, face, aligned, moves, overlay, notes
    )


def write_distances(study: Study, comparison: ScanComparison, path: AnyPath) -> None:
    """A CSV with a row for each vertex of the reference, at its place in that scan's frame."""
    places = comparison.frame.inverse()(comparison.overlay.fitted.model.vertices)
    columns = np.column_stack([places, comparison.distances]).round(4).T.tolist()
    with study.outputs.file(path) as target:
        header = ["vertex", "x_mm", "y_mm", "z_mm", "distance_mm"]
        write_table(target, header, zip(range(len(places)), *columns, strict=True))


def write_displacements(study: Study, comparison: ScanComparison, path: AnyPath) -> None:
    with study.outputs.file(path) as target:
        write_table(target, DISPLACEMENT_COLUMNS, comparison.displacement_rows())


def write_aligned(study: Study, comparison: ScanComparison, path: AnyPath) -> None:
    """The other scan, moved into the frame and units of the reference's file, as PLY or OBJ."""
    mesh, reference = comparison.overlay.probe, comparison.reference
    motion = comparison.frame.inverse() @ comparison.overlay.fitted.pose
    moved = mesh.with_vertices(motion(mesh.vertices) / reference.mm_per_unit)
    with study.outputs.file(path) as target:
        write_scan(target, moved, study.scan(comparison.other.id).appearance, reference.space)


def _face(study: Study, info: ScanInfo) -> Face:
    try:
        scan = study.scan(info.id)
        face = Face(scan.mesh, scan.completed_landmarks, info.sized)
        _ = face.frame  # found here, where a fault can still be named
    except (LandmarkError, NoFaceError) as error:
        raise type(error)(f"{info.name}: {error}") from error
    return face


def _common_scale(reference: ScanInfo, other: ScanInfo) -> float | None:
    """What brings the other scan to the reference's unit; None if the files cannot tell.

    Two scans in one unknown unit were each scaled to an average face at import, which would hide growth and add the
    error of that estimate.
    """
    if reference.sized or other.sized:
        return 1.0 if reference.sized and other.sized else None
    ratio = reference.mm_per_unit / other.mm_per_unit
    return ratio if 1 / _SAME_UNIT < ratio < _SAME_UNIT else None


def _size_ratio(reference: Face, other: Face) -> float:
    """By the landmarks that expressions do not move."""
    labels = [label for label in STABLE if reference.landmarks.placed(label) and other.landmarks.placed(label)]
    if len(labels) < 3:
        return 1.0
    return fit_similarity(other.landmarks.positions(labels), reference.landmarks.positions(labels)).scale


def _displacements(reference: Face, other: Face, pose: Transform) -> tuple[Displacement, ...]:
    """Of the landmarks that both scans show; a point that was only estimated has no displacement to measure."""
    found = []
    for label in dict.fromkeys([*MANUAL, *reference.landmarks.points]):
        if reference.landmarks.placed(label) and other.landmarks.placed(label):
            first, second = reference.landmarks.points[label], other.landmarks.points[label]
            if Source.ESTIMATED not in (first.source, second.source):
                start, end = reference.frame(np.array(first.position)), pose(np.array(second.position))
                found.append(Displacement(label, start, end - start, (first.source, second.source)))
    return tuple(found)
