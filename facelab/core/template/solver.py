"""Pose, identity, expression and a smooth remainder, solved together by Gauss-Newton steps."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.geometry.vectors import dots
from facelab.core.template.least_squares import conjugate_gradients, factorise
from facelab.core.template.model import STEP, Template
from facelab.core.template.target import CLEAN, Target

# Tuned on simulated scans of both families, clean, noisy and with hair (seed 1), and checked on facefuns' faces.
# Each step's number of samples, and the residual in mm at which a pair counts half.
_STEPS = ((400, 4.0), (400, 3.0), (700, 1.8), (1000, 1.0), (1000, 0.8), (2000, 0.8))
_MOST = _STEPS[-1][0]
_SURFACE_ERROR = 0.45  # mm between the model and a clean scan, at the last step's samples
_SMOOTH_SPREAD = 0.6
_UNIT_SPREAD, _RESTING_SPREAD, _EXCESS_SPREAD, _STRONGEST = 0.45, 0.12, 0.08, 1.1
_GAINS, _GAIN_SPREAD = 12, 0.4  # how many smooth fields make an expression stronger or weaker, and by what share
_BOTH_SIDES = 0.8  # correlation between a unit's left and right
_SCALE_SPREAD = 0.08
_ALIKE = 0.6  # least cosine between the normals of a pair
_NEGLIGIBLE = 1e-5  # trust
_POSE = 7
_FACTORISED = (0, 1, 3)  # the steps whose equations are too unlike the last ones to be solved with their factor
_TOLERANCE = 0.3  # of the sum of squares, left by each step; ten times as much costs 1% of accuracy


@dataclass(frozen=True, eq=False)
class Guides:
    """Template `vertices` (k,) that should come to `points` (k, 3), give or take `errors` (k,) mm."""

    vertices: np.ndarray
    points: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True, eq=False)
class Solution:
    """`pose` takes `shape` (n, 3), the template with these weights and its smooth remainder, on to the target."""

    pose: Transform
    shape: np.ndarray
    identity: np.ndarray
    expression: np.ndarray


class _Fields(NamedTuple):
    """What moves each vertex: `modes` (n, 3, k) of identity and then of expression, and the (n, s) `smooth` fields and
    (n, g) `gains`. The modes are int16, in `STEP`s as in the template's file, since reading them is what takes time."""

    modes: np.ndarray
    smooth: np.ndarray
    gains: np.ndarray


