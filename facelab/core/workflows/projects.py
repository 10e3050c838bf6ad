"""Jobs on a project as a whole: describing it, and erasing people from it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from facelab.core.progress import Progress, silent
from facelab.core.study.study import Study

IMPORTED_GROUP = "control group"
"""The name of the project's setting that holds an imported control group."""
KEPT_COMPARISONS = "comparisons"
"""And of the one that holds the comparisons that are kept."""


@dataclass(frozen=True)
class Erasure:
    """What erasing takes out of a project. `controls` are the people who leave the imported control group."""

    scan_ids: tuple[int, ...]
    runs: int
    controls: tuple[str, ...]


def info(study: Study, *, quality: bool = True, progress: Progress = silent) -> dict[str, Any]:
    """The project's scans and runs, as JSON can hold them. Their `quality` is measured once, and kept."""
    shown = ("name", "subject", "expression", "role", "vertices", "triangles", "units", "attributes")
    scans: list[dict[str, Any]] = [
        {name: getattr(scan, name) for name in shown}
        | {"face_found": scan.has_face, "landmarks": len(scan.settled), "unreviewed": len(scan.proposed)}
        | {"trimmed": bool(scan.trim_key)}
        for scan in study.project.scans
    ]
    if quality:
        from facelab.core.workflows.annotation.quality import measure_qualities  # slow to import

        for scan, figures in zip(scans, measure_qualities(study, progress=progress).values(), strict=True):
            scan["quality"] = figures and asdict(figures)
    runs = [
        {"id": run.id, "method": run.method, "settings": run.settings, "created": run.created}
        | {"probes": len(run.probes), "gallery": len(run.gallery)}
        for run in study.project.runs
    ]
    return {"scans": scans, "runs": runs}


def plan_erasure(study: Study, scan_ids: Iterable[int] = (), subjects: Iterable[str] = ()) -> Erasure:
    """What erasing some scans, and all of some subjects, would take. Someone whose last scan goes is erased whole."""
    project, subjects = study.project, set(subjects)
    in_group = {face["subject"] for face in (project.setting(IMPORTED_GROUP) or {"faces": []})["faces"]}
    with_scans = {scan.subject for scan in project.scans}
    ids = {*scan_ids, *study.select(subjects=subjects - (in_group - with_scans))}
    staying = {scan.subject for scan in project.scans if scan.id not in ids}
    leaving = {each.casefold() for each in subjects | (with_scans - staying)}
    controls = sorted(subject for subject in in_group if subject.casefold() in leaving)
    return Erasure(tuple(sorted(ids)), len(project.runs_with(ids)), tuple(controls))


def erase(study: Study, erasure: Erasure, progress: Progress = silent) -> None:
    """Writes the project anew without all that, for good. Every setting that can hold a person is cleaned here."""
    settings: dict[str, object] = {}
    if erasure.controls:
        group = study.project.setting(IMPORTED_GROUP)
        faces = [face for face in group["faces"] if face["subject"] not in erasure.controls]
        settings[IMPORTED_GROUP] = group | {"faces": faces} if faces else None
    if kept := study.project.setting(KEPT_COMPARISONS):
        settings[KEPT_COMPARISONS] = [
            each for each in kept if not {each["reference"], each["other"]} & {*erasure.scan_ids}
        ]
    study.cache.save()  # so that nothing that is waiting outlasts the erasure
    study.project.remove_scans(erasure.scan_ids, progress, settings=settings)
    study.cache.forget()
    study.history.clear()
