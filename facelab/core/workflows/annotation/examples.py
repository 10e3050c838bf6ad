"""Finding examples of points: the scans on which a person placed, confirmed or imported them.

They come only from sets of the same observer and sitting, so that no other set shows through a proposal.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from facelab.core.errors import NoFaceError
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.schemes import built_in_scheme
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.progress import parallel_map
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study

Examples = dict[int, dict[str, Landmark]]
"""Settled points by scan id and label."""

MOST_EXAMPLES = 30  # of one point; by then they add a fifth of one example's error
_SOURCES = (Source.MANUAL, Source.IMPORTED, Source.CONFIRMED)
# Tuned on simulated scans with their true landmarks (seed 1), which must not count as a definition of their own.
_COMPARED = 8
_LEAST_OFFSET = {Source.MANUAL: 1.0, Source.IMPORTED: 2.2}  # mm
_SIGNIFICANT = 2.5  # standard errors


def find_examples(study: Study, labels: Iterable[str], observer: str, sitting: str) -> Examples:
    """Up to `MOST_EXAMPLES` of each label, placed ones before confirmed ones, from as many subjects as can be.

    Confirming a built-in point teaches nothing until somebody has also placed it.
    """
    wanted, found, placed = set(labels), defaultdict(list), Counter[str]()
    for info in _subjects_in_turn(study.project.scans):
        if not wanted or ((info.observer, info.sitting) == (observer, sitting) and wanted.isdisjoint(info.settled)):
            continue
        for label, point in study.project.landmarks(info.id, observer, sitting).points.items():
            if label in wanted and point.position and point.source in _SOURCES:
                found[label].append((info.id, point))
                placed[label] += point.source != Source.CONFIRMED
        wanted -= {label for label in wanted if placed[label] == MOST_EXAMPLES}
    examples: Examples = defaultdict(dict)
    for label, each in found.items():
        each.sort(key=lambda example: example[1].source == Source.CONFIRMED)
        if placed[label] or not (label in MANUAL or label in built_in_scheme("clinical").labels):
            for scan_id, point in each[:MOST_EXAMPLES]:
                examples[scan_id][label] = point
    return dict(examples)


def _subjects_in_turn(scans: Iterable[ScanInfo]) -> list[ScanInfo]:
    """Each subject's first scan, then each one's second, and so on: the scans of one face all err alike."""
    turns: dict[object, Iterator[int]] = defaultdict(itertools.count)
    return sorted(scans, key=lambda info: next(turns[info.subject or info.id]))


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
