"""Results as tables of text, the same in the terminal, the window and the report; and as numbers, for CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from facelab.core.evaluation.metrics import Figures, Rate
from facelab.core.evaluation.paired import Difference
from facelab.core.evaluation.results import Degraded, Evaluation, Experiment, Outcome, basis_note, named_rates

INTERVALS = "In brackets: 95% intervals from resampling subjects."
_UNRESOLVED = "* Too few impostor trials for this false-accept rate: given is the rate with no false accept."
_PAIRED = (
    "Differences are in points, with 95% intervals. The test is paired by subject and two-sided; "
    "p is not adjusted for the number of tests."
)
_NORMALISED = {True: "yes", False: "no", None: "not known"}


@dataclass(frozen=True, slots=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footnote: str = ""


def percent(rate: Rate | None, decimals: int = 1) -> str:
    if rate is None:
        return "-"
    value, low, high = (_rounded(share, decimals) for share in (rate.value, rate.low, rate.high))
    return f"{value}%{'' if rate.resolved else '*'} [{low}, {high}]"


def score_text(score: float) -> str:
    return f"{score:#.4g}" if np.isfinite(score) else "-"


def summary(evaluations: Sequence[Evaluation]) -> Table:
    rows = [([each.name], each.figures, [_NORMALISED[each.origin.basis.normalised]]) for each in evaluations]
    return _table(["Method"], rows, ["Normalised"], evaluations)


def rests_on(evaluations: Sequence[Evaluation]) -> str:
    return basis_note((each.name, each.origin.basis) for each in evaluations)


def points(difference: Difference, decimals: int = 1) -> str:
    value, low, high = (
        f"{100 * share:+z.{decimals}f}" for share in (difference.value, difference.low, difference.high)
    )
    return f"{value} [{low}, {high}]"


def figure_titles(far: float) -> dict[str, str]:
    """By their names in JSON."""
    return {"rank1": "Rank-1", f"vr_at_far_{far:g}": f"VR at {100 * far:g}% FAR", "eer": "EER"}


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def paired(evaluations: Sequence[Evaluation], baseline: Evaluation) -> Table:
    """Each other method against the baseline, a row for each figure."""
    rows = [
        [
            each.name,
            figure_titles(each.far)[name],
            points(found, 2 if name == "eer" else 1),
            p_text(found.p),
            found.verdict,
        ]
        for each in evaluations
        if each is not baseline
        for name, found in each.against(baseline).items()
    ]
    return Table(["Method", "Figure", f"Against {baseline.name}", "p", "Verdict"], rows, _PAIRED)


def breakdown(evaluations: Sequence[Evaluation], by: str) -> Table:
    rows: list[tuple[list[str], Figures, list[str]]] = [
        ([group, each.name], each.breakdown(by)[group], [])
        for group in evaluations[0].breakdown(by)
        for each in evaluations
    ]
    return _table([by[:1].upper() + by[1:], "Method"], rows, [], evaluations)


def degradation(degraded: Sequence[Degraded]) -> Table:
    """A row for each degradation and method, with the change in rank-1 from that method's intact probes."""
    rows = []
    for step in zip(*degraded, strict=True):
        for (name, each), (_, intact) in zip(step, (steps[0] for steps in degraded), strict=True):
            change = "" if each is intact else points(each.against(intact)["rank1"])
            rows.append(([name, each.name], each.figures, [change]))
    return _table(["Degradation", "Method"], rows, ["Change"], [steps[0][1] for steps in degraded])


def misses(outcomes: Sequence[Outcome]) -> Table:
    rows = [
        [
            each.probe.name,
            each.probe.expression,
            "failed" if each.rank is None else f"{each.rank}{' (tie)' if each.mate_score == each.rival_score else ''}",
            each.rival.name if each.rival else "-",
            score_text(each.rival_score),
            each.mate.name,
            score_text(each.mate_score),
        ]
        for each in outcomes
    ]
    return Table(["Probe", "Expression", "Rank", "Taken for", "Distance", "Right person", "Distance"], rows)


