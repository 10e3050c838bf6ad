"""`facelab compile`."""

import compileall
import io
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from facelab.cli.console import progress_bar

commands = typer.Typer()

# A small study's jobs, the commonest first. Between them they run every compiled loop.
REHEARSAL = (
    "import study.h5 scans/manifest.csv",
    "detect study.h5",
    "info study.h5 --json",
    "export study.h5 points.csv",
    "synthesize study.h5 person01_gallery smile.obj --expression happy --teeth",
    "match study.h5",
    "identify study.h5 scans/person01_smile.ply",
    "register study.h5",
    "compare study.h5 patient01_before patient01_after --report comparison.pdf",
    "asymmetry study.h5 patient01_after",
    "shape study.h5 --by visit --paired",
    "import study.h5 smile.obj",
    "identify study.h5 scans/cloud.xyz",
    "synthesize study.h5 person01_gallery fitted.gif --expression smile",
    "neutralise study.h5 person01_smile neutral.ply",
    "trim study.h5 --scan smile --to-face --largest-piece",
    "identify study.h5 scans/person01_smile.ply scans/person01_happy.ply",
    "evaluate study.h5 -m lu-jain -m rigid -m warp -m pca",
    "scheme study.h5 clinical",
    "detect study.h5 --scan person01_smile",
)


@commands.command("compile")
def compile_ahead() -> None:
    """Compile FaceLab's loops for this machine now, so that no job waits for it later. Once after installing."""
    from facelab.cli import build_app
    from facelab.core import compiled
    from facelab.core.workflows.warming import write_rehearsal_scans

    run = typer.main.get_command(build_app())
    with TemporaryDirectory() as folder, chdir(folder), progress_bar() as progress:
        progress("Compiling", 0, len(REHEARSAL))
        write_rehearsal_scans(Path("scans"))
        for done, line in enumerate(REHEARSAL):
            progress("Compiling", done, len(REHEARSAL))
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                run(line.split(), standalone_mode=False)
    # For a Python that was told to write no bytecode itself. A bundle has its own, and a signed one must not change.
    if not getattr(sys, "frozen", False):
        compileall.compile_dir(Path(__file__).parents[1], quiet=2)
    compiled.mark_all_compiled()
    print("Compiled.")
