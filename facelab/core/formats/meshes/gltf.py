"""glTF 2, as one binary file (.glb) or as JSON with its buffers beside or inside it (.gltf)."""

import base64
import json
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.raw import MAX_NODES, RawScan, indices, joined, triangulate
from facelab.core.formats.reading import MAX_SCAN_BYTES, MAX_TRIANGLES, cut_short, read_bytes, within_limit

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6


def read(data: bytes, companions: Companions) -> RawScan:
    if data[:4] == b"glTF":
        version, length, json_length = struct.unpack_from("<III", data, 4)
        if version != 2:
            raise BadFileError(f"it is glTF {version}, and FaceLab reads glTF 2. Export it as OBJ.")
        if length > len(data):
            raise cut_short()
        document, binary = json.loads(data[20 : 20 + json_length]), memoryview(data)[28 + json_length :]
    else:
        document, binary = json.loads(data), memoryview(b"")
    if any("compression" in name for name in document.get("extensionsRequired", ())):
        raise BadFileError("its mesh is compressed (Draco or meshopt). Export it without compression, or as OBJ.")
    return joined(_Scene(document, binary, companions).parts())


class _Scene:
    def __init__(self, document: dict[str, Any], binary: memoryview, companions: Companions) -> None:
        self._document, self._binary, self._companions = document, binary, companions
        self._buffer, self._image = cache(self._read_buffer), cache(self._read_image)

    def parts(self) -> Iterator[RawScan]:
        document = self._document
        nodes = document.get("nodes") or [{"mesh": mesh} for mesh in range(len(document["meshes"]))]
        if document.get("scenes"):
            roots = document["scenes"][document.get("scene", 0)]["nodes"]
        else:
            roots = sorted(set(range(len(nodes))) - {child for node in nodes for child in node.get("children", ())})
        waiting = [(nodes[root], np.eye(4)) for root in roots]
        for node, parent in waiting:  # grows as it goes; the limit ends a scene that contains itself
            within_limit(len(waiting), MAX_NODES, "nodes")
            matrix = parent @ _matrix(node)
            waiting += [(nodes[child], matrix) for child in node.get("children", ())]
            for primitive in document["meshes"][node["mesh"]]["primitives"] if "mesh" in node else ():
                if primitive.get("mode", _TRIANGLES) in (_POINTS, _TRIANGLES, _STRIP, _FAN):
                    yield self._primitive(primitive).moved(matrix)

    def _primitive(self, primitive: dict[str, Any]) -> RawScan:
        attributes, mode = primitive["attributes"], primitive.get("mode", _TRIANGLES)
        vertices = self._values(attributes["POSITION"])
        scan = RawScan(
            vertices, colours=self._values(attributes["COLOR_0"])[:, :3] if "COLOR_0" in attributes else None
        )
        if mode == _POINTS:
            return scan
        order = self._values(primitive["indices"]).ravel() if "indices" in primitive else np.arange(len(vertices))
        order = indices(order, len(vertices))
        if mode != _TRIANGLES:
            order = order[triangulate(np.array([len(order)]), strips=mode == _STRIP)[0]]
        scan = replace(scan, faces=order.reshape(-1, 3))
        material = self._document["materials"][primitive["material"]] if "material" in primitive else {}
        texture = material.get("pbrMetallicRoughness", {}).get("baseColorTexture") or material.get("emissiveTexture")
        if not texture or (name := f"TEXCOORD_{texture.get('texCoord', 0)}") not in attributes:
            return scan
        source = self._document["textures"][texture["index"]].get("source")
        uv = self._values(attributes[name]) * [1, -1] + [0, 1]  # glTF's v runs downward
        return replace(scan, corner_uv=uv[scan.faces], textures=(None if source is None else self._image(source),))

    def _values(self, number: int) -> np.ndarray:
        accessor = self._document["accessors"][number]
        if "sparse" in accessor or "bufferView" not in accessor:
            raise BadFileError("its mesh is stored sparsely or compressed. Export it as OBJ.")
        kind, width = np.dtype(_COMPONENTS[accessor["componentType"]]), _WIDTHS[accessor["type"]]
        count = within_limit(accessor["count"], 3 * MAX_TRIANGLES, "values in an array")
        stride = self._document["bufferViews"][accessor["bufferView"]].get("byteStride", 0)
        stride = max(stride, width * kind.itemsize)
        view = self._view(accessor["bufferView"])[accessor.get("byteOffset", 0) :]
        if (count - 1) * stride + width * kind.itemsize > len(view):
            raise cut_short()
        values: np.ndarray = np.ndarray((count, width), kind, view, strides=(stride, kind.itemsize))
        return values / np.iinfo(kind).max if accessor.get("normalized") and kind.kind != "f" else values

    def _view(self, number: int) -> memoryview:
        view = self._document["bufferViews"][number]
        return self._buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]

    def _read_buffer(self, number: int) -> memoryview:
        if (uri := self._document["buffers"][number].get("uri")) is None:
            return self._binary
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        if (file := self._companions.find(unquote(uri), (".bin",))) is None:
            raise BadFileError("the .bin file that holds its mesh is not in its folder.")
        return memoryview(read_bytes(file, MAX_SCAN_BYTES))

    def _read_image(self, number: int) -> bytes | None:
        image = self._document["images"][number]
        if "bufferView" in image:
            return self._companions.encoded(bytes(self._view(image["bufferView"])), str(number + 1))
        if image["uri"].startswith("data:"):
            return self._companions.encoded(base64.b64decode(image["uri"].partition(",")[2]), str(number + 1))
        return self._companions.texture(unquote(image["uri"]))


def _matrix(node: dict[str, Any]) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    if "rotation" in node:
        from scipy.spatial.transform import Rotation

        matrix[:3, :3] = Rotation.from_quat(node["rotation"]).as_matrix()
    matrix[:3, :3] *= node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