def figure_rows(experiment: Experiment) -> Iterator[Sequence[object]]:
    """A header, then each rate of each method: overall, by group and by degradation."""
    yield (
        "method",
        "gallery_normalised",
        "by",
        "group",
        "probes",
        "failed",
        "figure",
        "value",
        "low",
        "high",
        "resolved",
        "probes_with_given_landmarks",
        "gallery_with_given_landmarks",
    )
    parts = [(each, "", "", each.figures) for each in experiment.evaluations]
    parts += [
        (each, by, *group)
        for each in experiment.evaluations
        for by in experiment.by
        for group in each.breakdown(by).items()
    ]
    parts += [(each, "degradation", name, each.figures) for steps in experiment.degraded for name, each in steps]
    for each, by, group, figures in parts:
        start = each.name, _NORMALISED[each.origin.basis.normalised], by, group, figures.probes, figures.failed
        given = each.origin.basis.probes_with_given_landmarks, each.origin.basis.gallery_with_given_landmarks
        for name, rate in named_rates(figures, each.far).items():
            if rate:
                yield *start, name, rate.value, rate.low, rate.high, rate.resolved, *given


def paired_rows(experiment: Experiment) -> Iterator[Sequence[object]]:
    """A header, then each figure of each method against the first."""
    yield "method", "against", "figure", "difference", "low", "high", "p", "verdict"
    first, *others = experiment.evaluations
    for each in others:
        for name, found in each.against(first).items():
            yield each.name, first.name, name, found.value, found.low, found.high, found.p, found.verdict


def rank_rows(experiment: Experiment) -> Iterator[Sequence[object]]:
    """A header, then each probe whose subject is in the gallery. A failed one has no rank."""
    yield "method", "probe", "subject", "expression", "rank", "mate", "mate_distance", "rival", "rival_distance"
    for each in experiment.evaluations:
        for row in np.flatnonzero(each.trials.mated):
            got = each.outcome(int(row))
            probe = got.probe.name, got.probe.subject, got.probe.expression
            yield (
                each.name,
                *probe,
                got.rank,
                got.mate.name,
                got.mate_score,
                got.rival and got.rival.name,
                got.rival_score,
            )


def curve_rows(experiment: Experiment) -> Iterator[Sequence[object]]:
    """A header, then every point of every curve."""
    yield "method", "gallery_normalised", "curve", "rank", "threshold", "false_accept_rate", "rate", "low", "high"
    for each in experiment.evaluations:
        start = each.name, _NORMALISED[each.origin.basis.normalised]
        if cmc := each.figures.cmc:
            for rank, rates in enumerate(np.c_[cmc.rates, cmc.low, cmc.high].tolist(), 1):
                yield *start, "cmc", rank, "", "", *rates
        for name, roc in ("roc", each.figures.roc), ("open-set", each.figures.open_set):
            for point in np.c_[roc.thresholds, roc.false_accepts, roc.true_accepts].tolist() if roc else ():
                yield *start, name, "", *point, "", ""
            for point in roc.band().tolist() if roc else ():
                yield *start, f"{name}-band", "", "", *point


def _table(
    first: list[str], rows: Sequence[tuple[list[str], Figures, list[str]]], last: list[str], of: Sequence[Evaluation]
) -> Table:
    far = of[0].far
    with_strangers = any(figures.strangers for _, figures, _ in rows)
    header = [*figure_titles(far).values(), *["Open set at 1%"] * with_strangers]
    lines, unresolved = [], False
    for start, figures, end in rows:
        verified, open_set = figures.verification_rate(far), figures.open_set_rate
        unresolved |= any(rate and not rate.resolved for rate in (verified, open_set))
        rates = [percent(figures.rank1), percent(verified), percent(figures.eer, 2)]
        rates += [percent(open_set)] * with_strangers
        lines.append([*start, *rates, f"{figures.probes:,}", f"{figures.failed:,}", *end])
    footnote = f"{INTERVALS} {_UNRESOLVED}" if unresolved else INTERVALS
    return Table([*first, *header, "Probes", "Failed", *last], lines, f"{rests_on(of)} {footnote}")


def _rounded(share: float, decimals: int) -> str:
    """Rounding never turns a few errors into none."""
    step = 10.0**-decimals
    return f"{np.clip(100 * share, step, 100 - step) if 1e-9 < share < 1 - 1e-9 else 100 * share:.{decimals}f}"