class _Basis:
    """All of a template's linear modes, laid out for the steps.

    The weights are those of the modes, then of the smooth fields along each axis, then of the gains along each.
    """

    def __init__(self, template: Template) -> None:
        self.template = template
        modes = np.concatenate([template.identity, template.unit_shapes, template.unit_variants])
        self.identity, self.units = slice(len(template.identity)), slice(len(template.identity), len(modes))
        self.smooth = slice(len(modes), len(modes) + 3 * len(template.smooth))
        self.size = self.smooth.stop + 3 * _GAINS
        self.samples = {count: np.sort(template.samples[:count]) for count, _ in _STEPS}
        broad = template.smooth[: _GAINS - 1] / template.smooth[: _GAINS - 1].std(1, keepdims=True)
        gains = np.vstack([np.ones_like(broad[:1]), broad]) * np.float32(_GAIN_SPREAD / np.sqrt(_GAINS))
        self.fields = _Fields(
            np.ascontiguousarray(np.rint(modes / np.float32(STEP)).astype(np.int16).transpose(1, 2, 0)),
            np.ascontiguousarray(template.smooth.T, np.float32),
            np.ascontiguousarray(gains.T, np.float32),
        )
        stems = np.array([name.split("_")[0] for name in template.unit_names])
        twins = np.kron(np.eye(2), stems == stems[:, None])
        self.whitening = np.linalg.inv(np.linalg.cholesky(_BOTH_SIDES * twins + (1 - _BOTH_SIDES) * np.eye(len(twins))))
        self.diagonal = np.r_[np.ones(self.size), np.full(_POSE - 1, 1e-4), _SCALE_SPREAD**-2]
        self.diagonal[self.smooth], self.diagonal[self.units] = _SMOOTH_SPREAD**-2, 0
        self.least = np.tile(-1.0 * (stems == "cheekPuff"), 2)  # cheeks can be sucked in as well

    def face(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, 3) each: the face with these weights, and how its action units alone move it."""
        weights = weights.astype(np.float32)
        of_modes = weights[: self.units.stop] * np.float32(STEP)
        of_units = of_modes * (np.arange(len(of_modes)) >= self.units.start)
        moves, motion = _blend(self.fields.modes, of_modes, of_units)
        moves += self.fields.smooth @ weights[self.smooth].reshape(3, -1).T.copy()
        moves += motion * (self.fields.gains @ weights[self.smooth.stop :].reshape(3, -1).T.copy())
        return self.template.mean + moves, motion

    def prior(self, weights: np.ndarray, scale: float, step: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Few action units work at once, and within limits. Writes an equation for each into `rows`, and returns the
        precision and the pull of the rest of the prior, on the weights and the pose."""
        units = weights[self.units]
        spreads = np.minimum(np.hypot(_RESTING_SPREAD, units), _UNIT_SPREAD) if step > 1 else _UNIT_SPREAD
        rows[:] = 0
        rows[:, self.units], rows[:, -1] = self.whitening / spreads, self.whitening @ -(units / spreads)
        precision = self.diagonal.copy()
        pull = -precision * np.concatenate([weights, np.zeros(_POSE - 1), [np.log(scale)]])
        excess = units - np.clip(units, self.least, _STRONGEST)
        precision[self.units], pull[self.units] = (excess != 0) / _EXCESS_SPREAD**2, -excess / _EXCESS_SPREAD**2
        return precision.astype(np.float32), pull.astype(np.float32)


_basis = lru_cache(maxsize=2)(_Basis)


class _Residuals(NamedTuple):
    """k `vertices` should each move by `lengths` along unit `directions`; `trust` is one over the variance."""

    vertices: np.ndarray
    directions: np.ndarray
    lengths: np.ndarray
    trust: np.ndarray


def solve(template: Template, target: Target, guides: Guides) -> Solution:
    """The likeliest face, from the guides alone at first and then from point-to-plane residuals too."""
    basis, pose, thrice = _basis(template), Transform(), guides.vertices.repeat(3)
    axes = np.tile(np.eye(3), (len(guides.vertices), 1))
    weights, shape, motion = np.zeros(basis.size), template.mean, np.zeros(template.mean.shape, np.float32)
    rows = np.empty((len(basis.whitening) + len(thrice) + _MOST, basis.size + _POSE + 1), np.float32)
    for step, (count, width) in enumerate(((0, 0.0), *_STEPS)):
        misses = pose.inverse()(guides.points) - shape[guides.vertices]
        trust = 1 / (guides.errors**2 + (dots(misses, misses) / 9 if step else 1))
        residuals = [_Residuals(thrice, axes, misses.ravel(), trust.repeat(3))]
        if count:
            residuals.append(_surface_residuals(basis, target, pose, shape, count, width))
        used = len(basis.whitening)
        precision, pull = basis.prior(weights, pose.scale, step, rows[:used])
        for each in residuals:
            used += _write_rows(*each, *basis.fields, shape, motion, rows[used:])
        if step in _FACTORISED:
            factor = factorise(rows[:used], precision)
        change = conjugate_gradients(rows[:used], precision, pull, factor, _TOLERANCE).astype(float)
        weights, (turn, shift, growth) = weights + change[:-_POSE], np.split(change[-_POSE:], [3, 6])
        pose = pose @ Transform(rotation(*np.degrees(turn[[1, 0, 2]])), shift, float(np.exp(growth[0])))
        shape, motion = basis.face(weights)
    return Solution(pose, shape, weights[basis.identity], weights[basis.units].reshape(2, -1).sum(0))


