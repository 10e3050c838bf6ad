"""Results are reused while all that made them stays the same, and storing them never gets in a job's way."""

import os
from functools import partial

import numpy as np
import pytest

import facelab
from facelab.core.project.records import Role
from facelab.core.project.store import Project
from facelab.core.study import cache
from facelab.core.study.study import Study
from facelab.core.workflows.recognition import matching
from tests.expression.people import add_face

SLOT = ("result", None)
ARRAYS = {"names": np.array(["é", "two"]), "none": np.empty((0, 3)), "one": np.float32(2), "many": np.eye(3) > 0}


@pytest.fixture
def path(tmp_path):
    with Project.open(tmp_path / "closed.h5", create=True) as project:
        add_face(project, 0)
        add_face(project, 0, "smile", Role.PROBE, marked=False)
    return project.path


def test_arrays_come_back_whole_for_their_inputs_alone(path):
    with Study.open(path, write=False) as study:
        study.cache.put(SLOT, [1, "a"], ARRAYS)
    with Study.open(path, write=False) as study:
        np.testing.assert_equal(study.cache.find(SLOT, [1, "a"]), ARRAYS)
        assert study.cache.find(SLOT, [2, "a"]) is None
        assert study.cache.find(("result", 0), [1, "a"]) is None


def test_a_damaged_result_counts_as_none(path):
    values = np.random.default_rng(0).normal(size=50)
    with Study.open(path, write=True) as study:
        assert study.cache.find(SLOT, 1) is None
        study.cache.put(SLOT, 1, {"values": values})
        study.cache.save()
        np.testing.assert_equal(study.cache.find(SLOT, 1), {"values": values})
    path.write_bytes(path.read_bytes().replace(values[7].tobytes(), bytes(8)))
    with Study.open(path, write=True) as study:
        assert study.cache.find(SLOT, 1) is None


@pytest.mark.parametrize("changed", ["core/matching/robust.py", "resources/matcher.npz"])
def test_other_code_or_learned_files_outdate_results_and_runs(changed, path, monkeypatch):
    with Study.open(path, write=True) as study:
        run = matching.match(study, "rigid").info
        study.cache.put(SLOT, 1, ARRAYS)
        assert matching.is_current(study, run)
        read = type(path).read_bytes
        with monkeypatch.context() as patched:
            patched.setattr(
                type(path), "read_bytes", lambda file: read(file) + b"#" * file.as_posix().endswith(changed)
            )
            cache.code_version.cache_clear()
            try:
                assert not matching.is_current(study, run)
                assert study.cache.find(SLOT, 1) is None
            finally:
                cache.code_version.cache_clear()


def test_an_export_neither_waits_for_a_writer_nor_keeps_one_out(path, tmp_path):
    def write_meanwhile(stage, done, total):
        with Project.open(path, wait=0) as writer:
            writer.update_scan(0, attributes={"stage": stage})

    assert facelab.export(path, tmp_path / "a.csv", progress=write_meanwhile).points == 105
    with Project.open(path) as writer:
        writer.compact()
        assert facelab.export(path, tmp_path / "b.csv").points == 105


@pytest.mark.parametrize("write", [False, True])
def test_a_project_that_cannot_grow_stays_as_it_is_and_has_nothing_unsaved(write, path):
    resource = pytest.importorskip("resource")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with Study.open(path, write=write) as study:
        points = study.scan(0).all_landmarks()
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
        try:
            study.cache.save()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (path.read_bytes(), study.project.unsaved) == (before, False)
        assert study.scan(0).all_landmarks() == points


def test_a_project_that_the_caller_opened_read_only_is_never_written_to(path):
    before = path.read_bytes()
    with Project.open(path, read_only=True) as project:
        facelab.landmarks(project, "p0_neutral")
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name == "nt", reason="Windows does not replace a file that is being read")
def test_nothing_is_stored_once_a_scan_has_been_erased(path):
    with Study.open(path, write=False) as study:
        study.cache.put(SLOT, 1, {"secret": np.frombuffer(b"made from the erased scan", np.uint8)})
        facelab.remove(path, "p0_smile")
    assert b"made from the erased scan" not in path.read_bytes()


def test_a_score_does_not_rest_on_stored_proposals_nor_a_rate_on_the_probes_landmarks(path):
    with Study.open(path, write=True) as study:
        first = matching.match(study, "rigid").scores
        probe = study.scan(1)
        moved = {
            label: point.at(np.add(point.position, 3), point.source) for label, point in probe.landmarks.points.items()
        }
        probe.change_points(moved)
        assert matching.match(study, "rigid").scores == first
        probe.change_points({label: point.at(point.position) for label, point in moved.items()})
        assert matching.match(study, "rigid").scores != first
        unaided = matching.match(study, "rigid", probe_landmarks=False)
        probe.change_points({"nose_tip": moved["chin"].at(moved["chin"].position)})
        assert matching.is_current(study, unaided.info)
        add_face(study.project, 1)
        assert facelab.evaluate(study.project, "rigid").scores[0, 0] == pytest.approx(unaided.scores[0, 0])


def test_only_dense_scans_lose_what_is_forgotten_and_the_current_one_keeps_it():
    memory, built = cache.Cache(None), []
    scans = {"light": (1, 200_000), "dense": (2, 1_000_000), "current": (3, 1_000_000)}
    for _ in range(2):
        for name, scan in scans.items():
            for part in ("mesh", "geodesics"):
                memory.held(*scan, part, None, partial(built.append, (name, part)))
        memory.forget_of_dense(["geodesics"], but=3)
    assert built[6:] == [("dense", "geodesics")]
