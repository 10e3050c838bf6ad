"""Two older morphometric formats, which are only read: NTSYS (.nts, .dta) and Morphologika."""

import re

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.points.specimen import Specimen, content_lines, point_at, spaced, specimen, two_dimensional
from facelab.core.formats.reading import cut_short

_NTS_HEADER = re.compile(
    r"1\s+(\d+)([LBE]?)\s+(\d+)(L?)\s+(?:0|1\s+(\S+))(?:\s+-?[\d.]+)?(?:\s+DIM\s*=\s*(\d))?(?:\s+[\"'].*)?",
    re.IGNORECASE,
)


def read_nts(text: str) -> list[Specimen]:
    lines = [line for _, line in content_lines(text, "\"'")]
    if not lines or not (header := _NTS_HEADER.fullmatch(lines[0])):
        raise BadFileError("it has no NTSYS header line, such as: 1 12L 60 0 DIM=3")
    rows, columns, code = int(header[1]), int(header[3]), float(header[5]) if header[5] else None
    if header[6] == "2" or columns % 3:
        raise two_dimensional()
    if not header[6] and columns != 3:
        raise BadFileError("its header does not say DIM=3, so its landmarks may be 2D. Add that if they are 3D.")
    if columns == 0:
        raise cut_short("it has no values")
    names, words = _named_rows(lines[1:], rows, columns, header[2].upper(), columns * bool(header[4]))
    points = [point_at(words[at : at + 3], f"point {at // 3 + 1}", code) for at in range(0, len(words), 3)]
    if columns == 3:  # one specimen, with a row a landmark
        return [specimen(zip(names, points, strict=True))]
    count = columns // 3
    return [
        specimen((("", point) for point in points[row * count : (row + 1) * count]), scan=name)
        for row, name in enumerate(names)
    ]


def _named_rows(lines: list[str], rows: int, columns: int, placing: str, headings: int) -> tuple[list[str], list[str]]:
    """Each row's name, and all the values. Names are in a list (L), or at each row's beginning (B) or end (E)."""
    words = " ".join(lines).split()
    spare = len(words) - rows * columns - headings
    if spare == rows and placing in ("B", "E"):
        words, place = words[headings:], np.s_[(0 if placing == "B" else columns) :: columns + 1]
        names = words[place]
        del words[place]
        return names, words
    if spare == rows * bool(placing):
        return words[:spare] or [""] * rows, words[spare + headings :]
    if placing == "L" and len(lines) > rows and len(" ".join(lines[:rows]).split()) == spare:  # a name on each line
        return lines[:rows], words[spare + headings :]
    raise cut_short("it has not the count of values that its header gives")


def is_morphologika(text: str) -> bool:
    return re.search(r"\[(rawpoints|individuals)\]", text, re.IGNORECASE) is not None


def read_morphologika(text: str) -> list[Specimen]:
    sections: dict[str, list[tuple[str, str]]] = {}
    section: list[tuple[str, str]] = []
    for where, line in content_lines(text, "'"):
        if heading := re.fullmatch(r"\[(\w+)\]\s*(.*)", line):
            section = sections[heading[1].lower()] = [(where, heading[2])] if heading[2] else []
        else:
            section.append((where, line))
    individuals, count, dimensions = (int(sections[name][0][1]) for name in ("individuals", "landmarks", "dimensions"))
    if dimensions != 3:
        raise two_dimensional()
    points = [point_at(spaced(line), where, 9999) for where, line in sections.get("rawpoints", [])]
    if count < 1 or len(points) != individuals * count:
        raise cut_short(f"it has {len(points)} points for {individuals} individuals with {count} landmarks")
    names = [name for _, name in sections.get("names", [])] or [""] * individuals
    headings = " ".join(line for _, line in sections.get("labels", [])).split()
    values = [line.split() for _, line in sections.get("labelvalues", [])] + [[]] * individuals
    return [
        specimen(
            (("", point) for point in points[row * count : (row + 1) * count]),
            scan=names[row],
            covariates=dict(zip(headings, values[row], strict=False)),
        )
        for row in range(individuals)
    ]
