"""Putting expressions on scans, taking them off, and checking them against real ones."""

from facelab.api.arguments import AnyProject, opened, warn
from facelab.core.expression.group import ControlGroup, Origin
from facelab.core.expression.synthesis import Synthesis
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.study.study import Study
from facelab.core.workflows.expression import comparison, synthesis
from facelab.core.workflows.expression.controls import load_controls


def synthesize(
    project: AnyProject,
    scan: str,
    out: AnyPath | None = None,
    *,
    expression: str,
    intensity: float = 1.0,
    lids: float = 0.0,
    fit: bool = False,
    built_in: bool = False,
    skip_unusable: bool = False,
    detail: bool = True,
    boundary: bool = True,
    split: bool = True,
    teeth: bool = False,
    progress: Progress = silent,
) -> synthesis.Synthesized:
    """Puts the control group's mean expression on a neutral scan.

    Args:
        out: A .ply file, or .obj to keep a texture, written in the frame and units of the scan's own file. Or an
            animation from neutral and back: .glb (glTF with morph targets), .gif or .webp.
        expression: One of those that `facelab controls` lists, such as "smile".
        intensity: From 0 to 3; 1 is the control group's own.
        lids: From -1, which shuts the eyes, to 1, which opens them wide.
        fit: Solves the model's weights to the subject's real scan of the expression, in place of the mean.
        built_in: Uses the built-in library although the project has a control group.
        skip_unusable: Warns of control scans that cannot be used and goes on without them, instead of raising.
        detail: Adds lids, folds, cheeks and brows to the landmarks' splines.
        boundary: Holds hair, neck and shoulders still.
        split: Lets the lips part.
        teeth: Also writes the invented inside of an open mouth: beside a mesh, or in an animation.

    Returns:
        The `mesh`, its `appearance` and the moved `landmarks`, in mm; the invented `interior`, if the lips are apart;
        and the `blend`, which holds the weights that a fit found.
    """
    with opened(project, write=False) as study:
        study.outputs.check_all([out])
        scan_id, group = study.scan(scan).id, _group(study, progress, built_in, skip_unusable)
        return synthesis.synthesize(
            study, scan_id, group, expression, out, intensity=intensity, lids=lids, fit=fit, detail=detail,
            boundary=boundary, split=split, teeth=teeth, progress=progress,
        )  # fmt: skip


def neutralise(
    project: AnyProject,
    scan: str,
    out: AnyPath | None = None,
    *,
    intensity: float = 1.0,
    built_in: bool = False,
    skip_unusable: bool = False,
    progress: Progress = silent,
) -> Synthesis:
    """Takes the expression off a scan, by fitting the control group's model. It uses no other scan of the subject.

    If the scan is labelled with one of the group's expressions, only that one is looked for.

    Args:
        out: A .ply file, or .obj to keep a texture, written in the frame and units of the scan's own file.
        intensity: 1 takes all of the expression off.
        built_in: Uses the built-in library although the project has a control group.
        skip_unusable: Warns of control scans that cannot be used and goes on without them, instead of raising.

    Returns:
        The `mesh`, with the scan's own triangles, its `appearance` and the moved `landmarks`, in mm.
    """
    with opened(project, write=False) as study:
        study.outputs.check_all([out])
        info, group = study.scan(scan).info, _group(study, progress, built_in, skip_unusable)
        result = synthesis.neutralise(study, info.id, group, intensity=intensity, progress=progress)
        synthesis.write_synthesis(study, info, result, out)
    return result


def transfer_errors(
    project: AnyProject,
    out: AnyPath | None = None,
    *,
    built_in: bool = False,
    skip_unusable: bool = False,
    progress: Progress = silent,
) -> comparison.TransferErrors:
    """Measures synthesized expressions against real ones, for every subject who has both scans.

    A subject who is in the control group is left out of it for their own rows.

    Args:
        out: A CSV file for the rows.
        built_in: Measures the built-in library although the project has a control group.
        skip_unusable: Warns of control scans that cannot be used and goes on without them, instead of raising.

    Returns:
        The `rows`, each with `neutral_mm`, `synthesized_mm` and `fitted_mm`; their `summary`; and any `failures`.
    """
    with opened(project, write=False) as study:
        study.outputs.check_all([out])
        errors = comparison.transfer_errors(study, _group(study, progress, built_in, skip_unusable), progress)
        if out:
            comparison.write_transfer_errors(study, errors, out)
    warn(errors.failures)
    return errors


def _group(study: Study, progress: Progress, built_in: bool, skip_unusable: bool) -> ControlGroup:
    controls = load_controls(study, progress, origin=Origin.BUILT_IN if built_in else None, skip_unusable=skip_unusable)
    warn(f"Left out: {problem}" for problem in controls.left_out)
    return controls.group
