import numpy as np
import pytest
from scipy.spatial.distance import pdist

from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.derived import ALL_LABELS, complete, propose_helpers
from facelab.core.landmarks.labels import BOUNDARY, FIDUCIALS, LOWER_LIP, MANUAL, SPLIT, UPPER_LIP, mirrored
from facelab.core.landmarks.resampling import GEODESIC, GEODESIC_LAYERS, ROUTES, resample
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.simulation.face import make_face


@pytest.fixture(scope="module")
def face():
    mesh, _, landmarks = make_face(spacing=2.0)
    surface = GeodesicSurface(mesh)
    return surface, landmarks, complete(surface, landmarks)


def test_the_scheme_is_the_papers():
    assert [len(layer) for layer in GEODESIC_LAYERS] == [34, 40]
    assert len(set(ALL_LABELS)) == 105
    for routes, ends in zip(ROUTES, (FIDUCIALS, GEODESIC_LAYERS[0]), strict=True):
        assert all(route.start in ends and route.end in ends for route in routes)


def test_points_are_symmetric_apart_and_on_the_surface(face):
    surface, _, landmarks = face
    points = landmarks.require(ALL_LABELS)
    np.testing.assert_allclose(landmarks.positions(map(mirrored, ALL_LABELS)) * [-1, 1, 1], points, atol=1)
    assert pdist(landmarks.positions([*MANUAL, *GEODESIC])).min() > 2
    assert surface.locator.closest(landmarks.positions([*GEODESIC, *SPLIT])).distances.max() < 1e-6
    upper, split, lower = (landmarks.positions(row)[:, 1] for row in (UPPER_LIP, SPLIT, LOWER_LIP))
    assert (upper > split + 1).all() and (split > lower + 1).all()


def test_steps_along_a_path_are_equal(face):
    surface, _, landmarks = face
    for route in (ROUTES[0][0], ROUTES[1][0]):
        stops = landmarks.positions([route.start, *route.labels, route.end])
        steps = [surface.path(*stops[k : k + 2]).length for k in range(len(stops) - 1)]
        np.testing.assert_allclose(steps, np.mean(steps), rtol=0.005)


def test_points_go_with_the_scan_however_it_lies(face):
    surface, manual, landmarks = face
    pose = Transform(rotation(130, 40, -70), np.array([30, -900, 400.0]))
    turned = GeodesicSurface(Mesh(pose(surface.mesh.vertices), surface.mesh.faces[:, ::-1]))
    found = complete(turned, LandmarkSet.from_positions(MANUAL, pose(manual.positions(MANUAL)), Source.MANUAL))
    np.testing.assert_allclose(found.positions(ALL_LABELS), pose(landmarks.positions(ALL_LABELS)), atol=0.7)


def test_a_few_fiducials_give_what_they_can(face):
    surface, manual, _ = face
    few = LandmarkSet({label: manual.points[label] for label in ("eye_outer_right", "eye_inner_right", "mouth_right")})
    found = resample(surface, few)
    assert [len(paths) for paths in found.paths] == [2, 2]
    assert len(found.points) == 15 and all("right" in label for label in found.points)
    assert not propose_helpers(surface, few)
    assert not resample(surface, LandmarkSet()).points


def test_a_landmark_over_a_hole_is_accepted(face):
    surface, manual, landmarks = face
    mesh, centres = surface.mesh, landmarks.positions(["mouth_left", "cheek_outer_right_3"])
    apart = np.linalg.norm(mesh.vertices[mesh.faces].mean(1)[:, None] - centres, axis=2).min(1)
    holed = complete(GeodesicSurface(mesh.select(apart > 5)[0]), manual)
    assert holed.points["mouth_left"] == manual.points["mouth_left"]
    assert holed.points["cheek_outer_right_3"].source == Source.ESTIMATED
    assert holed.points["cheek_outer_right_1"].source == Source.COMPUTED
    np.testing.assert_allclose(holed.positions(GEODESIC), landmarks.positions(GEODESIC), atol=2.5)


def test_the_project_keeps_derived_points_until_an_edit(face, project, study, monkeypatch):
    surface, manual, landmarks = face
    scan = project.add_scan(ScanInfo("face"), surface.mesh).id
    dragged = Landmark.at([-70, 0, -80])
    project.save_landmarks(scan, manual.updated({BOUNDARY[0]: dragged}))
    first = study.scan(scan).all_landmarks()
    assert first.points[BOUNDARY[0]] == dragged
    np.testing.assert_allclose(first.positions(GEODESIC), landmarks.positions(GEODESIC), atol=0.01)
    study.cache.save()
    study.cache.forget()
    with monkeypatch.context() as patch:
        patch.setattr(project, "mesh", None)
        assert study.scan(scan).all_landmarks() == first
    project.save_landmarks(scan, manual.updated({"mouth_left": None}))
    assert not study.scan(scan).all_landmarks().placed("cheek_outer_left_1")
