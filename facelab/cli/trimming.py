"""`facelab trim`."""

from typing import Annotated

import typer
from typer import Option

from facelab.cli.console import ProjectPath, note, open_study, progress_bar, report_failures

commands = typer.Typer()


@commands.command()
def trim(
    path: ProjectPath,
    scan: Annotated[list[str] | None, Option(metavar="NAME", help="Only this scan; may be repeated.")] = None,
    subject: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this subject's scans; may be repeated.")
    ] = None,
    to_face: Annotated[bool, Option("--to-face", help="Crop to the face.")] = False,
    largest_piece: Annotated[bool, Option("--largest-piece", help="Leave out all but the largest piece.")] = False,
    reset: Annotated[bool, Option("--reset", help="Put back all that was trimmed, before anything else.")] = False,
) -> None:
    """Leave hair, a body or fragments out of every job. The original surface stays in the project."""
    from facelab.core.workflows import trimming

    with open_study(path, write=True) as study, progress_bar() as progress:
        chosen = study.select(scan or (), subject or ()) if scan or subject else None
        batch = trimming.trim(
            study, chosen, to_face=to_face, largest_piece=largest_piece, reset=reset, progress=progress
        )
    for line in batch.notes:
        note(f"Note: {line}")
    print(f"Scans done: {len(batch.done)}.")
    report_failures(batch.failures)
