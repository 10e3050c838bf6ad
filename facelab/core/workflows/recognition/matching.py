"""Matching probes against a gallery, and what can be asked of a stored run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import FaceLabError
from facelab.core.landmarks.labels import MANUAL
from facelab.core.matching.methods import DEFAULT_METHOD, METHODS, MethodSpec, make_method, method_name
from facelab.core.matching.overlay import Overlay
from facelab.core.matching.protocol import Comparison, Method
from facelab.core.matching.rigid import Rigid
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.project.records import Role, Run, RunInfo, ScanInfo
from facelab.core.study.cache import code_version
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.detection import detect_missing, map_detecting
from facelab.core.workflows.annotation.quality import cover_notes
from facelab.core.workflows.enrolment import enrol
from facelab.core.workflows.projects import IMPORTED_GROUP
from facelab.core.workflows.recognition.gallery import (
    Candidate,
    controls_for,
    rank,
    require_scans,
    rigid_overlay,
    scans_in_role,
)

KEPT_FITS = 25
"""A run keeps poses and weights for this many of each probe's best gallery scans. Other pairs are fitted on demand."""
NOTHING_IN_COMMON = "It shares too little of the face with the gallery's scans to be compared."


@dataclass(frozen=True, eq=False)
class Answers:
    """A run's first candidate for each of its probes, by id; None for one that failed."""

    run: RunInfo
    first: dict[int, Candidate | None]
    enrolled: frozenset[str]  # subjects

    @classmethod
    def of(cls, study: Study, run: Run) -> "Answers":
        first = {probe: next(iter(candidates(study, run, probe, 1)), None) for probe in run.info.probes}
        return cls(run.info, first, frozenset(study.project.info(each).subject for each in run.info.gallery) - {""})

    def is_right(self, probe: ScanInfo) -> bool | None:
        """None if there is no right answer: the probe is not in the run, or its subject is not in the gallery."""
        if probe.id not in self.first or probe.subject not in self.enrolled:
            return None
        return (first := self.first[probe.id]) is not None and first.subject == probe.subject

    def tally(self, probes: Iterable[ScanInfo]) -> tuple[int, int]:
        """How many of the probes have their own subject first, and how many could have."""
        judged = [right for right in map(self.is_right, probes) if right is not None]
        return sum(judged), len(judged)

    def name(self, probe: ScanInfo) -> str:
        first = self.first.get(probe.id)
        return (first.subject or first.scan) if first else "Failed" if probe.id in self.first else ""


