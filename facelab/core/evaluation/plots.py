"""The plots. One function draws each, for the window, the report and files alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from textwrap import fill
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from scipy.special import ndtri

from facelab.core.evaluation.metrics import Figures, Rate, Roc
from facelab.core.evaluation.results import Degraded, Evaluation
from facelab.core.evaluation.tables import figure_titles, rests_on

# Okabe and Ito's colours, which colour-blind readers can tell apart; the dashes serve black-and-white print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c8c8c")
_DASHES = ("-", "--", "-.", ":")
_MATRIX_PIXELS = 400
_MOST_GROUPS = 30
_MOST_LINES = 12
_MOST_BANDS = 7  # more would hide each other
_PERCENT = FuncFormatter(lambda share, _: f"{100 * share:.6g}%")


@dataclass(frozen=True, slots=True)
class _Group:
    name: str
    figures: Figures
    far: float


Line = TypeVar("Line", bound=Evaluation | _Group)
Lines = Sequence[Evaluation | _Group]
Draw = Callable[[Figure, Sequence[Evaluation]], None]


@dataclass(frozen=True, slots=True)
class Plot:
    """Call it with a figure to draw it. `name` is for its file."""

    name: str
    title: str
    draw: Draw
    evaluations: Sequence[Evaluation]

    def __call__(self, figure: Figure) -> None:
        self.draw(figure, self.evaluations)
        figure.supxlabel(fill(rests_on(self.evaluations), int(17 * figure.get_figwidth())), fontsize=7.5, alpha=0.75)


def curves(evaluations: Sequence[Evaluation]) -> list[Plot]:
    """All that these results allow."""
    drawn: list[tuple[str, str, Draw]] = [("cmc", "CMC", _cmc)]
    if any(each.figures.roc for each in evaluations):
        drawn += [("roc", "ROC", _roc), ("det", "DET", _det), ("distributions", "Distributions", _distributions)]
    if any(each.figures.open_set for each in evaluations):
        drawn.append(("open-set", "Open set", _open_set))
    return [Plot(*plot, evaluations) for plot in (*drawn, ("score-map", "Score map", _matrix))]


def breakdown(evaluations: Sequence[Evaluation], by: str) -> list[Plot]:
    """Rank-1 of every method and group; then, if the groups are few, each method's curves with one line a group."""
    found = [Plot(f"by-{by}", f"Rank-1 by {by}", partial(_breakdown, by), evaluations)]
    for each in evaluations:
        groups = [_Group(name, part, each.far) for name, part in each.breakdown(by).items() if part.roc]
        if 1 < len(groups) <= _MOST_LINES:
            for title, draw in ("CMC", _cmc), ("ROC", _roc), ("Distributions", _distributions):
                name = f"{title} of {each.name} by {by}"
                found.append(Plot(name, name, partial(_of_groups, draw, groups), [each]))
    return found


def degradation(degraded: Sequence[Degraded]) -> list[Plot]:
    """Rank-1, and the verification rate, of every method under each degradation."""
    names, intact = [name for name, _ in degraded[0]], [steps[0][1] for steps in degraded]

    def plot(name: str, title: str, rate: Callable[[Figures], Rate | None]) -> Plot:
        def draw(figure: Figure, evaluations: Sequence[Evaluation]) -> None:
            rates = [[rate(each.figures) for _, each in steps] for steps in degraded]
            _dots(figure.subplots(), names, rates, evaluations, title)

        return Plot(f"degraded-{name}", title, draw, intact)

    far = intact[0].far
    return [
        plot("rank-1", "Rank-1", lambda figures: figures.rank1),
        plot("verified", f"VR at {100 * far:g}% FAR", lambda figures: figures.verification_rate(far)),
    ]


