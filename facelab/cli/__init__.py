"""The `facelab` command. Each module gives some commands, and imports the core only inside them."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from facelab.cli.console import note
from facelab.core import compiled
from facelab.core.errors import FaceLabError

AREAS = (
    "project",
    "demo",
    "files",
    "trimming",
    "detection",
    "registration",
    "schemes",
    "landmarks",
    "expressions",
    "matching",
    "compare",
    "shape",
    "evaluation",
    "compiling",
)


def build_app(only: str = "") -> typer.Typer:
    """All commands or, which is quicker, just the one named `only` if there is such."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for area in AREAS:
        commands = import_module(f"facelab.cli.{area}").commands.registered_commands
        if named := [each for each in commands if (each.name or each.callback.__name__.replace("_", "-")) == only]:
            app.registered_commands = named
            break
        app.registered_commands += commands
    for each in app.registered_commands:  # or the list of commands cuts each off after a few words
        each.short_help = (each.callback.__doc__ or "").partition("\n")[0]
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"FaceLab {version('facelab')}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Landmark, animate, match and evaluate 3D face scans.

    With no command, opens the window: facelab [PROJECT or SCAN...]
    """


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours, and looking for garbage among its libraries takes 0.2 s in all
        arguments = sys.argv[1:]
        gc.set_threshold(10_000, 20)
        atexit.register(gc.freeze)
        bytes(16 << 20)  # once it has freed so much, glibc stops giving each scan's memory back to the system
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output on Windows would otherwise be in a code page that lacks most names' letters.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    command = typer.main.get_command(build_app(*arguments[:1]))
    # What is not a command, but looks like a path, is something to open. Anything else is a misspelt command.
    is_command = bool(arguments) and arguments[0] in command.commands  # type: ignore[attr-defined]
    if not arguments or (not is_command and ("." in arguments[0] or os.path.lexists(arguments[0]))):
        arguments = ["open", *arguments]
    compiled.listeners[:] = [] if arguments[0] in ("open", "compile") else [_say_compiling]
    try:
        command(arguments, prog_name="facelab")
    except FaceLabError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
    except MemoryError:
        _fail("There is not enough memory for this job.")
    except Exception as error:
        if os.environ.get("FACELAB_DEBUG"):
            raise
        _fail(f"FaceLab met a fault of its own ({type(error).__name__}: {error}). Set FACELAB_DEBUG=1 to see where.")


def _say_compiling() -> None:
    compiled.listeners.clear()
    note("Compiling for this machine, which only a job's first use does. `facelab compile` does it for all jobs.")


def _fail(message: str) -> None:
    note(f"Error: {message}")
    sys.exit(1)
