"""Learning what points mean from the scans on which a person placed them.

Examples come only from sets of the same observer and sitting, so that no other set shows through a proposal. They are
located on the template as fitted without anybody's points, which is how it lies on the scans still to do.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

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

Examples = dict[int, dict[str, Landmark]]
"""Settled points by scan id and label."""

MOST_EXAMPLES = 30  # of one point; by then they add a fifth of one example's error
_WEIGHTS = {Source.MANUAL: 1.0, Source.IMPORTED: 1.0, Source.CONFIRMED: 0.3}  # people let more pass than they would do
_BUILT_IN_WEIGHT = 0.3  # of an example, for the template's own meaning
_LOST = 6.0  # mm from most of a person's points, at which the detector has not found their face
# Tuned on simulated scans with their true landmarks (seed 1), which must not count as a definition of their own.
_COMPARED = 8
_LEAST_OFFSET = {Source.MANUAL: 1.0, Source.IMPORTED: 2.2}  # mm
_SIGNIFICANT = 2.5  # standard errors


def find_examples(study: Study, labels: Iterable[str], observer: str, sitting: str) -> Examples:
    """Up to `MOST_EXAMPLES` of each label, placed ones before confirmed ones, on as few scans as can be.

    Confirming a built-in point teaches nothing until somebody has also placed it.
    """
    wanted, found, placed = set(labels), defaultdict(list), Counter[str]()
    for info in study.project.scans:
        if not wanted or ((info.observer, info.sitting) == (observer, sitting) and wanted.isdisjoint(info.settled)):
            continue
        for label, point in study.project.landmarks(info.id, observer, sitting).points.items():
            if label in wanted and point.position and point.source in _WEIGHTS:
                found[label].append((info.id, point))
                placed[label] += point.source != Source.CONFIRMED
        wanted -= {label for label in wanted if placed[label] == MOST_EXAMPLES}
    examples: Examples = defaultdict(dict)
    for label, each in found.items():
        each.sort(key=lambda example: example[1].source == Source.CONFIRMED)
        if placed[label] or label not in face_template().landmarks:
            for scan_id, point in each[:MOST_EXAMPLES]:
                examples[scan_id][label] = point
    return dict(examples)


def differ_from_detector(study: Study, examples: Examples) -> bool:
    """Whether people put any of the 20 landmarks consistently elsewhere than the detector does. It costs no fit."""
    chosen: dict[int, list[str]] = defaultdict(list)
    for label in MANUAL:
        having = [
            each for each, points in examples.items() if label in points and points[label].source in _LEAST_OFFSET
        ]
        for scan_id in having[:_COMPARED]:
            chosen[scan_id].append(label)

    def compare(scan_id: int) -> dict[str, np.ndarray]:
        scan = study.scan(scan_id)
        with suppress(NoFaceError):
            offsets = LandmarkSet(examples[scan_id]).positions(chosen[scan_id])
            offsets -= LandmarkSet(scan.detected()).positions(chosen[scan_id])
            return dict(zip(chosen[scan_id], offsets @ scan.frame.rotation.T, strict=True)) if scan.frame else {}
        return {}

    compared = dict(zip(chosen, parallel_map(compare, list(chosen)), strict=True))
    for label in MANUAL:
        if offsets := {scan_id: each[label] for scan_id, each in compared.items() if label in each}:
            rows, count = np.array(list(offsets.values())), len(offsets)
            usual = np.median(rows, 0)
            spread = np.median(np.r_[np.linalg.norm(rows - usual, axis=1), 1.5])
            least = min(_LEAST_OFFSET[examples[scan_id][label].source] for scan_id in offsets)
            if np.linalg.norm(usual) > max(least, _SIGNIFICANT * spread / np.sqrt(count)):
                return True
    return False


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
    try:
        fit, unmoved = neutral_fit(scan, LandmarkSet(points))
    except FaceLabError:
        return {}
    # A fit through a point says nothing of where that point belongs.
    labels = [label for label in points if unmoved or label not in face_template().landmarks]
    expected = np.array([given[label].place if label in given else np.full(3, np.nan) for label in labels])
    places = locate(fit, LandmarkSet(points).positions(labels), expected.reshape(-1, 3))
    shown = face_template().locate(places, parted=True).sample(fit.seen.astype(float), face_template().faces)
    trust = (0.3 + 0.7 * shown) * (0.3 if fit.poor else 1)
    return dict(zip(labels, zip(places, trust.tolist(), strict=True), strict=True))
