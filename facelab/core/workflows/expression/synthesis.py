"""Putting an expression on a scan, and writing the result."""

from pathlib import Path

import numpy as np

from facelab.core.errors import FaceLabError, LandmarkError
from facelab.core.expression.group import ControlGroup
from facelab.core.expression.synthesis import Synthesis, Synthesizer
from facelab.core.formats.scans import write_scan
from facelab.core.formats.tables import write_table
from facelab.core.geometry.deviation import Deviation, Ruler, on_face, vertex_areas
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.labels import LOWER_LIP, UPPER_LIP
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.matching.protocol import Face
from facelab.core.progress import Progress, silent
from facelab.core.project.records import NEUTRAL, ScanInfo
from facelab.core.shape.superimposition import Region, superimpose
from facelab.core.study.outputs import AnyPath
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.expression.controls import control_group, landmarks_for_transfer

STRONGEST = 3.0
"""The largest intensity; 1 is the control group's own."""
_NO_MOUTH = 8.0  # mm from the lips' points to the scan, once its holes are filled


def synthesize(
    study: Study,
    scan_id: int,
    expression: str,
    *,
    intensity: float = 1.0,
    group: ControlGroup | None = None,
    boundary: bool = True,
    split: bool = True,
    progress: Progress = silent,
) -> Synthesis:
    """The scan, in mm, wearing a group's mean motion for an expression; by default, the group in use."""
    if not 0 <= intensity <= STRONGEST:
        raise FaceLabError(f"The intensity must be between 0 and {STRONGEST:g}; 1 is the control group's own.")
    group = group or control_group(study, progress)
    motions = () if expression.strip().casefold() == NEUTRAL else group.of(expression)
    synthesizer, _ = prepare_synthesis(study.scan(scan_id), boundary=boundary, split=split)
    motion = synthesizer.target.transfer(motions).mean(0) if motions else np.zeros_like(synthesizer.target.points)
    return synthesizer.synthesize(intensity * motion)


def prepare_synthesis(scan: Scan, *, boundary: bool = True, split: bool = True) -> tuple[Synthesizer, LandmarkSet]:
    """What puts any motion on the scan, and the scan's 105 points. Refuses a scan that has no mouth."""
    landmarks = landmarks_for_transfer(scan)
    lips = scan.geodesics.repaired_locator.closest(landmarks.positions(UPPER_LIP + LOWER_LIP))
    if np.median(lips.distances) > _NO_MOUTH:
        raise LandmarkError(
            f"{scan.name}: The scan has no surface where its mouth should be. "
            "Check the lips' landmarks, or choose a scan that shows the whole face."
        )
    return Synthesizer(scan.mesh, scan.appearance, landmarks, boundary=boundary, split=split), landmarks


def real_scan(study: Study, scan_id: int, expression: str) -> ScanInfo | None:
    """Another scan of the same subject that really shows the expression, if there is one."""
    subject = study.project.info(scan_id).subject
    theirs = [scan for scan in study.project.scans if subject and scan.subject == subject and scan.id != scan_id]
    return next((scan for scan in theirs if scan.expression.casefold() == expression.casefold()), None)


def distances_to_real(mesh: Mesh, landmarks: LandmarkSet, real: Face, ruler: Ruler) -> tuple[np.ndarray, float]:
    """From each vertex to a real scan after the best rigid fit, in mm, and their mean size over the face.

    `ruler` measures to the real scan. A distance is positive where that lies further out, NaN where it has no surface.
    """
    face = Face(mesh, landmarks)
    distances = ruler(superimpose(face, real, Region("face"))[0].inverse()(mesh.vertices))
    overall = Deviation.of(distances, vertex_areas(mesh) * on_face(face.frame(mesh.vertices)))
    if overall is None:
        raise FaceLabError("The real scan does not overlap this one. Check the landmarks of both.")
    return distances, overall.mean_absolute


def write_synthesis(
    study: Study, scan: ScanInfo, synthesis: Synthesis, path: AnyPath, landmarks: AnyPath | None = None
) -> None:
    """As PLY or OBJ, and its landmarks as CSV, in the frame and units of the file that `scan` came from."""
    if landmarks is not None and Path(landmarks).suffix.lower() != ".csv":
        raise FaceLabError(f"{Path(landmarks).name}: end the name in .csv. `facelab convert` makes other formats.")
    study.outputs.check_all([path, landmarks])
    with study.outputs.file(path) as target:
        mesh = synthesis.mesh.with_vertices(synthesis.mesh.vertices / scan.mm_per_unit)
        write_scan(target, mesh, synthesis.appearance, scan.space)
    if landmarks is not None:
        points = synthesis.landmarks.scaled(1 / scan.mm_per_unit).points
        rows = [[label, *(point.position or [None] * 3), scan.units] for label, point in points.items()]
        with study.outputs.file(landmarks) as target:
            write_table(target, ["label", "x", "y", "z", "units"], rows)
