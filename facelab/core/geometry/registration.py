"""Fitting points, rigid or deformable, to a depth map by point-to-plane Gauss-Newton.

There is no search tree: a point's counterpart is the tangent plane of the pixel it lies over. The compiled
loops take float32 arrays with the point as the last axis, so that they run on vector units.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from facelab.core.geometry.depth import DepthMap
from facelab.core.geometry.transform import Transform

POSE = 7
"""A fit's unknowns are three turns, three shifts, the size and then the weights."""
FIXED_SIZE = 1e15
ICP_WIDTHS = (8.0, 6.0, 4.0, 3.0, 2.0, 2.0, 1.5, 1.5, 1.0, 1.0, 1.0, 1.0)

# Damping of a step, so that a pose that the surface leaves open stays where it is.
_TURN_DAMPING, _SHIFT_DAMPING = 20.0, 0.02


class Shape(NamedTuple):
    """`points` (3, n) + sum of weight * `basis` (k, 3, n). A point counts by its `trust` (n,), 0 if it is missing.

    A weight w costs as much as a residual of sqrt(`stiffness` (k,)) * w mm, and a change of size by
    the share s as much as one of sqrt(`size_stiffness`) * s mm.
    """

    points: np.ndarray
    basis: np.ndarray
    trust: np.ndarray
    stiffness: np.ndarray
    size_stiffness: float = FIXED_SIZE


class Surface(NamedTuple):
    """What the compiled loops need of a `DepthMap`."""

    planes: np.ndarray
    place: tuple[float, float, float]


class State(NamedTuple):
    """A fit in progress, changed in place. All but `pose` (3, 4) and `weights` (k,) is working room.

    `moved` (3, n) are the deformed points and `normals` (3, n) their planes', both in the shape's own frame.
    `residuals` (n,) are positive in front of the surface; `seen` (n,) is the trust of the points that lie over it.
    """

    pose: np.ndarray
    weights: np.ndarray
    moved: np.ndarray
    normals: np.ndarray
    residuals: np.ndarray
    seen: np.ndarray
    jacobian: np.ndarray
    factor: np.ndarray


@dataclass(frozen=True, eq=False)
class Fit:
    """`pose` takes the deformed points to the depth map's frame. `residuals` (n,) are mm, NaN off the surface."""

    pose: Transform
    weights: np.ndarray
    residuals: np.ndarray

    @classmethod
    def of(cls, state: State) -> "Fit":
        residuals = np.where(state.seen > 0, state.residuals, np.nan).astype(float)
        return cls(Transform.from_matrix(state.pose), state.weights.astype(float), residuals)

    @property
    def rms(self) -> float:
        seen = self.residuals[np.isfinite(self.residuals)]
        return float(np.sqrt(np.mean(seen**2))) if len(seen) else np.nan


def floats(values: np.ndarray | Sequence[float]) -> np.ndarray:
    """The one array layout that the compiled loops take."""
    return np.require(values, np.float32, ["C", "W"])


def shape_of(points: np.ndarray, basis: np.ndarray | None = None, stiffness: float | np.ndarray = 0.0) -> Shape:
    """From `points` (n, 3), NaN for a missing one, and the displacements `basis` (k, n, 3)."""
    basis = np.zeros((0, len(points), 3)) if basis is None else basis
    present = np.isfinite(points).all(1)
    return Shape(
        floats(np.where(present, points.T, 0)),
        floats(basis.transpose(0, 2, 1)),
        floats(present),
        floats(np.full(len(basis), stiffness)),
    )


def surface_of(depth: DepthMap) -> Surface:
    return Surface(depth.planes, depth.grid.place)


def state_for(shape: Shape, pose: Transform | None = None) -> State:
    modes, _, count = shape.basis.shape
    sizes = [(modes,), (3, count), (3, count), (count,), (count,), (POSE + modes, count), (POSE + modes,) * 2]
    return State(floats((pose or Transform()).matrix[:3]), *(np.zeros(size, np.float32) for size in sizes))


