"""The command that fits the template."""

import json
from pathlib import Path
from typing import Annotated

import typer

from facelab.cli.console import AsJson, ProjectPath, open_study, print_table, progress_bar, report_failures

commands = typer.Typer()


@commands.command()
def register(
    project_path: ProjectPath,
    folder: Annotated[
        Path | None, typer.Argument(help="Where to write SCAN.ply, with the same vertices and triangles for each scan.")
    ] = None,
    template: Annotated[
        Path | None, typer.Option(help="A face mesh of your own, whose vertices the files get.")
    ] = None,
    scan: Annotated[list[str] | None, typer.Option(help="Only this scan; may be repeated.")] = None,
    subject: Annotated[list[str] | None, typer.Option(help="Only this subject's scans; may be repeated.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit one template to every scan, so that their vertices correspond."""
    from facelab.core.workflows.exchange import registration

    with open_study(project_path, write=False) as study, progress_bar() as progress:
        chosen = study.select(scan or (), subject or ()) if scan or subject else None
        result = registration.register(study, folder, chosen, template=template, progress=progress)
    if as_json:
        rows = [
            {"scan": each.name, "seen": each.seen, "residual_mm": each.residual, "problem": each.problem}
            | {"file": each.file and str(each.file)}
            for each in result.scans
        ]
        print(json.dumps({"scans": rows, "failures": result.failures}, indent=2))
    else:
        print(result.summary)
        if result.poor:
            print_table(("Poor fit", "Why"), ((each.name, each.problem) for each in result.poor))
    report_failures(result.failures)
