"""Runs the tests that need no window with Windows Python under Wine. Options go to pytest.

    python3 packaging/check_windows.py WORK_FOLDER [OPTIONS]

Needs wine and micromamba. The folder gets conda-forge's Windows Python and the Windows wheels, and can be used again.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = "3.11"
NEEDS_A_WINDOW = ("pyside6", "pyvistaqt", "qtawesome", "pytest-qt", "pytest-xvfb")
LINTERS = ("ruff", "mypy", "import-linter")
FOR_WINDOWS_ONLY = ("colorama",)  # pip reads such conditions for the system that it runs on


def install(folder: Path) -> None:
    conda = ["micromamba", "create", "--yes", "--quiet", "--platform=win-64", "--channel=conda-forge"]
    subprocess.run([*conda, f"--prefix={folder}", f"python={PYTHON}"], check=True)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["test"], *FOR_WINDOWS_ONLY]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", f"--target={folder}/Lib/site-packages"]
    wheels = ["--platform=win_amd64", f"--python-version={PYTHON}", "--only-binary=:all:"]
    wanted = [each for each in wanted if not each.lower().startswith(NEEDS_A_WINDOW + LINTERS)]
    subprocess.run([*pip, *wheels, f"--constraint={ROOT}/packaging/constraints.txt", *wanted], check=True)
    subprocess.run([*pip, *wheels, "--upgrade", "typer<0.20"], check=True)  # later ones need a DLL that Wine 8 lacks
    subprocess.run([*pip, "--no-deps", str(ROOT)], check=True)  # for its version; the checkout's code comes first


def main(work: str, *options: str) -> int:
    folder = Path(work).resolve()
    # Wine's own C runtime lacks functions that numpy calls, so Python's is used.
    wine = os.environ | {"WINEPREFIX": str(folder / "wine"), "WINEDLLOVERRIDES": "ucrtbase=n,b", "WINEDEBUG": "-all"}
    if not (folder / "wine").is_dir():
        install(folder / "python")
        subprocess.run(["wine", "winecfg", "-v", "win10"], env=wine, check=True)
    tests = ["wine", str(folder / "python" / "python.exe"), "-m", "pytest", "--ignore=tests/gui", *options]
    wine["NUMBA_CACHE_DIR"] = str(folder / "compiled")
    # Through pipes: Windows Python cannot start on the handle that Wine makes of a redirected file.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(tests, cwd=ROOT, env=wine, **pipes) as run:
        sys.stdout.buffer.writelines(run.stdout)
    return run.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
