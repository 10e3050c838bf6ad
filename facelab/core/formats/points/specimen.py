"""One scan's landmarks as a file holds them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from facelab.core.errors import BadFileError
from facelab.core.formats.reading import MAX_LANDMARKS, composed, within_limit
from facelab.core.formats.tables import parse_number
from facelab.core.landmarks.schemes import Scheme
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.wording import first_few

_Point = TypeVar("_Point", Landmark, Landmark | None)
SKIPPED = Landmark(None, Source.IMPORTED)
_NOT_A_POINT = Landmark(None, Source.COMPUTED)  # has a coordinate that is not a number; `specimen` leaves it out
_DECIMALS = 9  # a nanometre, if the unit is the metre
_UNBOUNDED = re.compile(
    r"[-+]?(inf(inity)?|∞|[1-9][\d.,]*e\+?0*(1[2-9]|[2-9]\d|[1-9]\d\d))", re.IGNORECASE
)  # or a huge float
_NINES = re.compile(r"9{3,}(\.9*0*)?")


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
    aliases: tuple[str, ...] = ()  # what else the file calls the scan, likeliest first
    coded: frozenset[str] = frozenset()  # the labels whose coordinates could be a code for a missing point
    notes: tuple[str, ...] = ()  # for the user
    scheme: Scheme | None = None  # for writing: it knows the curves, the patches and the pairs

    def noting(self, *notes: str) -> "Specimen":
        return replace(self, notes=(*self.notes, *notes))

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

    def uncertainty(self, label: str) -> float | None:
        """The error in mm that the detector expects of a point; None for one that a person placed."""
        point = self.points.get(label)
        if point is None or point.uncertainty is None or point.source in (Source.MANUAL, Source.IMPORTED):
            return None
        return round(point.uncertainty, 3)

    def reviewed(self, label: str) -> bool | None:
        """Whether a person placed or accepted a point; None if it is missing, or came from a file that did not say."""
        point = self.points.get(label)
        return point.settled if point and point.position and point.source != Source.IMPORTED else None

    def unreviewed(self, first: int = 1) -> dict[str, list[int]]:
        """By their source, the numbers of the points that no person has placed or looked at, estimates aside."""
        numbers = defaultdict(list)
        for number, label in enumerate(self.labels, first):
            if self.seen_position(label) and not self.points[label].settled:
                numbers[self.points[label].source.value].append(number)
        return dict(numbers)

    def with_sources(self, unreviewed: Mapping[str, Iterable[int]], first: int = 1) -> "Specimen":
        """Undoes `unreviewed`, for points that were read back."""
        sources = {self.labels[number - first]: name for name, numbers in unreviewed.items() for number in numbers}
        points = {label: sourced(point, sources.get(label)) for label, point in self.points.items()}
        return replace(self, points=points)


def sourced(point: _Point, source: object, reviewed: bool = False, uncertainty: object = None) -> _Point:
    """A point, or None, with what FaceLab's own export says of it. A proposal is locked if it was reviewed."""
    if point is None or point.position is None or source not in list(Source):
        return point
    point = replace(point, source=Source(str(source)))
    if point.settled:
        return point
    error = parse_number("" if uncertainty is None else str(uncertainty))
    return replace(point, locked=reviewed, uncertainty=error if error >= 0 else None)


def point_at(values: Sequence[object] | None, where: str, missing_code: float | None = None) -> Landmark | None:
    """An imported point from three numbers or their text; None if it is missing. `where` starts any message."""
    if not values:
        return None
    if len(values) == 2:
        raise two_dimensional()
    if len(values) != 3 or isinstance(values, str):
        raise BadFileError(f"{where} should have three coordinates, x, y and z.")
    try:
        cells = [str(value).strip() for value in values]
        position = [math.nan if _UNBOUNDED.fullmatch(cell[:64]) else parse_number(cell) for cell in cells]
    except BadFileError as error:
        raise BadFileError(f"{where}: {error}") from None
    absent = sum(map(math.isnan, position))
    if absent == 3 or position == [missing_code] * 3:
        return None
    if not all(cells):
        raise BadFileError(f"{where} lacks a coordinate. Give all of x, y and z, or none for a missing point.")
    return _NOT_A_POINT if absent else Landmark.at(position, Source.IMPORTED)


def two_dimensional() -> BadFileError:
    return BadFileError("its landmarks are 2D, as from a photograph. FaceLab needs x, y and z.")


def specimen(slots: Iterable[tuple[str, Landmark | None]], semi: Iterable[bool] = (), **fields: Any) -> Specimen:
    """From named points in order. A point with no name gets its number, and a repeated name that number after it."""
    named: dict[str, Landmark | None] = {}
    for number, (name, point) in enumerate(slots, 1):
        label = " ".join(composed(name or "").replace("\0", "").split()) or str(
            within_limit(number, MAX_LANDMARKS, "landmarks")
        )
        while label in named:
            label += f"_{number}"
        named[label] = point
    within_limit(len(named), MAX_LANDMARKS, "landmarks")
    marked = frozenset(label for label, is_semi in zip(named, semi, strict=False) if is_semi)
    points = {label: point for label, point in named.items() if point and point is not _NOT_A_POINT}
    coded = frozenset(label for label, point in points.items() if _could_be_a_code(point))
    found = Specimen(tuple(named), points, semi=marked, coded=coded, **fields)
    bad = [label for label, point in named.items() if point is _NOT_A_POINT]
    return (
        found.noting(f"Points taken as missing because a coordinate is not a number: {len(bad)} ({first_few(bad)}).")
        if bad
        else found
    )


def _could_be_a_code(point: Landmark) -> bool:
    """Programs write one value three times (9999, -999, -1, 0), which a change of axes may leave with other signs."""
    if point.position is None or point.source != Source.IMPORTED:
        return False
    sizes = {abs(value) for value in point.position}
    return len(sizes) == 1 or point.position == (-1, -1, 0) or any(_NINES.fullmatch(str(size)) for size in sizes)


def content_lines(text: str, comments: str = "#") -> list[tuple[str, str]]:
    """Each line that is not blank or a comment, after the words that name it in a message."""
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    return [(f"line {number}", line) for number, line in lines if line and line[0] not in comments]


def spaced(line: str) -> list[str]:
    """The numbers of a line, whether spaces, semicolons or commas part them, and whatever their decimal mark."""
    words = [word.rstrip(",") for word in line.replace(";", " ").split()]
    return words[0].split(",") if len(words) == 1 else [word for word in words if word]
