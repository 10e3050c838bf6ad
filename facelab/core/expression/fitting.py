"""Fitting a deformable model to a real scan (Lu and Jain, section 3): pose and weights, by Gauss-Newton steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

from facelab.core.errors import FaceLabError
from facelab.core.expression.blend import LIMITS, MOST_MODES, Blend, Mixer
from facelab.core.expression.synthesis import Synthesizer
from facelab.core.geometry.deviation import SurfaceDistance, on_face, vertex_areas
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.thinning import thin
from facelab.core.geometry.transform import Transform, fit_rigid
from facelab.core.geometry.walking import SurfaceWalker
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.template.fit import TemplateFit

# Tuned on simulated frontal scans (seed 1).
_WIDTHS = (6.0, 4.0, 3.0, 2.0, 1.5, 1.0, 1.0, 1.0)  # mm, for each step, at which a residual counts half
_LANDMARK_WEIGHT = 0.5  # of a landmark's coordinate beside a sample's residual, at the last step
_STIFFNESS = 1.0  # a weight of 1 costs as much as one residual of so many mm
_LIP_EDGE = 2.0  # mm from the lips' line, within which a sample could belong to either lip
_FEWEST_SAMPLES = 100
_CELL = 0.8  # mm to which a very dense scan is thinned for fitting; the error is measured on the scan itself


class RealScan:
    """A scan to measure against, with its 20 landmarks. `distance_to` gives signed distances to it."""

    def __init__(self, locator: SurfaceLocator, landmarks: LandmarkSet) -> None:
        mesh, frame = locator.mesh, face_frame(landmarks)
        self.landmarks, self.distance_to = landmarks, SurfaceDistance(locator, frame)
        mesh = thin(mesh, _CELL)
        near = np.linalg.norm(frame(mesh.vertices) - [0, -10, -40], axis=1) < 130
        self.face: Mesh = mesh.select(near[mesh.faces[:, 0]])[0]
        if not len(self.face.faces):
            raise FaceLabError("The real scan has no surface near its landmarks. Check them in Annotate.")
        self.walker = SurfaceWalker(self.face)


@dataclass(frozen=True, eq=False)
class Alignment:
    """A blend laid on a real scan. `pose` takes the neutral scan's coordinates to the real one's.

    `error` is the mean distance between them in mm, by area over the face.
    """

    blend: Blend
    pose: Transform
    error: float


class ModelFitter:
    """Compares one face's blends with real scans, on the skin that its fitted template marks out."""

    def __init__(self, synthesizer: Synthesizer, mixer: Mixer, fit: TemplateFit) -> None:
        target, self._mixer = synthesizer.target, mixer
        points = target.frame(fit.vertices)
        edge = (np.abs(target.mouth.heights(points)) < _LIP_EDGE) & (np.abs(target.mouth.along(points[:, 0])) < 1.1)
        chosen = np.flatnonzero(fit.seen & on_face(target.to_average(points)) & ~edge)[::2]
        areas = vertex_areas(fit.mesh)[chosen]
        self._areas = areas / areas.mean() if len(areas) else areas
        self._rest = np.vstack([synthesizer.landmarks.require(MANUAL), fit.vertices[chosen]])
        self._skin = synthesizer.skin(self._rest)

    def align(self, blend: Blend, real: RealScan) -> Alignment:
        """The blend as it is, after the best rigid fit."""
        return self._descend(blend, real, None)

    def fit(self, expression: str, real: RealScan) -> Alignment:
        """The blend that comes closest to the real scan, within the limits of the window's sliders."""
        group = self._mixer.group
        subjects = len(group.of(expression))
        others = [name for name in group.expressions if name.casefold() != expression.strip().casefold()]
        model = _Model(expression, subjects, min(MOST_MODES, subjects - 1), others)
        return self._descend(Blend(expression), real, model)

    def _points(self, blend: Blend) -> np.ndarray:
        return self._skin.moved(*self._mixer.movement(blend))

    def _descend(self, blend: Blend, real: RealScan, model: "_Model | None") -> Alignment:
        marks, points = real.landmarks.require(MANUAL), self._points(blend)
        pose = fit_rigid(points[: len(MANUAL)], marks, np.array([1 if each in STABLE else 0.2 for each in MANUAL]))
        basis = np.array([self._points(each) - self._rest for each in model.units()] if model else [])
        basis, weights = basis.reshape(-1, *points.shape), model.start if model else np.zeros(0)
        rows = np.r_[np.arange(len(MANUAL)).repeat(3), np.arange(len(MANUAL), len(points))]
        for width in _WIDTHS:
            normals, residuals, trust = _pairs(pose(points[len(MANUAL) :]), real, width)
            directions = np.vstack([np.tile(np.eye(3), (len(MANUAL), 1)), normals @ pose.rotation])
            residuals = np.r_[(pose.inverse()(marks) - points[: len(MANUAL)]).ravel(), residuals]
            root = np.sqrt(np.r_[np.full(3 * len(MANUAL), _LANDMARK_WEIGHT * width**2), trust * self._areas])
            centre = points.mean(0)
            slopes = [np.cross(points[rows] - centre, directions), directions]
            system = np.c_[*slopes, np.einsum("knx,nx->nk", basis[:, rows], directions)] * root[:, None]
            step = (
                model.step(system, residuals * root, weights) if model else np.linalg.lstsq(system, residuals * root)[0]
            )
            turn = Rotation.from_rotvec(step[:3]).as_matrix()
            pose = pose @ Transform(turn, centre - turn @ centre + step[3:6])
            if model:
                weights = weights + step[6:]
                points = self._points(blend := model.blend(weights))
        distances = np.abs(real.distance_to(pose(points[len(MANUAL) :])))
        if (seen := np.isfinite(distances)).sum() < _FEWEST_SAMPLES:
            raise FaceLabError("The real scan does not overlap this one. Check the landmarks of both.")
        return Alignment(blend, pose, float(np.average(distances[seen], weights=self._areas[seen])))


