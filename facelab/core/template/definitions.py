"""What a point is, as a place on the template: built in, given by a scheme, or learned from people's examples.

Places are held as coordinates on `Template.parted`, where they can be averaged. They may lie off the surface, as a
point on the ear or the neck does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import face_template

# Tuned on simulated scans (seed 1) with some examples put in the wrong place.
_AGREEING = 5.0  # mm within which examples support each other
_LEAST_REACH, _MOST_REACH = 7.0, 14.0  # mm from the others at which an example counts for nothing
_SAME_LIP = 2.5  # mm


@dataclass(frozen=True, eq=False)
class Meaning:
    """A point's `place` (3,), and the mm by which people may mean another. If learned, `examples` is how many agreed
    and `scatter` the sum of their squared distances from the place."""

    place: np.ndarray
    doubt: float
    examples: float = 0.0
    scatter: float = 0.0
    built_in: bool = False

    def error(self, of_fit: np.ndarray) -> np.ndarray:
        """The mm that a proposal is expected to miss a person's point by, if the fit itself errs by `of_fit`."""
        if not self.examples:
            return np.hypot(of_fit, self.doubt)
        # The examples' scatter measures the fit's error and the person's together; the estimate counts as two of them.
        variance = (2 * of_fit**2 + self.scatter) / (1 + max(self.examples, 1))
        return np.sqrt(np.maximum(variance, 0.6 * of_fit**2) * (1 + 1 / max(self.examples, 1)) + self.doubt**2)


def place_at(point: np.ndarray) -> np.ndarray:
    """The place of a point (3,) that a scheme gives on the average face, in the face frame."""
    template = face_template()
    nearest = template.locate(point)
    return point + nearest.sample(template.parted - template.mean, template.faces)[0]


def on_average_face(places: np.ndarray) -> np.ndarray:
    """(k, 3): places as points of the average face, in the face frame."""
    template = face_template()
    return places + template.locate(places, parted=True).sample(template.mean - template.parted, template.faces)


def carry(fit: TemplateFit, places: np.ndarray) -> np.ndarray:
    """(k, 3): where (k, 3) places lie on a fitted scan."""
    template = face_template()
    nearest = template.locate(places, parted=True)
    offsets = places - nearest.sample(template.parted, template.faces)
    return fit.points(nearest) + fit.pose.scale * offsets @ fit.pose.rotation.T


def locate(fit: TemplateFit, points: np.ndarray, expected: np.ndarray | None = None) -> np.ndarray:
    """(k, 3): the places of (k, 3) points of a fitted scan. `expected` places, or NaN, tell shut lips apart."""
    template, nearest = face_template(), fit.locate(points)
    to_template = fit.pose.rotation / fit.pose.scale
    places = nearest.sample(template.parted, template.faces) + (points - fit.points(nearest)) @ to_template
    if expected is None:
        return places
    offsets = (points - carry(fit, expected)) @ to_template
    return np.where(np.linalg.norm(offsets, axis=1, keepdims=True) < _SAME_LIP, expected + offsets, places)


def learn(places: np.ndarray, weights: np.ndarray, prior: Meaning | None = None, prior_weight: float = 0.0) -> Meaning:
    """The meaning that most of (k, 3) examples agree on; the rest are ignored.

    The `prior` settles a tie, and counts as `prior_weight` examples in the average. So one example that is far from
    it changes nothing if that weight is above zero, and two that agree do.
    """
    count = len(places)
    if prior is not None:
        places, weights = np.vstack([places, prior.place]), np.r_[weights, prior_weight]
    votes = np.r_[weights[:count], [1.05 if prior_weight else 0.05][: len(places) - count]]
    support = 1 / (1 + (cdist(places, places) / _AGREEING) ** 2) @ votes
    centre, reach = places[support.argmax()], _MOST_REACH
    for _ in range(6):
        distances = np.linalg.norm(places - centre, axis=1)
        shares = weights * np.maximum(1 - (distances / reach) ** 2, 0) ** 2  # Tukey's biweight
        centre = shares @ places / shares.sum() if shares.any() else centre
        reach = np.clip(4 * np.median(np.linalg.norm(places[:count] - centre, axis=1)), _LEAST_REACH, _MOST_REACH)
    distances = np.linalg.norm(places[:count] - centre, axis=1)
    agreed = weights[:count] * (distances < reach)
    if not agreed.any() and prior is not None:
        return prior
    # With no majority, it may be the ignored examples that are right.
    doubt = 0.0 if agreed.sum() > weights[:count].sum() / 2 else float(np.mean(distances)) / 2
    return Meaning(centre, doubt, float(agreed.sum()), float(agreed @ distances**2))
