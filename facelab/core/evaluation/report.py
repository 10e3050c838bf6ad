"""One HTML page that holds everything: it needs no other file, no script and no network."""

import platform
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version

from facelab.core.evaluation import plots, tables
from facelab.core.evaluation.canvas import Canvas
from facelab.core.evaluation.results import Experiment
from facelab.core.evaluation.web_pages import web_page
from facelab.core.progress import Progress, silent

_MOST_MISSES = 100
_CANVAS = Canvas(5.4, 3.8, dpi=120)
_LIBRARIES = ("facelab", "numpy", "scipy", "numba", "matplotlib")


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    plots: Sequence[plots.Plot]
    table: tables.Table | None = None


def sections(experiment: Experiment) -> list[Section]:
    """Every plot and table of the experiment."""
    results, degraded = experiment.evaluations, experiment.degraded
    found = [Section("Curves", plots.curves(results))]
    if len(results) > 1:
        found.append(Section("Paired test", [plots.paired(results, results[0])], tables.paired(results, results[0])))
    found += [
        Section(f"By {by}", plots.breakdown(results, by)[:2], tables.breakdown(results, by)) for by in experiment.by
    ]
    if degraded:
        found.append(Section("Degraded probes", plots.degradation(degraded), tables.degradation(degraded)))
    return found


def report_page(experiment: Experiment, title: str, progress: Progress = silent) -> str:
    parts = sections(experiment)
    drawings = [plot for section in parts for plot in section.plots]
    pictures = {}
    for done, plot in enumerate(drawings):
        progress("Drawing", done, len(drawings))
        pictures[plot.name] = b64encode(_CANVAS.render(plot, "svg")).decode()
    missed = [(each, each.misses()) for each in experiment.evaluations]
    return web_page(
        "evaluation.html",
        title=title,
        today=date.today().isoformat(),
        first=experiment.evaluations[0],
        experiment=experiment,
        summary=tables.summary(experiment.evaluations),
        sections=parts,
        pictures=pictures,
        misses=[(each, len(outcomes), tables.misses(outcomes[:_MOST_MISSES])) for each, outcomes in missed],
        versions={"Python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
    )
