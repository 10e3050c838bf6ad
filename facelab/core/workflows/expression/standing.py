"""Judging a control group, scan by scan."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from facelab.core.expression.group import ControlGroup, Motion, Origin
from facelab.core.landmarks.checks import check_set
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study
from facelab.core.workflows.expression.controls import Controls, control_scans

_LOOSEST_STABLE_POINT = 6.0  # mm between a subject's two scans, once aligned


class Standing(IntEnum):
    """From best to worst."""

    GOOD = 0
    UNREVIEWED = 1
    OUTLIER = 2
    DOUBTFUL = 3
    UNUSABLE = 4


@dataclass(frozen=True)
class Assessment:
    """On one control scan, or on one motion of a group that has no scans. `label` is the point to look at first."""

    subject: str
    expression: str
    standing: Standing
    remark: str
    scan_id: int | None = None
    label: str = MANUAL[0]


def judge(study: Study, controls: Controls) -> list[Assessment]:
    """A assessment on each of the project's control scans if they were looked at, else on each motion of the group."""
    if controls.group.origin == Origin.OWN or controls.problems:
        return judge_scans(study, controls.group, controls.problems)
    return judge_motions(controls.group)


def judge_motions(group: ControlGroup) -> list[Assessment]:
    """What the motions alone tell."""
    # The built-in library's landmarks are exact, so an unusual motion there is no mistake.
    outliers, checked = group.outliers(), group.origin != Origin.BUILT_IN
    return [_judge_motion(motion, outliers.get(motion), checked) for motion in group.motions]


def judge_scans(study: Study, group: ControlGroup, problems: dict[int, str]) -> list[Assessment]:
    """The worst that is known of each control scan. `group` and `problems` are from the project's `survey`."""
    by_motion = {assessment.scan_id: assessment for assessment in judge_motions(group)}
    assessments = []
    for scan in control_scans(study):
        own = _judge_scan(study, scan, problems.get(scan.id))
        assessments.append(max(by_motion.get(scan.id, own), own, key=lambda assessment: assessment.standing))
    return assessments


def _judge_motion(motion: Motion, apart: float | None, checked: bool) -> Assessment:
    shifts = np.linalg.norm(motion.moved - motion.neutral, axis=1)[: len(MANUAL)]
    loosest = int(shifts[: len(STABLE)].argmax())
    standing, label = Standing.GOOD, MANUAL[shifts.argmax()]
    remark = f"Moves {label} most, by {shifts.max():.1f} mm."
    if checked and shifts[loosest] > _LOOSEST_STABLE_POINT:
        standing, label = Standing.DOUBTFUL, MANUAL[loosest]
        remark = f"{label} should stay still, but lies {shifts[loosest]:.0f} mm from its place on the neutral scan."
    elif checked and apart is not None:
        standing = Standing.OUTLIER
        remark = f"This motion lies {apart:.1f} mm (RMS) from the group's usual one. Check its landmarks and its label."
    return Assessment(motion.subject, motion.expression, standing, remark, motion.scans and motion.scans[1], label)


def _judge_scan(study: Study, scan: ScanInfo, problem: str | None) -> Assessment:
    reference = dict(zip(MANUAL, average_landmarks().positions(MANUAL), strict=True))
    standing, remark, label = Standing.GOOD, "All its landmarks are placed.", MANUAL[0]
    if problem:
        standing, remark = Standing.UNUSABLE, problem
    elif findings := check_set(study.project.landmarks(scan.id), reference):
        standing, remark, label = Standing.DOUBTFUL, findings[0].message, findings[0].labels[0]
    elif unreviewed := [each for each in MANUAL if each not in scan.settled]:
        standing, label = Standing.UNREVIEWED, unreviewed[0]
        remark = f"Nobody has reviewed {len(unreviewed)} of its landmarks."
    return Assessment(scan.subject, scan.expression, standing, remark, scan.id, label)
