"""Comparing any two scans of a project, such as one before and one after a treatment."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.formats.scans import write_scan
from facelab.core.formats.tables import write_table
from facelab.core.geometry.deviation import Deviation, SurfaceDistance, on_face, vertex_areas, visible
from facelab.core.geometry.mesh import Mesh, triangle_areas
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.thinning import thin
from facelab.core.geometry.transform import Transform
from facelab.core.lazy import cached_property
from facelab.core.matching.overlay import Overlay, Stage
from facelab.core.matching.protocol import Face
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ScanInfo
from facelab.core.shape.fields import built_in_regions, template_areas, widened
from facelab.core.shape.superimposition import DEFAULT_REGION, PATCH_RADIUS, REGIONS, Region, size_ratio, superimpose
from facelab.core.shape.volumes import Columns, RegionChange, SurfaceChange
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.template.fit import TemplateFit
from facelab.core.workflows.morphometry.points import Displacement, naming, shown_labels, size_note
from facelab.core.workflows.morphometry.regions import FACE, find_region, painted_regions

__all__ = ["DEFAULT_REGION", "PATCH_RADIUS", "REGIONS"]
DISPLACEMENT_COLUMNS = (
    "label", "left_mm", "up_mm", "forward_mm", "distance_mm", "reference_source", "other_source", "reviewed",
)  # fmt: skip
DISPLACEMENT_HEADER = ("Landmark (mm)", "Left", "Up", "Forward", "Distance")
_SAME_UNIT = 1.3  # estimates of a unit that differ by less than this factor are taken to be of one unit
_BLOCK = 20_000  # points measured between two reports of progress
_RAY_BLOCKS = 8
_MOST_SUMMED = 100_000  # vertices; the figures of a denser scan come from a sample
_CELL = 0.8  # mm to which a very dense scan is thinned
_BETWEEN_VERTICES = 3.0  # mm about each vertex of a painted region, which join up into one patch
_NOTED_COVER = 150.0  # mm²
_ROUND_COVERS = 5.0  # mm in which a scanner may have run a hand or hair into the skin
_LOOSE = 0.6  # mm RMS in the region aligned on, besides noise, beyond which it did not hold
_LEAST_COVERED = 0.9  # of the region, below which its volumes get a note


@dataclass(frozen=True)
class Settings:
    """How two scans are compared. They are aligned on `region`, and volumes are summed `over` another.

    `region` is one of `REGIONS` or a painted one. With landmarks `around`, or `patches` (points of the reference, in
    mm), it is the skin within `radius` mm of those.
    """

    region: str = DEFAULT_REGION
    around: tuple[str, ...] = ()
    patches: tuple[tuple[float, ...], ...] = ()
    radius: float = PATCH_RADIUS
    over: str = FACE

    @property
    def aligned_on(self) -> str:
        """In words."""
        if self.around:
            return f"the skin within {self.radius:g} mm of {', '.join(self.around)}"
        return REGIONS[self.region].lower() if self.region in REGIONS else self.region


@dataclass(frozen=True, eq=False)
class ScanComparison:
    """`motion` takes the other scan's mesh to the reference's, in mm, and `frame` from there to the face frame.

    `face` and `aligned` sum up the `distances` over the face and over the region aligned on. `change` holds the
    volumes at each vertex of `fit`, the reference's template, and `measured` their sums over the mask `over`.
    """

    reference: ScanInfo
    other: ScanInfo
    settings: Settings
    region: Region
    motion: Transform
    frame: Transform
    face: Deviation
    aligned: Deviation | None
    displacements: tuple[Displacement, ...]
    overlay: Overlay
    fit: TemplateFit
    change: SurfaceChange
    over: np.ndarray
    _remarks: tuple[str, ...]
    _distance_to: SurfaceDistance = field(repr=False)

    @cached_property
    def distances(self) -> np.ndarray:
        """(n,) from each vertex of the reference to the other surface: positive further out, NaN where it has none."""
        return _measure(self._distance_to, self.overlay.fitted.pose.inverse()(self.overlay.fitted.model.vertices))

    @cached_property
    def measured(self) -> RegionChange:
        return self.change.over(self.over)

    @property
    def fitted(self) -> Mesh:
        """The reference's template in the face frame."""
        return self.fit.mesh.with_vertices(self.frame(self.fit.vertices))

    @property
    def notes(self) -> tuple[str, ...]:
        covered = self.measured.distances.covered if self.measured.distances else 0
        lacking = f"Both scans show only {covered:.0%} of the region ({self.settings.over}); the rest is not counted."
        return self._remarks + (lacking,) * (covered < _LEAST_COVERED)

    def summary(self) -> dict[str, Any]:
        """As JSON can hold it."""
        measured = self.measured
        return {
            "reference": self.reference.name,
            "other": self.other.name,
            "region": "patches" if self.settings.around else self.settings.region,
            "units": "mm",
            "over": self.settings.over,
            "volume_gained_mm3": measured.gained,
            "volume_lost_mm3": measured.lost,
            "area_mm2": measured.area,
            "area_gained_mm2": measured.area_gained,
            "area_lost_mm2": measured.area_lost,
            "detectable_mm": self.change.detectable,
            "measured_region": asdict(measured.distances) if measured.distances else None,
            "face": asdict(self.face),
            "aligned_region": asdict(self.aligned) if self.aligned else None,
            "motion": self.motion.matrix.tolist(),
            "landmarks": [dict(zip(DISPLACEMENT_COLUMNS, row, strict=True)) for row in self.displacement_rows()],
            "notes": list(self.notes),
        }

    def displacement_rows(self) -> list[list[Any]]:
        return [
            [each.label, *each.shift.round(4).tolist(), round(each.length, 4), *map(str, each.sources), each.reviewed]
            for each in self.displacements
        ]

    def volume_rows(self) -> list[list[str]]:
        """The figures of the region that is measured over, as names and values in words."""
        measured = self.measured
        if (distances := measured.distances) is None:
            return [["Area in both scans", "none"]]
        return [
            ["Volume gained", f"{measured.gained:,.0f} mm³"],
            ["Volume lost", f"{measured.lost:,.0f} mm³"],
            ["Area in both scans", f"{measured.area:,.0f} mm²"],
            ["Mean distance", f"{distances.mean:+z.2f} mm"],
            ["RMS distance", f"{distances.rms:.2f} mm"],
            ["Range", f"{distances.least:+z.1f} to {distances.greatest:+z.1f} mm"],
            ["Detectable change", f"{self.change.detectable:.1f} mm"],
        ]


