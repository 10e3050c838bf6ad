import numpy as np
import pytest

from facelab.core.errors import FaceLabError
from facelab.core.geometry.mesh import Mesh
from facelab.core.project.records import ScanInfo
from facelab.core.workflows.morphometry.columns import read_variable, subject_numbers
from facelab.core.workflows.morphometry.compare import Settings
from facelab.core.workflows.morphometry.series import pair_by_time


def variable(*cells, groups=()):
    return read_variable([ScanInfo(f"s{n}", attributes={"x": cell}) for n, cell in enumerate(cells)], "x", groups)


@pytest.mark.parametrize(
    ("cells", "groups", "values"),
    [
        (["M", "f", " F ", "F", "NA", ""], ("F", "M"), [1, 0, 0, 0, np.nan, np.nan]),
        (["post", "Pre-op"], ("Pre-op", "post"), [1, 0]),
        (["T10", "T2", "T1"], ("T1", "T2", "T10"), [2, 1, 0]),
        (["1", "0", "1.0", "1"], ("0", "1"), [1, 0, 1, 1]),
        (["none", "filler"], ("filler", "none"), [1, 0]),
        (["31", "4,5", "1e1", "n/a"], (), [31, 4.5, 10, np.nan]),
    ],
)
def test_a_column_is_read_as_people_type_it(cells, groups, values):
    found = variable(*cells)
    assert found.groups == groups
    np.testing.assert_array_equal(found.values, values)


def test_a_doubtful_column_gets_a_message():
    with pytest.raises(FaceLabError, match="holds numbers, but s3 has '31y'"):
        variable("20", "25", "30", "31y")
    with pytest.raises(FaceLabError, match="blank for all"):
        variable("", "NA")
    assert variable("1", "2", "3", groups=["3", "1"]).groups == ("3", "1")


def test_scans_without_a_subject_are_not_one_person():
    scans = [ScanInfo("", subject, id=number) for number, subject in enumerate(["Ann", "", "ann ", ""])]
    assert subject_numbers(scans).tolist() == [0, 1, 0, 2]


def paired(study, scans, baseline=None):
    for subject, visit, *expression in scans:
        info = ScanInfo(
            " ".join([subject, visit, *expression]), subject, "".join(expression), attributes={"visit": visit}
        )
        study.project.add_scan(info, Mesh(np.eye(3), np.array([[0, 1, 2]])))
    pairings, notes = pair_by_time(study, "Visit", baseline, Settings())
    return [tuple(study.project.info(each).name for each in (pair.reference, pair.other)) for pair in pairings], notes


def test_later_scans_are_paired_with_the_baseline_of_their_subject_and_expression(study):
    scans = [
        ("a", "6 weeks"),
        ("a", "pre"),
        ("a", "3 months"),
        ("a", "3 months", "smile"),
        ("b", "6 weeks"),
        ("b", "3 months"),
    ]
    pairs, notes = paired(study, scans)
    assert sorted(pairs) == [("a pre", "a 3 months"), ("a pre", "a 6 weeks")]
    assert len(notes) == 2


@pytest.mark.parametrize("times", [("2021-11-30", "2022-01-05"), ("T2", "T10"), ("9", "10"), ("before", "after")])
def test_the_earlier_time_point_is_the_reference(study, times):
    assert paired(study, [("a", each) for each in times[::-1]])[0] == [(f"a {times[0]}", f"a {times[1]}")]


@pytest.mark.parametrize("times", [("6 weeks", "3 months"), ("30/11/2021", "05/01/2022"), ("old", "new")])
def test_an_order_that_is_not_plain_is_asked_for(study, times):
    with pytest.raises(FaceLabError, match="Say which visit is the baseline"):
        paired(study, [("a", each) for each in times])
    assert paired(study, [], times[0])[0] == [(f"a {times[0]}", f"a {times[1]}")]
