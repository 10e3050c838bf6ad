"""STL, binary or text."""

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import line_spans, parse_rows, starts_with
from facelab.core.formats.meshes.raw import RawScan, take
from facelab.core.formats.reading import MAX_TRIANGLES, cut_short, within_limit

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_PADDING = 512  # bytes that some writers add at the end


def read(data: bytes, companions: Companions) -> RawScan:
    # A binary header may start with "solid" too, but its count of facets always has a byte that text lacks.
    if any(byte < 9 for byte in data[80:84]):
        count = within_limit(int(take(data, "<u4", 1, 80)[0]), MAX_TRIANGLES, "triangles")
        if count == 0 and (len(data) - 84) % _FACET.itemsize == 0:  # a writer that streams leaves it so
            count = (len(data) - 84) // _FACET.itemsize
        corners = take(data, _FACET, count, 84)["corners"].reshape(-1, 3)
        if len(data) > 84 + count * _FACET.itemsize + _PADDING:
            raise BadFileError("it is longer than its count of triangles allows: it is damaged, or not an STL file.")
    elif data[:256].lstrip()[:5].lower() == b"solid":
        spans = line_spans(data)
        corners = parse_rows(data, spans[starts_with(data, spans, b"vertex")] + [6, 0]).columns(0, 3)
        if len(corners) % 3 or b"endsolid" not in data[-1024:].lower().replace(b" ", b""):
            raise cut_short("it has no endsolid line")
    else:
        raise BadFileError("it is not an STL file, or its header is damaged.")
    return RawScan(corners, np.arange(len(corners), dtype=np.int32).reshape(-1, 3))