def _pairs(points: np.ndarray, real: RealScan, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The real scan's normal opposite each point, the distance along it, and Cauchy's weight; 0 beyond its edge."""
    hits = real.walker.closest(points)
    normals = np.einsum("nc,nck->nk", hits.barycentric, real.face.vertex_normals[real.face.faces[hits.faces]])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    residuals = np.einsum("nk,nk->n", hits.points - points, normals)
    opposite = hits.distances < 0.5 + 1.3 * np.abs(residuals)
    return normals, residuals, opposite / (1 + (residuals / width) ** 2)


class _Model:
    """A blend as a vector on which the face depends linearly: subjects, modes, other expressions, and the lids."""

    def __init__(self, expression: str, subjects: int, modes: int, others: Sequence[str]) -> None:
        self._expression, self._others, self._counts = expression, others, [subjects, modes, len(others), 1]
        self.start = np.repeat([1 / subjects, 0, 0, 0], self._counts)

    def units(self) -> list[Blend]:
        """For each weight, the blend that has 1 of it and nothing else."""
        none = Blend(self._expression, weights=[0.0] * self._counts[0])
        return [
            *(replace(none, weights=row) for row in np.eye(self._counts[0]).tolist()),
            *(replace(none, modes=row) for row in np.eye(self._counts[1]).tolist()),
            *(replace(none, others={name: 1.0}) for name in self._others),
            replace(none, lids=-1.0),
        ]

    def step(self, system: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The least-squares change of the pose and of the weights that keeps them within their limits."""
        intensity = self._intensity(weights)
        limits = [
            (0, LIMITS["intensity"][1]),
            *(intensity * np.array(LIMITS[name]) for name in ("modes", "others", "lids")),
        ]
        low, high = np.repeat(limits, self._counts, 0).T - weights
        prior = _STIFFNESS * np.eye(len(weights), system.shape[1], 6)
        rows = np.vstack([np.c_[system, residuals], np.c_[prior, _STIFFNESS * (self.start - weights)]])
        reduced = np.asarray(np.linalg.qr(rows, mode="r"))
        bounds = np.r_[np.full(6, -np.inf), low], np.r_[np.full(6, np.inf), high]
        return lsq_linear(reduced[:, :-1], reduced[:, -1], bounds, method="bvls").x

    def blend(self, weights: np.ndarray) -> Blend:
        """In hundredths, as the sliders are."""
        subjects, modes, others, lids = np.split(weights, np.cumsum(self._counts)[:-1])
        intensity = self._intensity(weights)

        def shown(values: np.ndarray, name: str) -> list[float]:
            return ((values / intensity).clip(*LIMITS[name]).round(2) + 0.0).tolist()

        shares = (subjects / max(subjects.max(), intensity / len(subjects))).clip(0).round(2).tolist()
        amounts = dict(zip(self._others, shown(others, "others"), strict=True))
        return Blend(self._expression, intensity, shares, shown(modes, "modes"), amounts, *shown(-lids, "lids"))

    def _intensity(self, weights: np.ndarray) -> float:
        return float(np.clip(weights[: self._counts[0]].sum(), 0.3, LIMITS["intensity"][1]).round(2))
