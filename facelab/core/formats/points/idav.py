"""The .pts of IDAV Landmark Editor, which Morpho and Checkpoint also use, and menpo's in braces."""

import re
from collections.abc import Sequence

from facelab.core.errors import BadFileError
from facelab.core.formats.points.specimen import Specimen, content_lines, point_at, specimen
from facelab.core.formats.reading import cut_short

_MISSING = 9999
_CURVE_OR_PATCH = re.compile(r"[CP]\d+-\d+(-\d+)?")


def read(text: str) -> list[Specimen]:
    lines = [(where, line) for where, line in content_lines(text) if line not in ("{", "}")]
    if len(lines) < 2 or not lines[0][1].lower().startswith("version"):
        raise BadFileError("it does not start with a Version line. If it is a point cloud, import it as .xyz.")
    count, slots = int(lines[1][1].split(":")[-1]), []
    for where, line in lines[2:]:
        words = line.split()
        named = "{" not in text[:100]
        if named and len(words) < 4:
            raise BadFileError(f"{where} should have a name and three coordinates.")
        slots.append((" ".join(words[:-3]), point_at(words[-3:], where, _MISSING)))
    if len(slots) != count:
        raise cut_short(f"it has {len(slots)} points where it says {count}")
    return [specimen(slots, [bool(_CURVE_OR_PATCH.fullmatch(name)) for name, _ in slots])]


def write(specimens: Sequence[Specimen]) -> str:
    (each,) = specimens
    rows = [" ".join(["_".join(label.split()), *each.fixed_point(label, str(_MISSING))]) for label in each.labels]
    return "\n".join(["Version 1.0", str(len(rows)), *rows, "\n"])  # SlicerMorph drops the last line
