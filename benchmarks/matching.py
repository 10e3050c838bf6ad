"""Accuracy and speed of matching, with default settings and no landmarks given unless a part says so.

    python -m benchmarks.matching ict_face_model.npz [--only PART ...] [--seed 101] [--work FOLDER]

clean   robust on frontal, multiview and wild
poor    robust on the sets of make_poor_scans.py; with --makehuman anny/data, on those heads too
own     robust on --sets FOLDER ..., each with an unlabelled.csv; scans named NAME_f0, NAME_f1 ... are fused
paper   lu-jain against rigid, with the gallery's and controls' true landmarks
speed   the commands, from files to scores, against small_gicp's fits alone (the `benchmark` extra)
noisy   importing depth-camera frames with hair and shoulders, against clean scans with as many points
crowd   a gallery of 5,000: accuracy, the shortlist, and a cold start (it needs 8 GB of disk)

With --work the sets and their projects are kept, and used again by the next run.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.make_poor_scans import KINDS, write_set
from benchmarks.reporting import show
from facelab.core.errors import FaceLabError
from facelab.core.matching.rigid import Rigid
from facelab.core.matching.robust import Robust
from facelab.core.progress import core_count, silent
from facelab.core.project.records import Role, Run
from facelab.core.simulation.families import ICT, Family, MakeHuman
from facelab.core.study.study import Study
from facelab.core.workflows.enrolment import enrol
from facelab.core.workflows.exchange.scans import import_scans
from facelab.core.workflows.recognition.frames import fuse
from facelab.core.workflows.recognition.identification import acceptance_threshold, stored_decision
from facelab.core.workflows.recognition.matching import match
from facelab.core.workflows.recognition.verdicts import Verdict

# Run in a process of its own, so that the peak memory is the command's alone.
COMMAND = """
import atexit, sys
from facelab.cli import main
peak = lambda: next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
atexit.register(lambda: print(peak() if sys.platform == "linux" else "nan", file=sys.stderr))
main()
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


def same_person(study: Study, run: Run) -> np.ndarray:
    probes, gallery = (
        [study.project.info(scan).subject for scan in ids] for ids in (run.info.probes, run.info.gallery)
    )
    return np.equal.outer(probes, gallery)


def rates(study: Study, run: Run) -> tuple[float, float]:
    """Rank-1, and verified at 0.1% false accepts, in %. A failed scan, or a tie with an impostor, is a miss."""
    same, scores = same_person(study, run), np.nan_to_num(run.scores, nan=np.inf)
    own, rivals = (np.where(pairs, scores, np.inf).min(1)[same.any(1)] for pairs in (same, ~same))
    return 100 * np.mean(own < rivals), 100 * np.mean(own < np.quantile(scores[~same], 0.001, method="lower"))


def show_accuracy(name: str, study: Study) -> None:
    """The rates, what early stopping costs of them, and the verdicts that `identify` would give."""
    run = match(study)
    same, found = same_person(study, run), rates(study, run)
    show(f"{name}: rank-1 / verified of {same.any(1).sum()} probes, %", "{:.1f} / {:.1f}".format(*found))
    lost = np.subtract(rates(study, match(study, settings={"early_stop": False})), found)
    stopped = run.fits["stopped"].mean()
    show(f"  points lost by stopping {stopped:.0%} of pairs early", "{:z.1f} / {:z.1f}".format(*lost), "at most 0.5")
    verdicts: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    false_claims = []
    for probe, scores, own in zip(run.info.probes, run.scores, same, strict=True):
        verdict = "failed"
        if np.isfinite(scores).any():
            verdict = stored_decision(study, run, probe, acceptance_threshold(study, run, probe_id=probe)).verdict
            verdict = "wrong" if verdict == Verdict.MATCH and not own[np.nanargmin(scores)] else verdict
            others = scores[~own & np.isfinite(scores)]
            for claim, score in enumerate(others):  # as `verify` judges it
                false_claims.append(score <= Robust().threshold(0.001, np.delete(others, claim)[:100]))
        verdicts[bool(own.any())][verdict] += 1
    for enrolled, names in ((True, ("match", "undecided", "stranger", "wrong")), (False, ("stranger", "wrong"))):
        if total := verdicts[enrolled].total():
            shares = " / ".join(f"{100 * verdicts[enrolled][each] / total:.1f}" for each in names)
            show(f"  {total} {'enrolled' if enrolled else 'strangers'}: {' / '.join(names)}, %", shares)
    show("  false claims accepted, %", f"{100 * np.mean(false_claims):.3f}", "at most 0.1")


