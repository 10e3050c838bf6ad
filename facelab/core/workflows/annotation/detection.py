"""Proposing landmarks for the scans of a project."""

from collections.abc import Iterable
from contextlib import suppress

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.matching.methods import DEFAULT_METHOD, make_method
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import Role, ScanInfo
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.proposals import Proposer, proposed_labels
from facelab.core.workflows.batch import Batch
from facelab.core.workflows.enrolment import enrol

_SCANS_PER_SAVE = 50


def proposals(study: Study, scan_id: int, known: LandmarkSet) -> dict[str, Landmark]:
    """The points that are not settled in `known`, as `detect` would propose them. Changes nothing."""
    return Proposer(study, proposed_labels(study), known.observer, known.sitting)(study.scan(scan_id), known)[0]


def detect(
    study: Study,
    scan_ids: Iterable[int] | None = None,
    *,
    labels: Iterable[str] | None = None,
    missing_only: bool = False,
    progress: Progress = silent,
) -> Batch:
    """Proposes and stores the scheme's points, or these `labels`, wherever no person or import has settled them.

    With `missing_only`, earlier proposals stay too. Scans with nothing to propose are not counted as done. What was
    finished before a cancel is kept. On all scans, it also prepares them for the default method. The notes name
    poor fits of the template, and points that need an example.
    """
    project = study.project
    if study.blind:
        raise ProjectError(
            f"{project.path.name} is in blind mode, which keeps proposals from its observers. "
            "Turn that off under Observers, or with `facelab observers --no-blind`."
        )
    method = make_method(DEFAULT_METHOD) if scan_ids is None and study.in_role(Role.PROBE) else None

    labels = proposed_labels(study) if labels is None else tuple(labels)

    def wanted(info: ScanInfo) -> set[str]:
        return set(labels).difference(info.settled, info.proposed if missing_only else ())

    def work(info: ScanInfo) -> tuple[dict[str, Landmark], str] | FaceLabError:
        scan, rater = study.scan(info.id), (info.observer, info.sitting)
        try:
            found = proposers[rater](scan, project.landmarks(info.id, *rater)) if wanted(info) else ({}, "")
        except FaceLabError as error:
            return error
        if method and info.role == Role.PROBE:
            with suppress(FaceLabError):  # it fails again, by name, when it is matched
                scan.prepared(method, keep=True)
        return found

    def save() -> None:
        with project.transaction():
            while unsaved:
                info, found = unsaved.pop(0)
                if info.id not in project or project.info(info.id).surface_key != info.surface_key:
                    continue
                # Read again: a person may have placed points meanwhile, and theirs win.
                current = project.landmarks(info.id, info.observer, info.sitting)
                staying = (current if missing_only else current.settled()).points
                changes = {label: found.get(label) for label in labels if label not in staying}
                project.save_landmarks(info.id, current.updated(changes), use=False)
                batch.done.append(info.id)

    scans = [scan.info for scan in study.scans(scan_ids)]
    raters = sorted({(info.observer, info.sitting) for info in scans if wanted(info)})
    proposers = {rater: Proposer(study, labels, *rater, progress) for rater in raters}
    scans = [info for info in scans if wanted(info) or (method and info.role == Role.PROBE)]
    batch = Batch()
    if unknown := list(dict.fromkeys(label for each in proposers.values() for label in each.unknown)):
        batch.notes.append(f"Place these on one scan, and they will be proposed on the others: {', '.join(unknown)}.")
    unsaved: list[tuple[ScanInfo, dict[str, Landmark]]] = []
    try:
        for info, outcome in zip(scans, parallel_map(work, scans, progress, "Detecting landmarks"), strict=True):
            if isinstance(outcome, FaceLabError):
                batch.failures.append(f"{info.name}: {outcome}")
            elif not wanted(info).isdisjoint(outcome[0]):
                unsaved.append((info, outcome[0]))
                batch.notes.extend([f"{info.name}: {outcome[1]}"] * bool(outcome[1]))
            if len(unsaved) >= _SCANS_PER_SAVE:
                save()
    finally:
        if unsaved:
            save()
    if method and (gallery := study.in_role(Role.GALLERY)):
        with suppress(FaceLabError):
            enrol(study, method, gallery, None, progress)
    return batch


def detect_missing(study: Study, scan_ids: Iterable[int], progress: Progress) -> None:
    """Stores the 20 landmarks on the scans that lack some, for a job that needs them, unless it may not.

    A scan that fails here fails again, by name, when it is used.
    """
    lacking = [scan.id for scan in study.scans(scan_ids) if not scan.info.landmarked]
    if lacking and not (study.project.read_only or study.blind):
        detect(study, lacking, labels=MANUAL, missing_only=True, progress=progress)
