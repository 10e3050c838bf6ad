"""Scans as other programs write them: header variants, bad numbers, code pages and Slicer's tag."""

import gzip
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facelab.core.formats.meshes.numbers import parse_numbers
from facelab.core.formats.meshes.raw import RawScan
from facelab.core.formats.meshes.welding import welded
from facelab.core.formats.reading import NOT_A_NUMBER
from facelab.core.formats.scans import read_scan
from tests.files.samples import (
    COLOURS,
    FACES,
    OBJ,
    UV,
    VERTICES,
    VRML,
    abs_text,
    is_the_sample,
    lines,
    picture,
    read_text,
)

SPELLINGS = ["nan", "-nan", "NaN", "NAN", "nan(ind)", "-nan(ind)", "nan(0x7fc00000)", "NaNQ", "1.#QNAN", "-1.#IND00"]
SPELLINGS += ["1.#INF", "1.#SNAN0", "-1.#IND00e+000", "inf", "-Infinity", "NA", "∞", "*******"]
COUNTS = f"{len(VERTICES)} {len(FACES)}"
TRIANGLES = lines("3 {} {} {}", FACES)
PLY = (
    f"ply\nformat ascii 1.0\nelement vertex {len(VERTICES)}\nproperty float x\nproperty float y\nproperty float z\n"
    f"element face {len(FACES)}\nproperty list uchar int vertex_indices\nend_header\n"
)
LAYOUTS = {
    "obj": lambda rows: lines("v {} {} {}", rows) + lines("f {} {} {}", FACES + 1),
    "ply": lambda rows: PLY + lines("{} {} {}", rows) + TRIANGLES,
    "off": lambda rows: f"OFF\n{COUNTS} 0\n" + lines("{} {} {}", rows) + TRIANGLES,
    "xyz": lambda rows: lines("{},{},{}", rows),
    "stl": lambda rows: "solid\n" + lines("vertex {} {} {}", rows[FACES.ravel()]) + "endsolid\n",
    "vtk": lambda rows: (
        f"# vtk DataFile Version 3.0\n\nASCII\nDATASET POLYDATA\nPOINTS {len(rows)} float\n{lines('{} {} {}', rows)}"
        f"POLYGONS {len(FACES)} {4 * len(FACES)}\n{TRIANGLES}"
    ),
    "wrl": lambda rows: (
        "#VRML V2.0 utf8\nShape { geometry IndexedFaceSet { coord Coordinate { point [\n"
        f"{lines('{} {} {},', rows)}] }} coordIndex [ {lines('{} {} {} -1', FACES)} ] }} }}"
    ),
}


@pytest.mark.parametrize("word", SPELLINGS)
def test_both_parsers_know_each_spelling_of_nan(word):
    assert re.fullmatch(NOT_A_NUMBER, word, re.IGNORECASE)
    np.testing.assert_array_equal(parse_numbers(f"1 {word} 2.5D+01 # 3".encode()), [1, np.nan, 25])


@pytest.mark.parametrize("suffix", LAYOUTS)
@settings(max_examples=25)
@given(st.sampled_from([*SPELLINGS, "3.4028235e+38"]), st.sampled_from([0, 17, 41]), st.integers(0, 2))
def test_a_bad_coordinate_costs_its_vertex(tmp_path, suffix, word, vertex, axis):
    rows = VERTICES.astype(object)
    rows[vertex, axis] = word
    scan = read_text(tmp_path, f"a.{suffix}", LAYOUTS[suffix](rows))
    assert sorted(map(tuple, scan.mesh.vertices)) == sorted(map(tuple, np.delete(VERTICES, vertex, axis=0)))
    count = np.count_nonzero(vertex == FACES) if suffix == "stl" else 1  # STL has a vertex for each corner
    assert scan.notes[0] == f"Vertices left out because a coordinate is not a number: {count}."


