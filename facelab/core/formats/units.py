"""Units of length, and telling a scan's from its size."""

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.geometry.mesh import Mesh

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "um": 0.001}
ARBITRARY = "arbitrary"
_WORDS = {"millimetre": "mm", "centimetre": "cm", "metre": "m", "inch": "in", "inche": "in", '"': "in"}
_WORDS |= dict.fromkeys(("micrometre", "micron", "µm", "μm"), "um")
# Sizes of a face against the average adult's. The smallest is a share of what its proportions suggest, and leaves room
# for a newborn whose proportions were taken for an adult's.
_SMALLEST_FACE, _LARGEST_FACE = 0.54, 1.25
_ABOVE_APPARENT = 1.15  # a face that also looks very large may be this much larger than it looks
_CHILD = 0.8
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


def units_from_face(scale: float, apparent_size: float = 1.0) -> tuple[str, float]:
    """The units and their length in mm, given the mm per unit that would `scale` the face to an average adult's.

    `apparent_size` is the size that its proportions suggest. Any real unit that gives a possible face is preferred,
    the one nearest to that size if there are two.
    """
    sizes = {name: length / scale for name, length in MM_PER_UNIT.items()}
    largest = max(_LARGEST_FACE, _ABOVE_APPARENT * apparent_size)
    possible = [name for name, size in sizes.items() if _SMALLEST_FACE * apparent_size <= size <= largest]
    if not possible:
        return ARBITRARY, scale * (apparent_size if apparent_size < _CHILD else 1)
    name = min(possible, key=lambda name: abs(np.log(sizes[name] / apparent_size)))
    return name, MM_PER_UNIT[name]


def units_from_extent(mesh: Mesh) -> tuple[str, float]:
    """The same for a scan that shows no face, taken to be between part of a face and a whole body in size."""
    extent = float(np.linalg.norm(np.ptp(mesh.vertices, axis=0)))
    for name, smallest, largest in (("mm", 60, 10_000), ("cm", 6, 60), ("m", 0.06, 2.5)):
        if smallest <= extent < largest:
            return name, MM_PER_UNIT[name]
    return ARBITRARY, _HEAD_MM / extent
