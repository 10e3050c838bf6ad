"""The standalone bundle: `pyinstaller packaging/facelab.spec`, run on the system that it is for.

The Linux bundle has been built and started. The branches for Windows and macOS are untried.
"""

import pkgutil
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import vtkmodules
from PyInstaller.depend.bindepend import get_imports
from PyInstaller.utils.hooks import copy_metadata
from PySide6.QtGui import QImageReader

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

# pyvista can load any part of VTK, and the window needs a quarter of them.
PROBE = "import sys, facelab.gui.view.scan_view, pyvista; pyvista.Plotter(off_screen=True); print(*sys.modules)"
loaded = subprocess.run([sys.executable, "-c", PROBE], cwd=ROOT, capture_output=True, text=True, check=True).stdout
vtk_parts = {each.name for each in pkgutil.iter_modules(vtkmodules.__path__, "vtkmodules.")}
unused = [name for name in vtk_parts - {*loaded.split()} if name.startswith("vtkmodules.vtk")]

# What libraries import if it happens to be installed.
NOT_NEEDED = ["tkinter", "pytest", "hypothesis", "mypy", "sklearn", "IPython", "open3d", "torch", "trimesh"]
NOT_NEEDED += ["setuptools", "PySide6.QtNetwork"]
NOT_NEEDED += ["PIL._avif", "scipy.stats", "scipy.integrate", "pydoc_data", "readline", "ssl"]
# Qt's plugins for screens without a desktop, and for GTK, which would mix the system's libraries with the bundle's.
UNUSED_PLUGINS = ("/egldeviceintegrations/", "/generic/", "eglfs", "linuxfb", "vkkhrdisplay", "vnc", "gtk3")

analysis = Analysis(
    [str(ROOT / "packaging" / "frozen.py")],
    pathex=[str(ROOT)],
    hiddenimports=modules,
    datas=[(str(ROOT / "resources"), "facelab/resources"), *metadata],
    excludes=[*NOT_NEEDED, *unused],
    hooksconfig={"matplotlib": {"backends": "Agg"}},
    module_collection_mode={"facelab": "pyz+py"},  # numba caches only code whose source file exists
)
# The graphics driver comes from the user's system, and may need a newer C++ runtime than the build machine's.
binaries = [entry for entry in analysis.binaries if not entry[0].startswith(("libstdc++.so", "libgcc_s.so"))]
# pip records where the project was installed from, which is a path on the build machine.
data = [entry for entry in analysis.datas if not entry[0].endswith(("direct_url.json", ".dist-info/RECORD"))]
data = [entry for entry in data if not {"translations", "sample_data"} & {*Path(entry[0]).parts}]


def linked_by(entries):
    """The names of the libraries that they need, directly or not."""
    return {name for _, source, kind in entries if kind != "SYMLINK" for name, _ in get_imports(source)}


if sys.platform == "linux":
    plugins = [each for each in binaries if "/plugins/" in each[0] and any(part in each[0] for part in UNUSED_PLUGINS)]
    theirs = linked_by(plugins) | {Path(each[0]).name for each in plugins}
    theirs -= linked_by(each for each in binaries if Path(each[0]).name not in theirs)
    binaries, data = ([each for each in entries if Path(each[0]).name not in theirs] for entries in (binaries, data))
# Of the languages that rich can colour, only Python is ever shown.
LEXERS = ("pygments.lexers._mapping", "pygments.lexers.python", "pygments.lexers.special")
code = PYZ([entry for entry in analysis.pure if not entry[0].startswith("pygments.lexers.") or entry[0] in LEXERS])


def program(name, console):
    icon = None if sys.platform == "linux" else str(ICON)
    return EXE(code, analysis.scripts, name=name, console=console, icon=icon, exclude_binaries=True, upx=False)


programs = [program("facelab", console=True)]
if sys.platform != "linux":
    programs.append(program("facelab-window", console=False))
folder = COLLECT(*programs, binaries, data, name="facelab", upx=False)

if sys.platform == "linux":
    # Stripping breaks what a wheel's build has relinked: the libraries in its `.libs` folder, and their users.
    libraries = [path for path in Path(folder.name).rglob("*.so*") if not path.is_symlink()]
    libraries = [path for path in libraries if not path.parent.name.endswith(".libs") and "PySide6" not in path.parts]
    safe = [path for path in libraries if "vtk" in path.name or b".libs" not in path.read_bytes()]
    subprocess.run(["strip", "--strip-unneeded", *safe], check=True)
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
