"""Volumes and asymmetry, against known truth."""

import numpy as np
import pytest

import facelab
from benchmarks.shape import CHEEK, CHIN, ScratchProject, swollen
from facelab.core.errors import FaceLabError
from facelab.core.project.records import ScanInfo
from facelab.core.simulation.face import make_face
from facelab.core.simulation.shapes import joined, lump
from facelab.core.study.study import Study

FACE, SYMMETRIC = make_face(3, spacing=2.0)[0], make_face(spacing=2.0)[0]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return ScratchProject(tmp_path_factory.mktemp("scratch"))


@pytest.fixture
def james(scratch, shared):
    facelab.import_scans(scratch.project, shared / "data/real/james/james.obj")
    with Study.open(scratch.project, write=False) as study:
        scan = study.scan("james")
        return scan.mesh.with_vertices(scan.frame(scan.mesh.vertices))


def test_a_swelling_on_a_real_scan_has_its_volume(scratch, james):
    mesh, truth = swollen(james, CHEEK, 4, 12)
    found = facelab.compare(scratch.project, scratch.add(james), scratch.add(mesh)).measured
    assert (found.gained, found.lost) == (pytest.approx(truth, rel=0.05), pytest.approx(0, abs=30))


def test_gain_and_loss_are_told_apart_by_region_and_noise_alone_has_neither(scratch):
    puffy, gain = swollen(FACE, CHEEK, 4, 12)
    mesh, loss = swollen(puffy, CHIN, -3, 8)
    before, after = scratch.add(FACE, 0.15), scratch.add(mesh, 0.15)
    whole = facelab.compare(scratch.project, before, after).summary()
    assert whole["volume_gained_mm3"] == pytest.approx(gain, rel=0.07)
    assert whole["volume_lost_mm3"] == pytest.approx(-loss, rel=0.1)
    cheek = facelab.compare(scratch.project, after, before, over="Left-Cheek").measured
    assert (cheek.lost, cheek.gained) == (pytest.approx(gain, rel=0.1), pytest.approx(0, abs=100))
    assert cheek.distances.least == pytest.approx(-4, abs=0.4)
    noise = facelab.compare(scratch.project, before, scratch.add(FACE, 0.4)).measured
    assert noise.gained + noise.lost < 100


def test_a_swelling_in_the_region_aligned_on_makes_no_loss_elsewhere(scratch, james):
    mesh, truth = swollen(james, (0, 50), 4, 11)
    found = facelab.compare(scratch.project, scratch.add(james), scratch.add(mesh)).measured
    assert (found.gained, found.lost) == (pytest.approx(truth, rel=0.1), pytest.approx(0, abs=50))


@pytest.mark.parametrize(("place", "height"), [((0, 50), 4), ((-28, 56), 4), ((12, 62), 8)])
def test_a_lump_that_looks_like_hair_has_its_volume_whichever_scan_shows_it(scratch, place, height):
    mesh, truth = swollen(FACE, place, height, 11)
    plain, lumpy = scratch.add(FACE, 0.1), scratch.add(mesh, 0.1)
    grown, gone = facelab.compare(scratch.project, plain, lumpy), facelab.compare(scratch.project, lumpy, plain)
    expected = pytest.approx(truth, rel=0.1), pytest.approx(0, abs=50)
    assert (grown.measured.gained, grown.measured.lost) == expected
    assert (gone.measured.lost, gone.measured.gained) == expected


def test_a_lump_that_is_counted_though_it_looks_like_hair_gets_a_note(scratch):
    found = facelab.compare(scratch.project, scratch.add(FACE), scratch.add(swollen(FACE, (0, 50), 4, 11)[0]))
    assert "counted as a swelling" in found.notes[0]
    assert not any("left out" in note for note in found.notes)


def test_a_wide_swelling_of_the_nose_bridge_does_not_tilt_the_face(scratch, james):
    mesh, truth = swollen(james, (0, 40), 2, 14)
    found = facelab.compare(scratch.project, scratch.add(mesh, 0.1), scratch.add(james, 0.1)).measured
    assert (found.lost, found.gained) == (pytest.approx(truth, rel=0.3), pytest.approx(0, abs=50))


@pytest.mark.parametrize("kind", ["fringe", "locks", "dressing"])
def test_what_lies_on_the_forehead_as_low_as_a_lump_has_no_volume(scratch, kind):
    x, y, z = FACE.vertices.T
    mound = 5 * np.exp(-(x**2 + (y - 60) ** 2) / 400)
    heights = {
        "fringe": 5.0 * (y > 52 + 3 * np.sin(x / 4)),
        "locks": mound * (1 + 0.7 * np.sin(x / 1.7)),
        "dressing": 4.0 * (np.abs(x) < 22) * (np.abs(y - 62) < 12),
    }[kind]
    covered = FACE.with_vertices(FACE.vertices + np.outer(heights * (z > -80), (0, 0, 1)))
    found = facelab.compare(scratch.project, scratch.add(FACE), scratch.add(covered), region="face")
    assert not found.change.swollen.any()
    assert "are left out of the volumes" in found.notes[0]


def test_neither_a_hole_nor_something_before_the_face_has_a_volume(scratch):
    holed = FACE.select(np.linalg.norm(FACE.vertices[FACE.faces[:, 0], :2] - CHEEK, axis=1) > 16)[0]
    hidden = joined([holed, lump(np.random.default_rng(0), (*CHEEK, -22), (17, 17, 5), 0.5)])
    result = facelab.compare(scratch.project, scratch.add(FACE), scratch.add(hidden), over="left cheek")
    assert result.measured.gained + result.measured.lost < 50
    assert "the rest is not counted" in result.notes[-1]


def test_asymmetry_is_none_on_a_symmetric_face_and_a_swellings_height_on_its_side(scratch):
    plain = facelab.asymmetry(scratch.project, scratch.add(SYMMETRIC))
    assert plain.summary()["mean_mm"] < 0.05
    result = facelab.asymmetry(scratch.project, scratch.add(swollen(SYMMETRIC, CHEEK, 4, 12)[0]))
    assert result.summary()["max_mm"] == pytest.approx(4, abs=0.4)
    assert result.regions["cheeks"].left_fuller_mm > 0.2 > 0.1 > result.regions["forehead"].max_mm
    ends = result.face.vertices[[np.nanargmax(result.distances), np.nanargmin(result.distances)], 0]
    np.testing.assert_allclose(ends, [CHEEK[0], -CHEEK[0]], atol=6)
    assert not result.reviewed


def test_half_a_face_has_no_asymmetry_to_measure(study):
    mesh, _, landmarks = make_face(spacing=2.0)
    half = study.project.add_scan(ScanInfo("half"), mesh.select(mesh.vertices[mesh.faces[:, 0], 0] > -6)[0])
    study.project.save_landmarks(half.id, landmarks)
    with pytest.raises(FaceLabError, match=r"half: .* both sides"):
        facelab.asymmetry(study.project, "half")
