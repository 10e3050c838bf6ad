"""A new point, curve or patch while it is being clicked on the scan."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np


class Kind(StrEnum):
    POINT = "point"
    CURVE = "curve"
    PATCH = "patch"


_INSTRUCTIONS = {
    Kind.POINT: "Click where it lies on this scan. That is its first example, from which it is proposed on the others.",
    Kind.CURVE: "Click a few points along it; a click on a marker takes that landmark. The first again closes it.",
    Kind.PATCH: "Click its four corners; a click on a marker takes that landmark. The grid lies between them.",
}


@dataclass(frozen=True, eq=False)
class Sketch:
    """`positions` are the clicks so far. `labels` has for each the scheme's point that was clicked, or None."""

    kind: Kind
    positions: tuple[np.ndarray, ...] = ()
    labels: tuple[str | None, ...] = ()
    closed: bool = False

    @property
    def through(self) -> list[str | np.ndarray]:
        return [label or position for label, position in zip(self.labels, self.positions, strict=True)]

    @property
    def is_complete(self) -> bool:
        """No further click can belong to it."""
        return self.closed or len(self.positions) == {Kind.POINT: 1, Kind.PATCH: 4}.get(self.kind)

    @property
    def is_enough(self) -> bool:
        return self.is_complete or (self.kind == Kind.CURVE and len(self.positions) > 1)

    @property
    def instructions(self) -> str:
        return _INSTRUCTIONS[self.kind]

    @property
    def hint(self) -> str:
        step = {
            Kind.POINT: "click its place",
            Kind.CURVE: "click the next point, or press Enter to finish" if self.is_enough else "click along it",
            Kind.PATCH: f"click corner {min(len(self.positions) + 1, 4)} of 4",
        }[self.kind]
        return f"New {self.kind}: {step}.{' Backspace takes a click back.' * bool(self.positions)} Esc cancels."

    def extended(self, position: np.ndarray, label: str | None) -> "Sketch":
        return replace(self, positions=(*self.positions, position), labels=(*self.labels, label))

    def shortened(self) -> "Sketch":
        """Without its last click."""
        return replace(self, closed=False) if self.closed else Sketch(self.kind, self.positions[:-1], self.labels[:-1])
