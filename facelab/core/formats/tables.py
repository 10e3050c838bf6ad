"""CSV as people save it, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from facelab.core.errors import BadFileError
from facelab.core.formats.reading import MAX_COORDINATE, NOT_A_NUMBER, read_text, reading

WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@])")
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "-", "–", "—", "?", "."}
_FAILED = re.compile(rf"(?![-+]?(?:inf|∞)){NOT_A_NUMBER}|#(?:num|value|div/0|ref)!")  # a program's or a spreadsheet's
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,' ])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+", re.ASCII)
_TYPOGRAPHY = str.maketrans("−–’\u00a0\u202f", "--'  ")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """The `header` as written, and `rows` with a cell for each of its columns. `notes` are for the user."""

    header: list[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)

    def column(self, *names: str) -> int | None:
        """The column with the first of these names (as `name_key` gives them) that the table has."""
        keys = [name_key(heading) for heading in self.header]
        name = next((name for name in names if name in keys), None)
        if name is not None and keys.count(name) > 1:
            raise BadFileError(f"it has two columns named {name}. Remove or rename one.")
        return None if name is None else keys.index(name)


def name_key(name: str) -> str:
    """A name without its case, punctuation or bracketed remark: "X (mm)" is "x", "File name" is "file_name"."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"[(\[][^()\[\]]*[)\]]", "", name.casefold())))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def parse_number(cell: str) -> float:
    """A coordinate with a decimal point or comma; NaN if it is marked as missing."""
    text = cell.strip().lower()
    if not _NUMBER.fullmatch(text := text[:64]):
        if text in _MISSING or _FAILED.fullmatch(text):
            return math.nan
        text = text.translate(_TYPOGRAPHY).removeprefix("'")
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
    if not _NUMBER.fullmatch(text) or not abs(value := float(text.replace(",", "."))) < MAX_COORDINATE:
        raise BadFileError(f"{cell[:40]!r} is not a coordinate.")
    return value


def split_rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not blank, with their cells trimmed and the guard that `table_text` adds removed."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    try:
        for cells in reader:
            cells = [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in map(str.strip, cells)]
            if any(cells):
                yield Row(reader.line_num, cells)
    except csv.Error:
        raise BadFileError(f"near line {reader.line_num} a cell has no end. Look for a stray quotation mark.") from None


def find_table(text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The table under the first row whose `name_key`s pass `is_header`, whatever its delimiter and title."""
    found, opening = [], text[: 1 << 22]
    delimiters = [each for each in _DELIMITERS if each in opening] or [","]
    for delimiter in delimiters + [" "] * ('" "' in opening):  # as R's write.table parts its quoted headings
        for number, row in enumerate(islice(split_rows(opening, delimiter), _MAX_TITLE_ROWS)):
            if is_header([name_key(cell[:200]) for cell in row.cells]):
                width = 1 + sum(map(bool, row.cells[1:]))  # the corner of a matrix may be blank
                found.append((-width, number, delimiter))
                if width > 2:  # a narrower row could be a title that happens to pass
                    break
    if not found:
        return None
    _, number, delimiter = min(found)
    (_, header), *rows = islice(split_rows(text, delimiter), number, None)
    # R's write.table has no heading over the row names.
    is_from_r = delimiter == "\t" or f'"{header[0]}"{delimiter}"' in opening
    if (
        is_from_r
        and rows
        and all(len(cells) == len(header) + 1 for _, cells in rows)
        and any(row.cells[-1] for row in rows)
    ):
        header = ["", *header]
    table, unpaired_quote = Table(header, []), text.count('"') % 2
    for line, cells in rows:
        if cells == header or (cells[0].startswith(("#", "```")) and not any(cells[1:]) and len(header) > 1):
            continue  # the header again, where tables were joined, or a comment
        if any(cells[len(header) :]):
            raise BadFileError(
                f"line {line} has more cells than the header. Put quotes round any cell that holds {delimiter!r}."
            )
        if unpaired_quote and any("\n" in cell for cell in cells):
            raise BadFileError(f"a quotation mark before line {line} is never closed.")
        table.rows.append(Row(line, (cells + [""] * len(header))[: len(header)]))
    return table


def read_table(path: Path | str, *required: str | Collection[str]) -> Table:
    """A CSV file whose header has each required column, given as a name or as the names that it may have."""
    choices = [(names,) if isinstance(names, str) else tuple(names) for names in required]
    with reading(Path(path)):
        notes: list[str] = []
        table = find_table(read_text(Path(path), notes), lambda keys: all(set(names) & set(keys) for names in choices))
        if table is None:
            wanted = ", ".join(names[0] for names in choices)
            raise BadFileError(f"it has no header row with these columns: {wanted}.")
    table.notes.extend(notes)
    return table


class _Cells(dict[object, str]):
    """Each value as the text of a cell. Words are kept, as a table of landmarks repeats a few in a million cells."""

    def __missing__(self, value: object) -> str:
        if not isinstance(value, str):
            return "" if value != value else str(value)
        self[value] = f"'{value}" if _FORMULA.match(value) else str(value)
        return self[value]


def table_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Numbers are written in full; None and NaN leave the cell empty; text can never be taken for a formula."""
    text, cell = io.StringIO(), _Cells({None: ""}).__getitem__
    csv.writer(text).writerows(map(cell, row) for row in chain([header], rows))
    return text.getvalue()


def write_table(path: Path | str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if Path(path).suffix.lower() in WORKBOOKS:
        raise BadFileError(f"{Path(path).name}: FaceLab writes tables as CSV, which spreadsheets open. End it in .csv.")
    Path(path).write_bytes(table_text(header, rows).encode())
