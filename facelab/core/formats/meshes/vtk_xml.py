"""VTK's XML polygon data, .vtp: as text, base64 or raw bytes, with or without zlib."""

import base64
import re
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import parse_numbers
from facelab.core.formats.meshes.raw import RawScan, indices, joined, take, triangles
from facelab.core.formats.reading import MAX_UNPACKED_BYTES, MAX_VERTICES, cut_short, inflate, parse_xml, within_limit

_APPENDED = re.compile(rb"<AppendedData[^>]{0,200}>\s*_")


class _Arrays:
    """Decodes the file's DataArray elements."""

    def __init__(self, data: bytes) -> None:
        if b"</VTKFile>" not in data[-256:]:
            raise cut_short("it is not closed by </VTKFile>")
        appended = _APPENDED.search(data)
        self.root = parse_xml(data[: appended.start()] + b"</VTKFile>" if appended else data)
        self._appended = data[appended.end() : data.rfind(b"</AppendedData>")] if appended else b""
        self._raw = bool(appended and b"raw" in appended[0])
        self._offsets = sorted(int(array.get("offset", 0)) for array in self.root.iter())
        self._order = ">" if self.root.get("byte_order") == "BigEndian" else "<"
        self._room = MAX_UNPACKED_BYTES
        if self.root.get("compressor", "vtkZLibDataCompressor") != "vtkZLibDataCompressor":
            raise BadFileError("it is compressed with LZ4 or LZMA. Save it with zlib or without compression.")

    def values(self, array: Element | None) -> np.ndarray:
        if array is None:
            raise BadFileError("an array of its points or polygons is missing. Export it again.")
        if array.get("format") == "ascii":
            return parse_numbers((array.text or "").encode())
        if array.get("format") == "appended":
            start = int(array.attrib["offset"])
            stored = self._appended[start : next((offset for offset in self._offsets if offset > start), None)]
        else:
            stored = (array.text or "").encode()
        if not (self._raw and array.get("format") == "appended"):  # the sizes and the values may be encoded apart
            head, padding, rest = stored.strip().partition(b"=")
            stored = base64.b64decode(head + 2 * padding) + base64.b64decode(rest.lstrip(b"="))
        return np.frombuffer(self._unpacked(stored), self._type(array.attrib["type"]))

    def _type(self, name: str) -> np.dtype:
        name = name.replace("String", "UInt8")
        kind = {"Int": "i", "UInt": "u", "Float": "f"}[name.rstrip("0123456789")]
        return np.dtype(f"{self._order}{kind}{int(name.lstrip('UIntFloa')) // 8}")

    def _unpacked(self, stored: bytes) -> bytes:
        word = self._type(self.root.get("header_type", "UInt32"))
        first = int(take(stored, word, 1, 0)[0])
        if "compressor" not in self.root.attrib:
            return take(stored, "u1", first, word.itemsize).tobytes()
        blocks, at = [], (3 + first) * word.itemsize
        for size in take(stored, word, first, 3 * word.itemsize).tolist():
            blocks.append(inflate(stored[at : at + size], self._room))
            at, self._room = at + size, self._room - len(blocks[-1])
        return b"".join(blocks)


def read(data: bytes, companions: Companions) -> RawScan:
    arrays = _Arrays(data)
    scan = joined(_piece(piece, arrays, companions) for piece in arrays.root.iterfind("PolyData/Piece"))
    if (tag := arrays.root.find("PolyData/FieldData/*[@Name='SPACE']")) is None:
        return scan
    space = arrays.values(tag)[:3].astype(np.uint8).tobytes().decode("latin-1")
    return replace(scan, space=space if space in ("RAS", "LPS") else "")


def _piece(piece: Element, arrays: _Arrays, companions: Companions) -> RawScan:
    count = within_limit(int(piece.attrib["NumberOfPoints"]), MAX_VERTICES, "points")
    scan = RawScan(arrays.values(piece.find("Points/DataArray")).reshape(count, 3))
    for kind in ("Polys", "Strips"):
        if int(piece.get(f"NumberOf{kind}", 0)):
            items = indices(arrays.values(piece.find(f"{kind}/DataArray[@Name='connectivity']")), count)
            ends = indices(arrays.values(piece.find(f"{kind}/DataArray[@Name='offsets']")), len(items) + 1)
            faces = triangles(items, np.diff(ends, prepend=0), strips=kind == "Strips")
            scan = replace(scan, faces=np.concatenate([scan.faces, faces]))
    for data in piece.iterfind("PointData"):
        for array in data.iterfind("DataArray"):
            if array.get("type") == "UInt8" and array.get("NumberOfComponents") in ("3", "4"):
                scan = replace(scan, colours=arrays.values(array).reshape(count, -1)[:, :3])
            elif array.get("Name", "") == data.get("TCoords"):
                uv = arrays.values(array).reshape(count, -1)[:, :2]
                scan = replace(scan, corner_uv=uv[scan.faces], textures=(companions.namesake_texture(),))
    return scan
