"""Loading libraries and compiled code in the background, so that neither the start nor a first click waits for it."""

import gc
import subprocess
import sys
import time
from importlib import import_module

from facelab.core import compiled
from facelab.core.progress import Progress

_FIRST_NEEDED = (
    "facelab.core.study.study",
    "pyvista.plotting",
    "facelab.gui.project_view",
    "facelab.gui.annotate.workspace",
)
_LATER_NEEDED = (
    "expressions.workspace",
    "match.workspace",
    "evaluate.workspace",
    "shape.workspace",
    "files.importing",
    "files.exporting",
)


def import_libraries(progress: Progress) -> None:
    """What showing a project takes."""
    for module in _FIRST_NEEDED:
        progress("", 0, 0)
        import_module(module)
    gc.freeze()  # or each full collection would hold up the window to look through the libraries again


def warm_up(progress: Progress) -> None:
    """Once after installing, it first has everything compiled by another process, which leaves the window its core."""
    if not compiled.all_compiled():
        _compile_all(progress)
    from facelab.core.workflows import warming

    for module in _LATER_NEEDED:
        progress("", 0, 0)
        import_module(f"facelab.gui.{module}")
    warming.warm_up(progress)
    gc.freeze()


def warming_title() -> str:
    """What the user is told while `warm_up` runs; nothing, if it will be brief."""
    return "" if compiled.all_compiled() else "Compiling for this machine, once. You can work meanwhile"


def _compile_all(progress: Progress) -> None:
    command = [sys.executable, *([] if getattr(sys, "frozen", False) else ["-m", "facelab"]), "compile"]
    quiet, no_console = subprocess.DEVNULL, getattr(subprocess, "CREATE_NO_WINDOW", 0)
    with subprocess.Popen(command, stdout=quiet, stderr=quiet, creationflags=no_console) as run:
        try:
            while run.poll() is None:
                progress("", 0, 0)
                time.sleep(0.05)
        finally:
            run.terminate()
