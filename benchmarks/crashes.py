"""Kill FaceLab at random moments and starve it of disk space, then check that nothing it reported is lost.

python -m benchmarks.crashes [--kills 1000] [--failures 200] [--small-disk FOLDER]

A forked child imports, edits, detects, matches, trims, changes a setting (as schemes, regions, thresholds and kept
comparisons do), caches a template and compacts at random, and reports each job when it returns. Write
failures come from a file-size limit or, with --small-disk, from filling a small file system such as a tmpfs.
Needs a POSIX system.
"""

import argparse
import json
import os
import random
import resource
import shutil
import signal
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import SaveError
from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark
from facelab.core.project.encoding import unpack_arrays
from facelab.core.project.records import Role
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.core.study.cache import code_version
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.detection import detect
from facelab.core.workflows.exchange.scans import import_scans
from facelab.core.workflows.recognition.matching import match

JOBS = ("edit", "import", "detect", "match", "trim", "setting", "cache", "compact")
FILES = 12
TRIALS_PER_PROJECT = 20


@dataclass
class Reported:
    """What the children have said is done."""

    scans: set[str] = field(default_factory=set)
    detected: set[str] = field(default_factory=set)
    runs: dict[int, str] = field(default_factory=dict)
    trims: dict[str, int] = field(default_factory=dict)  # each trims one more triangle
    setting: float = 0.0
    edits: dict[str, float] = field(default_factory=dict)  # each edit puts a scan's point at a later time

    def add(self, job: str, name: str = "", value: float | str = 0) -> None:
        if job == "import":
            self.scans.add(name)
        elif job == "detect":
            self.detected.add(name)
        elif job == "match":
            self.runs[int(name)] = str(value)
        elif job == "trim":
            self.trims[name] = int(value)
        elif job == "setting":
            self.setting = float(value)
        elif job == "edit":
            self.edits[name] = float(value)


def do_job(job: str, project: Project, files: list[Path], rng: random.Random) -> tuple:
    scan, study = rng.choice(project.scans), Study(project)
    if job == "edit":
        now = time.monotonic()
        project.save_landmarks(scan.id, project.landmarks(scan.id).updated({"clock": Landmark.at([now, 0, 0])}))
        return scan.name, now
    if job == "import":
        file = files[min(len(project.scans), FILES - 1)]
        assert not import_scans(study, [file], subject=file.stem, role=Role.PROBE).failures
        return (file.stem,)
    if job == "detect":
        assert not detect(study, [scan.id]).failures
        return (scan.name,)
    if job == "match":
        run = match(study, probes=[scan.id], gallery=[0, 1])
        return run.info.id, digest(run.scores)
    if job == "trim":
        count = int(project.trimmed(scan.id).sum()) + 1
        project.save_trimmed(scan.id, np.arange(scan.triangles) < count)
        return scan.name, count
    if job == "setting":
        project.save_setting("clock", {"now": (now := time.monotonic()), "padding": "x" * rng.randrange(20_000)})
        return "", now
    if job == "cache":
        study.cache.put(("copy", scan.id), scan.geometry_key, {"vertices": project.mesh(scan.id).vertices})
        _ = study.scan(scan.id).template
        study.cache.save()
        return ()
    project.compact()
    return ()


def work(path: Path, files: list[Path], seed: int, say: Callable[..., None], size_limit: int | None) -> None:
    """Until killed, or until a save fails."""
    rng = random.Random(seed)
    if size_limit is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    with Project.open(path) as project:
        for _ in range(300):
            job = rng.choice(JOBS)
            for _ in range(10 if job == "edit" else 1):  # edits are so quick that few kills would meet one
                say("start", job)
                try:
                    say("done", job, *do_job(job, project, files, rng))
                except SaveError:
                    return say("refused", job)
    return None


