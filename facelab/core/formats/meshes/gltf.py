"""glTF 2 (.glb, .gltf): the scene as a viewer shows it at rest, with morph targets, skins and transforms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.gltf_data import DRACO, GltfData, Json, extension
from facelab.core.formats.meshes.raw import MAX_NODES, RawScan, indices, joined, triangles
from facelab.core.formats.reading import within_limit
from facelab.core.wording import first_few

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_TRANSFORM, _GLOSSINESS, _WEBP = "KHR_texture_transform", "KHR_materials_pbrSpecularGlossiness", "EXT_texture_webp"
_VISIBILITY = "KHR_node_visibility"
_SHADING = ("unlit", "specular", "ior", "emissive_strength", "clearcoat", "sheen")  # no bearing on shape or colour
_SUPPORTED = {DRACO, _TRANSFORM, _GLOSSINESS, _WEBP, _VISIBILITY, "KHR_mesh_quantization", "KHR_lights_punctual"}
_SUPPORTED |= {f"KHR_materials_{name}" for name in _SHADING}


def read(data: bytes, companions: Companions) -> RawScan:
    file = GltfData(data, companions)
    if lacking := [name[:60] for name in file.document.get("extensionsRequired", ()) if name not in _SUPPORTED]:
        raise BadFileError(
            f"it needs the glTF extension {first_few(lacking)}, which FaceLab does not read. Export it without that "
            "(uncompressed or with Draco, and with PNG, JPEG or WebP textures), or as OBJ."
        )
    if file.document.get("animations"):
        companions.notes.append("It is animated, and was read as it stands before any animation plays.")
    return joined(_Scene(file, companions.notes).parts())


class _Scene:
    def __init__(self, file: GltfData, notes: list[str]) -> None:
        self._file, self._document, self._notes = file, file.document, notes
        self._nodes = self._document.get("nodes") or [{"mesh": n} for n in range(len(self._document["meshes"]))]
        within_limit(len(self._nodes), MAX_NODES, "nodes")
        children = {child for node in self._nodes for child in node.get("children", ())}
        self._roots = sorted(set(range(len(self._nodes))) - children)

    def parts(self) -> Iterator[RawScan]:
        """Each primitive of the scene that is shown, in its place."""
        scenes = self._document.get("scenes")
        roots = scenes[self._document.get("scene", 0)].get("nodes", []) if scenes else self._roots
        for number, matrix in self._placed(roots, shown_only=True):
            node = self._nodes[number]
            for primitive in self._document["meshes"][node["mesh"]]["primitives"] if "mesh" in node else ():
                is_surface = primitive.get("mode", _TRIANGLES) in (_POINTS, _TRIANGLES, _STRIP, _FAN)
                if is_surface and "POSITION" in primitive["attributes"]:
                    yield self._primitive(primitive, node, matrix)

    def _placed(self, roots: list[int], shown_only: bool = False) -> Iterator[tuple[int, np.ndarray]]:
        """The nodes under some roots, each with its transform (4, 4) to the scene."""
        waiting = [(root, np.eye(4)) for root in roots]
        for number, parent in waiting:  # grows as it goes; the limit ends a scene that contains itself
            within_limit(len(waiting), MAX_NODES, "nodes")
            node = self._nodes[number]
            if not shown_only or extension(node, _VISIBILITY).get("visible", True):
                matrix = parent @ _matrix(node)
                waiting += [(child, matrix) for child in node.get("children", ())]
                yield number, matrix

    def _primitive(self, primitive: Json, node: Json, matrix: np.ndarray) -> RawScan:
        attributes, order = self._file.primitive(primitive)
        weights = node.get("weights", self._document["meshes"][node["mesh"]].get("weights", ()))
        for target, weight in zip(primitive.get("targets", ()), weights, strict=False):
            for name in target.keys() & attributes.keys() if weight else ():
                attributes[name] = attributes[name] + float(weight) * self._file.values(target[name]).reshape(
                    attributes[name].shape
                )
        scan = RawScan(
            attributes["POSITION"], colours=attributes["COLOR_0"][:, :3] if "COLOR_0" in attributes else None
        )
        if (mode := primitive.get("mode", _TRIANGLES)) != _POINTS:
            order = indices(np.arange(len(scan.vertices)) if order is None else order, len(scan.vertices))
            if mode != _TRIANGLES and not extension(primitive, DRACO):
                order = triangles(order, np.array([len(order)]), strips=mode == _STRIP)
            scan = self._textured(replace(scan, faces=order.reshape(-1, 3)), primitive, attributes)
        if "skin" in node and "JOINTS_0" in attributes:  # then its joints place it, and its own node does not
            return replace(scan, vertices=self._skinned(attributes, self._document["skins"][node["skin"]]))
        return scan.moved(matrix)

    def _skinned(self, attributes: dict[str, np.ndarray], skin: Json) -> np.ndarray:
        placed = dict(self._placed(self._roots))
        joints = np.array([placed[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            joints = joints @ self._file.values(skin["inverseBindMatrices"])[: len(joints)].reshape(-1, 4, 4).mT
        vertices = np.column_stack([attributes["POSITION"], np.ones(len(attributes["POSITION"]))])
        blended = np.zeros_like(vertices)
        for name in (name for name in attributes if name.startswith("JOINTS_")):
            for joint, weight in zip(attributes[name].T, attributes[f"WEIGHTS_{name[7:]}"].T, strict=True):
                matrices = joints[indices(np.where(weight != 0, joint, 0), len(joints), "joints")]
                blended += weight[:, None] * np.einsum("nij,nj->ni", matrices, vertices)
        return blended[:, :3] / blended[:, 3:]  # by the weights' sum, which rounding leaves a little off 1

    def _textured(self, scan: RawScan, primitive: Json, attributes: dict[str, np.ndarray]) -> RawScan:
        material = self._document["materials"][primitive["material"]] if "material" in primitive else {}
        reference = (
            extension(material, _GLOSSINESS).get("diffuseTexture")
            or material.get("pbrMetallicRoughness", {}).get("baseColorTexture")
            or material.get("emissiveTexture", {})
        )
        transform = extension(reference, _TRANSFORM)
        uv = attributes.get(f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}")
        if not reference or uv is None:
            return scan
        texture = self._document["textures"][reference["index"]]
        if (source := texture.get("source", extension(texture, _WEBP).get("source"))) is None:
            self._notes.append(
                f"Its texture needs {first_few(texture.get('extensions', ['an image']))}, and was left out."
            )
            return scan
        cos, sin = np.cos(angle := transform.get("rotation", 0)), np.sin(angle)
        uv = uv * transform.get("scale", 1.0) @ np.array([[cos, -sin], [sin, cos]]) + transform.get("offset", 0)
        uv = (uv * [1, -1] + [0, 1]).astype(np.float32)  # glTF's v runs downward
        return replace(scan, corner_uv=uv.take(scan.faces, axis=0), textures=(self._file.image(source),))


def _matrix(node: Json) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    if "rotation" in node:
        from scipy.spatial.transform import Rotation

        matrix[:3, :3] = Rotation.from_quat(node["rotation"]).as_matrix()
    matrix[:3, :3] *= node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
