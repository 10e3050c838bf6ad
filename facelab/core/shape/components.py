"""Principal components of superimposed shapes."""

from dataclasses import dataclass

import numpy as np

MOST_MODES = 50
_FILLING_RANK, _FILLING_ROUNDS = 20, 4


@dataclass(frozen=True, eq=False)
class Components:
    """The `mean` (k, 3) of n shapes, their `scores` (n, c), and each component's share (c,) of the `variance`.

    `modes` (up to `MOST_MODES`, k, 3) are the mm that the points move for one standard deviation of a score.
    """

    mean: np.ndarray
    scores: np.ndarray
    variance: np.ndarray
    modes: np.ndarray

    @property
    def deviations(self) -> np.ndarray:
        """(c,) standard deviations of the scores."""
        return self.scores.std(0, ddof=1)


def principal_components(coordinates: np.ndarray, weights: np.ndarray) -> Components:
    """Of (n, k, 3) shapes whose points count by their `weights` (k,). There are none if the shapes are all alike.

    A point that a shape lacks (NaN) adds no variation of its own: it is put where the points that the shape has
    predict it, given how the sample varies.
    """
    count, roots = len(coordinates), np.repeat(np.sqrt(weights), 3)
    table = coordinates.reshape(count, -1) * roots
    missing = np.isnan(table)
    table[missing] = 0
    mean = table.sum(0) / (count - missing.sum(0))
    table -= mean
    table[missing] = 0
    if missing.any():
        np.copyto(table, _filled(table.astype(np.float32), missing), where=missing)
        mean += (shift := table.mean(0))
        table -= shift
    if count < table.shape[1]:
        squares, directions = (each[..., ::-1] for each in np.linalg.eigh(table @ table.T))
    else:
        directions, strengths, _ = np.linalg.svd(table, full_matrices=False)
        squares = strengths**2
    kept = squares > max(1e-12 * squares[0], 1e-10 * table.size)  # the rest is rounding
    squares, directions = squares[kept], directions[:, kept]
    # A component's sign is arbitrary; this one does not depend on the order of the shapes.
    directions = directions * np.sign(directions[np.abs(directions).argmax(0), np.arange(len(squares))])
    modes = directions[:, :MOST_MODES].T @ table / (roots * np.sqrt(count - 1))
    shape = len(weights), 3
    scores, variance = directions * np.sqrt(squares), squares / squares.sum()
    return Components((mean / roots).reshape(shape), scores, variance, modes.reshape(-1, *shape))


def _filled(table: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """The centred table with its `missing` cells predicted, by regularised iterative PCA (Josse and Husson 2012).

    Each round fits a shape's scores to the points that it has, so that a hole cannot keep up a component of its own.
    """
    rank, seen = int(np.clip(min(table.shape) // 4, 1, _FILLING_RANK)), (~missing[:, ::3]).astype(np.float32)
    basis = np.random.default_rng(0).standard_normal((rank, table.shape[1]), np.float32)
    for _ in range(_FILLING_ROUNDS):
        table -= (mean := table.mean(0))
        for _ in range(2):  # subspace iteration
            basis = np.linalg.qr(table @ basis.T)[0].T @ table
        _, strengths, basis = np.linalg.svd(basis, full_matrices=False)
        left_over = np.einsum("ij,ij->", table, table, dtype=float) - (strengths**2).sum()
        noise = max(left_over / max(min(len(table) - 1, table.shape[1]) - rank, 1), 1e-4 * strengths[0] ** 2, 1e-12)
        moves = basis.reshape(rank, -1, 3).transpose(1, 0, 2)
        products = (seen @ (moves @ moves.transpose(0, 2, 1)).reshape(len(moves), -1)).reshape(-1, rank, rank)
        table[missing] = 0
        ridge = np.diag(noise / np.maximum(strengths**2 - noise, 1e-3 * noise))
        scores = np.linalg.solve(products + ridge, (table @ basis.T)[..., None])[..., 0]
        np.copyto(table, scores.astype(np.float32) @ basis, where=missing)
        table += mean
    return table
