"""Reruns the experiments of Lu & Jain and of Erdogmus & Dugelay on simulated scans, and prints Markdown tables.

    python -m benchmarks.papers ict_face_model.npz [--people 100] [--probed 60] [--only NAME ...] [--work FOLDER]

Gallery and control scans come with their true landmarks; every probe's are detected. Each set of scans is made,
imported and detected once, and shared by the experiments.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.evaluation import breakdowns
from facelab.core.evaluation.metrics import Figures
from facelab.core.evaluation.protocols import Protocol
from facelab.core.evaluation.results import Evaluation
from facelab.core.evaluation.tables import percent
from facelab.core.project.records import NEUTRAL, Role
from facelab.core.project.store import Project
from facelab.core.study.study import Study
from facelab.core.workflows.exchange.scans import import_scans
from facelab.core.workflows.recognition.degradation import INTACT, degradation_study
from facelab.core.workflows.recognition.evaluation import evaluate, evaluate_run, protocol_pairs, with_yaw
from facelab.core.workflows.recognition.matching import match

COMPARED = ("lu-jain", "lu-jain-generic", "rigid", "nose", "pca", "robust")
M1, M2 = {"landmarks": 15, "icp": False}, {"landmarks": 3, "icp": True}
PLAIN = {"weights": False, "normalise": False}
RATES = ("Rank-1", "VR at 0.1% FAR", "EER")

# As the paper prints them: rank-1, VR at 0.1% FAR and EER, in percent.
TABLE_1 = {
    "m1": (M1 | PLAIN, "96.41 / 88.62 / 2.1"),
    "m2": (M2 | PLAIN, "95.81 / 87.72 / 3.0"),
    "m1, weights and normalisation": (M1, "97.30 / 99.10 / 0.5"),
    "m2, weights and normalisation": (M2, "97.31 / 98.65 / 0.3"),
}
TABLE_2 = {
    "neutral": ("97.13 / 99.37 / 0.3", "92.40 / 95.37 / 1.5"),
    "small": ("85.81 / 91.70 / 1.8", "84.74 / 88.22 / 3.1"),
    "large": ("71.92 / 76.35 / 3.3", "72.75 / 75.93 / 5.0"),
    "all": ("89.55 / 94.52 / 1.5", "86.74 / 90.92 / 2.6"),
}
TABLE_3 = (89.05, 86.86, 81.75, 72.02, 84.43, 77.13, 61.56, 88.57, 88.08, 87.11)


@dataclass
class Lab:
    """The projects, made when first needed, and the claims that the experiments have tested."""

    options: argparse.Namespace
    folder: Path
    closing: ExitStack
    projects: dict[str, Project] = field(default_factory=dict)
    claims: list[Sequence[str]] = field(default_factory=list)

    def project(self, protocol: str) -> Project:
        if protocol not in self.projects:
            options = self.options
            scans = self.folder / f"{protocol}-{options.people}-{options.probed}-{options.seed}"
            project = self.closing.enter_context(Project.open(scans.with_suffix(".h5"), create=True))
            if not project.runs:
                script = Path(__file__).with_name("make_scans.py")
                given = [f"--{name}={getattr(options, name)}" for name in ("model", "people", "probed", "seed")]
                subprocess.run(
                    [sys.executable, script, scans, f"--protocol={protocol}", *given], check=True, stdout=sys.stderr
                )
                if failures := import_scans(Study(project), [scans / "manifest.csv"], units="mm").failures:
                    sys.exit("\n".join(failures))
            self.projects[protocol] = project
        return self.projects[protocol]

    def probes(self, expression: str) -> Protocol:
        """Those of the frontal set with one expression."""
        scans = self.project("frontal").scans
        return Protocol(probes=[s.name for s in scans if s.role == Role.PROBE and s.expression == expression])

    def claim(self, text: str, measured: str, held: bool | None) -> None:
        self.claims.append((text, measured, "cannot be told" if held is None else "held" if held else "did not hold"))

    def claim_better(self, text: str, better: Figures, worse: Figures, by_at_least: float = 0) -> None:
        """By rank-1; by the equal error rate where rank-1 cannot tell them apart."""
        gain, errors = round(rank1(better) - rank1(worse), 6), [100 * each.eer.value for each in (better, worse)]
        measured = f"rank-1 {gain:+.1f} points; EER {errors[0]:.2f}% against {errors[1]:.2f}%"
        level = gain == 0 and errors[0] == errors[1]
        self.claim(text, measured, None if level else gain >= by_at_least and (gain > 0 or errors[0] < errors[1]))


def rank1(figures: Figures) -> float:
    return 100 * figures.rank1.value


def rates(figures: Figures) -> list[str]:
    return [percent(figures.rank1), percent(figures.verification_rate()), percent(figures.eer, 2)]


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], of: Evaluation | None = None) -> None:
    size = f" ({of.figures.probes} probes, gallery of {len(of.pairs.gallery)})" if of else ""
    lines = [header, ["---"] * len(header), *rows]
    print(f"### {title}{size}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n", flush=True)


def compare_methods(lab: Lab, protocol: str, margin: float) -> dict[str, Evaluation]:
    results = {method: evaluate(Study(lab.project(protocol)), method) for method in COMPARED}
    rows = [[f"`{method}`", *rates(each.figures), each.figures.failed] for method, each in results.items()]
    show(f"Lu & Jain, {protocol}", ["Method", *RATES, "Failed"], rows, results["rigid"])
    specific, generic, rigid = (results[method].figures for method in COMPARED[:3])
    lab.claim_better(f"Deformable models gain {margin} points on rigid ICP, {protocol}", specific, rigid, margin)
    lab.claim_better(f"Expression-specific models beat the generic one, {protocol}", specific, generic)
    return results


def frontal(lab: Lab) -> None:
    results = compare_methods(lab, "frontal", margin=7)
    for baseline in "nose", "pca":
        lab.claim_better(f"Deformable models beat `{baseline}`", results["lu-jain"].figures, results[baseline].figures)


def multiview(lab: Lab) -> None:
    results = with_yaw(Study(lab.project("multiview")), list(compare_methods(lab, "multiview", margin=10).values()))
    probes = results[0].pairs.probes
    turned = np.array([probe.attributes.get(breakdowns.YAW) != breakdowns.yaw_band(0) for probe in probes])
    neutral = np.array([probe.expression == NEUTRAL for probe in probes])
    cases = {
        each.name: [each.figures_of(np.flatnonzero(turned & kind)) for kind in (neutral, ~neutral)] for each in results
    }
    rows = [[f"`{method}`", *(percent(case.rank1) for case in both)] for method, both in cases.items()]
    show("Lu & Jain, rank-1 of probes turned by 45 degrees", ["Method", "Neutral", "Smiling"], rows)
    lab.claim_better("Deformable models help on turned, smiling probes", cases["lu-jain"][1], cases["rigid"][1])


def solvers(lab: Lab) -> None:
    """BFGS is slow, so both solvers get the probes of one expression, the one that rigid ICP finds hard."""
    project = lab.project("frontal")
    protocol, pairs = protocol_pairs(Study(project), lab.probes("happy"))
    probes, found = [probe.id for probe in pairs.probes], {}
    for solver in "linear", "bfgs":
        moments: list[float] = []

        def clock(stage: str, done: int, total: int, moments: list[float] = moments) -> None:
            moments.extend([time.process_time()] if stage == "Matching" else [])

        match(
            Study(project), "lu-jain", settings={"solver": solver}, probes=probes[:1], gallery=[pairs.gallery[0].id]
        )  # compiles
        run = match(Study(project), "lu-jain", settings={"solver": solver}, probes=probes, progress=clock)
        found[solver] = (
            evaluate_run(Study(project), run, protocol, pairs, 0.001),
            (moments[-1] - moments[0]) / run.scores.size,
        )
    rows = [[solver, *rates(each.figures), f"{1000 * seconds:.2f}"] for solver, (each, seconds) in found.items()]
    show("Lu & Jain, solving for the weights", ["Solver", *RATES, "CPU ms a pair"], rows, found["bfgs"][0])
    (linear, quick), (bfgs, slow) = found.values()
    gain = rank1(linear.figures) - rank1(bfgs.figures)
    measured = f"rank-1 {gain:+.1f} points; {slow / quick:.1f} times as fast"
    lab.claim(
        "The linear solve is much faster than BFGS and about as accurate", measured, slow > 2 * quick and gain > -3
    )


def controls(lab: Lab) -> None:
    sizes = {1: {"controls": 1}, 3: {"controls": 3}, 10: {}}
    results = {
        size: evaluate(Study(lab.project("frontal")), "lu-jain", settings=chosen) for size, chosen in sizes.items()
    }
    rows = [[size, *rates(each.figures)] for size, each in results.items()]
    show("Lu & Jain, size of the control group", ["Subjects", *RATES], rows, results[10])
    lab.claim_better("A larger control group helps (10 subjects against 3)", results[10].figures, results[3].figures)


def warp_on_neutral(lab: Lab, settings: Mapping[str, Any]) -> Evaluation:
    return evaluate(Study(lab.project("frontal")), "warp", settings=settings, protocol=lab.probes(NEUTRAL))


def table_1(lab: Lab) -> None:
    results = [warp_on_neutral(lab, settings) for settings, _ in TABLE_1.values()]
    rows = [[name, *rates(each.figures), TABLE_1[name][1]] for name, each in zip(TABLE_1, results, strict=True)]
    show("Erdogmus & Dugelay, Table 1: neutral probes", ["Variant", *RATES, "Published"], rows, results[0])
    lab.claim_better("Weights and normalisation help (m2)", results[3].figures, results[1].figures)


def table_2(lab: Lab) -> None:
    results = [evaluate(Study(lab.project("frontal")), "warp", settings=settings) for settings in (M1, M2)]
    parts = [each.breakdown(breakdowns.SIZE) | {"all": each.figures} for each in results]
    rows = [
        [size, variant, *rates(part[size]), printed]
        for size, published in TABLE_2.items()
        for variant, part, printed in zip(("m1", "m2"), parts, published, strict=True)
    ]
    show("Erdogmus & Dugelay, Table 2: expressions", ["Probes", "Variant", *RATES, "Published"], rows, results[0])
    lab.claim_better("Small expressions cost `warp` accuracy (m1)", parts[0]["neutral"], parts[0]["small"])
    lab.claim_better("Large expressions cost it more", parts[0]["small"], parts[0]["large"])
    lab.claim_better("Over all probes, m1 beats m2", parts[0]["all"], parts[1]["all"])


def table_3(lab: Lab) -> None:
    project, most = lab.project("frontal"), lab.options.degraded
    warp, robust = (
        dict(degradation_study(Study(project), method, settings=settings, probes_per_subject=most))
        for method, settings in (("warp", M1), ("robust", {}))
    )
    loss, robust_loss = (
        {name: rank1(steps[INTACT].figures) - rank1(each.figures) for name, each in steps.items()}
        for steps in (warp, robust)
    )
    rows = [
        [name, f"{published}%", percent(warp[name].figures.rank1), percent(robust[name].figures.rank1)]
        for name, published in zip(warp, TABLE_3, strict=True)
    ]
    show(
        "Erdogmus & Dugelay, Table 3: rank-1",
        ["Degradation", "Published", "`warp` (m1)", "`robust`"],
        rows,
        warp[INTACT],
    )
    for names, text, large in (
        (("holes-1", "holes-2", "holes-3"), "Holes cost `warp` little", False),
        (("decimation-2", "noise-0.2"), "Mild decimation and noise cost it little", False),
        (("decimation-8",), "Strong decimation costs it much", True),
        (("noise-0.8",), "Strong noise costs it much", True),
    ):
        worst = round(max(loss[name] for name in names), 6)
        lab.claim(
            f"{text} ({'over' if large else 'at most'} 5 points)", f"loses {worst:.1f} points", (worst > 5) == large
        )
    worst = max(points for name, points in robust_loss.items() if name != "decimation-8")
    print(f"Decimation by 8 apart, `robust` loses at most {worst:.1f} points of rank-1 (target: 2).\n")


def landmark_count(lab: Lab) -> None:
    counts = 3, 6, 9, 12, 15
    results = {
        (count, icp): warp_on_neutral(lab, {"landmarks": count, "icp": icp} | PLAIN)
        for count in counts
        for icp in (False, True)
    }
    rows = [
        [count, *rates(results[count, False].figures)[:2], *rates(results[count, True].figures)[:2]] for count in counts
    ]
    header = ["Landmarks", *RATES[:2], "Rank-1 with ICP", "VR with ICP"]
    show("Erdogmus & Dugelay, landmarks used for alignment: neutral probes", header, rows, results[3, True])
    lab.claim_better(
        "Without ICP, more landmarks help (15 against 3)", results[15, False].figures, results[3, False].figures
    )
    without, with_icp = (
        tuple(np.ptp([(rank1(each.figures), 100 * each.figures.eer.value) for each in side], axis=0))
        for side in ([results[count, icp] for count in counts] for icp in (False, True))
    )
    measured = "rank-1 and EER vary by {:.1f} and {:.2f} points; without ICP, by {:.1f} and {:.2f}"
    held = None if with_icp == without else with_icp < without
    lab.claim("With ICP, their number matters less", measured.format(*with_icp, *without), held)


EXPERIMENTS: dict[str, Callable[[Lab], None]] = {
    run.__name__.replace("_", "-"): run
    for run in (frontal, multiview, solvers, controls, table_1, table_2, table_3, landmark_count)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="the file that pack_ict_model.py makes")
    parser.add_argument("--people", type=int, default=100, help="size of the gallery")
    parser.add_argument("--probed", type=int, default=60, help="how many of them give probes")
    parser.add_argument("--degraded", type=int, default=2, help="probes of each subject in Table 3, up to 9")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--only", nargs="+", choices=list(EXPERIMENTS), default=list(EXPERIMENTS))
    parser.add_argument("--work", type=Path, help="keep the scans and projects here, and reuse them")
    options = parser.parse_args()
    with ExitStack() as closing:
        folder = options.work or Path(closing.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        lab = Lab(options, folder, closing)
        for name in options.only:
            start, start_cpu = time.perf_counter(), time.process_time()
            EXPERIMENTS[name](lab)
            print(
                f"{name}: {time.perf_counter() - start:.0f} s, CPU {time.process_time() - start_cpu:.0f} s",
                file=sys.stderr,
            )
        show("The papers' claims", ["Claim", "Here", "Verdict"], lab.claims)


if __name__ == "__main__":
    main()
