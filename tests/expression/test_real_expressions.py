import json
import struct

import numpy as np
import pytest
import trimesh
from PIL import Image

import facelab
from facelab.core.expression.blend import Blend
from facelab.core.expression.library import built_in_library
from facelab.core.formats.scans import read_scan
from facelab.core.geometry.mesh import Appearance
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.rendering import encoded
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.project.records import Role, ScanInfo
from facelab.core.project.store import Project
from facelab.core.workflows.expression import animation, model
from facelab.core.workflows.expression.synthesis import deformable_model
from tests.expression.people import add_controls, add_face, face


def test_fit_finds_the_blend_that_made_a_scan(study):
    scan_id = add_face(study.project, 1)
    made = deformable_model(study, scan_id, built_in_library()).synthesize(
        Blend("smile", 0.6, others={"inflated": 0.8})
    )
    pose = Transform(rotation(40, 10, -20), np.array([0, 50, -700.0]))
    real = study.project.add_scan(ScanInfo("real", "p1", "Smile"), made.mesh.with_vertices(pose(made.mesh.vertices)))
    landmarks = LandmarkSet.from_positions(MANUAL, pose(made.landmarks.positions(MANUAL)), Source.IMPORTED)
    study.project.save_landmarks(real.id, landmarks)
    result = facelab.synthesize(study.project, "p1_neutral", expression="smile", fit=True)
    assert (result.blend.intensity, result.blend.others["inflated"]) == pytest.approx((0.6, 0.8), abs=0.1)
    assert np.linalg.norm(result.mesh.vertices - made.mesh.vertices, axis=1).mean() < 0.1
    with pytest.raises(facelab.ProjectError, match="nothing to fit to"):
        facelab.synthesize(study.project, "p1_neutral", expression="sad", fit=True)


def test_the_table_leaves_each_subject_out_and_unusable_controls_only_on_request(tmp_path, cli):
    path = tmp_path / "project.h5"
    with Project.open(path, create=True) as project:
        add_controls(project, [10, 11], ["happy"])
        add_face(project, 12, "neutral", Role.CONTROL)
        add_face(project, 12, "inflated", Role.CONTROL, labelled="happy")
        add_face(project, 13, "happy", Role.CONTROL)
    assert "p13 has no neutral scan" in cli("transfer-errors", path).err
    outcome = cli("transfer-errors", path, tmp_path / "errors.csv", "--json", "--skip-unusable")
    assert outcome.code == 0 and "Left out: Control subject p13" in outcome.err
    rows = {row["subject"]: row for row in json.loads(outcome.out)["rows"]}
    assert rows["p10"]["fitted_closer"] > max(rows["p10"]["synthesized_closer"], 0.4)
    assert rows["p12"]["fitted_closer"] < 0.25  # with its own motion in the group, the fit would be near perfect
    assert len((tmp_path / "errors.csv").read_text().splitlines()) == 4
    fitted = cli(
        "synthesize", path, "p10_neutral", tmp_path / "a.ply", "--expression=happy", "--fit", "--skip-unusable"
    )
    weights = dict(line.split() for line in fitted.out.splitlines() if line.startswith("p1"))
    assert weights["p10"] == "1.00" and float(weights["p12"]) < 0.5  # the modes can stand in for part of a subject


def test_neutralise_brings_a_smile_nearer_to_the_neutral_face(tmp_path, cli):
    with Project.open(tmp_path / "project.h5", create=True) as project:
        add_face(project, 1, "smile")
    assert cli("neutralise", tmp_path / "project.h5", "p1_smile", tmp_path / "out.ply").code == 0
    result, smiling, neutral = read_scan(tmp_path / "out.ply").mesh, face(1, "smile")[0], face(1)[0].vertices
    near = neutral[np.linalg.norm(neutral, axis=1) < 80]
    before, after = (SurfaceLocator(mesh).closest(near).distances.mean() for mesh in (smiling, result))
    assert after < 0.7 * before and np.array_equal(result.faces, smiling.faces)


def test_teeth_are_written_only_on_request_and_never_into_the_scan(project, tmp_path):
    add_face(project, 1)
    for name, teeth in (("a.ply", False), ("b.ply", True)):
        facelab.synthesize(project, "p1_neutral", tmp_path / name, expression="happy", teeth=teeth)
    assert sorted(path.name for path in tmp_path.glob("*.ply")) == ["a.ply", "b.ply", "b_invented_teeth.ply"]
    assert (tmp_path / "a.ply").read_bytes() == (tmp_path / "b.ply").read_bytes()


def test_the_gltf_morphs_from_the_scan_to_the_expression(project, tmp_path):
    add_face(project, 1)
    result = facelab.synthesize(project, "p1_neutral", tmp_path / "a.glb", expression="happy", teeth=True)
    assert set(trimesh.load(tmp_path / "a.glb").geometry) == {"face", "invented teeth"}
    data = (tmp_path / "a.glb").read_bytes()
    (length,) = struct.unpack_from("<I", data, 12)
    content = json.loads(data[20 : 20 + length])

    def read(accessor):
        view = content["bufferViews"][content["accessors"][accessor]["bufferView"]]
        return np.frombuffer(data, "<f4", view["byteLength"] // 4, 28 + length + view["byteOffset"])

    (primitive,) = content["meshes"][0]["primitives"]
    weights = read(content["animations"][0]["samplers"][0]["output"]).reshape(-1, len(primitive["targets"]))
    assert not weights[[0, -1]].round(5).any()
    shifts = weights[len(weights) // 2] @ [read(target["POSITION"]) for target in primitive["targets"]]
    peak = 1000 * (read(primitive["attributes"]["POSITION"]) + shifts).reshape(-1, 3)
    spreads = [np.linalg.norm(points - points.mean(0), axis=1) for points in (peak, result.mesh.vertices)]
    np.testing.assert_allclose(*spreads, atol=0.01)


@pytest.mark.parametrize("ending", ["gif", "webp"])
def test_the_animated_picture_opens_the_mouth_and_comes_back(project, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(animation, "_WIDTH", 60)
    monkeypatch.setattr(animation, "_FRAMES", 6)
    add_face(project, 1)
    facelab.synthesize(project, "p1_neutral", tmp_path / f"a.{ending}", expression="surprise")
    with Image.open(tmp_path / f"a.{ending}") as picture:
        mouths = [(picture.seek(k), np.asarray(picture.convert("L"))[48:53, 28:32].mean())[1] for k in (0, 3, 5)]
    assert mouths[1] < 0.6 * mouths[0] and mouths[2] > mouths[1]


def test_a_dense_scan_is_thinned_for_drawing_only(study, monkeypatch):
    monkeypatch.setattr(model, "_MOST_DRAWN", 8000)
    scan = study.scan(add_face(study.project, 1))
    thin, full = (deformable_model(study, scan.id, built_in_library(), "smile", thinned=each) for each in (True, False))
    assert len(thin.mesh.faces) < 8000 < len(scan.mesh.faces) <= len(full.mesh.faces)
    assert len(thin.synthesizer.appearance.vertex_colours) == len(thin.mesh.vertices)


def test_a_texture_stays_as_it_came_where_the_eyes_look_no_different(project):
    mesh = face(0)[0]
    uv = np.full((len(mesh.faces), 3, 2), 0.75, np.float32)
    flat = Appearance(None, uv, np.zeros(len(uv), np.int16), (encoded(np.full((4, 4, 3), 180, np.uint8)),))
    project.add_scan(ScanInfo("flat"), mesh, flat)
    result = facelab.synthesize(project, "flat", expression="smile").appearance
    assert result.textures == flat.textures and (result.corner_uv == 0.75).all()
