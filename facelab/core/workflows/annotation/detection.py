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
from facelab.core.workflows.batch import Batch

_SCANS_PER_SAVE = 50


def proposals(study: Study, scan_id: int, known: LandmarkSet) -> dict[str, Landmark]:
    """The landmarks that are not settled in `known`, as `detect` would propose them. Changes nothing."""
    return study.scan(scan_id).detected(known)


def detect(
    study: Study, scan_ids: Iterable[int] | None = None, *, missing_only: bool = False, progress: Progress = silent
) -> Batch:
    """Proposes and stores every landmark that no person or import has settled, on some scans or on all.

    With `missing_only`, earlier proposals stay too. Scans with nothing to propose are not counted as done. What was
    finished before a cancel is kept. On all scans, it also prepares the probes for the default method.
    """
    project = study.project
    if study.blind:
        raise ProjectError(
            f"{project.path.name} is in blind mode, which keeps proposals from its observers. "
            "Turn that off under Observers, or with `facelab observers --no-blind`."
        )
    method = make_method(DEFAULT_METHOD) if scan_ids is None and study.in_role(Role.PROBE) else None

    def is_wanting(info: ScanInfo) -> bool:
        return not {*info.settled, *(info.proposed if missing_only else ())}.issuperset(MANUAL)

    def work(info: ScanInfo) -> dict[str, Landmark] | FaceLabError:
        try:
            known = project.landmarks(info.id, info.observer, info.sitting)
            found = proposals(study, info.id, known) if is_wanting(info) else {}
        except FaceLabError as error:
            return error
        if method and info.role == Role.PROBE:
            with suppress(FaceLabError):  # it fails again, by name, when it is matched
                study.scan(info.id).prepared(method, keep=True)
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
                changes = {label: point for label, point in found.items() if label not in staying}
                project.save_landmarks(info.id, current.updated(changes), use=False)
                batch.done.append(info.id)

    scans = [
        scan.info
        for scan in study.scans(scan_ids)
        if is_wanting(scan.info) or (method and scan.info.role == Role.PROBE)
    ]
    batch = Batch()
    unsaved: list[tuple[ScanInfo, dict[str, Landmark]]] = []
    try:
        for info, found in zip(scans, parallel_map(work, scans, progress, "Detecting landmarks"), strict=True):
            if isinstance(found, FaceLabError):
                batch.failures.append(f"{info.name}: {found}")
            elif found:
                unsaved.append((info, found))
            if len(unsaved) >= _SCANS_PER_SAVE:
                save()
    finally:
        if unsaved:
            save()
    return batch


def detect_missing(study: Study, scan_ids: Iterable[int], progress: Progress) -> None:
    """Stores the 20 landmarks on the scans that lack some, for a job that needs them, unless it may not.

    A scan that fails here fails again, by name, when it is used.
    """
    lacking = [scan.id for scan in study.scans(scan_ids) if not scan.info.landmarked]
    if lacking and not (study.project.read_only or study.blind):
        detect(study, lacking, missing_only=True, progress=progress)
