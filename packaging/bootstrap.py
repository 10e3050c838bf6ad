#!/usr/bin/env python3
"""Set FaceLab up in this checkout, then run it. Needs only Python 3.11 or newer.

bootstrap.py demo [OPTIONS]     build the sample project, print its result, and open it if there is a display
bootstrap.py run [ARGUMENTS]    the `facelab` command; with no arguments, the window
bootstrap.py test [OPTIONS]     the tests; options go to pytest
bootstrap.py lint               ruff, mypy and the layering check
"""

from __future__ import annotations

import ctypes
import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
CONSTRAINTS = ROOT / "packaging" / "constraints.txt"

# Debian's package for each library that Qt and VTK load but do not bring along.
LIBRARIES = {
    "libGL.so.1": "libgl1",
    "libEGL.so.1": "libegl1",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
}
PROGRAMS = {"Xvfb": "xvfb", "xauth": "xauth"}
FILES = {"lib/*/dri/swrast_dri.so": "libgl1-mesa-dri", "share/fonts/truetype/dejavu/*": "fonts-dejavu-core"}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def set_up(*command: str | Path) -> bool:
    """Its output goes to stderr, so that stdout holds FaceLab's results alone."""
    return subprocess.call([str(part) for part in command], stdout=sys.stderr) == 0


def loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def install_system_packages() -> None:
    if not (sys.platform == "linux" and shutil.which("apt-get")):
        return
    missing = [package for library, package in LIBRARIES.items() if not loads(library)]
    missing += [package for program, package in PROGRAMS.items() if not shutil.which(program)]
    missing += [package for pattern, package in FILES.items() if not any(Path("/usr").glob(pattern))]
    if not importlib.util.find_spec("ensurepip"):
        missing.append("python{}.{}-venv".format(*sys.version_info))
    if not missing:
        return
    say(f"Installing system packages with apt-get: {' '.join(missing)}")
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    if os.geteuid() != 0 and shutil.which("sudo"):
        apt.insert(0, "sudo")
    set_up(*apt, "update")
    if not set_up(*apt, "install", "-y", "--no-install-recommends", *missing):
        say(f"They could not be installed. The window needs them; as root, run: apt-get install {' '.join(missing)}")


def install_python_packages(extras: str) -> None:
    wanted = (ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes() + bytes(ROOT)
    stamp = VENV / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if stamp.is_file() and stamp.read_text() in (extras, "[test]"):
        return
    say(f"Installing FaceLab and its packages into {VENV}. The first time takes a few minutes.")
    has_environment = shutil.which("pip", path=SCRIPTS) or set_up(sys.executable, "-m", "venv", VENV)
    pip = (SCRIPTS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    # The tested numba has no wheel for Intel Macs.
    versions = (
        ["--prefer-binary"] if platform.machine() == "x86_64" and sys.platform == "darwin" else ["-c", CONSTRAINTS]
    )
    if not (has_environment and set_up(*pip, *versions, "--editable", f"{ROOT}{extras}")):
        sys.exit("The set-up failed; the message above says why. Run this command again once that is mended.")
    stamp.write_text(extras)


def compile_ahead() -> None:
    """After the source has changed, all of it: numba notices a change to a loop's own file, but not to one it calls."""
    check = "import sys; from facelab.core.compiled import all_compiled; sys.exit(not all_compiled())"
    if subprocess.call([str(SCRIPTS / "python"), "-c", check]):
        say("Compiling FaceLab for this machine. It takes a minute or two, once.")
        for index in (ROOT / "facelab").rglob("*.nbi"):
            index.unlink()
        set_up(SCRIPTS / "facelab", "compile")


def run(program: str, *arguments: str, cwd: Path | None = None) -> int:
    return subprocess.call([str(SCRIPTS / program), *arguments], cwd=cwd)


def main(job: str = "", *arguments: str) -> int:
    if job not in ("demo", "run", "test", "lint"):
        say(__doc__)
        return 0 if job in ("-h", "--help") else 2
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python meets first
        sys.exit(f"FaceLab needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    install_system_packages()
    install_python_packages("[test]" if job in ("test", "lint") else "")
    if job == "test":
        return run("pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *arguments, cwd=ROOT)
    if job == "lint":
        checks = (("ruff", "check", "."), ("ruff", "format", "--check", "."), ("mypy",), ("lint-imports",))
        return max(run(*check, cwd=ROOT) for check in checks)
    compile_ahead()
    return run("facelab", *(["demo"] if job == "demo" else []), *arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