def compare(
    study: Study, reference_id: int, other_id: int, settings: Settings | None = None, progress: Progress = silent
) -> ScanComparison:
    """Aligns the other scan with the reference, without scaling it, and measures what differs."""
    over, mask = find_region(study, (settings := settings or Settings()).over)
    scans = study.scan(reference_id), study.scan(other_id)
    infos = scans[0].info, scans[1].info
    (reference, fit, covered), (other, other_fit, also_covered) = parallel_map(
        _prepared, scans, progress, "Reading the scans"
    )
    scale, whole = _common_scale(*infos), scans[1].mesh
    resize = Transform(scale=scale or size_ratio(reference, other))
    if resize.scale != 1:
        other = Face(other.mesh.with_vertices(resize(other.mesh.vertices)), other.landmarks.scaled(resize.scale), False)
        whole = whole.with_vertices(resize(whole.vertices))
    region = _region(study, settings, reference, fit)
    skin, beside_covers = fit.seen & other_fit.seen, _round_about(covered | also_covered)
    jobs: list[Callable[[], Any]] = [
        lambda: SurfaceDistance(SurfaceLocator(whole), other.frame),
        lambda: Columns(fit, partial(_heights, _distance_to(reference), Transform()), skin, beside_covers),
        lambda: superimpose(reference, other, region),
        lambda: _distance_to(other),
    ]
    to_other, columns, (motion, points, residuals), to_thinned = parallel_map(call, jobs, progress, "Measuring volumes")
    aligned_on = region.holds(reference, reference.frame(fit.vertices))
    change, correction = columns.change(partial(_heights, to_thinned, motion.inverse()), aligned_on)
    motion = correction @ motion
    pose = reference.frame @ motion

    model = scans[0].mesh.with_vertices(reference.frame(scans[0].mesh.vertices))
    places, areas = _summed_places(model)
    seen = visible(reference.mesh.with_vertices(reference.frame(reference.mesh.vertices)), places)
    on, held = on_face(places) & seen, region.holds(reference, places) & seen
    distances = np.full(len(places), np.nan)
    distances[on | held] = _measure(to_other, pose.inverse()(places[on | held]), progress)
    if (face := Deviation.of(distances, areas * on)) is None:
        raise FaceLabError(f"{infos[0].name} and {infos[1].name} do not overlap. Choose a region to align them on.")
    aligned = Deviation.of(distances, areas * held)

    notes = [*size_note(infos[0]), *size_note(infos[1])]
    if scale is None:
        notes += [f"{infos[1].name} was scaled to the size of {infos[0].name}, so a difference in size does not show."]
    notes += [f"{info.name}: {each.problem}" for info, each in zip(infos, (fit, other_fit), strict=True) if each.poor]
    notes += [*_cover_notes(infos[0], covered, change), *_cover_notes(infos[1], also_covered, change)]
    if aligned and settings.region != FACE and aligned.rms > _LOOSE + 1.5 * (reference.noise + other.noise):
        notes += [
            f"The scans differ by {aligned.rms:.1f} mm RMS where they were aligned. Try skin that has not changed."
        ]
    stage = Stage(model, pose, points, residuals, (aligned or face).rms)
    return ScanComparison(
        *infos, replace(settings, over=over), region, motion @ resize, reference.frame, face, aligned,
        _displacements(reference, other, pose), Overlay(whole, stage, (stage,)), fit, change, mask,
        tuple(notes), to_other,
    )  # fmt: skip


