import json
from itertools import combinations

import numpy as np
import pytest

from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.checks import Fault, check_set
from facelab.core.landmarks.labels import FIDUCIALS, LOWER_LIP, MANUAL, UPPER_LIP, mirrored
from facelab.core.landmarks.schemes import built_in_scheme
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.simulation.face import make_face
from facelab.core.simulation.variation import EXPRESSIONS
from facelab.core.workflows.annotation.checks import check_landmarks

REFERENCE = built_in_scheme().reference


def turned(seed, expression="neutral"):
    pose = Transform(rotation(130, -40, 75), np.array([300, -20, 900]))
    positions = make_face(seed, expression, spacing=3)[2].positions(MANUAL)
    return LandmarkSet.from_positions(MANUAL, pose(positions), Source.MANUAL)


def swapped(landmarks, first, second):
    return landmarks.updated({first: landmarks.points[second], second: landmarks.points[first]})


def test_correct_sets_raise_no_alarm_whatever_the_expression():
    for seed, expression in enumerate(EXPRESSIONS):
        assert check_set(turned(seed, expression), REFERENCE) == []


def test_any_two_swapped_points_are_named():
    landmarks = turned(3, "smile")
    for pair in [*combinations(FIDUCIALS, 2), *combinations(UPPER_LIP, 2), *zip(UPPER_LIP, LOWER_LIP, strict=True)]:
        (finding,) = check_set(swapped(landmarks, *pair), REFERENCE)
        assert set(finding.labels) == set(pair)
        assert finding.fault == (Fault.SIDES if mirrored(pair[0]) == pair[1] else Fault.NEIGHBOURS)


def test_taking_the_viewers_sides_is_one_finding():
    landmarks = turned(4)
    (finding,) = check_set(
        LandmarkSet({mirrored(label): point for label, point in landmarks.points.items()}), REFERENCE
    )
    assert finding.fault == Fault.SIDES
    assert set(finding.labels) == {label for label in MANUAL if mirrored(label) != label}


def test_a_point_in_the_air_is_found_unless_it_is_an_estimate():
    mesh, _, landmarks = make_face(spacing=3)
    lifted = landmarks.positions(["nose_tip"])[0] + (0, 0, 4)
    (finding,) = check_set(landmarks.updated({"nose_tip": Landmark.at(lifted)}), REFERENCE, SurfaceLocator(mesh))
    assert (finding.fault, finding.labels) == (Fault.OFF_SURFACE, ("nose_tip",))
    estimated = landmarks.updated({"nose_tip": Landmark.at(lifted, Source.ESTIMATED)})
    assert check_set(estimated, REFERENCE, SurfaceLocator(mesh)) == []


def test_a_face_in_the_wrong_units_is_found():
    assert [finding.fault for finding in check_set(turned(1).scaled(10), REFERENCE)] == [Fault.SIZE]


@pytest.mark.parametrize("step", [0, 1])
def test_points_in_one_place_or_on_one_line_are_a_finding_not_a_crash(step):
    line = np.outer(np.arange(20), [step, 0, 0])
    assert check_set(LandmarkSet.from_positions(MANUAL, line, Source.MANUAL), REFERENCE)


def test_the_project_check_finds_the_one_outlier_and_leaves_a_lone_open_mouth_alone(project, study, cli):
    for seed in range(17):
        expression = "surprise" if seed == 16 else "neutral"
        mesh, _, landmarks = make_face(seed, expression, spacing=3)
        if seed == 5:
            slipped = SurfaceLocator(mesh).closest(landmarks.positions(["chin"]) + np.array([17, 0, 0])).points[0]
            landmarks = landmarks.updated({"chin": Landmark.at(slipped), "nasion": None})
        project.save_landmarks(project.add_scan(ScanInfo(f"s{seed}", expression=expression), mesh).id, landmarks)

    found = [(scan.name, finding.fault, finding.labels) for scan, finding in check_landmarks(study)]
    assert found == [("s5", Fault.OUTLIER, ("chin",))]
    printed = json.loads(cli("check", project.path, "--json").out)
    assert (printed["checked"], printed["findings"][0]["scan"]) == (17, "s5")
