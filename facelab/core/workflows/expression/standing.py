"""Judging a control group, scan by scan."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from facelab.core.expression.group import ControlGroup, Motion, Origin
from facelab.core.landmarks.checks import check_set
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.progress import Progress
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study
from facelab.core.workflows.expression.controls import available_origins, control_group, control_scans, survey

_LOOSEST_STABLE_POINT = 6.0  # mm between a subject's two scans, once aligned


class Standing(IntEnum):
    """From best to worst."""

    GOOD = 0
    UNREVIEWED = 1
    OUTLIER = 2
    DOUBTFUL = 3
    UNUSABLE = 4


@dataclass(frozen=True)
class Verdict:
    """On one control scan, or on one motion of a group that has no scans. `label` is the point to look at first."""

    subject: str
    expression: str
    standing: Standing
    remark: str
    scan_id: int | None = None
    label: str = MANUAL[0]


@dataclass(frozen=True, eq=False)
class Controls:
    """The group in use, those that could be, how each control scan stands, and why some were left out."""

    group: ControlGroup
    origins: list[Origin]
    verdicts: list[Verdict] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def usable_controls(study: Study, chosen: Origin | None, detecting: bool, progress: Progress) -> Controls:
    """The control group without the scans that cannot be used, which are named; if none can, the next best group.

    Unless `detecting`, the project's own group is used only if its scans have all their landmarks.
    """
    origins = available_origins(study)
    origin = chosen if chosen is not None and chosen in origins else origins[0]
    verdicts, problems = [], []
    group = ControlGroup((), origin)
    if origin == Origin.OWN and (detecting or all(scan.landmarked for scan in control_scans(study))):
        found = survey(study, progress)
        group, problems = ControlGroup(found.motions, origin), list(dict.fromkeys(found.problems.values()))
        verdicts = judge_scans(study, group, found.problems) if detecting else []
    if not group.motions:
        group = control_group(study, origin=origins[1] if origin == Origin.OWN else origin)
    return Controls(group, origins, verdicts or judge_motions(group), problems)


def judge_motions(group: ControlGroup) -> list[Verdict]:
    """What the motions alone tell."""
    outliers = group.outliers()
    return [_judge_motion(motion, outliers.get(motion)) for motion in group.motions]


def judge_scans(study: Study, group: ControlGroup, problems: dict[int, str]) -> list[Verdict]:
    """The worst that is known of each control scan. `group` and `problems` are from the project's `survey`."""
    by_motion = {verdict.scan_id: verdict for verdict in judge_motions(group)}
    verdicts = []
    for scan in control_scans(study):
        own = _judge_scan(study, scan, problems.get(scan.id))
        verdicts.append(max(by_motion.get(scan.id, own), own, key=lambda verdict: verdict.standing))
    return verdicts


def _judge_motion(motion: Motion, apart: float | None) -> Verdict:
    shifts = np.linalg.norm(motion.moved - motion.neutral, axis=1)[: len(MANUAL)]
    loosest = int(shifts[: len(STABLE)].argmax())
    standing, label = Standing.GOOD, MANUAL[shifts.argmax()]
    remark = f"Moves {label} most, by {shifts.max():.1f} mm."
    if shifts[loosest] > _LOOSEST_STABLE_POINT:
        standing, label = Standing.DOUBTFUL, MANUAL[loosest]
        remark = f"{label} should stay still, but lies {shifts[loosest]:.0f} mm from its place on the neutral scan."
    elif apart is not None:
        standing = Standing.OUTLIER
        remark = f"This motion lies {apart:.1f} mm (RMS) from the group's usual one. Check its landmarks and its label."
    return Verdict(motion.subject, motion.expression, standing, remark, motion.scans and motion.scans[1], label)


def _judge_scan(study: Study, scan: ScanInfo, problem: str | None) -> Verdict:
    reference = dict(zip(MANUAL, average_landmarks().positions(MANUAL), strict=True))
    standing, remark, label = Standing.GOOD, "All its landmarks are placed.", MANUAL[0]
    if problem:
        standing, remark = Standing.UNUSABLE, problem
    elif findings := check_set(study.project.landmarks(scan.id), reference):
        standing, remark, label = Standing.DOUBTFUL, findings[0].message, findings[0].labels[0]
    elif unreviewed := [each for each in MANUAL if each not in scan.settled]:
        standing, label = Standing.UNREVIEWED, unreviewed[0]
        remark = f"Nobody has reviewed {len(unreviewed)} of its landmarks."
    return Verdict(scan.subject, scan.expression, standing, remark, scan.id, label)