def measured_over(study: Study, comparison: ScanComparison, name: str) -> ScanComparison:
    """The same comparison with its volumes summed over another region, which takes no time."""
    name, mask = find_region(study, name)
    return replace(comparison, settings=replace(comparison.settings, over=name), over=mask)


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


def _prepared(scan: Scan) -> tuple[Face, TemplateFit, np.ndarray]:
    """The face, its template, and the (n,) vertices of that which lie behind a cover.

    A very dense face is thinned: alignment and volumes gain nothing from finer detail.
    """
    with naming(scan.info):
        face = Face(thin(scan.mesh, _CELL), scan.completed_landmarks, scan.info.sized, quality=scan.quality)
        _ = face.depth  # made here, beside the other scan's
        fit = scan.template
    return face, fit, ~fit.seen & (face.quality.not_skin(fit.vertices) > 0.5 if face.quality else False)


def _cover_notes(info: ScanInfo, covered: np.ndarray, change: SurfaceChange) -> list[str]:
    areas = template_areas() * (covered & built_in_regions()[FACE])
    parts = {
        "were taken for hair or a cover, and are left out of the volumes": areas @ ~change.swollen,
        "look like hair or a cover, but join the skin smoothly and are counted as a swelling": areas @ change.swollen,
    }
    return [f"{info.name}: {area / 100:.0f} cm² {what}." for what, area in parts.items() if area > _NOTED_COVER]


def _round_about(covered: np.ndarray) -> np.ndarray:
    """(n,) the covered vertices, and those so near that the scanner may have run the cover into their skin."""
    return widened(covered, _ROUND_COVERS / 2.5)


def _region(study: Study, settings: Settings, reference: Face, fit: TemplateFit) -> Region:
    if settings.around:
        return Region("patches", tuple(map(tuple, reference.landmarks.require(settings.around))), settings.radius)
    if settings.region in REGIONS:
        return Region(settings.region, settings.patches, settings.radius)
    if settings.region not in (painted := painted_regions(study)):
        raise FaceLabError(f"There is no region '{settings.region}'. Choose from: {', '.join([*REGIONS, *painted])}.")
    return Region("patches", tuple(map(tuple, fit.vertices[painted[settings.region]])), _BETWEEN_VERTICES)


def _summed_places(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that stand for a mesh in sums over its area, and their weights."""
    if len(mesh.vertices) <= _MOST_SUMMED:
        return mesh.vertices, vertex_areas(mesh)
    faces = mesh.faces[:: 1 + len(mesh.faces) // _MOST_SUMMED]
    return mesh.vertices[faces[:, 0]], triangle_areas(mesh.vertices, faces)


def _measure(distance_to: SurfaceDistance, points: np.ndarray, progress: Progress = silent) -> np.ndarray:
    blocks = np.array_split(points, 1 + len(points) // _BLOCK)
    return np.concatenate(list(parallel_map(distance_to, blocks, progress, "Measuring distances")))


def _distance_to(face: Face) -> SurfaceDistance:
    return SurfaceDistance(SurfaceLocator(face.mesh), face.frame)


def _heights(distance_to: SurfaceDistance, motion: Transform, starts: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`SurfaceDistance.along` for rays that `motion` takes to its scan."""
    rays = np.array_split(np.stack([motion(starts), directions @ motion.rotation.T]), _RAY_BLOCKS, axis=1)
    return np.hstack(list(parallel_map(lambda block: distance_to.along(*block), rays)))


def _common_scale(reference: ScanInfo, other: ScanInfo) -> float | None:
    """What brings the other scan to the reference's unit; None if the files cannot tell.

    Two scans in one unknown unit were each scaled to an average face at import, which would hide growth and add the
    error of that estimate.
    """
    if reference.sized or other.sized:
        return 1.0 if reference.sized and other.sized else None
    ratio = reference.mm_per_unit / other.mm_per_unit
    return ratio if 1 / _SAME_UNIT < ratio < _SAME_UNIT else None


def _displacements(reference: Face, other: Face, pose: Transform) -> tuple[Displacement, ...]:
    """Of the landmarks that both scans show."""
    theirs = shown_labels(other.landmarks)
    labels = [label for label in shown_labels(reference.landmarks) if label in theirs]
    starts, ends = reference.frame(reference.landmarks.positions(labels)), pose(other.landmarks.positions(labels))
    return tuple(
        Displacement(label, start, end - start, (reference.landmarks.points[label], other.landmarks.points[label]))
        for label, start, end in zip(labels, starts, ends, strict=True)
    )
