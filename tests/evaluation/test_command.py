import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import facelab
from facelab.core.errors import FaceLabError
from facelab.core.formats.scans import write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.labels import MANUAL
from facelab.core.matching.rigid import Rigid
from facelab.core.project.records import Role, ScanInfo
from facelab.core.project.store import Project
from facelab.core.simulation.degradations import degrade
from facelab.core.study.study import Study
from facelab.core.workflows.recognition import thresholds
from facelab.core.workflows.recognition.evaluation import evaluate
from facelab.core.workflows.recognition.experiments import experiment, variants
from tests.evaluation import studies


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with Project.open(tmp_path_factory.mktemp("study") / "study.h5", create=True) as project:
        studies.fill(project)
    return project.path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original, tmp_path / "study.h5")


@pytest.fixture
def figures(cli, path):
    def run(*options):
        outcome = cli("evaluate", path, "--method", "rigid", "--json", *options)
        assert outcome.code == 0, outcome.err
        return json.loads(outcome.out)

    return run


def run_count(path):
    with Project.open(path, read_only=True) as project:
        return len(project.runs)


def test_the_figures_are_those_of_the_scores_that_match_writes(cli, figures, path, tmp_path):
    assert cli("match", path, "--method", "rigid", "--scores", tmp_path / "scores.csv").code == 0
    header, *rows = csv.reader((tmp_path / "scores.csv").read_text().splitlines())
    best = [header[1 + np.argmin(np.array(row[1:], float))] for row in rows]
    right = sum(row[0].split("_")[0] == name.split("_")[0] for row, name in zip(rows, best, strict=True))

    result = figures("--probe-landmarks")
    assert (result["rank1"], result["probes"], result["failed"]) == (right / 9, 9, 0)
    assert right == 8
    assert 0 < result["vr_at_far_0.001"] < 1
    assert 0 < result["eer"] < 0.5
    assert not result["intervals"]["vr_at_far_0.001"]["resolved"]
    assert run_count(path) == 1


def test_a_new_subject_label_needs_no_new_run_but_a_new_role_does(figures, path):
    figures()
    with Project.open(path) as project:
        project.update_scan(project.find("mislabelled").id, subject="bob")
    assert (figures()["rank1"], run_count(path)) == (1, 1)
    with Project.open(path) as project:
        project.update_scan(project.find("mislabelled").id, role=Role.NONE)
    assert (figures()["probes"], run_count(path)) == (8, 2)


def test_a_probe_with_no_face_is_a_miss(figures, path):
    with Project.open(path) as project:
        project.add_scan(ScanInfo("wall", "cy", role=Role.PROBE), Mesh(100 * np.eye(3), np.array([[0, 1, 2]])))
    result = figures("--by", "yaw")
    assert (result["rank1"], result["probes"], result["failed"]) == (0.8, 10, 1)
    assert result["by"]["yaw"]["unknown"]["failed"] == 1


def test_breakdowns(figures):
    by = figures("--by", "yaw", "--by", "site", "--by", "expression size")["by"]
    counts = {name: {group: part["probes"] for group, part in groups.items()} for name, groups in by.items()}
    assert counts == {
        "yaw": {"0° to 15°": 5, "15° to 30°": 4},
        "site": {"north": 4, "south": 5},
        "expression size": {"neutral": 5, "small": 4},
    }
    assert (by["site"]["north"]["rank1"], by["site"]["south"]["rank1"]) == (1, 0.8)


def test_breakdowns_by_what_is_measured_on_the_probes(figures, path):
    with Project.open(path) as project:
        probe = project.find("cy_1")
        mesh, landmarks = project.mesh(probe.id), project.landmarks(probe.id).positions(MANUAL)
        for name in "noise-2", "cover-mask":
            worse = degrade(mesh, probe.frame, landmarks, name, np.random.default_rng(0))
            project.add_scan(replace(probe, name=name), worse)
    by = figures("--by", "quality", "--by", "cover")["by"]
    assert by["quality"]["1.2 mm noise or more"]["probes"] == 1
    assert [part["probes"] for part in by["cover"].values()] == [10, 1]


def test_protocols(figures, tmp_path):
    everyone = figures("--protocol", "all-against-all")
    assert everyone["genuine_pairs"] + everyone["impostor_pairs"] == 13 * 12
    open_set = figures("--protocol", "open-set")
    assert (open_set["gallery"], open_set["strangers"]) == (3, 2)
    assert open_set["open_set_rank1_at_fpir_0.01"] is not None
    (tmp_path / "probes.txt").write_text("ann_1\nmislabelled\n")
    assert figures("--probe-list", tmp_path / "probes.txt")["rank1"] == 0.5