class Benchmarks:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder

    def scans(self, protocol: str, **sizes: int) -> Path:
        given = {
            "protocol": protocol,
            "seed": self.options.seed,
            "people": self.options.people,
            "strangers": 30,
        } | sizes
        folder = self.folder / "-".join(map(str, given.values()))
        if not (folder / "unlabelled.csv").exists():
            arguments = [f"--{name}={value}" for name, value in (given | {"model": self.options.model}).items()]
            script = [sys.executable, "-m", "benchmarks.make_scans", str(folder)]
            subprocess.run([*script, *arguments], check=True, stdout=sys.stderr)
        return folder

    def poor_scans(self, kind: str, name: str, family: Family) -> Path:
        folder = self.folder / f"{kind}-{name}-{self.options.seed}-{self.options.people}"
        if not (folder / "unlabelled.csv").exists():
            write_set(folder, kind, family, self.options.seed, self.options.people, 30)
        return folder

    def study(self, scans: Path, manifest: str = "unlabelled") -> Study:
        """The set imported, with the frames of each capture fused."""
        study = Study.open(self.folder / f"{scans.name}-{manifest}.h5", write=True, create=True)
        if not study.project.scans:
            failures, captures = import_scans(study, [scans / f"{manifest}.csv"]).failures, defaultdict(list)
            for scan in study.project.scans:
                if capture := re.fullmatch(r"(.*)_f\d+", scan.name):
                    captures[capture[1]].append(scan.id)
            for name, frames in captures.items():
                try:
                    fuse(study, frames)
                except FaceLabError as error:  # then its first frame stands for it
                    failures.append(f"{name}: {error}")
                    for frame in frames[1:]:
                        study.project.update_scan(frame, role=Role.NONE)
            print(*failures, sep="\n", end="\n" * bool(failures), file=sys.stderr)
        return study

    def clean(self) -> None:
        for protocol in ("frontal", "multiview", "wild"):
            with self.study(self.scans(protocol)) as study:
                show_accuracy(protocol, study)

    def poor(self) -> None:
        families: dict[str, Family] = {"ICT": ICT.load(self.options.model)}
        if self.options.makehuman:
            families["MakeHuman"] = MakeHuman.load(self.options.makehuman)
        for name, family in families.items():
            for kind in self.options.kinds:
                with self.study(self.poor_scans(kind, name, family)) as study:
                    show_accuracy(f"{kind}, {name}", study)

    def own(self) -> None:
        for folder in self.options.sets:
            with self.study(folder) as study:
                show_accuracy(folder.name, study)

    def paper(self) -> None:
        for protocol in ("frontal", "multiview"):
            with self.study(self.scans(protocol), "manifest") as study:
                for method in ("rigid", "lu-jain"):
                    show(f"{protocol}: {method} rank-1, %", rates(study, match(study, method))[0])

    def speed(self) -> None:
        """Each time is the best of three, so that nothing is compiled in it."""
        manifest, path = self.scans("frontal") / "unlabelled.csv", self.folder / "speed.h5"

        def from_files(*steps: str) -> list[float]:
            path.unlink(missing_ok=True)
            return [command("import", path, manifest)[0], *(command(step, path)[0] for step in steps)]

        importing, matching = min((from_files("match") for _ in range(3)), key=sum)
        after_detect = min(from_files("detect", "match")[-1] for _ in range(3))
        with Study.open(path, write=False) as study:
            probes, gallery = len(study.in_role(Role.PROBE)), len(study.in_role(Role.GALLERY))
            peer = small_gicp_time(study) * probes * gallery
        show(f"small_gicp's fits alone, {probes} x {gallery} on {core_count()} cores, s", peer)
        show("facelab import, then match, s", f"{importing:.1f} + {matching:.1f}")
        show("  times faster", peer / (importing + matching), "2")
        show("facelab match after detect, s", after_detect)
        show("  times faster", peer / after_detect, "10")

    def noisy(self) -> None:
        """Each frame is paired with the clean scan whose file is nearest in size, if that is within a tenth."""
        folders = self.poor_scans("depth-camera", "ICT", ICT.load(self.options.model)), self.scans("frontal")
        frames, clean = ({file: file.stat().st_size for file in sorted(each.glob("scans/*"))} for each in folders)
        pairs, path = [], self.folder / "speed.h5"
        for frame, size in frames.items():
            gaps = {file: abs(other - size) for file, other in clean.items()}
            if gaps[nearest := min(gaps, key=gaps.__getitem__)] < size / 10:
                pairs.append((frame, nearest))
                del clean[nearest]

        def importing(files: tuple[Path, ...]) -> float:
            path.unlink(missing_ok=True)
            return command("import", path, *files)[0]

        slow, quick = (min(importing(files) for _ in range(3)) for files in zip(*pairs, strict=True))
        show(f"facelab import of {len(pairs)} depth frames, and of as many clean scans, s", f"{slow:.2f}, {quick:.2f}")
        show("  times slower", slow / quick, "at most 2")

    def crowd(self) -> None:
        size, method = self.options.crowd, Robust()
        scans = self.scans("frontal", people=size, probed=min(size, 50), controls=0, strangers=0)
        with self.study(scans) as study:
            path, run = study.project.path, match(study)
            show(f"{size} people: rank-1 / verified, %", "{:.1f} / {:.1f}".format(*rates(study, run)))
            gallery = enrol(study, method, run.info.gallery, None, silent).index
            prepared = [study.scan(probe).prepared(method) for probe in run.info.probes]
            file = scans / "scans" / study.project.info(run.info.probes[1]).file_name
        found = np.array([method.search(probe, gallery, 5).scores.argmin() for probe in prepared])
        show("  searches whose shortlist kept the best match, %", 100 * np.mean(found == run.scores.argmin(1)))
        seconds, memory = min(command("identify", path, file) for _ in range(3))
        show("  facelab identify from a cold start, s", seconds)
        show("  its peak memory, GB", memory)


