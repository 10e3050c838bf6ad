"""What the bundle leaves out. The rule: only what FaceLab never loads, or the system has to provide anyway.

`check_install.py FOLDER bundle` runs every command and workspace of the result, and so fails if one was needed.
"""

import ast
import pkgutil
import re
import shutil
import struct
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from importlib.metadata import packages_distributions, requires
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

import vtkmodules
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

Entry = tuple[str, str, str]  # PyInstaller's: the place in the bundle, the source, and the kind

# Parts of FaceLab's libraries, and of Python, that they import only when asked to.
UNUSED_MODULES = ("PySide6.QtNetwork", "PySide6.QtDBus", "scipy.stats", "scipy.integrate", "setuptools")
UNUSED_MODULES += ("PIL._avif", "PIL._imagingft", "PIL._imagingcms", "numba.np.ufunc.tbbpool", "numba.np.ufunc.omppool")
UNUSED_MODULES += ("tkinter", "sqlite3", "pydoc_data", "readline", "ssl")
UNUSED_FILES = (
    r"/translations/|/sample_data/",
    r"direct_url\.json$|\.dist-info/RECORD$",  # they hold paths of the build machine
    r"^qtawesome/fonts/(?!materialdesignicons6)",  # gui/theme.py loads this one alone
    r"/mpl-data/(images/|fonts/(afm/|pdfcorefonts/|ttf/DejaVu(Serif|SansMono)))",
    r"^pygments\.lexers\.(?!_mapping$|python$|special$)",  # rich is only ever asked to colour Python
)
# On Linux. The libraries that only these need go with them.
UNUSED_BINARIES = (
    r"/plugins/.*(egldeviceintegrations/|generic/|eglfs|linuxfb|vkkhrdisplay|vnc)",  # for screens without a desktop
    r"/plugins/.*gtk3",  # would mix the system's libraries with the bundle's
    r"^lib(stdc\+\+|gcc_s|X11|X11-xcb)\.so",  # the graphics driver loads these, and may need newer ones
    r"^lib(dbus-1|fontconfig|freetype)\.so",  # every desktop has these, set up for its own services and fonts
)
# Of ICU, Qt sorts and changes case with what is left. FaceLab reads text and dates in Python.
UNUSED_ICU_DATA = rb"/(brkitr|curr|lang|rbnf|region|translit|unit|zone)/|\.cnv$|^\w+/(?!res_)[a-z]{2,3}(_\w+)?\.res$"

# pyvista can load any part of VTK, and the window needs a quarter of them.
_VTK_PROBE = """
import sys, facelab.gui.view.scan_view
from PySide6.QtWidgets import QApplication
application = QApplication(["probe", "-platform", "offscreen"])
facelab.gui.view.canvas.widget()
print(*sys.modules)
"""


def unused_modules(root: Path) -> list[str]:
    """For PyInstaller's `excludes`. Stops the build if FaceLab's source imports one of them."""
    probe = subprocess.run([sys.executable, "-c", _VTK_PROBE], cwd=root, capture_output=True, text=True, check=True)
    vtk = {each.name for each in pkgutil.iter_modules(vtkmodules.__path__, "vtkmodules.")} - {*probe.stdout.split()}
    # Libraries import much else if it happens to be installed, as the tools for tests are.
    required = _dependencies(root)
    strays = {
        name for name, owners in packages_distributions().items() if required.isdisjoint(map(canonicalize_name, owners))
    }
    unused = [
        *UNUSED_MODULES,
        *strays - sys.stdlib_module_names,
        *(name for name in vtk if name.startswith("vtkmodules.vtk")),
    ]
    prefixes = tuple(f"{name}." for name in unused)
    if needed := sorted(name for name in _imported_in(root / "facelab") if f"{name}.".startswith(prefixes)):
        sys.exit(f"FaceLab imports {', '.join(needed)}, which packaging/slimming.py leaves out.")
    return unused


def without_unused_files(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if not _matches(entry, UNUSED_FILES)]


def unused_libraries(binaries: list[Entry]) -> set[str]:
    """The file names of `UNUSED_BINARIES`, and of the libraries that nothing else needs."""
    links = {Path(place).name: _needed(source) for place, source, kind in binaries if kind != "SYMLINK"}
    unused = {Path(entry[0]).name for entry in binaries if _matches(entry, UNUSED_BINARIES)}
    while True:
        theirs, others = (
            {name for user in users for name in links.get(user, ())} for users in (unused, links.keys() - unused)
        )
        if not (orphans := theirs - others - unused):
            return unused
        unused |= orphans


