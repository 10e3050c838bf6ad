"""Landmarks in CSV: a row a point, a row a scan, or bare coordinates. Slicer's table is among them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from facelab.core.errors import BadFileError
from facelab.core.formats.points.specimen import (
    SKIPPED,
    Specimen,
    content_lines,
    point_at,
    sourced,
    spaced,
    specimen,
    two_dimensional,
)
from facelab.core.formats.reading import NOT_A_NUMBER
from facelab.core.formats.tables import Row, Table, find_table, is_missing, name_key, split_rows, table_text
from facelab.core.formats.units import unit_name
from facelab.core.landmarks.sets import Landmark
from facelab.core.landmarks.synonyms import label_for
from facelab.core.wording import first_few

_LABEL = ("label", "landmark", "landmark_name", "landmark_label", "point", "point_name", "lm", "name", "id", "")
_SCAN = ("scan", "scan_name", "scan_id", "specimen", "file", "filename", "file_name")
# Rows that a spreadsheet's user adds. The second kind are landmarks' names too, unless they follow the first.
_SUMMARIES, _SPREADS = ("total", "sum", "mean", "average"), ("sd", "se", "std", "stdev", "min", "max", "median")
_AXES = {"xyz": "", "lps": "LPS", "ras": "RAS"}
_UNIT = r"(?:_(?:mm|cm|m|in))?"
_WIDE = (
    re.compile(r"(?P<label>.+?)[\s._-]+(?P<axis>[xyz])", re.I),
    re.compile(r"(?P<axis>[xyz])[\s._-]*(?P<label>.+)", re.I),
)
_MATRIX = re.compile(r"([^,]*,)?(?P<v>[a-z]+_?)1,(?P=v)2,(?P=v)3(,v\d+)*|,0,1,2|,1,2,3")
_OWN_COLUMNS = ("observer", "sitting", "label", "x", "y", "z", "units", "source", "landmark_status", "landmark_type")
_ANSWERS = {True: "yes", False: "no", None: ""}
_LAST_COLUMNS = ("uncertainty", "reviewed")


def read(text: str) -> list[Specimen]:
    if table := find_table(text, lambda keys: any(_axis_columns(keys, axes) for axes in _AXES)):
        return _read_long(table)
    if table := find_table(text, lambda keys: bool(_wide_columns(keys))):
        return _read_wide(table)
    if table := find_table(text, lambda keys: bool(_MATRIX.fullmatch(",".join(keys)))):
        return _read_long(_with_axes(table))
    if find_table(text, lambda keys: {"x", "y"} <= set(keys)):
        raise two_dimensional()
    return [_read_bare(text)]


def _with_axes(matrix: Table) -> Table:
    """A matrix as R and pandas save one, with its last three columns named and any before them as the label."""
    first = matrix.rows[0].cells if matrix.rows else []
    if len(matrix.header) > 5 or (name_key(matrix.header[-1]) == "v4" and first and _looks_like_number(first[-4])):
        raise BadFileError("its columns are only numbered. Name them label, x, y, z; or x1, y1, z1, x2 and so on.")
    return replace(matrix, header=["", "label", *"xyz"][-len(matrix.header) :])


def _axis_columns(keys: list[str], axes: str) -> list[str]:
    """The keys of the three coordinates, if all are there: "x", "x_mm", "pos_x"..."""
    patterns = [rf"(?:(?:pos|position|coord)_)?{axis}(?:_coord(?:inate)?)?{_UNIT}" for axis in axes]
    found = [min((key for key in keys if re.fullmatch(pattern, key)), key=len, default="") for pattern in patterns]
    return found if all(found) else []


def _points_only(table: Table, coordinates: list[int], *naming: int | None) -> tuple[Table, str]:
    """The table without a row of units or rows that sum it up, and those units. `naming` columns name the rows."""
    rows, summaries, units, follows_summary = [], [], "", False
    for row in table.rows:
        name = next((row.cells[column] for column in naming if column is not None and row.cells[column]), "")
        stated = [unit_name(row.cells[column].strip("()[]")) for column in coordinates]
        if follows_summary := name_key(name) in _SUMMARIES or (follows_summary and name_key(name) in _SPREADS):
            summaries.append(name)
        elif any(stated) and all(unit or not row.cells[c] for unit, c in zip(stated, coordinates, strict=True)):
            units = max(stated)
        else:
            rows.append(row)
    _require_one_decimal_mark([cells[column] for _, cells in rows for column in coordinates])
    notes = [f"Rows that sum up the table were left out: {first_few(dict.fromkeys(summaries))}."] if summaries else []
    return Table(table.header, rows, notes), units


def _read_long(table: Table) -> list[Specimen]:
    keys = [name_key(heading) for heading in table.header]
    axes = next(axes for axes in _AXES if _axis_columns(keys, axes))
    coordinates = [table.column(key) or 0 for key in _axis_columns(keys, axes)]
    columns = {
        name: table.column(name)
        for name in (*_OWN_COLUMNS, *_LAST_COLUMNS, "subject", "expression", "space", "defined")
    }
    columns |= {"label": table.column(*_LABEL), "scan": table.column(*_SCAN), "units": table.column("units", "unit")}
    table, heading_unit = _points_only(table, coordinates, columns["label"], columns["scan"])
    heading_unit = heading_unit or unit_name(re.findall(r"[^\W_]+", table.header[coordinates[0]])[-1])

    def cell(row: Row, name: str) -> str:
        return "" if (column := columns[name]) is None else row.cells[column]

    def point(row: Row) -> Landmark | None:
        if cell(row, "defined") == "0":
            return None
        found = point_at([row.cells[column] for column in coordinates], f"line {row.line}")
        if found is None:
            return SKIPPED if cell(row, "landmark_status").lower() == "skipped" else None
        reviewed = cell(row, "reviewed").lower() in ("yes", "y", "true", "1")
        return sourced(found, cell(row, "source").lower(), reviewed, cell(row, "uncertainty"))

    sets: dict[tuple[str, ...], dict[str, Row]] = defaultdict(dict)
    named = any(cell(row, "label") for row in table.rows)
    for row in table.rows:
        if named and not cell(row, "label") and all(is_missing(row.cells[column]) for column in coordinates):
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
                notes=tuple(table.notes),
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
    coordinates = [column for xyz in columns.values() for column in xyz]
    table, units = _points_only(table, coordinates, name)
    if partial := [
        each for n, each in enumerate(table.header) if n not in coordinates and _WIDE[0].fullmatch(each[:200])
    ]:
        table.notes.append(f"These columns were left out, as their points lack an x, a y or a z: {first_few(partial)}.")
    fields: dict[str, Any] = {"units": units, "notes": tuple(table.notes)}
    names = ["" if name is None else cells[name] for _, cells in table.rows]
    grid = [
        [point_at([cells[c] for c in xyz], f"line {line}") for xyz in columns.values()] for line, cells in table.rows
    ]
    if table.header[0] == "" and all(table.header[xyz[0]][:2].lower() == "x." for xyz in columns.values()):
        # R saves an array of landmarks by axes by specimens with a row for each landmark: X.ann, Y.ann, Z.ann, X.bob.
        counted = names == [str(number) for number in range(1, len(names) + 1)]
        if any(map(label_for, names)) or (counted and not any(label_for(each) or each.isdigit() for each in columns)):
            by_scan = zip(columns, zip(*grid, strict=True), strict=True)
            return [specimen(zip(names, points, strict=True), scan=scan, **fields) for scan, points in by_scan]
    return [
        specimen(zip(columns, points, strict=True), scan=scan, **fields)
        for scan, points in zip(names, grid, strict=True)
    ]


def _read_bare(text: str) -> Specimen:
    """x, y and z on each line, after a number, a name, both or neither, with no header or one that is not quoted."""
    lines = content_lines(text)
    for delimiter in ("\t", ";", ",", None):
        rows = [(where, spaced(line) if delimiter is None else _cells(line, delimiter)) for where, line in lines]
        rows = [(where, cells) for where, cells in rows if cells]
        if rows and _is_heading(rows[0][1], has_decimals="." in text):
            del rows[0]
        if not rows or not all(len(cells) > 2 and all(map(_looks_like_number, cells[-3:])) for _, cells in rows):
            continue
        leads = [cells[:-3] for _, cells in rows]
        numbers = [lead for lead in leads if lead and all(map(_looks_like_number, lead))]
        if any(len(lead) > 1 or not (lead[0].isdigit() or is_missing(lead[0])) for lead in numbers):
            raise BadFileError("it has more than three columns of numbers. Add a header row that names x, y and z.")
        if len({bool(lead) for lead in leads}) == 1:
            numbered = all(len(lead) > 1 and lead[0].isdigit() for lead in leads)
            names = [" ".join(lead[numbered:]).strip('"') for lead in leads]
            return specimen(
                (name, point_at(cells[-3:], where)) for name, (where, cells) in zip(names, rows, strict=True)
            )
    raise BadFileError("it has no header row with the columns label, x, y and z.")


def _is_heading(cells: list[str], has_decimals: bool) -> bool:
    keys = [name_key(cell[:200]) for cell in cells[-3:]]
    return keys == [*"xyz"] or bool(_MATRIX.fullmatch(",".join(keys))) or (has_decimals and cells == [*"012"])


def _cells(line: str, delimiter: str) -> list[str]:
    return next(split_rows(line, delimiter), Row(0, [])).cells


def _looks_like_number(cell: str) -> bool:
    return is_missing(cell) or bool(re.fullmatch(rf"[-+−]?[\d.,]+(?:e[-+]?\d+)?|{NOT_A_NUMBER}", cell, re.IGNORECASE))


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
    covariates = covariate_columns(specimens, (*_OWN_COLUMNS, *_LAST_COLUMNS, "scan", "space", "defined"))
    leading = [name for name in ("subject", "expression") if name in covariates]
    trailing = [name for name in covariates if name not in leading]
    spaces = ["space"] if any(each.space for each in specimens) else []

    def rows() -> Iterator[tuple[object, ...]]:
        for each in specimens:
            before = [each.scan, *(each.covariates.get(name) for name in leading), each.observer, each.sitting]
            after = [*(each.space for _ in spaces), *(each.covariates.get(name) for name in trailing)]
            for label in each.labels:
                position, kind = each.position(label), "semi" if label in each.semi else "fixed"
                x, y, z = position or (None, None, None)
                source = each.points[label].source if position else ""
                last = each.uncertainty(label), _ANSWERS[each.reviewed(label)]
                yield *before, label, x, y, z, each.units, source, status(each, label), kind, *after, *last

    attributes = [covariates[name] for name in trailing]
    return table_text(["scan", *leading, *_OWN_COLUMNS, *spaces, *attributes, *_LAST_COLUMNS], rows())


def status(of: Specimen, label: str) -> str:
    return "unplaced" if label not in of.points else "placed" if of.points[label].position else "skipped"
