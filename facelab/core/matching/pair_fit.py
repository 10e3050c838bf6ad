"""Comparing two scans point by point: their detail beyond the face model, and a fit of one directly to the other."""

from functools import lru_cache

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.registration import (
    Shape,
    State,
    Surface,
    descend,
    floats,
    kernel,
    new_state,
    shape_of,
)
from facelab.core.matching.face_model import NUISANCE_MODES, FaceModel
from facelab.core.matching.model_fit import ModelFit
from facelab.core.matching.protocol import Arrays

WIDTHS = (0.8, 0.6, 0.5, 0.4, 0.3, 0.3)
"""Of the loss at each step of the fit of two clean scans, in mm."""

_WIDTHS = floats(WIDTHS)
_EXACT_STEPS = 3  # the others reuse the cost's curvature
_SIZE_STIFFNESS = 400.0
_NOISE_LEFT = 0.3  # of a sensor's noise, in the depth map; measured on simulated depth cameras
_TYPICAL_MISMATCH = 0.8

# The rows of `point_bytes`, and what 1 is stored as.
_SKIN, _DETAIL, _NOISE = range(3)
_FULL, _BYTES_PER_MM = 127, 40
_STEPS_PER_MM, _MISSING = 200, -(2**15)  # of `packed` lengths


def point_bytes(model: FaceModel, fit: ModelFit, noise: float) -> np.ndarray:
    """(3, n) int8 for a scan with `noise` mm: at each point its share of skin, its detail and its noise."""
    return _point_bytes(fit.residuals, fit.skin, fit.sparseness, floats(model.worth), fit.misfit, noise)


@compiled(fastmath=True, error_model="numpy", nogil=False)
def _point_bytes(
    residuals: np.ndarray, skin: np.ndarray, sparseness: np.ndarray, worth: np.ndarray, misfit: float, noise: float
) -> np.ndarray:
    rows = np.empty((3, len(skin)), np.int8)
    for point in range(len(skin)):
        detail = residuals[point] / np.sqrt(residuals[point] ** 2 + (1.4 * misfit + 1e-3) ** 2) * skin[point]
        detail *= np.sqrt(worth[point] / (0.3 + 0.7 * sparseness[point])) / 2
        left = _BYTES_PER_MM * _NOISE_LEFT * noise * np.sqrt(sparseness[point])
        rows[_SKIN, point], rows[_NOISE, point] = np.rint(_FULL * skin[point]), np.rint(min(left, _FULL))
        rows[_DETAIL, point] = np.rint(_FULL * min(max(detail, -1), 1))
    return rows


def skin_of(*scans: np.ndarray) -> np.ndarray:
    """(n,) from the `point_bytes` of some scans: whether all of them show skin there."""
    return np.min(scans, 0)[_SKIN] > _FULL / 4


@compiled(nogil=False)
def packed(lengths: np.ndarray) -> np.ndarray:
    """An array of mm in 16 bits each, as prepared scans keep their points and depths."""
    old, new = lengths.ravel(), np.empty(lengths.size, np.int16)
    for at in range(len(old)):
        steps = np.rint(old[at] * np.float32(_STEPS_PER_MM))
        new[at] = min(steps, np.float32(2**15 - 1)) if steps > _MISSING else np.float32(_MISSING)
    return new.reshape(lengths.shape)


@compiled(nogil=False)
def unpacked(steps: np.ndarray) -> np.ndarray:
    """The reverse of `packed`, in float32."""
    old, new = steps.ravel(), np.empty(steps.size, np.float32)
    for at in range(len(old)):
        new[at] = np.float32(np.nan) if old[at] == _MISSING else np.float32(old[at]) * np.float32(1 / _STEPS_PER_MM)
    return new.reshape(steps.shape)


