"""Commands on the project as a whole."""

import json
from pathlib import Path
from typing import Annotated

import typer

from facelab.cli.console import AsJson, ProjectPath, has_display, open_project, print_table, progress_bar
from facelab.core.errors import FaceLabError

commands = typer.Typer()


@commands.command("open")
def open_window(paths: Annotated[list[Path] | None, typer.Argument(metavar="[PROJECT or SCAN...]")] = None) -> None:
    """Open the window on a project, or on scans to import."""
    if missing := [path for path in paths or () if not path.exists()]:
        raise FaceLabError(f"There is no file or folder {missing[0]}.")
    if not has_display():
        raise FaceLabError("There is no display to open the window on. `facelab --help` lists what works without one.")
    from facelab.gui.app import run

    raise typer.Exit(run(paths or []))


@commands.command()
def info(path: ProjectPath, as_json: AsJson = False) -> None:
    """List a project's scans and runs."""
    from facelab.core.jobs import scans

    with open_project(path, write=False) as project:
        summary = scans.info(project)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    columns = ("name", "subject", "expression", "role", "vertices", "units", "landmarks", "unreviewed")
    print_table(columns, ([scan[column] for column in columns] for scan in summary["scans"]))
    print(f"\nScans: {len(summary['scans'])}. Runs: {len(summary['runs'])}.")
    if summary["runs"]:
        run_columns = ("id", "method", "probes", "gallery", "created")
        print_table(run_columns, ([run[column] for column in run_columns] for run in summary["runs"]))


@commands.command()
def remove(
    path: ProjectPath,
    names: Annotated[list[str] | None, typer.Argument(metavar="[SCAN...]", help="Names of scans.")] = None,
    subject: Annotated[list[str] | None, typer.Option(help="Every scan of this subject.")] = None,
) -> None:
    """Erase scans for good, with their landmarks and the runs they were in."""
    from facelab.core.jobs.scans import select_scans

    if not names and not subject:
        raise FaceLabError("Name the scans to remove, or give --subject.")
    with open_project(path, write=True) as project, progress_bar() as progress:
        ids = select_scans(project, names or (), subject or ())
        runs = project.runs_with(ids)
        project.remove_scans(ids, progress)
    print(f"Scans erased: {len(ids)}. Runs erased with them: {len(runs)}.")


@commands.command()
def compact(path: ProjectPath) -> None:
    """Free the space taken by old and derived data."""
    with open_project(path, write=True) as project, progress_bar() as progress:
        before = project.path.stat().st_size
        project.compact(progress)
        print(f"{before / 1e6:.1f} MB -> {project.path.stat().st_size / 1e6:.1f} MB")
