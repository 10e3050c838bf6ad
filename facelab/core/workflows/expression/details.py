"""The detail of a control group's motions: from their scans where it has them, else from the built-in library."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from facelab.core.expression.detail import Detail
from facelab.core.expression.group import Motion
from facelab.core.expression.learning import alignment, remaining_detail
from facelab.core.expression.library import library_detail
from facelab.core.expression.transfer import Target
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.study.cache import Arrays
from facelab.core.study.study import Study
from facelab.core.workflows.expression.controls import landmarks_for_transfer


def motion_details(study: Study, motions: Iterable[Motion], progress: Progress = silent) -> dict[Motion, Detail]:
    """Fits the template to each control scan the first time, and keeps the result in the project."""
    subjects: dict[str, list[Motion]] = {}
    details: dict[Motion, Detail] = {}
    for motion in motions:
        if motion.scans:
            subjects.setdefault(motion.subject, []).append(motion)
        else:
            details[motion] = library_detail(motion)
    if subjects:
        work = partial(_subject_details, study)
        for part in parallel_map(work, list(subjects.values()), progress, "Learning the detail"):
            details |= part
    return details


def _subject_details(study: Study, motions: Sequence[Motion]) -> dict[Motion, Detail]:
    return {motion: _detail(study, motion) for motion in motions}


def _detail(study: Study, motion: Motion) -> Detail:
    assert motion.scans is not None
    neutral, expressive = map(study.scan, motion.scans)

    def compute() -> Arrays:
        landmarks, before, after = landmarks_for_transfer(neutral), neutral.template, expressive.template
        target = Target.of(landmarks)
        to_neutral = target.frame.inverse() @ alignment(landmarks, expressive.completed_landmarks)
        shifts = to_neutral(after.vertices) - before.vertices
        detail = remaining_detail(target, before, target.transfer([motion])[0], shifts, before.seen & after.seen)
        return {"shifts": detail.shifts.astype(np.float16), "lids": detail.lids}

    kept = study.cache.stored(("detail", expressive.id), (neutral.info.key, expressive.info.key), compute)
    return Detail(kept["shifts"].astype(np.float32), kept["lids"])
