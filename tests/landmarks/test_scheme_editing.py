import shutil

import numpy as np
import pytest

import facelab
from facelab.core.errors import LandmarkError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.measurements import Kind, Measurement
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study
from facelab.core.template.model import face_template
from facelab.core.workflows.annotation.average_face import on_average_face
from facelab.core.workflows.annotation.measurements import add_measurement, own_measurements
from facelab.core.workflows.annotation.schemes import other_schemes

BROW, FOREHEAD = (-34, 57, -30), (0, 75, -25)


def face(seed):
    template = face_template()
    return Mesh(template.shape(np.random.default_rng(seed).normal(0, 0.7, len(template.identity))), template.faces)


def on(seed, place):
    """The point of a face that is at `place` on the average one."""
    return face(seed).vertices[np.linalg.norm(face_template().mean - place, axis=1).argmin()]


@pytest.fixture(scope="module")
def two_faces(tmp_path_factory):
    path = tmp_path_factory.mktemp("editing") / "study.h5"
    with facelab.Project.open(path, create=True) as project:
        for seed in range(2):
            project.add_scan(ScanInfo(f"s{seed}", found_frame=tuple(np.eye(4)[:3].ravel().tolist())), face(seed))
    facelab.detect(path)
    return path


@pytest.fixture
def project(two_faces, tmp_path):
    with facelab.Project.open(shutil.copy(two_faces, tmp_path)) as opened:
        yield opened


def test_one_example_gives_both_sides_on_every_scan_and_a_place_in_the_guide(project, study):
    labels = facelab.add_point(project, "Right brow peak", scan="s0", position=on(0, BROW), paired=True)
    assert labels == ["brow_peak_right", "brow_peak_left"]
    assert (study.scheme.labels, study.scheme.definitions[labels[1]].name) == ((*MANUAL, *labels), "Left brow peak")
    np.testing.assert_allclose(project.landmarks(0).settled().positions(labels[:1])[0], on(0, BROW))
    assert np.linalg.norm(on_average_face(study)[0].positions(labels[:1]) - BROW) < 4
    facelab.detect(project)
    truth = [on(1, BROW), on(1, np.multiply(BROW, (-1, 1, 1)))]
    assert np.linalg.norm(project.landmarks(1).positions(labels) - truth, axis=1).max() < 3


def test_points_measurements_and_curves_follow_a_new_label_and_pairing(project, study):
    facelab.add_point(project, "Mole", scan="s0", position=on(0, BROW))
    project.save_landmarks(1, LandmarkSet({"mole": Landmark.at(on(1, BROW))}, "Anna"), use=False)
    add_measurement(study, Measurement("To the mole", Kind.DISTANCE, ("nasion", "mole")))
    facelab.add_curve(project, "Brow", ["nasion", "mole"])

    assert facelab.edit_scheme(project, "mole", new_label="peak", name="Peak", paired=True, place=1) == "peak_right"
    assert study.scheme.labels[:2] == ("peak_right", "peak_left")
    assert list(project.landmarks(1, "Anna").points) == list(project.landmarks(0).settled().points) == ["peak_right"]
    assert own_measurements(study)[0].points == study.scheme.groups["brow"].points == ("nasion", "peak_right")
    assert facelab.edit_scheme(project, "peak_right", paired=False) == "peak"
    assert (len(study.scheme.labels), study.scheme.reference["peak"][0] < -25) == (21, True)


def test_removing_keeps_what_people_placed_unless_told_and_a_new_point_does_not_inherit_it(project, study):
    facelab.add_point(project, "Mole", scan="s0", position=on(0, BROW))
    facelab.detect(project)
    facelab.remove_from_scheme(project, "mole")
    assert study.scheme.labels == MANUAL
    assert ["mole" in project.landmarks(scan).points for scan in (0, 1)] == [True, False]
    assert facelab.add_point(project, "Mole", scan="s1", position=on(1, FOREHEAD)) == ["mole_2"]
    with pytest.raises(LandmarkError, match="s0 already has a point mole"):
        facelab.detect(project)
        facelab.edit_scheme(project, "mole_2", new_label="mole")
    facelab.remove_from_scheme(project, "mole_2", erase=True)
    assert "mole_2" not in project.landmarks(1).points
    assert facelab.add_point(project, "Mole") == ["mole"]  # as it stands on the scans
    assert np.linalg.norm(study.scheme.reference["mole"] - BROW) < 4


def test_an_imported_point_joins_the_scheme_whatever_its_file_called_it(project, study):
    study.scan(0).change_points({"Right brow #2": Landmark.at(on(0, BROW), Source.IMPORTED)})
    assert facelab.add_point(project, "Right brow #2") == ["right_brow_2"]
    assert list(project.landmarks(0).settled().points) == ["right_brow_2"]
    assert np.linalg.norm(study.scheme.reference["right_brow_2"] - BROW) < 4


