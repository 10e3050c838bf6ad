import csv
import json

import numpy as np
import pytest

from facelab.core.errors import FaceLabError
from facelab.core.formats.scans import read_scan
from facelab.core.geometry.deviation import on_face, visible
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan
from facelab.core.workflows.morphometry.compare import Settings, compare

BEFORE, _, LANDMARKS = make_face(3, spacing=2.0)
MARKS = LANDMARKS.positions(MANUAL)
CHIN = MARKS[MANUAL.index("chin")]
ELSEWHERE = Transform(rotation(70, -20, 130), np.array([30, -400, 900]))


def with_implant(points):
    """The chin 4 mm further forward."""
    return points + np.outer(4 * np.exp(-np.sum((points - CHIN) ** 2, axis=1) / 18**2), [0, 0, 1])


def add(project, name, mesh, marks, **fields):
    scan = project.add_scan(ScanInfo(name, **fields), mesh)
    project.save_landmarks(scan.id, LandmarkSet.from_positions(MANUAL, marks, Source.MANUAL))
    return scan.id


@pytest.fixture
def pair(project):
    """Before and after; the second lies elsewhere, is wound the other way, and has carelessly placed eyes and nose."""
    careless = with_implant(MARKS)
    careless[:7] += np.random.default_rng(0).normal(0, 1.5, (7, 3))
    after = Mesh(ELSEWHERE(with_implant(BEFORE.vertices)), BEFORE.faces[:, ::-1])
    return add(project, "before", BEFORE, MARKS), add(project, "after", after, ELSEWHERE(careless))


@pytest.mark.parametrize("region", ["forehead", "upper", "nose", "patches"])
def test_a_known_change_is_recovered_whatever_the_pose(study, pair, region):
    result = compare(study, *pair, Settings(region, patches=((0, 38, -24),), radius=35))
    assert result.motion.scale == pytest.approx(1)
    assert np.abs(result.motion(ELSEWHERE(MARKS)) - MARKS).max() < 0.25
    assert np.nanmax(result.distances) == pytest.approx(4, abs=0.25)
    assert result.aligned.rms < 0.05
    chin = next(moved for moved in result.displacements if moved.label == "chin")
    np.testing.assert_allclose(result.frame.rotation.T @ chin.shift, [0, 0, 4], atol=0.25)
    assert np.nanmin(compare(study, *pair[::-1]).distances) == pytest.approx(-4, abs=0.25)


def test_growth_is_not_scaled_away(project, study):
    grown = add(project, "grown", BEFORE.with_vertices(1.08 * BEFORE.vertices), 1.08 * MARKS)
    result = compare(study, add(project, "before", BEFORE, MARKS), grown)
    chin = next(moved for moved in result.displacements if moved.label == "chin")
    assert chin.shift[1] < -6


def test_two_scans_in_one_unknown_unit_keep_their_relative_size(project, study):
    small = BEFORE.with_vertices(BEFORE.vertices / 50)
    ids = [add(project, str(k), small, MARKS / 50 * k, units="arbitrary", mm_per_unit=k) for k in (50, 52)]
    result = compare(study, *ids)
    assert result.face.rms < 0.02
    assert len(result.notes) == 2


def test_a_scan_of_unknown_size_is_brought_to_the_other(project, study):
    unsized = add(project, "after", BEFORE, MARKS * 1.04, units="arbitrary", mm_per_unit=1.04)
    result = compare(study, add(project, "before", BEFORE, MARKS), unsized)
    assert result.face.rms < 0.02
    assert "size does not show" in result.notes[-1]


def test_an_unknown_size_is_taken_from_the_unchanged_skin_and_not_from_the_landmarks(project, study):
    after, marks = BEFORE.with_vertices(with_implant(BEFORE.vertices)), with_implant(MARKS)
    unsized = add(project, "after", after, 1.04 * marks * (1.03, 1, 1), units="arbitrary", mm_per_unit=1.04)
    result = compare(study, add(project, "before", BEFORE, MARKS), unsized)
    assert result.motion.scale == pytest.approx(1 / 1.04, rel=5e-4)


