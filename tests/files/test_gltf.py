import base64
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from facelab.core.errors import BadFileError
from facelab.core.formats.scans import read_scan
from tests.files.samples import FACES, UV, VERTICES, is_the_sample, picture

COMPONENTS = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def uri(data):
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


class Gltf:
    """A document with one primitive on one node, to be added to."""

    def __init__(self, vertices=VERTICES, faces=FACES):
        self.document = {"asset": {"version": "2.0"}, "buffers": [], "bufferViews": [], "accessors": []}
        self.attributes = {"POSITION": self.add(vertices)}
        self.primitive = {"attributes": self.attributes, "indices": self.add(faces.reshape(-1, 1), "uint16")}
        self.mesh, self.node = {"primitives": [self.primitive]}, {"mesh": 0}
        self.document |= {"meshes": [self.mesh], "nodes": [self.node], "scenes": [{"nodes": [0]}]}

    def view(self, data):
        self.document["buffers"].append({"uri": uri(data), "byteLength": len(data)})
        self.document["bufferViews"].append({"buffer": len(self.document["bufferViews"]), "byteLength": len(data)})
        return len(self.document["bufferViews"]) - 1

    def add(self, array, kind="float32", **fields):
        accessor = {"componentType": COMPONENTS[kind], "count": len(array), "type": TYPES[array.shape[1]]}
        self.document["accessors"].append({"bufferView": self.view(array.astype(kind).tobytes()), **accessor, **fields})
        return len(self.document["accessors"]) - 1

    def read(self, folder):
        (folder / "a.gltf").write_text(json.dumps(self.document))
        return read_scan(folder / "a.gltf")


@pytest.mark.parametrize("dense", [True, False])
def test_sparse_values_replace_the_dense_ones_or_zeros(tmp_path, dense):
    changed = np.array([3, 20]) if dense else np.arange(len(VERTICES))
    file = Gltf(VERTICES + 50 * np.isin(np.arange(len(VERTICES)), changed)[:, None])
    file.document["accessors"][0]["sparse"] = {
        "count": len(changed),
        "indices": {"bufferView": file.view(changed.astype("u1").tobytes()), "componentType": 5121},
        "values": {"bufferView": file.view(VERTICES[changed].astype("f4").tobytes())},
    }
    if not dense:
        del file.document["accessors"][0]["bufferView"]
    assert is_the_sample(file.read(tmp_path).mesh)


@pytest.mark.parametrize("owner", ["mesh", "node"])
def test_morph_targets_at_their_default_weights(tmp_path, owner):
    first, second = np.random.default_rng(0).normal(size=(2, *VERTICES.shape))
    file = Gltf(VERTICES - 0.5 * first + second)
    file.primitive["targets"] = [{"POSITION": file.add(first)}, {"POSITION": file.add(second)}]
    file.mesh["weights"] = [0, 1]
    getattr(file, owner)["weights"] = [0.5, -1]
    assert is_the_sample(file.read(tmp_path).mesh)


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_a_skin_follows_its_joints_and_not_its_own_node(tmp_path, seed):
    rng = np.random.default_rng(seed)
    parent, child, *binds = matrices = np.tile(np.eye(4), (4, 1, 1))
    matrices[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, 0.2, (4, 3))).as_matrix()
    matrices[:, :3, 3] = rng.normal(size=(4, 3))
    share = rng.integers(256, size=len(VERTICES))
    blended = np.einsum("nj,jab->nab", np.c_[share, 255 - share] / 255, [parent @ child @ binds[0], parent @ binds[1]])
    file = Gltf(np.linalg.solve(blended, np.c_[VERTICES, np.ones(len(VERTICES))][..., None])[:, :3, 0])
    for number, weight in enumerate([share, 255 - share]):
        file.attributes[f"JOINTS_{number}"] = file.add(np.full((len(VERTICES), 4), number), "uint8")
        file.attributes[f"WEIGHTS_{number}"] = file.add(np.outer(weight, [0, 1, 0, 0]), "uint8", normalized=True)
    file.node |= {"skin": 0, "translation": [100, 0, 0]}
    file.document["nodes"] += [
        {"matrix": parent.T.ravel().tolist(), "children": [2]},
        {"matrix": child.T.ravel().tolist()},
    ]
    inverse_binds = file.add(np.array(binds).mT.reshape(2, 16))
    file.document["skins"] = [{"joints": [2, 1], "inverseBindMatrices": inverse_binds}]
    assert is_the_sample(file.read(tmp_path).mesh)


