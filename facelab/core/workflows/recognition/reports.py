"""Putting evaluations together as an experiment, and writing it: the report, plots and tables."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation import breakdowns, tables
from facelab.core.evaluation.canvas import PLOT_FORMATS, Canvas, Drawing
from facelab.core.evaluation.protocols import Protocol
from facelab.core.evaluation.results import Degraded, Evaluation, Experiment
from facelab.core.formats.tables import write_table
from facelab.core.progress import Progress, silent
from facelab.core.study.outputs import AnyPath
from facelab.core.study.study import Study
from facelab.core.workflows.recognition.evaluation import protocol_pairs, with_yaw


def experiment(
    study: Study,
    evaluations: Sequence[Evaluation],
    *,
    by: Sequence[str] | None = None,
    degraded: Sequence[Degraded] = (),
    progress: Progress = silent,
) -> Experiment:
    """Evaluations of one protocol, side by side. Without `by`, they are broken down by all that tells probes apart."""
    if not evaluations or len({_scans(each) for each in evaluations}) > 1:
        raise FaceLabError("An experiment needs one or more evaluations, all of the same probes and gallery.")
    if by is None or breakdowns.YAW in by:
        evaluations = with_yaw(study, evaluations, progress)
    by = breakdowns.telling(evaluations[0].pairs.probes) if by is None else by
    steps = [(each, name) for each in evaluations for name in by]
    for done, (each, name) in enumerate(steps):
        progress("Breaking down", done, len(steps))
        each.breakdown(name)
    return Experiment(evaluations, by, degraded)


def write_report(study: Study, results: Experiment, path: AnyPath, *, progress: Progress = silent) -> None:
    """One HTML file with every plot and table, the settings and the versions."""
    from facelab.core.evaluation.report import report_page

    with study.outputs.file(path) as scratch:
        scratch.write_text(report_page(results, study.project.path.stem, progress), "utf-8")


def export_results(
    study: Study,
    results: Experiment,
    folder: AnyPath,
    *,
    progress: Progress = silent,
) -> None:
    """Every plot as PDF, SVG and PNG, and the figures, curves, ranks and scores as CSV."""
    from facelab.core.evaluation.report import sections

    with study.outputs.file(Path(folder, "figures.csv")) as scratch:
        for name, rows in ("figures", tables.figure_rows), ("curves", tables.curve_rows), ("ranks", tables.rank_rows):
            lines = rows(results)
            write_table(scratch.with_name(f"{name}.csv"), [*map(str, next(lines))], lines)
        for each in results.evaluations:
            scores = np.where(each.pairs.counted, each.scores, np.nan)
            write_table(
                _unused(scratch, f"scores-{each.name}", "csv"),
                ["probe", *(scan.name for scan in each.pairs.gallery)],
                ([probe.name, *row.tolist()] for probe, row in zip(each.pairs.probes, scores, strict=True)),
            )
        files = [(plot, ending) for section in sections(results) for plot in section.plots for ending in PLOT_FORMATS]
        for done, (plot, ending) in enumerate(files):
            progress("Drawing", done, len(files))
            _unused(scratch, plot.name, ending).write_bytes(Canvas().render(plot, ending))


def save_plot(study: Study, drawing: Drawing, path: AnyPath) -> None:
    """In the format that the path's ending names."""
    if (ending := Path(path).suffix.lower().lstrip(".")) not in PLOT_FORMATS:
        raise FaceLabError(f"A plot cannot be saved as {Path(path).name}. End the name in .pdf, .svg or .png.")
    with study.outputs.file(path) as scratch:
        scratch.write_bytes(Canvas().render(drawing, ending))


def check_breakdowns(study: Study, protocol: Protocol, by: Iterable[str]) -> None:
    """Refuses an unknown attribute before the long work of matching."""
    for name in by:
        breakdowns.groups(protocol_pairs(study, protocol)[1].probes, name)


def _scans(evaluation: Evaluation) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(scan.name for scan in side) for side in (evaluation.pairs.probes, evaluation.pairs.gallery))


def _unused(beside: Path, name: str, ending: str) -> Path:
    """Attributes and score files are named by users, so their names are made fit for any file system."""
    stem = re.sub(r"[\W_]+", "-", name.casefold().removesuffix(".csv")).strip("-")[:60]
    while (path := beside.with_name(f"{stem}.{ending}")).exists():
        stem += "-2"
    return path