def paired(evaluations: Sequence[Evaluation], baseline: Evaluation) -> Plot:
    """Each other method's differences from the baseline, with their intervals."""

    def draw(figure: Figure, evaluations: Sequence[Evaluation]) -> None:
        others = [(each, style) for each, style in _styled(evaluations) if each is not baseline]
        tests = [each.against(baseline) for each, _ in others]  # type: ignore[union-attr]
        titles = figure_titles(baseline.far)
        panels = figure.subplots(1, len(titles), sharey=True)
        for axes, (name, title) in zip(panels, titles.items(), strict=True):
            axes.axvline(0, color="grey", linewidth=0.8)
            axes.set(title=title)
            for place, (test, (_, style)) in enumerate(zip(tests, others, strict=True)):
                if found := test.get(name):
                    axes.hlines(place, 100 * found.low, 100 * found.high, color=style["color"], linewidth=1.6)
                    axes.plot(100 * found.value, place, "o", color=style["color"])
        panels[0].set_yticks(range(len(others)), [style["label"] for _, style in others])
        panels[0].set_ylim(len(others) - 0.5, -0.5)
        panels[1].set_xlabel(f"Points above {_short(baseline.name)}")

    return Plot("paired", f"Differences from {baseline.name}", draw, evaluations)


def _of_groups(
    draw: Callable[[Figure, Lines], None], groups: Lines, figure: Figure, evaluations: Sequence[Evaluation]
) -> None:
    draw(figure, groups)


def _cmc(figure: Figure, evaluations: Lines) -> None:
    """Up to rank 20, or on a logarithmic axis if a large gallery's curves have not levelled off by then."""
    axes = figure.subplots()
    curves = [(each.figures.cmc, style) for each, style in _styled(evaluations) if each.figures.cmc]
    candidates = max(len(curve.rates) for curve, _ in curves)
    last = candidates if candidates > 200 else min(candidates, 20)
    for place, (curve, style) in enumerate(curves):
        ranks = np.arange(1, last + 1)
        axes.plot(ranks, curve.rates[:last], marker="o" if last <= 20 else "", markersize=3, clip_on=False, **style)
        if last <= 20:
            # Bars side by side, as far as the curve rises: the bands of curves that coincide would merge into a block.
            rising = slice(np.searchsorted(curve.rates, curve.rates[last - 1]) + 1)
            across = ranks[rising] + 0.005 * last * (place - (len(curves) - 1) / 2)
            axes.vlines(across, curve.low[rising], curve.high[rising], color=style["color"], linewidth=1.2, alpha=0.45)
        elif len(curves) <= _MOST_BANDS:
            _band(axes, ranks, curve.low[:last], curve.high[:last], style)
    if last > 20:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter("{x:,.0f}")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    axes.set(xlim=(1, last) if last > 20 else (0.6, max(last, 2) + 0.4), xlabel="Rank")
    _rate_axis(axes, "Identification rate")
    axes.legend(loc="lower right", title="With 95% intervals" if last <= 20 or len(curves) <= _MOST_BANDS else None)


def _roc(figure: Figure, evaluations: Lines) -> None:
    curves = [(each.figures.roc, style) for each, style in _styled(evaluations) if each.figures.roc]
    _trade_off(figure.subplots(), curves, evaluations[0].far, "False-accept rate", "Verification rate")


def _open_set(figure: Figure, evaluations: Sequence[Evaluation]) -> None:
    curves = [(each.figures.open_set, style) for each, style in _styled(evaluations) if each.figures.open_set]
    _trade_off(figure.subplots(), curves, 0.01, "Strangers' probes let in", "Ranked first and accepted")