def test_a_curve_drawn_across_the_face_is_symmetric_and_takes_its_points_when_it_goes(project, study):
    drawn = [on(0, (x, y, z)) for x, y, z in [(-50, 60, -45), (-25, 72, -26), FOREHEAD, (26, 71, -26), (49, 61, -45)]]
    facelab.add_curve(project, "Forehead", drawn, count=6, scan="s0")
    scheme = study.scheme
    assert scheme.configuration[20:] == (
        "forehead_end_1_right",
        "forehead_end_1_left",
        *scheme.groups["forehead"].labels,
    )
    assert ("forehead_2", "forehead_5") in scheme.pairs(scheme.configuration)
    facelab.detect(project)
    shapes = facelab.configurations(project)[1]
    assert SurfaceLocator(face(1)).closest(shapes[1, 22:]).distances.max() < 0.1

    facelab.remove_from_scheme(project, "forehead_guide_1_left")
    assert len(study.scheme.groups["forehead"].points) == 3
    with pytest.raises(LandmarkError, match="Forehead needs forehead_end_1_right"):
        facelab.remove_from_scheme(project, "forehead_end_1_right")
    facelab.remove_from_scheme(project, "forehead")
    assert (study.scheme.labels, study.scheme.groups) == (MANUAL, {})


def test_a_scheme_that_was_left_can_be_had_back_with_its_comments(project, study, tmp_path):
    (tmp_path / "lab.toml").write_text('# Agreed in March.\nname = "Lab"\nextends = "paper"\n')
    facelab.scheme(project, tmp_path / "lab.toml")
    assert facelab.add_point(project, "Alare") == ["alare_right", "alare_left"]
    facelab.edit_scheme(project, "chin", definition="Two fingers under the lip.")
    facelab.scheme(project, tmp_path / "lab.toml")
    facelab.scheme(project, "clinical")
    assert list(other_schemes(study)) == ["Lab", "Lab 2"]
    scheme = facelab.scheme(project, "Lab 2")
    assert scheme.text.startswith("# Agreed in March.")
    assert (len(scheme.labels), scheme.definitions["chin"].text) == (22, "Two fingers under the lip.")
    assert facelab.scheme(project, rename="Ours", forget_others=True).name == "Ours"
    assert not other_schemes(study)


def test_the_command_edits_the_scheme(two_faces, cli, tmp_path):
    path, at = shutil.copy(two_faces, tmp_path), ",".join(map(str, on(0, BROW)))
    corners = [
        word for label in ("eye_outer_right", "eye_inner_right", "peak_right", "nasion") for word in ("--at", label)
    ]
    for arguments in (
        ["clinical", "--add-point", "Peak", "--paired", "--on", "s0", "--at", at],
        ["--add-curve", "Jaw", "--at", "gonion_right", "--at", "menton", "--at", "gonion_left", "--count", 8],
        ["--add-patch", "Lid", *corners, "--grid", "2x3", "--paired"],
        ["--edit", "peak_left", "--name", "Brow <peak> & co", "--place", 2],
        ["--remove", "tragion_left"],
    ):
        outcome = cli("scheme", path, *arguments)
        assert outcome.code == 0, outcome.err
    assert "Left brow <peak> & co" in outcome.out
    with Study.open(path, write=False) as study:
        assert (study.scheme.labels[1], len(study.scheme.labels), len(study.scheme.semilandmarks)) == (
            "peak_left",
            29,
            20,
        )
        assert study.scheme.groups["lid_right"].points[2:] == ("nasion", "peak_right")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--add-point", "?"], "needs a name"),
        (["--add-point", "Chin"], "already has chin"),
        (["--add-point", "Far", "--on", "s0", "--at", "0,0,300"], "mm from s0"),
        (["--add-point", "Far", "--at", "0,0,0"], "needs the scan"),
        (["--add-point", "Tip", "--on", "s0", "--at", "0,0,0", "--paired"], "on the midline"),
        (["--add-point", "Odd", "--on", "s0", "--at", "0,nan,0"], "three numbers"),
        (["--add-curve", "Line", "--at", "nasion"], "at least 2"),
        (["--add-curve", "Line", "--at", "nasion", "--at", "mouth"], "as mouth_right"),
        (["--add-curve", "Line", "--at", "nasion", "--at", "chin", "--count", 10**9], "2000"),
        (["--edit", "chin", "--label", "pogonion"], "built-in"),
        (["--edit", "chin", "--closed"], "goes with --add-curve"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(two_faces, cli, arguments, said):
    outcome = cli("scheme", two_faces, *arguments)
    assert (outcome.code, said in outcome.err) == (1, True), outcome.err
    assert facelab.scheme(two_faces).name == "Lu and Jain"
