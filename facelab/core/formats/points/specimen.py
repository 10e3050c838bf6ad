"""One scan's landmarks as a file holds them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from facelab.core.errors import BadFileError
from facelab.core.formats.reading import MAX_LANDMARKS, within_limit
from facelab.core.formats.tables import parse_number
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source

SKIPPED = Landmark(None, Source.IMPORTED)
_DECIMALS = 9  # a nanometre, if the unit is the metre


@dataclass(frozen=True)
class Specimen:
    """`labels` has every slot in order, missing points too. Text fields are empty where the file does not say."""

    labels: tuple[str, ...]
    points: Mapping[str, Landmark]
    scan: str = ""
    observer: str = ""
    sitting: str = ""
    units: str = ""
    mm_per_unit: float | None = None
    space: str = ""  # RAS or LPS
    semi: frozenset[str] = frozenset()  # the labels of semi-landmarks
    covariates: Mapping[str, str] = field(default_factory=dict)  # subject, expression, role and attributes
    mesh_file: str = ""

    @property
    def landmarks(self) -> LandmarkSet:
        return LandmarkSet(self.points)

    def position(self, label: str) -> list[float] | None:
        point = self.points.get(label)
        return [round(value, _DECIMALS) + 0.0 for value in point.position] if point and point.position else None

    def seen_position(self, label: str) -> list[float] | None:
        """For formats that cannot mark an estimate, where it would pass for a measurement."""
        return None if label in self.points and self.points[label].source == Source.ESTIMATED else self.position(label)

    def fixed_point(self, label: str, missing: str) -> list[str]:
        """`seen_position` as text without exponents, which several readers trip over."""
        if (position := self.seen_position(label)) is None:
            return [missing] * 3
        return [f"{value:.{_DECIMALS}f}".removesuffix("000") for value in position]


def point_at(values: Sequence[object] | None, where: str, missing_code: float | None = None) -> Landmark | None:
    """An imported point from three numbers or their text; None if it is missing. `where` starts any message."""
    if not values:
        return None
    if len(values) == 2:
        raise two_dimensional()
    if len(values) != 3 or isinstance(values, str):
        raise BadFileError(f"{where} should have three coordinates, x, y and z.")
    try:
        position = [parse_number(str(value)) for value in values]
    except BadFileError as error:
        raise BadFileError(f"{where}: {error}") from None
    absent = sum(map(math.isnan, position))
    if absent == 3 or position == [missing_code] * 3:
        return None
    if absent:
        raise BadFileError(f"{where} lacks a coordinate. Give all of x, y and z, or none for a missing point.")
    return Landmark.at(position, Source.IMPORTED)


def two_dimensional() -> BadFileError:
    return BadFileError("its landmarks are 2D, as from a photograph. FaceLab needs x, y and z.")


def specimen(slots: Iterable[tuple[str, Landmark | None]], semi: Iterable[bool] = (), **fields: Any) -> Specimen:
    """From named points in order. A point with no name gets its number, and a repeated name that number after it."""
    named: dict[str, Landmark | None] = {}
    for number, (name, point) in enumerate(slots, 1):
        label = " ".join(name.split()) or str(within_limit(number, MAX_LANDMARKS, "landmarks"))
        while label in named:
            label += f"_{number}"
        named[label] = point
    within_limit(len(named), MAX_LANDMARKS, "landmarks")
    marked = frozenset(label for label, is_semi in zip(named, semi, strict=False) if is_semi)
    return Specimen(tuple(named), {label: point for label, point in named.items() if point}, semi=marked, **fields)


def content_lines(text: str, comments: str = "#") -> list[tuple[str, str]]:
    """Each line that is not blank or a comment, after the words that name it in a message."""
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    return [(f"line {number}", line) for number, line in lines if line and line[0] not in comments]


def spaced(line: str) -> list[str]:
    """The numbers of a line, whether spaces, semicolons or commas part them, and whatever their decimal mark."""
    words = [word.rstrip(",") for word in line.replace(";", " ").split()]
    return words[0].split(",") if len(words) == 1 else [word for word in words if word]
