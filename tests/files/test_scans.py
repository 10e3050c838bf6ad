import io
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes import depth_images
from facelab.core.formats.meshes.numbers import parse_numbers
from facelab.core.formats.scans import READERS, read_scan, scan_suffix, write_scan
from facelab.core.geometry.nearest import SurfaceLocator
from tests.files.samples import (
    COLOURS,
    FACES,
    OBJ,
    QUADS,
    UV,
    VERTICES,
    abs_text,
    bnt_bytes,
    lines,
    original_indices,
    picture,
    read_text,
    wound,
)


def test_every_format_gives_the_same_surface(scan_files, subtests):
    assert {scan_suffix(path) for path in scan_files} == set(READERS) - {".asc", ".vrml", *depth_images.SUFFIXES}
    for path in scan_files:
        with subtests.test(path.name):
            scan = read_scan(path)
            order = original_indices(scan.mesh)
            assert sorted(order) == list(range(len(VERTICES)))
            if "cloud" not in path.name:
                assert wound(order[scan.mesh.faces]) == wound(FACES)
                assert not scan.notes
            if "colours" in path.name:
                np.testing.assert_array_equal(scan.appearance.vertex_colours, COLOURS[order])
            if "texture" in path.name:
                np.testing.assert_allclose(scan.appearance.corner_uv, UV[order[scan.mesh.faces]], atol=1e-6)
                assert Image.open(io.BytesIO(*scan.appearance.textures)).getpixel((0, 0))[:3] == pytest.approx(
                    (255, 0, 0), abs=3
                )


@given(st.lists(st.floats(-1e12, 1e12), max_size=8), st.sampled_from(["{!r}", "{:.6f}", "{:+.9E}", "{:.25f}"]))
def test_numbers_are_parsed_as_python_parses_them(values, pattern):
    words = [pattern.format(value) for value in values]
    expected = list(map(float, words))
    np.testing.assert_allclose(parse_numbers(" \t".join(words).encode()), expected, rtol=1e-15, atol=1e-290)


@pytest.mark.parametrize(
    "text",
    [
        OBJ.replace("\n", "\r\n"),
        OBJ.replace("\n", "\r"),
        "\ufeff" + OBJ.replace("\n", " # remark\n\n  ").replace("v ", "v\t"),
        OBJ.replace(".", ","),
        OBJ.rstrip(),
        OBJ.replace("f ", "f \\\n"),
        lines("v {} {} {}", VERTICES) + lines("f {}//1 {}//1 {}//1", FACES - len(VERTICES)),
        "".join(lines("v {} {} {}", VERTICES[face]) + "f -3 -2 -1\n" for face in FACES),
        OBJ.replace("f 1/1 8/8 9/9 2/2", "f 1 8 9 2"),
    ],
    ids=["crlf", "cr", "untidy", "decimal commas", "no last newline", "continued", "relative", "unwelded", "mixed"],
)
def test_obj_as_programs_write_it(tmp_path, text):
    mesh = read_text(tmp_path, "a.OBJ", text).mesh
    assert len(mesh.vertices) == len(VERTICES)
    assert wound(original_indices(mesh)[mesh.faces]) == wound(FACES)


def test_several_textures_survive_reading_and_writing(tmp_path):
    red, blue = picture(tmp_path / "maps" / "left side.png"), picture(tmp_path / "Right.PNG", "blue")
    (tmp_path / "my scan.mtl").write_text(
        "newmtl a\nmap_Kd -s 1 1 1 maps\\left side.png # a\n"
        "newmtl b\nmap_Ka C:\\Users\\x\\right.png\nnewmtl c\nKd 1 0 0\n"
    )
    faces = [lines("f {0}/{0} {1}/{1} {2}/{2} {3}/{3}", part + 1) for part in np.split(QUADS, 3)]
    text = "mtllib my scan.mtl\n" + OBJ[: OBJ.index("f ")] + "usemtl b\n{}usemtl c\n{}usemtl a\n{}".format(*faces)
    scan = read_text(tmp_path, "my scan.obj", text)
    write_scan(tmp_path / "maps" / "copy.obj", scan.mesh, scan.appearance, "RAS")
    copy = read_scan(tmp_path / "maps" / "copy.obj")

    def worn(scan):
        images = [*scan.appearance.textures, None]
        return {tuple(face): images[n] for face, n in zip(scan.mesh.faces, scan.appearance.face_texture, strict=True)}

    assert list(worn(scan).values()) == [blue] * 20 + [None] * 20 + [red] * 20
    assert worn(copy) == worn(scan)
    np.testing.assert_allclose(copy.appearance.corner_uv, UV[copy.mesh.faces], atol=1e-6)
    assert copy.space == "RAS"


