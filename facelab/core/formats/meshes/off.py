"""Geomview OFF as text, with or without vertex normals, colours and texture coordinates."""

import re
from dataclasses import replace

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import line_spans, parse_rows
from facelab.core.formats.meshes.raw import RawScan, indices, runs, triangles
from facelab.core.formats.reading import MAX_TRIANGLES, MAX_VERTICES, cut_short, within_limit

# The keyword is optional, and writers put its prefixes in any order. The columns' order is always the same.
_HEADER = re.compile(
    rb"(?:\s|#[^\r\n]*+)*+(?:((?:ST|[CN4])*)(n?)(?i:OFF)([ \t]+BINARY)?|(?=\d+[ \t]+\d+[ \t]+\d+\s*[\r\n]))"
)


def read(data: bytes, companions: Companions) -> RawScan:
    if (header := _HEADER.match(data[: 1 << 16])) is None:
        raise BadFileError("it is not an OFF file, whatever its name says.")
    prefixes, states_dimension, binary = header.groups(b"")
    if binary:
        raise BadFileError("it is binary OFF, and FaceLab reads OFF as text. Export it as PLY.")
    spans = line_spans(data, header.end())
    counts, spans = parse_rows(data, spans[:1]).values, spans[1:]
    if states_dimension:
        if counts[0] != 3:
            raise BadFileError(f"its vertices have {counts[0]:g} dimensions, not 3.")
        counts, spans = (counts[1:], spans) if len(counts) > 1 else (parse_rows(data, spans[:1]).values, spans[1:])
    vertex_count = within_limit(int(counts[0]), MAX_VERTICES, "vertices")
    face_count = within_limit(int(counts[1]), MAX_TRIANGLES, "faces")
    if len(spans) < vertex_count + face_count:
        raise cut_short()

    rows = parse_rows(data, spans[:vertex_count])
    homogeneous = b"4" in prefixes
    vertices = rows.columns(0, 3) / rows.columns(3, 1) if homogeneous else rows.columns(0, 3)
    width = int(rows.numbers.min()) if vertex_count else 0
    colours_at = 3 + homogeneous + 3 * (b"N" in prefixes)
    colours = rows.columns(colours_at, 3) if b"C" in prefixes and width >= colours_at + 3 else None

    polygons = parse_rows(data, spans[vertex_count:][:face_count])
    sizes = polygons.columns(0, 1)[:, 0]
    if not ((sizes >= 0) & (sizes < polygons.numbers)).all():
        raise cut_short("a face has fewer corners than it says")
    sizes = sizes.astype(np.int64)
    owner, step = runs(sizes)
    items = polygons.values[(np.cumsum(polygons.numbers) - polygons.numbers)[owner] + 1 + step]
    scan = RawScan(vertices, triangles(indices(items, vertex_count), sizes), colours)
    if b"ST" not in prefixes or width < 5:
        return scan
    return replace(scan, corner_uv=rows.columns(width - 2, 2)[scan.faces], textures=(companions.namesake_texture(),))
