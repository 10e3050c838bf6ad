"""Generalised Procrustes analysis (Gower 1975) of shapes that may lack some of their points."""

from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.transform import Transform, fit_rigid, fit_similarity

_MOST_ROUNDS = 60
# The change of the consensus in a round, as a share of its size. With holes it falls slowly, and matters less.
_SETTLED, _SETTLED_WITH_HOLES = 1e-10, 1e-5
_RESISTANT_POINTS, _RESISTANT_ROUNDS = 600, 10
_FEWEST_RESISTANT = 10  # shared points; fewer cannot outvote those that moved


@dataclass(frozen=True, eq=False)
class Superimposed:
    """n shapes of k points on each other: `coordinates` (n, k, 3) in mm, NaN where a shape lacks a point.

    `sizes` (n,) are the centroid sizes that they came with. An incomplete shape has the size that it would have if the
    rest of it were in proportion to the consensus.
    """

    coordinates: np.ndarray
    sizes: np.ndarray


def procrustes(shapes: np.ndarray, weights: np.ndarray, *, keep_size: bool = False) -> Superimposed:
    """Lays (n, k, 3) shapes on their consensus by least squares, each by the points that it has.

    A point counts by its weight (k,), and must be in some shape. Unless `keep_size`, all are brought to their mean
    centroid size. Shapes that come in roughly one frame stay in it.
    """
    seen = np.isfinite(shapes[..., 0])
    shares, counts = seen * weights, seen.sum(0)[:, None]
    totals = shares.sum(1, keepdims=True)
    # As (3n, k), so that a round is two products of matrices.
    points = np.array(shapes.transpose(0, 2, 1), float, order="C")
    np.copyto(points, 0, where=~seen[:, None])
    rows = points.reshape(-1, len(weights))
    start = points.sum(0).T / counts
    points -= (points @ weights / totals)[..., None]
    points *= seen[:, None]
    own_sizes = np.sqrt(np.einsum("nck,nck,k->n", points, points, weights))

    consensus, present = start - np.average(start, 0, weights), seen.astype(float)
    for _ in range(_MOST_ROUNDS):
        size = np.sqrt(weights @ (consensus**2).sum(1))
        centres = shares @ consensus / totals
        sizes = size * own_sizes / np.sqrt(shares @ (consensus**2).sum(1) - totals[:, 0] * (centres**2).sum(1))
        turns = _best_rotations((rows @ (consensus * weights[:, None])).reshape(-1, 3, 3))
        if not keep_size:
            turns, centres = turns * (sizes.mean() / sizes)[:, None, None], centres * sizes.mean() / size
        before, consensus = consensus, (turns.reshape(-1, 3).T @ rows + centres.T @ present).T / counts
        consensus -= (middle := np.average(consensus, 0, weights))
        if np.linalg.norm(consensus - before) < (_SETTLED if seen.all() else _SETTLED_WITH_HOLES) * size:
            break
    back = fit_rigid(consensus, start, weights)
    coordinates = points.transpose(0, 2, 1) @ (turns @ back.rotation.T)
    coordinates += back(centres - middle)[:, None]
    coordinates[~seen] = np.nan
    return Superimposed(coordinates, sizes)


def _best_rotations(products: np.ndarray) -> np.ndarray:
    """(n, 3, 3) rotations, to multiply rows of points by, from (n, 3, 3) cross products with the target."""
    left, _, right = np.linalg.svd(products)
    left[:, :, 2] *= np.sign(np.linalg.det(left @ right))[:, None]  # never a reflection
    return left @ right


def realigned_within(subjects: np.ndarray, coordinates: np.ndarray, *, keep_size: bool = False) -> np.ndarray:
    """Superimposed (n, k, 3) shapes, each laid on the mean of its subject's by the points that differ least.

    Least squares spread a local change over the whole face, where a paired test would find it. All of a subject's
    shapes are treated alike, so a permutation test stays exact.
    """
    fit, moved = fit_rigid if keep_size else fit_similarity, np.empty(coordinates.shape, np.float32)
    for subject in np.unique(subjects):
        members = np.flatnonzero(subjects == subject)
        some = coordinates[members, :: 1 + coordinates.shape[1] // _RESISTANT_POINTS]
        counts = np.isfinite(some[..., :1]).sum(0)
        target = np.nansum(some, 0) / np.where(counts > 1, counts, np.nan)
        for member, points in zip(members, some, strict=True):
            shared, motion = np.isfinite((points - target)[:, 0]), Transform()
            for _ in range(_RESISTANT_ROUNDS if shared.sum() >= _FEWEST_RESISTANT else 0):
                squares = ((motion(points[shared]) - target[shared]) ** 2).sum(1)
                motion = fit(points[shared], target[shared], 1 / (1 + squares / (2 * np.median(squares) + 1e-9)) ** 2)
            moved[member] = motion(coordinates[member])
    return moved


def distances_from(mean: np.ndarray, coordinates: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each shape's (n,) root mean square distance from the `mean` over the points it has, and its furthest point."""
    squares = np.array([((shape - mean) ** 2).sum(1) for shape in coordinates])
    return np.sqrt(np.nan_to_num(squares) @ weights / (np.isfinite(squares) @ weights)), np.nanargmax(squares, 1)


def outlying(distances: np.ndarray) -> np.ndarray:
    """(n,) whether each lies beyond Tukey's fence: 1.5 interquartile ranges above the upper quartile."""
    lower, upper = np.percentile(distances, [25, 75])
    return distances > upper + 1.5 * (upper - lower) + 1e-6
