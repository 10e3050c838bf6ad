"""The labels that the algorithms rely on. Sides are the subject's; numbers run from their right to their left."""

import re
from functools import lru_cache

FIDUCIALS = (
    "eye_outer_right", "eye_inner_right", "eye_inner_left", "eye_outer_left",
    "nasion", "nose_tip", "subnasale", "mouth_right", "mouth_left",
)  # fmt: skip
UPPER_LIP = tuple(f"lip_upper_{number}" for number in range(1, 6))
LOWER_LIP = tuple(f"lip_lower_{number}" for number in range(1, 6))
MANUAL = (*FIDUCIALS, "chin", *UPPER_LIP, *LOWER_LIP)
BOUNDARY = tuple(f"boundary_{number}" for number in range(1, 7))
SPLIT = tuple(f"split_{number}" for number in range(1, 6))

STABLE = FIDUCIALS[:7]
"""The points that expressions hardly move."""
ANCHORS = ("eye_outer_right", "eye_outer_left", "nose_tip")

_NUMBERED = (UPPER_LIP, LOWER_LIP, BOUNDARY, SPLIT)
_OPPOSITE = {label: other for row in _NUMBERED for label, other in zip(row, row[::-1], strict=True)}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SIDE = re.compile("left|right", re.IGNORECASE)
_SHORT_SIDES = (("l", "r"), ("lt", "rt"), ("sx", "dx"))
_OTHER_SIDE = {one: other for pair in (("left", "right"), *_SHORT_SIDES) for one, other in (pair, pair[::-1])}
_NO_SIDE = ("cleft", "clefts", "bright", "upright")


@lru_cache(maxsize=4096)
def mirrored(label: str) -> str:
    """The label of the same point on the face's other side, in the same letter case; a midline label is its own."""
    if label in _OPPOSITE:
        return _OPPOSITE[label]
    for start, stop in reversed(_sides(label)):
        side = label[start:stop]
        cased = str.upper if side.isupper() else str.capitalize if side.istitle() else str.lower
        label = label[:start] + cased(_OTHER_SIDE[side.lower()]) + label[stop:]
    return label


def side_of(label: str) -> str:
    """The side that a label names, "left" or "right", as in `Cheek_Left`, `leftCheek` or `zy_L`; empty for none."""
    sides = [label[start:stop].lower() for start, stop in _sides(label)]
    return "" if not sides else "left" if sides[0] in ("left", *dict(_SHORT_SIDES)) else "right"


def side_sign(label: str) -> int:
    """-1 for a point on the subject's right, 1 for one on their left, else 0. It knows the numbered points too."""
    if row := next((row for row in _NUMBERED if label in row), None):
        place, opposite = row.index(label), row.index(_OPPOSITE[label])
        return (place > opposite) - (place < opposite)
    return {"right": -1, "left": 1, "": 0}[side_of(label)]


def _sides(label: str) -> list[tuple[int, int]]:
    """Where a label names a side. A lone letter needs a word beside it: `L1` is more likely a first landmark."""
    words, spans = list(_WORD.finditer(label)), []
    for word in words:
        if word[0].lower() in _OTHER_SIDE and len(words) > 1:
            spans.append(word.span())
        elif word[0].lower() not in _NO_SIDE:
            spans += [side.span() for side in _SIDE.finditer(label, *word.span())]
    return spans
