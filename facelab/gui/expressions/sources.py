"""A control subject's two faces, made ready for viewing. Call these in a task."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from facelab.core.expression.group import MODELLED, Motion
from facelab.core.expression.learning import alignment
from facelab.core.expression.synthesis import Synthesizer
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.spline import ThinPlateSpline
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.derived import ALL_LABELS, complete
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.workflows.expression.controls import landmarks_for_transfer
from facelab.gui.document import Document
from facelab.gui.view.display import DisplayScan, prepare_scan
from facelab.gui.view.loading import load_display


@dataclass(frozen=True, eq=False)
class SourcePair:
    """Both displays' frames lead to the frame of `motion`. `cavity` lies behind a stand-in's open mouth."""

    motion: Motion
    neutral: DisplayScan
    expressive: DisplayScan
    cavity: Mesh | None = None


def load_pair(document: Document, motion: Motion) -> SourcePair:
    """The subject's own scans. A group without scans gets FaceLab's average face, bent to the subject's landmarks."""
    if motion.scans is None:
        return _stand_in(motion)
    neutral, expressive = (landmarks_for_transfer(document.study.scan(scan_id)) for scan_id in motion.scans)
    frames = face_frame(neutral), alignment(neutral, expressive)
    first, second = (
        replace(load_display(document, each), frame=frame) for each, frame in zip(motion.scans, frames, strict=True)
    )
    return SourcePair(motion, first, second)


def _stand_in(motion: Motion) -> SourcePair:
    mesh, landmarks = _average_face()
    bend = ThinPlateSpline.fit(landmarks.positions(MODELLED), motion.neutral[: len(MODELLED)], 20.0, 8.0)
    mesh = mesh.with_vertices(bend(mesh.vertices))
    landmarks = LandmarkSet.from_positions(ALL_LABELS, bend(landmarks.positions(ALL_LABELS)), Source.COMPUTED)
    synthesizer = Synthesizer(mesh, Appearance(), landmarks)
    shifts = np.asarray(motion.moved - motion.neutral) @ synthesizer.target.frame.rotation.T
    neutral, expressive = (
        prepare_scan(each, None, Transform()) for each in (mesh, synthesizer.synthesize(shifts).mesh)
    )
    return SourcePair(motion, neutral, expressive, synthesizer.cavity(shifts))


@cache
def _average_face() -> tuple[Mesh, LandmarkSet]:
    from facelab.core.simulation.face import make_face

    mesh, _, landmarks = make_face(spacing=2.0)
    return mesh, complete(GeodesicSurface(mesh), landmarks)