def _surface_residuals(
    basis: _Basis, target: Target, pose: Transform, shape: np.ndarray, count: int, width: float
) -> _Residuals:
    """Pairs with unlike normals are dropped, and the others weighted by Cauchy's function."""
    samples = basis.samples[count]
    points, own = shape[samples], Mesh(shape, basis.template.faces).vertex_normals[samples]
    pairs = target.pair(pose(points), own)
    theirs = pairs.normals @ pose.rotation
    normals = (own + theirs) / 2 if target.noise <= CLEAN else own
    lengths = dots(pose.inverse()(pairs.points) - points, normals)
    usable = pairs.opposite & (dots(own, theirs) > _ALIKE)
    variance = (_SURFACE_ERROR * width / _STEPS[-1][1]) ** 2 * count / _MOST + target.noise**2
    # Hair and covers only ever lie outside the skin, so there the weight falls off faster than Cauchy's.
    power = np.where(lengths > 0, 2 + 2 * basis.template.near_hair[samples], 1)
    trust = usable / variance / (1 + lengths**2 / (width**2 + target.noise**2)) ** power
    return _Residuals(samples, normals, lengths, trust)


@compiled(fastmath=True)
def _blend(modes: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(2, n, 3): the sums of (n, 3, k) modes with two sets of (k,) weights, in one pass over them."""
    sums = np.empty((2, len(modes), 3), np.float32)
    for vertex in range(len(modes)):
        x = y = z = u = v = w = np.float32(0)
        for mode in range(len(first)):
            a, b = np.float32(modes[vertex, 0, mode]), np.float32(modes[vertex, 1, mode])
            c = np.float32(modes[vertex, 2, mode])
            x, y, z = x + first[mode] * a, y + first[mode] * b, z + first[mode] * c
            u, v, w = u + second[mode] * a, v + second[mode] * b, w + second[mode] * c
        sums[0, vertex, 0], sums[0, vertex, 1], sums[0, vertex, 2] = x, y, z
        sums[1, vertex, 0], sums[1, vertex, 1], sums[1, vertex, 2] = u, v, w
    return sums


@compiled(fastmath=True)
def _write_rows(
    vertices: np.ndarray,
    directions: np.ndarray,
    lengths: np.ndarray,
    trust: np.ndarray,
    modes: np.ndarray,
    smooth_fields: np.ndarray,
    gain_fields: np.ndarray,
    shape: np.ndarray,
    motion: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Writes the weighted equations of `_Residuals` into `rows`, and returns their number.

    Their columns are the modes, the smooth fields, the gains, turn, shift, growth, and the residual.
    """
    count, fields = 0, smooth_fields.shape[1]
    for index, vertex in enumerate(vertices):
        if trust[index] <= _NEGLIGIBLE:
            continue
        row, root, count = rows[count], np.sqrt(trust[index]), count + 1
        along = directions[index, 0] * root, directions[index, 1] * root, directions[index, 2] * root
        x, y, z = np.float32(along[0] * STEP), np.float32(along[1] * STEP), np.float32(along[2] * STEP)
        for mode in range(modes.shape[2]):
            row[mode] = x * modes[vertex, 0, mode] + y * modes[vertex, 1, mode] + z * modes[vertex, 2, mode]
        row[-2], row[-1] = 0, lengths[index] * root
        for axis in range(3):
            smooth, gains = modes.shape[2] + axis * fields, modes.shape[2] + 3 * fields + axis * _GAINS
            for field in range(fields):
                row[np.uintp(smooth + field)] = smooth_fields[vertex, field] * np.float32(along[axis])
            for field in range(_GAINS):
                row[np.uintp(gains + field)] = (
                    gain_fields[vertex, field] * np.float32(along[axis]) * motion[vertex, axis]
                )
            j, k = (axis + 1) % 3, (axis + 2) % 3
            row[axis - 8], row[axis - 5] = shape[vertex, j] * along[k] - shape[vertex, k] * along[j], along[axis]
            row[-2] += shape[vertex, axis] * along[axis]
    return count