def trial(
    path: Path, files: list[Path], rng: random.Random, *, kill: bool, size_limit: int | None = None
) -> list[list]:
    reading, writing = os.pipe()
    seed = rng.getrandbits(32)
    if (child := os.fork()) == 0:
        try:
            work(path, files, seed, lambda *event: os.write(writing, json.dumps(event).encode() + b"\n"), size_limit)
        except BaseException:
            os.write(writing, json.dumps(["crashed", traceback.format_exc()]).encode() + b"\n")
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        lines = [pipe.readline()]
        if kill:
            time.sleep(rng.uniform(0, 0.25))
            os.kill(child, signal.SIGKILL)
        lines += pipe
    status = os.waitpid(child, 0)[1]
    events = [json.loads(line) for line in lines]
    assert kill or status == 0, f"the child died with status {status}"
    assert events[-1][0] != "crashed", events[-1][1]
    return events


def check(path: Path, reported: Reported, surfaces: dict[str, str], *, read_only: bool) -> None:
    with Project.open(path, read_only=read_only) as project:
        assert reported.scans <= {scan.name for scan in project.scans}
        for scan in project.scans:
            assert digest(project.mesh(scan.id).vertices) == surfaces[scan.name]
            points = project.landmarks(scan.id)
            assert set(points.points) == {*scan.settled, *scan.proposed}
            assert scan.name not in reported.detected or all(map(points.placed, MANUAL))
            assert scan.name not in reported.edits or points.require(["clock"])[0, 0] >= reported.edits[scan.name]
            assert project.trimmed(scan.id).sum() >= reported.trims.get(scan.name, 0)
            if packed := project.cached(("copy", scan.id)):
                copy = unpack_arrays(digest(code_version(), scan.geometry_key), packed)
                assert digest(copy["vertices"]) == surfaces[scan.name]
        assert project.setting("clock", {"now": 0})["now"] >= reported.setting
        scores = {run.id: digest(project.run(run.id).scores) for run in project.runs}
        assert reported.runs.items() <= scores.items()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--failures", type=int, default=200)
    parser.add_argument("--small-disk", type=Path, help="an empty folder on a file system of 20 to 100 MB")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory(dir=options.small_disk) as disk:
        files = [Path(scratch, f"face{number}.ply") for number in range(FILES)]
        for number, file in enumerate(files):
            write_scan(file, make_face(number, spacing=3)[0])
        surfaces = {file.stem: digest(read_scan(file).mesh.vertices) for file in files}
        start, path, ballast = Path(scratch, "start.h5"), Path(disk, "project.h5"), Path(disk, "ballast")
        with Project.open(start, create=True) as project:
            import_scans(Study(project), files[:2], role=Role.GALLERY)
            for job in JOBS:  # so that the children inherit the compiled code
                do_job(job, project, files, rng)

        stopped: dict[str, Counter[str]] = {"kills": Counter(), "write failures": Counter()}
        # A trial that compacts the project early may never run out of room, and then another takes its place.
        for number in range(options.kills + 3 * options.failures):
            if number >= options.kills and stopped["write failures"].total() == options.failures:
                break
            if number % TRIALS_PER_PROJECT == 0:
                shutil.copy(start, path)
                reported = Reported()
            kill, room = number < options.kills, rng.randrange(rng.choice([20_000, 600_000]))
            if not kill and options.small_disk:
                ballast.write_bytes(bytes(max(0, shutil.disk_usage(disk).free - room)))
            limit = None if kill or options.small_disk else path.stat().st_size + room
            events = trial(path, files, rng, kill=kill, size_limit=limit)
            ballast.unlink(missing_ok=True)
            for kind, *details in events:
                if kind == "done":
                    reported.add(*details)
            if kill or events[-1][0] == "refused":
                stopped["kills" if kill else "write failures"][events[-1][1]] += 1
            for read_only in (True, False):
                check(path, reported, surfaces, read_only=read_only)
    for cause, jobs in stopped.items():
        print(f"{jobs.total()} {cause} ({', '.join(f'{job} {jobs[job]}' for job in JOBS)}): nothing lost")


if __name__ == "__main__":
    main()
