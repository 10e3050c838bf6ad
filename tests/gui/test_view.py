import io
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from scipy.spatial import Delaunay

from facelab.core.geometry.mesh import Appearance, Mesh, area_vectors
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.simulation.face import make_face
from facelab.gui.view.display import prepare_scan
from facelab.gui.view.overlays import ScalarMap
from facelab.gui.view.painting import place_labels
from facelab.gui.view.scan_view import ScanView


@pytest.fixture
def view(application, qtbot):
    view = ScanView()
    qtbot.addWidget(view)
    view.resize(400, 300)
    with qtbot.waitExposed(view, timeout=60_000):
        view.show()
    return view


def sheet(side=2):
    """A square of 120 mm, facing the camera."""
    y, x = np.mgrid[-60 : 60 : side * 1j, -60 : 60 : side * 1j]
    return Mesh(
        np.column_stack([x.ravel(), y.ravel(), 0 * x.ravel()]),
        Delaunay(np.column_stack([x.ravel(), y.ravel()])).simplices,
    )


def png(top, bottom):
    encoded = io.BytesIO()
    Image.fromarray(np.uint8([[top] * 8] * 4 + [[bottom] * 8] * 4)).save(encoded, "PNG")
    return encoded.getvalue()


def colour_at(view, point):
    x, y = view.project(np.array([point], float))[0]
    return np.array(view.grab().toImage().pixelColor(int(x), int(y)).getRgb()[:3])


@pytest.mark.parametrize("winding", [1, -1])
def test_two_textures_are_the_right_way_up_and_follow_a_deformation(view, winding):
    flat = sheet(3)
    mesh = Mesh(flat.vertices, flat.faces[:, ::winding])
    corners = mesh.vertices[mesh.faces]
    textures = (png((255, 0, 0), (0, 255, 0)), png((0, 0, 255), (0, 0, 255)))
    on_the_right = np.int16(corners[..., 0].mean(1) > 0)
    view.set_scan(
        prepare_scan(mesh, Appearance(None, corners[..., :2] / 120 + 0.5, on_the_right, textures), Transform())
    )
    for point, channel in (((-30, 30, 0), 0), ((-30, -30, 0), 1), ((30, 30, 0), 2)):
        assert colour_at(view, point)[channel] > 200 > 3 * np.delete(colour_at(view, point), channel).max()
    view.move_vertices(mesh.vertices + np.array([60, 0, 0]))
    assert colour_at(view, (30, 30, 0)).argmax() == 0


def test_scalars_colour_the_scan_and_its_preview_alike(view, qtbot):
    mesh = sheet(210)
    display = prepare_scan(mesh, frame=Transform())
    assert len(display.preview.faces) < len(mesh.faces) * 0.7
    view.set_scan(display)
    view.set_scalars(ScalarMap(mesh.vertices[:, 0], (-40, 40), colours="coolwarm"))
    assert (colour_at(view, (-50, 0, 0)).argmax(), colour_at(view, (50, 0, 0)).argmax()) == (2, 0)


def test_no_triangle_of_a_preview_faces_into_the_head():
    mesh = make_face(spacing=1)[0]
    preview = prepare_scan(mesh).preview
    corners = preview.source[preview.faces]
    outward = np.sum(area_vectors(mesh.vertices, corners) * mesh.vertex_normals[corners].sum(1), axis=1)
    assert outward.min() > -1e-5


@pytest.mark.parametrize("orthographic", [False, True])
def test_a_turned_scan_opens_facing_the_viewer_and_picks_match_the_picture(view, orthographic):
    mesh, appearance, landmarks = make_face(spacing=3)
    pose = Transform(rotation(100, 40, -150), np.array([500, -900, 70]))
    view.set_scan(prepare_scan(mesh.with_vertices(pose(mesh.vertices)), appearance, pose.inverse()))
    view.set_orthographic(orthographic)
    points = pose(landmarks.positions(["eye_outer_right", "eye_outer_left", "chin"]))
    right, left, chin = view.project(points)
    assert right[0] < chin[0] < left[0]
    assert chin[1] > right[1] == pytest.approx(left[1], abs=1)
    for point, pixel in zip(points, (right, left, chin), strict=True):
        np.testing.assert_allclose(view.pick(QPointF(*pixel)), point, atol=0.01)
    assert view.pick(QPointF(2, 2)) is None
    view.look_from("right")
    assert view.shows(points[:2]).tolist() == [True, False]


