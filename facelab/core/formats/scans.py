"""Reading and writing scans: the table of formats, and the checks that every scan passes."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facelab.core.digest import content_key
from facelab.core.errors import BadFileError
from facelab.core.formats.cameras import Calibration
from facelab.core.formats.meshes import (
    depth_images,
    gltf,
    obj,
    off,
    ply,
    range_images,
    stl,
    vrml,
    vtk_legacy,
    vtk_xml,
    xyz,
)
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.raw import RawScan
from facelab.core.formats.meshes.welding import welded
from facelab.core.formats.reading import MAX_SCAN_BYTES, decode, read_bytes, reading
from facelab.core.geometry.mesh import Appearance, Mesh

READERS: dict[str, Callable[[bytes, Companions], RawScan]] = {
    ".obj": obj.read,
    ".ply": ply.read,
    ".stl": stl.read,
    ".off": off.read,
    ".glb": gltf.read,
    ".gltf": gltf.read,
    ".vtk": vtk_legacy.read,
    ".vtp": vtk_xml.read,
    ".wrl": vrml.read,
    ".vrml": vrml.read,
    ".xyz": xyz.read,
    ".asc": xyz.read,
    ".abs": range_images.read_abs,
    ".abs.gz": range_images.read_abs,
    ".bnt": range_images.read_bnt,
    ".png": depth_images.read_image,
    ".tif": depth_images.read_image,
    ".tiff": depth_images.read_image,
    ".npy": depth_images.read_array,
}
ENCODERS = {".ply": ply.encode, ".obj": obj.encode}
CLOSED_FORMATS = {
    ".tsb": "3dMD",
    ".tom": "Canfield Vectra",
    ".di3b": "Dimensional Imaging",
    ".sproj": "Artec Studio",
    ".a3d": "Artec Studio",
    ".cdm": "Konica Minolta",
    ".vvd": "Konica Minolta",
    ".csf": "Creaform VXelements",
    ".wrp": "Geomagic",
    ".3df": "Cliniface",
    ".fbx": "Autodesk",
    ".usdz": "Apple",
}
LANDMARKS_AS_VTK = "_landmarks.vtk"  # the ending of Deep-MVLM's points, which are no scan
_SPACE_TAG = re.compile(rb"SPACE=(RAS|LPS)")  # 3D Slicer's, in a header or a comment


@dataclass(frozen=True, eq=False)
class ScanFile:
    """A scan in its file's units. `space` is RAS or LPS if the file says so; `notes` are for the user.

    `units` are those that the kind of file makes likely, and empty for most. `companions` are the other files that
    were read for it, and `content` is the hash of its own bytes.
    """

    mesh: Mesh
    appearance: Appearance
    space: str = ""
    notes: tuple[str, ...] = ()
    units: str = ""
    companions: tuple[Path, ...] = ()
    content: str = ""


def scan_suffix(path: Path) -> str:
    """In lower case, and whole: ".abs.gz"."""
    name = path.name.lower()
    return next(filter(name.endswith, READERS), None) or path.suffix.lower()


def scan_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(scan_suffix(path))]


def is_scan(path: Path) -> bool:
    """Whether a file that was found in a folder is a scan that FaceLab reads, and not a texture or landmarks."""
    if scan_suffix(path) in depth_images.SUFFIXES:
        return depth_images.is_depth_image(path)
    return scan_suffix(path) in READERS and not path.name.lower().endswith(LANDMARKS_AS_VTK)


def read_scan(path: Path | str, calibration: Calibration | None = None, *, weld: bool = True) -> ScanFile:
    """A welded surface, with the vertices that faces use in the file's order. Raises `BadFileError`.

    A depth image takes what `calibration` lacks from the JSON files beside it. Without `weld`, a sound mesh keeps
    every vertex of its file, and has no colour.
    """
    path = Path(path)
    suffix, companions = scan_suffix(path), Companions(path, calibration)
    with reading(path), np.errstate(all="ignore"):  # damaged numbers are left out, not warned of
        if suffix in CLOSED_FORMATS:
            raise BadFileError(f"this is {CLOSED_FORMATS[suffix]}'s own format. Export it as OBJ, and import that.")
        if suffix not in READERS:
            path.stat()  # a mistyped name is better reported as missing
            raise BadFileError(f"FaceLab reads scans in {', '.join(READERS)}. Export it as OBJ, and import that.")
        data = read_bytes(path, MAX_SCAN_BYTES)
        content, data = content_key([data]), data.removeprefix(codecs.BOM_UTF8)
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # the readers of text work on its bytes
            data = decode(data, companions.notes).encode()
        scan = READERS[suffix](data, companions)
        mesh, appearance = welded(scan, companions.notes)
        if not weld and len(scan.faces) and np.isfinite(scan.vertices).all():
            mesh, appearance = Mesh(scan.vertices, scan.faces), Appearance()
    tag = _SPACE_TAG.search(data, 0, 1 << 16)
    space = scan.space or (tag[1].decode() if tag else "")
    notes = tuple(dict.fromkeys(companions.notes))
    return ScanFile(mesh, appearance, space, notes, scan.units, tuple(companions.files), content)


def encode_scan(path: Path, mesh: Mesh, appearance: Appearance | None = None, space: str = "") -> dict[Path, bytes]:
    """The bytes of a PLY or OBJ file and of the material and textures beside it, by path."""
    if path.suffix.lower() not in ENCODERS:
        raise BadFileError(f"{path.name}: FaceLab writes scans as .ply or .obj. End the name in one of those.")
    data, beside = ENCODERS[path.suffix.lower()](mesh, appearance or Appearance(), space, path.stem)
    return {path.with_name(name): content for name, content in beside.items()} | {path: data}


def write_scan(path: Path | str, mesh: Mesh, appearance: Appearance | None = None, space: str = "") -> None:
    for file, content in encode_scan(Path(path), mesh, appearance, space).items():
        file.write_bytes(content)
