"""`facelab demo`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from facelab.cli.console import has_display, note, open_study, progress_bar
from facelab.cli.evaluation import show
from facelab.cli.project import open_window

commands = typer.Typer()


@commands.command()
def demo(
    path: Annotated[
        Path | None, typer.Argument(metavar="[PROJECT]", help="Where to keep it; by default, in your data folder.")
    ] = None,
    no_window: Annotated[bool, typer.Option("--no-window", help="Only print the result.")] = False,
) -> None:
    """Build a sample project of made-up people, match them, and open it."""
    from facelab.core.evaluation.tables import summary
    from facelab.core.workflows.demo import DEMO_METHODS, ready_demo
    from facelab.core.workflows.recognition.evaluation import evaluate

    with progress_bar() as progress:
        path = ready_demo(progress, path)
        with open_study(path, write=None) as study:
            evaluations = [evaluate(study, method, progress=progress) for method in DEMO_METHODS]
            roles = [str(scan.role) for scan in study.project.scans]
    print(f"Demo project: {path}")
    print(f"{roles.count('probe')} turned, expressive probes against {roles.count('gallery')} neutral gallery scans.\n")
    show(summary(evaluations))
    if no_window:
        return
    if has_display():
        sys.stdout.flush()  # into a pipe, the result would otherwise wait for the window to close
        open_window([path])
    else:
        note("There is no display, so the window was not opened.")