@pytest.mark.parametrize("suffix", ["obj", "xyz"])
def test_a_bad_colour_costs_only_itself(tmp_path, suffix):
    rows = np.hstack([VERTICES, COLOURS]).astype(object)
    rows[5, 4] = "-1.#IND"
    text = lines("v {} {} {} {} {} {}", rows) + lines("f {} {} {}", FACES + 1)
    scan = read_text(tmp_path, f"a.{suffix}", text if suffix == "obj" else lines("{} {} {} {} {} {}", rows))
    np.testing.assert_array_equal(np.delete(scan.appearance.vertex_colours, 5, 0), np.delete(COLOURS, 5, 0))
    assert "Vertex colours left out because they are not numbers: 1." in scan.notes


def test_a_bad_texture_coordinate_leaves_its_triangles_plain(tmp_path):
    picture(tmp_path / "a.png")
    scan = read_text(tmp_path, "a.obj", OBJ.replace("vt 0.0 1.0", "vt nan(ind) 1.0") + "vn 1.#QNAN 0 0\n")
    assert is_the_sample(scan.mesh)
    assert scan.appearance.face_texture.tolist() == [-1, -1] + [0] * 58
    assert scan.notes == ("Triangles left plain because a texture coordinate is not a number: 2.",)


@settings(max_examples=30)
@given(st.integers(0, 2**32))
def test_welding_keeps_the_first_vertex_at_each_position_and_every_whole_triangle(seed):
    rng = np.random.default_rng(seed)
    vertices, faces = rng.choice([-1.0, -0.0, 0.0, 1.0], (40, 3)), rng.integers(40, size=(30, 3))
    mesh, _ = welded(RawScan(vertices, faces), [])
    whole = [face for face in vertices[faces].tolist() if len(set(map(tuple, face))) == 3]
    assert mesh.vertices[mesh.faces].tolist() == whole
    in_order = dict.fromkeys(map(tuple, vertices[np.unique(faces)]))
    assert list(map(tuple, mesh.vertices)) == [each for each in in_order if any(list(each) in face for face in whole)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("{} 0", "{} {} {}"),
        ("# made by hand\n\nOFF{} 0", "{} {} {}"),
        ("nOFF\n3\n{} 0", "{} {} {}"),
        ("4OFF\n{} 0", "{} {} {} 1"),
        ("COFF\n{}", "{} {} {} {} {} {} 255"),
        ("CNOFF\n{} 0", "{} {} {} 0 0 1 {} {} {} 255"),
        ("NCOFF\n# counts\n{} 0", "{} {} {} 0 0 1 {} {} {} 255"),
        ("STCNOFF {} 0", "{} {} {} 0 0 1 {} {} {} 255 {} {}"),
    ],
)
def test_off_headers(tmp_path, header, row):
    picture(tmp_path / "a.png")
    body = lines(row, np.hstack([VERTICES, COLOURS, UV])) + TRIANGLES
    scan = read_text(tmp_path, "a.off", f"{header.format(COUNTS)}\n{body}")
    assert is_the_sample(scan.mesh)
    np.testing.assert_equal(scan.appearance.vertex_colours, COLOURS if "C" in header else None)
    np.testing.assert_equal(scan.appearance.corner_uv, UV[FACES] if "ST" in header else None)