def _det(figure: Figure, evaluations: Sequence[Evaluation]) -> None:
    axes = figure.subplots()
    curves = [(each.figures.roc, style) for each, style in _styled(evaluations) if each.figures.roc]
    for curve, style in curves:
        false, missed = _probit(curve.false_accepts), _probit(1 - curve.true_accepts)
        if curve.equal_error.value == 0:
            style["label"] += " (no errors, so off the scale)"
        axes.step(false, missed, where="post", **style)
        if len(curves) <= _MOST_BANDS:
            false, _, low, high = curve.band().T
            _band(axes, _probit(false), _probit(1 - high), _probit(1 - low), style)
    ticks = np.array([1e-6, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8])
    labels = [_PERCENT(tick) for tick in ticks]
    axes.set_xticks(ndtri(ticks), labels)
    axes.set_yticks(ndtri(ticks), labels)
    impostors = max([100, *(curve.impostor_count for curve, _ in curves)])
    genuine = max([100, *(curve.genuine_count for curve, _ in curves)])
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.6, linestyle=":")
    axes.set(xlim=ndtri([1 / impostors, 0.8]), ylim=ndtri([0.5 / genuine, 0.8]))
    axes.set(xlabel="False-accept rate", ylabel="False-reject rate")
    axes.legend(loc="upper right", title=_band_title(curves))


def _distributions(figure: Figure, evaluations: Lines) -> None:
    for axes, each in _panels(figure, evaluations):
        if (curve := each.figures.roc) is None:
            continue
        bars = curve.histogram
        for shares, colour, name in (bars.genuine, _COLOURS[0], "Genuine"), (bars.impostors, _COLOURS[1], "Impostor"):
            axes.stairs(shares, bars.edges, fill=True, color=colour, alpha=0.6, label=name)
        if curve.rate_at(each.far).resolved:
            axes.axvline(curve.threshold_at(each.far), color="grey", linestyle=":", label=f"{_PERCENT(each.far)} FAR")
        axes.yaxis.set_major_formatter(_PERCENT)
        axes.set(xlabel="Distance", ylabel="Share of pairs")
    _legend_above(figure.axes[0])


def _matrix(figure: Figure, evaluations: Sequence[Evaluation]) -> None:
    """Probes stand in the order of their mates, so that a good method shows a bright diagonal."""
    for axes, each in _panels(figure, evaluations):
        order = np.argsort(np.where(each.trials.mated, each.trials.mate, np.inf), kind="stable")
        picture = np.where(each.pairs.counted, each.scores, np.nan)
        # The best score of a block stands for it: an average would hide the genuine pairs.
        picture = _blocks(_blocks(picture, 1)[order], 0)
        low, high = np.quantile(scored, [0, 0.95]) if len(scored := picture[np.isfinite(picture)]) else (0, 1)
        extent = (0, len(each.pairs.gallery), len(order), 0)
        shown = axes.imshow(
            picture, "viridis_r", vmin=low, vmax=high, aspect="auto", extent=extent, interpolation="none"
        )
        axes.grid(False)
        axes.set(xlabel="Gallery", ylabel="Probes")
        figure.colorbar(shown, ax=axes, label="Distance")


def _breakdown(by: str, figure: Figure, evaluations: Sequence[Evaluation]) -> None:
    groups = evaluations[0].breakdown(by)
    names = list(groups)
    axes = figure.subplots()
    if len(names) > _MOST_GROUPS:
        names = sorted(names, key=lambda name: rate.value if (rate := groups[name].rank1) else 2)[:_MOST_GROUPS]
        axes.set_title(f"The {_MOST_GROUPS} lowest of {len(groups):,}")
    _dots(axes, names, [[each.breakdown(by)[name].rank1 for name in names] for each in evaluations], evaluations)
    axes.set_xlabel(by[:1].upper() + by[1:])


