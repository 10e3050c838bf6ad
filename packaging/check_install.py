"""Installs the last commit as users do, each way in a clean place, and uses it from outside the checkout.

    python packaging/check_install.py WORK_FOLDER WAY... [-- OPTIONS]

clone    the README's two commands in a fresh clone; OPTIONS go to pytest
wheel    a wheel, in a new environment
git      a git URL, in a new environment
bundle   PyInstaller's folder, of the checkout as it is

Each must run the demo, write reports, read every kind of scan, and draw a face in the window. For Linux, with Xvfb and
a Python that has FaceLab's `test` extra; `bundle` also needs PyInstaller.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageGrab
from pyvirtualdisplay import Display

ROOT = Path(__file__).resolve().parent.parent
SKIN_PIXELS = 30_000  # more than the browser's thumbnails have
PATIENCE = 600  # seconds for the window to show a face, compiling included
JOBS = (
    "demo demo.h5 --no-window",
    "evaluate demo.h5 --report report.html",
    "compare demo.h5 patient01_before patient01_after --report comparison.pdf",
    "synthesize demo.h5 person01_gallery smile.gif --expression smile",
)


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
        try:
            for _ in range(PATIENCE // 3):
                time.sleep(3)
                screen = ImageGrab.grab(xdisplay=display.new_display_var)
                red, green, blue = np.asarray(screen, int).T[:3]
                if window.poll() is not None or np.sum((red > green + 15) & (green > blue)) > SKIN_PIXELS:
                    break
            else:
                sys.exit("The window showed no face.")
            screen.save(folder / "window.png")
            errors = "".join(log.read_text() for log in folder.glob("data/**/facelab.log"))
            if window.poll() is not None or errors:
                sys.exit(f"The window failed. {errors}")
        finally:
            if window.poll() is None:
                os.killpg(window.pid, signal.SIGTERM)  # with the process that compiles for it
                window.wait()


def use(facelab: Path, folder: Path) -> None:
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
        print(f"{way}: passed. The window is in {folder / 'window.png'}.", flush=True)
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
