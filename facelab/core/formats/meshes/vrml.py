"""VRML 2 (VRML97): its face sets and point sets, with their transforms and textures."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import parse_numbers
from facelab.core.formats.meshes.raw import MAX_NODES, RawScan, indices, joined, split_at_negatives, triangulate
from facelab.core.formats.reading import NOT_A_NUMBER, cut_short, unzipped, within_limit

_GAP = rb"(?:[\s,]++|#[^\n\r]*+)*+"
_TOKEN = re.compile(_GAP + rb'("(?:[^"\\]++|\\.)*+"|[][{}]|[^][{}\s,#"]++)', re.DOTALL)
_NUMBERS = re.compile(rb"(?:[\s,]*+[-+.\d][-+.\deE]*+)++")
_NAN = re.compile(NOT_A_NUMBER.encode(), re.IGNORECASE)
_MAX_TOKENS = 50 * MAX_NODES

Node = dict[str, Any]  # its fields, and its type under ""


class _Parser:
    def __init__(self, data: bytes) -> None:
        self._data, self._at, self._tokens = data, 0, 0
        self._named: dict[bytes, Any] = {}

    def values(self, end: bytes) -> list[Any]:
        """Up to a closing bracket or, with b"", to the end of the file."""
        values = []
        while (token := self._next()) != end:
            values.append(self._value(token))
        return values

    def _peek(self) -> bytes:
        token = _TOKEN.match(self._data, self._at)
        return token[1] if token else b""

    def _next(self) -> bytes:
        self._tokens = within_limit(self._tokens + 1, _MAX_TOKENS, "words")
        if (token := _TOKEN.match(self._data, self._at)) is None:
            return b""
        self._at = token.end()
        return token[1]

    def _value(self, token: bytes) -> Any:
        if not token:
            raise cut_short("a bracket is never closed")
        if token == b"[":
            if not (_NUMBERS.match(self._peek()) or _NAN.fullmatch(self._peek())):
                return self.values(b"]")
            start, self._at = self._at, self._data.find(b"]", self._at) + 1
            if self._at == 0:
                raise cut_short("a bracket is never closed")
            return parse_numbers(self._data, start, self._at - 1, comma_separates=True)
        if numbers := _NUMBERS.match(self._data, self._at - len(token)):
            self._at = numbers.end()
            return parse_numbers(self._data, *numbers.span(), comma_separates=True)
        if token == b"DEF":
            name = self._next()
            self._named[name] = self._value(self._next())
            return self._named[name]
        if token == b"USE":
            return self._named[self._next()]
        if self._peek() == b"{":
            self._next()
            words = self.values(b"}")
            fields = zip(words[::2], words[1::2], strict=False)
            return {"": token.decode("latin-1")} | {name: value for name, value in fields if isinstance(name, str)}
        return token.strip(b'"') if token.startswith(b'"') else token.decode("latin-1")  # keywords are ASCII


def read(data: bytes, companions: Companions) -> RawScan:
    data = unzipped(data)
    if not data[:64].lstrip().upper().startswith(b"#VRML V2"):
        raise BadFileError("it is not VRML 2.0, the version that FaceLab reads. Export it as OBJ.")
    return joined(_parts(_Parser(data).values(b""), companions))


def _parts(roots: list[Any], companions: Companions) -> Iterator[RawScan]:
    waiting = [(root, np.eye(4)) for root in roots]
    for node, matrix in waiting:  # grows as it goes; the limit ends nodes that multiply through USE
        within_limit(len(waiting), MAX_NODES, "nodes")
        if not isinstance(node, dict):
            continue
        if node[""] == "Shape":
            if (geometry := _field(node, "geometry")).get("") in ("IndexedFaceSet", "PointSet"):
                yield _shape(geometry, _field(_field(node, "appearance"), "texture"), companions).moved(matrix)
            continue
        children = node.get("children", [])
        if node[""] in ("LOD", "Switch"):  # the finest level, or the chosen one
            chosen = int(node.get("whichChoice", [0 if node[""] == "LOD" else -1])[0])
            listed = node.get("level", node.get("choice", []))
            children = (listed if isinstance(listed, list) else [listed])[chosen : chosen + 1] if chosen >= 0 else []
        matrix = matrix @ _matrix(node) if node[""] == "Transform" else matrix
        waiting += [(child, matrix) for child in (children if isinstance(children, list) else [children])]


def _field(node: Node, name: str) -> Node:
    return node[name] if isinstance(node.get(name), dict) else {}


def _shape(geometry: Node, texture: Node, companions: Companions) -> RawScan:
    vertices = np.reshape(_field(geometry, "coord").get("point", []), (-1, 3))
    items, sizes = split_at_negatives(np.asarray(geometry.get("coordIndex", [])))
    corners = triangulate(sizes)[0][:, :: -1 if geometry.get("ccw") == "FALSE" else 1]
    scan = RawScan(vertices, indices(items, len(vertices))[corners])

    def per_corner(name: str, count: int, things: str) -> np.ndarray:
        own = split_at_negatives(np.asarray(geometry.get(name, [])))[0]
        return indices(own if len(own) else items, count, things)[corners]

    colours = np.reshape(_field(geometry, "color").get("color", []), (-1, 3))
    if len(colours) and geometry.get("colorPerVertex") != "FALSE":
        if len(geometry.get("colorIndex", [])):
            listed, colours = colours, np.zeros_like(vertices)
            colours[scan.faces] = listed[per_corner("colorIndex", len(listed), "colours")]
        scan = replace(scan, colours=colours)
    uv = np.reshape(_field(geometry, "texCoord").get("point", []), (-1, 2))
    if len(uv) == 0:
        return scan
    url = texture.get("url") or [b""]
    name = url if isinstance(url, bytes) else url[0]
    image = companions.texture(unquote(companions.text(name))) if name else companions.namesake_texture()
    return replace(scan, corner_uv=uv[per_corner("texCoordIndex", len(uv), "texture coordinates")], textures=(image,))


def _matrix(node: Node) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    def turn(name: str) -> np.ndarray:
        *axis, angle = node.get(name, (0, 0, 1, 0))
        return Rotation.from_rotvec(np.multiply(axis, angle / (np.linalg.norm(axis) or 1))).as_matrix()

    centre, axes = np.asarray(node.get("center", np.zeros(3))), turn("scaleOrientation")
    matrix = np.eye(4)
    matrix[:3, :3] = turn("rotation") @ (axes * node.get("scale", 1)) @ axes.T
    matrix[:3, 3] = node.get("translation", 0) + centre - matrix[:3, :3] @ centre
    return matrix