def test_methods_and_other_programs_side_by_side(figures, path, tmp_path):
    with Project.open(path) as project:
        theirs = studies.write_perfect_similarities(project, tmp_path / "theirs.csv")
    warp, other = figures("--method", "warp", "--set", "landmarks=15", "--other", theirs, "--polarity", "similarity")[
        "compared"
    ]
    assert (warp["method"], warp["normalised_by_gallery"]) == ("warp (landmarks=15)", False)
    assert (other["method"], other["normalised_by_gallery"], other["rank1"], other["eer"]) == ("theirs.csv", None, 1, 0)
    assert other["against_first"]["rank1"]["value"] == pytest.approx(1 / 9)
    assert other["against_first"]["rank1"]["verdict"] == "no clear difference"


def test_the_polarity_of_a_score_file_is_read_or_asked_for_and_never_guessed(cli, figures, path, tmp_path):
    with Project.open(path) as project:
        mute = studies.write_perfect_similarities(project, tmp_path / "mute.csv")
        telling = studies.write_perfect_similarities(project, tmp_path / "telling.csv", "Probe (similarities)")
    assert "--polarity" in cli("evaluate", path, "--other", mute).err
    assert figures("--other", mute, "--polarity", "distance")["compared"][0]["rank1"] == 0
    assert figures("--other", telling)["compared"][0]["rank1"] == 1
    assert "not a distance" in cli("evaluate", path, "--other", telling, "--polarity", "distance").err


def test_a_rate_says_what_it_rests_on(cli, figures, path):
    for options, probes in ((), 0), (("--probe-landmarks",), 9):
        result = figures(*options)
        assert (result["probes_with_given_landmarks"], result["gallery_with_given_landmarks"]) == (probes, 4)
    text = cli("evaluate", path, "-m", "warp (normalise=on)", "-m", "rigid", "--probe-landmarks").out
    assert "warp (normalise=True): Normalised by the gallery" in text
    assert "rigid: Not normalised by the gallery; given landmarks on 9 probes and 4 gallery scans." in text


@pytest.mark.parametrize(
    ("names", "settings", "steps"),
    [
        (["rigid", "rigid"], {"steps": ["2"]}, [8, 2]),
        (["rigid"], {"steps": ["2", "3"]}, [2, 3]),
        (["rigid", "rigid"], {"steps": ["2", "3"]}, [2, 3]),
        (["rigid (steps=5, points=50)", "nose"], {"steps": ["2"]}, [5, 2]),
    ],
)
def test_one_method_under_several_settings(names, settings, steps):
    assert [method.steps for method in variants(names, settings)] == steps


def test_a_measured_threshold_lets_any_method_decide_until_it_is_forgotten(cli, path, tmp_path):
    with Project.open(path) as project:
        project.update_scan(project.find("mislabelled").id, subject="bob")
        write_scan(file := tmp_path / "cy.ply", project.mesh(project.find("cy_1").id))
    assert "facelab threshold" in cli("verify", path, file, "cy", "-m", "rigid").err

    kept = json.loads(cli("threshold", path, "-m", "rigid", "--far", "0.05", "--json").out)
    assert (kept["impostor_pairs"], kept["extrapolated"]) == (27, False)
    own, other = (facelab.verify(path, file, claim, "rigid", false_accept_rate=0.05) for claim in ("cy", "di"))
    assert (own.accepted, other.accepted, own.threshold) == (True, False, kept["threshold"])
    assert facelab.identify(path, file, "rigid", false_accept_rate=0.5).threshold == kept["threshold"]
    assert facelab.identify(path, file, "rigid", settings={"steps": 3}).threshold is None
    facelab.forget_threshold(path, "rigid")
    assert facelab.identify(path, file, "rigid").threshold is None
    assert "who are not in it" in cli("threshold", path, "-m", "warp", "--set", "normalise=on").err


def test_a_threshold_is_not_used_once_the_scores_may_have_changed(path, monkeypatch):
    facelab.measure_threshold(path, "rigid")
    monkeypatch.setattr(thresholds, "code_version", lambda: "another release")
    with Study.open(path, write=False) as study:
        assert thresholds.threshold(study, Rigid(), 0.01) is None
        assert "Measure it again" in str(thresholds.measured_threshold(study, Rigid()))


