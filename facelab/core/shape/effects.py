"""Whether shape depends on a group or a number: a permutation test of the whole, and a map of where.

Scans of one subject are not independent. Those with one value are averaged into one observation. Values are then
shuffled only within a subject, and as whole sets between subjects (Winkler et al. 2015), so the p holds however alike a
subject's scans are. A point that a scan lacks is left out of every sum.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from facelab.core.progress import Progress, silent

PERMUTATIONS = 1000
LEVEL = 0.05
FEWEST_REFERENCES = 5
_BATCH = 250  # rows of labels that are multiplied at once
_TIE = 1 - 1e-4  # statistics that differ by less are equal but for rounding


@dataclass(frozen=True, eq=False)
class Design:
    """For each of n scans its subject, as a whole number, and its value: a number, or if `grouped` its group from 0.

    If `paired`, only differences within a subject count.
    """

    subjects: np.ndarray
    values: np.ndarray
    grouped: bool
    paired: bool = False


@dataclass(frozen=True, eq=False)
class Effect:
    """`r_squared` is the share of the variation that the values explain; within subjects, if paired.

    `changes` (g - 1, k, 3) lead from the first group's mean to each other's; for a number, the one change is per unit.
    `point_p` (k,) is each point's p, corrected for all k. Both are NaN where too few scans have the point.
    `least_p` is the smallest p that these subjects could have given.
    """

    r_squared: float
    p: float
    least_p: float
    changes: np.ndarray
    point_p: np.ndarray


def permutation_test(
    coordinates: np.ndarray,
    weights: np.ndarray,
    design: Design,
    normals: np.ndarray | None = None,
    permutations: int = PERMUTATIONS,
    progress: Progress = silent,
) -> Effect | None:
    """Tests superimposed (n, k, 3) shapes, whose points count by their `weights` (k,). None if no point can be tested.

    With `normals` (k, 3), a point's own test is of its movement along its normal. Points are corrected by the largest
    statistic of each permutation (Westfall and Young 1993). The same input always gives the same p.
    """
    keys, cells = np.unique(np.column_stack([design.subjects, design.values]), axis=0, return_inverse=True)
    subjects, values = np.unique(keys[:, 0], return_inverse=True)[1], keys[:, 1]
    shapes = means_by(cells.ravel(), coordinates)
    blocks = subjects if design.paired else np.zeros_like(subjects)
    if design.grouped:
        pairs = [np.isin(values, (0, group)) for group in range(1, int(values.max()) + 1)]
        changes = np.array([_slope(shapes[pair], np.sign(values[pair]), blocks[pair], 2) for pair in pairs])
    else:
        changes = _slope(shapes, values, blocks, 1)[None]
    tested = np.isfinite(changes[..., 0]).any(0)
    if not tested.any():
        return None

    residuals, seen, freedom = _centred(shapes[:, tested], blocks)
    normals = None if normals is None else normals[tested].astype(np.float32)
    total, total_here = (each.sum(0) for each in _squares(residuals, normals))
    groups = len(changes) + 1
    if groups == 2:
        values = (values - (np.bincount(blocks, values) / np.bincount(blocks))[blocks]) / values.std()
    labels = values[shuffles(subjects, permutations, within_only=design.paired)].astype(np.float32)
    wholes, largest, batch = [], [], max(_BATCH // (groups - 1), 1)
    for first in range(0, len(labels), batch):
        progress("Permuting", first, len(labels))
        explained, here = _explained(labels[first : first + batch], groups, residuals, seen, normals)
        # The share explained times the degrees of freedom: alike for points that few and that many scans have.
        here *= freedom / (total_here + 1e-6)
        wholes.append(explained @ weights[tested])
        largest.append(here.max(1))
        if first == 0:
            observed = here[0]
    whole, ranked = np.concatenate(wholes), np.sort(np.concatenate(largest))
    point_p = np.full(len(weights), np.nan)
    point_p[tested] = 1 - np.searchsorted(ranked, observed * _TIE) / len(ranked)
    p, least_p = (float(np.mean(whole >= each * _TIE)) for each in (whole[0], whole.max()))
    return Effect(float(whole[0] / (total @ weights[tested] + 1e-12)), p, least_p, changes, point_p)


def shuffles(subjects: np.ndarray, count: int, *, within_only: bool) -> np.ndarray:
    """(1 + count, n) orders of n observations that are sorted by their `subjects`; the first leaves them as they are.

    Each shuffles every subject's own and, unless `within_only`, exchanges subjects that have equally many.
    """
    rng, sizes = np.random.default_rng(0), np.bincount(subjects)[subjects]
    orders = np.tile(np.arange(len(subjects)), (1 + count, 1))
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size).reshape(-1, size)
        places = np.tile(np.arange(len(members)), (count, 1))
        shuffled = rng.permuted(members[places if within_only else rng.permuted(places, axis=1)], axis=2)
        orders[1:, members.ravel()] = shuffled.reshape(count, -1)
    return orders


def z_scores(values: np.ndarray, reference: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """(3, k): the z-scores of (k,) values among (n, k) `reference` values, and those ones' mean and deviation.

    Each of the (n,) `subjects` counts once. NaN where fewer than `FEWEST_REFERENCES` have a value, or all the same.
    """
    means = means_by(subjects, reference)
    enough = np.isfinite(means).sum(0) >= FEWEST_REFERENCES
    mean, deviation = np.full((2, len(values)), np.nan)
    mean[enough], deviation[enough] = np.nanmean(means[:, enough], 0), np.nanstd(means[:, enough], 0, ddof=1)
    return np.array([(values - mean) / np.where(deviation > 1e-4, deviation, np.nan), mean, deviation])


def means_by(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(g, ...) float32 means of (n, ...) values by their labels from 0, leaving out NaN; NaN where that leaves none."""
    table = values.reshape(len(values), -1).astype(np.float32)
    known = np.isfinite(table)
    table[~known] = 0
    with np.errstate(invalid="ignore"):
        return (_sums_by(labels, table) / _sums_by(labels, known)).reshape(-1, *values.shape[1:])


