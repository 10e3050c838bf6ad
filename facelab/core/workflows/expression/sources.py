"""A control subject's two faces, to show where an expression comes from."""

from dataclasses import replace

import numpy as np

from facelab.core.expression.detail import mean_fit
from facelab.core.expression.group import MODELLED, Motion
from facelab.core.expression.learning import alignment
from facelab.core.expression.library import average_face, library_detail
from facelab.core.expression.synthesis import Synthesis, Synthesizer
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.spline import ThinPlateSpline
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.derived import ALL_LABELS
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.study.study import Study


def source_frames(study: Study, scans: tuple[int, int]) -> tuple[Transform, Transform]:
    """What takes a motion's neutral scan and its expression scan to the frame that the motion is in."""
    neutral, expressive = (study.scan(scan_id).completed_landmarks for scan_id in scans)
    return face_frame(neutral), alignment(neutral, expressive)


def stand_in(motion: Motion) -> tuple[Mesh, Synthesis]:
    """For a motion without scans: the template bent to the subject's landmarks, at rest and with the expression."""
    landmarks, fit = average_face(), mean_fit()
    bend = ThinPlateSpline.fit(landmarks.positions(MODELLED), motion.neutral[: len(MODELLED)], 20.0, 8.0)
    fit = replace(fit, vertices=bend(fit.vertices))
    landmarks = LandmarkSet.from_positions(ALL_LABELS, bend(landmarks.positions(ALL_LABELS)), Source.COMPUTED)
    synthesizer = Synthesizer(fit.mesh, Appearance(), landmarks, fit)
    shifts = np.asarray(motion.moved - motion.neutral) @ synthesizer.target.frame.rotation.T
    return fit.mesh, synthesizer.synthesize(shifts, library_detail(motion))
