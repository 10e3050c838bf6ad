"""Fitting the face model to one scan, with each point weighed by how well the sensor saw it.

The fit puts all scans in correspondence, and leaves a Gaussian likelihood over the weights of identity.
"""

from typing import NamedTuple

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.algebra import ranked
from facelab.core.geometry.depth import DepthMap
from facelab.core.geometry.registration import (
    Shape,
    State,
    Surface,
    floats,
    kernel,
    measure,
    new_state,
    surface_of,
    take_step,
)
from facelab.core.matching.face_model import NUISANCE_MODES, FaceModel, landmark_offsets
from facelab.core.matching.likelihood import distinctness, identity_likelihood

# All were tuned on simulated depth-camera frames, stereo meshes and covered faces.
_COARSE_STEPS = ((6.0, 7.0), (4.0, 5.0), (3.0, 4.0), (2.0, 3.5), (2.0, 3.5))  # mm: the loss's width, a cover's height
_COARSE_STIFFNESS = 3.0  # high, or expression would explain the face's difference from the average
_COARSE_SIZE_STIFFNESS = 400.0
_EXACT_STEPS = (True, True, False, True)  # whether a step of the whole model finds the cost's curvature anew
_LEAST_ERROR = 0.3  # mm, at any point
_CORRELATION = 2.8  # neighbours err together, so a point counts as if its error were this many times the residuals
_MOTION_ERROR = 0.12  # of a point's motion, which the modes describe only so well
_LOSS_WIDTH = 1.2  # in errors
_COVER_HEIGHT, _HIGHEST_SKIN = 3.5, 4.0  # in front of the model: in residuals, and at most in mm
_DENSE = 0.35  # samples a mm², beyond which more add nothing
_SCANNED_SIZE_ERROR, _ESTIMATED_SIZE_ERROR = 0.007, 0.15

_LEAST_SEEN = 0.12
TOO_LITTLE = "The scan shows too little of a face to be matched. Check its landmarks and units."


class ModelFit(NamedTuple):
    """`pose` (3, 4) takes the model, deformed by `weights`, to the scan's face frame.

    For each of the model's n points: `points` (3, n) is where it meets the scan, in the model's frame, and `residuals`
    how far in front of the scan the model lies there. `skin` is 1 on seen skin and 0 where the scan is missing or
    covered; `sparseness` is the area for each of the sensor's samples, 1 at the median. `misfit` is the residuals'
    robust standard deviation in mm, and the last two are what the functions in `likelihood` give.
    """

    pose: np.ndarray
    weights: np.ndarray
    points: np.ndarray
    residuals: np.ndarray
    skin: np.ndarray
    sparseness: np.ndarray
    misfit: float
    likelihood: np.ndarray
    distinctness: float


def fit_model(model: FaceModel, depth: DepthMap, landmarks: np.ndarray, sized: bool) -> ModelFit:
    """Fits pose, expression and identity to a depth map, starting from its (20, 3) landmarks in the same frame."""
    start, surface = (model.coarse, model.coarse_neighbours, model.landmark_regression), surface_of(depth)
    whole = model.whole, model.neighbours, floats(model.areas), model.growth
    fit = _fit(_fit_coarsely(*start, surface, landmarks), *whole, surface, depth.density.ravel(), sized)
    if not fit.skin @ model.worth >= _LEAST_SEEN * len(fit.skin):
        raise FaceLabError(TOO_LITTLE)
    return fit