@pytest.mark.parametrize(
    ("old", "new", "extra"),
    [
        ("\n", "\r\r\n", ""),
        ("ply\n", "\nPLY\n", ""),
        ("1.0\n", "1.0\ncomment ends at end_header\nobj_info Müller\n", ""),
        ("float z\n", "float z\nproperty float scalar Scalar field\nproperty float x\n", " 7 8"),
        ("end_header", "element edge 0\nproperty int vertex1\nEND_HEADER ", ""),
    ],
)
def test_ply_headers(tmp_path, old, new, extra):
    text = PLY.replace(old, new) + lines("{} {} {}" + extra, VERTICES) + TRIANGLES
    assert is_the_sample(read_text(tmp_path, "a.ply", text, "cp1252").mesh)


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("", "{0:.0f} {1} {2} {3} {4:.0f} {5:.0f} {6:.0f}"),
        ('"","V1","V2","V3","V4","V5","V6"\n', '"{0:.0f}",{1},{2},{3},{4:.0f},{5:.0f},{6:.0f}'),
        (",0,1,2,3,4,5\n", "{0:.0f},{1},{2},{3},{4:.0f},{5:.0f},{6:.0f}\n,,,,,,"),
        ("//R G B Z (mm) Y (mm) X (mm)\n", "{4:.0f} {5:.0f} {6:.0f} {3} {2} {1}"),
        ("", "3 {0:.0f} {1} {2} {3} {4:.0f} {5:.0f} {6:.0f}"),
    ],
    ids=["index", "R", "pandas", "named", "row and column"],
)
def test_a_clouds_columns(tmp_path, heading, row):
    table = np.column_stack([np.arange(1, len(VERTICES) + 1), VERTICES, COLOURS])
    scan = read_text(tmp_path, "a.xyz", heading + lines(row, table))
    np.testing.assert_array_equal(scan.mesh.vertices, VERTICES)
    np.testing.assert_array_equal(scan.appearance.vertex_colours, COLOURS)


@pytest.mark.parametrize(("name", "encoding"), [("Müller", "cp1252"), ("Čeněk", "cp1250"), ("Иван", "cp1251")])
def test_a_texture_named_in_a_windows_code_page_is_found(tmp_path, name, encoding):
    image = picture(tmp_path / f"{name} skin.png")
    (tmp_path / f"{name}.obj.mtl").write_text(f"newmtl {name}\nmap_Kd {name} skin.png\n", encoding)
    obj = read_text(tmp_path, "a.obj", f"mtllib {name}.obj.mtl\nusemtl {name}\n{OBJ}", encoding)
    vrml = read_text(tmp_path, "a.wrl", VRML.replace("skin.png", f"{name} skin.png"), encoding)
    for scan in (obj, vrml):
        assert scan.appearance.textures == (image,)
        assert "was read as Windows-1252" in scan.notes[0]


def test_a_scan_saved_as_utf_16(tmp_path):
    scan = read_text(tmp_path, "a.obj", OBJ, "utf-16")
    assert is_the_sample(scan.mesh)
    assert "UTF-16" in scan.notes[0]


def test_vrml_shows_one_level_and_one_choice(tmp_path):
    header, shape = VRML.split("\n", 1)
    other = shape.replace("0 0 -900", "0 0 0")
    chosen = f"Switch {{ whichChoice 1 choice [ {other} {shape} ] }}"
    text = f"{header}\nSwitch {{ choice [ {other} ] }} LOD {{ level [ {chosen} {other} ] }}"
    assert is_the_sample(read_text(tmp_path, "a.wrl", text).mesh)


def test_frgcs_photograph_may_be_zipped(tmp_path):
    (tmp_path / "02463d563.ppm.gz").write_bytes(gzip.compress(picture(tmp_path / "other.ppm")))
    assert len(read_text(tmp_path, "02463d562.abs", abs_text()).appearance.textures) == 1


@pytest.mark.parametrize(("suffix", "mode"), [("vtp", 0), ("vtp", 1), ("vtp", 2), ("vtk", 1), ("vtk", 2)])
def test_slicers_space_in_field_data(tmp_path, suffix, mode):
    import pyvista
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    surface = pyvista.PolyData.from_regular_faces(VERTICES, FACES)
    surface.field_data["SPACE"] = ["RAS"]
    writer = vtkXMLPolyDataWriter(data_mode=mode) if suffix == "vtp" else vtkPolyDataWriter(file_type=mode)
    writer.SetInputData(surface)
    writer.SetFileName(str(path := tmp_path / f"a.{suffix}"))
    writer.Write()
    scan = read_scan(path)
    assert (scan.space, is_the_sample(scan.mesh)) == ("RAS", True)
