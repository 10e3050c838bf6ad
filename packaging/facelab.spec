"""The standalone bundle: `pyinstaller packaging/facelab.spec`, run on the system that it is for.

The Linux bundle has been built and started. The branches for Windows and macOS are untried.
"""

import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from PyInstaller.utils.hooks import copy_metadata
from PySide6.QtGui import QImageReader

sys.path.append(SPECPATH)
import slimming

ROOT = Path(SPECPATH).parent
ICON = Path(workpath, "icon.png")  # PyInstaller turns it into the format of Windows or macOS
drawing = QImageReader(str(ROOT / "resources" / "icon.svg"))
drawing.setScaledSize(drawing.size() * 4)
drawing.read().save(str(ICON))

# Commands, workspaces and methods are imported by name, and matplotlib picks its writers so too.
modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in (ROOT / "facelab").rglob("[!_]*.py")]
modules += [f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf", "svg")]
# The report lists these versions.
metadata = [entry for name in ("facelab", "numpy", "scipy", "numba", "matplotlib") for entry in copy_metadata(name)]

analysis = Analysis(
    [str(ROOT / "packaging" / "frozen.py")],
    pathex=[str(ROOT)],
    hiddenimports=modules,
    datas=[(str(ROOT / "resources"), "facelab/resources"), *metadata],
    excludes=slimming.unused_modules(ROOT),
    hooksconfig={"matplotlib": {"backends": "Agg"}},
    module_collection_mode={"facelab": "pyz+py"},  # numba caches only code whose source file exists
)
binaries, data = analysis.binaries, slimming.without_unused_files(analysis.datas)
if sys.platform == "linux":
    unused = slimming.unused_libraries(binaries)
    binaries, data = ([each for each in entries if Path(each[0]).name not in unused] for entries in (binaries, data))
code = PYZ(slimming.without_unused_files(analysis.pure))


def program(name, console):
    icon = None if sys.platform == "linux" else str(ICON)
    return EXE(code, analysis.scripts, name=name, console=console, icon=icon, exclude_binaries=True, upx=False)


programs = [program("facelab", console=True)]
if sys.platform != "linux":
    programs.append(program("facelab-window", console=False))
folder = COLLECT(*programs, binaries, data, name="facelab", upx=False)

if sys.platform == "linux":
    slimming.shrink(Path(folder.name))
    shutil.copy(ROOT / "packaging" / "facelab.desktop", folder.name)
    shutil.copy(ROOT / "resources" / "icon.svg", Path(folder.name, "facelab.svg"))
if sys.platform == "darwin":
    BUNDLE(
        folder,
        name="FaceLab.app",
        icon=str(ICON),
        version=version("facelab"),
        info_plist={"CFBundleExecutable": "facelab-window", "LSBackgroundOnly": False},
    )
