"""Putting expressions on scans."""

from facelab.api.arguments import AnyProject, opened
from facelab.core.expression.synthesis import Synthesis
from facelab.core.progress import Progress, silent
from facelab.core.study.outputs import AnyPath
from facelab.core.workflows.expression import synthesis


def synthesize(
    project: AnyProject,
    scan: str,
    out: AnyPath | None = None,
    *,
    expression: str,
    intensity: float = 1.0,
    boundary: bool = True,
    split: bool = True,
    progress: Progress = silent,
) -> Synthesis:
    """Puts the control group's mean expression on a neutral scan.

    Args:
        out: A .ply file, or .obj to keep a texture, written in the frame and units of the scan's own file.
        expression: One of those that `facelab controls` lists, such as "smile".
        intensity: From 0 to 3; 1 is the control group's own.
        boundary: Holds hair, neck and shoulders still.
        split: Lets the lips part.

    Returns:
        The `mesh`, its `appearance` and the moved `landmarks`, in mm.
    """
    with opened(project, write=False) as study:
        study.outputs.check_all([out])
        target = study.scan(scan).info
        result = synthesis.synthesize(
            study, target.id, expression, intensity=intensity, boundary=boundary, split=split, progress=progress
        )
        if out:
            synthesis.write_synthesis(study, target, result, out)
    return result
