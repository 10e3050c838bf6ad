"""Who a scan shows, if anybody in the gallery; and whether it shows the person it is said to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.matching.methods import DEFAULT_METHOD, METHODS, MethodSpec, make_method, method_name
from facelab.core.matching.overlay import Overlay
from facelab.core.matching.protocol import Comparison, Face, Method
from facelab.core.progress import Progress, silent
from facelab.core.project.records import Role, Run
from facelab.core.study.outputs import AnyPath
from facelab.core.study.study import Study
from facelab.core.workflows.exchange.scans import load_scan
from facelab.core.workflows.recognition import thresholds
from facelab.core.workflows.recognition.gallery import Candidate, Gallery, controls_for, enrol, rank, require_scans
from facelab.core.workflows.recognition.matching import NOTHING_IN_COMMON, checked, run_method

UNCALIBRATED = "Measure a threshold on your scans (`facelab threshold`), give one, or use robust."
_SMALL_GALLERY = 10  # a smaller one keeps this one's threshold: it would gain few true accepts by a looser one
_STRANGERS = 30  # other gallery scans that a verification looks at, to see how alike this population is


@dataclass(frozen=True, eq=False)
class Identification:
    """The first candidate is `accepted` if its distance is within `threshold`.

    A method that is not calibrated has no threshold unless one is given, and then accepts nobody.
    `failures` names the gallery scans that could not be searched.
    """

    candidates: list[Candidate]
    threshold: float | None
    face: Face
    method: Method
    failures: tuple[str, ...] = ()

    @property
    def accepted(self) -> bool:
        return self.threshold is not None and self.candidates[0].distance <= self.threshold

    def as_json(self) -> dict[str, Any]:
        shown = ("subject", "scan", "distance", "expression")
        return {
            "candidates": [{name: getattr(candidate, name) for name in shown} for candidate in self.candidates],
            "accepted": self.accepted,
            "threshold": self.threshold,
            "method": method_name(self.method),
        }


def identify(
    study: Study,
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
    method, ids = make_method(method, settings), require_scans(study, Role.GALLERY)
    _check_limits(false_accept_rate, threshold)
    face, prepared = _prepare(study, probe, method, units)
    gallery = _enrol(study, method, ids, progress, keep=True)
    comparison = checked(method.search(prepared, gallery.index, top), len(gallery.ids))
    ranked = _rank(study, gallery, comparison, comparison.scores, top)
    if threshold is None:
        threshold = _search_threshold(study, method, false_accept_rate, gallery.ids, comparison.scores)
    return Identification(ranked, threshold, face, method, _failures(study, gallery, ids))


def verify(
    study: Study,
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
    scans = [study.project.info(scan_id) for scan_id in require_scans(study, Role.GALLERY)]
    ids = [scan.id for scan in scans if subject and scan.subject == subject]
    ids = ids or [scan.id for scan in scans if scan.name == subject]
    if not ids:
        raise ProjectError(f"The gallery has no subject {subject!r}. `facelab info` lists the project's scans.")
    if method.normalised:
        raise FaceLabError(f"{method_name(method)} scores a pair against the whole gallery, so it cannot verify.")
    _check_limits(false_accept_rate, threshold)
    if threshold is None and thresholds.threshold(study, method, false_accept_rate) is None:
        raise FaceLabError(f"{method_name(method)} is not calibrated as it is set. {UNCALIBRATED}")
    face, prepared = _prepare(study, probe, method, units)
    sample = [scan.id for scan in scans if scan.id not in ids][: _STRANGERS if threshold is None else 0]
    gallery = _enrol(study, method, ids + sample, progress, keep=False)
    comparison = checked(method.compare(prepared, gallery.index), len(gallery.ids))
    claimed, failures = np.isin(gallery.ids, ids), _failures(study, gallery, ids)
    if not (ranked := _rank(study, gallery, comparison, np.where(claimed, comparison.scores, np.nan), 1)):
        raise FaceLabError(failures[0] if failures else NOTHING_IN_COMMON)
    if threshold is None:
        others = comparison.scores[~claimed & np.isfinite(comparison.scores)]
        threshold = thresholds.threshold(study, method, false_accept_rate / len(ids), others.tolist())
    return Identification(ranked, threshold, face, method, failures)


def explain(study: Study, identification: Identification, gallery_id: int) -> Overlay:
    method = identification.method
    model = study.scan(gallery_id).face(controls_for(study, method, silent))
    return method.explain(identification.face, model, {})


def acceptance_threshold(
    study: Study, run: Run, false_accept_rate: float = 0.01, probe_id: int | None = None
) -> float | None:
    """What `identify` would use for one of the run's probes, or else for a typical one."""
    _check_limits(false_accept_rate, None)
    rows = run.scores if probe_id is None else run.scores[[run.info.probes.index(probe_id)]]
    rows = rows[np.isfinite(rows).any(1)]
    if not len(rows) or run.info.method not in METHODS:
        return None
    scores = rows[np.argsort(np.nanmedian(rows, axis=1))[len(rows) // 2]]
    return _search_threshold(study, run_method(run.info), false_accept_rate, run.info.gallery, scores)


def _check_limits(false_accept_rate: float, threshold: float | None) -> None:
    if not 0 < false_accept_rate < 1:
        raise FaceLabError("The false-accept rate is a fraction between 0 and 1, such as 0.001 for 0.1%.")
    if threshold is not None and not np.isfinite(threshold):
        raise FaceLabError("The threshold must be a number.")


def _search_threshold(
    study: Study, method: Method, false_accept_rate: float, ids: Sequence[int], scores: np.ndarray
) -> float | None:
    """A stranger has a chance with each gallery scan, so the rate is shared among them."""
    people = [study.project.info(scan_id).subject or scan_id for scan_id in ids]
    best = people[np.nanargmin(scores)]
    others = scores[np.isfinite(scores) & [person != best for person in people]]
    return thresholds.threshold(study, method, false_accept_rate / max(len(ids), _SMALL_GALLERY), others.tolist())


def _prepare(study: Study, probe: int | AnyPath, method: Method, units: str | None) -> tuple[Face, Any]:
    name = study.project.info(probe).name if isinstance(probe, int) else Path(probe).name
    try:
        face = (study.scan(probe) if isinstance(probe, int) else load_scan(probe, units)).face()
        return face, method.prepare(face)
    except FaceLabError as error:
        raise error if name in str(error) else type(error)(f"{name}: {error}") from None


def _enrol(study: Study, method: Method, ids: Sequence[int], progress: Progress, *, keep: bool) -> Gallery:
    return enrol(study, method, ids, controls_for(study, method, progress), progress, keep=keep)


def _rank(study: Study, gallery: Gallery, comparison: Comparison, scores: np.ndarray, top: int) -> list[Candidate]:
    names = comparison.expressions
    expressions = dict(enumerate(names[index] for index in comparison.fits["expression"].tolist())) if names else {}
    return rank(study, gallery.ids, scores, expressions, top)


def _failures(study: Study, gallery: Gallery, ids: Sequence[int]) -> tuple[str, ...]:
    return tuple(
        f"{study.project.info(each).name}: {gallery.failures[each]}" for each in ids if each in gallery.failures
    )
