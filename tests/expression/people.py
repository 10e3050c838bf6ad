"""Small projects of FaceLab's own faces."""

from functools import cache

from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.project.records import Role, ScanInfo
from facelab.core.simulation.face import make_face


@cache
def face(seed, expression="neutral"):
    return make_face(seed, expression, spacing=3.0)


def posed(seed, expression, pose):
    mesh, appearance, landmarks = face(seed, expression)
    landmarks = LandmarkSet.from_positions(MANUAL, pose(landmarks.positions(MANUAL)), Source.IMPORTED)
    return mesh.with_vertices(pose(mesh.vertices)), appearance, landmarks


def add_face(project, seed, expression="neutral", role=Role.GALLERY, *, labelled=None, pose=None, marked=True):
    """Subject p<seed>, in the scan p<seed>_<label>. `labelled` gives it a label that is not its expression."""
    mesh, appearance, landmarks = posed(seed, expression, pose or Transform())
    labelled = labelled or expression
    frame = tuple(face_frame(landmarks).matrix[:3].ravel())
    info = ScanInfo(f"p{seed}_{labelled}", f"p{seed}", labelled, role, found_frame=frame)
    scan_id = project.add_scan(info, mesh, appearance).id
    if marked:
        project.save_landmarks(scan_id, landmarks)
    return scan_id


def add_controls(project, seeds, expressions=("smile",)):
    return [add_face(project, seed, each, Role.CONTROL) for seed in seeds for each in ("neutral", *expressions)]