def test_the_report_stands_alone_and_keeps_names_as_text(cli, path, tmp_path):
    with Project.open(path) as project:
        attributes = {"site": r"$\broken{$", "a/b:<i>": "=1"}
        project.update_scan(project.find("mislabelled").id, name="<script>x</script>", attributes=attributes)
    outcome = cli("evaluate", path, "--method", "rigid", "--misses", "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")

    assert outcome.code == 0
    assert "88.9%" in outcome.out
    assert "<script>x</script>" in outcome.out
    assert "too few" in outcome.err
    assert all(text in page for text in ("88.9%", "By yaw", "By site", "numpy", "too few", "&lt;script&gt;x"))
    assert not any(text in page for text in ("<script", "<i>", "href=", "http://", "https://", str(tmp_path)))
    assert set(re.findall(r'src="(\w+:)', page)) == {"data:"}


def test_exported_scores_give_the_same_figures_again(cli, figures, path, tmp_path):
    ours = figures("--by", "site", "--export", tmp_path / "out")
    out = tmp_path / "out"
    for name in "cmc", "roc", "det", "distributions", "score-map", "by-site":
        assert (out / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert "Not normalised by the gallery; given landmarks on no probe and 4 gallery scans" in (
            out / f"{name}.svg"
        ).read_text("utf-8")
    first = {
        name: next(csv.DictReader((out / f"{name}.csv").read_text().splitlines())) for name in ("figures", "curves")
    }
    assert float(first["figures"]["value"]) == float(first["curves"]["rate"]) == ours["rank1"]
    assert len((out / "ranks.csv").read_text().splitlines()) == 10
    again = json.loads(cli("evaluate", path, "--method", "none", "--other", out / "scores-rigid.csv", "--json").out)
    assert again["intervals"] == ours["intervals"]


def test_the_degradation_study_harms_the_probes_and_not_the_project(path, tmp_path):
    names, report = ["noise-0.8", "cover-mask+depth-camera"], tmp_path / "report.html"
    found = facelab.experiment(path, ["rigid", "nose"], degradations=names, degrade_probes=1, by="site", report=report)
    for steps in found.degraded:
        assert [(name, each.figures.probes) for name, each in steps] == [(name, 4) for name in ("none", *names)]
        intact, noisy, _ = (each.trials.genuine[:, 0] for _, each in steps)
        assert np.median(noisy - intact) > 0
    assert run_count(path) == 2
    assert all(text in report.read_text("utf-8") for text in (*names, "Paired test", "no clear difference"))
    assert list(found.as_dict()["compared"][0]["degraded"]) == ["none", *names]


def test_results_of_different_protocols_are_not_put_side_by_side(path):
    with Project.open(path) as project, pytest.raises(FaceLabError, match="same probes and gallery"):
        experiment(
            Study(project), [evaluate(Study(project), "rigid"), evaluate(Study(project), "rigid", protocol="open-set")]
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--far", "5"], "between 0 and 1"),
        (["--by", "height"], "no attribute 'height'"),
        (["--protocol", "best"], "no protocol 'best'"),
        (["--set", "speed=3"], "no setting 'speed'"),
        (["--method", "rigid"], "named twice"),
        (["--polarity", "distance"], "score files"),
        (["--degradation", "noise-lots"], "noise-N"),
        (["--degradation", "rain"], "no degradation 'rain'"),
        (["--other", "absent.csv"], "no such file"),
        (["--report", "PROJECT"], "will not be overwritten"),
    ],
)
def test_mistakes_are_refused_before_any_matching(cli, path, options, message):
    outcome = cli("evaluate", path, "--method", "rigid", *(path if each == "PROJECT" else each for each in options))
    assert (outcome.code, outcome.out, run_count(path)) == (1, "", 0)
    assert message in outcome.err


def test_a_failed_scan_is_named_with_its_cause(figures, path):
    with Project.open(path) as project:
        scan = next(scan for scan in project.scans if scan.role == Role.GALLERY)
        project.save_landmarks(scan.id, project.landmarks(scan.id).scaled(0))
    assert any(f"{scan.name}: The landmarks coincide" in warning for warning in figures()["warnings"])


def test_with_no_gallery_the_protocol_is_first_neutral_and_that_is_said(cli, path, figures):
    assert "first-neutral" not in " ".join(figures()["warnings"])
    with Project.open(path) as project, project.transaction():
        for scan in project.scans:
            project.update_scan(scan.id, role=Role.NONE)
    chosen, asked = figures(), figures("--protocol", "first-neutral")
    assert "so the protocol is first-neutral" in chosen["warnings"].pop(0)
    assert (chosen["protocol"], chosen["gallery"], chosen["rank1"]) == (asked["protocol"], 4, asked["rank1"])
    assert "so the protocol is first-neutral" in cli("evaluate", path, "-m", "rigid").err
    assert facelab.evaluate(path, "rigid").protocol == asked["protocol"]
    assert "no gallery" in cli("evaluate", path, "--protocol", "roles").err
