from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from facelab.core.expression.blend import Blend, Mixer
from facelab.core.expression.detail import mean_fit
from facelab.core.expression.folds import strain, unfolded
from facelab.core.expression.learning import split_motion
from facelab.core.expression.library import average_face, built_in_library, library_detail
from facelab.core.expression.lids import probes
from facelab.core.expression.synthesis import Synthesizer
from facelab.core.expression.teeth import dentition
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.rendering import Pixels, encoded
from facelab.core.geometry.transform import Transform, fit_rigid, rotation
from facelab.core.landmarks.derived import ALL_LABELS, complete
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.simulation.shapes import sheet
from facelab.core.template.model import face_template

TEMPLATE = face_template()


def average(appearance=None):
    return Synthesizer(TEMPLATE.mesh, appearance or Appearance(), average_face(), mean_fit())


def movement(synthesizer, expression, **sliders):
    return Mixer(built_in_library(), synthesizer.target, library_detail).movement(Blend(expression, **sliders))


def test_the_detail_carries_what_the_splines_leave():
    synthesizer, units = average(), TEMPLATE.units
    shifts = units["noseSneer_L"] + units["cheekPuff_R"] + units["browDown_R"]
    motion, detail = split_motion(synthesizer.target, mean_fit(), shifts)
    skin = TEMPLATE.regions["face"] & ~TEMPLATE.regions["lips"] & ~TEMPLATE.regions["eyes"]
    moved = (synthesizer.skin(TEMPLATE.mean).moved(motion, each) for each in (None, detail))
    without, added = (np.linalg.norm(each - TEMPLATE.mean - shifts, axis=1)[skin].mean() for each in moved)
    assert added < 0.5 * without


def test_the_detail_turns_and_shrinks_with_the_face():
    child, first = Transform(rotation(100, -35, 60), np.array([40, 300, -1100.0]), 0.7), average()
    landmarks = LandmarkSet.from_positions(ALL_LABELS, child(average_face().positions(ALL_LABELS)), Source.MANUAL)
    fit = replace(mean_fit(), vertices=child(TEMPLATE.mean), pose=child)
    added = []
    for each in (first, Synthesizer(fit.mesh, Appearance(), landmarks, fit)):
        motion, detail = movement(each, "smile")
        added.append((each.vertices(motion, detail) - each.vertices(motion))[: len(TEMPLATE.mean)])
    assert np.abs(added[0]).max() > 1
    np.testing.assert_allclose(added[1], 0.7 * added[0] @ child.rotation.T, atol=0.15)


@pytest.mark.parametrize(
    ("expression", "lids", "least", "most"),
    [("neutral", -1, 0, 0.1), ("angry", -1, 0, 0.1), ("happy", 0, 0.6, 0.9), ("neutral", 1, 1.2, 1.5)],
)
def test_lids_narrow_widen_and_shut(expression, lids, least, most):
    synthesizer, edges = average(), probes(mean_fit())
    moved = synthesizer.skin(edges).moved(*movement(synthesizer, expression, lids=lids))
    openings = np.diff(moved[:, 1])[::2] / np.diff(edges[:, 1])[::2]
    assert least < openings.min() <= openings.max() < most


@pytest.mark.parametrize("textured", [True, False])
def test_the_eyeball_keeps_its_colours_in_place_under_a_moving_lid(textured):
    heights = ((TEMPLATE.mean[:, 1:2] - 20) / 25.6).clip(0, 0.999).repeat(3, 1)  # ten steps of grey a millimetre
    ramp = encoded(np.arange(256, dtype=np.uint8)[:, None, None].repeat(4, 1).repeat(3, 2))
    look = Appearance(None, np.float32(heights[TEMPLATE.faces, :2]), np.zeros(len(TEMPLATE.faces), np.int16), (ramp,))
    look = look if textured else Appearance(np.uint8(256 * heights))
    synthesizer = average(look)
    result = synthesizer.synthesize(*movement(synthesizer, "neutral", lids=-0.35))

    def greys(mesh, appearance):
        return Pixels.of(mesh, (33, 29), 0.5, (3, 1)).colours(mesh, appearance)

    before = greys(TEMPLATE.mesh, look)
    assert np.abs(greys(result.mesh, result.appearance) - before).max() < 3 < (greys(result.mesh, look) - before).max()


