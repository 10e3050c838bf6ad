"""Units of length, and telling a scan's from its size."""

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.geometry.mesh import Mesh

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "um": 0.001}
ARBITRARY = "arbitrary"
_WORDS = {"millimetre": "mm", "centimetre": "cm", "metre": "m", "inch": "in", "inche": "in", '"': "in"}
_WORDS |= dict.fromkeys(("micrometre", "micron", "µm", "μm"), "um")
# A face against the average adult's: from an infant's to the largest, with room for the estimate's error.
_SMALLEST_FACE, _LARGEST_FACE = 0.6, 1.25
_HEAD_MM = 300


def unit_name(text: str) -> str:
    """A key of `MM_PER_UNIT`, however it is spelt; empty if the text names none of them."""
    word = text.strip().lower().rstrip(".").removesuffix("s").replace("meter", "metre")
    return word if word in MM_PER_UNIT else _WORDS.get(word, "")


def parse_units(text: str) -> str:
    """As `unit_name`, for a user's own choice: only blank and "auto" leave it to FaceLab."""
    if not (name := unit_name(text)) and text.strip().lower() not in ("", "auto", ARBITRARY):
        raise BadFileError(f"{text[:40]!r} is not a unit. Use one of: {', '.join(MM_PER_UNIT)}.")
    return name


def units_from_face(estimate: float) -> tuple[str, float]:
    """The units and their length in mm, given the mm per unit that would make the face of average size."""
    fitting = (name for name, length in MM_PER_UNIT.items() if _SMALLEST_FACE <= length / estimate <= _LARGEST_FACE)
    name = next(fitting, ARBITRARY)
    return name, MM_PER_UNIT.get(name, estimate)


def units_from_extent(mesh: Mesh) -> tuple[str, float]:
    """The same for a scan that shows no face, taken to be between part of a face and a whole body in size."""
    extent = float(np.linalg.norm(np.ptp(mesh.vertices, axis=0)))
    for name, smallest, largest in (("mm", 60, 10_000), ("cm", 6, 60), ("m", 0.06, 2.5)):
        if smallest <= extent < largest:
            return name, MM_PER_UNIT[name]
    return ARBITRARY, _HEAD_MM / extent
