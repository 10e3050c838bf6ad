"""VTK's legacy format, text or binary, in the layouts of versions 2 to 5."""

import re
from dataclasses import replace

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import parse_numbers
from facelab.core.formats.meshes.raw import RawScan, indices, take, triangles
from facelab.core.formats.reading import MAX_TRIANGLES, MAX_VERTICES, NOT_A_NUMBER, cut_short, within_limit

_TYPES = {
    "char": "i1", "signed_char": "i1", "unsigned_char": "u1", "short": "i2", "unsigned_short": "u2", "int": "i4",
    "unsigned_int": "u4", "long": "i8", "unsigned_long": "u8", "float": "f4", "double": "f8", "vtkidtype": "i4",
    "vtktypeint32": "i4", "vtktypeint64": "i8", "vtktypeuint64": "u8", "vtktypeuint32": "u4",
}  # fmt: skip
_HEADER = re.compile(rb"# vtk DataFile Version (\d+)[^\n]*\n[^\n]*\n\s*(ASCII|BINARY)\s+DATASET\s+(\w+)", re.IGNORECASE)
_LINE = re.compile(rb"\s*+([^\n]{1,300})\n?")
_NEXT_HEADING = re.compile(rb"\n[ \t]*(?=[A-Za-z_])(?!(?i:%s)\s)" % NOT_A_NUMBER.encode())
_SPACE_FIELD = re.compile(rb"\s*[\x80-\xff]?(RAS|LPS)")  # in a binary file, its length comes first
_SURFACE_CELLS = (5, 7, 9)  # triangle, polygon and quad


class _Sections:
    """Reads heading lines, and the values under each."""

    def __init__(self, data: bytes, offset: int, binary: bool) -> None:
        self.data, self.offset, self.binary = data, offset, binary

    def heading(self) -> list[str]:
        if (line := _LINE.match(self.data, self.offset)) is None:
            return []
        self.offset = line.end()
        return line[1].decode("latin-1").lower().split()

    def values(self, count: int, kind: str) -> np.ndarray:
        if self.binary:
            values = take(self.data, ">" + _TYPES[kind], count, self.offset)
            self.offset += values.nbytes
            return values
        heading = _NEXT_HEADING.search(self.data, self.offset - 1)
        stop = max(heading.start(), self.offset) if heading else len(self.data)
        values, self.offset = parse_numbers(self.data, self.offset, stop), stop
        if len(values) != count:
            raise cut_short("a section has not the count of numbers that it claims")
        return values

    def cells(self, count: int, size: int, version: int) -> tuple[np.ndarray, np.ndarray]:
        """All the cells' vertices, and each cell's size."""
        within_limit(count, MAX_TRIANGLES, "cells")
        if version >= 5:
            offsets = indices(self.values(count, self.heading()[1]), size + 1)
            return self.values(size, self.heading()[1]), np.diff(offsets)
        values = self.values(size, "int")
        if size == 4 * count and (values[::4] == 3).all():
            return values.reshape(-1, 4)[:, 1:].ravel(), np.full(count, 3)
        starts, at = [], 0
        for _ in range(count):
            starts.append(at)
            at += 1 + within_limit(int(values[at]), size, "corners in a cell")
        return np.delete(values, starts), values[starts].astype(np.int64)


def read(data: bytes, companions: Companions) -> RawScan:
    header = _HEADER.match(data[:1024])
    if header is None or header[3].upper() not in (b"POLYDATA", b"UNSTRUCTURED_GRID"):
        raise BadFileError("it is not a VTK surface (POLYDATA). Extract the surface, and save that.")
    sections = _Sections(data, header.end(), header[2].upper() == b"BINARY")
    points, faces = np.empty((0, 3)), []
    colours = uv = None
    tuples, of_points, space = 0, False, ""
    while heading := sections.heading():
        match heading:
            case ["points", count, kind]:
                points = sections.values(3 * within_limit(int(count), MAX_VERTICES, "points"), kind).reshape(-1, 3)
            case ["vertices" | "lines", count, size]:
                sections.cells(int(count), int(size), int(header[1]))
            case ["polygons" | "triangle_strips" | "cells" as name, count, size]:
                items, sizes = sections.cells(int(count), int(size), int(header[1]))
                faces.append(triangles(indices(items, len(points)), sizes, strips=name == "triangle_strips"))
            case ["cell_types", count]:
                types = sections.values(int(count), "int")
                if not (np.isin(types, _SURFACE_CELLS) | (types <= 3)).all():
                    raise BadFileError("it holds a volume, not a surface. Extract the surface, and save that.")
            case ["point_data" | "cell_data" as name, count]:
                tuples, of_points = int(count), name == "point_data"
            case ["color_scalars", _, width]:
                values = sections.values(tuples * int(width), "unsigned_char").reshape(-1, int(width))
                colours = values[:, :3] if of_points and int(width) >= 3 else colours
            case ["texture_coordinates", _, width, kind]:
                values = sections.values(tuples * int(width), kind).reshape(-1, int(width))
                uv = values[:, :2] if of_points and int(width) >= 2 else uv
            case ["normals" | "vectors", _, kind]:
                sections.values(3 * tuples, kind)
            case ["scalars", _, kind, *width]:
                sections.heading()  # its lookup table's name
                sections.values(tuples * int(width[0] if width else 1), kind)
            case ["space", _, _, "string"] if field := _SPACE_FIELD.match(data, sections.offset):
                space = field[1].decode()
            case [name, width, count, kind] if kind in _TYPES and width.isdigit():  # an array of a field
                values = sections.values(int(width) * int(count), kind)
                if of_points and name in ("rgb", "rgba", "colors") and int(width) >= 3:
                    colours = values.reshape(-1, int(width))[:, :3]
    if not faces and not sections.binary and not data.endswith((b"\n", b"\r")):
        raise cut_short("it ends before its polygons")
    scan = RawScan(points, np.concatenate(faces) if faces else np.empty((0, 3), int), colours, space=space)
    return scan if uv is None else replace(scan, corner_uv=uv[scan.faces], textures=(companions.namesake_texture(),))
