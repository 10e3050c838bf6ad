"""Fitting points, rigid or deformable, to a depth map by point-to-plane Gauss-Newton.

There is no search tree: a point's counterpart is the tangent plane of the pixel it lies over. The compiled
loops take float32 arrays with the point as the last axis, so that they run on vector units.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.algebra import aligned, inner_products
from facelab.core.geometry.depth import DepthMap
from facelab.core.geometry.transform import Transform

POSE = 7
"""A fit's unknowns are three turns, three shifts, the size and then the weights."""
FIXED_SIZE = 1e15
ICP_WIDTHS = (8.0, 6.0, 4.0, 3.0, 2.0, 2.0, 1.5, 1.5, 1.0, 1.0, 1.0, 1.0)

# Damping of a step, so that a pose that the surface leaves open stays where it is.
_TURN_DAMPING, _SHIFT_DAMPING = 20.0, 0.02

kernel = compiled(fastmath=True, error_model="numpy")
# A step takes a microsecond, and counting references to its arrays a fifth as long. Without that, it cannot allocate.
_step = compiled(fastmath=True, error_model="numpy", _nrt=False)


class Shape(NamedTuple):
    """`points` (3, n) + sum of weight * `basis` (k, 3, n). A point counts by its `trust` (n,), 0 if it is missing.

    A weight w costs as much as a residual of sqrt(`stiffness` (k,)) * w mm, and a scale that is s away from
    `size` as much as one of sqrt(`size_stiffness`) * s mm.
    """

    points: np.ndarray
    basis: np.ndarray
    trust: np.ndarray
    stiffness: np.ndarray
    size_stiffness: float = FIXED_SIZE
    size: float = 1.0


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
    room: np.ndarray
    jacobian: np.ndarray
    factor: np.ndarray
    step: np.ndarray
    pixels: np.ndarray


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
    array = np.ascontiguousarray(values, np.float32)
    return array if array.flags.writeable else array.copy()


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
    return new_state(shape, (pose or Transform()).matrix)


@compiled(nogil=False)
def new_state(shape: Shape, matrix: np.ndarray) -> State:
    """`state_for` for compiled loops. The pose is the first three rows of `matrix`."""
    f4, size, count = np.float32, POSE + len(shape.basis), len(shape.trust)
    return State(
        pose=matrix[:3].astype(f4),
        weights=np.zeros(len(shape.basis), f4),
        moved=np.zeros((3, count), f4),
        normals=np.zeros((3, count), f4),
        residuals=np.zeros(count, f4),
        seen=np.zeros(count, f4),
        room=np.zeros((4, count), f4),
        jacobian=aligned(size * count).reshape(size, count),
        factor=np.zeros((size, size), f4),
        step=np.zeros(size, f4),
        pixels=np.zeros(count, np.uint32),
    )


def register(
    shape: Shape, target: DepthMap, start: Transform | None = None, widths: Sequence[float] = ICP_WIDTHS
) -> Fit:
    """The pose and weights that lay `shape` on `target`. Rigid ICP is `register(shape_of(points), target)`.

    There is one step for each of `widths`: the residual in mm at which a point counts half (Cauchy's loss).
    """
    state = state_for(shape, start)
    descend(shape, surface_of(target), state, floats(widths), len(widths))
    return Fit.of(state)


@_step
def descend(shape: Shape, surface: Surface, state: State, widths: np.ndarray, exact: int) -> None:
    """Takes a step for each width, then measures. After the first `exact` steps it reuses `state.factor`."""
    measure(shape, surface, state)
    for count in range(len(widths)):
        take_step(shape, surface, state, widths[count], count < exact)


@_step
def take_step(shape: Shape, surface: Surface, state: State, width: float, exact: bool) -> None:
    """After `measure`: one step of `descend`."""
    first = np.intp(0)  # a literal would have its own copy of the callees compiled
    gradient(shape, state, width)
    if exact:
        factorise(shape, state, first)
    solve(state, first)
    _move(state.pose, state.step)
    measure(shape, surface, state)


