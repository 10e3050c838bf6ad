"""Accuracy and speed of matching, each figure beside its target.

    python -m benchmarks.matching ict_face_model.npz [--only PART ...] [--seeds 101 102 103] [--work FOLDER]

accuracy  robust on frontal, multiview and wild, fully automatic, pooled over the seeds
library   the first seed's frontal set again with no control scans
paper     lu-jain against rigid, with the gallery's and controls' true landmarks
speed     against small_gicp and Open3D (the `benchmark` extra)
crowd     a gallery of 5,000: accuracy, search time, memory and cold start (it needs 8 GB of disk)

With --work the sets are kept, and used again by the next run.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.reporting import show
from facelab.core.matching.rigid import Rigid
from facelab.core.matching.robust import QUICK, Level, Robust, starts
from facelab.core.progress import core_count, parallel_map, silent
from facelab.core.project.records import Role, Run
from facelab.core.project.store import Project
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.detection import detect
from facelab.core.workflows.exchange.scans import import_scans
from facelab.core.workflows.recognition.gallery import enrol, require_scans
from facelab.core.workflows.recognition.identification import acceptance_threshold
from facelab.core.workflows.recognition.matching import match

TARGETS = {"frontal": (99.5, 99, 97), "multiview": (99.5, 99, 97), "wild": (98, 96, 92)}
MARGINS = {"frontal": 7, "multiview": 10}
HUNDRED_POINTS = Level(
    100, QUICK.modes, (2, 2, 1.5, 1.5, 1, 1, 0.5, 0.5), 3
)  # as in robust, late steps reuse curvature

# Run in a process of its own, so that the peak memory is the command's alone.
COMMAND = """
import atexit, sys
from facelab.cli import main
peak = lambda: next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
atexit.register(lambda: print(peak() if sys.platform == "linux" else "nan", file=sys.stderr))
main(sys.argv[1:])
"""


def command(*arguments: object) -> tuple[float, float]:
    """Seconds and peak GB of one `facelab` command."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", COMMAND, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, float(done.stderr.split()[-1]) / 2**20


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats + 1):  # the first may compile
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Outcome:
    """Runs pooled under one threshold. A failed probe, or a tie with an impostor, is a miss."""

    def __init__(self) -> None:
        self.genuine, self.rivals, self.impostors, self.strangers = [], [], [], []

    def add(self, project: Project, run: Run) -> "Outcome":
        probes, gallery = ([project.info(scan).subject for scan in ids] for ids in (run.info.probes, run.info.gallery))
        same, scores = np.array(probes)[:, None] == np.array(gallery), np.nan_to_num(run.scores, nan=np.inf)
        known, others = same.any(1), np.where(same, np.inf, scores).min(1)
        self.genuine += scores[same].tolist()
        self.rivals += others[known].tolist()
        self.strangers += others[~known].tolist()
        self.impostors += scores[~same].tolist()
        return self

    def rank1(self, threshold: float | list[float] = np.inf) -> float:
        return 100 * np.mean(np.array(self.genuine) < np.minimum(self.rivals, threshold))

    def verified(self) -> float:
        return 100 * np.mean(self.genuine < np.quantile(self.impostors, 0.001, method="lower"))

    def open_set(self) -> float:
        return self.rank1(np.quantile(self.strangers, 0.01, method="lower"))


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.peer_times = options, folder, cache(self._peer_times)

    def scans(self, protocol: str, seed: int, **sizes: int) -> Path:
        given = {"protocol": protocol, "seed": seed, "people": self.options.people, "strangers": 30} | sizes
        folder = self.folder / "-".join(map(str, given.values()))
        if not (folder / "unlabelled.csv").exists():
            arguments = [f"--{name}={value}" for name, value in (given | {"model": self.options.model}).items()]
            script = Path(__file__).with_name("make_scans.py")
            subprocess.run([sys.executable, script, folder, *arguments], check=True, stdout=sys.stderr)
        return folder

    def project(self, scans: Path, manifest: str = "unlabelled") -> Project:
        """Imported and detected."""
        project = Project.open(scans / f"{manifest}.h5", create=True)
        if not project.scans:
            print(
                *import_scans(Study(project), [scans / f"{manifest}.csv"]).failures, sep="\n", end="", file=sys.stderr
            )
        detect(Study(project), missing_only=True)
        return project

    def accuracy(self) -> None:
        seeds = self.options.seeds
        list(parallel_map(lambda each: self.scans(*each), [(name, seed) for name in TARGETS for seed in seeds]))
        for protocol, targets in TARGETS.items():
            pooled, limits = Outcome(), ([], [])
            for seed in seeds:
                with self.project(self.scans(protocol, seed)) as project:
                    pooled.add(project, run := match(Study(project)))
                    enrolled = {project.info(scan).subject for scan in run.info.gallery}
                    for probe in run.info.probes:
                        limit = acceptance_threshold(Study(project), run, probe_id=probe) or 0.0
                        limits[project.info(probe).subject in enrolled].append(limit)
            show(f"{protocol}: rank-1 of {len(pooled.genuine)} probes, %", pooled.rank1(), f"{targets[0]}")
            show(f"{protocol}: VR at 0.1% FAR, %", pooled.verified(), f"{targets[1]}")
            show(f"{protocol}: rank-1 and accepted, letting in 1% of strangers, %", pooled.open_set(), f"{targets[2]}")
            show(f"{protocol}: rank-1 and accepted at the built-in threshold, %", pooled.rank1(limits[1]))
            let_in = 100 * np.mean(np.array(pooled.strangers) <= limits[0])
            show(f"{protocol}: strangers accepted at the built-in threshold, %", let_in, "at most 1")

    def library(self) -> None:
        with self.project(self.scans("frontal", self.options.seeds[0])) as project:
            controls = require_scans(Study(project), Role.CONTROL)
            with_controls = Outcome().add(project, match(Study(project))).rank1()
            try:
                self._cast(project, controls, Role.NONE)
                loss = with_controls - Outcome().add(project, match(Study(project))).rank1()
            finally:
                self._cast(project, controls, Role.CONTROL)
        show("frontal: rank-1 lost with no control scans, points", loss, "at most 0.5")

    def paper(self) -> None:
        for protocol, margin in MARGINS.items():
            with self.project(self.scans(protocol, self.options.seeds[0]), "manifest") as project:
                enrolled = {scan.subject for scan in project.scans if scan.role == Role.GALLERY}
                probes = [scan.id for scan in project.scans if scan.role == Role.PROBE and scan.subject in enrolled]
                rigid, deformable = (
                    Outcome().add(project, match(Study(project), method, probes=probes)).rank1()
                    for method in ("rigid", "lu-jain")
                )
            show(f"{protocol}: rigid rank-1, %", rigid)
            show(f"{protocol}: lu-jain rank-1, %", deformable, f"{max(90, min(rigid + margin, 98)):.1f}")

    def speed(self) -> None:
        peer, method = self.peer_times()["small_gicp"], Robust()
        with self.project(self.scans("frontal", self.options.seeds[0])) as project:
            path, probes = project.path, require_scans(Study(project), Role.PROBE)
            gallery = enrol(Study(project), method, require_scans(Study(project), Role.GALLERY), None, silent)
            prepared = [method.prepare(Study(project).scan(probe).face()) for probe in probes[::10]]
            rows = np.arange(len(gallery.ids))
            for run in project.runs:
                project.remove_run(run.id)

        def fit_all() -> None:
            def fit(probe: object) -> None:
                method.fit(HUNDRED_POINTS, probe, gallery.index, rows, *starts(probe, gallery.index))

            list(parallel_map(fit, prepared))

        one = best_time(fit_all) / (len(prepared) * len(rows))
        show("deformable fit of 100 points, 24 modes, 8 steps, all cores, us", one * 1e6)
        for name, seconds in self.peer_times().items():
            show(f"  times faster than {name}", seconds / one, "5" if name == "small_gicp" else "")
        times = []
        for _ in range(3):
            with Project.open(path) as project:
                project.save_cached({("gallery-robust", None): b""})  # so that enrolling counts too
            times.append(command("match", path)[0])
        show(f"facelab match, {len(probes)} x {len(rows)}, after detect, s", min(times))
        show("  times faster than small_gicp on the same pairs", peer * len(probes) * len(rows) / min(times), "5")

    def crowd(self) -> None:
        size, method = self.options.crowd, Robust()
        scans = self.scans("frontal", self.options.seeds[0], people=size, probed=min(size, 50), controls=0, strangers=0)
        with self.project(scans) as project:
            path, run = project.path, match(Study(project))
            show(f"{size} people: rank-1, %", Outcome().add(project, run).rank1(), "97")
            gallery = enrol(Study(project), method, run.info.gallery, None, silent).index
            prepared = [method.prepare(Study(project).scan(probe).face()) for probe in run.info.probes[::5]]
            file = scans / "scans" / project.info(run.info.probes[1]).file_name
        found = np.array([method.search(probe, gallery, 5).scores.argmin() for probe in prepared])
        show("  searches whose shortlist kept the best match, %", 100 * np.mean(found == run.scores[::5].argmin(1)))
        one = best_time(lambda: [method.search(probe, gallery, 5) for probe in prepared]) / len(prepared)
        show("  one prepared probe, ms", one * 1e3)
        show("  times faster than small_gicp", self.peer_times()["small_gicp"] * size / one, "50")
        seconds, memory = min(command("identify", path, file) for _ in range(3))
        show("  facelab identify from a cold start, s", seconds, "under 3")
        show("  its peak memory, GB", memory, "under 2")

    @staticmethod
    def _cast(project: Project, scans: Sequence[int], role: Role) -> None:
        with project.transaction():
            for scan in scans:
                project.update_scan(scan, role=role)

    def _peer_times(self) -> dict[str, float]:
        """Seconds for a pair, from the same starting pose as ours, as if the peer scaled perfectly to all cores."""
        import open3d
        import small_gicp

        with self.project(self.scans("frontal", self.options.seeds[0])) as project:
            gallery = [Study(project).scan(scan).face() for scan in require_scans(Study(project), Role.GALLERY)[:10]]
            probes = [Study(project).scan(scan).face() for scan in require_scans(Study(project), Role.PROBE)[::30]]
        sources = [Rigid(points=100).prepare(probe).shape.points.T.astype(float, order="C") for probe in probes]
        targets = [small_gicp.PointCloud(face.frame(face.mesh.vertices)) for face in gallery]
        trees = [small_gicp.KdTree(target) for target in targets]
        for target, tree in zip(targets, trees, strict=True):
            small_gicp.estimate_normals(target, tree)
        clouds = [small_gicp.PointCloud(source) for source in sources]

        def with_small_gicp() -> None:
            for target, tree in zip(targets, trees, strict=True):
                for cloud in clouds:
                    small_gicp.align(target, cloud, tree, registration_type="PLANE_ICP", max_correspondence_distance=10)

        def open3d_cloud(points: np.ndarray) -> object:
            return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))

        icp = open3d.pipelines.registration
        surfaces, few = [open3d_cloud(face.frame(face.mesh.vertices)) for face in gallery], sources[:5]
        for surface in surfaces:
            surface.estimate_normals()

        def with_open3d() -> None:  # it uses all cores by itself, and cannot be given a tree
            for surface in surfaces:
                for source in map(open3d_cloud, few):
                    icp.registration_icp(source, surface, 10, np.eye(4), icp.TransformationEstimationPointToPlane())

        times = {
            "small_gicp": best_time(with_small_gicp) / (len(targets) * len(clouds) * core_count()),
            "Open3D": best_time(with_open3d, 1) / (len(surfaces) * len(few)),
        }
        for name, seconds in times.items():
            show(f"{name}: rigid point-to-plane fit of 100 points, {core_count()} cores, us", seconds * 1e6)
        return times


def main() -> None:
    parts = ("accuracy", "library", "paper", "speed", "crowd")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102, 103])
    parser.add_argument("--people", type=int, default=100)
    parser.add_argument("--crowd", type=int, default=5000)
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, options.work or Path(scratch))
        for part in options.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