def test_linked_views_turn_together_and_a_turn_is_not_a_click(view, qtbot):
    other = ScanView()
    qtbot.addWidget(other)
    view.set_scan(prepare_scan(sheet(), frame=Transform()))
    view.link(other)
    with qtbot.assertNotEmitted(view.clicked):
        QTest.mousePress(view, Qt.MouseButton.LeftButton, pos=QPoint(200, 150))
        QTest.mouseMove(view, QPoint(260, 150))
        QTest.mouseRelease(view, Qt.MouseButton.LeftButton, pos=QPoint(260, 150))
    assert other.camera is view.camera
    assert view.project(np.array([[0.0, 0, 50]]))[0, 0] > 230


def test_curvature_of_a_dome_is_one_over_its_radius_whatever_the_winding():
    flat = sheet(61)
    dome = np.column_stack([flat.vertices[:, :2], np.sqrt(100**2 - (flat.vertices**2).sum(1))])
    for faces in (flat.faces, flat.faces[:, ::-1]):
        assert np.median(prepare_scan(Mesh(dome, faces)).relief.curvature) == pytest.approx(0.01, rel=0.05)


def test_labels_cover_no_marker_and_no_other_label():
    anchors = np.random.default_rng(0).normal(300, 30, (20, 2))
    dots = np.hstack([anchors - 5, anchors + 5])
    boxes = place_labels(anchors, np.full((20, 2), (80, 16)), dots, (600, 600))
    boxes = boxes[np.isfinite(boxes[:, 0])]
    assert len(boxes) > 12
    for index, box in enumerate(boxes):
        others = np.vstack([dots, np.delete(boxes, index, axis=0)])
        assert not ((box[:2] < others[:, 2:]) & (box[2:] > others[:, :2])).all(axis=1).any()


# Finds a painted spot in the screen's own pixels, clicks it, and prints where the view took the click to be.
SCALED = """
import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from facelab.core.geometry.mesh import Appearance, Mesh, area_vectors
from facelab.core.geometry.transform import Transform
from facelab.gui.view.display import prepare_scan
from facelab.gui.view.scan_view import ScanView
application = QApplication([])
view = ScanView()
spot = Mesh(np.array([[47, 33, 0], [53, 33, 0], [50, 39, 0]]), np.array([[0, 1, 2]]))
view.set_scan(prepare_scan(spot, Appearance(np.full((3, 3), (255, 0, 0), np.uint8)), Transform()))
view.resize(501, 401)
view.show()
assert QTest.qWaitForWindowExposed(view, 60_000)
image, ratio = view.grab().toImage(), view.devicePixelRatioF()
green = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)[..., 1]
y, x = (np.argwhere(green < 10).mean(axis=0) + 0.5) / ratio
view.clicked.connect(lambda position: print(ratio, *view.pick(position)))
QTest.mouseClick(view, Qt.MouseButton.LeftButton, pos=QPoint(round(x), round(y)))
"""


@pytest.mark.parametrize("scale", [1.5, 2])
def test_a_click_lands_on_what_is_drawn_under_it_at_any_display_scale(scale):
    environment = os.environ | {"QT_SCALE_FACTOR": str(scale)}
    ran = subprocess.run([sys.executable, "-c", SCALED], env=environment, capture_output=True, text=True, check=True)
    np.testing.assert_allclose([float(each) for each in ran.stdout.split()], [scale, 50, 35, 0], atol=0.4)


def test_a_babys_face_fills_the_view_as_an_adults_does(view):
    mesh, _, marks = make_face(spacing=6)
    corners = marks.positions(["eye_outer_right", "chin"])
    view.set_scan(prepare_scan(mesh, frame=Transform()))
    adult = view.project(corners)
    view.set_scan(replace(prepare_scan(mesh.with_vertices(0.6 * mesh.vertices), frame=Transform()), view_scale=0.6))
    assert view.project(0.6 * corners) == pytest.approx(adult, abs=2)
    view.look_from("front")
    assert view.project(0.6 * corners) == pytest.approx(adult, abs=2)