def register(
    shape: Shape, target: DepthMap, start: Transform | None = None, widths: Sequence[float] = ICP_WIDTHS
) -> Fit:
    """The pose and weights that lay `shape` on `target`. Rigid ICP is `register(shape_of(points), target)`.

    There is one step for each of `widths`: the residual in mm at which a point counts half (Cauchy's loss).
    """
    state = state_for(shape, start)
    descend(shape, surface_of(target), state, floats(widths), True)
    return Fit.of(state)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def descend(shape: Shape, surface: Surface, state: State, widths: np.ndarray, exact: bool) -> None:
    """Takes a step for each width, then measures. Unless `exact`, it reuses the curvature in `state.factor`."""
    step = np.empty(len(state.factor), np.float32)
    measure(shape, surface, state)
    for width in widths:
        linearise(shape, state, width, step)
        if exact:
            factorise(shape, state, 0)
        solve(state.factor, step, 0)
        for mode in range(len(state.weights)):
            state.weights[mode] += step[POSE + mode]
        _move(state.pose, step)
        measure(shape, surface, state)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def measure(shape: Shape, surface: Surface, state: State) -> None:
    """Deforms and places the points, and finds each one's plane and residual."""
    moved, normals, pose, planes = state.moved, state.normals, state.pose, surface.planes
    flat = moved.reshape(-1)
    copy_into(flat, shape.points.reshape(-1))
    weights, motions = state.weights, shape.basis.reshape(len(state.weights), len(flat))
    fours = len(weights) - len(weights) % 4
    for mode in range(0, fours, 4):  # four at a time, because storing the sum costs more than adding to it
        a, b, c, d = weights[mode], weights[mode + 1], weights[mode + 2], weights[mode + 3]
        for index in range(len(flat)):
            first = a * motions[mode, index] + b * motions[mode + 1, index]
            flat[index] += first + c * motions[mode + 2, index] + d * motions[mode + 3, index]
    for mode in range(fours, len(weights)):
        for index in range(len(flat)):
            flat[index] += weights[mode] * motions[mode, index]
    left, bottom, density = np.float32(surface.place[0]), np.float32(surface.place[1]), np.float32(surface.place[2])
    xx, xy, xz, xt = pose[0, 0], pose[0, 1], pose[0, 2], pose[0, 3]
    yx, yy, yz, yt = pose[1, 0], pose[1, 1], pose[1, 2], pose[1, 3]
    zx, zy, zz, zt = pose[2, 0], pose[2, 1], pose[2, 2], pose[2, 3]
    half, residuals, seen, trust = np.float32(0.5), state.residuals, state.seen, shape.trust
    for point in range(len(trust)):
        a, b, c = moved[0, point], moved[1, point], moved[2, point]
        x, y, z = xx * a + xy * b + xz * c + xt, yx * a + yy * b + yz * c + yt, zx * a + zy * b + zz * c + zt
        # The map's outermost pixels hold no plane, so a point beyond them finds none.
        column = np.uint32(min(max(int((x - left) * density + half), 0), planes.shape[1] - 1))
        row = np.uint32(min(max(int((y - bottom) * density + half), 0), planes.shape[0] - 1))
        a, b, c = planes[row, column, 0], planes[row, column, 1], planes[row, column, 2]
        residuals[point] = a * x + b * y + c * z - planes[row, column, 3]
        seen[point] = trust[point] if c > 0 else np.float32(0)
        normals[0, point] = xx * a + yx * b + zx * c
        normals[1, point] = xy * a + yy * b + zy * c
        normals[2, point] = xz * a + yz * b + zz * c


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def linearise(shape: Shape, state: State, width: float, downhill: np.ndarray) -> None:
    """Fills `state.jacobian`, weighted by the loss, and `downhill`, the cost's negative gradient. Spoils `normals`."""
    jacobian, residuals, seen = state.jacobian, state.residuals, state.seen
    x, y, z = state.moved[0], state.moved[1], state.moved[2]
    a, b, c = state.normals[0], state.normals[1], state.normals[2]
    count = len(seen)
    pull = np.empty(count, np.float32)
    for point in range(count):
        pull[point] = np.sqrt(seen[point] / (np.float32(1) + (residuals[point] / width) ** 2))
    for axis in range(3):
        normal, row = state.normals[axis], jacobian[3 + axis]
        for point in range(count):
            normal[point] *= pull[point]
            row[point] = normal[point]
    for point in range(count):
        pull[point] *= residuals[point]
    row = jacobian[6]
    for point in range(count):
        row[point] = a[point] * x[point] + b[point] * y[point] + c[point] * z[point]
    for row, u, m, v, n in ((jacobian[0], y, c, z, b), (jacobian[1], z, a, x, c), (jacobian[2], x, b, y, a)):
        for point in range(count):
            row[point] = u[point] * m[point] - v[point] * n[point]
    for mode in range(len(state.weights)):
        row, u, v, w = jacobian[POSE + mode], shape.basis[mode, 0], shape.basis[mode, 1], shape.basis[mode, 2]
        for point in range(count):
            row[point] = a[point] * u[point] + b[point] * v[point] + c[point] * w[point]
    for unknown in range(len(jacobian)):
        row, total = jacobian[unknown], np.float32(0)
        for point in range(count):
            total -= row[point] * pull[point]
        downhill[unknown] = total
    size = np.sqrt(state.pose[0, 0] ** 2 + state.pose[1, 0] ** 2 + state.pose[2, 0] ** 2)
    downhill[6] -= shape.size_stiffness * (size - 1)
    for mode in range(len(state.weights)):
        downhill[POSE + mode] -= shape.stiffness[mode] * state.weights[mode]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def factorise(shape: Shape, state: State, first: int) -> None:
    """The Cholesky factor of the normal equations for the unknowns from `first` on, into `state.factor`."""
    factor = state.factor
    np.dot(state.jacobian, state.jacobian.T, factor)
    for row in range(first, len(factor)):
        if row < POSE:
            prior = _TURN_DAMPING if row < 3 else _SHIFT_DAMPING if row < 6 else shape.size_stiffness
        else:
            prior = shape.stiffness[row - POSE]
        # The small share keeps the pivot positive in float32 when two modes are nearly the same.
        floor = np.float32(prior + 1e-5 * factor[row, row] + 1e-9)
        factor[row, row] += floor
        for column in range(first, row + 1):
            total, left, right = factor[row, column], factor[row, first:column], factor[column, first:column]
            for inner in range(len(left)):
                total -= left[inner] * right[inner]
            factor[row, column] = np.sqrt(max(total, floor)) if column == row else total / factor[column, column]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def solve(factor: np.ndarray, step: np.ndarray, first: int) -> None:
    """Turns the negative gradient in `step` into the Gauss-Newton step."""
    for row in range(first, len(step)):
        total, left, known = step[row], factor[row, first:row], step[first:row]
        for inner in range(len(left)):
            total -= left[inner] * known[inner]
        step[row] = total / factor[row, row]
    for row in range(len(step) - 1, first - 1, -1):
        step[row] /= factor[row, row]
        solved, left, unknown = step[row], factor[row, first:row], step[first:row]
        for inner in range(len(left)):
            unknown[inner] -= left[inner] * solved


@njit(cache=True, nogil=True)
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """For flat arrays. Assigning to a slice would take numba seconds longer to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _move(pose: np.ndarray, step: np.ndarray) -> None:
    """Puts a small turn (by Cayley's formula), shift and change of size, in the shape's frame, before `pose`."""
    x, y, z = step[0] / 2, step[1] / 2, step[2] / 2
    gain, growth = 2 / (1 + x * x + y * y + z * z), 1 + step[6]
    for row in range(3):
        a, b, c = pose[row, 0], pose[row, 1], pose[row, 2]
        pose[row, 3] += a * step[3] + b * step[4] + c * step[5]
        u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
        pose[row, 0] = growth * (a + gain * (u + v * z - w * y))
        pose[row, 1] = growth * (b + gain * (v + w * x - u * z))
        pose[row, 2] = growth * (c + gain * (w + u * y - v * x))
