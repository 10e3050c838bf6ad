"""A project's gallery: choosing its scans, and ranking them by subject."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from facelab.core.errors import ProjectError
from facelab.core.matching.methods import make_method
from facelab.core.matching.overlay import Overlay
from facelab.core.matching.protocol import Face, Method
from facelab.core.progress import Progress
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


def rigid_overlay(probe: Face, gallery: Face) -> Overlay:
    """The two faces aligned rigidly, in place of the overlay of a method that has none."""
    note = "This method has no overlay of its own. Shown is the fit of rigid, which does not explain the score."
    overlay = make_method("rigid").explain(probe, gallery, {})
    assert overlay is not None
    return replace(overlay, note=note)