@kernel
def compare_detail(probe: np.ndarray, gallery: np.ndarray, worth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `point_bytes`, (g,) each: the agreement of the scans' detail as a z-score, and the share of skin in both."""
    agreement, shared = np.empty(len(gallery)), np.empty(len(gallery))
    for row in range(len(gallery)):
        total = squares = both = np.float32(0)
        for point in range(len(worth)):
            product = np.float32(probe[_DETAIL, point]) * np.float32(gallery[row, _DETAIL, point])
            total += product
            squares += product * product
            both += worth[point] * np.float32(probe[_SKIN, point]) * np.float32(gallery[row, _SKIN, point])
        agreement[row], shared[row] = total / np.sqrt(squares + 1), both / (_FULL**2 * len(worth))
    return agreement, shared


def fit_pairs(
    model: FaceModel,
    surface: Surface,
    probe: np.ndarray,
    gallery: Arrays,
    rows: np.ndarray,
    poses: np.ndarray,
    weights: np.ndarray,
    tolerance: float,
    stiffness: float,
    steps: int,
) -> np.ndarray:
    """Lays some `rows` of the gallery on a probe, improving their `poses` and `weights` in place.

    `probe` is its `point_bytes`. Returns (len(rows),): the log odds that a point disagrees by more than `tolerance`
    mm and the two scans' noise.
    """
    theirs, settings = (
        (gallery["points"], gallery["point_bytes"]),
        (_WIDTHS[:steps], float(tolerance), float(stiffness)),
    )
    return _fit_pairs(_moving_face(model), surface, probe, *theirs, *settings, rows, poses, weights)


@lru_cache(maxsize=2)
def _moving_face(model: FaceModel) -> Shape:
    return shape_of(model.points, model.modes[:NUISANCE_MODES])._replace(trust=floats(model.worth))


@kernel
def _fit_pairs(
    average: Shape,
    surface: Surface,
    probe: np.ndarray,
    points: np.ndarray,
    gallery: np.ndarray,
    widths: np.ndarray,
    tolerance: float,
    stiffness: float,
    rows: np.ndarray,
    poses: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    worth = average.trust
    shape = Shape(average.points.copy(), average.basis, worth.copy(), average.stiffness.copy(), _SIZE_STIFFNESS, 1.0)
    state = new_state(shape, np.eye(4))
    count, mismatches = len(worth), np.empty(len(rows))
    squared_tolerances, widened = np.empty(count, np.float32), np.empty(len(widths), np.float32)
    for index in range(len(rows)):
        row, skin, precision = rows[index], 1e-6, 1e-6
        for point in range(count):
            noise = np.float32(probe[_NOISE, point]) ** 2 + np.float32(gallery[row, _NOISE, point]) ** 2
            squared_tolerances[point] = tolerance**2 + noise / _BYTES_PER_MM**2
            both = worth[point] * np.float32(probe[_SKIN, point]) * np.float32(gallery[row, _SKIN, point]) / _FULL**2
            shape.trust[point] = both * tolerance**2 / squared_tolerances[point]
            skin, precision = skin + both, precision + shape.trust[point]
        # A noisy pair has a wider loss and stiffer modes, and each point counts by its noise against the others'.
        looseness = np.sqrt(skin / precision)
        for point in range(count):
            shape.trust[point] *= looseness**2
            for axis in range(3):
                shape.points[axis, point] = points[row, axis, point] / _STEPS_PER_MM
        for step in range(len(widths)):
            widened[step] = widths[step] * looseness
        for mode in range(len(shape.stiffness)):
            shape.stiffness[mode] = stiffness * looseness**3
        fit = State(poses[row], weights[row], *state[2:])
        size = np.sqrt(fit.pose[0, 0] ** 2 + fit.pose[1, 0] ** 2 + fit.pose[2, 0] ** 2)
        descend(Shape(*shape[:5], np.float64(size)), surface, fit, widened, np.intp(_EXACT_STEPS))
        # A tenth of a face counts as unlike, so that a small overlap proves little.
        unlike, alike = 0.1 * count * _TYPICAL_MISMATCH, 0.1 * count * (1 - _TYPICAL_MISMATCH)
        for point in range(count):
            share = fit.residuals[point] ** 2 / (fit.residuals[point] ** 2 + squared_tolerances[point])
            unlike, alike = unlike + fit.seen[point] * share, alike + fit.seen[point] * (1 - share)
        mismatches[index] = np.log(unlike / alike)
    return mismatches
