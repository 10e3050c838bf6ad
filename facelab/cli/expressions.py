"""`facelab synthesize` and `facelab controls`."""

from pathlib import Path
from typing import Annotated

import typer

from facelab.cli.console import ProjectPath, note, open_study, print_table, progress_bar
from facelab.core.errors import FaceLabError

commands = typer.Typer()


@commands.command()
def synthesize(
    path: ProjectPath,
    scan: Annotated[str, typer.Argument(metavar="SCAN", help="The neutral scan, by name.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .ply file, or .obj to keep a texture.")],
    expression: Annotated[str, typer.Option(help="One of those that `facelab controls` lists.")],
    intensity: Annotated[float, typer.Option(help="1 is the control group's mean.")] = 1.0,
    built_in: Annotated[bool, typer.Option("--built-in", help="Use the library despite a control group.")] = False,
    boundary: Annotated[bool, typer.Option(help="Hold hair, neck and shoulders still.")] = True,
    split: Annotated[bool, typer.Option(help="Let the lips part.")] = True,
    landmarks: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write the moved landmarks.")] = None,
) -> None:
    """Write a scan wearing the control group's mean expression, in the frame and units of its file."""
    from facelab.core.expression.group import Origin
    from facelab.core.workflows.expression import synthesis
    from facelab.core.workflows.expression.controls import control_group

    with open_study(path, write=False) as study, progress_bar() as progress:
        study.outputs.check_all([out, landmarks])
        info = study.project.find(scan)
        group = control_group(study, progress, origin=Origin.BUILT_IN if built_in else None)
        result = synthesis.synthesize(
            study, info.id, expression, intensity=intensity, group=group, boundary=boundary, split=split
        )
        synthesis.write_synthesis(study, info, result, out, landmarks)
    if info.expression not in ("", "neutral"):
        note(f"{info.name} is labelled {info.expression}; the expression was added to the one it has.")
    print(f"Wrote {out}: {info.name} wearing {expression}, from {group.description}.")


@commands.command()
def controls(
    path: ProjectPath,
    export: Annotated[Path | None, typer.Option(metavar="OUT.json", help="Write the group in use.")] = None,
    source: Annotated[Path | None, typer.Option("--import", metavar="IN.json", help="Keep an exported group.")] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Remove the imported group.")] = False,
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
        group = job.control_group(study, progress)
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
