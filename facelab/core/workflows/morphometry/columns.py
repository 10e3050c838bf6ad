"""Scans' labels and attributes as variables: choosing scans by them, and reading them as groups or as numbers."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from facelab.core.errors import BadFileError, FaceLabError
from facelab.core.formats.tables import is_missing, parse_number
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study

SIZE = "size"
"""The centroid size, as a column; an attribute of that name comes first."""
MOST_GROUPS = 30
_LABELS = ("expression", "role", "subject")
_BASELINE = re.compile(r"(before|pre[- _]?(op\w*|treat\w*|surg\w*)?|baseline|initial|neutral|controls?)")
_COUNTED = re.compile(r"([^\d]*)(\d+)([^\d]*)")


@dataclass(frozen=True, eq=False)
class Variable:
    """`values` (n,) are numbers or, if there are `groups`, indices into those. NaN where a scan has none."""

    name: str
    values: np.ndarray
    groups: tuple[str, ...] = ()

    @property
    def counts(self) -> dict[str, int]:
        """The number of scans in each group."""
        return {name: int((self.values == index).sum()) for index, name in enumerate(self.groups)}

    def of(self, chosen: np.ndarray) -> "Variable":
        """For the scans of an (n,) mask, without the groups that this leaves empty."""
        values = self.values[chosen]
        if not self.groups:
            return Variable(self.name, values)
        used = np.unique(values[np.isfinite(values)])
        renumbered = np.where(np.isfinite(values), np.searchsorted(used, values), np.nan)
        return Variable(self.name, renumbered, tuple(self.groups[int(each)] for each in used))


def attribute_names(scans: Iterable[ScanInfo]) -> list[str]:
    return list(dict.fromkeys(name for scan in scans for name in scan.attributes))


def varying_columns(scans: Sequence[ScanInfo]) -> list[str]:
    """The attributes and labels in which these scans differ, but for the subject. The most complete come first."""
    names = dict.fromkeys([*attribute_names(scans), "expression", "role"])
    cells = {name: [key(cell) for scan in scans if (cell := _cell(scan, name))] for name in names}
    return sorted(
        (name for name in names if len(set(cells[name])) > 1), key=lambda name: (name == "role", -len(cells[name]))
    )


def column_name(study: Study, name: str, *, also: Sequence[str] = ()) -> str:
    """A column's name as the project spells it."""
    known = list(dict.fromkeys([*attribute_names(study.project.scans), *_LABELS, *also]))
    if found := [each for each in known if each == name] or [each for each in known if key(each) == key(name)]:
        return found[0]
    raise FaceLabError(
        f"The scans have no attribute '{name}'. Choose from: {', '.join(known)}. "
        "Add one as a column of a manifest, or with Edit labels in the window."
    )


def choose_scans(study: Study, scan_ids: Sequence[int] | None, where: Mapping[str, str] | None) -> list[ScanInfo]:
    """Those of the scans, or of all, that have the value given for each column in `where`."""
    scans = [scan.info for scan in study.scans(scan_ids)]
    for name, value in (where or {}).items():
        name = column_name(study, name)
        values = ", ".join(sorted({_cell(scan, name) for scan in scans} - {""})[:20])
        if not (scans := [scan for scan in scans if key(_cell(scan, name)) == key(str(value))]):
            raise FaceLabError(f"No scan has {name} '{value}'. {f'They have: {values}.' if values else 'It is blank.'}")
    return scans


def read_variable(scans: Sequence[ScanInfo], name: str, groups: Sequence[str] = ()) -> Variable:
    """A column as numbers if it holds more than two different ones, and otherwise as groups.

    Case and spaces do not part groups. A baseline such as "before" or "control" comes first. With `groups`, it is read
    as just those, in that order.
    """
    cells = [_cell(scan, name) for scan in scans]
    spellings: dict[str, str] = {}
    for cell, _ in Counter(filter(None, cells)).most_common():
        spellings.setdefault(key(cell), cell)
    if not spellings:
        raise FaceLabError(f"'{name}' is blank for all of these scans. Fill it in with a manifest, or in the window.")
    numbers = {each: number for each in spellings if math.isfinite(number := _number(each))}
    if not groups and name not in _LABELS and len(numbers) > 2 and len(numbers) > len(spellings) / 2:
        for scan, cell in zip(scans, cells, strict=True):
            if cell and key(cell) not in numbers and key(cell) != "none":
                raise FaceLabError(
                    f"'{name}' holds numbers, but {scan.name} has '{cell}'. Correct it or leave it blank."
                )
        return Variable(name, np.array([numbers.get(key(cell), np.nan) for cell in cells]))
    if unknown := [each for each in groups if key(each) not in spellings]:
        raise FaceLabError(f"No scan has {name} '{unknown[0]}'. They have: {', '.join(spellings.values())}.")
    order = list(dict.fromkeys(map(key, groups))) or sorted(spellings, key=_rank)
    places = {each: index for index, each in enumerate(order)}
    values = np.array([places.get(key(cell), np.nan) for cell in cells], float)
    return Variable(name, values, tuple(spellings[each] for each in order))


def possible_groups(scans: Sequence[ScanInfo], name: str) -> list[str]:
    """A column's different values in order, numbers too; none if they are more than `MOST_GROUPS`."""
    values = {key(cell): cell for scan in reversed(scans) if (cell := _cell(scan, name))}
    return [values[each] for each in sorted(values, key=_rank)] if len(values) <= MOST_GROUPS else []


def in_known_order(names: Sequence[str]) -> bool:
    """Whether the first of some sorted time points is surely the earliest, by its word, date or number."""
    if len(keys := [key(name) for name in names]) < 2:
        return True
    if _BASELINE.fullmatch(keys[0]):
        return not _BASELINE.fullmatch(keys[1])
    if all(re.fullmatch(r"\d{4}-\d\d-\d\d", each) or math.isfinite(_number(each)) for each in keys):
        return True
    found = [_COUNTED.fullmatch(each) for each in keys]
    return all(found) and len({(each[1], each[3].rstrip("s")) for each in found if each}) == 1


def subject_numbers(scans: Sequence[ScanInfo]) -> np.ndarray:
    """(n,) a number from 0 for each subject. A scan without one is a subject of its own."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key(scan.subject) or scan.id, len(numbers)) for scan in scans], int)


def key(text: str) -> str:
    """What two spellings of one value have in common."""
    text = " ".join(text.casefold().split())
    return f"{number:.12g}" if re.fullmatch(r"\d+[.,]0*", text) and (number := _number(text)) >= 0 else text


def _cell(scan: ScanInfo, name: str) -> str:
    text = str(getattr(scan, name) if name in _LABELS else scan.attributes.get(name, "")).strip()
    return "" if is_missing(text) and text.casefold() != "none" else text  # "none" may be a treatment


def _number(text: str) -> float:
    with suppress(BadFileError):
        return parse_number(text)
    return math.nan


def _rank(text: str) -> tuple[bool, float, list[str]]:
    padded = [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]
    return not _BASELINE.fullmatch(text), np.nan_to_num(_number(text), nan=np.inf), padded
