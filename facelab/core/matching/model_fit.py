"""Fitting the face model to one scan, with each point weighed by how well the sensor saw it.

The fit puts all scans in correspondence, and leaves a Gaussian likelihood over the weights of identity.
"""

from dataclasses import dataclass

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
    state_for,
    surface_of,
    take_step,
)
from facelab.core.matching.face_model import COARSE_MODES, NUISANCE_MODES, FaceModel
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
_SIZE_ERROR = {True: 0.007, False: 0.15}  # of a scanner, and of a size that was estimated

_LEAST_SEEN = 0.12
TOO_LITTLE = "The scan shows too little of a face to be matched. Check its landmarks and units."


@dataclass(frozen=True, eq=False)
class ModelFit:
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
    coarse, surface = _fit_coarsely(model, depth, landmarks), surface_of(depth)
    shape = model.whole._replace(trust=np.ones_like(model.whole.trust), size_stiffness=_SIZE_ERROR[sized] ** -2)
    state = state_for(shape)
    state.pose[:], state.weights[:COARSE_MODES] = coarse.pose, coarse.weights
    if sized:  # then size is a part of identity
        size = np.linalg.norm(coarse.pose[:, 0])
        state.pose[:, :3] /= size
        state.weights[NUISANCE_MODES:] = (size - 1) * model.growth
    expression = floats(coarse.weights @ shape.basis[:COARSE_MODES].reshape(COARSE_MODES, -1)).reshape(3, -1)
    skin, sparseness, misfit = _descend_finely(
        shape, surface, state, expression, depth.density.ravel(), floats(model.areas), model.neighbours
    )
    if not skin @ model.worth >= _LEAST_SEEN * len(skin):
        raise FaceLabError(TOO_LITTLE)
    points = state.moved - state.residuals * state.normals
    identity = identity_likelihood(state.factor, state.weights), distinctness(state.factor, state.weights)
    return ModelFit(state.pose, state.weights, points, state.residuals, skin, sparseness, misfit, *identity)


def _fit_coarsely(model: FaceModel, depth: DepthMap, landmarks: np.ndarray) -> State:
    """The average face's pose, size and expression, unmoved by whatever stands well in front of it."""
    average, surface, sizing = model.coarse, surface_of(depth), model.sizing(landmarks)
    shape = average._replace(
        trust=average.trust.copy(),
        stiffness=_COARSE_STIFFNESS * average.stiffness,
        size_stiffness=_COARSE_SIZE_STIFFNESS,
        size=sizing.scale,
    )
    state = state_for(shape, sizing)
    # The surface alone would not lead a closed mouth to a wide open one.
    state.weights[:] = model.landmark_offsets(landmarks, sizing) @ model.landmark_regression
    _descend_coarsely(shape, surface, state, average.trust, model.coarse_neighbours)
    return state


@kernel
def _descend_coarsely(shape: Shape, surface: Surface, state: State, worth: np.ndarray, neighbours: np.ndarray) -> None:
    measure(shape, surface, state)
    for width, height in _COARSE_STEPS:
        skin = _skin(state, neighbours, height)
        for point in range(len(skin)):
            _set_trust(shape, state, point, worth[point] * skin[point] + 1e-6)
        take_step(shape, surface, state, np.float32(width), np.bool_(True))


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

    `expression` (3, n) is how far the coarse fit moved each point, and `density` is the depth map's, flat.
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
