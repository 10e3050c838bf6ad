"""Groups of probes: by expression, its size, yaw, quality, cover, subject or any attribute."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.scores import NameKey, Sample, natural_order
from facelab.core.formats.tables import name_key
from facelab.core.resources import resource

EXPRESSION, SIZE, YAW, SUBJECT = "expression", "expression size", "yaw", "subject"
QUALITY, COVER, COVERAGE = "quality", "cover", "coverage"
_BANDS = {
    YAW: ((15, 30, 60), ("0° to 15°", "15° to 30°", "30° to 60°", "60° to 90°")),
    QUALITY: ((0.6, 1.2), ("0 to 0.6 mm noise", "0.6 to 1.2 mm noise", "1.2 mm noise or more")),
    COVER: ((0.05, 0.25), ("0% to 5% covered", "5% to 25% covered", "25% or more covered")),
    COVERAGE: ((0.6, 0.8), ("0% to 60% seen", "60% to 80% seen", "80% or more seen")),
}
MEASURED = tuple(_BANDS)
"""The break-downs that are measured on the scans, not read from their labels."""
UNKNOWN = "unknown"
_FIRST = ("neutral", "small", "large")
_MOST_GROUPS = 40


def choices(probes: Sequence[Sample]) -> list[str]:
    attributes = sorted({name for probe in probes for name in probe.attributes})
    return list(dict.fromkeys([EXPRESSION, SIZE, *MEASURED, *attributes, SUBJECT]))


def telling(probes: Sequence[Sample]) -> list[str]:
    """The break-downs worth showing unasked: those with more than one group, but not so many as to be a list."""
    return [by for by in choices(probes) if by != SUBJECT and 1 < len(groups(probes, by)) <= _MOST_GROUPS]


def groups(probes: Sequence[Sample], by: str) -> dict[str, np.ndarray]:
    """The rows of the probes under each value of `by`, in reading order. Every probe is in one group."""
    if by not in choices(probes):
        raise FaceLabError(f"The probes have no attribute '{by}'. Break down by {', '.join(choices(probes))}.")
    rows = defaultdict(list)
    for row, probe in enumerate(probes):
        rows[_value(probe, by) or UNKNOWN].append(row)

    def place(value: str) -> tuple[int, bool, NameKey]:
        return _FIRST.index(value) if value in _FIRST else len(_FIRST), value == UNKNOWN, natural_order(value)

    return {value: np.array(rows[value]) for value in sorted(rows, key=place)}


def band(by: str, value: float) -> str:
    """The group of a value of one of `MEASURED`. A turn to either side counts alike."""
    steps, labels = _BANDS[by]
    return labels[int(np.searchsorted(steps, abs(value)))]


def _value(probe: Sample, by: str) -> str:
    """An attribute of the same name overrules what FaceLab would work out."""
    known = {EXPRESSION: probe.expression, SUBJECT: probe.subject, SIZE: _sizes().get(name_key(probe.expression), "")}
    return probe.attributes.get(by) or known.get(by, "")


@cache
def _sizes() -> dict[str, str]:
    table = json.loads(resource("sizes_of_expressions.json").read_text("utf-8"))
    return {expression: size for size, expressions in table.items() for expression in expressions}
