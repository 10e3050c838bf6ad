"""What a transaction did to a project, in a form that can be undone, or done again on another copy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any


class Part(Enum):
    """What an edit changes, and so what its names and values are."""

    POINTS = auto()  # one landmark set of a scan: `Landmark` by label, in the units of the scan's file
    FIELDS = auto()  # a scan's record: the fields of `ScanInfo`
    TRIM = auto()  # a scan's `trim`: one bit a triangle, packed, set for those that are left out
    SCAN = auto()  # a `scan` that FaceLab made: its `ScanInfo` and its mesh, in the units of its file
    SETTINGS = auto()  # the project's settings


@dataclass(frozen=True, slots=True)
class Edit:
    """Some named values `before` and `after`; None is a value that is not there.

    `surface` is the scan's `geometry_key`, which tells it from a scan that has the same id in another copy.
    """

    part: Part
    before: Mapping[str, Any]
    after: Mapping[str, Any]
    scan_id: int | None = None
    surface: str = ""
    rater: tuple[str, str] = ("", "")  # the observer and sitting of a landmark set

    def reversed(self) -> "Edit":
        return replace(self, before=self.after, after=self.before)


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that differ, as they are in `old` and in `new`."""
    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return {name: old.get(name) for name in names}, {name: new.get(name) for name in names}


@dataclass
class Change:
    """What one transaction did. Scans are given by id."""

    scans: set[int] = field(default_factory=set)  # added, removed, or with a new `ScanInfo`
    landmarks: set[int] = field(default_factory=set)
    settings: set[str] = field(default_factory=set)
    runs: bool = False
    edits: list[Edit] = field(default_factory=list)