@pytest.mark.parametrize("name", ["../private.png", "{outside}/private.png", "link.png", "gone.png", "secret.txt"])
def test_a_scan_reads_nothing_outside_its_folder(tmp_path, name):
    picture(tmp_path / "private.png")
    (folder := tmp_path / "scan").mkdir()
    (folder / "secret.txt").write_bytes(picture(tmp_path / "private.png"))
    if os.name == "posix":
        (folder / "link.png").symlink_to(tmp_path / "private.png")
    (folder / "a.mtl").write_text(f"newmtl a\nmap_Kd {name.format(outside=tmp_path)}\n")
    scan = read_text(folder, "a.obj", "mtllib a.mtl\nusemtl a\n" + OBJ)
    assert scan.appearance.textures == ()
    assert "is not in the scan's folder" in scan.notes[0]


def test_a_damaged_texture_is_named_and_left_out(tmp_path):
    (tmp_path / "a.png").write_bytes(picture(tmp_path / "whole.png")[:45])
    scan = read_text(tmp_path, "a.obj", OBJ)
    assert (scan.appearance.textures, scan.notes) == ((), ("Its texture a.png is damaged, and was left out.",))


def test_range_images_leave_out_their_background_and_find_their_photograph(tmp_path):
    valid = np.ones((6, 7), bool)
    valid[0] = valid[3, 3] = False
    picture(tmp_path / "02463d563.ppm")
    (tmp_path / "a.bnt").write_bytes(bnt_bytes(valid))
    frgc = read_text(tmp_path, "02463d562.abs", abs_text(valid=valid))
    for scan in (frgc, read_scan(tmp_path / "a.bnt")):
        np.testing.assert_array_equal(scan.mesh.vertices, VERTICES[valid.ravel()])
    assert len(frgc.appearance.textures) == 1


@pytest.mark.parametrize(
    ("pattern", "mark"), [("{},{},{}", "."), ("{};{};{}", ","), ("{}\t{}\t{}", ","), ("{}, {}, {}, 0, 0, 1", ".")]
)
def test_point_clouds_in_any_spelling(tmp_path, pattern, mark):
    scan = read_text(tmp_path, "a.xyz", "X Y Z\n42\n" + lines(pattern, VERTICES).replace(".", mark))
    np.testing.assert_array_equal(scan.mesh.vertices, VERTICES)


def test_a_closed_cloud_gets_a_closed_outward_surface(tmp_path):
    points = np.random.default_rng(0).normal(size=(3000, 3))
    points *= 80 / np.linalg.norm(points, axis=1, keepdims=True)
    mesh = read_text(tmp_path, "a.xyz", lines("{} {} {}", points) + "nan nan nan\n").mesh
    volume = np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6
    assert volume == pytest.approx(4 / 3 * np.pi * 80**3, rel=0.015)


def test_a_face_given_as_points_keeps_its_shape(tmp_path, face):
    mesh = read_text(tmp_path, "a.xyz", lines("{} {} {}", face.mesh.vertices)).mesh
    centres = face.mesh.vertices[face.mesh.faces].mean(axis=1)
    assert np.percentile(SurfaceLocator(mesh).closest(centres).distances, 95) < 0.3


@settings(max_examples=20)
@given(st.floats(1e-4, 1e4), st.sampled_from([".ply", ".obj"]))
def test_written_scans_read_back(tmp_path, face, scale, suffix):
    mesh = face.mesh.select(np.arange(200))[0]
    write_scan(tmp_path / f"a{suffix}", mesh.with_vertices(mesh.vertices * scale))
    read = read_scan(tmp_path / f"a{suffix}").mesh
    np.testing.assert_allclose(read.vertices[read.faces], mesh.vertices[mesh.faces] * scale, rtol=1e-6)


def test_a_closed_format_says_to_export_obj(tmp_path):
    with pytest.raises(BadFileError, match=r"a\.tsb: this is 3dMD's own format. Export it as OBJ"):
        read_text(tmp_path, "a.tsb", "anything")


@pytest.mark.parametrize(
    ("name", "vertices", "triangles", "textures"),
    [
        ("james/james.obj", 6393, 12228, 1),
        ("facefuns/example.obj", 30204, 59697, 1),
        ("facefuns/f18.ply", 30204, 59697, 0),
        ("fran/fran_cut.vtk", 2205, 4224, 1),
        ("lee-perry-smith/Head.obj", 8844, 17684, 0),
    ],
)
def test_real_scans(shared, name, vertices, triangles, textures):
    scan = read_scan(shared / "data" / "real" / name)
    assert (len(scan.mesh.vertices), len(scan.mesh.faces)) == (vertices, triangles)
    assert len(scan.appearance.textures) == textures