def match(
    study: Study,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    probes: Iterable[int] | None = None,
    gallery: Iterable[int] | None = None,
    probe_landmarks: bool = True,
    progress: Progress = silent,
) -> Run:
    """Every probe against every gallery scan, by role unless ids are given. Missing landmarks are detected.

    Without `probe_landmarks`, what people placed or imported on the probes is ignored, as a real probe has none.
    The run is stored, unless the project is read-only. `Run.fits` holds `columns`
    (probes, kept), the best gallery columns of each probe or -1, and the method's fits as (probes, kept, ...).
    If the method can stop a pair early, `stopped` (probes, gallery) marks those whose scores are rough.
    """
    method = make_method(method, settings)
    by_role = {Role.PROBE: probes is None, Role.GALLERY: gallery is None}
    gallery, probes = require_scans(study, Role.GALLERY, gallery), require_scans(study, Role.PROBE, probes)
    controls = controls_for(study, method, progress)
    key = _run_key(study, method, probes, gallery, probe_landmarks)
    map_scans = partial(map_detecting, study)
    enrolled = enrol(study, method, gallery, controls, progress, keep=by_role[Role.GALLERY], map_scans=map_scans)
    columns = np.flatnonzero([scan_id not in enrolled.failures for scan_id in gallery])

    def compare(scan: Scan) -> Comparison | str:
        try:
            probe = scan.prepared(method, given=probe_landmarks)
            comparison = checked(method.compare(probe, enrolled.index), len(columns))
        except FaceLabError as error:
            return str(error)
        best = np.argsort(comparison.scores, kind="stable")[:KEPT_FITS]
        fits = {name: values[best] for name, values in comparison.fits.items()} | {"columns": columns[best]}
        return replace(comparison, fits=fits)

    scores, failures = np.full((len(probes), len(gallery)), np.nan), dict(enrolled.failures)
    fits: dict[str, np.ndarray] = {}
    expressions: tuple[str, ...] = ()
    for row, outcome in enumerate(map_scans(compare, list(map(study.scan, probes)), progress, "Matching")):
        if isinstance(outcome, str):
            failures[probes[row]] = outcome
            continue
        scores[row, columns], expressions = outcome.scores, outcome.expressions
        for name, values in outcome.fits.items():
            if name not in fits:
                fits[name] = np.full((len(probes), *values.shape), -1 if name == "columns" else 0, values.dtype)
            fits[name][row] = values
        if outcome.stopped is not None:
            if "stopped" not in fits:
                fits["stopped"] = np.zeros(scores.shape, bool)
            fits["stopped"][row, columns] = outcome.stopped
    facts = {
        "normalised_by_gallery": method.normalised,
        "unit": method.unit,
        "expressions": list(expressions),
        "roles": [str(role) for role, followed in by_role.items() if followed],
        "covered": {str(scan_id): share for scan_id, share in enrolled.covered.items()},
        "probe_landmarks": probe_landmarks,
        "probes_with_given_landmarks": count_given(study, probes) if probe_landmarks else 0,
        "gallery_with_given_landmarks": count_given(study, gallery),
    }
    learned_from, reasons = tuple(controls.scans) if controls else (), {str(key): why for key, why in failures.items()}
    info = RunInfo(method_name(method), method.settings, probes, gallery, key, learned_from, reasons, facts)
    detect_missing(study, gallery, progress)  # those that were enrolled already
    run = Run(info, scores, fits)
    return run if study.project.read_only else study.project.add_run(run)


def checked(comparison: Comparison, gallery_size: int) -> Comparison:
    """Holds a method to the protocol; an infinite score counts as none."""
    scores = np.asarray(comparison.scores, float)
    if scores.shape != (gallery_size,):
        raise FaceLabError(f"The method gave scores of shape {scores.shape} for {gallery_size} gallery scans.")
    if not np.isfinite(scores).any():
        raise FaceLabError(NOTHING_IN_COMMON)
    return replace(comparison, scores=np.where(np.isfinite(scores), scores, np.nan))


def current_run(
    study: Study,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    probes: Iterable[int] | None = None,
    gallery: Iterable[int] | None = None,
    probe_landmarks: bool = True,
) -> Run | None:
    """The newest stored run that `match` would only repeat. Never a plug-in's, whose code may have changed."""
    method = make_method(method, settings)
    runs = [run for run in study.project.runs if run.method == method_name(method) and run.method in METHODS]
    if not runs:
        return None
    probes, gallery = scans_in_role(study, Role.PROBE, probes), scans_in_role(study, Role.GALLERY, gallery)
    key = _run_key(study, method, probes, gallery, probe_landmarks)
    return next((study.project.run(run.id) for run in reversed(runs) if run.key == key), None)


def is_current(study: Study, run: RunInfo) -> bool:
    """False once a scan, its landmarks, the roles, the control group or FaceLab itself have changed since the run."""
    used = {Role.PROBE: run.probes, Role.GALLERY: run.gallery}
    if any(scans_in_role(study, Role(role)) != tuple(used[Role(role)]) for role in run.notes.get("roles", ())):
        return False
    given = run.notes.get("probe_landmarks", True)
    try:
        # A key starts with its scans' part, which is all that can be checked of a plug-in's.
        if run.method not in METHODS:
            return run.key.startswith(_scans_key(study, run.probes, run.gallery, given))
        return run.key == _run_key(study, run_method(run), run.probes, run.gallery, given)
    except FaceLabError:
        return False


