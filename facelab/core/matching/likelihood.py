"""The likelihood ratio that two scans share their weights of identity: probabilistic LDA, with each scan's own noise.

A scan's likelihood is a Gaussian with precision P and linear term h, and the weights' prior is a unit Gaussian. So
the evidence of any scans of one person is log E = (h' (I + P)^-1 h - log |I + P|) / 2, where P and h are their sums.
"""

import numpy as np

from facelab.core.geometry.registration import floats, kernel

COMPARED_MODES = 56
"""The largest modes of identity. The others are fitted, and integrated out."""

# Both were tuned on simulated heads of two kinds that the model had not seen.
_BETWEEN_SITTINGS = 0.008  # the variance of one person's weights from scan to scan
_SHARPENING = 2.0  # a fit is held stiffer than its noise asks, so it knows the weights better than its curvature says
_LOWER = np.tril_indices(COMPARED_MODES)
_LANES = 64  # gallery scans that are factorised side by side, so that the loops run on vector units


def identity_likelihood(factor: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The lower triangle of P by rows, then h, then the scan's own log E, as one array.

    `factor` is the Cholesky factor of a fit's normal equations, and `weights` their solution. Both end with the
    compared modes, so the factor's last block is that of their posterior with all else integrated out.
    """
    block, unit = np.tril(factor[-COMPARED_MODES:, -COMPARED_MODES:]), np.eye(COMPARED_MODES, dtype=np.float32)
    posterior = block @ block.T
    fitted = _SHARPENING * np.column_stack([posterior - unit, posterior @ weights[-COMPARED_MODES:]])
    widened = np.linalg.solve(unit + _BETWEEN_SITTINGS * fitted[:, :-1], fitted)
    likelihood = floats(np.concatenate([widened[_LOWER], widened[:, -1], [0]]))
    likelihood[-1] = log_likelihood_ratios(np.zeros_like(likelihood), likelihood[None])[0]
    return likelihood


def self_ratio(likelihood: np.ndarray) -> np.ndarray:
    """The log ratio of a scan with itself: what its features' rarity is worth. Other pairs fall short of that."""
    return floats(log_likelihood_ratios(likelihood, likelihood[None]))


def distinctness(factor: np.ndarray, weights: np.ndarray) -> float:
    """How far a fit's weights lie from the average face's: 1 if as far as the prior expects of such a scan."""
    uncertainty = np.linalg.inv(np.tril(factor[-COMPARED_MODES:, -COMPARED_MODES:])) ** 2
    return float(np.sqrt(((weights[-COMPARED_MODES:] ** 2).sum() + 1) / (COMPARED_MODES - uncertainty.sum() + 1)))


@kernel
def log_likelihood_ratios(probe: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """(g,) natural logs, from one `identity_likelihood` and g of them."""
    ratios, size = np.empty(len(gallery)), len(probe) - 1
    # h lies where the factor's next row would, so factorising also solves for it.
    factor, total = np.empty((size, _LANES), np.float32), np.empty(_LANES, np.float32)
    for first in range(0, len(gallery), _LANES):
        lanes = min(_LANES, len(gallery) - first)
        for entry in range(size):
            for lane in range(lanes):
                factor[entry, lane] = probe[entry] + gallery[first + lane, entry]
        for lane in range(lanes):
            ratios[first + lane] = -probe[size] - gallery[first + lane, size]
        for row in range(COMPARED_MODES + 1):
            start = row * (row + 1) // 2
            for column in range(min(row + 1, COMPARED_MODES)):
                above, fours = column * (column + 1) // 2, column - column % 4
                for lane in range(lanes):
                    total[lane] = factor[start + column, lane]
                for inner in range(0, fours, 4):  # four at a time, because storing the sum costs more than adding
                    a, b = start + inner, above + inner
                    for lane in range(lanes):
                        near = factor[a, lane] * factor[b, lane] + factor[a + 1, lane] * factor[b + 1, lane]
                        far = factor[a + 2, lane] * factor[b + 2, lane] + factor[a + 3, lane] * factor[b + 3, lane]
                        total[lane] -= near + far
                for inner in range(fours, column):
                    for lane in range(lanes):
                        total[lane] -= factor[start + inner, lane] * factor[above + inner, lane]
                if column == row:  # the diagonal is kept inverted
                    for lane in range(lanes):
                        total[lane] = np.float32(1) / np.sqrt(max(total[lane], np.float32(0)) + np.float32(1))
                        ratios[first + lane] += np.log(total[lane])
                else:
                    for lane in range(lanes):
                        total[lane] *= factor[above + column, lane]
                for lane in range(lanes):
                    factor[start + column, lane] = total[lane]
        for entry in range(size - COMPARED_MODES, size):
            for lane in range(lanes):
                ratios[first + lane] += factor[entry, lane] ** 2 / 2
    return ratios
