"""`facelab synthesize`, `neutralise`, `transfer-errors` and `controls`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facelab.cli.console import AsJson, ProjectPath, note, open_study, print_table, progress_bar, report_failures
from facelab.core.errors import FaceLabError

if TYPE_CHECKING:
    from facelab.core.expression.group import ControlGroup
    from facelab.core.progress import Progress
    from facelab.core.study.study import Study

commands = typer.Typer()


BuiltIn = Annotated[bool, typer.Option("--built-in", help="Use the library despite a control group.")]
SkipUnusable = Annotated[
    bool,
    typer.Option("--skip-unusable", help="Name unusable control scans and go on without them, as the window does."),
]
MovedLandmarks = Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write the moved landmarks.")]


@commands.command()
def synthesize(
    path: ProjectPath,
    scan: Annotated[str, typer.Argument(metavar="SCAN", help="The neutral scan, by name.")],
    out: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="A .ply file, or .obj to keep a texture; .glb, .gif or .webp to animate."),
    ],
    expression: Annotated[str, typer.Option(help="One of those that `facelab controls` lists.")],
    intensity: Annotated[float, typer.Option(help="1 is the control group's mean.")] = 1.0,
    lids: Annotated[float, typer.Option(help="From -1, shut, to 1, wide open.")] = 0.0,
    fit: Annotated[bool, typer.Option("--fit", help="Fit the weights to the subject's real scan of it.")] = False,
    built_in: BuiltIn = False,
    skip_unusable: SkipUnusable = False,
    detail: Annotated[bool, typer.Option(help="Add lids, folds, cheeks and brows to the splines.")] = True,
    boundary: Annotated[bool, typer.Option(help="Hold hair, neck and shoulders still.")] = True,
    split: Annotated[bool, typer.Option(help="Let the lips part.")] = True,
    teeth: Annotated[bool, typer.Option("--teeth", help="Also write the invented inside of an open mouth.")] = False,
    landmarks: MovedLandmarks = None,
) -> None:
    """Write a scan with the control group's mean expression, in the frame and units of its file, or as an animation."""
    from facelab.core.workflows.expression import synthesis

    with open_study(path, write=False) as study, progress_bar() as progress:
        study.outputs.check_all([out, landmarks])
        info, group = study.project.find(scan), _group(study, progress, built_in, skip_unusable)
        result = synthesis.synthesize(
            study, info.id, group, expression, out, intensity=intensity, lids=lids, fit=fit, detail=detail,
            boundary=boundary, split=split, teeth=teeth, landmarks=landmarks, progress=progress,
        )  # fmt: skip
    if info.expression not in ("", "neutral"):
        note(f"{info.name} is labelled {info.expression}; the expression was added to the one it has.")
    if teeth and result.interior is None:
        note("The lips stay shut, so no teeth were written.")
    print(f"Wrote {out}: {info.name} wearing {expression}, from {group.description}.")
    if fit:
        print(f"{result.comparison}\n")
        print_table(["Slider", "Fitted"], [(name, f"{value:.2f}") for name, value in result.blend.sliders(group)])


@commands.command()
def neutralise(
    path: ProjectPath,
    scan: Annotated[str, typer.Argument(metavar="SCAN", help="A scan with an expression, by name.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .ply file, or .obj to keep a texture.")],
    intensity: Annotated[float, typer.Option(help="1 takes all of the expression off.")] = 1.0,
    built_in: BuiltIn = False,
    skip_unusable: SkipUnusable = False,
    landmarks: MovedLandmarks = None,
) -> None:
    """Write a scan with its expression taken off, in the frame and units of its file."""
    from facelab.core.workflows.expression import synthesis

    with open_study(path, write=False) as study, progress_bar() as progress:
        study.outputs.check_all([out, landmarks])
        info, group = study.project.find(scan), _group(study, progress, built_in, skip_unusable)
        result = synthesis.neutralise(study, info.id, group, intensity=intensity, progress=progress)
        synthesis.write_synthesis(study, info, result, out, landmarks)
    print(f"Wrote {out}: {info.name}, neutralised with {group.description}.")


@commands.command("transfer-errors")
def transfer_errors(
    path: ProjectPath,
    out: Annotated[Path | None, typer.Argument(metavar="[OUT.csv]", help="Write a row for each pair of scans.")] = None,
    built_in: BuiltIn = False,
    skip_unusable: SkipUnusable = False,
    as_json: AsJson = False,
) -> None:
    """Measure synthesized expressions against real ones, leaving each subject out of the control group in turn."""
    from facelab.core.workflows.expression import comparison

    with open_study(path, write=False) as study, progress_bar() as progress:
        study.outputs.check_all([out])
        errors = comparison.transfer_errors(study, _group(study, progress, built_in, skip_unusable), progress)
        if out:
            comparison.write_transfer_errors(study, errors, out)
    if as_json:
        tables = {name: [row.record() for row in getattr(errors, name)] for name in ("rows", "summary")}
        print(json.dumps({"group": errors.group, **tables, "failures": errors.failures}, indent=2))
    else:
        print(f"Mean distance from the real expression, using {errors.group}.\n")
        print_table(comparison.HEADINGS, [row.cells() for row in errors.rows * (out is None) + errors.summary])
    report_failures(errors.failures)


@commands.command()
def controls(
    path: ProjectPath,
    export: Annotated[Path | None, typer.Option(metavar="OUT.json", help="Write the group in use.")] = None,
    source: Annotated[Path | None, typer.Option("--import", metavar="IN.json", help="Keep an exported group.")] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Remove the imported group.")] = False,
    skip_unusable: SkipUnusable = False,
) -> None:
    """List the expressions of the control group in use, or take a group from one project to another."""
    from facelab.core.expression.group import Origin
    from facelab.core.workflows.expression import controls as job

    if sum(map(bool, (export, source, forget))) > 1:
        raise FaceLabError("Give only one of --export, --import and --forget.")
    with open_study(path, write=bool(source or forget)) as study, progress_bar() as progress:
        if source or forget:
            job.import_control_group(study, source)
        study.outputs.check_all([export])
        group = _group(study, progress, False, skip_unusable)
        if export:
            job.export_control_group(study, group, export)
    if source and group.origin == Origin.OWN:
        note("The imported group is kept, but the project's own control scans come first.")
    print(f"Using {group.description}.\n")
    outliers = group.outliers()
    rows = [
        [name, len(group.of(name)), ", ".join(motion.subject for motion in group.of(name) if motion in outliers)]
        for name in group.expressions
    ]
    print_table(["Expression", "Motions", "Outliers"], rows)


def _group(study: "Study", progress: "Progress", built_in: bool, skip_unusable: bool) -> "ControlGroup":
    from facelab.core.expression.group import Origin
    from facelab.core.workflows.expression.controls import load_controls

    controls = load_controls(study, progress, origin=Origin.BUILT_IN if built_in else None, skip_unusable=skip_unusable)
    for problem in controls.left_out:
        note(f"Left out: {problem}")
    return controls.group
