import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from facelab.core import workers
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.detection import detect
from facelab.core.workflows.demo import write_demo_scans
from facelab.core.workflows.exchange.scans import import_scans
from facelab.core.workflows.recognition.matching import match


@pytest.fixture
def allow(monkeypatch):
    monkeypatch.setattr(workers, "FEWEST_ITEMS", 1)
    monkeypatch.setattr(workers, "core_count", lambda: 2)
    return lambda: monkeypatch.setattr(workers, "_allowed", True)


def test_workers_give_what_threads_do_and_their_results_are_kept(tmp_path, allow, monkeypatch):
    manifest = write_demo_scans(tmp_path / "scans", people=2, controls=0, probes=2, spacing=2.5)
    (tmp_path / "broken.ply").write_text("no scan")

    def job(name):
        with Study.open(tmp_path / name, write=True, create=True) as study:
            failures = import_scans(study, [manifest, tmp_path / "broken.ply"]).failures
            scores = match(study).scores
            assert not detect(study).failures
            return failures, scores, [(scan.info, scan.landmarks, scan.quality.noise_mm) for scan in study.scans()]

    failures, scores, scans = job("threads.h5")
    allow()
    # Here no file can be read and no probe prepared, so only workers can have done it.
    monkeypatch.setattr("facelab.core.workflows.exchange.scans.read_scan", None)
    face = Scan.face
    monkeypatch.setattr(Scan, "face", lambda scan, *a, **k: None if scan.info.role == "probe" else face(scan, *a, **k))
    in_workers = job("workers.h5")
    assert in_workers[0] == failures and "broken.ply was not imported: it is not a PLY file" in failures[0]
    np.testing.assert_array_equal(in_workers[1], scores)
    assert in_workers[2] == scans


def test_a_script_gets_no_workers_and_a_batch_goes_on_without_one_that_was_killed(allow):
    assert workers.Workers(10**6).run(os.getpid) == os.getpid()
    allow()
    with workers.Workers(1) as pool:
        assert (worker := pool.run(os.getpid)) != os.getpid()
        os.kill(worker, signal.SIGTERM)
        time.sleep(0.5)
        assert pool.run(os.getpid) == os.getpid()


def test_workers_end_with_a_killed_program_and_import_nothing_from_its_folder(tmp_path):
    (tmp_path / "multiprocessing.py").write_text("raise SystemExit(3)")
    program = (
        "import os, time; from facelab.core import workers; workers.allow_workers(); workers.core_count = lambda: 2;"
        "pool = workers.Workers(10**6); print(pool.run(os.getpid) != os.getpid(), flush=True); time.sleep(60)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(workers.__file__).parents[2])}
    command = [sys.executable, "-P", "-c", program]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "True\n"
        process.kill()
        assert process.communicate(timeout=30)[0] == ""  # a worker that lived on would keep the pipe open
