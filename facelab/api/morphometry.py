"""Measuring how faces differ."""

from facelab.api.arguments import AnyProject, Names, opened, several
from facelab.core.matching.superimposition import DEFAULT_REGION, PATCH_RADIUS
from facelab.core.progress import Progress, silent
from facelab.core.workflows.morphometry import compare as comparing


def compare(
    project: AnyProject,
    reference: str,
    other: str,
    *,
    region: str = DEFAULT_REGION,
    around: Names = None,
    radius: float = PATCH_RADIUS,
    progress: Progress = silent,
) -> comparing.ScanComparison:
    """Lays one scan rigidly on another, and measures what differs.

    Args:
        reference: The scan that stays in place, such as the one before treatment.
        region: What to align on: "forehead", "upper", "nose", "face", "landmarks" or "none".
        around: Landmarks; the scans are then aligned on the patches of `radius` mm about them.

    Returns:
        The `distances` from each vertex of the reference, positive where the other scan lies further out, and the
        landmarks' `displacements`. `summary()` is what `facelab compare --json` prints.
    """
    with opened(project, write=False) as study:
        ids = study.scan(reference).id, study.scan(other).id
        return comparing.compare(study, *ids, region=region, around=several(around), radius=radius, progress=progress)
