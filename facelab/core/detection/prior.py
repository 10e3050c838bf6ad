"""Weighing what the landmark network saw, what faces are like and what a person placed, as Gaussians in 60 numbers."""

from functools import cache

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.algebra import solve_positive
from facelab.core.resources import resource

# The network already knows what faces are like. This prior is only for where it is lost, so it is much wider than
# real faces are, and leaves an unusual face alone.
_WIDENING = 4.0
_SLACK = 1.5  # mm that each coordinate may stray on its own
_POSE_SLACK = 4.0  # mm that all may shift together
_CLICK = 0.4  # mm, in each coordinate
_MOST_EXCESS = 5.0  # times its expected error that the network is believed to miss by; more is a stray click
_SURPRISE = 3.0  # standard deviations, beyond which a placed point pulls no harder
_EVERY = np.arange(60)


@cache
def _tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.load(resource("detector_prior.npz")) as file:
        mean, shapes, errors = (
            file[name].astype(float, order="C") for name in ("mean", "covariance", "error_covariance")
        )
    together = np.tile(np.eye(3), (len(mean) // 3,) * 2)
    return mean, _WIDENING * shapes + _SLACK**2 * np.eye(len(mean)) + _POSE_SLACK**2 * together, errors


def combine(seen: np.ndarray, errors: np.ndarray, placed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest landmarks (20, 3) and their expected errors (20,), in the standard frame.

    `seen` (20, 3) and `errors` (20,) are the network's; `placed` (20, 3) is NaN where nobody has placed a point. The
    network errs alike on neighbouring points, so one correction tells how the others are off.
    """
    mean, prior, together = _tables()
    known = np.isfinite(placed[:, 0])
    if known.any():
        errors = _widened(errors, np.linalg.norm(placed - seen, axis=1)[known], known)
    mean, covariance = _observe(mean, prior, _EVERY, seen.ravel(), together, errors.repeat(3))
    if known.any():
        variances = covariance.diagonal().reshape(-1, 3).mean(1)[known] + _CLICK**2
        surprise = np.linalg.norm(placed - mean.reshape(-1, 3), axis=1)[known] / np.sqrt(variances)
        doubts = np.sqrt(_CLICK**2 + variances * np.maximum(surprise / _SURPRISE - 1, 0)).repeat(3)
        clicked = np.flatnonzero(known.repeat(3))
        mean, covariance = _observe(mean, covariance, clicked, placed[known].ravel(), np.eye(len(doubts)), doubts)
    left, before = (each.diagonal().reshape(-1, 3).sum(1) for each in (covariance, together))
    return mean.reshape(-1, 3), np.sqrt(left / before)


def _widened(errors: np.ndarray, misses: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The expected errors, raised where the network missed the `known` points by more than it expected to."""
    shared = np.einsum("iaja->ij", _tables()[2].reshape(len(errors), 3, len(errors), 3))
    correlation = np.clip(shared / np.sqrt(np.outer(np.diag(shared), np.diag(shared))), 0, 1)[:, known]
    excess = np.clip(misses / errors[known], 1, _MOST_EXCESS) - 1
    # If most of a person's points are far off, the network is not to be trusted anywhere.
    lost = max(1, np.median(misses / (errors[known] + 2))) ** 2 if len(misses) >= 3 else 1
    return errors * np.maximum(1 + (correlation * excess).max(1), lost)


@compiled(fastmath=True)
def _observe(
    mean: np.ndarray,
    covariance: np.ndarray,
    which: np.ndarray,
    values: np.ndarray,
    together: np.ndarray,
    errors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian after seeing `values` for the coordinates `which`, off by `errors` times a covariance `together`."""
    joint, rows = np.empty(together.shape), covariance[which]
    for row, column in np.ndindex(joint.shape):
        joint[row, column] = rows[row, which[column]] + together[row, column] * errors[row] * errors[column]
    gain, new_mean, new_covariance = solve_positive(joint, rows), mean.copy(), covariance.copy()
    for row in range(len(mean)):
        for seen in range(len(which)):
            share = gain[seen, row]
            new_mean[row] += share * (values[seen] - mean[which[seen]])
            for column in range(len(mean)):
                new_covariance[row, column] -= share * rows[seen, column]
    return new_mean, new_covariance
