"""Proposing points on a scan from its fitted template."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.distance import cdist

from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.landmarks.schemes import built_in_scheme
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.template.definitions import Meaning, carry, place_at
from facelab.core.template.detail import follow
from facelab.core.template.extremes import EXTREMES, refine
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import face_template

# The mm by which people's ideas of a point differ from the template's. Those found by feeling for bone are vague.
_DOUBTS = {"gonion": 6.0, "zygion": 5.0, "tragion": 3.0, "menton": 2.5, "glabella": 2.0}
_DOUBT, _SCHEMES_DOUBT = 1.0, 2.0
_REDEFINED = 3.0  # mm by which a scheme must move a built-in point to mean another
_SHOWN = 2.5  # mm from the scan within which a point is on it
_IN_A_CREASE = 2.0  # the same where the template is filled in, as it is between shut lips
_UNSEEN = 0.12  # mm of error for each mm to the nearest skin; tuned on cropped simulated scans (seed 1)
_CLICK_SLACK = 0.25  # share of a settled point's offset that is its own, and not its neighbours'
_ON_EAR = ("tragion_right", "tragion_left")


def given_meaning(label: str, at: np.ndarray | None) -> Meaning | None:
    """What a point means before any example: by the template if it knows the label, else by the scheme's `at`."""
    template, built_in = face_template(), built_in_scheme("clinical").reference.get(label)
    if label in template.landmarks and (at is None or np.linalg.norm(at - built_in) < _REDEFINED):
        return Meaning(
            template.parted[template.landmarks[label]], _DOUBTS.get(label.split("_")[0], _DOUBT), built_in=True
        )
    return None if at is None else Meaning(place_at(at), _SCHEMES_DOUBT)


def propose_points(
    fit: TemplateFit, scan: SurfaceLocator, meanings: Mapping[str, Meaning], known: LandmarkSet, error: float
) -> dict[str, Landmark]:
    """Those of `meanings` that are not settled in `known`, each with its uncertainty. `error` is the fit's, in mm.

    Points near one that a person placed follow it. One that the scan does not show is `estimated`, or left out if it
    is on the ear.
    """
    template, labels, settled = face_template(), list(meanings), known.settled()
    places = np.array([meanings[label].place for label in labels])
    points = carry(fit, places)
    for row, label in enumerate(labels):
        if label in EXTREMES and meanings[label].built_in:
            points[row] = refine(fit, label)
    misses = settled.positions(labels) - points
    placed = np.linalg.norm(misses, axis=1) < 15 * fit.pose.scale  # further off, it is a slip or has another meaning
    if placed.any():
        points += follow(places, places[placed], misses[placed], _CLICK_SLACK)

    hits, nearest = scan.closest(points), template.locate(places, parted=True)
    beyond = np.linalg.norm(places - nearest.sample(template.parted, template.faces), axis=1)
    on_skin = (nearest.sample(fit.seen.astype(float), template.faces) > 0.3) | (beyond > _SHOWN)
    shown = hits.distances < np.where(on_skin, _SHOWN + error + 0.3 * beyond, _IN_A_CREASE)
    unseen = cdist(points, fit.vertices[fit.seen]).min(1, initial=100)
    errors = (error + _UNSEEN * np.where(shown, beyond, unseen + 10)) * (2 if fit.poor else 1)
    return {
        label: Landmark.at(
            hits.points[row] if shown[row] else points[row],
            Source.DETECTED if shown[row] else Source.ESTIMATED,
            round(float(meanings[label].error(errors[row])), 2),
        )
        for row, label in enumerate(labels)
        if label not in settled.points and (shown[row] or label not in _ON_EAR)
    }
