"""Enrolling a project's gallery with a method, and ranking it by subject."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.matching.methods import METHODS, method_name
from facelab.core.matching.protocol import Arrays, Method
from facelab.core.progress import Progress, parallel_map
from facelab.core.project.records import Role
from facelab.core.study.study import Study

if TYPE_CHECKING:
    from facelab.core.expression.group import ControlGroup


@dataclass(frozen=True, slots=True)
class Candidate:
    """A subject, by the gallery scan of theirs that fits best. `expression` is the best-fitting one, if known."""

    subject: str
    scan: str
    scan_id: int
    distance: float
    expression: str = ""


@dataclass(frozen=True, eq=False)
class Gallery:
    """What `Method.index` made of the scans `ids`; `failures` says by id why others are not among them."""

    ids: list[int]
    index: Any
    failures: dict[int, str]


def scans_in_role(study: Study, role: Role, chosen: Iterable[int] | None = None) -> tuple[int, ...]:
    """The `chosen` ids, or else those of the scans in that role."""
    return study.in_role(role) if chosen is None else tuple(map(int, chosen))


def require_scans(study: Study, role: Role, chosen: Iterable[int] | None = None) -> tuple[int, ...]:
    if ids := scans_in_role(study, role, chosen):
        return ids
    raise ProjectError(f"{study.project.path.name} has no {role} scans. Give some scans the role {role} first.")


def controls_for(study: Study, method: Method, progress: Progress) -> "ControlGroup | None":
    if not method.uses_controls:
        return None
    from facelab.core.workflows.expression.controls import control_group

    return control_group(study, progress)


def enrol(
    study: Study,
    method: Method,
    ids: Sequence[int],
    controls: "ControlGroup | None",
    progress: Progress,
    *,
    keep: bool = True,
) -> Gallery:
    """A `packed` method's templates are read from the project, and those it lacks are added if `keep`."""
    name, keys = method_name(method), [study.scan(scan_id).face_key() for scan_id in ids]
    # Nothing tells when a researcher has edited their class, so its results are never reused.
    packed = method.packed and name in METHODS
    slot, inputs = (f"gallery-{name}", None), (method.settings, controls and controls.key)
    stored = (study.cache.find(slot, inputs) if packed else None) or {"keys": np.array([])}
    stored_keys = [key.decode() for key in stored.pop("keys").tolist()]
    if stored_keys == keys:
        return Gallery(list(ids), method.index(stored), {})
    rows = {key: row for row, key in enumerate(stored_keys)}

    def template(position: int) -> Arrays | str:
        if (row := rows.get(keys[position])) is not None:
            return {part: array[row] for part, array in stored.items()}
        try:
            return method.enrol(study.scan(ids[position]).face(controls))
        except FaceLabError as error:
            return str(error)

    new = [position for position, key in enumerate(keys) if key not in rows]
    made = dict(zip(new, parallel_map(template, new, progress, "Enrolling the gallery"), strict=True))
    templates = [made[position] if position in made else template(position) for position in range(len(ids))]
    failures = {scan_id: each for scan_id, each in zip(ids, templates, strict=True) if isinstance(each, str)}
    enrolled = [each for each in templates if not isinstance(each, str)]
    if not enrolled:
        raise FaceLabError(f"No gallery scan could be used. {study.project.info(ids[0]).name}: {failures[ids[0]]}")
    if any(len({np.shape(each[part]) for each in enrolled}) > 1 for part in enrolled[0]):
        raise FaceLabError(f"The arrays that {name} enrols must have the same shape for every scan.")
    stacked = {part: np.stack([each[part] for each in enrolled]) for part in enrolled[0]}
    good = [position for position, scan_id in enumerate(ids) if scan_id not in failures]
    if packed and keep and not set(good).isdisjoint(new):
        study.cache.put(slot, inputs, stacked | {"keys": np.array(keys, "S")[good]})
    return Gallery([ids[position] for position in good], method.index(stacked), failures)


def rank(
    study: Study, ids: Sequence[int], scores: np.ndarray, expressions: dict[int, str], top: int | None
) -> list[Candidate]:
    """One candidate a subject, best first; a scan with no subject stands alone. `expressions` are by position."""
    best: dict[str | int, Candidate] = {}
    for position in np.argsort(scores, kind="stable").tolist():
        if np.isnan(scores[position]) or len(best) == top:
            break
        scan = study.project.info(ids[position])
        candidate = Candidate(scan.subject, scan.name, scan.id, float(scores[position]), expressions.get(position, ""))
        best.setdefault(scan.subject or scan.id, candidate)
    return list(best.values())
