import csv

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from facelab.core.detection.propose import propose_landmarks
from facelab.core.detection.search import find_face, find_faces
from facelab.core.errors import NoFaceError
from facelab.core.formats.scans import read_scan
from facelab.core.formats.units import units_from_face
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.frame import average_landmarks, face_frame
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.simulation.face import make_face
from facelab.core.simulation.families import ICT
from facelab.core.simulation.scanner import head_pose, range_scan
from facelab.core.simulation.scenes import scan_head, skull_scan
from facelab.core.simulation.shapes import joined, lump, sheet


def anywhere(seed, scale=1.0):
    rng = np.random.default_rng(seed)
    return Transform(Rotation.from_quat(rng.normal(size=4)).as_matrix(), scale * rng.normal(0, 500, 3), scale)


def landmarks_of(mesh):
    found = find_face(mesh, millimetres=False)
    return LandmarkSet(propose_landmarks(mesh, found, LandmarkSet())).positions(MANUAL)


def frame_error(found, points):
    """How far from the average face's the frame puts the stable landmarks."""
    return np.linalg.norm(found.frame(points) - average_landmarks().positions(STABLE), axis=1).mean()


@pytest.mark.parametrize(("seed", "scale"), [(1, 1), (2, 0.001), (3, 0.1), (4, 1 / 25.4), (5, 7300)])
def test_any_pose_units_and_winding(seed, scale):
    mesh, _, marks = make_face(seed, spacing=3)
    move = anywhere(seed, scale)
    found = find_face(Mesh(move(mesh.vertices), mesh.faces[:, :: (-1) ** seed]), millimetres=False)
    assert found.scale * scale == pytest.approx(1, rel=0.15)
    assert frame_error(found, move(marks.positions(STABLE))) < 5


@pytest.mark.parametrize("yaw", [-60, -45, 45, 60])
def test_a_range_scan_from_the_side(yaw):
    mesh, _, marks = make_face(6, "smile", spacing=3)
    pose = head_pose(yaw, 8)
    found = find_face(range_scan(mesh, pose=pose)[0], millimetres=True)
    points = marks.positions(STABLE)
    assert np.abs(found.frame(pose(points)) / found.scale - face_frame(marks)(points)).max() < 3


def test_a_childs_face_in_millimetres_keeps_its_size():
    mesh, _, marks = make_face(7, spacing=3)
    move = anywhere(7, 0.68)
    small = mesh.with_vertices(move(mesh.vertices))
    proposed = LandmarkSet(propose_landmarks(small, find_face(small, millimetres=True), LandmarkSet()))
    assert np.linalg.norm(proposed.positions(MANUAL) - move(marks.positions(MANUAL)), axis=1).mean() < 1.5


def test_a_face_above_a_torso_beside_a_floor_and_a_far_fragment():
    rng = np.random.default_rng(0)
    mesh, _, marks = make_face(8, spacing=3)
    floor = Mesh(np.array([[-9e3, -700, -9e3], [9e3, -700, -9e3], [0, -700, 9e3]]), np.array([[0, 1, 2]]))
    torso, fragment = lump(rng, (0, -380, -120), (220, 270, 120), 6, 60), lump(rng, (4e7, 0, 0), (9, 9, 9), 1, 5)
    found = find_face(joined([mesh, torso, floor, fragment]), millimetres=False)
    assert frame_error(found, marks.positions(STABLE)) < 5


@pytest.mark.parametrize(
    "mesh",
    [
        lump(np.random.default_rng(0), (0, 0, 0), (90, 90, 90), 0),
        lump(np.random.default_rng(1), (0, 0, 0), (75, 110, 95), 7, 50),
        Mesh(np.eye(3) * 200, np.array([[0, 1, 2]])),
        Mesh(np.zeros((3, 3)), np.array([[0, 1, 2]])),
        Mesh(np.zeros((0, 3)), np.zeros((0, 3))),
    ],
    ids=["sphere", "potato", "triangle", "point", "nothing"],
)
def test_no_face(mesh):
    with pytest.raises(NoFaceError, match="No face found"):
        find_face(mesh, millimetres=True)


def test_a_face_in_other_units_than_stated_is_refused():
    mesh = make_face(spacing=3)[0]
    for scale in (0.001, 0.1, 1000):
        with pytest.raises(NoFaceError, match="units"):
            find_face(mesh.with_vertices(mesh.vertices * scale), millimetres=True)


def test_the_refusal_names_the_cause():
    potato = lump(np.random.default_rng(1), (0, 0, 0), (75, 110, 95), 0, 50)
    with pytest.raises(NoFaceError, match="turned away") as refusal:
        find_face(potato, millimetres=True)
    assert "units" not in str(refusal.value)
    with pytest.raises(NoFaceError, match="only 1 triangles"):
        find_face(Mesh(np.eye(3) * 200, np.array([[0, 1, 2]])), millimetres=True)