def small_gicp_time(study: Study) -> float:
    """Seconds for one rigid point-to-plane fit of 100 points, as if the library scaled perfectly to all cores.

    It is given our starting poses, and its trees and normals, for nothing.
    """
    import small_gicp

    gallery = [study.scan(scan).face() for scan in study.in_role(Role.GALLERY)[:10]]
    probes = [Rigid(points=100).prepare(study.scan(scan).face()) for scan in study.in_role(Role.PROBE)[::30]]
    clouds = [small_gicp.PointCloud(probe.shape.points.T.astype(float, order="C")) for probe in probes]
    targets = [small_gicp.PointCloud(face.frame(face.mesh.vertices)) for face in gallery]
    trees = [small_gicp.KdTree(target) for target in targets]
    for target, tree in zip(targets, trees, strict=True):
        small_gicp.estimate_normals(target, tree)

    def fit_all() -> None:
        for target, tree in zip(targets, trees, strict=True):
            for cloud in clouds:
                small_gicp.align(target, cloud, tree, registration_type="PLANE_ICP", max_correspondence_distance=10)

    return best_time(fit_all) / (len(targets) * len(clouds) * core_count())


def main() -> None:
    parts = ("clean", "poor", "own", "paper", "speed", "noisy", "crowd")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="of poor sets")
    parser.add_argument("--makehuman", type=Path)
    parser.add_argument("--sets", nargs="+", type=Path, default=[])
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--people", type=int, default=100)
    parser.add_argument("--crowd", type=int, default=5000)
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks = Benchmarks(options, options.work or Path(scratch))
        benchmarks.folder.mkdir(parents=True, exist_ok=True)
        for part in options.only:
            getattr(benchmarks, part)()


if __name__ == "__main__":
    main()
