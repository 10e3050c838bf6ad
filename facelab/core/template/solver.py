"""Pose, identity, expression and a smooth remainder, solved together by Gauss-Newton steps."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.transform import Rotation

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.geometry.vectors import dots
from facelab.core.template.model import Template
from facelab.core.template.target import CLEAN, Target

# Tuned on simulated scans of both families, clean, noisy and with hair (seed 1), and checked on facefuns' faces.
# Each step's number of samples, and the residual in mm at which a pair counts half.
_STEPS = ((400, 4.0), (400, 3.0), (700, 1.8), (1000, 1.0), (1000, 0.8), (2000, 0.8))
_SURFACE_ERROR = 0.45  # mm between the model and a clean scan, at the last step's samples
_SMOOTH_SPREAD = 0.6
_UNIT_SPREAD, _RESTING_SPREAD, _EXCESS_SPREAD, _STRONGEST = 0.45, 0.12, 0.08, 1.1
_GAINS, _GAIN_SPREAD = 12, 0.4  # how many smooth fields make an expression stronger or weaker, and by what share
_BOTH_SIDES = 0.8  # correlation between a unit's left and right
_SCALE_SPREAD = 0.08
_ALIKE = 0.6  # least cosine between the normals of a pair
_NEGLIGIBLE = 1e-5  # trust
_POSE = 7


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


class _Basis:
    """All of a template's linear modes, laid out for the steps."""

    def __init__(self, template: Template) -> None:
        self.template = template
        self.unit_shapes = np.concatenate([template.unit_shapes, template.unit_variants])
        identities, units = len(template.identity), len(self.unit_shapes)
        self.identity, self.units = slice(identities), slice(identities, identities + units)
        self.smooth = slice(identities + units, identities + units + 3 * len(template.smooth))
        self.gains = slice(self.smooth.stop, self.smooth.stop + 3 * _GAINS)
        self.size = self.gains.stop
        self.samples = template.samples[: max(count for count, _ in _STEPS)]
        self.at_samples = self.at(self.samples)
        broad = template.smooth[: _GAINS - 1] / template.smooth[: _GAINS - 1].std(1, keepdims=True)
        gains = np.vstack([np.ones_like(broad[:1]), broad]) * np.float32(_GAIN_SPREAD / np.sqrt(_GAINS))
        self.smooth_fields = np.ascontiguousarray(template.smooth.T, np.float32)
        self.gain_fields = np.ascontiguousarray(gains.T, np.float32)
        stems = np.array([name.split("_")[0] for name in template.unit_names])
        twins = np.kron(np.eye(2), stems == stems[:, None])
        self.unit_precision = np.linalg.inv(_BOTH_SIDES * twins + (1 - _BOTH_SIDES) * np.eye(units))
        self.diagonal = np.r_[np.ones(self.size), np.full(_POSE - 1, 1e-4), _SCALE_SPREAD**-2]
        self.diagonal[self.smooth] = _SMOOTH_SPREAD**-2
        self.least = np.tile(-1.0 * (stems == "cheekPuff"), 2)  # cheeks can be sucked in as well

    def at(self, vertices: np.ndarray) -> np.ndarray:
        """(k, 3, modes): how each mode of identity and expression moves some vertices."""
        modes = [self.template.identity[:, vertices], self.unit_shapes[:, vertices]]
        return np.ascontiguousarray(np.concatenate(modes).transpose(1, 2, 0))

    def face(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, 3) each: the face with these weights, and how its action units alone move it."""
        template, weights = self.template, weights.astype(np.float32)
        motion = np.tensordot(weights[self.units], self.unit_shapes, 1)
        remainder = self.smooth_fields @ weights[self.smooth].reshape(-1, 3)
        gains = 1 + self.gain_fields @ weights[self.gains].reshape(-1, 3)
        return template.shape(weights[self.identity]) + (motion * gains + remainder), motion

    def prior(self, weights: np.ndarray, scale: float, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Its precision and its pull, on the weights and the pose. Few action units work at once, within limits."""
        precision, units = np.diag(self.diagonal), weights[self.units]
        spreads = np.minimum(np.hypot(_RESTING_SPREAD, units), _UNIT_SPREAD) if step > 1 else _UNIT_SPREAD
        precision[self.units, self.units] = self.unit_precision / np.outer(spreads, spreads)
        pull = precision @ -np.r_[weights, np.zeros(_POSE - 1), np.log(scale)]
        excess = units - np.clip(units, self.least, _STRONGEST)
        precision[self.units, self.units] += np.diag((excess != 0) / _EXCESS_SPREAD**2)
        pull[self.units] -= excess / _EXCESS_SPREAD**2
        return precision, pull


_basis = lru_cache(maxsize=2)(_Basis)


class _Residuals(NamedTuple):
    """k `vertices` should each move by `lengths` along unit `directions`; `trust` is one over the variance.

    `modes` (k, 3, modes) are the basis at those vertices.
    """

    vertices: np.ndarray
    modes: np.ndarray
    directions: np.ndarray
    lengths: np.ndarray
    trust: np.ndarray


