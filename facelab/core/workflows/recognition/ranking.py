"""One probe's candidates, from a stored run or from a search of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from facelab.core.errors import FaceLabError
from facelab.core.matching.methods import METHODS
from facelab.core.matching.overlay import Overlay
from facelab.core.matching.protocol import Method
from facelab.core.progress import Progress
from facelab.core.project.records import NEUTRAL
from facelab.core.study.study import Study
from facelab.core.workflows.recognition import identification, matching
from facelab.core.workflows.recognition.evaluation import method_label
from facelab.core.workflows.recognition.frames import Files
from facelab.core.workflows.recognition.gallery import Candidate
from facelab.core.workflows.recognition.overlays import MeasuredOverlay
from facelab.core.workflows.recognition.thresholds import MeasuredThreshold, measured_threshold
from facelab.core.workflows.recognition.verdicts import Decision

LISTED = 25


@dataclass(frozen=True, eq=False)
class Ranking:
    """`candidates` are by rank from 1: the best `LISTED`, and the probe's own subject however far down it is.

    `overlay` gives that with a gallery scan, which takes time unless it was asked for lately. `not_neutral` holds
    the expressions of the listed gallery scans that have one, by id.
    """

    candidates: Mapping[int, Candidate]
    own_rank: int | None
    threshold: float | None
    decision: Decision
    unit: str
    origin: str
    outdated: bool
    thumbnails: Mapping[int, bytes]  # by scan id
    overlay: Callable[[int], MeasuredOverlay]
    not_neutral: Mapping[int, str]
    measured: MeasuredThreshold | None  # the threshold kept in the project, if there is one
    failures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # on frames that were left out, and on covered gallery scans

    def distance_text(self, distance: float) -> str:
        return f"{distance:z.3f} {self.unit}".strip()


def stored_ranking(study: Study, run_id: int, probe_id: int, wanted_id: int | None, far: float) -> Ranking:
    """The subject of the gallery scan `wanted_id` is listed too."""
    run = study.project.run(run_id)
    everyone = matching.candidates(study, run, probe_id)
    if not everyone:
        raise FaceLabError(run.info.failures.get(str(probe_id), matching.NOTHING_IN_COMMON))
    threshold = identification.acceptance_threshold(study, run, far, probe_id)
    return _ranking(
        study,
        everyone,
        study.project.info(probe_id).subject,
        wanted_id,
        partial(matching.overlay, study, run, probe_id),
        threshold=threshold,
        decision=identification.stored_decision(study, run, probe_id, threshold),
        measured=measured_threshold(study, matching.run_method(run.info)) if run.info.method in METHODS else None,
        unit=run.info.notes.get("unit", ""),
        origin=f"Run {run_id}: {method_label(run.info.method, run.info.settings)}",
        outdated=not matching.is_current(study, run.info),
    )


def searched_ranking(study: Study, probe: int | Files, method: Method, far: float, progress: Progress) -> Ranking:
    found = identification.identify(study, probe, method, top=LISTED, false_accept_rate=far, progress=progress)
    return _ranking(
        study,
        found.candidates,
        study.project.info(probe).subject if isinstance(probe, int) else "",
        None,
        partial(identification.explain, study, found),
        threshold=found.threshold,
        decision=found.decision,
        measured=(measured := measured_threshold(study, method)),
        unit=method.unit,
        origin="A single search, not stored",
        outdated=False,
        failures=found.failures,
        notes=tuple(note for note in found.notes if note != str(measured)),
    )


def _ranking(
    study: Study,
    everyone: list[Candidate],
    subject: str,
    wanted_id: int | None,
    overlay: Callable[[int], Overlay],
    **facts: Any,
) -> Ranking:
    ranked = dict(enumerate(everyone, start=1))
    own_rank = next((rank for rank, each in ranked.items() if subject and each.subject == subject), None)
    listed = {
        rank: each for rank, each in ranked.items() if rank <= LISTED or rank == own_rank or each.scan_id == wanted_id
    }
    thumbnails = {each.scan_id: study.scan(each.scan_id).aside().thumbnail for each in listed.values()}
    scans = (study.project.info(each.scan_id) for each in listed.values())
    not_neutral = {scan.id: scan.expression for scan in scans if scan.expression not in ("", NEUTRAL)}
    shown = lru_cache(maxsize=3)(lambda gallery_id: MeasuredOverlay(overlay(gallery_id)))
    return Ranking(listed, own_rank, thumbnails=thumbnails, overlay=shown, not_neutral=not_neutral, **facts)