@_step
def measure(shape: Shape, surface: Surface, state: State) -> None:
    """Deforms and places the points, and finds each one's plane and residual."""
    moved, normals, pose, planes, weights = state.moved, state.normals, state.pose, surface.planes, state.weights
    points, basis, count = shape.points, shape.basis, len(shape.trust)
    fours = len(weights) - len(weights) % 4
    for axis in range(3):
        for point in range(count):
            moved[axis, point] = points[axis, point]
        for mode in range(0, fours, 4):  # four at a time, because storing the sum costs more than adding to it
            a, b, c, d = weights[mode], weights[mode + 1], weights[mode + 2], weights[mode + 3]
            for point in range(count):
                first = a * basis[mode, axis, point] + b * basis[mode + 1, axis, point]
                moved[axis, point] += first + c * basis[mode + 2, axis, point] + d * basis[mode + 3, axis, point]
        for mode in range(fours, len(weights)):
            for point in range(count):
                moved[axis, point] += weights[mode] * basis[mode, axis, point]
    left, bottom, density = np.float32(surface.place[0]), np.float32(surface.place[1]), np.float32(surface.place[2])
    last_row, last_column = np.float32(planes.shape[0] - 1), np.float32(planes.shape[1] - 1)
    xx, xy, xz, xt = pose[0, 0], pose[0, 1], pose[0, 2], pose[0, 3]
    yx, yy, yz, yt = pose[1, 0], pose[1, 1], pose[1, 2], pose[1, 3]
    zt, zero, pixels, found = pose[2, 3], np.float32(0), state.pixels, state.room
    # Three loops, so that only the look-up itself is left without vector instructions.
    for point in range(count):
        a, b, c = moved[0, point], moved[1, point], moved[2, point]
        # The map's outermost pixels hold no plane, so a point beyond them finds none.
        column = min(max(np.rint((xx * a + xy * b + xz * c + xt - left) * density), zero), last_column)
        row = min(max(np.rint((yx * a + yy * b + yz * c + yt - bottom) * density), zero), last_row)
        pixels[point] = np.int32(row * (last_column + np.float32(1)) + column)
    flat, last_pixel = planes.reshape(-1, 4), np.uint32(planes.shape[0] * planes.shape[1] - 1)
    for point in range(count):
        pixel = min(pixels[point], last_pixel)  # in bounds even if the fit has gone to NaN
        a, b, c, d = flat[pixel, 0], flat[pixel, 1], flat[pixel, 2], flat[pixel, 3]
        found[0, point], found[1, point], found[2, point], found[3, point] = a, b, c, d
    for axis in range(3):
        a, b, c = pose[0, axis], pose[1, axis], pose[2, axis]
        for point in range(count):
            normals[axis, point] = a * found[0, point] + b * found[1, point] + c * found[2, point]
    for point in range(count):
        along = normals[0, point] * moved[0, point] + normals[1, point] * moved[1, point]
        shift = xt * found[0, point] + yt * found[1, point] + zt * found[2, point]
        state.residuals[point] = along + normals[2, point] * moved[2, point] + shift - found[3, point]
    for point in range(count):
        state.seen[point] = shape.trust[point] * np.float32(found[2, point] > 0)


