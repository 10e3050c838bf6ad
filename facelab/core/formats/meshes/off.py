"""Geomview OFF, with or without vertex normals and colours."""

import re

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import line_spans, parse_rows
from facelab.core.formats.meshes.raw import RawScan, indices, runs, triangulate
from facelab.core.formats.reading import MAX_TRIANGLES, MAX_VERTICES, cut_short, within_limit


def read(data: bytes, companions: Companions) -> RawScan:
    keyword = re.search(rb"^[ \t]*(?:ST)?(C?)(N?)OFF", data[:4096], re.MULTILINE)
    if keyword is None:
        raise BadFileError("it is not an OFF file, whatever its name says.")
    spans = line_spans(data, keyword.end())
    counts = parse_rows(data, spans[:1]).values
    vertex_count = within_limit(int(counts[0]), MAX_VERTICES, "vertices")
    face_count = within_limit(int(counts[1]), MAX_TRIANGLES, "faces")
    if len(spans) < 1 + vertex_count + face_count:
        raise cut_short()
    rows = parse_rows(data, spans[1 : 1 + vertex_count])
    colours = rows.columns(6 if keyword[2] else 3, 3) if keyword[1] else None
    polygons = parse_rows(data, spans[1 + vertex_count :][:face_count])
    sizes = polygons.columns(0, 1)[:, 0]
    if not ((sizes >= 0) & (sizes < polygons.numbers)).all():
        raise cut_short("a face has fewer corners than it says")
    sizes = sizes.astype(np.int64)
    owner, step = runs(sizes)
    items = polygons.values[(np.cumsum(polygons.numbers) - polygons.numbers)[owner] + 1 + step]
    return RawScan(rows.columns(0, 3), indices(items, vertex_count)[triangulate(sizes)[0]], colours)
