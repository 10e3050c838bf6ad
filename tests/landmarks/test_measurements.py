import csv

import numpy as np
import pytest
from scipy.spatial import Delaunay

from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.measurements import Kind, Measurement, take_reading
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.simulation.face import make_face

TRIANGLE = LandmarkSet.from_positions("abc", np.array([[3, 0, 1], [0, 0, 1], [0, 4, 1]]), Source.MANUAL)


@pytest.mark.parametrize(
    ("kind", "points", "value"), [("distance", "ac", 5), ("angle", "abc", 90), ("to line", "bac", 2.4)]
)
def test_readings_of_a_right_triangle(kind, points, value):
    reading = take_reading(Measurement("m", kind, points), TRIANGLE)
    assert (reading.value, reading.note) == (pytest.approx(value), "")


def test_a_reading_says_what_it_lacks_or_rests_on():
    angle = Measurement("m", Kind.ANGLE, "abc")
    for point, has_value, note in [
        (Landmark(None), False, "needs a"),
        (TRIANGLE.points["b"], False, "has two points in one place"),
        (Landmark.at((1, 1, 1), Source.DETECTED), True, "uses an unreviewed point"),
        (Landmark.at((1, 1, 1), Source.ESTIMATED), True, "uses an estimated point"),
    ]:
        reading = take_reading(angle, TRIANGLE.updated({"a": point}))
        assert (reading.value is not None, reading.note) == (has_value, note)


def test_an_arc_of_a_cylinder_has_its_length_and_a_hole_on_the_way_is_marked():
    heights, angles = np.meshgrid(np.linspace(-30, 30, 31), np.linspace(-1.2, 1.2, 61), indexing="ij")
    vertices = np.stack([50 * np.sin(angles), heights, 50 * np.cos(angles)], axis=-1).reshape(-1, 3)
    whole = Mesh(vertices, Delaunay(np.column_stack([angles.ravel(), heights.ravel()])).simplices)
    holed = whole.select(np.linalg.norm(vertices[whole.faces].mean(1) - (0, 0, 50), axis=1) > 5)[0]
    ends = LandmarkSet.from_positions("ab", vertices.reshape(31, 61, 3)[15, [5, 55]], Source.MANUAL)
    for mesh, note in ((whole, ""), (holed, "crosses a filled hole")):
        reading = take_reading(Measurement("arc", Kind.SURFACE, "ab"), ends, GeodesicSurface(mesh))
        assert (reading.value, reading.note) == (pytest.approx(100, rel=0.005), note)


def test_the_table_has_every_scan_in_millimetres_with_its_attributes(project, cli, tmp_path):
    mesh, _, landmarks = make_face(spacing=3)
    in_metres = ScanInfo("a", "=1+1", attributes={"age": "31"}, units="m", mm_per_unit=1000)
    project.save_landmarks(project.add_scan(in_metres, mesh.with_vertices(mesh.vertices / 1000)).id, landmarks)
    project.add_scan(ScanInfo("untouched"), mesh)
    project.close()

    added = ("--add", "Long=distance:nasion, chin", "--add", "Gape=to-line:split_3,mouth_right,mouth_left")
    assert cli("measure", project.path, tmp_path / "m.csv", *added).code == 0
    first, second = csv.DictReader((tmp_path / "m.csv").read_text("utf-8-sig").splitlines())
    nasion, chin = landmarks.positions(["nasion", "chin"])
    assert float(first["Long (mm)"]) == pytest.approx(np.linalg.norm(nasion - chin), abs=0.001)
    assert float(first["Gape (mm)"]) > 0
    assert float(first["Nose bridge along the skin (mm)"]) > float(first["Nose bridge length (mm)"])
    assert (first["age"], second["Long (mm)"]) == ("31", "")
    assert not first["subject"].startswith("=")

    assert "Long" not in cli("measure", project.path, "--remove", "Long").out
    refused = cli("measure", project.path, "--add", "X=distance:nasion,chn")
    assert refused.code == 1
    assert "'chn'" in refused.err