def _sums_by(labels: np.ndarray, table: np.ndarray) -> np.ndarray:
    return sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels))))) @ table


def _centred(shapes: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (n, k, 3) residuals from each block's mean, (n, k) 1 where there is one, and (k,) degrees of freedom.

    A point that only one observation of a block has says nothing of differences within it.
    """
    seen = np.isfinite(shapes[..., 0])
    counts = _sums_by(blocks, seen)
    seen &= (counts > 1)[blocks]
    residuals = shapes - means_by(blocks, shapes)[blocks]
    residuals[~seen] = 0
    return residuals, seen.astype(np.float32), np.maximum(counts - 1, 0).sum(0)


def _slope(shapes: np.ndarray, values: np.ndarray, blocks: np.ndarray, least: int) -> np.ndarray:
    """(k, 3) least-squares change per unit of the values, within blocks.

    NaN at a point that fewer than four observations have, or fewer than `least` on either side of the mean value.
    """
    residuals, seen, _ = _centred(shapes, blocks)
    steps = np.where(seen > 0, ((values - values.mean()) / values.std())[:, None], np.nan)
    steps = np.nan_to_num(steps - means_by(blocks, steps)[blocks]).astype(np.float32)
    enough = (np.minimum((steps > 1e-4).sum(0), (steps < -1e-4).sum(0)) >= least) & (seen.sum(0) >= 4)
    spread = np.where(enough, np.einsum("nk,nk->k", steps, steps) * values.std(), np.nan)
    return np.einsum("nk,nkc->kc", steps, residuals) / spread[:, None]


def _explained(
    labels: np.ndarray, groups: int, residuals: np.ndarray, seen: np.ndarray, normals: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """(p, k) sums of squares that each row of (p, n) labels explains at each point: in all, and along the normals."""
    table = residuals.reshape(len(residuals), -1)
    if groups == 2:  # or a number: either is a regression
        spread = labels**2 @ seen - (labels @ seen) ** 2 / seen.sum(0)
        whole, here = _squares((labels @ table).reshape(len(labels), -1, 3), normals)
        return whole / np.maximum(spread, 1e-3), here / np.maximum(spread, 1e-3)
    members = (labels[:, None] == np.arange(groups)[:, None]).reshape(-1, len(table)).astype(np.float32)
    counts = np.maximum(members @ seen, 1).reshape(len(labels), groups, -1)
    whole, here = _squares((members @ table).reshape(len(labels), groups, -1, 3), normals)
    return (whole / counts).sum(1), (here / counts).sum(1)


def _squares(vectors: np.ndarray, normals: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The squared lengths of (..., k, 3) vectors, and of their parts along (k, 3) normals if there are any."""
    whole = np.einsum("...c,...c->...", vectors, vectors)
    return whole, whole if normals is None else np.einsum("...kc,kc->...k", vectors, normals) ** 2
