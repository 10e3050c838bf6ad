"""Reruns the experiments of Lu & Jain and of Erdogmus & Dugelay on simulated scans, and prints Markdown tables.

    python -m benchmarks.papers ict_face_model.npz [--people 80] [--probed 60] [--only NAME ...] [--work FOLDER]

Gallery and control scans come with their true landmarks; every probe's are detected. Each set of scans is made,
imported and detected once, and shared by the experiments.
"""

import argparse
import os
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
from facelab.core.evaluation.metrics import STANDARD_FAR, Figures
from facelab.core.evaluation.paired import BETTER, UNCLEAR, WORSE, Difference, paired_test
from facelab.core.evaluation.protocols import Protocol
from facelab.core.evaluation.results import Evaluation
from facelab.core.evaluation.tables import p_text, percent, points
from facelab.core.matching.methods import make_method
from facelab.core.project.records import NEUTRAL, Role
from facelab.core.study.study import Study
from facelab.core.workflows.exchange.scans import import_scans
from facelab.core.workflows.recognition.degradation import INTACT, degradation_study
from facelab.core.workflows.recognition.evaluation import evaluate, evaluate_run, protocol_pairs, with_measured
from facelab.core.workflows.recognition.matching import match

COMPARED = ("lu-jain", "lu-jain-generic", "rigid", "nose", "pca", "robust")
M1, M2 = {"landmarks": 15, "icp": False}, {"landmarks": 3, "icp": True}
PUBLISHED = {"weights": True, "normalise": True}
LITTLE = 0.05  # of rank-1: a smaller loss is called little
HELD, FAILED = "held", "did not hold"
RATES = ("Rank-1", "VR at 0.1% FAR", "EER")

# As the paper prints them: rank-1, VR at 0.1% FAR and EER, in percent.
TABLE_1 = {
    "m1": (M1, "96.41 / 88.62 / 2.1"),
    "m2": (M2, "95.81 / 87.72 / 3.0"),
    "m1, weights and normalisation": (M1 | PUBLISHED, "97.30 / 99.10 / 0.5"),
    "m2, weights and normalisation": (M2 | PUBLISHED, "97.31 / 98.65 / 0.3"),
}
TABLE_2 = {
    "neutral": ("97.13 / 99.37 / 0.3", "92.40 / 95.37 / 1.5"),
    "small": ("85.81 / 91.70 / 1.8", "84.74 / 88.22 / 3.1"),
    "large": ("71.92 / 76.35 / 3.3", "72.75 / 75.93 / 5.0"),
    "all": ("89.55 / 94.52 / 1.5", "86.74 / 90.92 / 2.6"),
}
TABLE_3 = (89.05, 86.86, 81.75, 72.02, 84.43, 77.13, 61.56, 88.57, 88.08, 87.11)


@dataclass
class Replication:
    """The projects, made when first needed, and the claims that the experiments have tested."""

    options: argparse.Namespace
    folder: Path
    closing: ExitStack
    studies: dict[str, Study] = field(default_factory=dict)
    claims: list[Sequence[str]] = field(default_factory=list)

    def study(self, protocol: str) -> Study:
        if protocol not in self.studies:
            options = self.options
            scans = self.folder / f"{protocol}-{options.people}-{options.probed}-{options.seed}"
            study = self.closing.enter_context(Study.open(scans.with_suffix(".h5"), write=True, create=True))
            if not study.project.runs:
                script = Path(__file__).with_name("make_scans.py")
                given = [f"--{name}={getattr(options, name)}" for name in ("model", "people", "probed", "seed")]
                subprocess.run(
                    [sys.executable, script, scans, f"--protocol={protocol}", *given], check=True, stdout=sys.stderr
                )
                if failures := import_scans(study, [scans / "manifest.csv"], units="mm").failures:
                    sys.exit("\n".join(failures))
            self.studies[protocol] = study
        return self.studies[protocol]

    def probes(self, expression: str) -> Protocol:
        """Those of the frontal set with one expression."""
        scans = self.study("frontal").project.scans
        return Protocol(probes=[s.name for s in scans if s.role == Role.PROBE and s.expression == expression])

    def claim_better(self, text: str, tested: Mapping[str, Difference]) -> None:
        """By rank-1; by the equal error rate where rank-1 shows no clear difference."""
        rank1, eer = tested["rank1"], tested["eer"]
        verdict = eer.verdict if rank1.verdict == UNCLEAR else rank1.verdict
        measured = f"rank-1 {described(rank1)}; EER {described(eer, 2)}"
        self.claims.append((text, measured, {BETTER: HELD, WORSE: FAILED}.get(verdict, UNCLEAR)))

    def claim_gain(self, text: str, better: Evaluation, worse: Evaluation, gain: float) -> None:
        """Holds if rank-1 is clearly higher and the interval reaches that gain; fails if the interval ends below it."""
        rank1 = better.against(worse)["rank1"]
        verdict = FAILED if rank1.high < gain else HELD if rank1.verdict == BETTER else UNCLEAR
        self.claims.append((text, f"rank-1 {described(rank1)}", verdict))

    def claim_loss(self, text: str, changes: Iterable[Difference], *, little: bool, also: str = "") -> None:
        """Judges the worst of some changes in rank-1 by whether its whole interval lies on one side of `LITTLE`."""
        worst = min(changes, key=lambda change: change.low)
        is_little = worst.low >= -LITTLE
        verdict = (HELD if is_little == little else FAILED) if is_little or worst.high < -LITTLE else UNCLEAR
        bound = f"{'at most' if little else 'over'} {100 * LITTLE:g} points"
        self.claims.append((f"{text} ({bound})", f"rank-1 {points(worst)}{also}", verdict))


