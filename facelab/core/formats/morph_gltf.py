"""Writing binary glTF 2.0 with morph targets and one animation of their weights."""

import json
import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from facelab.core.geometry.mesh import Appearance, Mesh

_COMPONENTS = {"float32": 5126, "uint32": 5125}
_VERTICES, _INDICES = 34962, 34963
_PLAIN = [0.58, 0.55, 0.51, 1.0]  # in linear light


@dataclass(frozen=True, eq=False)
class MorphMesh:
    """`shapes` are its (n, 3) vertices in metres: at rest, and then in each morph target."""

    name: str
    faces: np.ndarray
    appearance: Appearance
    shapes: Sequence[np.ndarray]


def encode_animation(
    meshes: Sequence[MorphMesh], names: Sequence[str], times: np.ndarray, weights: np.ndarray
) -> bytes:
    """A .glb file in which, at each of `times` (t,) in seconds, the targets called `names` have `weights` (t, k)."""
    file = _File()
    nodes = [
        file.add("nodes", name=mesh.name, mesh=file.add("meshes", **_mesh(file, mesh), extras={"targetNames": names}))
        for mesh in meshes
    ]
    sampler = {"input": file.accessor(times), "output": file.accessor(weights.ravel())}
    channels = [{"sampler": 0, "target": {"node": node, "path": "weights"}} for node in nodes]
    file.add("animations", name="expression", samplers=[sampler], channels=channels)
    content = {"asset": {"version": "2.0", "generator": "FaceLab"}, "scene": file.add("scenes", nodes=nodes)}
    text = json.dumps({**content, "buffers": [{"byteLength": len(file.data)}], **file.lists}).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(file.data), b"BIN\0") + file.data
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


class _File:
    """glTF's lists and its buffer. Each method returns the index of what it added."""

    def __init__(self) -> None:
        self.lists: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.data = bytearray()

    def add(self, kind: str, **entry: object) -> int:
        self.lists[kind].append(entry)
        return len(self.lists[kind]) - 1

    def view(self, content: bytes, **more: object) -> int:
        offset = len(self.data)
        self.data += content + bytes(-len(content) % 4)
        return self.add("bufferViews", buffer=0, byteOffset=offset, byteLength=len(content), **more)

    def accessor(self, values: np.ndarray, target: int | None = None) -> int:
        rows = values.astype("<u4" if target == _INDICES else "<f4").reshape(len(values), -1)
        return self.add(
            "accessors",
            bufferView=self.view(rows.tobytes(), **({"target": target} if target else {})),
            componentType=_COMPONENTS[rows.dtype.name],
            count=len(rows),
            type=f"VEC{rows.shape[1]}" if values.ndim > 1 else "SCALAR",
            min=rows.min(0).tolist(),
            max=rows.max(0).tolist(),
        )


def _mesh(file: _File, mesh: MorphMesh) -> dict[str, object]:
    """One primitive for each texture. A vertex on a seam is listed once for each of its texture coordinates."""
    look, primitives = mesh.appearance, []
    normals = [Mesh(shape, mesh.faces).vertex_normals for shape in mesh.shapes]
    normals = [np.where(each.any(1, keepdims=True), each, [0, 0, 1]) for each in normals]
    numbers = np.full(len(mesh.faces), -1) if look.face_texture is None else look.face_texture
    for number in np.unique(numbers).tolist():
        corners = mesh.faces[numbers == number].reshape(-1, 1).astype(float)
        if number >= 0 and look.corner_uv is not None:
            corners = np.c_[corners, np.nan_to_num(look.corner_uv[numbers == number]).reshape(-1, 2) * (1, -1) + (0, 1)]
        points, indices = np.unique(corners, axis=0, return_inverse=True)
        source, material = points[:, 0].astype(int), dict[str, object](metallicFactor=0, roughnessFactor=0.75)
        attributes = {"POSITION": mesh.shapes[0][source], "NORMAL": normals[0][source]}
        if number >= 0:
            image = look.textures[number]
            kind = "image/png" if image[1:4] == b"PNG" else "image/jpeg"
            texture = file.add("textures", source=file.add("images", bufferView=file.view(image), mimeType=kind))
            attributes["TEXCOORD_0"], material["baseColorTexture"] = points[:, 1:], {"index": texture}
        elif look.vertex_colours is not None:
            attributes["COLOR_0"] = (look.vertex_colours[source] / 255) ** 2.2
        else:
            material["baseColorFactor"] = _PLAIN
        targets = [
            {"POSITION": (shape - mesh.shapes[0])[source], "NORMAL": (turned - normals[0])[source]}
            for shape, turned in zip(mesh.shapes[1:], normals[1:], strict=True)
        ]
        listed = [{name: file.accessor(each[name], _VERTICES) for name in each} for each in [attributes, *targets]]
        primitives.append(
            {
                "attributes": listed[0],
                "targets": listed[1:],
                "indices": file.accessor(indices.ravel(), _INDICES),
                "material": file.add("materials", pbrMetallicRoughness=material, doubleSided=True),
            }
        )
    return {"name": mesh.name, "primitives": primitives, "weights": [0.0] * (len(mesh.shapes) - 1)}
