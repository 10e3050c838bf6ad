"""Schemes: which landmarks are placed, in what order, what they mean and what is measured on them. TOML files."""

import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from facelab.core.errors import BadFileError, LandmarkError
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import BOUNDARY, MANUAL, SPLIT, mirrored, side_sign
from facelab.core.landmarks.measurements import Measurement
from facelab.core.landmarks.resampling import GEODESIC
from facelab.core.landmarks.semilandmarks import Curve, Group, Patch
from facelab.core.lazy import cached_property
from facelab.core.resources import resource

BUILT_IN = ("paper", "clinical")
VIEWS = ("front", "right", "left", "right oblique", "left oblique", "below", "above")
SIDES = ("right", "left")
MOST_LANDMARKS, MOST_SEMILANDMARKS = 1000, 2000
LABEL = re.compile(r"[^\W_][\w.'-]{0,59}")
RESERVED = frozenset([*MANUAL, *GEODESIC, *BOUNDARY, *SPLIT])
"""The labels that the algorithms give a meaning to."""

_ENTRY_KEYS = {"label": str, "name": str, "paired": bool}
_KEYS: dict[str, dict[str, type]] = {
    "landmark": _ENTRY_KEYS | {"definition": str, "view": str, "at": list, "guide": bool},
    "curve": _ENTRY_KEYS | {"points": list, "semilandmarks": list, "closed": bool},
    "patch": _ENTRY_KEYS | {"points": list, "rows": int, "columns": int},
    "measurement": {"name": str, "kind": str, "points": list},
}
_SCHEME_KEYS = {"name": str, "description": str, "extends": str, "order": list} | dict.fromkeys(_KEYS, list)


@dataclass(frozen=True)
class Definition:
    """`view` is the side from which the point is best placed; `at` its place on an average face, in the face frame.

    A `guide` point steers a curve or bounds a patch, and is no landmark in its own right.
    """

    label: str
    name: str
    text: str = ""
    view: str = "front"
    at: tuple[float, ...] | None = None
    guide: bool = False


@dataclass(frozen=True, eq=False)
class Scheme:
    """`labels` is the click order. `definitions` may hold more, inherited but not clicked. `text` is its file.

    `groups` are its curves and patches, by label. `notes` say what was assumed in reading its file.
    """

    name: str
    description: str
    labels: tuple[str, ...]
    definitions: Mapping[str, Definition]
    measurements: tuple[Measurement, ...]
    text: str
    groups: Mapping[str, Group] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def reference(self) -> dict[str, np.ndarray]:
        """Where points lie on an average face, as far as the scheme says."""
        return {label: np.array(each.at) for label, each in self.definitions.items() if each.at is not None}

    @cached_property
    def semilandmarks(self) -> tuple[str, ...]:
        return tuple(label for group in self.groups.values() for label in group.labels)

    @cached_property
    def configuration(self) -> tuple[str, ...]:
        """What an analysis of shape takes: the landmarks without the guide points, then the semilandmarks."""
        return (*(label for label in self.labels if not self.definitions[label].guide), *self.semilandmarks)

    def definition(self, label: str) -> Definition:
        """Of any label: the scheme's own, a boundary or split point, or one that it does not know."""
        known = self.definitions.get(label) or built_in_scheme("helpers").definitions.get(label)
        return known or Definition(label, label, "This point is not in the project's scheme.")

    def pairs(self, labels: Collection[str]) -> list[tuple[str, str]]:
        """Those of the labels that are each other's mirror images, as (right, left), in the order of the right ones."""
        images = {label: mirrored(label) for label in labels if label not in self.semilandmarks}
        sides: dict[str, float] = {}
        for group in self.groups.values():
            if type(other := self.groups.get(mirrored(group.label))) is type(group):
                images.update(group.mirror_images(other))  # type: ignore[arg-type]
                sides.update(zip(group.labels, group.sides, strict=True))
        across = {label: (side_sign(label) or sides.get(label, 0), label) for label in labels}
        pairs = [(label, images[label]) for label in labels if images.get(label) in across]
        return [(label, image) for label, image in pairs if across[label] < across[image]]


