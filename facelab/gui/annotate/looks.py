"""How points are named and coloured, the same in the view, the list and the guide."""

from typing import NamedTuple

from facelab.core.landmarks.schemes import Scheme
from facelab.core.landmarks.sets import Landmark, Source
from facelab.gui import theme


class Look(NamedTuple):
    """What nobody has reviewed is hollow, so that colour is never the only sign."""

    state: str
    colour: str
    hollow: bool = False


_BY_SOURCE = {
    Source.MANUAL: ("placed", "#2ee6a8"),
    Source.CONFIRMED: ("confirmed", "#2ee6a8"),
    Source.IMPORTED: ("imported", theme.SKY),
    Source.DETECTED: ("detected", theme.ORANGE),
    Source.ESTIMATED: ("estimated", theme.VERMILION),
    Source.COMPUTED: ("computed", theme.PURPLE),
}


def look_of(point: Landmark | None) -> Look:
    if point is None or point.position is None:
        return Look("skipped" if point else "unplaced", theme.colours().muted, hollow=True)
    state, colour = _BY_SOURCE[point.source]
    if point.source == Source.ESTIMATED and point.uncertainty is None and not point.settled:
        colour = theme.PURPLE  # a boundary or split point beyond the scan's edge, not a guess of the detector
    if point.uncertainty is not None and not point.settled:
        state += f" ±{point.uncertainty:.1f}"
    return Look(state, colour, not point.settled)


def plain_name(label: str, scheme: Scheme) -> str:
    """Such as "Nose tip", without the anatomical term in brackets."""
    return scheme.definition(label).name.partition(" (")[0]