def run_method(run: RunInfo) -> Method:
    """The method as it was set. A project never names code to load, so a plug-in's run is shown as `rigid` would."""
    return make_method(run.method, run.settings) if run.method in METHODS else Rigid()


def candidates(study: Study, run: Run, probe_id: int, top: int | None = None) -> list[Candidate]:
    """The gallery's subjects, most alike first; none if the probe failed."""
    row = _position(study, run.info.probes, probe_id)
    names, expressions = run.info.notes.get("expressions"), {}
    if names and "expression" in run.fits:
        kept = zip(run.fits["columns"][row].tolist(), run.fits["expression"][row].tolist(), strict=True)
        expressions = {column: names[expression] for column, expression in kept}
    return rank(study, run.info.gallery, run.scores[row], expressions, top)


def overlay(study: Study, run: Run, probe_id: int, gallery_id: int) -> Overlay:
    """The pair with its stored pose and weights. If the run is outdated, the scans are fitted as they are now."""
    row, column = _position(study, run.info.probes, probe_id), _position(study, run.info.gallery, gallery_id)
    method, fit = run_method(run.info), {}
    if run.fits and run.info.method in METHODS and is_current(study, run.info):
        for kept in np.flatnonzero(run.fits["columns"][row] == column):
            fit = {name: values[row, kept] for name, values in run.fits.items() if name not in ("columns", "stopped")}
    model = study.scan(gallery_id).face(controls_for(study, method, silent))
    probe = study.scan(probe_id).face(given=run.info.notes.get("probe_landmarks", True))
    own = method.explain(probe, model, fit) if run.info.method in METHODS else None
    return own or rigid_overlay(probe, model)


def failures(study: Study, run: RunInfo) -> list[str]:
    """A line for each scan that could not be matched."""
    return [f"{study.project.info(int(scan_id)).name}: {reason}" for scan_id, reason in run.failures.items()]


def notes(study: Study, run: RunInfo) -> list[str]:
    """What the user should know of the gallery that a run enrolled."""
    return cover_notes(study, {int(scan_id): share for scan_id, share in run.notes.get("covered", {}).items()})


def write_scores(study: Study, run: Run, path: AnyPath) -> None:
    """A CSV with a row for each probe and a column for each gallery scan; a failed pair's cell is empty."""
    from facelab.core.formats.tables import write_table

    header = ["probe", *(study.project.info(scan_id).name for scan_id in run.info.gallery)]
    names = (study.project.info(scan_id).name for scan_id in run.info.probes)
    with study.outputs.file(path) as file:
        write_table(file, header, ([name, *row.tolist()] for name, row in zip(names, run.scores, strict=True)))


def _position(study: Study, ids: Sequence[int], scan_id: int) -> int:
    if scan_id not in ids:
        raise FaceLabError(f"{study.project.info(scan_id).name} was not in this run. Match again to include it.")
    return ids.index(scan_id)


def count_given(study: Study, scan_ids: Iterable[int]) -> int:
    """How many of the scans have landmarks that people or a data set gave."""
    return sum(not set(MANUAL).isdisjoint(study.project.info(scan_id).settled) for scan_id in scan_ids)


def _scans_key(study: Study, probes: Sequence[int], gallery: Sequence[int], probe_landmarks: bool) -> str:
    sides = (probes, probe_landmarks), (gallery, True)
    return digest(
        code_version(), [[(each, study.scan(each).face_key(given=given)) for each in ids] for ids, given in sides]
    )


def _run_key(study: Study, method: Method, probes: Sequence[int], gallery: Sequence[int], probe_landmarks: bool) -> str:
    controls: object = None
    if method.uses_controls:
        from facelab.core.workflows.expression.controls import control_scans

        # What the group is made from, since making it takes too long for a mere check.
        own = [(scan.subject, scan.expression, scan.key) for scan in control_scans(study)]
        controls = own, study.project.setting(IMPORTED_GROUP)
    return _scans_key(study, probes, gallery, probe_landmarks) + digest(method_name(method), method.settings, controls)
