"""Enrolling a project's gallery with a method, and ranking it by subject."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.matching.methods import METHODS, method_name
from facelab.core.matching.protocol import Arrays, Method, stacked
from facelab.core.progress import Progress, parallel_map
from facelab.core.project.records import Role
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.quality import COVERED_SHARE

if TYPE_CHECKING:
    from facelab.core.expression.group import ControlGroup

_MOST_NAMED = 10
_COVERED = "covered share"  # kept beside what a method enrols, under a name that no method would choose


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
    """What `Method.index` made of the scans `ids`; `failures` says by id why others are not among them.

    `covered` gives, by id, the share of the face that is behind something, for the scans where that is much.
    """

    ids: list[int]
    index: Any
    failures: dict[int, str]
    covered: dict[int, float]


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
        return _indexed(method, list(ids), stored, {})
    rows = {key: row for row, key in enumerate(stored_keys)}

    def template(position: int) -> Arrays | str:
        if (row := rows.get(keys[position])) is not None:
            return {part: array[row] for part, array in stored.items()}
        try:
            face = study.scan(ids[position]).face(controls)
            return {**method.enrol(face), _COVERED: np.array(face.quality.covered if face.quality else 0.0)}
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
    arrays = stacked(enrolled)
    good = [position for position, scan_id in enumerate(ids) if scan_id not in failures]
    if packed and keep and not set(good).isdisjoint(new):
        study.cache.put(slot, inputs, arrays | {"keys": np.array(keys, "S")[good]})
    return _indexed(method, [ids[position] for position in good], arrays, failures)


def _indexed(method: Method, ids: list[int], arrays: Arrays, failures: dict[int, str]) -> Gallery:
    shares = arrays[_COVERED]
    covered = {ids[row]: float(shares[row]) for row in np.flatnonzero(shares > COVERED_SHARE)}
    return Gallery(ids, method.index({name: arrays[name] for name in arrays if name != _COVERED}), failures, covered)


def cover_notes(study: Study, covered: Mapping[int, float]) -> list[str]:
    """A line on the gallery scans that are covered, from their shares by id; none if there are none."""
    worst = sorted(covered, key=covered.__getitem__, reverse=True)
    named = ", ".join(f"{study.project.info(each).name} ({covered[each]:.0%})" for each in worst[:_MOST_NAMED])
    more = f" and {len(worst) - _MOST_NAMED} more" * (len(worst) > _MOST_NAMED)
    return [f"Partly covered in the gallery: {named}{more}. Only skin is compared; a clear scan is better."] * bool(
        worst
    )


def enrolment_notes(study: Study, scan_ids: Iterable[int]) -> list[str]:
    """The `cover_notes` of those scans that have the role gallery."""
    scans = [scan for scan in study.scans(scan_ids) if scan.info.role == Role.GALLERY]
    shares = parallel_map(lambda scan: quality.covered if (quality := scan.quality) else 0.0, scans)
    return cover_notes(
        study, {scan.id: share for scan, share in zip(scans, shares, strict=True) if share > COVERED_SHARE}
    )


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
