"""The likelihood ratio that two scans share their weights of identity: probabilistic LDA, with each scan's own noise.

A scan's likelihood is a Gaussian with precision P and linear term h, and the weights' prior is a unit Gaussian. So
the evidence of any scans of one person is log E = (h' (I + P)^-1 h - log |I + P|) / 2, where P and h are their sums.
"""

from typing import Any

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.algebra import inner_products, solve_positive
from facelab.core.geometry.registration import floats, kernel
from facelab.core.lanes import WIDTH, load, root, store

COMPARED_MODES = 56
"""The largest modes of identity. The others are fitted, and integrated out."""

# Both were tuned on simulated heads of two kinds that the model had not seen.
_BETWEEN_SITTINGS = 0.008  # the variance of one person's weights from scan to scan
_SHARPENING = 2.0  # a fit is held stiffer than its noise asks, so it knows the weights better than its curvature says


@kernel
def identity_likelihood(factor: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The lower triangle of P by rows, then h, then the scan's own log E, as one array.

    `factor` is the Cholesky factor of a fit's normal equations, and `weights` their solution. Both end with the
    compared modes, so the factor's last block is that of their posterior with all else integrated out.
    """
    posterior, size = _posterior(factor), COMPARED_MODES
    fitted, widening = np.zeros((size, size + 1), np.float32), np.empty((size, size), np.float32)
    for row in range(size):
        for column in range(size):
            fitted[row, column] = _SHARPENING * (posterior[row, column] - (row == column))
            fitted[row, size] += _SHARPENING * posterior[row, column] * weights[column - size]
            widening[row, column] = (row == column) + _BETWEEN_SITTINGS * fitted[row, column]
    widened, likelihood = solve_positive(widening, fitted), np.zeros(_start(size + 1), np.float32)
    for row in range(size):
        for column in range(row + 1):
            likelihood[_start(row) + column] = widened[row, column]
        likelihood[_start(size) + row] = widened[row, size]
    likelihood[-1] = log_likelihood_ratios(np.zeros_like(likelihood), likelihood.reshape(1, -1))[0]
    return likelihood


def self_ratio(likelihood: np.ndarray) -> np.ndarray:
    """The log ratio of a scan with itself: what its features' rarity is worth. Other pairs fall short of that."""
    return floats(log_likelihood_ratios(likelihood, likelihood[None]))


@kernel
def distinctness(factor: np.ndarray, weights: np.ndarray) -> float:
    """How far a fit's weights lie from the average face's: 1 if as far as the prior expects of such a scan."""
    covariance, found, expected = solve_positive(_posterior(factor), np.eye(COMPARED_MODES, dtype=np.float32)), 1.0, 1.0
    for mode in range(COMPARED_MODES):
        found, expected = found + weights[mode - COMPARED_MODES] ** 2, expected + 1 - covariance[mode, mode]
    return np.sqrt(found / expected)


@kernel
def _posterior(factor: np.ndarray) -> np.ndarray:
    """The precision of the compared modes."""
    block, first = np.zeros((COMPARED_MODES, COMPARED_MODES), np.float32), len(factor) - COMPARED_MODES
    for row in range(COMPARED_MODES):
        for column in range(row + 1):
            block[row, column] = factor[first + row, first + column]
    precision = np.empty_like(block)
    inner_products(block, block, precision, False)
    return precision


@kernel
def _start(row: int) -> int:
    """Of a row in a packed lower triangle."""
    return row * (row + 1) // 2


@kernel
def log_likelihood_ratios(probe: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """(g,) natural logs, from one `identity_likelihood` and g of them."""
    ratios, size = np.empty(len(gallery)), len(probe) - 1
    # Each lane factorises one scan's matrix. h lies where the factor's next row would, and so is solved for too.
    factor = np.zeros((size, WIDTH), np.float32)
    for first in range(0, len(gallery), WIDTH):
        lanes = min(WIDTH, len(gallery) - first)
        for entry in range(size):
            for lane in range(lanes):
                factor[entry, lane] = probe[entry] + gallery[np.uintp(first + lane), entry]
        for column in range(COMPARED_MODES):
            own = _start(column) * WIDTH
            pivot = root(max(_reduced(factor, own, own, column), 0) + 1)
            for row in range(column + 1, COMPARED_MODES + 1):
                start = _start(row) * WIDTH
                store(factor, start + column * WIDTH, _reduced(factor, start, own, column) / pivot)
            store(factor, own + column * WIDTH, pivot)
        for lane in range(lanes):
            squares, determinant = 0.0, 1.0
            for mode in range(COMPARED_MODES):
                squares += factor[_start(COMPARED_MODES) + mode, lane] ** 2
                determinant *= factor[_start(mode) + mode, lane]
            ratios[first + lane] = squares / 2 - np.log(determinant) - probe[size] - gallery[first + lane, size]
    return ratios


@compiled(inline="always")
def _reduced(factor: np.ndarray, one: int, other: int, column: int) -> Any:
    """Lanes: the entry in a `column` of the row that starts at `one`, less the product of two rows up to there."""
    total = load(factor, one + column * WIDTH)
    for at in range(0, column * WIDTH, WIDTH):
        total -= load(factor, one + at) * load(factor, other + at)
    return total
