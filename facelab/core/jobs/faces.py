"""Scans of a project, or of a file, made ready for a matching method."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.matching.protocol import Arrays, Face
from facelab.core.progress import Progress
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Project

if TYPE_CHECKING:
    from facelab.core.expression.group import ControlGroup

# Detection, file formats and expressions are imported where used: most runs need none of them, and start sooner.

Alter = Callable[[Mesh, ScanInfo], Mesh]


def detect_missing(project: Project, scan_ids: Iterable[int], progress: Progress) -> None:
    """Stores the landmarks that the scans lack. A scan that fails here fails again, by name, when it is used."""
    lacking = [scan for scan in map(project.info, scan_ids) if not scan.landmarked]
    if lacking and not project.read_only:
        from facelab.core.jobs.detection import detect

        detect(project, [scan.id for scan in lacking], missing_only=True, progress=progress)


def stored_face(project: Project, scan_id: int, controls: "ControlGroup | None" = None) -> Face:
    """Landmarks that the scan lacks are proposed, and not stored. With `controls` the face has `motions`."""
    info, mesh = project.info(scan_id), project.mesh(scan_id)
    landmarks = _completed(mesh, info.frame, project.landmarks(scan_id))
    face = Face(mesh, landmarks, info.sized, partial(project.appearance, scan_id))
    if controls is None:
        return face
    from facelab.core.jobs.geodesics import all_landmarks

    return replace(face, motions=partial(_motions, controls, all_landmarks(project, scan_id, landmarks)))


def altered_face(project: Project, scan_id: int, alter: Alter) -> Face:
    """The scan as `alter` leaves it, without colour. The face and all but a person's landmarks are found anew."""
    info = project.info(scan_id)
    mesh = alter(project.mesh(scan_id), info)
    return Face(mesh, _completed(mesh, None, project.landmarks(scan_id).settled()), info.sized)


def file_face(path: Path, units: str | None = None) -> Face:
    from facelab.core.jobs.importing import load_scan

    info, mesh, appearance = load_scan(path, units)
    return Face(mesh, _completed(mesh, info.frame, LandmarkSet()), info.sized, lambda: appearance)


def _completed(mesh: Mesh, frame: Transform | None, landmarks: LandmarkSet) -> LandmarkSet:
    if all(label in landmarks.points for label in MANUAL):
        return landmarks
    from facelab.core.detection.propose import propose_landmarks

    return landmarks.updated({**propose_landmarks(mesh, frame, landmarks), **landmarks.points})


def _motions(
    group: "ControlGroup",
    landmarks: LandmarkSet,
    points: np.ndarray,
    *,
    generic: bool = False,
    modes: int = 0,
    controls: int = 0,
) -> Arrays:
    from facelab.core.expression.model import expression_bases

    if controls:
        subjects = list(dict.fromkeys(motion.subject for motion in group.motions))[:controls]
        group = replace(group, motions=tuple(motion for motion in group.motions if motion.subject in subjects))
    return expression_bases(group, landmarks, points, generic=generic, modes=modes or None)
