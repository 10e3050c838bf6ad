import csv

import numpy as np
import pytest
from scipy.spatial import Delaunay

from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL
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


@pytest.mark.parametrize("line", [("nose_tip", "chin"), ("chin", "nose_tip")])
@pytest.mark.parametrize("offset", [0.8, -0.9])
def test_a_lip_in_front_of_the_e_line_is_positive_however_the_scan_lies(line, offset):
    average, elsewhere = average_landmarks(), Transform(rotation(160, 40, -70), np.array([5, 300, -80]))
    tip, chin = average.positions(["nose_tip", "chin"])
    forward = np.cross(chin - tip, [1, 0, 0]) / np.linalg.norm(chin - tip)
    lip = Landmark.at((tip + chin) / 2 + offset * forward + (1.5, 0, 0))  # aside, which a profile does not show
    points = average.updated({"lip_upper_3": lip})
    moved = LandmarkSet.from_positions(MANUAL, elsewhere(points.positions(MANUAL)), Source.MANUAL)
    e_line = Measurement("m", Kind.TO_LINE, ("lip_upper_3", *line))
    assert forward[2] > 0
    assert take_reading(e_line, moved).value == pytest.approx(offset, abs=0.02)
    alone = LandmarkSet({label: moved.points[label] for label in e_line.points})
    assert take_reading(e_line, alone, frame=elsewhere.inverse()).value == pytest.approx(offset, abs=0.02)
    assert take_reading(e_line, alone).value is None


def test_a_plane_is_positive_where_its_points_run_anticlockwise():
    points = TRIANGLE.updated({"p": Landmark.at((7, 7, 3)), "d": Landmark.at((6, 0, 1))})
    values = [take_reading(Measurement("m", "to plane", each), points).value for each in ("pbac", "pbca", "pbad")]
    assert values == [2, -2, None]
