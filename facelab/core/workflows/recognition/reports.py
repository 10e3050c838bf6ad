"""Writing an experiment: the report, plots and tables."""

import re
from pathlib import Path

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation import tables
from facelab.core.evaluation.canvas import PLOT_FORMATS, Canvas, Drawing
from facelab.core.evaluation.results import Experiment
from facelab.core.formats.tables import write_table
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.study.study import Study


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
    """Every plot as PDF, SVG and PNG, and the figures, curves, ranks, paired tests and scores as CSV."""
    from facelab.core.evaluation.report import sections

    with study.outputs.file(Path(folder, "figures.csv")) as scratch:
        listed = {"figures": tables.figure_rows, "curves": tables.curve_rows, "ranks": tables.rank_rows}
        for name, rows in (listed | ({"paired": tables.paired_rows} if len(results.evaluations) > 1 else {})).items():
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


def _unused(beside: Path, name: str, ending: str) -> Path:
    """Attributes and score files are named by users, so their names are made fit for any file system."""
    stem = re.sub(r"[\W_]+", "-", name.casefold().removesuffix(".csv")).strip("-")[:60]
    while (path := beside.with_name(f"{stem}.{ending}")).exists():
        stem += "-2"
    return path
