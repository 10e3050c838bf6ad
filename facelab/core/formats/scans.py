"""Reading and writing scans: the table of formats, and the checks that every scan passes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes import gltf, obj, off, ply, range_images, stl, vrml, vtk_legacy, vtk_xml, xyz
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.raw import RawScan, indices
from facelab.core.formats.reading import (
    MAX_COORDINATE,
    MAX_SCAN_BYTES,
    MAX_TRIANGLES,
    MAX_VERTICES,
    read_bytes,
    reading,
    within_limit,
)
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


@dataclass(frozen=True, eq=False)
class ScanFile:
    """A scan in its file's units. `space` is RAS or LPS if the header says so; `notes` are for the user."""

    mesh: Mesh
    appearance: Appearance
    space: str = ""
    notes: tuple[str, ...] = ()


def scan_suffix(path: Path) -> str:
    """In lower case, and whole: ".abs.gz"."""
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), path.suffix.lower())


def scan_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(scan_suffix(path))]


def read_scan(path: Path | str) -> ScanFile:
    """A welded surface, with the vertices that faces use in the file's order. Raises `BadFileError`."""
    path = Path(path)
    suffix, companions = scan_suffix(path), Companions(path)
    with reading(path), np.errstate(all="ignore"):  # damaged numbers are refused below, not warned of
        if suffix in CLOSED_FORMATS:
            raise BadFileError(f"this is {CLOSED_FORMATS[suffix]}'s own format. Export it as OBJ, and import that.")
        if suffix not in READERS:
            path.stat()  # a mistyped name is better reported as missing
            raise BadFileError(f"FaceLab reads scans in {', '.join(READERS)}. Export it as OBJ, and import that.")
        data = read_bytes(path, MAX_SCAN_BYTES).removeprefix(b"\xef\xbb\xbf")
        mesh, appearance = _finished(READERS[suffix](data, companions), companions.notes)
    space = re.search(rb"SPACE=(RAS|LPS)", data[:2048])
    return ScanFile(mesh, appearance, space[1].decode() if space else "", tuple(companions.notes))


def encode_scan(path: Path, mesh: Mesh, appearance: Appearance | None = None, space: str = "") -> dict[Path, bytes]:
    """The bytes of a PLY or OBJ file and of the material and textures beside it, by path."""
    if path.suffix.lower() not in ENCODERS:
        raise BadFileError(f"{path.name}: FaceLab writes scans as .ply or .obj. End the name in one of those.")
    data, beside = ENCODERS[path.suffix.lower()](mesh, appearance or Appearance(), space, path.stem)
    return {path.with_name(name): content for name, content in beside.items()} | {path: data}


def write_scan(path: Path | str, mesh: Mesh, appearance: Appearance | None = None, space: str = "") -> None:
    for file, content in encode_scan(Path(path), mesh, appearance, space).items():
        file.write_bytes(content)


def _finished(scan: RawScan, notes: list[str]) -> tuple[Mesh, Appearance]:
    if within_limit(len(scan.vertices), max(MAX_VERTICES, 3 * len(scan.faces)), "vertices") == 0:
        raise BadFileError("it holds no vertices: it is empty, or not the format that its name says.")
    within_limit(len(scan.faces), MAX_TRIANGLES, "triangles")
    vertices = scan.vertices.astype(np.float64) + 0.0  # -0 becomes 0, so that the two weld
    faces = indices(scan.faces, len(vertices))
    used = np.any(~np.isnan(vertices), axis=1)  # how a depth camera marks a pixel that saw nothing
    if len(faces):
        used = np.zeros(len(vertices), bool)
        used[faces] = True
    if not (np.abs(vertices[used]) < MAX_COORDINATE).all():
        raise BadFileError("some coordinates are NaN, infinite or absurdly large. Clean the scan, and export it again.")

    first = _first_alike(vertices, used)
    if len(faces) == 0:
        from facelab.core.formats.meshes.clouds import surface_faces

        points = np.flatnonzero(used & (first == np.arange(len(first))))
        faces = points[surface_faces(vertices[points])]
        scan = RawScan(vertices, faces, scan.colours)
        notes.append("It is a point cloud, and has been given a surface through its points.")
    faces = first[faces]
    whole = (faces[:, 0] != faces[:, 1]) & (faces[:, 1] != faces[:, 2]) & (faces[:, 2] != faces[:, 0])
    a, b, c = vertices[faces[whole][:: 1 + len(faces) // 10_000].T]
    if not np.cross(b - a, c - a).any():
        raise BadFileError("its faces have no area, so there is no surface.")
    mesh, kept = Mesh(vertices, faces).select(whole)
    return mesh, replace(_texturing(scan, whole), vertex_colours=_colours(scan, kept))


def _first_alike(vertices: np.ndarray, used: np.ndarray) -> np.ndarray:
    """For each used vertex, the first at exactly its position. Sorting hashes is far quicker than sorting rows."""
    first, order = np.arange(len(vertices)), np.flatnonzero(used)
    hashes = np.zeros(len(order), np.uint64)
    for bits in np.ascontiguousarray(vertices).view(np.uint64).T:
        hashes = (hashes ^ bits[order]) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(31)
    if np.diff(np.sort(hashes)).all():
        return first
    order = order[np.argsort(hashes)]
    starts = np.flatnonzero(np.append(True, np.diff(vertices[order], axis=0).any(axis=1)))
    first[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))
    return first


def _colours(scan: RawScan, kept: np.ndarray) -> np.ndarray | None:
    if scan.colours is None or scan.colours.shape != scan.vertices.shape:
        return None
    colours = np.nan_to_num(scan.colours[kept].astype(np.float32))
    top = colours.max()
    full = 1 if top <= 1 else 255 if top <= 255 else 65_535
    return np.clip(np.round(colours * (255 / full)), 0, 255).astype(np.uint8)


def _texturing(scan: RawScan, faces: np.ndarray) -> Appearance:
    textures = tuple(filter(None, scan.textures))
    if scan.corner_uv is None or not textures:
        return Appearance()
    present = np.array([texture is not None for texture in scan.textures])
    renumbered = np.append(np.where(present, np.cumsum(present) - 1, -1), -1).astype(np.int16)
    named = np.zeros(len(faces), int) if scan.face_texture is None else scan.face_texture.astype(int)
    face_texture = renumbered[np.clip(named[faces], -1, len(present))]
    return Appearance(None, np.nan_to_num(scan.corner_uv[faces].astype(np.float32)), face_texture, textures)
