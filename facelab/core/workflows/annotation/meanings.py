"""Learning what points mean from their examples.

Examples are located on the template as fitted without anybody's points, which is how it lies on the scans still to do.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import FaceLabError, LandmarkError, NoFaceError
from facelab.core.landmarks.labels import MANUAL, mirrored
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.template.definitions import Meaning, learn, locate
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import MIRROR, face_template
from facelab.core.template.proposals import given_meaning
from facelab.core.workflows.annotation.examples import Examples

_WEIGHTS = {Source.MANUAL: 1.0, Source.IMPORTED: 1.0, Source.CONFIRMED: 0.3}  # people let more pass than they would do
_BUILT_IN_WEIGHT = 0.3  # of an example, for the template's own meaning
_LOST = 6.0  # mm from most of a person's points, at which the detector has not found their face


def neutral_fit(scan: Scan, known: LandmarkSet) -> tuple[TemplateFit, bool]:
    """The fit that nobody's points have moved, and True; if that has failed, the fit through `known`, and False."""
    placed = [label for label in MANUAL if known.placed(label) and known.points[label].settled]
    try:
        fit = scan.template_through(LandmarkSet())
    except (NoFaceError, LandmarkError):
        if len(placed) < 3:
            raise
    else:
        misses = np.linalg.norm(known.positions(placed) - fit.points(face_template().places(placed)), axis=1)
        if len(placed) < 3 or np.median(misses) < _LOST * fit.pose.scale:
            return fit, True
    return scan.template_through(known), False


def learn_meanings(
    study: Study, labels: Iterable[str], examples: Examples, progress: Progress = silent
) -> dict[str, Meaning]:
    """What each label means, given the scheme and the examples. One with neither a place nor an example is left out."""
    reference, labels = study.scheme.reference, list(labels)
    given = {label: meaning for label in labels if (meaning := given_meaning(label, reference.get(label)))}
    places, weights = defaultdict(list), defaultdict(list)
    located = parallel_map(
        lambda each: _located(study.scan(each), examples[each], given), list(examples), progress, "Learning points"
    )
    for scan_id, found in zip(examples, located, strict=True):
        for label, (place, trust) in found.items():
            places[label].append(place)
            weights[label].append(trust * _WEIGHTS[examples[scan_id][label].source])
    meanings = dict(given)
    for label in places:
        weight = _BUILT_IN_WEIGHT * (label in given and given[label].built_in)
        meanings[label] = learn(np.array(places[label]), np.array(weights[label]), given.get(label), weight)
    for label in labels:
        if label not in places and (other := mirrored(label)) in places and other not in face_template().landmarks:
            meanings[label] = Meaning(meanings[other].place * MIRROR, meanings[other].doubt + 1.5)
    return {label: meanings[label] for label in labels if label in meanings}


def _located(
    scan: Scan, points: Mapping[str, Landmark], given: Mapping[str, Meaning]
) -> dict[str, tuple[np.ndarray, float]]:
    """The place of each point on the template, and how far to trust it."""
    known, template = LandmarkSet(points), face_template()
    expected = np.array([given[label].place if label in given else np.full(3, np.nan) for label in points])

    def compute() -> dict[str, np.ndarray]:
        fit, unmoved = neutral_fit(scan, known)
        places = locate(fit, known.positions(points), expected)
        shown = template.locate(places, parted=True).sample(fit.seen.astype(float), template.faces)
        # A fit through a point says nothing of where that point belongs.
        telling = np.array([unmoved or label not in template.landmarks for label in points])
        return {"places": places, "trust": telling * (0.3 + 0.7 * shown) * (0.3 if fit.poor else 1)}

    try:
        found = scan.stored("places", (scan.info.found_frame, list(points), known.key(), digest(expected)), compute)
    except FaceLabError:
        return {}
    rows = zip(points, found["places"], found["trust"].tolist(), strict=True)
    return {label: (place, trust) for label, place, trust in rows if trust}
