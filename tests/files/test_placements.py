"""Landmark files on a scan: which points get names, which are missing, and what stays unreviewed."""

import csv

import numpy as np
import pytest

from facelab.core.formats.landmark_files import WRITERS
from facelab.core.landmarks.labels import MANUAL, mirrored
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.workflows.annotation.observers import set_blind
from facelab.core.workflows.exchange.exporting import export
from facelab.core.workflows.exchange.landmarks import import_landmarks
from facelab.core.workflows.exchange.scans import import_scans
from tests.files.samples import lines

LIPS = (50, 51, 52, 53, 54, 60, 59, 58, 57, 56)


@pytest.fixture
def scan(study, face, tmp_path):
    return study.scan(*import_scans(study, [face.scan(tmp_path / "a.ply")]).done)


def on_skin(face, label, left=0.0, up=0.0):
    vertices, point = face.mesh.vertices, face.points[face.labels.index(label)]
    return vertices[np.linalg.norm(vertices[:, :2] - point[:2] - [left, up], axis=1).argmin()]


def scattered(face, count, numbers):
    """Points on the skin, with the manual landmarks at these numbers (0 for none)."""
    points = np.array([on_skin(face, "nose_tip", 50 * np.cos(n / 11), 50 * np.sin(n / 11)) for n in range(count + 1)])
    points[list(numbers)] = face.points[: len(numbers)]
    return points[1:]


def bring(study, path, text, **options):
    path.write_text(text)
    batch = import_landmarks(study, [path], **options)
    assert not batch.failures
    return " ".join(batch.notes)


def test_a_point_out_of_its_place_keeps_its_number_until_it_is_mapped(study, scan, face, tmp_path):
    points = face.points[:10].copy()
    points[4], points[9] = on_skin(face, "nasion", up=14), on_skin(face, "chin", up=-14)
    notes = bring(study, tmp_path / "a.txt", lines("{} {} {}", points))
    assert set(scan.landmarks.points) == {*MANUAL[:4], "5", *MANUAL[5:9], "10"}
    assert "own names or numbers: 5, 10" in notes
    import_landmarks(study, [tmp_path / "a.txt"], mapping={"5": "glabella"})
    assert set(scan.landmarks.points) == {*MANUAL[:4], "glabella", *MANUAL[5:9], "10"}


def test_points_after_the_known_ones_are_not_named(study, scan, face, tmp_path):
    bring(study, tmp_path / "a.txt", lines("{} {} {}", scattered(face, 23, range(1, 21))))
    assert set(scan.landmarks.points) == {*MANUAL, "21", "22", "23"}


@pytest.mark.parametrize(
    ("count", "numbers"),
    [
        (68, (37, 40, 43, 46, 28, 31, 34, 49, 55, 0, *LIPS)),
        (73, (17, 21, 29, 25, 0, 46, 40, 47, 53, 0, 48, 49, 50, 51, 52, 0, 0, 55)),
        (84, (5, 1, 9, 13, 0, 84, 0, 49, 55, 0, *LIPS)),
    ],
)
def test_a_published_order_keeps_all_its_points(study, scan, face, tmp_path, count, numbers):
    bring(study, tmp_path / "a.txt", lines("{} {} {}", scattered(face, count, numbers)))
    named = [label for label, number in zip(MANUAL, numbers, strict=False) if number]
    assert len(scan.landmarks.points) == count
    assert set(scan.landmarks.points).intersection(MANUAL) == set(named)
    np.testing.assert_allclose(scan.landmarks.positions(named), face.points[list(map(MANUAL.index, named))])


def test_deep_mvlms_output_folder(study, face, tmp_path):
    points = lines("{} {} {}", scattered(face, 73, (17, 21, 29, 25, 0, 46, 40, 47, 53)))
    folder = face.scan(tmp_path / "out" / "a.ply").parent
    (folder / "a_landmarks.txt").write_text(points)
    (folder / "a_landmarks.vtk").write_text(
        f"# vtk DataFile Version 4.2\n\nASCII\nDATASET POLYDATA\nPOINTS 73 float\n{points}"
    )
    batch = import_scans(study, [folder])
    assert (batch.failures, [len(each.settled) for each in study.project.scans]) == ([], [73])
    assert "nose_tip" in study.project.scans[0].settled
    assert import_landmarks(study, [folder]).done == batch.done


def test_a_mapped_label_does_not_push_another_point_out(study, scan, face, tmp_path):
    face.landmarks(tmp_path / "a.csv", labels=["ex_r", "P2", "nasion"])
    import_landmarks(study, [tmp_path / "a.csv"], mapping={"P2": "eye_outer_right"})
    assert set(scan.landmarks.points) == {"ex_r", "eye_outer_right", "nasion"}


