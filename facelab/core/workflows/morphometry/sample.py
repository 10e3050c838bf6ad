"""A sample of scans as shapes: superimposed, with their mean, their principal components and their outliers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from facelab.core.errors import FaceLabError, LandmarkError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.spline import ThinPlateSpline
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.frame import checked_face_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.lazy import cached_property
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ScanInfo
from facelab.core.shape.components import Components, principal_components
from facelab.core.shape.fields import FACE, built_in_regions, extension, template_areas
from facelab.core.shape.procrustes import distances_from, outlying, procrustes
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.template.model import face_template
from facelab.core.workflows.annotation.semilandmarks import with_semilandmarks
from facelab.core.workflows.morphometry.points import shown_labels

SURFACE, LANDMARKS = "surface", "landmarks"
FEWEST_SCANS = 3
_LEAST_SHOWN = 0.5  # of the scans, that must show a point
_LEAST_HELD = 0.25  # of the points, that a scan must show


@dataclass(frozen=True, slots=True)
class Outlier:
    """A scan that is unusual or badly landmarked, with its distance from the mean in mm."""

    scan: ScanInfo
    distance: float
    reason: str


@dataclass(frozen=True, eq=False)
class Sample:
    """n `scans` as shapes of k points: `coordinates` (n, k, 3) in mm, NaN where a scan does not show the point.

    The `points` (k,) are vertices of the template, or labels. Their `weights` (k,) average 1, and on the surface follow
    their areas. `sizes` (n,) are centroid sizes. By scan id, `problems` says why a fit is poor, and `left_out` why
    a scan is not among them.
    """

    scans: tuple[ScanInfo, ...]
    on: str
    keep_size: bool
    points: np.ndarray
    weights: np.ndarray
    coordinates: np.ndarray
    sizes: np.ndarray
    problems: dict[int, str]
    left_out: dict[int, str]
    notes: tuple[str, ...]
    slid: bool = False  # whether it has semilandmarks that were slid

    @cached_property
    def components(self) -> Components:
        return principal_components(self.coordinates, self.weights)

    @cached_property
    def _deviations(self) -> tuple[np.ndarray, np.ndarray]:
        return distances_from(self.components.mean, self.coordinates, self.weights)

    @property
    def distances(self) -> np.ndarray:
        """(n,) each scan's root mean square distance from the mean, in mm."""
        return self._deviations[0]

    @cached_property
    def outliers(self) -> list[Outlier]:
        """The furthest first."""
        distances = self.distances
        far, found = outlying(distances), []
        for index in np.argsort(-distances):
            scan = self.scans[index]
            if far[index] or scan.id in self.problems:
                reason = self.problems.get(
                    scan.id, f"Far from the mean, most of all near {self.furthest_label(index)}."
                )
                found.append(Outlier(scan, float(distances[index]), reason))
        return found

    @cached_property
    def mean_face(self) -> Mesh:
        """The template with the mean shape. Between and beyond the sample's points it is only drawn along."""
        template, mean = face_template(), self.components.mean
        if self.on == SURFACE:
            start = fit_similarity(template.mean[self.points], mean)(template.mean)
            return Mesh(start + self.carried(mean - start[self.points]), template.faces)
        known = np.isin(self.points, list(template.landmarks))
        anchors = template.mean[[template.landmarks[label] for label in self.points[known]]]
        if known.sum() < 6:
            return template.mesh
        return Mesh(
            ThinPlateSpline.fit(anchors, mean[known], smoothing=1.0, rounding=5.0)(template.mean), template.faces
        )

    def morphed(self, moves: np.ndarray) -> Mesh:
        """The mean face after (k, 3) moves of the sample's points."""
        return self.mean_face.with_vertices(self.mean_face.vertices + self.carried(moves))

    def carried(self, moves: np.ndarray) -> np.ndarray:
        """(k, 3) moves of the sample's points, as moves of all the vertices of `mean_face`. NaN counts as none."""
        return self._carry(np.nan_to_num(moves))

    @cached_property
    def _carry(self) -> Callable[[np.ndarray], np.ndarray]:
        if self.on == SURFACE:
            return extension(self.points)
        identity = np.eye(len(self.points))
        return ThinPlateSpline.fit(self.components.mean, identity, 0.1, 5.0)(self.mean_face.vertices).__matmul__

    @property
    def normals(self) -> np.ndarray | None:
        """(k, 3) of the mean surface; None for landmarks."""
        return self.mean_face.vertex_normals[self.points] if self.on == SURFACE else None

    def on_face(self, values: np.ndarray) -> np.ndarray:
        """(k,) values at the points of a sample of surfaces, for all the vertices of `mean_face`: NaN at the others."""
        whole = np.full(len(face_template().mean), np.nan)
        whole[self.points] = values
        return whole

    def outward(self, moves: np.ndarray) -> np.ndarray:
        """For each vertex of `mean_face`, the mm by which (k, 3) moves take it outwards; NaN without data."""
        if (normals := self.normals) is not None:
            return self.on_face(np.einsum("kc,kc->k", moves, normals))
        return np.einsum("kc,kc->k", self.carried(moves), self.mean_face.vertex_normals)

    def furthest_label(self, index: int) -> str:
        """The landmark at or nearest to where one of the scans is furthest from the mean."""
        point = self.points[self._deviations[1][index]]
        if self.on == LANDMARKS:
            return str(point)
        template = face_template()
        return min(
            MANUAL, key=lambda each: np.linalg.norm(template.mean[template.landmarks[each]] - template.mean[point])
        )


