"""Laying a report out: as one page of PDF, or as a web page that needs no other file. Its text is never markup."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.canvas import Canvas
from facelab.core.evaluation.tables import Table
from facelab.core.evaluation.web_pages import web_page
from facelab.core.paths import AnyPath
from facelab.core.study.study import Study

if TYPE_CHECKING:  # matplotlib takes long to import, and most jobs write no report
    from matplotlib.figure import Figure, FigureBase

_WIDTH, _HEIGHT, _MARGIN, _GAP = 8.27, 11.69, 0.6, 0.3  # inches: A4
_INSIDE = _WIDTH - 2 * _MARGIN
_LINE, _POINTS, _LETTER = 0.16, 8, 0.066  # a line's height, its type size, and the width of a letter in it
_MOST_NOTES = 12


@dataclass(frozen=True)
class Picture:
    """`draw` fills a figure that is as wide as the page and `height` inches high."""

    title: str
    draw: Callable[["FigureBase"], object]
    height: float


@dataclass(frozen=True)
class Report:
    """`columns` of tables stand side by side. The `appendix` is too long for a page, so only the web page has it."""

    title: str
    subtitle: str
    pictures: Sequence[Picture]
    columns: Sequence[Sequence[Table]]
    method: str
    review: Sequence[str]
    notes: Sequence[str] = ()
    appendix: Table | None = None

    @property
    def sections(self) -> dict[str, Sequence[str]]:
        return {"Method": [self.method], "Review": self.review, **({"Notes": self.notes} if self.notes else {})}


def check_report_path(study: Study, path: AnyPath | None) -> None:
    """Call it before long work, to fail early."""
    study.outputs.check_all([path])
    if path and Path(path).suffix.lower() not in (".pdf", ".html", ".htm"):
        raise FaceLabError(f"A report is a PDF or a web page. End the name {Path(path).name} in .pdf or .html.")


def write_report(study: Study, report: Report, path: AnyPath) -> None:
    """As PDF or HTML, by the ending of the name."""
    check_report_path(study, path)
    made = f"FaceLab {version('facelab')}, {date.today().isoformat()}."
    with study.outputs.file(path) as target:
        target.write_bytes(_pdf(report, made) if target.suffix.lower() == ".pdf" else _html(report, made))


def _html(report: Report, made: str) -> bytes:
    drawn = [Canvas(_INSIDE, each.height, 150).render(each.draw, "png") for each in report.pictures]
    pictures = [(each.title, b64encode(png).decode()) for each, png in zip(report.pictures, drawn, strict=True)]
    return web_page("shape.html", report=report, pictures=pictures, made=made).encode()


def _pdf(report: Report, made: str) -> bytes:
    """The page grows longer than A4 if it must, rather than lose anything."""
    page = _Page()
    page.paragraph(report.title, 15, bold=True)
    page.paragraph(report.subtitle, 9.5)
    pictures_from = page.top = page.top + 0.1
    page.top += sum(picture.height for picture in report.pictures) + 0.1
    top, bottom = page.top, page.top
    width = (_INSIDE + _GAP) / max(len(report.columns), 2)
    for number, tables in enumerate(report.columns):
        page.top = top
        for table in tables:
            page.table(table, _MARGIN + number * width, width - _GAP if len(report.columns) > 1 else _INSIDE)
        bottom = max(bottom, page.top)
    page.top = bottom
    for heading, texts in report.sections.items():
        page.paragraph(heading, 9, bold=True)
        for text in texts[:_MOST_NOTES]:
            page.paragraph(text, 7.5)
        if len(texts) > _MOST_NOTES:
            page.paragraph(f"And {len(texts) - _MOST_NOTES} more, which the report as a web page lists.", 7.5)
        page.top += 0.08
    height = max(_HEIGHT, page.top + _MARGIN)
    page.top = height - _MARGIN + 0.1
    page.paragraph(made, 7)

    def draw(figure: "Figure") -> None:
        from matplotlib.lines import Line2D

        heights = [pictures_from, *(picture.height for picture in report.pictures)]
        grid = figure.add_gridspec(
            len(heights) + 1,
            3,
            height_ratios=[*heights, height - sum(heights)],
            width_ratios=[_MARGIN, _INSIDE, _MARGIN],
        )
        for row, picture in enumerate(report.pictures, start=1):
            part = figure.add_subfigure(grid[row, 1])
            part.set_facecolor("none")
            picture.draw(part)
        inches = figure.dpi_scale_trans
        for x, y, text, style in page.texts:
            figure.text(x, height - y, text, transform=inches, va="baseline", in_layout=False, **style)
        for left, right, y in page.rules:
            figure.add_artist(Line2D([left, right], [height - y] * 2, transform=inches, color="#59636e", lw=0.6))

    return Canvas(_WIDTH, height, 200).render(draw, "pdf")


class _Page:
    """Texts and rules, placed from the `top` down in inches."""

    def __init__(self) -> None:
        self.top = _MARGIN
        self.texts: list[tuple[float, float, str, dict]] = []
        self.rules: list[tuple[float, float, float]] = []

    def paragraph(self, text: str, size: float, *, bold: bool = False) -> None:
        for line in wrap(text, int(_INSIDE / (_LETTER * size / _POINTS) * (0.85 if bold else 1.06))):
            self.top += _LINE * size / _POINTS * 0.92
            self.texts.append((_MARGIN, self.top, line, {"size": size, "weight": "bold" if bold else "normal"}))
        self.top += 0.03

    def table(self, table: Table, left: float, width: float) -> None:
        """The first column takes the room that the others leave, and wraps."""
        rows = [table.header, *table.rows]
        widths = [_LETTER * (max(len(row[column]) for row in rows) + 2.5) for column in range(1, len(table.header))]
        rights = left + width - np.cumsum([0, *widths[::-1]])[-2::-1]
        for number, (name, *cells) in enumerate(rows):
            style = {"size": _POINTS - 0.5, "weight": "normal" if number else "bold"}
            for line in wrap(name, max(int((width - sum(widths)) / _LETTER * 1.1), 8)) or [""]:
                self.top += _LINE
                self.texts.append((left, self.top, line, style))
            self.texts += [(x, self.top, cell, style | {"ha": "right"}) for x, cell in zip(rights, cells, strict=True)]
            if not number:
                self.top += 0.05
                self.rules.append((left, left + width, self.top))
        self.top += _LINE
