"""Installs the last commit as users do, each way in a clean place, and uses it from outside the checkout.

    python packaging/check_install.py WORK_FOLDER WAY... [-- OPTIONS]

clone    the README's two commands in a fresh clone; OPTIONS go to pytest
wheel    a wheel, in a new environment
git      a git URL, in a new environment
bundle   PyInstaller's folder, of the checkout as it is

Each must run every command, read every kind of scan, and show every workspace of the window. For Linux, with Xvfb,
xdotool and a Python that has FaceLab's `test` extra; `bundle` also needs PyInstaller.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageGrab
from pyvirtualdisplay import Display

ROOT = Path(__file__).resolve().parent.parent
SKIN_PIXELS = 30_000  # more than the browser's thumbnails have
CURSOR_PIXELS, PAGE_PIXELS = 100, 5000  # that change as a cursor blinks; and at least, as a page does
PATIENCE = 300  # seconds for the window to show a page
JOBS = (
    "compile",
    "demo demo.h5 --no-window",
    "evaluate demo.h5 --report report.html",
    "evaluate demo.h5 --report report.pdf",
    "compare demo.h5 patient01_before patient01_after --report comparison.pdf",
    "comparisons demo.h5 comparisons.csv --by visit",
    "asymmetry demo.h5 patient01_after --report asymmetry.pdf",
    "shape demo.h5 --by visit --paired --report shape.pdf",
    "z-scores demo.h5 patient01_after --report z-scores.html",
    "synthesize demo.h5 person01_gallery smile.gif --expression smile",
    "synthesize demo.h5 person01_gallery smile.ply --expression smile",
    "neutralise demo.h5 person01_smile neutral.obj",
    "transfer-errors demo.h5 errors.csv",
    "identify demo.h5 smile.ply",
    "verify demo.h5 smile.ply person01",
    "export demo.h5 points.csv",
    "convert points.csv points.tps",
    "import-landmarks demo.h5 points.csv --observer A",
    "agreement demo.h5 A detector",
    "measure demo.h5 measures.csv",
    *(f"{command} demo.h5" for command in ("info", "check", "scheme", "observers", "controls", "regions", "runs")),
    "methods",
    # These change a project, so they get a small one of their own.
    "import small.h5 smile.ply neutral.obj",
    *(f"{command} small.h5" for command in ("detect", "register", "compact")),
    "import copy.h5 smile.ply neutral.obj",
    "merge copy.h5 small.h5",
    "trim small.h5 --to-face",
    "fuse small.h5 smile neutral",
    "remove small.h5 neutral",
    "match demo.h5 -m lu-jain",
    "threshold demo.h5 --method robust",
)
# The keys that open each workspace, each page of Shape, and a dialog that lists files.
VISITS = ("ctrl+2", "ctrl+3", "ctrl+4", "ctrl+5", *(f"alt+{page}" for page in range(2, 7)), "ctrl+o")


def run(*command: str | Path, folder: Path, cwd: Path | None = None) -> None:
    print("$", *command, flush=True)
    subprocess.run(command, cwd=cwd or folder, env=new_user(folder), check=True)


def new_user(folder: Path) -> dict[str, str]:
    """An environment with no display, no way to the checkout, and none of FaceLab's data or compiled code."""
    left_out = ("PYTHONPATH", "DISPLAY", "WAYLAND_DISPLAY", "NUMBA_CACHE_DIR", "VIRTUAL_ENV")
    kept = {name: value for name, value in os.environ.items() if name not in left_out}
    return kept | {f"XDG_{kind}_HOME": str(folder / kind.lower()) for kind in ("DATA", "CACHE")}


def from_clone(folder: Path, options: list[str]) -> Path:
    clone = folder / "clone"
    run("git", "clone", "--quiet", ROOT, clone, folder=folder)
    run("python3", "packaging/bootstrap.py", "demo", folder=folder, cwd=clone)
    run("python3", "packaging/bootstrap.py", "test", *options, folder=folder, cwd=clone)
    return clone / ".venv/bin/facelab"


def with_pip(folder: Path, *, wheel: bool) -> Path:
    source, pip = f"git+{ROOT.as_uri()}", [folder / "venv/bin/pip", "--quiet", "--disable-pip-version-check"]
    run("python3", "-m", "venv", "venv", folder=folder)
    if wheel:
        run(*pip, "wheel", "--no-deps", source, folder=folder)
        source = str(next(folder.glob("*.whl")))
    run(*pip, "install", source, folder=folder)
    return folder / "venv/bin/facelab"