def solve(template: Template, target: Target, guides: Guides) -> Solution:
    """The likeliest face, from the guides alone at first and then from point-to-plane residuals too."""
    basis, pose, thrice = _basis(template), Transform(), guides.vertices.repeat(3)
    at_guides, axes = basis.at(guides.vertices).repeat(3, 0), np.tile(np.eye(3), (len(guides.vertices), 1))
    weights, shape, motion = np.zeros(basis.size), template.mean, np.zeros(template.mean.shape, np.float32)
    rows = np.empty((len(thrice) + len(basis.samples), basis.size + _POSE + 1), np.float32)
    for step, (count, width) in enumerate(((0, 0.0), *_STEPS)):
        misses = pose.inverse()(guides.points) - shape[guides.vertices]
        trust = 1 / (guides.errors**2 + (dots(misses, misses) / 9 if step else 1))
        residuals = [_Residuals(thrice, at_guides, axes, misses.ravel(), trust.repeat(3))]
        if count:
            residuals.append(_surface_residuals(basis, target, pose, shape, count, width))
        used = 0
        for each in residuals:
            used += _write_rows(*each, basis.smooth_fields, basis.gain_fields, shape, motion, rows[used:])
        normal = rows[:used].T @ rows[:used]
        precision, pull = basis.prior(weights, pose.scale, step)
        precision += normal[:-1, :-1]
        factor = cho_factor(precision.T, overwrite_a=True, check_finite=False)
        change = cho_solve(factor, normal[:-1, -1] + pull, check_finite=False)
        weights, (turn, shift, growth) = weights + change[:-_POSE], np.split(change[-_POSE:], [3, 6])
        pose = pose @ Transform(Rotation.from_rotvec(turn).as_matrix(), shift, float(np.exp(growth[0])))
        shape, motion = basis.face(weights)
    return Solution(pose, shape, weights[basis.identity], weights[basis.units].reshape(2, -1).sum(0))


def _surface_residuals(
    basis: _Basis, target: Target, pose: Transform, shape: np.ndarray, count: int, width: float
) -> _Residuals:
    """Pairs with unlike normals are dropped, and the others weighted by Cauchy's function."""
    samples = basis.samples[:count]
    points, own = shape[samples], Mesh(shape, basis.template.faces).vertex_normals[samples]
    pairs = target.pair(pose(points), own)
    theirs = pairs.normals @ pose.rotation
    normals = (own + theirs) / 2 if target.noise <= CLEAN else own
    lengths = dots(pose.inverse()(pairs.points) - points, normals)
    usable = pairs.opposite & (dots(own, theirs) > _ALIKE)
    variance = (_SURFACE_ERROR * width / _STEPS[-1][1]) ** 2 * count / len(basis.samples) + target.noise**2
    # Hair and covers only ever lie outside the skin, so there the weight falls off faster than Cauchy's.
    power = np.where(lengths > 0, 2 + 2 * basis.template.near_hair[samples], 1)
    trust = usable / variance / (1 + lengths**2 / (width**2 + target.noise**2)) ** power
    return _Residuals(samples, basis.at_samples[:count], normals, lengths, trust)


@compiled(fastmath=True)
def _write_rows(
    vertices: np.ndarray,
    modes: np.ndarray,
    directions: np.ndarray,
    lengths: np.ndarray,
    trust: np.ndarray,
    smooth_fields: np.ndarray,
    gain_fields: np.ndarray,
    shape: np.ndarray,
    motion: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Writes the weighted equations of `_Residuals` into `rows`, and returns their number.

    Their columns are the modes, the smooth fields, the gains, turn, shift, growth, and the residual.
    """
    count, smooth = 0, modes.shape[2]
    gains = smooth + 3 * smooth_fields.shape[1]
    for index, vertex in enumerate(vertices):
        if trust[index] <= _NEGLIGIBLE:
            continue
        row, root, count = rows[count], np.sqrt(trust[index]), count + 1
        along = directions[index, 0] * root, directions[index, 1] * root, directions[index, 2] * root
        x, y, z = np.float32(along[0]), np.float32(along[1]), np.float32(along[2])
        for mode in range(smooth):
            row[mode] = x * modes[index, 0, mode] + y * modes[index, 1, mode] + z * modes[index, 2, mode]
        row[-2], row[-1] = 0, lengths[index] * root
        for axis in range(3):
            for field in range(smooth_fields.shape[1]):
                row[smooth + 3 * field + axis] = smooth_fields[vertex, field] * along[axis]
            for field in range(_GAINS):
                row[gains + 3 * field + axis] = gain_fields[vertex, field] * along[axis] * motion[vertex, axis]
            j, k = (axis + 1) % 3, (axis + 2) % 3
            row[axis - 8], row[axis - 5] = shape[vertex, j] * along[k] - shape[vertex, k] * along[j], along[axis]
            row[-2] += shape[vertex, axis] * along[axis]
    return count