@pytest.mark.parametrize(
    ("sensor", "options"),
    [
        ("depth-camera", {"yaw": 10, "dressed": True, "beard": True}),
        ("depth-camera", {"yaw": -50, "dressed": True}),
        ("stereo", {"cropped": True}),
        ("structured-light", {"dressed": True}),
        ("stripes", {"yaw": 20}),
        *(("laser", {"cover": cover}) for cover in ("hand", "mask", "glasses", "hair")),
    ],
)
def test_poor_sensors_and_covered_faces(head, sensor, options):
    scan = scan_head(head, np.random.default_rng(3), sensor, **options)
    (found,) = find_faces(scan.mesh, millimetres=False)
    assert np.linalg.norm(found.landmarks - scan.landmarks, axis=1)[: len(STABLE)].mean() < 5
    assert units_from_face(found.scale, found.apparent_size) == ("mm", 1)


def test_a_face_before_a_wall_of_many_square_metres(head):
    rng = np.random.default_rng(0)
    scan = scan_head(head, rng, "depth-camera", dressed=True)
    x, y = np.meshgrid(np.arange(-1800, 1800, 12.0), np.arange(-1200, 1200, 12.0))
    wall = sheet(np.dstack([x, y, rng.normal(-2000, 4, x.shape)]))
    found = find_face(joined([wall, scan.mesh]), millimetres=True)
    assert np.linalg.norm(found.landmarks - scan.landmarks, axis=1).mean() < 5


def test_two_faces_are_both_found():
    one, other = (make_face(seed, spacing=3)[0] for seed in (1, 2))
    beside = head_pose(-25, 0, 30)(other.vertices) + np.array([260, 30, -40])
    faces = find_faces(joined([one, other.with_vertices(beside)]), millimetres=False)
    assert sorted(round(face.landmarks[5, 0] / 220) for face in faces) == [0, 1]


@pytest.mark.parametrize(
    ("scale", "apparent_size", "expected"),
    [
        (1.02, 1.0, ("mm", 1)),
        (1.9, 0.6, ("mm", 1)),  # a newborn
        (1.7, 1.0, ("mm", 1)),  # a baby whose proportions were misread
        (21.0, 0.58, ("cm", 10)),  # a baby in cm could also be a very large adult in inches
        (21.0, 1.05, ("in", 25.4)),
        (0.74, 1.3, ("mm", 1)),  # a giant
        (0.74, 1.0, ("arbitrary", 0.74)),
        (2.5, 1.0, ("arbitrary", 2.5)),
        (200.0, 0.6, ("arbitrary", 120)),
    ],
)
def test_units_follow_the_size_that_proportions_suggest(scale, apparent_size, expected):
    assert units_from_face(scale, apparent_size) == expected


def test_a_skull_is_no_face(shared):
    skull = skull_scan(ICT.load(shared / "data/ict_face_model.npz"), np.random.default_rng(0))
    with pytest.raises(NoFaceError):
        find_face(skull, millimetres=True)


def test_the_back_of_a_real_head_is_no_face(shared):
    head = read_scan(shared / "data/real/lee-perry-smith/Head.obj").mesh
    depth = find_face(head, millimetres=False).frame(head.vertices)[:, 2]
    with pytest.raises(NoFaceError):
        find_face(head.select(depth[head.faces[:, 0]] < -75)[0], millimetres=False)


def test_james_agrees_with_his_published_landmarks(shared):
    folder = shared / "data/real/james"
    rows = [row for row in csv.DictReader((folder / "james.csv").read_text().splitlines()) if row["label"] != "nasion"]
    mesh, move = read_scan(folder / "james.obj").mesh, anywhere(9, 0.03)
    found = move.inverse()(landmarks_of(mesh.with_vertices(move(mesh.vertices))))
    errors = [np.linalg.norm(found[MANUAL.index(row["label"])] - [float(row[a]) for a in "xyz"]) for row in rows]
    assert np.mean(errors) < 3.5


@pytest.mark.parametrize("name", ["lee-perry-smith/Head.obj", "fran/fran_cut.vtk", "facefuns/example.obj"])
def test_a_real_scan_gives_the_same_landmarks_however_it_lies(shared, name):
    mesh, move = read_scan(shared / "data/real" / name).mesh, anywhere(10, 42)
    plain, moved = landmarks_of(mesh), landmarks_of(Mesh(move(mesh.vertices), mesh.faces[:, ::-1]))
    eye_span = np.linalg.norm(plain[0] - plain[3])
    assert np.abs(move.inverse()(moved) - plain).max() < 0.01 * eye_span


def test_landmarks_fall_near_one_vertex_on_faces_of_one_topology(shared):
    meshes = [read_scan(path).mesh for path in sorted((shared / "data/real/facefuns").glob("*.ply"))]
    nearest = [np.linalg.norm(mesh.vertices - landmarks_of(mesh)[:, None], axis=2).argmin(1) for mesh in meshes]
    on_first = meshes[0].vertices[np.array(nearest)]
    assert np.linalg.norm(on_first - on_first.mean(0), axis=2).mean() < 1.5