def shrink(folder: Path) -> None:
    """Strips a Linux bundle's libraries, cuts down ICU's data, and links identical libraries to one copy."""
    libraries = sorted(path for path in folder.rglob("*.so*") if not path.is_symlink())
    copies: dict[tuple[str, int], Path] = {}
    with TemporaryDirectory() as scratch:
        for library in libraries:
            if library.name.startswith("libicudata"):
                _cut_icu_data(library, Path(scratch))
            stripped = Path(scratch, "stripped")
            subprocess.run(["strip", "--strip-unneeded", "-o", stripped, library], check=True, capture_output=True)
            if _loadable(stripped):
                shutil.copyfile(stripped, library)
            first = copies.setdefault((library.name, library.stat().st_size), library)
            if first != library and first.read_bytes() == library.read_bytes():
                library.unlink()
                library.symlink_to(
                    Path(*[".."] * len(library.relative_to(folder).parts[1:]), first.relative_to(folder))
                )


def _matches(entry: Entry, patterns: Iterable[str]) -> bool:
    return any(re.search(pattern, PurePath(entry[0]).as_posix()) for pattern in patterns)


def _dependencies(root: Path) -> set[str]:
    """FaceLab and all that installing it brings, without extras."""
    found = {"facelab"}
    waiting = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    while waiting:
        need = Requirement(waiting.pop())
        if (name := canonicalize_name(need.name)) not in found and (not need.marker or need.marker.evaluate()):
            found.add(name)
            waiting += requires(name) or []
    return found


def _imported_in(package: Path) -> set[str]:
    names = set()
    for node in (node for path in package.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.Import):
            names |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{each.name}" for each in node.names}
    return names


def _readelf(option: str, library: str | Path) -> str:
    return subprocess.run(["readelf", "--wide", option, library], capture_output=True, text=True, check=True).stdout


def _needed(library: str) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.+)\]", _readelf("--dynamic", library))


def _loadable(library: Path) -> bool:
    """`strip` misplaces the segments of some libraries that a wheel's build has relinked, such as OpenBLAS."""
    segments = [line.split() for line in _readelf("--segments", library).splitlines() if line.startswith("  LOAD")]
    return all((int(address, 16) - int(offset, 16)) % int(step, 16) == 0 for _, offset, address, *_, step in segments)


def _cut_icu_data(library: Path, scratch: Path) -> None:
    """The library is one array: a header, a count, the offsets of each item's name and data, the names, the data."""
    subprocess.run(["objcopy", "-O", "binary", "--only-section=.rodata", library, scratch / "whole"], check=True)
    whole = (scratch / "whole").read_bytes()
    (size,) = struct.unpack_from("=H", whole)
    header, table = whole[:size], whole[size:]
    if header[12:16] != b"CmnD":
        sys.exit(f"{library.name} is not laid out as packaging/slimming.py expects.")
    names, starts = zip(*struct.iter_unpack("=II", table[4 : 4 + 8 * struct.unpack_from("=I", table)[0]]), strict=True)
    items = {
        table[name : table.index(0, name)]: table[start:end]
        for name, start, end in zip(names, starts, (*starts[1:], len(table)), strict=True)
    }
    items = {name + b"\0": data for name, data in items.items() if not re.search(UNUSED_ICU_DATA, name)}
    offsets, name_at = struct.pack("=I", len(items)), 4 + 8 * len(items)
    data_at = name_at + len(listing := b"".join(items))
    data_at += (padding := -data_at % 16)
    for name, data in items.items():
        offsets += struct.pack("=II", name_at, data_at)
        name_at, data_at = name_at + len(name), data_at + len(data)
    (scratch / "cut").write_bytes(b"".join([header, offsets, listing, bytes(padding), *items.values()]))
    symbol = f"icudt{library.name.split('.')[2]}_dat"
    source = f'.section .rodata\n.balign 16\n.globl {symbol}\n.type {symbol}, %object\n{symbol}: .incbin "cut"\n'
    subprocess.run(["as", "--noexecstack", "-o", "cut.o"], input=source, text=True, cwd=scratch, check=True)
    subprocess.run(["ld", "-shared", "-soname", library.name, "-o", library, scratch / "cut.o"], check=True)
