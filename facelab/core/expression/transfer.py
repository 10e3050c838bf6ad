"""Steps 2 to 5 of the transfer (Lu and Jain, section 2.2): a control's motion on another face, then on its surface."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.errors import LandmarkError
from facelab.core.expression.group import AVERAGE_OUTER, MODELLED, Motion
from facelab.core.expression.mouth import MouthLine
from facelab.core.geometry.spline import ThinPlateSpline
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.geometry.vectors import smoothstep
from facelab.core.landmarks.derived import carry
from facelab.core.landmarks.frame import average_landmarks, face_frame
from facelab.core.landmarks.labels import BOUNDARY, MANUAL
from facelab.core.landmarks.resampling import GEODESIC
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.lazy import cached_property

# Geodesic and outer points slide a little on the skin from scan to scan, so the surface need not hit them exactly.
_MANUAL_SLACK, _GEODESIC_SLACK, _OUTER_SLACK = 0.1, 3.0, 1.0  # mm, as the spline's smoothing
_ROUNDING = 5.0  # mm; with the bare kernel, each landmark shows as a dimple
# The part of an average head that expressions move: an ellipsoid, in which motion fades towards the shell.
_MOVING_CENTRE, _MOVING_RADII = np.array([0.0, 0, -40]), np.array([90.0, 102, 88])
_BELOW_CHIN = 60.0  # mm from the chin point down to the shell
_FADE_FROM = 0.7  # of the way to the shell
_BLOCK = 512  # points moved at once, on vector units and within the cache
_CLOSEST_PAIR = 0.2  # mm between two manual landmarks
_MOST_UNLIKE = 15.0  # mm RMS from the average face, after scaling to its size


@dataclass(frozen=True, eq=False)
class Target:
    """A face that is to be given an expression. All but `frame` is in the face frame that it leads to."""

    frame: Transform
    points: np.ndarray  # (POINT_COUNT, 3), in the order of a `Motion`
    boundary: np.ndarray  # (up to 6, 3)
    mouth: MouthLine
    to_average: Transform  # brings it to the average face's size and place

    @classmethod
    def of(cls, landmarks: LandmarkSet) -> "Target":
        """From a completed set. Boundary and split points may have been skipped."""
        to_average = _fit_to_average(landmarks.require(MANUAL))
        frame = face_frame(landmarks)
        points = frame(np.vstack([landmarks.require(MODELLED), carry(AVERAGE_OUTER, landmarks)]))
        boundary = frame(landmarks.positions(filter(landmarks.placed, BOUNDARY)))
        return cls(frame, points, boundary, MouthLine.of(landmarks, frame), to_average @ frame.inverse())

    def transfer(self, motions: Sequence[Motion]) -> np.ndarray:
        """(M, POINT_COUNT, 3): each motion as shifts of this face's points, turned and scaled to suit its shape."""
        landmarks = self.points[: len(MODELLED)]
        return np.array([(motion.mapping[1] - motion.mapping[0]) @ landmarks for motion in motions])

    def freedom(self, points: np.ndarray) -> np.ndarray:
        """(n,) for points in the face frame: 1 on the face, falling to 0 for hair, ears, neck and shoulders."""
        below = _BELOW_CHIN - self.to_average(self.points[MANUAL.index("chin")])[1]
        x, y, z = (self.to_average.matrix[:3, :3] @ points.T).astype(np.float32)
        x, y, z = (
            each + np.float32(shift)
            for each, shift in zip((x, y, z), self.to_average.translation - _MOVING_CENTRE, strict=True)
        )
        across, up, back = _MOVING_RADII.tolist()
        squared = (x / across) ** 2 + np.maximum(y / up, y / -float(below)) ** 2 + (np.minimum(z, 0) / back) ** 2
        return smoothstep(np.sqrt(squared), 1, _FADE_FROM)

    @cached_property
    def _splines(self) -> dict[tuple[bool, bool], tuple[np.ndarray, np.ndarray]]:
        return {}

    def spline(self, boundary: bool, outer_points: bool) -> tuple[np.ndarray, np.ndarray]:
        """The centres (k, 3) of the spline psi, and the matrix from their shifts to its weights and affine part."""
        if (boundary, outer_points) not in self._splines:
            driven = self.points if outer_points else self.points[: len(MODELLED)]
            centres = np.vstack([driven, self.boundary]) if boundary else driven
            slack = np.full(len(centres), _OUTER_SLACK)
            slack[: len(MODELLED)] = np.repeat([_MANUAL_SLACK, _GEODESIC_SLACK], [len(MANUAL), len(GEODESIC)])
            shares = ThinPlateSpline.fit(centres, np.eye(len(centres)), slack, _ROUNDING)
            self._splines[boundary, outer_points] = centres, np.vstack([shares.weights, shares.affine])
        return self._splines[boundary, outer_points]


