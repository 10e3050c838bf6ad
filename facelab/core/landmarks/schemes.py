"""Schemes: which landmarks are placed, in what order, what they mean and what is measured on them. TOML files."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from facelab.core.errors import BadFileError, LandmarkError
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import mirrored
from facelab.core.landmarks.measurements import Measurement
from facelab.core.resources import resource

BUILT_IN = ("paper", "clinical")
VIEWS = ("front", "right", "left", "right oblique", "left oblique", "below", "above")
MOST_LANDMARKS = 1000

_SCHEME_KEYS = {"name": str, "description": str, "extends": str, "order": list, "landmark": list, "measurement": list}
_LANDMARK_KEYS = {"label": str, "name": str, "definition": str, "paired": bool, "view": str, "at": list}
_MEASUREMENT_KEYS = {"name": str, "kind": str, "points": list}


@dataclass(frozen=True)
class Definition:
    """`view` is the side from which the point is best placed; `at` its place on an average face, in the face frame."""

    label: str
    name: str
    text: str = ""
    view: str = "front"
    at: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class Scheme:
    """`labels` is the click order. `definitions` may hold more, inherited but not clicked. `text` is its file."""

    name: str
    description: str
    labels: tuple[str, ...]
    definitions: Mapping[str, Definition]
    measurements: tuple[Measurement, ...]
    text: str

    @cached_property
    def reference(self) -> dict[str, np.ndarray]:
        """Where points lie on an average face, as far as the scheme says."""
        return {label: np.array(each.at) for label, each in self.definitions.items() if each.at is not None}


@cache
def built_in_scheme(name: str = BUILT_IN[0]) -> Scheme:
    return parse_scheme(resource("schemes", f"{name}.toml").read_text("utf-8"), name)


def parse_scheme(text: str, origin: str) -> Scheme:
    """`origin` names the file in messages."""
    try:
        return _parse(text, origin)
    except (tomllib.TOMLDecodeError, RecursionError, LandmarkError) as error:
        raise BadFileError(f"{origin} is not a usable landmark scheme: {error}") from error


def _parse(text: str, origin: str) -> Scheme:
    table = _checked(tomllib.loads(text), _SCHEME_KEYS, "the scheme")
    if table.get("extends", BUILT_IN[0]) not in BUILT_IN:
        raise LandmarkError(f"`extends` must be one of: {', '.join(BUILT_IN)}.")
    base = built_in_scheme(table["extends"]) if "extends" in table else Scheme("", "", (), {}, (), "")
    own = [definition for entry in table.get("landmark", []) for definition in _definitions(entry, base)]
    _require_distinct([definition.label for definition in own])
    definitions = {**base.definitions, **{definition.label: definition for definition in own}}
    labels = table.get("order", list(dict.fromkeys([*base.labels, *(definition.label for definition in own)])))
    if not 0 < len(labels) <= MOST_LANDMARKS:
        raise LandmarkError(f"It must have 1 to {MOST_LANDMARKS} landmarks. Each starts with a line [[landmark]].")

    measurements = {each.name: each for each in base.measurements if all(point in labels for point in each.points)}
    entries = [_checked(entry, _MEASUREMENT_KEYS, "a measurement") for entry in table.get("measurement", [])]
    for label in [*labels, *(point for entry in entries for point in entry.get("points", []))]:
        if not isinstance(label, str) or label not in definitions:
            raise LandmarkError(f"{label!r} is used, but no [[landmark]] has that label.")
    _require_distinct(labels)
    _require_distinct([entry.get("name", "") for entry in entries])
    for entry in entries:
        measurement = Measurement(entry.get("name", ""), entry.get("kind", "distance"), entry.get("points", ()))
        measurements[measurement.name] = measurement
    name, description = table.get("name", origin), table.get("description", "")
    return Scheme(name, description, tuple(labels), definitions, tuple(measurements.values()), text)


def _definitions(entry: object, base: Scheme) -> list[Definition]:
    """One for a midline entry, and the right and the left one for a pair."""
    fields = _checked(entry, _LANDMARK_KEYS, "a landmark")
    label, at, view = fields.get("label", ""), fields.get("at"), fields.get("view", "front")
    if not re.fullmatch(r"[^\W_][\w.'-]{0,59}", label):
        raise LandmarkError(f"The label {label!r} must be one word of letters, digits and underscores.")
    if view not in VIEWS:
        raise LandmarkError(f"The view of {label} must be one of: {', '.join(VIEWS)}.")
    if at is not None and not (len(at) == 3 and all(isinstance(each, int | float) and abs(each) < 1e4 for each in at)):
        raise LandmarkError(f"`at` of {label} must be three numbers, in millimetres.")
    name = fields.get("name", label.replace("_", " ").capitalize())
    found = [Definition(label, name, fields.get("definition", ""), view, tuple(at) if at else None)]
    if fields.get("paired"):
        found = [
            replace(
                found[0],
                label=f"{label}_{side}",
                name=f"{side.capitalize()} {name[:1].lower()}{name[1:]}",
                view=view if side in view else mirrored(view),
                at=(sign * abs(at[0]), *at[1:]) if at else None,
            )
            for side, sign in (("right", -1), ("left", 1))
        ]
    average = {label: point.position for label, point in average_landmarks().points.items()}
    known = average | {label: definition.at for label, definition in base.definitions.items()}
    return [replace(each, at=each.at or known.get(each.label)) for each in found]


def _checked(table: object, kinds: Mapping[str, type], what: str) -> dict[str, Any]:
    """A misspelt key would otherwise be silently ignored."""
    if not isinstance(table, dict):
        raise LandmarkError(f"{table!r} is not {what}: it needs {', '.join(kinds)}.")
    for key, value in table.items():
        if key not in kinds:
            raise LandmarkError(f"`{key}` is not known in {what}. Use: {', '.join(kinds)}.")
        if not isinstance(value, kinds[key]):
            expected = {str: "text in quotes", list: "a list", bool: "true or false"}[kinds[key]]
            raise LandmarkError(f"`{key}` in {what} must be {expected}.")
    return table


def _require_distinct(names: list[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise LandmarkError(f"{name!r} is listed twice.")
        seen.add(name)