def test_the_scan_with_unusable_landmarks_is_named(project, study):
    with pytest.raises(FaceLabError, match="after: The landmarks coincide"):
        compare(study, add(project, "before", BEFORE, MARKS), add(project, "after", BEFORE, 0 * MARKS))


def test_what_a_partial_noisy_scan_lacks_has_no_distance(project, study):
    pose = head_pose(35)
    scan, _ = range_scan(BEFORE, pose=pose, scanner=Scanner(1.5, noise=0.2))
    result = compare(study, add(project, "before", BEFORE, MARKS), add(project, "turned", scan, pose(MARKS)))
    assert result.face.rms < 0.3
    assert 0.6 < result.face.covered < 0.95
    assert np.isnan(result.distances[BEFORE.vertices[:, 0] > 66]).mean() > 0.9


def test_unusable_regions_are_refused(project, study, pair):
    lower, _ = BEFORE.select((BEFORE.vertices[:, 1] < 15)[BEFORE.faces].all(1))
    with pytest.raises(FaceLabError, match="too little of the region"):
        compare(study, pair[0], add(project, "lower", lower, MARKS))
    with pytest.raises(FaceLabError, match="do not overlap"):
        compare(study, *pair, Settings("none"))
    with pytest.raises(FaceLabError, match="Choose from: forehead"):
        compare(study, *pair, Settings("ear"))
    with pytest.raises(FaceLabError, match="missing: ear"):
        compare(study, *pair, Settings(around=("ear",)))


def test_the_command_prints_and_exports_in_the_references_frame(cli, tmp_path):
    path = tmp_path / "study.h5"
    with Project.open(path, create=True) as project:
        in_metres = BEFORE.with_vertices(ELSEWHERE(BEFORE.vertices) / 1000)
        add(project, "before", in_metres, ELSEWHERE(MARKS), units="m", mm_per_unit=1000)
        add(project, "after", BEFORE.with_vertices(with_implant(BEFORE.vertices)), with_implant(MARKS))
    outputs = ["--distances", tmp_path / "d.csv", "--landmarks", tmp_path / "l.csv", "--aligned", tmp_path / "a.ply"]
    summary = json.loads(cli("compare", path, "before", "after", "--json", *outputs).out)
    assert summary["face"]["mean"] > 0 < summary["aligned_region"]["covered"]
    table = np.genfromtxt(tmp_path / "d.csv", delimiter=",", skip_header=1)
    np.testing.assert_allclose(table[:, 1:4], ELSEWHERE(BEFORE.vertices), atol=1e-3)
    assert np.nanmax(table[:, 4]) == pytest.approx(4, abs=0.25)
    moves = {row["label"]: row for row in csv.DictReader((tmp_path / "l.csv").read_text("utf-8-sig").splitlines())}
    assert float(moves["chin"]["distance_mm"]) == pytest.approx(4, abs=0.25)
    aligned = read_scan(tmp_path / "a.ply").mesh.vertices
    np.testing.assert_allclose(aligned.mean(0), in_metres.vertices.mean(0), atol=5e-4)
    assert "Aligned region" in cli("compare", path, "before", "after", "--around", "nasion", "--radius", 30).out
    refused = cli("compare", path, "before", "after", "--distances", path)
    assert (refused.code, "is a project" in refused.err) == (1, True)


def test_surfaces_inside_a_head_are_left_out_of_the_figures(project, study):
    middle = np.linalg.norm(BEFORE.vertices[:, :2] - [0, 20], axis=1) < 40
    inside = BEFORE.with_vertices(BEFORE.vertices - [0, 0, 20]).select(middle[BEFORE.faces].all(1))[0]
    faces = np.vstack([BEFORE.faces, inside.faces + len(BEFORE.vertices)])
    hollow = add(project, "hollow", Mesh(np.vstack([BEFORE.vertices, inside.vertices]), faces), MARKS)
    result = compare(study, hollow, add(project, "skin", BEFORE, MARKS))
    assert max(result.face.rms, result.aligned.rms) < 0.05
    skin = BEFORE.vertices[on_face(BEFORE.vertices)]
    assert visible(BEFORE, skin).mean() > 0.99