def described(difference: Difference, decimals: int = 1) -> str:
    return f"{points(difference, decimals)}, p {p_text(difference.p)}"


def on_probes(first: Evaluation, rows: np.ndarray, second: Evaluation, others: np.ndarray) -> dict[str, Difference]:
    """The paired test between some probes of one result and some of another, which must be of the same subjects."""
    sides = (
        (each.trials.select(chosen), each.figures_of(chosen)) for each, chosen in ((first, rows), (second, others))
    )
    return paired_test(*sides, STANDARD_FAR)


def rates(figures: Figures) -> list[str]:
    return [percent(figures.rank1), percent(figures.verification_rate()), percent(figures.eer, 2)]


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], of: Evaluation | None = None) -> None:
    size = f" ({of.figures.probes} probes, gallery of {len(of.pairs.gallery)})" if of else ""
    lines = [header, ["---"] * len(header), *rows]
    print(f"### {title}{size}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n", flush=True)


def compare_methods(replication: Replication, protocol: str, margin: float) -> dict[str, Evaluation]:
    results = {method: evaluate(replication.study(protocol), method) for method in COMPARED}
    rows = [[f"`{method}`", *rates(each.figures), each.figures.failed] for method, each in results.items()]
    show(f"Lu & Jain, {protocol}", ["Method", *RATES, "Failed"], rows, results["rigid"])
    specific, generic, rigid = (results[method] for method in COMPARED[:3])
    replication.claim_gain(
        f"Deformable models gain {margin} points on rigid ICP, {protocol}", specific, rigid, margin / 100
    )
    replication.claim_better(f"Expression-specific models beat the generic one, {protocol}", specific.against(generic))
    return results


def frontal(replication: Replication) -> None:
    results = compare_methods(replication, "frontal", margin=7)
    for baseline in "nose", "pca":
        replication.claim_better(f"Deformable models beat `{baseline}`", results["lu-jain"].against(results[baseline]))


def multiview(replication: Replication) -> None:
    compared = list(compare_methods(replication, "multiview", margin=10).values())
    results = with_measured(replication.study("multiview"), compared, [breakdowns.YAW])
    probes = results[0].pairs.probes
    turned = np.array([probe.attributes.get(breakdowns.YAW) != breakdowns.band(breakdowns.YAW, 0) for probe in probes])
    neutral = np.array([probe.expression == NEUTRAL for probe in probes])
    cases = {
        each.name: [each.figures_of(np.flatnonzero(turned & kind)) for kind in (neutral, ~neutral)] for each in results
    }
    rows = [[f"`{method}`", *(percent(case.rank1) for case in both)] for method, both in cases.items()]
    show("Lu & Jain, rank-1 of probes turned by 45 degrees", ["Method", "Neutral", "Smiling"], rows)
    hard = np.flatnonzero(turned & ~neutral)
    replication.claim_better(
        "Deformable models help on turned, smiling probes", on_probes(results[0], hard, results[2], hard)
    )


def solvers(replication: Replication) -> None:
    """BFGS is slow, so both solvers get the probes of one expression, the one that rigid ICP finds hard."""
    study = replication.study("frontal")
    protocol, pairs = protocol_pairs(study, replication.probes("happy"))
    probes, found = [probe.id for probe in pairs.probes], {}
    for solver in "linear", "bfgs":
        moments: list[float] = []

        def clock(stage: str, done: int, total: int, moments: list[float] = moments) -> None:
            moments.extend([time.process_time()] if stage == "Matching" else [])

        match(
            study, "lu-jain", settings={"solver": solver}, probes=probes[:1], gallery=[pairs.gallery[0].id]
        )  # compiles
        run = match(study, "lu-jain", settings={"solver": solver}, probes=probes, progress=clock)
        found[solver] = (
            evaluate_run(study, run, protocol, pairs, 0.001),
            (moments[-1] - moments[0]) / run.scores.size,
        )
    rows = [[solver, *rates(each.figures), f"{1000 * seconds:.2f}"] for solver, (each, seconds) in found.items()]
    show("Lu & Jain, solving for the weights", ["Solver", *RATES, "CPU ms a pair"], rows, found["bfgs"][0])
    (linear, quick), (bfgs, slow) = found.values()
    change, speed = linear.against(bfgs)["rank1"], f"; {slow / quick:.1f} times as fast"
    replication.claim_loss("The linear solve loses little against BFGS", [change], little=True, also=speed)