@_step
def gradient(shape: Shape, state: State, width: float) -> None:
    """Puts the cost's negative gradient in `state.step`, and each point's share in the loss in `state.room[3]`."""
    moved, normals, force, step, basis = state.moved, state.normals, state.room, state.step, shape.basis
    count, modes, per_width = len(shape.trust), len(state.weights), np.float32(1) / width
    for point in range(count):
        force[3, point] = state.seen[point] / (np.float32(1) + (state.residuals[point] * per_width) ** 2)
    for axis in range(3):
        for point in range(count):
            force[axis, point] = -force[3, point] * state.residuals[point] * normals[axis, point]
    about_x = about_y = about_z = along_x = along_y = along_z = outward = np.float32(0)
    for point in range(count):
        x, y, z = moved[0, point], moved[1, point], moved[2, point]
        a, b, c = force[0, point], force[1, point], force[2, point]
        about_x, about_y, about_z = about_x + (y * c - z * b), about_y + (z * a - x * c), about_z + (x * b - y * a)
        along_x, along_y, along_z, outward = along_x + a, along_y + b, along_z + c, outward + (x * a + y * b + z * c)
    size = np.sqrt(state.pose[0, 0] ** 2 + state.pose[1, 0] ** 2 + state.pose[2, 0] ** 2)
    step[0], step[1], step[2], step[3], step[4], step[5] = about_x, about_y, about_z, along_x, along_y, along_z
    step[6] = outward - shape.size_stiffness * (size - shape.size)
    for mode in range(modes):
        total = -shape.stiffness[mode] * state.weights[mode]
        for point in range(count):
            sideways = basis[mode, 0, point] * force[0, point] + basis[mode, 1, point] * force[1, point]
            total += sideways + basis[mode, 2, point] * force[2, point]
        step[POSE + mode] = total


@_step
def factorise(shape: Shape, state: State, first: int) -> None:
    """After `gradient`: the Cholesky factor of the normal equations for the unknowns from `first` on."""
    jacobian, factor, moved, basis, count = state.jacobian, state.factor, state.moved, shape.basis, len(shape.trust)
    pull = state.room
    for point in range(count):
        pull[3, point] = np.sqrt(pull[3, point])
    for axis in range(3):
        for point in range(count):
            pull[axis, point] = pull[3, point] * state.normals[axis, point]
    for axis in range(3):
        j, k = (axis + 1) % 3, (axis + 2) % 3
        for point in range(count):
            jacobian[axis, point] = moved[j, point] * pull[k, point] - moved[k, point] * pull[j, point]
        for point in range(count):
            jacobian[3 + axis, point] = pull[axis, point]
    for row in range(6, len(jacobian)):
        motion = moved if row == 6 else basis[row - POSE]
        for point in range(count):
            sideways = motion[0, point] * pull[0, point] + motion[1, point] * pull[1, point]
            jacobian[row, point] = sideways + motion[2, point] * pull[2, point]
    inner_products(jacobian, jacobian, factor, True)
    for column in range(first, len(factor)):  # by columns, whose entries do not wait for each other
        if column < POSE:
            prior = _TURN_DAMPING if column < 3 else _SHIFT_DAMPING if column < 6 else shape.size_stiffness
        else:
            prior = shape.stiffness[column - POSE]
        # The small share keeps the pivot positive in float32 when two modes are nearly the same.
        floor = np.float32(prior + 1e-5 * factor[column, column] + 1e-9)
        for row in range(np.uintp(column), np.uintp(len(factor))):
            total = factor[row, column]
            for inner in range(np.uintp(first), np.uintp(column)):
                total -= factor[row, inner] * factor[column, inner]
            factor[row, column] = (
                np.sqrt(max(total + floor, floor)) if row == column else total / factor[column, column]
            )


@_step
def solve(state: State, first: int) -> None:
    """Turns the negative gradient in `state.step` into the Gauss-Newton step, and takes it for the weights."""
    factor, step = state.factor, state.step
    for row in range(first, len(step)):
        total = step[row]
        for inner in range(np.uintp(first), np.uintp(row)):
            total -= factor[row, inner] * step[inner]
        step[row] = total / factor[row, row]
    for row in range(len(step) - 1, first - 1, -1):
        step[row] = solved = step[row] / factor[row, row]
        for inner in range(np.uintp(first), np.uintp(row)):
            step[inner] -= factor[row, inner] * solved
    for mode in range(len(state.weights)):
        state.weights[mode] += step[POSE + mode]


@compiled
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """For flat arrays. Assigning to a slice would take numba seconds longer to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@_step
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
