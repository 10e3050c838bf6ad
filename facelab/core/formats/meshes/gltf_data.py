"""The data under a glTF scene: its JSON, buffers, accessors and images, and meshes compressed with Draco."""

import base64
import struct
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.raw import indices
from facelab.core.formats.reading import (
    MAX_SCAN_BYTES,
    MAX_TRIANGLES,
    MAX_VERTICES,
    cut_short,
    parse_json,
    read_bytes,
    within_limit,
)

DRACO = "KHR_draco_mesh_compression"
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_MAX_VALUES = 12 * MAX_TRIANGLES  # of all arrays together, as a small file can use one array many times

Json = dict[str, Any]


def extension(owner: Json, name: str) -> Json:
    """What an object says under an extension's name; empty if it does not use that extension."""
    return owner.get("extensions", {}).get(name, {})


class GltfData:
    """A .glb or .gltf file. `document` is its JSON."""

    def __init__(self, data: bytes, companions: Companions) -> None:
        self._binary, version = memoryview(b""), 2
        if data[:4] == b"glTF":
            version, length, json_length = struct.unpack_from("<III", data, 4)
            if length > len(data):
                raise cut_short()
            data, self._binary = data[20 : 20 + json_length], memoryview(data)[28 + json_length :]
        self.document: Json = parse_json(companions.text(data)) if version == 2 else {"asset": {"version": version}}
        if not (stated := str(self.document.get("asset", {}).get("version", 2))).startswith("2"):
            raise BadFileError(f"it is glTF {stated[:10]}, and FaceLab reads glTF 2. Export it as OBJ.")
        self._companions, self._values_read = companions, 0
        self._buffer, self.image = cache(self._read_buffer), cache(self._read_image)

    def values(self, number: int) -> np.ndarray:
        """(count, width): an accessor's values, with its sparse changes made and its fractions scaled."""
        accessor = self.document["accessors"][number]
        kind, shape = _COMPONENTS[accessor["componentType"]], self._shape(accessor)
        values = self._array(accessor, kind, shape) if "bufferView" in accessor else np.zeros(shape, kind)
        if sparse := accessor.get("sparse"):
            places = self._array(
                sparse["indices"], _COMPONENTS[sparse["indices"]["componentType"]], (sparse["count"], 1)
            )
            values = values.copy()
            values[indices(places[:, 0], len(values))] = self._array(sparse["values"], kind, (len(places), shape[1]))
        return _scaled(values, accessor)

    def primitive(self, primitive: Json) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
        """The attributes that bear on a vertex's place or colour, and the indices if there are any."""
        wanted = ("POSITION", "COLOR_0", "TEXCOORD_", "JOINTS_", "WEIGHTS_")
        accessors = {name: number for name, number in primitive["attributes"].items() if name.startswith(wanted)}
        arrays, order = self._decompressed(primitive) if extension(primitive, DRACO) else ({}, None)
        if order is None and "indices" in primitive:
            order = self.values(primitive["indices"]).ravel()
        return {name: arrays[name] if name in arrays else self.values(n) for name, n in accessors.items()}, order

    def _shape(self, accessor: Json) -> tuple[int, int]:
        count = within_limit(
            accessor["count"], 3 * MAX_TRIANGLES if accessor["type"] == "SCALAR" else MAX_VERTICES, "values in an array"
        )
        width = _WIDTHS[accessor["type"]]
        self._values_read = within_limit(self._values_read + count * width, _MAX_VALUES, "values")
        return count, width

    def _decompressed(self, primitive: Json) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
        import DracoPy

        draco = extension(primitive, DRACO)
        accessors = {name: self.document["accessors"][primitive["attributes"][name]] for name in draco["attributes"]}
        widths = {name: self._shape(accessor)[1] for name, accessor in accessors.items()}
        try:
            mesh = DracoPy.decode(bytes(self._view(draco["bufferView"])))
        except (DracoPy.FileTypeException, RuntimeError):
            raise BadFileError("its Draco data is damaged. Export it again, or without compression.") from None
        by_id = {attribute["unique_id"]: attribute["data"] for attribute in mesh.attributes}
        arrays = {
            name: _scaled(np.reshape(by_id[number], (-1, widths[name])), accessors[name])
            for name, number in draco["attributes"].items()
        }
        return arrays, np.ravel(mesh.faces) if hasattr(mesh, "faces") else None

    def _array(self, place: Json, kind: str, shape: tuple[int, int]) -> np.ndarray:
        size = np.dtype(kind).itemsize
        stride = max(self.document["bufferViews"][place["bufferView"]].get("byteStride", 0), shape[1] * size)
        view = self._view(place["bufferView"])[place.get("byteOffset", 0) :]
        if (shape[0] - 1) * stride + shape[1] * size > len(view):
            raise cut_short()
        return np.ndarray(shape, kind, view, strides=(stride, size))

    def _view(self, number: int) -> memoryview:
        view = self.document["bufferViews"][number]
        return self._buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]

    def _read_buffer(self, number: int) -> memoryview:
        if (uri := self.document["buffers"][number].get("uri")) is None:
            return self._binary
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        if (file := self._companions.find(unquote(uri), (".bin", ".glbin", ".glbuf"))) is None:
            raise BadFileError("the .bin file that holds its mesh is not in its folder.")
        return memoryview(read_bytes(file, MAX_SCAN_BYTES))

    def _read_image(self, number: int) -> bytes | None:
        image = self.document["images"][number]
        if "bufferView" in image:
            return self._companions.encoded(bytes(self._view(image["bufferView"])), str(number + 1))
        if image["uri"].startswith("data:"):
            return self._companions.encoded(base64.b64decode(image["uri"].partition(",")[2]), str(number + 1))
        return self._companions.texture(unquote(image["uri"]))


def _scaled(values: np.ndarray, accessor: Json) -> np.ndarray:
    if accessor.get("normalized") and values.dtype.kind != "f":
        return np.maximum(values / np.iinfo(_COMPONENTS[accessor["componentType"]]).max, -1)
    return values