@cache
def built_in_scheme(name: str = BUILT_IN[0]) -> Scheme:
    return parse_scheme(resource("schemes", f"{name}.toml").read_text("utf-8"), name)


def parse_scheme(text: str, origin: str) -> Scheme:
    """Returns the scheme of a file's text. `origin` names the file in messages, and the scheme if it has no name."""
    try:
        return scheme_from(text, origin)
    except (tomllib.TOMLDecodeError, RecursionError, LandmarkError) as error:
        raise BadFileError(f"{origin} is not a usable landmark scheme: {error}") from error


def scheme_from(text: str, origin: str) -> Scheme:
    """As `parse_scheme`, for text that is known to be TOML. A `LandmarkError` says what is wrong with it."""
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
    entries = [_checked(entry, _KEYS["measurement"], "a measurement") for entry in table.get("measurement", [])]
    for label in [*labels, *(point for entry in entries for point in entry.get("points", []))]:
        if not isinstance(label, str) or label not in definitions:
            raise LandmarkError(f"{label!r} is used, but no [[landmark]] has that label.")
    _require_distinct(labels)
    _require_distinct([entry.get("name", "") for entry in entries])
    for entry in entries:
        measurement = Measurement(entry.get("name", ""), entry.get("kind", "distance"), entry.get("points", ()))
        measurements[measurement.name] = measurement
    name, description = table.get("name", origin), table.get("description", "")
    guides = frozenset(label for label in labels if definitions[label].guide)
    groups = [
        group for kind in ("curve", "patch") for entry in table.get(kind, []) for group in _groups(kind, entry, guides)
    ]
    _check_groups(groups, labels, {*definitions, *RESERVED})
    by_label = {group.label: group for group in groups}
    return Scheme(name, description, tuple(labels), definitions, tuple(measurements.values()), text, by_label)


def _definitions(entry: object, base: Scheme) -> list[Definition]:
    """One for a midline entry, and the right and the left one for a pair."""
    fields = _checked(entry, _KEYS["landmark"], "a landmark")
    (label, name), at, view = _label_and_name(fields), fields.get("at"), fields.get("view", "front")
    if view not in VIEWS:
        raise LandmarkError(f"The view of {label} must be one of: {', '.join(VIEWS)}.")
    if at is not None and not (len(at) == 3 and all(isinstance(each, int | float) and abs(each) < 1e4 for each in at)):
        raise LandmarkError(f"`at` of {label} must be three numbers, in millimetres.")
    found = [
        Definition(
            label, name, fields.get("definition", ""), view, tuple(at) if at else None, fields.get("guide", False)
        )
    ]
    if fields.get("paired"):
        found = [
            replace(
                found[0],
                label=f"{label}_{word}",
                name=_sided(name, word),
                view=view if word in view else mirrored(view),
                at=(sign * abs(at[0]), *at[1:]) if at else None,
            )
            for word, sign in zip(SIDES, (-1, 1), strict=True)
        ]
    average = {label: point.position for label, point in average_landmarks().points.items()}
    known = average | {label: definition.at for label, definition in base.definitions.items()}
    return [replace(each, at=each.at or known.get(each.label)) for each in found]


def _groups(kind: str, entry: object, guides: frozenset[str]) -> list[Group]:
    """The curve or patch of an entry; for a pair, the right one and the left one."""
    fields = _checked(entry, _KEYS[kind], f"a {kind}")
    (label, name), points = _label_and_name(fields), tuple(map(str, fields.get("points", ())))
    _require_distinct(list(points))
    if not fields.get("paired"):
        return [_group(kind, fields, label, name, points, guides)]
    both = sorted([points, tuple(map(mirrored, points))], key=lambda each: sum(map(side_sign, each)))
    if {*both[0]} == {*both[1]}:
        raise LandmarkError(f"The {kind} {label} is its own mirror image, so it cannot be paired.")
    sided = zip(SIDES, both, strict=True)
    return [_group(kind, fields, f"{label}_{word}", _sided(name, word), own, guides) for word, own in sided]


