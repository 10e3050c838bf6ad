"""Point clouds as text: x, y and z on each line, perhaps after the point's number and before a colour."""

import re

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import line_spans, parse_rows
from facelab.core.formats.meshes.raw import RawScan
from facelab.core.formats.reading import NOT_A_NUMBER, cut_short

_POINT = re.compile(rb"(?:(?:%s|[-+]?[\d.,]++(?:[ed][-+]?\d+)?)[\s;,]*+)++(?:#.*)?" % NOT_A_NUMBER.encode(), re.I)
_MAX_HEADER_LINES = 30
_COLOUR_NAMES = ([b"r", b"g", b"b"], [b"red", b"green", b"blue"], [b"rf", b"gf", b"bf"])


def read(data: bytes, companions: Companions) -> RawScan:
    data = data.replace(b'"', b" ")  # R puts quotes round each row's number
    spans = line_spans(data)
    opening = [data[start:stop][:1000] for start, stop in spans[: 2 * _MAX_HEADER_LINES].tolist()]
    points = (n for n, line in enumerate(opening) if _is_point(line))
    if (first := next(points, _MAX_HEADER_LINES)) >= _MAX_HEADER_LINES:
        raise BadFileError("it is not a point cloud with a column of numbers each for x, y and z.")
    # Commas between digits are decimal marks if something else already separates the numbers.
    sample = b"\n".join(opening[first:])
    if b"." not in sample and re.search(rb"\d,\d", sample) and re.search(rb"\d[ \t;]+[-+\d]", sample):
        rows = parse_rows(data.replace(b";", b" "), spans[first:])
    else:
        rows = parse_rows(data, spans[first:], comma_separates=True)
    counts = rows.numbers[rows.numbers > 0]  # a spreadsheet saves an empty row as its separators
    if (counts != counts[0]).any():
        raise cut_short("its lines do not all have the same count of columns")
    table = rows.values.reshape(len(counts), -1)

    heading = data[: spans[first, 0]].rstrip(b" \t\r\n,;").splitlines()[-1:]
    names = re.findall(rb"[a-z]\w*", re.sub(rb"[(\[].*?[)\]]", b"", b"".join(heading)[:1000].lower()))
    if {b"x", b"y", b"z"} <= set(names) and len(names) == table.shape[1]:
        colour = next((each for each in _COLOUR_NAMES if set(each) <= set(names)), None)
        vertices = table[:, [names.index(axis) for axis in (b"x", b"y", b"z")]]
        return RawScan(vertices, colours=table[:, list(map(names.index, colour))] if colour else _colours(table))
    if skipped := _numbering_columns(table):
        companions.notes.append(f"Its x, y and z were read from columns {skipped + 1} to {skipped + 3}.")
    return RawScan(table[:, skipped : skipped + 3], colours=_colours(table[:, skipped:]))


def _is_point(line: bytes) -> bool:
    is_pandas_header = re.fullmatch(rb",?0,1,2(,\d+)*", line)
    return bool(_POINT.fullmatch(line)) and len(re.findall(rb"[^\s;,]+", line)) > 2 and not is_pandas_header


def _numbering_columns(table: np.ndarray) -> int:
    """How many columns at the start number the points: none, a running number, or a pixel's row and column."""
    whole = ((table[:, :2] == np.round(table[:, :2])) & (table[:, :2] >= 0)).all(axis=0)
    if table.shape[1] > 3 and whole[0]:
        numbers = np.sort(table[:, 0])
        if np.diff(numbers).all() and (np.array_equal(numbers, table[:, 0]) or numbers[-1] <= 2 * len(numbers)):
            return 1
    return 2 if table.shape[1] in (5, 8) and whole.all() and (table[:, 2:5] % 1 > 0).any(axis=0).all() else 0


def _colours(table: np.ndarray) -> np.ndarray | None:
    """After the position come a colour, a normal, or an intensity and then a colour."""
    for column in (4, 3) if table.shape[1] == 7 else (3, 6):
        triples = table[:, column : column + 3]
        values = triples[np.isfinite(triples)]
        is_bytes = values.size and values.min() >= 0 and 1 < values.max() <= 255 and (values == np.round(values)).all()
        if triples.shape[1] == 3 and is_bytes:
            return triples
    return None
