"""Who a scan shows, if anybody in the gallery; and whether it shows the person it is said to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.matching.methods import DEFAULT_METHOD, METHODS, MethodSpec, make_method, method_name
from facelab.core.matching.overlay import Overlay
from facelab.core.matching.protocol import Comparison, Face, Method
from facelab.core.progress import Progress, silent
from facelab.core.project.records import Role, Run
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.quality import cover_notes
from facelab.core.workflows.enrolment import Gallery, enrol
from facelab.core.workflows.recognition import thresholds
from facelab.core.workflows.recognition.frames import AS_FOUND, FileOptions, Files, load_capture
from facelab.core.workflows.recognition.gallery import Candidate, controls_for, rank, require_scans, rigid_overlay
from facelab.core.workflows.recognition.matching import NOTHING_IN_COMMON, checked, run_method
from facelab.core.workflows.recognition.verdicts import Decision, Verdict, decide

UNCALIBRATED = "Measure a threshold on your scans (`facelab threshold`), give one, or use robust."
_SMALL_GALLERY = 10  # a smaller one keeps this one's threshold: it would gain few true accepts by a looser one
_STRANGERS = 100  # other gallery scans that a verification looks at, to see how alike this population is


@dataclass(frozen=True, eq=False)
class Identification:
    """The `verdict` is a match if the first candidate's distance is within `threshold`, else stranger or undecided.

    A method that is not calibrated has no threshold unless one is given, and then decides nothing. `failures` names
    the gallery scans that could not be searched; `notes` tell of frames that were left out, covered gallery scans and
    a measured threshold.
    """

    candidates: list[Candidate]
    threshold: float | None
    decision: Decision
    face: Face
    method: Method
    failures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self.decision.verdict

    @property
    def reason(self) -> str:
        """Why it is undecided: "too noisy", "too little seen", "too close to call" or "no threshold". Else empty."""
        return self.decision.reason

    @property
    def accepted(self) -> bool:
        return self.verdict == Verdict.MATCH

    def as_json(self) -> dict[str, Any]:
        shown = ("subject", "scan", "distance", "expression")
        return {
            "candidates": [{name: getattr(candidate, name) for name in shown} for candidate in self.candidates],
            "verdict": str(self.verdict),
            "reason": str(self.reason),
            "advice": self.decision.advice,
            "accepted": self.accepted,
            "threshold": self.threshold,
            "method": method_name(self.method),
            "notes": list(self.notes),
        }


def identify(
    study: Study,
    probe: int | Files,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    top: int = 5,
    false_accept_rate: float = 0.01,
    threshold: float | None = None,
    options: FileOptions = AS_FOUND,
    progress: Progress = silent,
) -> Identification:
    """A stored scan, a file, or the frames of one capture against the gallery.

    At most `false_accept_rate` of strangers are accepted.
    """
    if top < 1:
        raise FaceLabError("Ask for at least one candidate.")
    method, ids = make_method(method, settings), require_scans(study, Role.GALLERY)
    _check_limits(false_accept_rate, threshold)
    scan, face, prepared, notes = _prepare(study, probe, method, options, progress)
    gallery = _enrol(study, method, ids, progress, keep=True)
    comparison = checked(method.search(prepared, gallery.index, top), len(gallery.ids))
    ranked = _rank(study, gallery, comparison, comparison.scores, top)
    if threshold is None:
        notes += _threshold_notes(study, method)
        threshold = _search_threshold(study, method, false_accept_rate, gallery.ids, comparison.scores)
    decision = decide(method, comparison.scores, threshold, scan, study.scan(ranked[0].scan_id))
    notes += cover_notes(study, gallery.covered)
    return Identification(ranked, threshold, decision, face, method, _failures(study, gallery, ids), tuple(notes))


def verify(
    study: Study,
    probe: int | Files,
    subject: str,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    false_accept_rate: float = 0.001,
    threshold: float | None = None,
    options: FileOptions = AS_FOUND,
    progress: Progress = silent,
) -> Identification:
    """A probe as `identify` takes it, against one subject's gallery scans, or against the gallery scan of that name."""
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
    scan, face, prepared, notes = _prepare(study, probe, method, options, progress)
    sample = [scan.id for scan in scans if scan.id not in ids][: _STRANGERS if threshold is None else 0]
    gallery = _enrol(study, method, ids + sample, progress, keep=False)
    comparison = checked(method.compare(prepared, gallery.index), len(gallery.ids))
    claimed, failures = np.isin(gallery.ids, ids), _failures(study, gallery, ids)
    if not (ranked := _rank(study, gallery, comparison, np.where(claimed, comparison.scores, np.nan), 1)):
        raise FaceLabError(failures[0] if failures else NOTHING_IN_COMMON)
    if threshold is None:
        notes += _threshold_notes(study, method)
        others = comparison.scores[~claimed & np.isfinite(comparison.scores)]
        threshold = thresholds.threshold(study, method, false_accept_rate / len(ids), others.tolist())
    decision = decide(method, comparison.scores[claimed], threshold, scan, study.scan(ranked[0].scan_id))
    notes += cover_notes(study, {each: share for each, share in gallery.covered.items() if each in ids})
    return Identification(ranked, threshold, decision, face, method, failures, tuple(notes))


def explain(study: Study, identification: Identification, gallery_id: int) -> Overlay:
    method = identification.method
    model = study.scan(gallery_id).face(controls_for(study, method, silent))
    return method.explain(identification.face, model, {}) or rigid_overlay(identification.face, model)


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


def stored_decision(study: Study, run: Run, probe_id: int, threshold: float | None) -> Decision:
    """What `identify` would decide of one of the run's probes, which must have scores."""
    scores = run.scores[run.info.probes.index(probe_id)]
    candidate = study.scan(run.info.gallery[np.nanargmin(scores)])
    return decide(run_method(run.info), scores, threshold, study.scan(probe_id), candidate)


def _check_limits(false_accept_rate: float, threshold: float | None) -> None:
    if not 0 < false_accept_rate < 1:
        raise FaceLabError("The false-accept rate is a fraction between 0 and 1, such as 0.001 for 0.1%.")
    if threshold is not None and not np.isfinite(threshold):
        raise FaceLabError("The threshold must be a number.")


def _threshold_notes(study: Study, method: Method) -> list[str]:
    return [str(measured)] if (measured := thresholds.measured_threshold(study, method)) else []


def _search_threshold(
    study: Study, method: Method, false_accept_rate: float, ids: Sequence[int], scores: np.ndarray
) -> float | None:
    """A stranger has a chance with each gallery scan, so the rate is shared among them."""
    people = [study.project.info(scan_id).subject or scan_id for scan_id in ids]
    best = people[np.nanargmin(scores)]
    others = scores[np.isfinite(scores) & [person != best for person in people]]
    return thresholds.threshold(study, method, false_accept_rate / max(len(ids), _SMALL_GALLERY), others.tolist())


def _prepare(
    study: Study, probe: int | Files, method: Method, options: FileOptions, progress: Progress
) -> tuple[Scan, Face, Any, list[str]]:
    scan, notes = (study.scan(probe), []) if isinstance(probe, int) else load_capture(probe, options, progress)
    name = scan.name if isinstance(probe, int) else scan.info.file_name
    try:
        return scan, (face := scan.face()), method.prepare(face), notes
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
