import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from facelab.core.errors import LandmarkError
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.core.workflows.annotation.observers import (
    DETECTOR,
    Rater,
    agreement,
    list_raters,
    merge_landmarks,
    use_rater,
)


@pytest.fixture
def truth(project):
    """Two scans, of which the first is annotated."""
    faces = [make_face(seed, spacing=3) for seed in (1, 2)]
    for name, (mesh, _, _) in zip("ab", faces, strict=True):
        project.add_scan(ScanInfo(name), mesh)
    project.save_landmarks(project.find("a").id, faces[0][2])
    return {project.find(name).id: face[2] for name, face in zip("ab", faces, strict=True)}


@pytest.fixture
def colleague(project, truth, tmp_path):
    with Project.open(shutil.copy(project.path, tmp_path / "ben.h5")) as copy:
        yield copy


def shifted(landmarks, step, source=Source.MANUAL, **names):
    return replace(LandmarkSet.from_positions(MANUAL, landmarks.positions(MANUAL) + step, source), **names)


def test_switching_observer_starts_empty_and_loses_nothing(project, study, truth):
    first = project.find("a").id
    use_rater(study, Rater("Anna", "2"))
    assert not project.landmarks(first).points
    use_rater(study, Rater())
    assert project.landmarks(first) == truth[first]
    with pytest.raises(LandmarkError, match="cannot be called"):
        use_rater(study, DETECTOR)


def test_a_merge_fills_gaps_and_keeps_a_contradiction_beside_ours(project, study, truth, colleague):
    first, second = truth
    colleague.save_landmarks(first, truth[first].updated({"chin": Landmark.at((1, 2, 3))}))
    colleague.save_landmarks(second, truth[second].updated({"chin": Landmark.at((0, 0, 0), Source.DETECTED)}))
    colleague.update_scan(second, name="renamed", mm_per_unit=10.0)
    stranger, _, points = make_face(3, spacing=3)
    colleague.save_landmarks(colleague.add_scan(ScanInfo("c"), stranger).id, points)

    batch = merge_landmarks(study, colleague.path)
    assert project.landmarks(first) == truth[first]
    assert project.landmarks(first, "default (ben)").points["chin"].position == (1, 2, 3)
    expected = truth[second].updated({"chin": None}).positions(MANUAL)
    np.testing.assert_allclose(project.landmarks(second).positions(MANUAL), expected)
    assert [failure.split()[0] for failure in batch.failures] == ["c"]
    assert merge_landmarks(study, colleague.path).done == []


def test_points_that_a_copy_only_inherited_are_not_the_colleagues(project, study, truth, colleague):
    first, second = truth
    colleague.save_landmarks(second, truth[second])
    assert merge_landmarks(study, colleague.path, observer="Ben").done == [second]
    assert list_raters(study) == {Rater("Ben"): 1, Rater(): 1}
    assert not project.landmarks(second).points
    assert not project.landmarks(first, "Ben").points


def test_agreement_is_in_millimetres_by_landmark_and_overall(project, truth, cli, tmp_path):
    for (scan_id, landmarks), step in zip(truth.items(), (1, 3), strict=True):
        project.save_landmarks(scan_id, landmarks)
        again = shifted(landmarks, (0, step, 0), sitting="2").updated({"chin": Landmark(None)})
        project.save_landmarks(scan_id, again, use=False)

    printed = json.loads(cli("agreement", project.path, "--json", "--points", tmp_path / "each.csv").out)
    assert (printed["overall"]["points"], printed["overall"]["mean"]) == (38, pytest.approx(2))
    nasion = next(row for row in printed["landmarks"] if row["landmark"] == "nasion")
    assert (nasion["sd"], nasion["largest"], nasion["worst_scan"]) == (pytest.approx(2**0.5), pytest.approx(3), "b")
    assert len((tmp_path / "each.csv").read_text("utf-8").splitlines()) == 39
    assert "default, default:2, detector" in cli("agreement", project.path, "nobody", "default").err


def test_the_detector_is_compared_only_with_points_that_were_not_its_own(project, study, truth):
    first = project.find("a").id
    assert 0.1 < agreement(study, Rater(), DETECTOR).overall.mean < 6
    project.save_landmarks(first, shifted(truth[first], 0, Source.CONFIRMED))
    with pytest.raises(LandmarkError, match="no point to compare"):
        agreement(study, DETECTOR, Rater())


def test_the_commands_switch_merge_and_change_the_scheme(project, truth, colleague, cli):
    second = project.find("b").id
    colleague.save_landmarks(second, truth[second])
    project.close()
    assert "under Ben: 1" in cli("merge", project.path, colleague.path, "--observer", "Ben").out
    listed = [line.split() for line in cli("observers", project.path, "--use", "Ben", "--scan", "b").out.splitlines()]
    assert ["Ben", "1", "1", "1"] in listed
    assert "tragion_left" in cli("scheme", project.path, "clinical").out
    assert "Clinical" in cli("scheme", project.path).out