def bundled(folder: Path) -> Path:
    build = [sys.executable, "-m", "PyInstaller", "--log-level=WARN", ROOT / "packaging/facelab.spec"]
    subprocess.run(build, cwd=folder, check=True)
    files = [path for path in (folder / "dist").rglob("*") if path.is_file() and not path.is_symlink()]
    print(f"The bundle holds {sum(path.stat().st_size for path in files) / 1e6:.0f} MB.")
    return folder / "dist/facelab/facelab"


def write_scans(folder: Path) -> list[Path]:
    """The tests' small samples, with a Draco mesh and depth images."""
    import trimesh

    sys.path.insert(0, str(ROOT))
    from tests.files import samples

    folder.mkdir()
    samples.write_all(folder)
    trimesh.Trimesh(samples.VERTICES, samples.FACES).export(folder / "draco.glb", extension_draco=True)
    scans = [path for path in folder.iterdir() if path.suffix not in (".png", ".bin", ".mtl")]
    depths = (600 + np.add.outer(np.arange(48), np.arange(64))).astype(np.uint16)
    np.save(folder / "depth.npy", depths)
    for name in ("depth.png", "depth.tif"):
        Image.fromarray(depths).save(folder / name)
    return sorted([*scans, *folder.glob("depth.*")])


def check_window(facelab: Path, folder: Path) -> None:
    with Display(size=(1366, 768), manage_global_env=False) as display:
        environment = new_user(folder) | {"DISPLAY": display.new_display_var, "XDG_CONFIG_HOME": str(folder / "config")}
        window = subprocess.Popen([facelab, "demo", "demo.h5"], cwd=folder, env=environment, start_new_session=True)

        def wait_until(shown: Callable[[np.ndarray], bool], name: str) -> np.ndarray:
            """The screen, once it has come to rest like that."""
            screen = None
            for _ in range(PATIENCE // 3):
                time.sleep(3)
                last, screen = screen, np.asarray(ImageGrab.grab(xdisplay=display.new_display_var))
                Image.fromarray(screen).save(folder / f"window-{name}.png")
                errors = "".join(log.read_text() for log in folder.glob("data/**/facelab.log"))
                if window.poll() is not None or errors:
                    sys.exit(f"The window failed at {name}. {errors}")
                if last is not None and changed(last, screen) < CURSOR_PIXELS and shown(screen):
                    return screen
            sys.exit(f"The window did not show {name}.")

        try:
            screen = wait_until(shows_a_face, "start")
            focus = ["xdotool", "search", "--onlyvisible", "--name", "FaceLab", "windowfocus", "--sync"]
            subprocess.run(focus, env=environment, check=True)  # as there is no window manager
            for keys in VISITS:
                subprocess.run(["xdotool", "key", keys], env=environment, check=True)
                screen = wait_until(lambda now, before=screen: changed(before, now) > PAGE_PIXELS, keys)
        finally:
            if window.poll() is None:
                os.killpg(window.pid, signal.SIGTERM)  # with the process that compiles for it
                window.wait()


def shows_a_face(screen: np.ndarray) -> bool:
    red, green, blue = screen.astype(int).T[:3]
    return np.sum((red > green + 15) & (green > blue)) > SKIN_PIXELS


def changed(before: np.ndarray, after: np.ndarray) -> int:
    return (before != after).any(2).sum()


def use(facelab: Path, folder: Path) -> None:
    usage = subprocess.run([facelab, "--help"], env=new_user(folder), capture_output=True, text=True, check=True).stdout
    commands = re.findall(r"^  ([a-z][\w-]*) ", usage.partition("Commands:")[2], re.MULTILINE)
    if untried := {*commands} - {job.split()[0] for job in JOBS} - {"open"}:
        sys.exit(f"Add {', '.join(sorted(untried))} to JOBS.")
    for job in JOBS:
        run(facelab, *job.split(), folder=folder)
    scans = [scan.relative_to(folder) for scan in write_scans(folder / "scans")]
    run(facelab, "import", "kinds.h5", *scans, "--intrinsics", "500,500,32,24", folder=folder)
    check_window(facelab, folder)


def main(arguments: list[str]) -> str | None:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    installers = {
        "clone": lambda folder: from_clone(folder, arguments[end + 1 :]),
        "wheel": lambda folder: with_pip(folder, wheel=True),
        "git": lambda folder: with_pip(folder, wheel=False),
        "bundle": bundled,
    }
    if not (ways := arguments[1:end]) or not set(ways) <= installers.keys():
        return __doc__
    for way in ways:
        folder = Path(arguments[0], way).resolve()
        if (folder / ".made").exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        (folder / ".made").touch()
        use(installers[way](folder), folder)
        print(f"{way}: passed. Pictures of the window are in {folder}.", flush=True)
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