@kernel
def _fit_coarsely(
    average: Shape, neighbours: np.ndarray, regression: np.ndarray, surface: Surface, landmarks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The average face's pose and weights of expression, unmoved by whatever stands well in front of it."""
    sizing, offsets = landmark_offsets(landmarks)
    stiffness = np.float32(_COARSE_STIFFNESS) * average.stiffness
    shape = Shape(average.points, average.basis, average.trust.copy(), stiffness, _COARSE_SIZE_STIFFNESS, sizing[0, 0])
    state = new_state(shape, sizing)
    for offset, mode in np.ndindex(regression.shape):  # the surface alone would not lead a closed mouth to an open one
        state.weights[mode] += offsets[offset] * regression[offset, mode]
    measure(shape, surface, state)
    for width, height in _COARSE_STEPS:
        skin = _skin(state, neighbours, height)
        for point in range(len(skin)):
            _set_trust(shape, state, point, average.trust[point] * skin[point] + 1e-6)
        take_step(shape, surface, state, np.float32(width), np.bool_(True))
    return state.pose, state.weights


@kernel
def _fit(
    start: tuple[np.ndarray, np.ndarray],
    whole: Shape,
    neighbours: np.ndarray,
    areas: np.ndarray,
    growth: np.ndarray,
    surface: Surface,
    density: np.ndarray,
    sized: bool,
) -> ModelFit:
    """From the coarse fit's pose and weights. `density` is the depth map's, flat."""
    size_error = _SCANNED_SIZE_ERROR if sized else _ESTIMATED_SIZE_ERROR
    shape = Shape(whole.points, whole.basis, np.ones_like(whole.trust), whole.stiffness, size_error**-2, 1.0)
    state, expression = new_state(shape, start[0]), np.zeros_like(whole.points)
    for mode, weight in enumerate(start[1]):
        state.weights[mode] = weight
        expression += weight * whole.basis[mode]
    if sized:  # then size is a part of identity
        size = np.sqrt(state.pose[0, 0] ** 2 + state.pose[1, 0] ** 2 + state.pose[2, 0] ** 2)
        for row, column in np.ndindex(3, 3):
            state.pose[row, column] /= size
        for mode in range(len(growth)):
            state.weights[NUISANCE_MODES + mode] = (size - 1) * growth[mode]
    skin, sparseness, misfit = _descend_finely(shape, surface, state, expression, density, areas, neighbours)
    points = state.moved - state.residuals * state.normals
    likelihood, distinct = identity_likelihood(state.factor, state.weights), distinctness(state.factor, state.weights)
    return ModelFit(state.pose, state.weights, points, state.residuals, skin, sparseness, misfit, likelihood, distinct)


@kernel
def _descend_finely(
    shape: Shape,
    surface: Surface,
    state: State,
    expression: np.ndarray,
    density: np.ndarray,
    areas: np.ndarray,
    neighbours: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns the `skin`, `sparseness` and `misfit` of `ModelFit`, with no skin if too little is seen.

    `expression` (3, n) is how far the coarse fit moved each point.
    """
    measure(shape, surface, state)
    count, seen = len(areas), 0.0
    samples, steady, varying = np.empty_like(areas), np.empty_like(areas), np.empty_like(areas)
    for point in range(count):
        samples[point] = min(max(density[min(state.pixels[point], len(density) - 1)], 1e-3), _DENSE) * areas[point]
        seen += state.seen[point]
    if seen < _LEAST_SEEN * count:
        return np.zeros_like(areas), samples, 0.0
    skin, sparseness, misfit = _skin(state, neighbours, _COARSE_STEPS[-1][1]), np.empty_like(areas), 0.0
    usual = _median(samples, state.seen, state.seen, 0.0)
    for point in range(count):
        sparseness[point] = usual / samples[point]
        motion = expression[0, point] ** 2 + expression[1, point] ** 2 + expression[2, point] ** 2
        steady[point] = _LEAST_ERROR**2 + _MOTION_ERROR**2 * min(motion, 8**2)
        varying[point] = _CORRELATION**2 * (0.3 + 0.7 * sparseness[point] * np.sqrt(sparseness[point]))
    for exact in _EXACT_STEPS:
        misfit = 1.48 * _median(state.residuals, state.seen, skin, 0.5)
        if misfit < 0:
            return np.zeros_like(areas), samples, 0.0
        skin = _skin(state, neighbours, min(_COVER_HEIGHT * np.hypot(misfit, _LEAST_ERROR), _HIGHEST_SKIN))
        for point in range(count):
            variance = steady[point] + varying[point] * misfit**2
            _set_trust(
                shape, state, point, skin[point] / (variance + (state.residuals[point] / _LOSS_WIDTH) ** 2) + 1e-7
            )
        take_step(shape, surface, state, np.float32(1e9), exact)  # the trust is the loss
    for point in range(count):
        skin[point] *= state.seen[point] > 0
    return skin, sparseness, misfit


@kernel
def _set_trust(shape: Shape, state: State, point: int, trust: float) -> None:
    """Above 0, so that `seen` still tells which points lie over the surface, with no need to `measure` again."""
    shape.trust[point], state.seen[point] = trust, trust * (state.seen[point] > 0)


@kernel
def _median(values: np.ndarray, seen: np.ndarray, skin: np.ndarray, least: float) -> float:
    """The upper median size of the values at the seen points with more than the `least` skin; -1 if there are none."""
    sizes, count = np.empty_like(values), 0
    for point in range(len(values)):
        sizes[count] = abs(values[point])
        count += (seen[point] > 0) & (skin[point] > least)
    return ranked(sizes[:count], count // 2) if count else -1.0


@kernel
def _skin(state: State, neighbours: np.ndarray, height: float) -> np.ndarray:
    """(n,) from 1 to 0 as the scan stands `height` mm in front of the model, at a point or at its neighbours."""
    raised, skin = np.zeros(len(neighbours), np.float32), np.zeros(len(neighbours), np.float32)
    for point in range(len(neighbours)):
        if state.seen[point] > 0:
            raised[point] = min(max(-state.residuals[point] / height - 0.5, 0.0), 1.0)
    for point in range(len(neighbours)):
        around, seen = 0.0, 1e-3
        for other in neighbours[point]:
            around += raised[other]
            seen += state.seen[other] > 0
        skin[point] = (1 - raised[point]) * max(1 - around / (0.6 * seen), 0.0) ** 2
    return skin