def test_invented_teeth_stay_behind_the_skin_and_the_lower_ones_follow_the_jaw():
    synthesizer, on_jaw = average(), dentition().on_jaw
    results = [synthesizer.synthesize(*movement(synthesizer, "surprise", intensity=each)) for each in (0.6, 1.2)]
    small, wide = (each.interior.mesh.vertices[-len(on_jaw) :] for each in results)
    assert np.abs(wide - small)[~on_jaw, :2].max() < 1e-6 and np.median((wide - small)[on_jaw, 1]) < -5
    for expression in ("happy", "disgust"):
        result = synthesizer.synthesize(*movement(synthesizer, expression))
        teeth = result.interior.mesh.vertices[-len(on_jaw) :]
        assert (SurfaceLocator(result.mesh).cast(teeth, np.array([0, 0, -1.0])).distances > 15).all()


def test_scanned_teeth_follow_their_jaw_and_none_are_invented(shared):
    model = np.load(shared / "data" / "ict_face_model.npz")
    mesh, labels = Mesh(model["mean"], model["faces"]), model["landmark_names"].tolist()
    manual = LandmarkSet.from_positions(labels, mesh.vertices[model["landmark_vertices"]], Source.IMPORTED)
    synthesizer = Synthesizer(mesh, Appearance(), complete(GeodesicSurface(mesh), manual))
    result = synthesizer.synthesize(movement(synthesizer, "happy").motion)
    teeth = np.arange(14062, 15098)
    drops = model["units"][model["unit_names"].tolist().index("jawOpen"), teeth, 1] < -1
    before, after = mesh.vertices[teeth], result.mesh.vertices[teeth]
    np.testing.assert_allclose(after[~drops], before[~drops], atol=1e-6)
    np.testing.assert_allclose(after[drops], fit_rigid(before[drops], after[drops])(before[drops]), atol=1e-6)
    assert (after - before)[drops, 1].mean() < -4 and len(result.interior.colours) < len(dentition().colours)


def test_a_fold_is_undone_and_nothing_else_moves():
    vertex, vertices = TEMPLATE.landmarks["sublabiale"], TEMPLATE.mean.copy()
    vertices[vertex, 0] += 4
    assert len(strain(TEMPLATE.mesh, vertices)[1])
    eased = unfolded(TEMPLATE.mesh, vertices)
    assert not len(strain(TEMPLATE.mesh, eased)[1])
    assert np.linalg.norm(TEMPLATE.mean[(eased != vertices).any(1)] - TEMPLATE.mean[vertex], axis=1).max() < 8


def test_a_coloured_scan_with_holes_for_eyes_keeps_its_colours():
    mesh, kept = TEMPLATE.mesh.select(~TEMPLATE.regions["eyeballs"][TEMPLATE.faces].any(1))
    colours = np.full((len(kept), 3), 180, np.uint8)
    synthesizer = Synthesizer(mesh, Appearance(colours), average_face(), mean_fit())
    assert (synthesizer.synthesize(*movement(synthesizer, "smile")).appearance.vertex_colours == 180).all()


def test_teeth_seen_between_parted_lips_stay_when_the_lip_rises():
    shape = TEMPLATE.mean + 0.45 * TEMPLATE.units["jawOpen"]
    depth = np.fmax(rasterize(shape, TEMPLATE.faces, (-60, -100), 1, (170, 121))[0], -100)
    y, x = np.mgrid[-100:70, -60:61]
    teeth = (depth == -100) & (np.abs(x) < 26) & (np.abs(y + 45) < 15)
    mesh = sheet(np.dstack([x, y, np.where(teeth, -27 - x**2 / 50, depth)]), np.inf)
    manual = LandmarkSet.from_positions(MANUAL, shape[[TEMPLATE.landmarks[each] for each in MANUAL]], Source.IMPORTED)
    synthesizer = Synthesizer(mesh, Appearance(), complete(GeodesicSurface(mesh), manual))
    result = synthesizer.synthesize(movement(synthesizer, "disgust").motion)
    lip, tooth = KDTree(mesh.vertices).query([manual.positions(["lip_upper_3"])[0], (0, -40, -27)])[1]
    rises = (result.mesh.vertices[[lip, tooth]] - mesh.vertices[[lip, tooth]])[:, 1]
    assert rises[0] > 3 and abs(rises[1]) < 0.3 and not result.interior.teeth
