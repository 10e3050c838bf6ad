"""Runs the tests with the lowest version of each dependency that pyproject.toml allows. Needs `pip install uv`.

    python packaging/check_lowest.py WORK_FOLDER [OPTIONS]

Options go to pytest.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main(work: str, *options: str) -> int:
    folder, uv = Path(work).resolve(), [sys.executable, "-m", "uv", "--quiet"]
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    lowest = [each.replace(">=", "==") for each in dependencies]
    subprocess.run([*uv, "venv", "--allow-existing", f"--python={sys.executable}", folder], check=True)
    subprocess.run([*uv, "pip", "install", f"--python={python}", *lowest, "--editable", f"{ROOT}[test]"], check=True)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "compiled")}
    return subprocess.run([python, "-m", "pytest", *options], cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