def _group(
    kind: str, fields: Mapping[str, Any], label: str, name: str, points: tuple[str, ...], guides: frozenset[str]
) -> Group:
    if kind == "patch":
        if len(points) != 4:
            raise LandmarkError(f"The patch {label} needs four `points`: its corners, in order round it.")
        return Patch(label, name, points, *_counts(label, [fields.get("rows"), fields.get("columns")], least=1))
    counts, closed = _counts(label, fields.get("semilandmarks", []), least=0), fields.get("closed", False)
    curve = Curve(label, name, points, counts, closed, tuple(each for each in points if each in guides))
    if len(points) < 2 + closed or not guides.isdisjoint((curve.route[0], curve.route[-1])):
        raise LandmarkError(f"The curve {label} needs {2 + closed} `points` or more, with a landmark at each end.")
    if len(counts) != (stretches := len(curve.route) - len(curve.guides) - 1) or not sum(counts):
        raise LandmarkError(
            f"`semilandmarks` of {label} needs a count from each landmark to the next: {stretches} in all."
        )
    return curve


def _counts(label: str, counts: list[Any], least: int) -> tuple[int, ...]:
    if not all(type(count) is int and least <= count <= MOST_SEMILANDMARKS for count in counts):
        raise LandmarkError(f"The counts of {label} must be whole numbers from {least} to {MOST_SEMILANDMARKS}.")
    return tuple(counts)


def _check_groups(groups: list[Group], clicked: Collection[str], taken: Collection[str]) -> None:
    if (
        sum(sum(each.counts) if isinstance(each, Curve) else each.rows * each.columns for each in groups)
        > MOST_SEMILANDMARKS
    ):
        raise LandmarkError(f"A scheme can have up to {MOST_SEMILANDMARKS} semilandmarks.")
    for group in groups:
        if missing := [label for label in group.points if label not in clicked]:
            raise LandmarkError(f"{group.name} needs the point {missing[0]!r}, which is not in the scheme's order.")
        if clash := [label for label in (group.label, *group.labels) if label in taken]:
            raise LandmarkError(f"{group.name} would use the label {clash[0]!r}, which a point has. Choose another.")
    _require_distinct([label for group in groups for label in (group.label, *group.labels)])


def _label_and_name(fields: Mapping[str, Any]) -> tuple[str, str]:
    label = fields.get("label", "")
    if not LABEL.fullmatch(label):
        raise LandmarkError(f"The label {label!r} must be one word of letters, digits and underscores.")
    return label, fields.get("name", label.replace("_", " ").capitalize())


def _sided(name: str, word: str) -> str:
    """Such as "Right ear lobe". An abbreviation keeps its capitals."""
    return f"{word.capitalize()} {name if name[:2].isupper() else name[:1].lower() + name[1:]}"


def _checked(table: object, kinds: Mapping[str, type], what: str) -> dict[str, Any]:
    """A misspelt key would otherwise be silently ignored."""
    if not isinstance(table, dict):
        raise LandmarkError(f"{table!r} is not {what}: it needs {', '.join(kinds)}.")
    for key, value in table.items():
        if key not in kinds:
            raise LandmarkError(f"`{key}` is not known in {what}. Use: {', '.join(kinds)}.")
        if not isinstance(value, kinds[key]):
            expected = {str: "text in quotes", list: "a list", bool: "true or false", int: "a whole number"}[kinds[key]]
            raise LandmarkError(f"`{key}` in {what} must be {expected}.")
    return table


def _require_distinct(names: list[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise LandmarkError(f"{name!r} is listed twice.")
        seen.add(name)
