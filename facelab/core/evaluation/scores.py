"""Scores with the labels that make them trials: who was compared with whom."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

NameKey = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Sample:
    """What evaluation knows of a scan. `surface` is equal for two copies of one file, and empty if not known."""

    name: str
    subject: str
    expression: str = ""
    role: str = ""
    attributes: Mapping[str, str] = field(default_factory=dict)
    surface: str = ""
    file_name: str = ""
    id: int = -1


@dataclass(frozen=True, eq=False)
class Pairs:
    """The comparisons that a protocol asks for. `counted` (probes, gallery) is False where a pair is left out."""

    probes: tuple[Sample, ...]
    gallery: tuple[Sample, ...]
    counted: np.ndarray
    warnings: tuple[str, ...] = ()

    @property
    def genuine(self) -> np.ndarray:
        """(probes, gallery): the counted pairs that show one person twice."""
        return self.counted & same([s.subject for s in self.probes], [s.subject for s in self.gallery])


def codes(labels: Sequence[str]) -> np.ndarray:
    """(n,) numbers from 0, equal where the labels are. A blank label equals no other."""
    seen: dict[str | int, int] = {}
    return np.array([seen.setdefault(label or place, len(seen)) for place, label in enumerate(labels)], np.int32)


def same(rows: Sequence[str], columns: Sequence[str]) -> np.ndarray:
    """(rows, columns): where two labels are equal and not blank."""
    numbers = codes([*rows, *columns])
    return numbers[: len(rows), None] == numbers[len(rows) :]


def natural_order(text: str) -> NameKey:
    """A sort key that puts 9 before 10, and sees no difference in case or leading zeros."""
    parts = re.split(r"(\d{1,30})", text.casefold())
    return tuple(int(part) if place % 2 else part for place, part in enumerate(parts))
