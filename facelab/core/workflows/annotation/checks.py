"""Checking the landmarks of a whole project."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from facelab.core.landmarks.checks import FEWEST_FOR_OUTLIERS, Fault, Finding, check_set, procrustes_outliers
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study


def check_landmarks(study: Study, *, progress: Progress = silent) -> list[tuple[ScanInfo, Finding]]:
    """All that looks wrong in the sets in use, scan by scan. In blind mode, proposals are left out."""
    scheme, reviewed_only = study.scheme, study.blind
    scans = [scan for scan in study.project.scans if scan.settled or (scan.proposed and not reviewed_only)]

    def check(scan: ScanInfo) -> tuple[LandmarkSet, list[Finding]]:
        landmarks = study.project.landmarks(scan.id).settled() if reviewed_only else study.project.landmarks(scan.id)
        estimated = any(point.source == Source.ESTIMATED for point in landmarks.points.values())
        # Detected points lie on the surface, so the mesh need only be read for the others.
        locator = study.scan(scan.id).locator if scan.settled or estimated else None
        quality = study.scan(scan.id).quality if estimated else None
        return landmarks, check_set(landmarks, scheme.reference, locator, quality.not_skin if quality else None)

    checked = list(parallel_map(check, scans, progress, "Checking landmarks"))
    labels = list(dict.fromkeys([*scheme.labels, *MANUAL]))
    outliers = _outliers(scans, [_trusted(*each) for each in checked], labels)
    return [
        (scan, finding)
        for scan, (_, findings), more in zip(scans, checked, outliers, strict=True)
        for finding in findings + more
    ]


def _trusted(landmarks: LandmarkSet, findings: list[Finding]) -> LandmarkSet:
    """Without estimates and the points already accused, so that no mistake is reported twice."""
    accused = [label for finding in findings if finding.fault != Fault.OFF_SURFACE for label in finding.labels]
    estimated = [label for label, point in landmarks.points.items() if point.source == Source.ESTIMATED]
    return landmarks.updated(dict.fromkeys(accused + estimated))


def _outliers(scans: Sequence[ScanInfo], sets: Sequence[LandmarkSet], labels: list[str]) -> list[list[Finding]]:
    """A smile is no mistake: scans are compared within their expression, or else only on points that stay still."""
    found: list[list[Finding]] = [[] for _ in scans]
    groups = defaultdict(list)
    for index, scan in enumerate(scans):
        groups[scan.expression.casefold()].append(index)
    if any(len(members) < FEWEST_FOR_OUTLIERS for members in groups.values()):
        found = procrustes_outliers(np.array([each.positions(STABLE) for each in sets]), STABLE)
    for members in groups.values():
        if len(members) >= FEWEST_FOR_OUTLIERS:
            shapes = np.array([sets[index].positions(labels) for index in members])
            for index, findings in zip(members, procrustes_outliers(shapes, labels), strict=True):
                found[index] = findings
    return found
