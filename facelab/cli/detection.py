"""The command that proposes landmarks."""

from typing import Annotated

import typer

from facelab.cli.console import ProjectPath, note, open_study, print_table, progress_bar, report_failures

commands = typer.Typer()

_LISTED = 5


@commands.command()
def detect(
    project_path: ProjectPath,
    scan: Annotated[list[str] | None, typer.Option(help="Only this scan; may be repeated.")] = None,
    subject: Annotated[list[str] | None, typer.Option(help="Only this subject's scans; may be repeated.")] = None,
    missing_only: Annotated[bool, typer.Option("--missing-only", help="Keep earlier proposals.")] = False,
) -> None:
    """Propose every point of the scheme that was not placed by a person or imported.

    Points that people placed on some scans teach the proposals on the others.
    """
    from facelab.core.workflows.annotation import detection

    with open_study(project_path, write=True) as study, progress_bar() as progress:
        chosen = study.select(scan or (), subject or ()) if scan or subject else None
        batch = detection.detect(study, chosen, missing_only=missing_only, progress=progress)
        doubtful = sorted(map(study.project.info, batch.done), key=lambda info: -info.doubt)[:_LISTED]
    if batch.done:
        print(f"Proposed landmarks on {len(batch.done)} scan{'s' * (len(batch.done) != 1)}. The least certain:")
        print_table(("Scan", "Largest expected error"), ((info.name, f"{info.doubt:.1f} mm") for info in doubtful))
    elif not (batch.failures or batch.notes):
        print("No scan has a landmark left to propose.")
    for text in batch.notes:
        note(text)
    report_failures(batch.failures)