def controls(replication: Replication) -> None:
    sizes = {1: {"controls": 1}, 3: {"controls": 3}, 10: {}}
    results = {
        size: evaluate(replication.study("frontal"), "lu-jain", settings=chosen) for size, chosen in sizes.items()
    }
    rows = [[size, *rates(each.figures)] for size, each in results.items()]
    show("Lu & Jain, size of the control group", ["Subjects", *RATES], rows, results[10])
    replication.claim_better("A larger control group helps (10 subjects against 3)", results[10].against(results[3]))


def warp_on_neutral(replication: Replication, settings: Mapping[str, Any]) -> Evaluation:
    return evaluate(replication.study("frontal"), "warp", settings=settings, protocol=replication.probes(NEUTRAL))


def table_1(replication: Replication) -> None:
    results = [warp_on_neutral(replication, settings) for settings, _ in TABLE_1.values()]
    rows = [[name, *rates(each.figures), TABLE_1[name][1]] for name, each in zip(TABLE_1, results, strict=True)]
    show("Erdogmus & Dugelay, Table 1: neutral probes", ["Variant", *RATES, "Published"], rows, results[0])
    replication.claim_better("Weights and normalisation help (m2)", results[3].against(results[1]))


def table_2(replication: Replication) -> None:
    results = [
        evaluate(replication.study("frontal"), "warp", settings=each) for each in (M1 | PUBLISHED, M2 | PUBLISHED)
    ]
    parts = [each.breakdown(breakdowns.SIZE) | {"all": each.figures} for each in results]
    rows = [
        [size, variant, *rates(part[size]), printed]
        for size, published in TABLE_2.items()
        for variant, part, printed in zip(("m1", "m2"), parts, published, strict=True)
    ]
    rows.append(
        [
            "all",
            "m2 as a single claim (the default)",
            *rates(evaluate(replication.study("frontal"), "warp").figures),
            "",
        ]
    )
    show("Erdogmus & Dugelay, Table 2: expressions", ["Probes", "Variant", *RATES, "Published"], rows, results[0])
    m1, sizes = results[0], breakdowns.groups(results[0].pairs.probes, breakdowns.SIZE)
    replication.claim_better(
        "Small expressions cost `warp` accuracy (m1)", on_probes(m1, sizes["neutral"], m1, sizes["small"])
    )
    replication.claim_better("Large expressions cost it more", on_probes(m1, sizes["small"], m1, sizes["large"]))
    replication.claim_better("Over all probes, m1 beats m2", m1.against(results[1]))


def table_3(replication: Replication) -> None:
    methods = make_method("warp", M1 | PUBLISHED), "robust"
    warp, robust = map(
        dict, degradation_study(replication.study("frontal"), methods, probes_per_subject=replication.options.degraded)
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
        replication.claim_loss(text, (warp[name].against(warp[INTACT])["rank1"] for name in names), little=not large)


def landmark_count(replication: Replication) -> None:
    counts = 3, 6, 9, 12, 15
    results = {
        (count, icp): warp_on_neutral(replication, {"landmarks": count, "icp": icp})
        for count in counts
        for icp in (False, True)
    }
    rows = [
        [count, *rates(results[count, False].figures)[:2], *rates(results[count, True].figures)[:2]] for count in counts
    ]
    header = ["Landmarks", *RATES[:2], "Rank-1 with ICP", "VR with ICP"]
    show("Erdogmus & Dugelay, landmarks used for alignment: neutral probes", header, rows, results[3, True])
    replication.claim_better(
        "Without ICP, more landmarks help (15 against 3)", results[15, False].against(results[3, False])
    )
    change = results[3, True].against(results[15, True])["rank1"]
    replication.claim_loss("With ICP, 3 landmarks lose little against 15", [change], little=True)


EXPERIMENTS: dict[str, Callable[[Replication], None]] = {
    run.__name__.replace("_", "-"): run
    for run in (frontal, multiview, solvers, controls, table_1, table_2, table_3, landmark_count)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="the file that pack_ict_model.py makes")
    parser.add_argument("--people", type=int, default=80, help="size of the gallery")
    parser.add_argument("--probed", type=int, default=60, help="how many of them give probes")
    parser.add_argument("--degraded", type=int, default=2, help="probes of each subject in Table 3, up to 9")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--only", nargs="+", choices=list(EXPERIMENTS), default=list(EXPERIMENTS))
    parser.add_argument("--work", type=Path, help="keep the scans and projects here, and reuse them")
    options = parser.parse_args()
    with ExitStack() as closing:
        folder = options.work or Path(closing.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        replication = Replication(options, folder, closing)
        for name in options.only:
            start, start_cpu = time.perf_counter(), sum(os.times()[:4])
            EXPERIMENTS[name](replication)
            print(
                f"{name}: {time.perf_counter() - start:.0f} s, CPU {sum(os.times()[:4]) - start_cpu:.0f} s",
                file=sys.stderr,
            )
        show("The papers' claims", ["Claim", "Here", "Verdict"], replication.claims)


if __name__ == "__main__":
    main()
