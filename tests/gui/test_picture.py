import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest

from facelab.core.geometry.mesh import Appearance
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.abbreviations import abbreviation
from facelab.core.landmarks.schemes import built_in_scheme
from facelab.core.project.store import Project
from facelab.gui.view.display import prepare_scan
from facelab.gui.view.overlays import Cloud, Markers, ScalarMap
from facelab.gui.view.picture import Background, Labels, Picture, PictureOptions
from facelab.gui.view.saving import PictureDialog
from tests.expression.people import add_face
from tests.gui.driving import answer_file_dialog, click, on_dialog, settle
from tests.gui.test_view import sheet, view  # noqa: F401


@pytest.fixture
def red(view):  # noqa: F811
    view.set_scan(prepare_scan(sheet(), Appearance(np.full((4, 3), (255, 0, 0), np.uint8)), Transform()))
    return view


def pixels(view, **options):  # noqa: F811
    image = Picture([view], PictureOptions(**options), built_in_scheme()).render()
    image = image.convertedTo(QImage.Format.Format_RGBA8888)
    return np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4).astype(int)


def test_a_picture_larger_than_a_tile_has_everything_where_the_view_has_it(red):
    red.set_overlay("dot", Markers(np.array([[40.0, -40, 0]]), "#00ff00"))
    picture = pixels(red, width=1600, background=Background.CLEAR)
    assert picture.shape[:2] == (1200, 1600)
    places = 4 * red.project(np.array([[58.0, -58, 0], [62, -58, 0], [40, -40, 0]]))
    inside, outside, dot = (picture[int(y), int(x)] for x, y in places)
    assert (inside[1] < 20, inside[3], outside[3], dot.tolist()) == (True, 255, 0, [0, 255, 0, 255])


def test_a_cloud_covers_the_same_share_at_any_size(red):
    red.set_overlay("region", Cloud(sheet(12).vertices / 2 + [0, 0, 1], "#0000ff"))
    small, large = (1 - pixels(red, width=width)[..., 0].mean() / 255 for width in (400, 1200))
    assert large == pytest.approx(small, rel=0.15)


def test_the_scale_bar_is_true_and_no_name_is_burnt_in(red):
    plain = pixels(red, width=800, scale_bar=True)
    side = ((plain[300, :, 1] < 50) & (plain[300, :, 0] > 200)).sum()
    assert (plain[624, 24:, 0] > 50).argmax() == pytest.approx(side * 50 / 120, abs=2)
    red.set_caption("Jane Doe")
    assert (pixels(red, width=800, scale_bar=True) == plain).all()
    assert (pixels(red, width=800, scale_bar=True, titles=True) != plain).any()


def test_standard_views_share_one_colour_bar_under_them(red):
    red.set_scalars(ScalarMap(np.arange(4.0), (0, 3), "mm"))
    bare, barred = (pixels(red, width=510, viewpoints=("front", "right"), colour_bar=bar) for bar in (False, True))
    assert (barred[: len(bare)] == bare).all() and (barred[len(bare) :] < 255).any()
    assert (bare[:, :255, :3] < 255).mean() > 10 * (bare[:, 255:, :3] < 255).mean()  # the sheet is seen edge on


def test_points_outside_the_scheme_are_left_out_unless_wanted(red):
    plain = pixels(red, width=400)
    red.set_overlay("points", Markers(np.zeros((1, 3)), landmarks=["boundary_1"]))
    assert (pixels(red, width=400) == plain).all() and (pixels(red, width=400, aids=True) != plain).any()
    red.set_overlay("points", Markers(np.zeros((1, 3)), landmarks=["eye_outer_left"]))
    kinds = (Labels.NONE, Labels.NUMBERS, Labels.ABBREVIATIONS, Labels.NAMES)
    inked = [(pixels(red, width=400, labels=labels) != plain).sum() for labels in kinds]
    assert inked == sorted(set(inked)) and abbreviation("eye_outer_left") == "ex L"


def test_the_shortcut_saves_whatever_view_is_on_show(window, tmp_path):
    with Project.open(tmp_path / "project.h5", create=True) as project:
        add_face(project, 1)
    window.open_project(tmp_path / "project.h5")
    settle(window)

    def fill(dialog):
        for field, text in ((dialog.dpi, "254"), (dialog.millimetres, "90")):
            field.selectAll()
            QTest.keyClicks(field, text)
        QTest.mouseClick(dialog.viewpoints["left"], Qt.MouseButton.LeftButton, pos=QPoint(8, 8))
        answer_file_dialog(tmp_path / "face.tif")
        click(dialog, "Save…")

    on_dialog(PictureDialog, fill)
    QTest.keyClick(window, Qt.Key.Key_P, Qt.KeyboardModifier.ControlModifier)
    settle(window)
    with Image.open(tmp_path / "face.tif") as saved:
        assert (saved.width, round(saved.info["dpi"][0])) == (900, 254)
