"""Trimming hair, a body or fragments from scans. It is a mask that every job respects; the surface itself stays."""

from collections.abc import Iterable

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry import trimming
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import fit_similarity
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.batch import Batch
from facelab.core.workflows.exchange.faces import find_face_again

_FEWEST_TRIANGLES = 100
_NOSE_GONE = 30.0  # mm from where the face frame has the nose tip to the nearest surface that is left


def trim(
    study: Study,
    scan_ids: Iterable[int] | None = None,
    *,
    to_face: bool = False,
    largest_piece: bool = False,
    reset: bool = False,
    progress: Progress = silent,
) -> Batch:
    """Trims some scans, or all: first puts everything back if `reset`, then crops, then drops the smaller pieces."""
    if not (to_face or largest_piece or reset):
        raise FaceLabError("Say how to trim: to the face, to the largest piece, or back to the whole scan.")

    def choose(scan: Scan) -> np.ndarray | FaceLabError:
        whole, trimmed = study.project.mesh(scan.id), study.project.trimmed(scan.id) & (not reset)
        try:
            trimmed = trimmed | _off_face(scan, whole) if to_face else trimmed
            return trimmed | trimming.smaller_pieces(whole, _checked(trimmed)) if largest_piece else trimmed
        except FaceLabError as error:
            return error

    scans, batch = study.scans(scan_ids), Batch()
    for scan, trimmed in zip(scans, parallel_map(choose, scans, progress, "Trimming"), strict=True):
        if isinstance(trimmed, FaceLabError):
            batch.failures.append(f"{scan.name}: {trimmed}")
        else:
            batch.notes.extend(f"{scan.name}: {note}" for note in _store(study, scan, trimmed))
            batch.done.append(scan.id)
    return batch


def trim_vertices(study: Study, scan_id: int, vertices: np.ndarray) -> list[str]:
    """Trims away the triangles at some vertices of the whole surface. Returns notes for the user.

    `vertices` are indices or a mask.
    """
    whole, trimmed = study.project.mesh(scan_id), study.project.trimmed(scan_id)
    chosen = np.zeros(len(whole.vertices), bool)
    try:
        chosen[vertices] = True
    except IndexError:
        raise FaceLabError(f"Give indices or a mask of the scan's {len(chosen):,} vertices.") from None
    return _store(study, study.scan(scan_id), _checked(trimmed | trimming.touching(whole, chosen)))


def _off_face(scan: Scan, whole: Mesh) -> np.ndarray:
    landmarks = scan.completed_landmarks
    labels = [label for label in MANUAL if landmarks.placed(label)]
    if len(labels) < 3:
        raise FaceLabError("Too few of its landmarks are placed to tell where its face is.")
    to_average = fit_similarity(landmarks.positions(labels), average_landmarks().positions(labels))
    return _checked(trimming.off_face(whole.with_vertices(to_average(whole.vertices))))


def _checked(trimmed: np.ndarray) -> np.ndarray:
    if len(trimmed) - trimmed.sum() < _FEWEST_TRIANGLES:
        raise FaceLabError("That would leave almost nothing of the scan, so it was not trimmed.")
    return trimmed


def _store(study: Study, scan: Scan, trimmed: np.ndarray) -> list[str]:
    """What was in the way may have hidden the face, and what is gone may have been the face that was found."""
    if np.array_equal(trimmed, study.project.trimmed(scan.id)):
        return []
    study.project.save_trimmed(scan.id, trimmed)
    if scan.frame and np.linalg.norm(scan.frame(scan.mesh.vertices), axis=1).min() < _NOSE_GONE:
        return []
    scan.change_points(dict.fromkeys(scan.info.proposed))
    return find_face_again(study, scan.id)
