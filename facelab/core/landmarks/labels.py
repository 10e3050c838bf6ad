"""The labels that the algorithms rely on. Sides are the subject's; numbers run from their right to their left."""

import re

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


def mirrored(label: str) -> str:
    """The label of the same point on the other side of the face; a midline label is its own."""
    swap = {"right": "left", "left": "right"}
    return _OPPOSITE.get(label) or re.sub(r"(?<![a-z])(right|left)(?![a-z])", lambda side: swap[side[0]], label)
