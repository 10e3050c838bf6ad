"""Proposing landmarks for the scans of a project."""

from collections.abc import Iterable

from facelab.core.detection.propose import propose_landmarks
from facelab.core.errors import FaceLabError
from facelab.core.jobs.probes import prepare_probes
from facelab.core.jobs.scans import Batch
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Project

_SCANS_PER_SAVE = 50


def proposals(project: Project, scan_id: int, known: LandmarkSet) -> dict[str, Landmark]:
    """The manual landmarks that are not settled in `known`. Stores nothing."""
    return propose_landmarks(project.mesh(scan_id), project.info(scan_id).frame, known)


def detect(
    project: Project, scan_ids: Iterable[int] | None = None, *, missing_only: bool = False, progress: Progress = silent
) -> Batch:
    """Proposes and stores every manual landmark that no person or import has settled, on some scans or on all.

    With `missing_only`, earlier proposals stay too. Scans with nothing to propose are not counted as done. What was
    finished before a cancel is kept. On all scans, it goes on to prepare the probes for matching.
    """

    def kept(scan: ScanInfo) -> set[str]:
        return {*scan.settled, *(scan.proposed if missing_only else ())}

    def work(scan: ScanInfo) -> dict[str, Landmark] | FaceLabError:
        try:
            return proposals(project, scan.id, project.landmarks(scan.id, scan.observer, scan.sitting))
        except FaceLabError as error:
            return error

    def save() -> None:
        with project.transaction():
            while unsaved:
                scan, found = unsaved.pop(0)
                if scan.id not in project or project.info(scan.id).mm_per_unit != scan.mm_per_unit:
                    continue
                # Read again: a person may have placed points meanwhile, and theirs win.
                current = project.landmarks(scan.id, scan.observer, scan.sitting)
                staying = (current if missing_only else current.settled()).points
                changes = {label: point for label, point in found.items() if label not in staying}
                project.save_landmarks(scan.id, current.updated(changes), use=False)
                batch.done.append(scan.id)

    scans = project.scans if scan_ids is None else [project.info(scan_id) for scan_id in dict.fromkeys(scan_ids)]
    scans = [scan for scan in scans if not kept(scan).issuperset(MANUAL)]
    batch = Batch()
    unsaved: list[tuple[ScanInfo, dict[str, Landmark]]] = []
    try:
        for scan, found in zip(scans, parallel_map(work, scans, progress, "Detecting landmarks"), strict=True):
            if isinstance(found, FaceLabError):
                batch.failures.append(f"{scan.name}: {found}")
            else:
                unsaved.append((scan, found))
            if len(unsaved) >= _SCANS_PER_SAVE:
                save()
    finally:
        if unsaved:
            save()
    if scan_ids is None:
        prepare_probes(project, progress)
    return batch