def test_whole_numbers_may_have_a_point(tmp_path):
    file = Gltf()
    file.document = json.loads(json.dumps(file.document), parse_int=float)
    assert is_the_sample(file.read(tmp_path).mesh)


def test_a_mirroring_node_keeps_the_outside_out(tmp_path):
    file = Gltf(VERTICES * [-1, 1, 1], FACES[:, ::-1])
    file.node["scale"] = [-1, 1, 1]
    assert is_the_sample(file.read(tmp_path).mesh)


def test_quantised_positions(tmp_path):
    file = Gltf()
    file.attributes["POSITION"] = file.add((VERTICES + np.array([0, 0, 900])) * 16, "int16", normalized=True)
    file.node |= {"scale": [32767 / 16] * 3, "translation": [0, 0, -900]}
    file.document["extensionsRequired"] = ["KHR_mesh_quantization"]
    assert is_the_sample(file.read(tmp_path).mesh)


def test_only_the_chosen_scene_and_its_visible_nodes(tmp_path):
    file = Gltf()
    hidden = {"mesh": 0, "translation": [9, 9, 9], "extensions": {"KHR_node_visibility": {"visible": False}}}
    file.document["nodes"] += [{"mesh": 0, "translation": [5, 5, 5]}, hidden]
    file.document |= {"scene": 1, "scenes": [{"nodes": [1]}, {"nodes": [0, 2]}], "animations": [{}]}
    scan = file.read(tmp_path)
    assert is_the_sample(scan.mesh)
    assert "animated" in scan.notes[0]


def test_a_glossy_webp_texture_is_scaled_turned_and_shifted(tmp_path):
    file = Gltf()
    file.attributes |= {"TEXCOORD_0": file.add(0 * UV), "TEXCOORD_1": file.add(UV)}
    transform = {"offset": [0.25, 1], "rotation": np.pi / 2, "scale": [0.5, 0.75], "texCoord": 1}
    texture = {"index": 0, "extensions": {"KHR_texture_transform": transform}}
    file.primitive["material"] = 0
    file.document |= {
        "materials": [{"extensions": {"KHR_materials_pbrSpecularGlossiness": {"diffuseTexture": texture}}}],
        "textures": [{"extensions": {"EXT_texture_webp": {"source": 0}}}],
        "images": [{"uri": uri(picture(tmp_path / "skin.webp"))}],
        "extensionsRequired": ["KHR_texture_transform", "KHR_materials_pbrSpecularGlossiness", "EXT_texture_webp"],
    }
    appearance = file.read(tmp_path).appearance
    u, v = UV.T  # a quarter turn takes (1, 0) to (0, -1), which is upward in the image
    np.testing.assert_allclose(appearance.corner_uv, np.c_[0.25 + 0.75 * v, 0.5 * u][FACES], atol=1e-6)
    assert len(appearance.textures) == 1


def test_draco_as_another_library_writes_it(tmp_path):
    import trimesh
    from PIL import Image

    visual = trimesh.visual.TextureVisuals(UV, image=Image.new("RGB", (4, 4)))
    trimesh.Trimesh(VERTICES, FACES, visual=visual, process=False).export(tmp_path / "a.glb", extension_draco=True)
    data = (tmp_path / "a.glb").read_bytes()
    assert b"KHR_draco" in data
    scan = read_scan(tmp_path / "a.glb")
    assert is_the_sample(scan.mesh)
    corners = scan.mesh.vertices[scan.mesh.faces]
    np.testing.assert_allclose(scan.appearance.corner_uv[..., 0], (corners[..., 0] + 4) / 12, atol=1e-3)
    (tmp_path / "a.glb").write_bytes(data.replace(b"DRACO", b"DRAGO"))
    with pytest.raises(BadFileError, match="Draco data is damaged"):
        read_scan(tmp_path / "a.glb")


@pytest.mark.parametrize("name", ["EXT_meshopt_compression", "KHR_texture_basisu", "EXT_mesh_gpu_instancing"])
def test_an_extension_is_refused_by_name_only_if_it_is_required(tmp_path, name):
    file = Gltf()
    file.document["extensionsUsed"] = [name]
    assert is_the_sample(file.read(tmp_path).mesh)
    file.document["extensionsRequired"] = [name]
    with pytest.raises(BadFileError, match=name):
        file.read(tmp_path)
