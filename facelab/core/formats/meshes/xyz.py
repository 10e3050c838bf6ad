"""Point clouds as text: x, y and z on each line, perhaps followed by a colour."""

import re

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import line_spans, parse_rows
from facelab.core.formats.meshes.raw import RawScan
from facelab.core.formats.reading import cut_short

_POINT = re.compile(rb"(?:(?:[-+]?[\d.,]++(?:e[-+]?\d+)?|nan)[\s;,]*+)++(?:#.*)?", re.IGNORECASE)
_MAX_HEADER_LINES = 30


def read(data: bytes, companions: Companions) -> RawScan:
    spans = line_spans(data)
    opening = [data[start:stop][:1000] for start, stop in spans[: 2 * _MAX_HEADER_LINES].tolist()]
    points = (n for n, line in enumerate(opening) if _POINT.fullmatch(line) and len(re.split(rb"[\s;,]+", line)) > 2)
    if (first := next(points, _MAX_HEADER_LINES)) >= _MAX_HEADER_LINES:
        raise BadFileError("it is not a point cloud with x, y and z on each line.")
    # Commas between digits are decimal marks if something else already separates the numbers.
    sample = b"\n".join(opening[first:])
    if b"." not in sample and re.search(rb"\d,\d", sample) and re.search(rb"\d[ \t;]+[-+\d]", sample):
        rows = parse_rows(data.replace(b";", b" "), spans[first:])
    else:
        rows = parse_rows(data, spans[first:], comma_separates=True)
    width = int(rows.numbers[0])
    if (rows.numbers != width).any():
        raise cut_short("its lines do not all have the same count of numbers")
    # After the position come a colour, a normal, or an intensity and then a colour.
    triples = (rows.columns(column, 3) for column in ((4,) if width == 7 else (3, 6)) if column + 3 <= width)
    colours = next((c for c in triples if c.min() >= 0 and 1 < c.max() <= 255 and (c == np.round(c)).all()), None)
    return RawScan(rows.columns(0, 3), colours=colours)
