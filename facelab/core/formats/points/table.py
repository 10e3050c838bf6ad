"""Landmarks in CSV: a row a point, a row a scan, or bare coordinates. Slicer's table is among them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from facelab.core.errors import BadFileError
from facelab.core.formats.points.specimen import (
    SKIPPED,
    Specimen,
    content_lines,
    point_at,
    spaced,
    specimen,
    two_dimensional,
)
from facelab.core.formats.tables import Row, Table, find_table, is_missing, name_key, split_rows, table_text
from facelab.core.formats.units import unit_name
from facelab.core.landmarks.sets import Landmark, Source

_LABEL = ("label", "landmark", "landmark_name", "landmark_label", "point", "point_name", "lm", "name", "id", "")
_SCAN = ("scan", "scan_name", "scan_id", "specimen", "file", "filename", "file_name")
_SUMMARIES = ("total", "sum", "mean", "average", "sd")  # rows that a spreadsheet's user adds
_AXES = {"xyz": "", "lps": "LPS", "ras": "RAS"}
_UNIT = r"(?:_(?:mm|cm|m|in))?"
_WIDE = (
    re.compile(r"(?P<label>.+?)[\s._-]+(?P<axis>[xyz])", re.I),
    re.compile(r"(?P<axis>[xyz])[\s._-]*(?P<label>.+)", re.I),
)
_OWN_COLUMNS = ("observer", "sitting", "label", "x", "y", "z", "units", "source", "landmark_status", "landmark_type")


def read(text: str) -> list[Specimen]:
    if table := find_table(text, lambda keys: any(_axis_columns(keys, axes) for axes in _AXES)):
        return _read_long(table)
    if table := find_table(text, lambda keys: bool(_wide_columns(keys))):
        return _read_wide(table)
    if find_table(text, lambda keys: {"x", "y"} <= set(keys)):
        raise two_dimensional()
    return [_read_bare(text)]


def _axis_columns(keys: list[str], axes: str) -> list[str]:
    """The keys of the three coordinates, if all are there: "x", "x_mm", "pos_x"..."""
    patterns = [rf"(?:(?:pos|position|coord)_)?{axis}(?:_coord(?:inate)?)?{_UNIT}" for axis in axes]
    found = [min((key for key in keys if re.fullmatch(pattern, key)), key=len, default="") for pattern in patterns]
    return found if all(found) else []


def _read_long(table: Table) -> list[Specimen]:
    keys = [name_key(heading) for heading in table.header]
    axes = next(axes for axes in _AXES if _axis_columns(keys, axes))
    coordinates = [table.column(key) or 0 for key in _axis_columns(keys, axes)]
    heading_unit = unit_name(re.findall(r"[^\W_]+", table.header[coordinates[0]])[-1])
    _require_one_decimal_mark([cells[column] for _, cells in table.rows for column in coordinates])
    columns = {name: table.column(name) for name in (*_OWN_COLUMNS, "subject", "expression", "space", "defined")}
    columns |= {"label": table.column(*_LABEL), "scan": table.column(*_SCAN), "units": table.column("units", "unit")}

    def cell(row: Row, name: str) -> str:
        return "" if (column := columns[name]) is None else row.cells[column]

    def point(row: Row) -> Landmark | None:
        if cell(row, "defined") == "0":
            return None
        found = point_at([row.cells[column] for column in coordinates], f"line {row.line}")
        if found is None:
            return SKIPPED if cell(row, "landmark_status").lower() == "skipped" else None
        return (
            replace(found, source=Source(source)) if (source := cell(row, "source").lower()) in list(Source) else found
        )

    sets: dict[tuple[str, ...], dict[str, Row]] = defaultdict(dict)
    named = any(cell(row, "label") for row in table.rows)
    for row in table.rows:
        values = [row.cells[column].strip("()[]") for column in coordinates]
        if all(map(unit_name, values)):  # a row of units under the header
            heading_unit = unit_name(values[0])
            continue
        filler = named and not cell(row, "label") and all(map(is_missing, values))
        if filler or name_key(cell(row, "label")) in _SUMMARIES:
            continue
        owner = cell(row, "scan") if columns["scan"] is not None else cell(row, "subject")
        rows = sets[owner, cell(row, "observer"), cell(row, "sitting")]
        earlier = rows.setdefault(cell(row, "label") or str(len(rows) + 1), row)
        if earlier.cells != row.cells:
            raise BadFileError(
                f"{cell(row, 'label')[:40]!r} is on line {earlier.line} and again on line {row.line}. "
                "Remove one, or tell them apart by a column scan, observer or sitting."
            )
    found = []
    for (scan, observer, sitting), rows in sets.items():
        units = {unit_name(cell(row, "units")) or cell(row, "units") for row in rows.values()} - {""} or {heading_unit}
        if len(units) > 1:
            raise BadFileError(f"the points of one scan are in different units: {', '.join(sorted(units))[:80]}.")
        first = next(iter(rows.values()))
        found.append(
            specimen(
                [(label, point(row)) for label, row in rows.items()],
                [cell(row, "landmark_type") == "semi" for row in rows.values()],
                scan=scan,
                observer=observer,
                sitting=sitting,
                units=units.pop(),
                space=space if (space := cell(first, "space").upper()) in _AXES.values() and space else _AXES[axes],
                covariates={name: cell(first, name) for name in ("subject", "expression") if cell(first, name)},
            )
        )
    return found


def _wide_columns(header: list[str]) -> dict[str, list[int]]:
    """The x, y and z columns of each label, from headings such as nasion_x or X1."""
    for pattern in _WIDE:
        columns: dict[str, dict[str, int]] = defaultdict(dict)
        for column, heading in enumerate(header):
            if match := pattern.fullmatch(heading[:200]):
                columns[match["label"]][match["axis"].lower()] = column
        if found := {label: [axes[axis] for axis in "xyz"] for label, axes in columns.items() if len(axes) == 3}:
            return found
    return {}


def _read_wide(table: Table) -> list[Specimen]:
    columns, name = _wide_columns(table.header), table.column(*_SCAN, "id", "name", "subject", "")
    _require_one_decimal_mark([cells[column] for _, cells in table.rows for xyz in columns.values() for column in xyz])
    return [
        specimen(
            [(label, point_at([cells[column] for column in xyz], f"line {line}")) for label, xyz in columns.items()],
            scan="" if name is None else cells[name],
        )
        for line, cells in table.rows
    ]


def _read_bare(text: str) -> Specimen:
    """No header: x, y and z on each line, after a name or not."""
    lines = content_lines(text)
    for delimiter in ("\t", ";", ",", None):
        rows = [spaced(line) if delimiter is None else _cells(line, delimiter) for _, line in lines]
        rows_found = [(where, cells) for (where, _), cells in zip(lines, rows, strict=True) if cells]
        numbers = (cell for _, cells in rows_found for cell in cells[-3:])
        if {len(cells) for _, cells in rows_found} in ({3}, {4}) and all(map(_looks_like_number, numbers)):
            return specimen(("".join(cells[:-3]), point_at(cells[-3:], where)) for where, cells in rows_found)
    raise BadFileError("it has no header row with the columns label, x, y and z.")


def _cells(line: str, delimiter: str) -> list[str]:
    return next(split_rows(line, delimiter), Row(0, [])).cells


def _looks_like_number(cell: str) -> bool:
    return is_missing(cell) or bool(re.fullmatch(r"[-+−]?[\d.,]+(?:e[-+]?\d+)?", cell, re.IGNORECASE))


def _require_one_decimal_mark(cells: list[str]) -> None:
    """Among numbers with decimal points, 1,234 could be either of two."""
    for mark, other in (",.", ".,"):
        pattern = re.compile(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
        doubtful = next((cell for cell in cells if pattern.fullmatch(cell)), None)
        marks = [cell.rfind(mark) - cell.rfind(other) for cell in cells] if doubtful else []
        if sum(each < 0 for each in marks) > sum(each > 0 for each in marks):
            raise BadFileError(f"{doubtful!r} could be a decimal or thousands. Use one decimal mark throughout.")


def covariate_columns(specimens: Sequence[Specimen], taken: Sequence[str]) -> dict[str, str]:
    """The heading of each covariate: its name, unless the table has such a column of its own."""
    names = dict.fromkeys(name for each in specimens for name in each.covariates)
    return {name: f"attribute_{name}" if name_key(name) in taken else name for name in names}


def write(specimens: Sequence[Specimen]) -> str:
    covariates = covariate_columns(specimens, (*_OWN_COLUMNS, "scan", "space", "defined"))
    leading = [name for name in ("subject", "expression") if name in covariates]
    trailing = [name for name in covariates if name not in leading]
    spaces = ["space"] if any(each.space for each in specimens) else []

    def rows() -> Iterator[list[object]]:
        for each in specimens:
            before = [each.scan, *(each.covariates.get(name) for name in leading), each.observer, each.sitting]
            after = [*(each.space for _ in spaces), *(each.covariates.get(name) for name in trailing)]
            for label in each.labels:
                position = each.position(label)
                source = each.points[label].source.value if position else ""
                marks = [source, status(each, label), "semi" if label in each.semi else "fixed"]
                yield [*before, label, *(position or (None,) * 3), each.units, *marks, *after]

    return table_text(["scan", *leading, *_OWN_COLUMNS, *spaces, *(covariates[name] for name in trailing)], rows())


def status(of: Specimen, label: str) -> str:
    return "unplaced" if label not in of.points else "placed" if of.points[label].position else "skipped"
