"""Fitting the template to a scan."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.lazy import cached_property
from facelab.core.template.detail import follow, on_to_skin
from facelab.core.template.model import Template, face_template
from facelab.core.template.places import Places
from facelab.core.template.solver import Guides, solve
from facelab.core.template.target import NotSkin, Target

_SETTLED_ERROR = 0.7  # mm in each coordinate; what the model leaves of a settled point's offset is made up afterwards
_PROPOSED_ERROR = 0.6  # times the uncertainty that a proposal states
_STRAY = 20.0  # mm from where the surface puts a settled point, beyond which it is taken for a slip
_MISSED = 1.5  # mm; the fit gives way only to a slip, or to points that would fold it
_OFF_TEMPLATE = 3.5  # mm from the nearest vertex
_LEAST_SEEN = 0.4  # of the middle of the face
_MOST_RESIDUAL = 0.8  # mm, the median over the middle of the face, besides half the noise


@dataclass(frozen=True, eq=False)
class TemplateFit:
    """The template on one scan.

    `vertices` (n, 3) are in the scan's coordinates, in mm. Where `seen` (n,) they lie on its skin; the others are
    filled in. `residuals` (n,) are the mm by which the scan lies outside the nearest face that the model can make,
    and NaN where it has nothing opposite. `pose` takes the template's coordinates to the scan's, with a scale;
    `identity` and `expression` are the weights for `Template.shape`. `problem` says why the fit is poor, if it is.
    """

    vertices: np.ndarray
    seen: np.ndarray
    residuals: np.ndarray
    pose: Transform
    identity: np.ndarray
    expression: np.ndarray
    problem: str = ""

    @property
    def poor(self) -> bool:
        return bool(self.problem)

    @cached_property
    def mesh(self) -> Mesh:
        return Mesh(self.vertices, face_template().faces)

    def locate(self, points: np.ndarray) -> Places:
        """The places on the template of (k, 3) points of the scan."""
        return Places.nearest(self.mesh, points)

    def points(self, places: Places) -> np.ndarray:
        """(k, 3): where places on the template lie on this scan."""
        return places.on(self.mesh)

    def to_scan(self, values: np.ndarray, points: np.ndarray, within: float = 3.0) -> np.ndarray:
        """(k, ...) at a scan's (k, 3) points from (n, ...) values at the vertices; NaN unless `within` mm of it."""
        hits = SurfaceLocator(self.mesh).closest(points)
        carried = Places(hits.faces, hits.barycentric).sample(values, self.mesh.faces)
        carried[hits.distances > within] = np.nan
        return carried

    def from_scan(self, values: np.ndarray, scan: Mesh) -> np.ndarray:
        """(n, ...) at the vertices from values at those of `scan`; NaN where the fit is filled in."""
        return Places.nearest(scan, np.where(self.seen[:, None], self.vertices, np.nan)).sample(values, scan.faces)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "shape": self.pose.inverse()(self.vertices).astype(np.float32),
            "seen": self.seen,
            "residuals": self.residuals.astype(np.float16),
            "pose": self.pose.matrix,
            "identity": self.identity,
            "expression": self.expression,
            "problem": np.frombuffer(self.problem.encode(), np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "TemplateFit":
        pose, problem = Transform.from_matrix(arrays["pose"]), arrays["problem"].tobytes().decode()
        vertices, residuals = pose(arrays["shape"].astype(float)), arrays["residuals"].astype(float)
        return cls(vertices, arrays["seen"], residuals, pose, arrays["identity"], arrays["expression"], problem)


def fit_template(
    mesh: Mesh,
    landmarks: LandmarkSet,
    *,
    noise: float = 0.2,
    not_skin: NotSkin | None = None,
    own: Mapping[str, np.ndarray] | None = None,
    template: Template | None = None,
) -> TemplateFit:
    """Fits the template to a scan in mm, guided by those of its `landmarks` that the template knows.

    Three of the manual landmarks are the least that will do. The fit passes through settled points, and weighs
    proposals by their uncertainty. `own` has the places of further labels, as in `definitions`. `noise` is the scan's,
    in mm. Only training passes a `template`.
    """
    template = template or face_template()
    frame = _starting_frame(template, landmarks)
    labels, guides = _guides(template, landmarks, frame, own or {})
    target = Target(mesh, frame, template.mesh, noise, not_skin)
    solution = solve(template, target, guides)
    vertices = solution.pose(solution.shape)

    misses = guides.points - vertices[guides.vertices]
    settled = np.array([landmarks.points[label].settled for label in labels])
    reached = settled & (np.linalg.norm(misses, axis=1) < _STRAY)
    pinned = guides.vertices[reached]
    if len(pinned):
        vertices += follow(template.parted, template.parted[pinned], misses[reached])
    vertices, seen, residuals = on_to_skin(template, target, vertices, pinned)

    stray = settled & (np.linalg.norm(guides.points - vertices[guides.vertices], axis=1) > _MISSED)
    problem = _problem(template, seen, residuals, target.noise, [labels[index] for index in np.flatnonzero(stray)])
    back, weights = frame.inverse(), (solution.identity, solution.expression)
    return TemplateFit(back(vertices), seen, residuals * back.scale, back @ solution.pose, *weights, problem)


def guiding(landmarks: LandmarkSet, own: Container[str]) -> LandmarkSet:
    """The settled points that a fit takes. Beyond the 20, a confirmed one came from the template, so is left out."""
    known, placed = face_template().landmarks, (Source.MANUAL, Source.IMPORTED)
    return LandmarkSet(
        {
            label: point
            for label, point in sorted(landmarks.settled().points.items())
            if point.position and (label in MANUAL or (point.source in placed and (label in known or label in own)))
        }
    )


def _starting_frame(template: Template, landmarks: LandmarkSet) -> Transform:
    """From the scan to the template's place and size. Points far from the others' consensus count for little."""
    labels = [label for label in MANUAL if landmarks.placed(label)]
    points, mean = landmarks.positions(labels), template.mean[[template.landmarks[label] for label in labels]]
    weights = np.array([1.0 if label in STABLE else 0.2 for label in labels])
    frame = fit_similarity(points, mean, weights)
    for _ in range(4):
        frame = fit_similarity(points, mean, weights / (1 + ((frame(points) - mean) ** 2).sum(1) / 100))
    return frame


def _guides(
    template: Template, landmarks: LandmarkSet, frame: Transform, own: Mapping[str, np.ndarray]
) -> tuple[list[str], Guides]:
    """A place between vertices guides the nearest, unless that has a guide already or the place is off the template."""
    places = {label: template.parted[vertex] for label, vertex in template.landmarks.items()} | dict(own)
    labels = [label for label in places if landmarks.placed(label)]
    wanted = np.array([places[label] for label in labels])
    vertices = cdist(wanted, template.parted).argmin(1)
    offsets = template.parted[vertices] - wanted
    kept = [row for row in np.unique(vertices, return_index=True)[1] if np.linalg.norm(offsets[row]) < _OFF_TEMPLATE]
    labels = [labels[row] for row in kept]
    errors = np.array([_error(landmarks.points[label], frame.scale) for label in labels])
    return labels, Guides(vertices[kept], frame(landmarks.positions(labels)) + offsets[kept], errors)


def _error(point: Landmark, scale: float) -> float:
    return _SETTLED_ERROR if point.settled else _PROPOSED_ERROR * max(scale * (point.uncertainty or 2.0), 0.7)


def _problem(template: Template, seen: np.ndarray, residuals: np.ndarray, noise: float, stray: list[str]) -> str:
    middle = template.regions["face"]
    if stray:
        return f"The template cannot reach {', '.join(stray)}: check that each is in its place."
    if (share := seen[middle].mean()) < _LEAST_SEEN:
        return f"The template lies on skin over only {share:.0%} of the face; the rest is filled in."
    if (residual := np.nanmedian(np.abs(residuals[middle]))) > _MOST_RESIDUAL + noise / 2:
        return f"The scan lies {residual:.1f} mm from any face that the template can make: check its landmarks."
    return ""
