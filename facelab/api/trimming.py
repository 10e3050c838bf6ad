"""Trimming scans."""

import numpy as np

from facelab.api.arguments import AnyProject, Names, opened, scan_ids, warn
from facelab.core.progress import Progress, silent
from facelab.core.workflows import trimming
from facelab.core.workflows.batch import Batch


def trim(
    project: AnyProject,
    scans: Names = None,
    *,
    to_face: bool = False,
    largest_piece: bool = False,
    reset: bool = False,
    progress: Progress = silent,
) -> Batch:
    """Leaves hair, a body or fragments out of every job. The original surface stays in the project.

    Args:
        scans: Their names; by default all.
        to_face: Crops to the face.
        largest_piece: Leaves out all but the largest connected piece.
        reset: Puts back all that was trimmed, before anything else.

    Returns:
        The ids of the scans that were `done`, the `failures`, and `notes` on faces that were found or lost by it.
    """
    with opened(project, write=True) as study:
        ids = scan_ids(study, scans)
        batch = trimming.trim(study, ids, to_face=to_face, largest_piece=largest_piece, reset=reset, progress=progress)
    warn(batch.failures)
    return batch


def trim_vertices(project: AnyProject, scan: str, vertices: np.ndarray) -> None:
    """Trims away the triangles at some vertices, given as indices or a mask of those of `Project.mesh`."""
    with opened(project, write=True) as study:
        warn(trimming.trim_vertices(study, study.scan(scan).id, vertices))
