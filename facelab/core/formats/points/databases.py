"""Landmark files of research data, which are only read: Bosphorus's .lm3, BU-3DFE's .bnd and Deep-MVLM's .vtk."""

import re

from facelab.core.errors import BadFileError
from facelab.core.formats.points.specimen import Specimen, content_lines, point_at, spaced, specimen
from facelab.core.formats.reading import cut_short


def read_lm3(text: str) -> list[Specimen]:
    lines = content_lines(text)
    if not lines or not (count := re.fullmatch(r"(\d+)\s+landmarks\s*:?", lines[0][1], re.IGNORECASE)):
        raise BadFileError("it is not a Bosphorus landmark file: it does not start with its count of landmarks.")
    if len(lines) != 1 + 2 * int(count[1]):
        raise cut_short(f"it does not have the {count[1]} landmarks that it says")
    pairs = zip(lines[1::2], lines[2::2], strict=True)
    return [specimen((name, point_at(spaced(line), where)) for (_, name), (where, line) in pairs)]


def read_vtk_points(text: str) -> list[Specimen]:
    if not (points := re.search(r"^POINTS (\d+) \w+\s([^A-Z]*)", text, re.MULTILINE)):
        raise BadFileError("it is not a VTK file of points.")
    if len(words := points[2].split()) != 3 * int(points[1]):
        raise cut_short(f"it does not have the {points[1]} points that it says")
    return [specimen(("", point_at(words[at : at + 3], f"point {at // 3 + 1}")) for at in range(0, len(words), 3))]


def read_bnd(text: str) -> list[Specimen]:
    """Each line starts with the index of a vertex, which holds for one version of the mesh only."""
    slots = []
    for where, line in content_lines(text):
        if len(words := spaced(line)) != 4:
            raise BadFileError(f"{where} should have a vertex number and three coordinates.")
        slots.append(("", point_at(words[1:], where)))
    return [specimen(slots)]
