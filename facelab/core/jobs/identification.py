"""Who a scan shows, if anybody in the gallery; and whether it shows the person it is said to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.jobs.faces import detect_missing, file_face, stored_face
from facelab.core.jobs.gallery import Candidate, controls_for, enrol, rank, require_scans
from facelab.core.jobs.matching import checked, run_method
from facelab.core.jobs.outputs import AnyPath
from facelab.core.matching.methods import DEFAULT_METHOD, MethodSpec, make_method, method_name
from facelab.core.matching.protocol import Face, Method, Overlay
from facelab.core.progress import Progress, silent
from facelab.core.project.records import Role, Run
from facelab.core.project.store import Project

_SMALL_GALLERY = 10  # a smaller one keeps this one's threshold: it would gain few true accepts by a looser one


@dataclass(frozen=True, eq=False)
class Identification:
    """`accepted` says that the first candidate's distance is within `threshold`.

    A method that is not calibrated has no threshold unless one is given, and then accepts nobody.
    `failures` names the gallery scans that could not be searched.
    """

    candidates: list[Candidate]
    accepted: bool
    threshold: float | None
    face: Face
    method: Method
    failures: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        shown = ("subject", "scan", "distance", "expression")
        return {
            "candidates": [{name: getattr(candidate, name) for name in shown} for candidate in self.candidates],
            "accepted": self.accepted,
            "threshold": self.threshold,
            "method": method_name(self.method),
        }


def identify(
    project: Project,
    probe: int | AnyPath,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    top: int = 5,
    false_accept_rate: float = 0.01,
    threshold: float | None = None,
    units: str | None = None,
    progress: Progress = silent,
) -> Identification:
    """A stored scan or a file against the gallery. At most `false_accept_rate` of strangers are accepted."""
    if top < 1:
        raise FaceLabError("Ask for at least one candidate.")
    method, ids = make_method(method, settings), require_scans(project, Role.GALLERY)
    if threshold is None:
        threshold = _threshold(method, false_accept_rate, max(len(ids), _SMALL_GALLERY))
    return _search(project, probe, method, ids, top, threshold, units, progress, whole=True)


def verify(
    project: Project,
    probe: int | AnyPath,
    subject: str,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    false_accept_rate: float = 0.001,
    threshold: float | None = None,
    units: str | None = None,
    progress: Progress = silent,
) -> Identification:
    """A stored scan or a file against one subject's gallery scans, or against the gallery scan of that name."""
    method, subject = make_method(method, settings), subject.strip()
    gallery = [project.info(scan_id) for scan_id in require_scans(project, Role.GALLERY)]
    ids = [scan.id for scan in gallery if subject and scan.subject == subject]
    ids = ids or [scan.id for scan in gallery if scan.name == subject]
    if not ids:
        raise ProjectError(f"The gallery has no subject {subject!r}. `facelab info` lists the project's scans.")
    if method.normalised:
        raise FaceLabError(f"{method_name(method)} scores a pair against the whole gallery, so it cannot verify.")
    if threshold is None:
        threshold = _threshold(method, false_accept_rate, len(ids))
    if threshold is None:
        raise FaceLabError(f"{method_name(method)} is not calibrated as it is set. Give a threshold, or use robust.")
    return _search(project, probe, method, ids, 1, threshold, units, progress, whole=False)


def explain(project: Project, identification: Identification, gallery_id: int) -> Overlay:
    method = identification.method
    model = stored_face(project, gallery_id, controls_for(project, method, silent))
    return method.explain(identification.face, model, {})


def acceptance_threshold(project: Project, run: Run, false_accept_rate: float = 0.01) -> float | None:
    """What `identify` would use with this run's method and gallery."""
    return _threshold(run_method(run.info), false_accept_rate, max(len(run.info.gallery), _SMALL_GALLERY))


def _threshold(method: Method, false_accept_rate: float, comparisons: int) -> float | None:
    """A stranger has a chance with each gallery scan, so the rate is shared among them."""
    if not 0 < false_accept_rate < 1:
        raise FaceLabError("The false-accept rate is a fraction between 0 and 1, such as 0.001 for 0.1%.")
    return method.threshold(false_accept_rate / comparisons)


def _search(
    project: Project,
    probe: int | AnyPath,
    method: Method,
    ids: Sequence[int],
    top: int,
    threshold: float | None,
    units: str | None,
    progress: Progress,
    *,
    whole: bool,
) -> Identification:
    if threshold is not None and not np.isfinite(threshold):
        raise FaceLabError("The threshold must be a number.")
    name = project.info(probe).name if isinstance(probe, int) else Path(probe).name
    try:
        face = stored_face(project, probe) if isinstance(probe, int) else file_face(Path(probe), units)
        prepared = method.prepare(face)
    except FaceLabError as error:
        raise error if name in str(error) else type(error)(f"{name}: {error}") from None
    detect_missing(project, ids, progress)
    gallery = enrol(project, method, ids, controls_for(project, method, progress), progress, keep=whole)
    comparison = checked(method.search(prepared, gallery.index, top), len(gallery.ids))
    expressions = {}
    if comparison.expressions:
        expressions = dict(enumerate(np.array(comparison.expressions)[comparison.fits["expression"]].tolist()))
    ranked = rank(project, gallery.ids, comparison.scores, expressions, top)
    accepted = threshold is not None and ranked[0].distance <= threshold
    failures = tuple(f"{project.info(scan_id).name}: {why}" for scan_id, why in gallery.failures.items())
    return Identification(ranked, accepted, threshold, face, method, failures)