def superimposed(
    study: Study, scans: Sequence[ScanInfo], on: str = SURFACE, *, keep_size: bool = False, progress: Progress = silent
) -> Sample:
    """Generalised Procrustes analysis of the scans' fitted templates, or of the scheme's points, once slid.

    It uses the points that half of the scans show. A scan with no face or few of those is left out, with a note.
    """
    if on not in (SURFACE, LANDMARKS):
        raise FaceLabError(f"Shape is analysed on '{SURFACE}' or on '{LANDMARKS}', not on '{on}'.")
    require_enough(len(scans))
    points = np.flatnonzero(built_in_regions()[FACE]) if on == SURFACE else np.array(study.scheme.configuration)
    precision = np.float32 if on == SURFACE else np.float64  # as they are stored
    shapes, problems, failures = np.full((len(scans), len(points), 3), np.nan, precision), {}, {}

    def read(index: int) -> None:
        scan = study.scan(scans[index].id)
        try:
            shapes[index], problem = _surface(scan, points) if on == SURFACE else (_landmarks(study, scan, points), "")
            problems.update({scan.id: problem} if problem else {})
        except FaceLabError as error:
            failures[index] = str(error)

    list(
        parallel_map(
            read, range(len(scans)), progress, "Fitting the template" if on == SURFACE else "Reading landmarks"
        )
    )
    notes, slid = [], False
    if on == LANDMARKS and study.scheme.groups and len(found := sorted(set(range(len(scans))) - set(failures))) > 1:
        sets = [(scans[index].id, study.scan(scans[index].id).completed_landmarks) for index in found]
        try:
            moved = with_semilandmarks(study, sets, slide=True, progress=progress)
            shapes[found], slid = [_shown(each, points) for each in moved], True
        except LandmarkError as error:
            notes.append(f"The semilandmarks are evenly spaced. {error}")
    seen = np.isfinite(shapes[..., 0])
    used = seen.sum(0) >= max(_LEAST_SHOWN * (len(scans) - len(failures)), 1)
    kept = seen[:, used].sum(1) >= max(_LEAST_HELD * used.sum(), 4)
    left_out = {
        scans[index].id: f"{scans[index].name} was left out: {failures.get(index, 'it shows too little of the face.')}"
        for index in np.flatnonzero(~kept).tolist()
    }
    require_enough(kept.sum(), list(left_out.values()))
    used &= seen[kept].any(0)
    if on == LANDMARKS and not used.all():
        notes.append(f"Left out, as most scans lack them: {', '.join(points[~used])}. Detect or place them.")
    infos = tuple(scan for scan, keep in zip(scans, kept, strict=True) if keep)
    if unsized := [scan.name for scan in infos if not scan.sized]:
        more = f" and {len(unsized) - 1} more" * (len(unsized) > 1)
        notes.append(f"A scan whose unit is unknown has an estimated size: {unsized[0]}{more}.")
    if problems := {scan.id: problems[scan.id] for scan in infos if scan.id in problems}:
        notes.append(f"The template fits {len(problems)} of the scans poorly; see the outliers.")
    weights = template_areas()[points[used]] if on == SURFACE else np.ones(used.sum())
    progress("Superimposing", 0, 1)
    result = procrustes(shapes[np.ix_(kept, used)], weights / weights.mean(), keep_size=keep_size)
    return Sample(
        infos, on, keep_size, points[used], weights / weights.mean(), result.coordinates, result.sizes, problems,
        left_out, tuple(notes), slid,
    )  # fmt: skip


def _surface(scan: Scan, vertices: np.ndarray) -> tuple[np.ndarray, str]:
    fit = scan.template
    upright = Transform(fit.pose.rotation, fit.pose.translation).inverse()
    return np.where(fit.seen[vertices, None], upright(fit.vertices[vertices]), np.nan), fit.problem


def _landmarks(study: Study, scan: Scan, labels: np.ndarray) -> np.ndarray:
    return _shown(with_semilandmarks(study, [(scan.id, scan.completed_landmarks)])[0], labels)


def _shown(landmarks: LandmarkSet, labels: np.ndarray) -> np.ndarray:
    """(k, 3) in the face frame; NaN where the scan does not show the point."""
    places = checked_face_frame(landmarks)(landmarks.positions(labels.tolist()))
    return np.where(np.isin(labels, shown_labels(landmarks))[:, None], places, np.nan)


def require_enough(count: int, reasons: Sequence[str] = ()) -> None:
    """Raises if that many scans are too few to analyse. `reasons` say why others were left out."""
    if count < FEWEST_SCANS:
        needed = f"A shape analysis needs at least {FEWEST_SCANS} scans that show a face, and has {count}."
        raise FaceLabError(" ".join([needed, *reasons[:3], "Import or choose more scans."]))
