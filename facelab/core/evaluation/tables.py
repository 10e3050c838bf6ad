"""Results as tables of text, the same in the terminal, the window and the report; and as numbers, for CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from facelab.core.evaluation.metrics import Figures, Rate
from facelab.core.evaluation.results import Degraded, Evaluation, Experiment, Outcome, named_rates

INTERVALS = "In brackets: 95% intervals from resampling subjects."
_UNRESOLVED = "* Too few impostor trials for this false-accept rate: given is the rate with no false accept."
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
    rows = [([each.name], each.figures, [_NORMALISED[each.origin.normalised]]) for each in evaluations]
    table = _table(["Method"], rows, ["Normalised"], evaluations[0].far)
    if all(each.origin.normalised is False for each in evaluations):
        return table
    return replace(table, footnote=f"{table.footnote} Normalised scores depend on who else is in the gallery.")


def breakdown(evaluations: Sequence[Evaluation], by: str) -> Table:
    rows: list[tuple[list[str], Figures, list[str]]] = [
        ([group, each.name], each.breakdown(by)[group], [])
        for group in evaluations[0].breakdown(by)
        for each in evaluations
    ]
    return _table([by[:1].upper() + by[1:], "Method"], rows, [], evaluations[0].far)


def degradation(steps: Degraded) -> Table:
    rank1 = [100 * float((each.trials.ranks[each.trials.mated] == 1).mean()) for _, each in steps]
    rows = [
        ([name], each.figures, [f"{rate - rank1[0]:+.1f}"]) for (name, each), rate in zip(steps, rank1, strict=True)
    ]
    return _table(["Degradation"], rows, ["Change"], steps[0][1].far)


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
        start = each.name, _NORMALISED[each.origin.normalised], by, group, figures.probes, figures.failed
        for name, rate in named_rates(figures, each.far).items():
            if rate:
                yield *start, name, rate.value, rate.low, rate.high, rate.resolved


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
        start = each.name, _NORMALISED[each.origin.normalised]
        if cmc := each.figures.cmc:
            for rank, rates in enumerate(np.c_[cmc.rates, cmc.low, cmc.high].tolist(), 1):
                yield *start, "cmc", rank, "", "", *rates
        for name, roc in ("roc", each.figures.roc), ("open-set", each.figures.open_set):
            for point in np.c_[roc.thresholds, roc.false_accepts, roc.true_accepts].tolist() if roc else ():
                yield *start, name, "", *point, "", ""


def _table(
    first: list[str], rows: Sequence[tuple[list[str], Figures, list[str]]], last: list[str], far: float
) -> Table:
    with_strangers = any(figures.strangers for _, figures, _ in rows)
    header = ["Rank-1", f"VR at {100 * far:g}% FAR", "EER", *["Open set at 1%"] * with_strangers]
    lines, unresolved = [], False
    for start, figures, end in rows:
        verified, open_set = figures.verification_rate(far), figures.open_set_rate
        unresolved |= any(rate and not rate.resolved for rate in (verified, open_set))
        rates = [percent(figures.rank1), percent(verified), percent(figures.eer, 2)]
        rates += [percent(open_set)] * with_strangers
        lines.append([*start, *rates, f"{figures.probes:,}", f"{figures.failed:,}", *end])
    footnote = f"{INTERVALS} {_UNRESOLVED}" if unresolved else INTERVALS
    return Table([*first, *header, "Probes", "Failed", *last], lines, footnote)


def _rounded(share: float, decimals: int) -> str:
    """Rounding never turns a few errors into none."""
    step = 10.0**-decimals
    return f"{np.clip(100 * share, step, 100 - step) if 1e-9 < share < 1 - 1e-9 else 100 * share:.{decimals}f}"
