"""Commands on the project as a whole."""

import json
from pathlib import Path
from typing import Annotated

import typer

from facelab.cli.console import AsJson, ProjectPath, has_display, open_study, print_table, progress_bar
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
def info(
    path: ProjectPath,
    quality: Annotated[bool, typer.Option("--quality", help="Add noise and coverage, as --json does.")] = False,
    as_json: AsJson = False,
) -> None:
    """List a project's scans and runs."""
    from facelab.core.workflows import projects

    with open_study(path, write=False) as study, progress_bar() as progress:
        summary = projects.info(study, quality=quality or as_json, progress=progress)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    columns = ["name", "subject", "expression", "role", "vertices", "units", "landmarks", "unreviewed"]
    columns += ["noise_mm", "coverage", "covered"] * quality
    rows = (scan | (scan.get("quality") or {}) for scan in summary["scans"])
    print_table(columns, ([row.get(column, "") for column in columns] for row in rows))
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
    from facelab.core.workflows.projects import erase, plan_erasure

    if not names and not subject:
        raise FaceLabError("Name the scans to remove, or give --subject.")
    with open_study(path, write=True) as study, progress_bar() as progress:
        erasure = plan_erasure(study, study.select(names or ()), subject or ())
        erase(study, erasure, progress)
    print(f"Scans erased: {len(erasure.scan_ids)}. Runs erased with them: {erasure.runs}.")
    if erasure.controls:
        print(f"People erased from the imported control group: {len(erasure.controls)}.")


@commands.command()
def compact(path: ProjectPath) -> None:
    """Free the space taken by deleted and cached data."""
    with open_study(path, write=True) as study, progress_bar() as progress:
        before = study.project.path.stat().st_size
        study.project.compact(progress)
        print(f"{before / 1e6:.1f} MB -> {study.project.path.stat().st_size / 1e6:.1f} MB")