def _trade_off(axes: Axes, curves: list[tuple[Roc, dict[str, Any]]], mark: float, across: str, up: str) -> None:
    """Each curve starts at one false accept, since its trials say nothing of lower rates.

    It goes in steps: a slope across tied scores would show rates that no threshold gives.
    """
    for curve, style in curves:
        first = 1 / curve.impostor_count
        shown = curve.false_accepts >= first
        start = curve.rate_at(first).value
        false, true = np.r_[first, curve.false_accepts[shown]], np.r_[start, curve.true_accepts[shown]]
        axes.step(false, true, where="post", **style)
        if len(curves) <= _MOST_BANDS:
            false, _, low, high = curve.band().T
            _band(axes, false, low, high, style)
    left = min([0.1, *(1 / curve.impostor_count for curve, _ in curves)])
    axes.axvline(mark, color="grey", linewidth=0.8, linestyle=":")
    axes.set(xscale="log", xlim=(left, 1), xlabel=across)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(lambda share, _: f"{np.format_float_positional(100 * share, 9, trim='-')}%")
    _rate_axis(axes, up)
    axes.legend(loc="lower right", title=_band_title(curves))


def _dots(
    axes: Axes, names: list[str], rates: list[list[Rate | None]], evaluations: Sequence[Evaluation], up: str = "Rank-1"
) -> None:
    for place, (row, (_, style), marker) in enumerate(zip(rates, _styled(evaluations), cycle("osD^vPX"), strict=False)):
        value, low, high = np.array([(rate.value, rate.low, rate.high) if rate else [np.nan] * 3 for rate in row]).T
        across = np.arange(len(names)) + 0.6 * ((place + 0.5) / len(rates) - 0.5)
        axes.vlines(across, low, high, color=style["color"], linewidth=1.2, alpha=0.7)
        axes.plot(across, value, marker, markersize=4.5, clip_on=False, color=style["color"], label=style["label"])
    crowded = len(names) * max(map(len, names)) > 12 * axes.figure.bbox.width / axes.figure.dpi
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
    axes.set_xticks(range(len(names)), [_short(name) for name in names], **slant)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(False, axis="x")
    _rate_axis(axes, up)
    _legend_above(axes)


def _band(axes: Axes, across: np.ndarray, low: np.ndarray, high: np.ndarray, style: dict[str, Any]) -> None:
    axes.fill_between(across, low, high, color=style["color"], alpha=0.1, linewidth=0)


def _band_title(curves: Sequence[object]) -> str | None:
    return "With 95% bands" if len(curves) <= _MOST_BANDS else None


def _probit(rates: np.ndarray) -> np.ndarray:
    return ndtri(rates.clip(1e-12, 1 - 1e-12))


def _rate_axis(axes: Axes, label: str) -> None:
    bottom = max(0.0, min(axes.get_ylim()[0], 0.95))
    axes.set(ylim=(bottom, 1 + 0.01 * (1 - bottom)), ylabel=label)
    axes.yaxis.set_major_formatter(_PERCENT)


def _legend_above(axes: Axes) -> None:
    """For plots with no corner that is sure to be empty."""
    axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)


def _styled(evaluations: Lines) -> Iterator[tuple[Evaluation | _Group, dict[str, Any]]]:
    for each, colour, dashes in zip(evaluations, cycle(_COLOURS), cycle(_DASHES), strict=False):
        # A legend leaves out labels that start with an underscore.
        yield each, {"color": colour, "linestyle": dashes, "label": _short(each.name).lstrip("_")}


def _panels(figure: Figure, evaluations: Sequence[Line]) -> Iterator[tuple[Axes, Line]]:
    """Methods score on scales of their own, so each gets its own axes."""
    width, height = figure.get_size_inches()
    columns = min(len(evaluations), int(np.ceil(np.sqrt(0.7 * len(evaluations) * width / height))))
    for place, each in enumerate(evaluations, 1):
        yield figure.add_subplot(-(-len(evaluations) // columns), columns, place, title=_short(each.name)), each


def _blocks(picture: np.ndarray, axis: int) -> np.ndarray:
    size = picture.shape[axis]
    return np.fmin.reduceat(picture, np.arange(0, size, -(-size // _MATRIX_PIXELS)), axis)


def _short(name: str) -> str:
    return name if len(name) <= 32 else name[:31] + "…"