@pytest.mark.parametrize(
    "code", ["9999 9999 9999", "-999 -999 -999", "-1 -1 -1", "0 0 0", "-99 -99 99", "1e20 1e20 1e20"]
)
def test_a_code_off_the_scan_is_a_missing_point_even_if_most_are(study, scan, face, tmp_path, code):
    body = lines("{} {} {}", 2 * face.points[:9]) + f"{code}\n" * 11
    bring(study, tmp_path / "a.tps", f"LM3=20\n{body}SCALE=0.5\n")
    assert list(scan.landmarks.points) == list(MANUAL[:9])


def test_a_point_at_the_origin_is_real_if_the_scan_has_it_there(study, face, tmp_path):
    centred = face.moved(-face.points[MANUAL.index("nose_tip")])
    centred.points[MANUAL.index("chin")] = 0
    import_scans(study, [centred.scan(tmp_path / "a.ply")], landmarks=centred.landmarks(tmp_path / "marks.csv"))
    assert set(study.scan("a").landmarks.points) == set(MANUAL) - {"chin"}


def test_the_users_own_sides_are_exchanged_with_the_rest(study, scan, face, tmp_path):
    rows = [[mirrored(label), *point] for label, point in zip(MANUAL[:9], face.points, strict=False)]
    rows += [[name, *on_skin(face, "nose_tip", x)] for name, x in (("Cheek_Left", -40), ("jawR", 40))]
    bring(study, tmp_path / "a.csv", lines("{},{},{},{}", np.array(rows, object)))
    np.testing.assert_allclose(scan.landmarks.positions(["Cheek_Right", "jawL"]), [row[1:] for row in rows[-2:]])


def test_a_counting_id_gives_no_scan_anothers_points(study, face, tmp_path):
    import_scans(study, [face.scan(tmp_path / "1.ply"), face.scan(tmp_path / "2.ply", 1.001)])
    blocks = [f"LM3=20\n{lines('{} {} {}', face.points * scale)}ID={n}\n" for n, scale in enumerate([1, 1.001])]
    (tmp_path / "marks.tps").write_text("".join(blocks))
    batch = import_landmarks(study, [tmp_path / "marks.tps"])
    assert (batch.done, "only counted" in batch.failures[0]) == ([], True)
    bring(study, tmp_path / "marks.tps", f"{blocks[0]}IMAGE=1.ply\n{blocks[1]}IMAGE=2.ply\n")
    np.testing.assert_allclose(study.scan("1").landmarks.positions(MANUAL), face.points)


@pytest.fixture
def proposed(scan, face):
    """The scan with one point placed, one estimated and the rest detected."""
    points = {
        label: Landmark.at(point, Source.DETECTED, 1.25) for label, point in zip(MANUAL, face.points, strict=True)
    }
    points["nasion"] = Landmark(points["nasion"].position, uncertainty=2.0)
    points["chin"] = Landmark(points["chin"].position, Source.ESTIMATED, uncertainty=6.5)
    scan.change_points(points)
    return scan


@pytest.mark.parametrize("kind", WRITERS)
def test_a_round_trip_reviews_nothing(study, proposed, tmp_path, kind):
    before = proposed.landmarks
    written = export(study, tmp_path / f"a.{kind}")
    import_landmarks(study, written.files[:1])
    assert (proposed.info.settled, set(proposed.landmarks.points)) == (("nasion",), set(before.points))

    study.project.save_landmarks(proposed.id, LandmarkSet())  # as in a colleague's project
    import_landmarks(study, written.files[:1])
    if kind == "pts":
        assert "cannot mark unreviewed points" in written.notes[-1]
    else:
        assert proposed.info.settled == ("nasion",)
        assert len(proposed.info.proposed) == (19 if WRITERS[kind].marks_estimates else 18)


def test_the_table_has_uncertainties_and_takes_a_review(study, proposed, tmp_path):
    export(study, tmp_path / "a.csv", groups=["fiducial", "chin"], units="cm")
    text = (tmp_path / "a.csv").read_text()
    marks = {row["label"]: (row["uncertainty"], row["reviewed"]) for row in csv.DictReader(text.splitlines())}
    assert [marks[label] for label in ("nose_tip", "nasion", "chin")] == [("1.25", "no"), ("", "yes"), ("6.5", "no")]
    bring(study, tmp_path / "a.csv", text.replace("1.25,no", "1.25,yes", 1))
    assert set(proposed.info.settled) == {"eye_outer_right", "nasion"}
    assert proposed.landmarks.points["nose_tip"].uncertainty == 1.25


def test_proposals_replace_no_imported_point_and_stay_out_of_a_blind_project(study, proposed, face, tmp_path):
    export(study, tmp_path / "a.json")
    study.project.save_landmarks(
        proposed.id, LandmarkSet({"nose_tip": Landmark.at(face.points[5] + 1, Source.IMPORTED)})
    )
    import_landmarks(study, [tmp_path / "a.json"])
    assert set(proposed.info.settled) == {"nose_tip", "nasion"}
    study.project.save_landmarks(proposed.id, LandmarkSet())
    set_blind(study, True)
    assert "blind: 19" in import_landmarks(study, [tmp_path / "a.json"]).notes[0]
    assert list(proposed.landmarks.points) == ["nasion"]
