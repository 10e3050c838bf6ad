"""Weighing what the landmark network saw, what faces are like and what a person placed, as Gaussians in 60 numbers."""

from functools import cache

import numpy as np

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


@cache
def _tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.load(resource("detector_prior.npz")) as file:
        mean, shapes, errors = (file[name].astype(float) for name in ("mean", "covariance", "error_covariance"))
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
    spread = errors.repeat(3)
    noise = together * np.outer(spread, spread)
    mean, covariance = _observe(mean, prior, slice(None), seen.ravel(), noise)
    if known.any():
        variances = np.diag(covariance).reshape(-1, 3).mean(1)[known] + _CLICK**2
        surprise = np.linalg.norm(placed - mean.reshape(-1, 3), axis=1)[known] / np.sqrt(variances)
        doubts = _CLICK**2 + variances * np.maximum(surprise / _SURPRISE - 1, 0)
        mean, covariance = _observe(mean, covariance, known.repeat(3), placed[known].ravel(), np.diag(doubts.repeat(3)))
    left = np.diag(covariance).reshape(-1, 3).sum(1) / np.diag(noise).reshape(-1, 3).sum(1)
    return mean.reshape(-1, 3), errors * np.sqrt(left)


def _widened(errors: np.ndarray, misses: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The expected errors, raised where the network missed the `known` points by more than it expected to."""
    shared = np.einsum("iaja->ij", _tables()[2].reshape(len(errors), 3, len(errors), 3))
    correlation = np.clip(shared / np.sqrt(np.outer(np.diag(shared), np.diag(shared))), 0, 1)[:, known]
    excess = np.clip(misses / errors[known], 1, _MOST_EXCESS) - 1
    # If most of a person's points are far off, the network is not to be trusted anywhere.
    lost = max(1, np.median(misses / (errors[known] + 2))) ** 2 if len(misses) >= 3 else 1
    return errors * np.maximum(1 + (correlation * excess).max(1), lost)


def _observe(
    mean: np.ndarray, covariance: np.ndarray, which: np.ndarray | slice, values: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian after seeing `values` for the coordinates `which`, with errors of covariance `noise`."""
    gain = solve_positive(np.ascontiguousarray(covariance[which][:, which] + noise), covariance[which]).T
    return mean + gain @ (values - mean[which]), covariance - gain @ covariance[which]
