"""Eyelids that narrow, widen and shut. The surface between them shrinks with the opening, so no triangle is added."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from facelab.core.geometry.vectors import smoothstep
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import face_template

SHUTTING = np.array([[0.85, 0.15]] * 2)
"""The shares of the opening that the upper and the lower lids cover when both eyes shut."""
WIDENING = np.array([[-0.22, -0.06]] * 2)

_TIGHTEST, _WIDEST = 0.97, -0.45  # shares of the opening; a sliver is left, so that no triangle loses its area
_REACH = np.array([11.0, 9.0])  # mm of skin above the upper lid's edge and below the lower's that slide with them
_DEPTH = 14.0  # mm in front of an eye or behind it at which a surface no longer follows the lids
_BULGE = 0.12  # of its way, by which the middle of a stretched lid comes forward over the eyeball


@dataclass(frozen=True, eq=False)
class Eye:
    """The opening between the lids in the template's coordinates: at each of `x` (k,), its `upper` and `lower` edge
    and its `depth`. `openness` is 0 for an eye that the scan shows shut."""

    x: np.ndarray
    upper: np.ndarray
    lower: np.ndarray
    depth: np.ndarray
    openness: float

    def edges(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.interp(x, self.x, self.upper), np.interp(x, self.x, self.lower)


@lru_cache(maxsize=4)
def eyes_of(fit: TemplateFit) -> list[Eye]:
    """The right eye and the left, each with a smooth outline through the fitted template's."""
    shape, eyes = fit.pose.inverse()(fit.vertices), []
    for side, (upper, lower) in zip("RL", _rims(), strict=True):
        rim = shape[np.r_[upper, lower]]
        x = np.linspace(rim[:, 0].min() - 0.5, rim[:, 0].max() + 0.5, 25)
        powers = np.vander((rim[:, 0] - x[12]) / (x[-1] - x[12]), 3), np.vander(np.linspace(-1, 1, 25), 3)
        # Both edges are a middle line and half a gap that closes at the corners.
        sides = np.repeat([0.5, -0.5], [len(upper), len(lower)])[:, None]
        arches = [each[:, 1:] * (1 - each[:, :1]).clip(0) ** 0.8 for each in powers]
        terms = np.linalg.lstsq(np.c_[powers[0], sides * arches[0]], rim[:, 1])[0]
        middle, gap = powers[1] @ terms[:3], np.maximum(arches[1] @ terms[3:], 1e-3)
        depth = powers[1] @ np.linalg.lstsq(powers[0], rim[:, 2])[0]
        blink = fit.expression[face_template().unit_names.index(f"eyeBlink_{side}")]
        eyes.append(Eye(x, middle + 0.53 * gap, middle - 0.53 * gap, depth, float(smoothstep(blink, 0.75, 0.45))))
    return eyes


def measure_lids(remainder: np.ndarray) -> np.ndarray:
    """`Detail.lids` from the (n, 3) motion of the template's vertices that nothing else carries."""
    heights = face_template().mean[:, 1]
    shares = [
        np.array([-remainder[upper, 1].mean(), remainder[lower, 1].mean()])
        / (heights[upper].mean() - heights[lower].mean())
        for upper, lower in _rims()
    ]
    return np.array(shares)


def probes(fit: TemplateFit) -> np.ndarray:
    """(4, 3) points of the scan: the middle of each eye's upper edge and of its lower."""
    return fit.pose(np.array([[e.x[12], edge[12], e.depth[12]] for e in eyes_of(fit) for edge in (e.upper, e.lower)]))


class Lids:
    """Made for some points in the template's coordinates, which stand at `rows` among all that are moved."""

    def __init__(self, fit: TemplateFit, points: np.ndarray, rows: np.ndarray) -> None:
        self._up = fit.pose.rotation[:, 1] / fit.pose.scale
        self._eyes, self._rows, self._shifts = eyes_of(fit), [], []
        for eye in self._eyes:
            across, up = points[:, 0], points[:, 1]
            low, high = eye.lower.min() - _REACH[1], eye.upper.max() + _REACH[0]
            near = np.flatnonzero((across > eye.x[0]) & (across < eye.x[-1]) & (up > low) & (up < high))
            x, y, z = points[near].T
            upper, lower = eye.edges(x)
            gap, between = upper - lower, ((y - lower) / (upper - lower)).clip(0, 1)
            # The skin by the edge stretches least, which keeps the lashes thin.
            following = np.array(
                [between * _fading(y - upper, _REACH[0]), (1 - between) * _fading(lower - y, _REACH[1])]
            )
            ways = following * gap * smoothstep(np.abs(z - np.interp(x, eye.x, eye.depth)), _DEPTH, _DEPTH / 2)
            forward = _BULGE * gap * 4 * following[0] * (1 - following[0]) * (y > upper)
            shifts = np.zeros((2, len(near), 3))
            shifts[..., 1], shifts[0, :, 2] = ways * [[-1], [1]], forward * (ways[0] > 0)
            self._rows.append(rows[near])
            self._shifts.append(shifts @ (fit.pose.scale * fit.pose.rotation.T))

    def apply(self, lids: np.ndarray, points: np.ndarray, moved_probes: np.ndarray) -> None:
        """Moves the lids of `points` in place. The `probes` say how far the rest of the motion has opened each eye."""
        gaps = (moved_probes[::2] - moved_probes[1::2]) @ self._up
        for eye, shares, gap, rows, shifts in zip(self._eyes, lids, gaps, self._rows, self._shifts, strict=True):
            if eye.openness:
                left = max(gap / (eye.upper[12] - eye.lower[12]), 0)
                shares = np.maximum(shares, _WIDEST)
                shares *= eye.openness * min(1, _TIGHTEST * min(left, 1.5) / max(shares.sum(), 1e-9))
                points[rows] = points.take(rows, 0) + shares[0] * shifts[0] + shares[1] * shifts[1]


def _fading(beyond: np.ndarray, reach: float) -> np.ndarray:
    share = (beyond / reach).clip(0, 1)
    return 0.5 * (1 - share) + 0.5 * smoothstep(share, 1, 0)


@cache
def _rims() -> list[tuple[np.ndarray, np.ndarray]]:
    """For the right eye and the left, the template's vertices along the upper lid's edge and along the lower's."""
    template = face_template()
    inside = template.regions["eyeballs"]
    rim = np.setdiff1d(template.faces[inside[template.faces].any(1)], np.flatnonzero(inside))
    x, y = template.mean[rim, :2].T
    upper = y > template.mean[inside, 1].mean() - 0.8
    return [(rim[upper & (side * x > 0)], rim[~upper & (side * x > 0)]) for side in (-1, 1)]
