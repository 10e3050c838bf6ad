"""Checks that FaceLab's dependencies install from wheels, with no compiler, on each system. Needs `pip install uv`."""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLATFORMS = ("x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-apple-darwin", "x86_64-manylinux_2_34")
PYTHONS = ("3.11", "3.12", "3.13", "3.14")


def resolves(platform: str, python: str, pinned: bool) -> bool:
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--only-binary=:all:", "--quiet"]
    command += [f"--python-platform={platform}", f"--python-version={python}"]
    command += ["--constraint=packaging/constraints.txt"] if pinned else []
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL).returncode == 0


def main() -> int:
    failures = 0
    for platform, python in product(PLATFORMS, PYTHONS):
        pinned = resolves(platform, python, pinned=True)
        free = pinned or resolves(platform, python, pinned=False)
        print(f"{platform}, Python {python}: {'yes' if pinned else 'only with other versions' if free else 'NO'}")
        failures += not free
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
