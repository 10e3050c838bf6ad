"""What the commands share: results go to stdout; progress, notes and errors to stderr."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from facelab.core.progress import Progress
    from facelab.core.study.study import Study

ProjectPath = Annotated[Path, typer.Argument(metavar="PROJECT", help="The project's .h5 file.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def open_study(path: Path, *, write: bool | None, create: bool = False) -> "Study":
    from facelab.core.study.study import Study

    return Study.open(path, write=write, create=create)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A bar on a terminal; elsewhere, one line a stage."""
    if not sys.stderr.isatty():
        stages: set[str] = set()

        def announce(stage: str, done: int, total: int) -> None:
            if stage and stage not in stages:
                stages.add(stage)
                note(f"{stage}...")

        yield announce
        return

    from rich import console, markup, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda stage, done, total: bar.update(task, description=markup.escape(stage), completed=done, total=total)


def note(text: str) -> None:
    print(text, file=sys.stderr)


def report_failures(failures: Iterable[str]) -> None:
    """Ends a batch: names each failure, and exits with 1 if there was any."""
    if failures := list(failures):
        note("\n".join(f"Error: {failure}" for failure in failures))
        raise typer.Exit(1)


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Aligned plain text, never cut to the terminal's width."""
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def has_display() -> bool:
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