class Deformer:
    """The paper's spline psi, made ready for some points (n, 3) in the coordinates of the target's scan.

    `heights` (n,) tells the side of the mouth line where the points alone do not (see `mouth.part_lips`).
    Without `outer_points`, shifts are given for the 94 landmarks alone.
    """

    def __init__(
        self,
        target: Target,
        points: np.ndarray,
        heights: np.ndarray | None = None,
        *,
        boundary: bool = True,
        split: bool = True,
        outer_points: bool = True,
    ) -> None:
        self._target, self._split, self._count = target, split, len(points)
        centres, self._solver = target.spline(boundary, outer_points)
        self._centres = np.ascontiguousarray(centres.T, np.float32)
        self._parting_at_centres = target.mouth.parting(centres)

        points = target.frame(points)
        self.freedom = freedom = target.freedom(points) if boundary else np.ones(len(points))
        self._moving = np.flatnonzero(freedom > 0)
        points, heights = points.take(self._moving, 0), None if heights is None else heights[self._moving]
        self._rows = np.empty((7, len(points)), np.float32)
        self._rows[:3], self._rows[3:6] = points.T, target.mouth.parting(points, heights).T
        self._rows[6] = freedom[self._moving]

    def shifts(self, motion: np.ndarray) -> np.ndarray:
        """(n, 3) in the scan's coordinates: how the points move when the target's own shift by `motion`."""
        return self.apply(motion, np.zeros((self._count, 3)))

    def apply(self, motion: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Adds the `shifts` to (n, 3) float64 `points`, in place."""
        opening = self._target.mouth.opening(motion) * self._split
        # The spline is smooth, so it carries what is left once the gap between the lips is taken out.
        smooth = -self._parting_at_centres @ opening
        smooth[: len(motion)] += motion
        terms = np.vstack([self._solver @ smooth, opening]) @ self._target.frame.rotation
        _add_shifts(points, self._moving, self._rows, self._centres, np.ascontiguousarray(terms.T, np.float32))
        return points


def _fit_to_average(manual: np.ndarray) -> Transform:
    """Refuses landmarks that no face has."""
    gaps = np.linalg.norm(manual[:, None] - manual, axis=2) + np.diag(np.full(len(manual), np.inf))
    if gaps.min() < _CLOSEST_PAIR:
        first, second = (MANUAL[index] for index in np.unravel_index(gaps.argmin(), gaps.shape))
        raise LandmarkError(f"{first} and {second} lie on the same spot. Move one of them to its own place.")
    average = average_landmarks().positions(MANUAL)
    fit = fit_similarity(manual, average)
    errors = np.linalg.norm(fit(manual) - average, axis=1)
    if np.sqrt((errors**2).mean()) > _MOST_UNLIKE:
        raise LandmarkError(
            f"The landmarks do not lie as on a face; {MANUAL[errors.argmax()]} is farthest out. "
            "Check them in Annotate, and that left and right are the subject's."
        )
    return fit


@compiled(fastmath=True)
def _add_shifts(
    points: np.ndarray, moving: np.ndarray, rows: np.ndarray, centres: np.ndarray, terms: np.ndarray
) -> None:
    """A column of `rows` holds a point, its parting modes and its freedom; `terms` has weights, affine part and gap."""
    count, block = centres.shape[1], np.empty((6, _BLOCK), np.float32)
    px, py, pz, x, y, z = block[0], block[1], block[2], block[3], block[4], block[5]
    for start in range(0, len(moving), _BLOCK):
        size = min(_BLOCK, len(moving) - start)
        for at in range(size):
            px[at], py[at], pz[at] = rows[0, start + at], rows[1, start + at], rows[2, start + at]
            x[at], y[at], z[at] = terms[0, count], terms[1, count], terms[2, count]
        for k in range(count):
            cx, cy, cz, a, b, c = centres[0, k], centres[1, k], centres[2, k], terms[0, k], terms[1, k], terms[2, k]
            for at in range(size):
                distance = np.sqrt(
                    (px[at] - cx) ** 2 + (py[at] - cy) ** 2 + (pz[at] - cz) ** 2 + np.float32(_ROUNDING**2)
                )
                x[at], y[at], z[at] = x[at] + distance * a, y[at] + distance * b, z[at] + distance * c
        for row in range(6):
            values, k = rows[row, start : start + size], count + 1 + row
            a, b, c = terms[0, k], terms[1, k], terms[2, k]
            for at in range(size):
                x[at], y[at], z[at] = x[at] + values[at] * a, y[at] + values[at] * b, z[at] + values[at] * c
        for at in range(size):
            for axis in range(3):
                points[moving[start + at], axis] += block[3 + axis, at] * rows[6, start + at]
