"""Proposing landmarks for the scans of a project."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.matching.methods import DEFAULT_METHOD, make_method
from facelab.core.progress import Progress, Result, parallel_map, silent
from facelab.core.project.records import Role, ScanInfo
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.proposals import Proposer, proposed_labels
from facelab.core.workflows.batch import Batch
from facelab.core.workflows.enrolment import enrol

_SCANS_PER_SAVE = 50
_SCANS_AHEAD, _MOST_TRIANGLES_AHEAD = 20, 150_000  # that are read before their turn, and the most that each may have
_STAGE = "Detecting landmarks"

_Outcome = tuple[dict[str, Landmark], str] | FaceLabError | None  # what a `Proposer` gave, if it was asked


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
    if study.blind:
        raise ProjectError(
            f"{study.project.path.name} is in blind mode, which keeps proposals from its observers. "
            "Turn that off under Observers, or with `facelab observers --no-blind`."
        )
    method = make_method(DEFAULT_METHOD) if scan_ids is None and study.in_role(Role.PROBE) else None

    def prepare(scan: Scan) -> None:
        if method and scan.info.role == Role.PROBE and (scan.info.has_face or scan.info.landmarked):
            with suppress(FaceLabError):  # it fails again, by name, when it is matched
                scan.prepared(method, keep=True)

    scans = study.scans(scan_ids)
    detection = _Detection(study, scans, proposed_labels(study) if labels is None else labels, missing_only, progress)
    scans = [scan for scan in scans if scan.id in detection.lacking or (method and scan.info.role == Role.PROBE)]
    for _ in detection.along_with(prepare, scans, progress, _STAGE):
        pass
    if method and (gallery := study.in_role(Role.GALLERY)):
        with suppress(FaceLabError):
            enrol(study, method, gallery, None, progress)
    return detection.batch


def detect_missing(study: Study, scan_ids: Iterable[int], progress: Progress) -> None:
    """Stores the 20 landmarks on the scans that lack some, for a job that needs them, unless it may not.

    A scan that fails here fails again, by name, when it is used.
    """
    lacking = [scan.id for scan in study.scans(scan_ids) if not scan.info.landmarked]
    if lacking and _may_store(study):
        detect(study, lacking, labels=MANUAL, missing_only=True, progress=progress)


def map_detecting(
    study: Study, work: Callable[[Scan], Result], scans: Sequence[Scan], progress: Progress, stage: str
) -> Iterator[Result]:
    """`work` on each scan, as by `parallel_map`, and `detect_missing` while each is in memory."""
    detection = _Detection(study, scans if _may_store(study) else [], MANUAL, True, progress)
    return detection.along_with(work, scans, progress, stage)


def _may_store(study: Study) -> bool:
    return not (study.project.read_only or study.blind)


class _Detection:
    """One run of `detect`. `lacking` are, by id, the scans with points to propose, as they were at its start."""

    def __init__(
        self, study: Study, scans: Sequence[Scan], labels: Iterable[str], missing_only: bool, progress: Progress
    ) -> None:
        self._project, self._labels, self._missing_only = study.project, tuple(labels), missing_only
        self.lacking = {scan.id: scan.info for scan in scans if self._wanted(scan.info)}
        raters = sorted({(info.observer, info.sitting) for info in self.lacking.values()})
        self._proposers = {rater: Proposer(study, self._labels, *rater, progress) for rater in raters}
        self._unsaved: list[tuple[ScanInfo, dict[str, Landmark]]] = []
        self.batch = Batch()
        if unknown := ", ".join(dict.fromkeys(label for each in self._proposers.values() for label in each.unknown)):
            self.batch.notes.append(f"Place these on one scan, and they will be proposed on the others: {unknown}.")

    def along_with(
        self, work: Callable[[Scan], Result], scans: Sequence[Scan], progress: Progress, stage: str
    ) -> Iterator[Result]:
        """`work` on each scan. Those among them that are `lacking` get their points, a few at a time."""

        def load(scan: Scan) -> Scan:
            """Here and not in the batch, whose threads would otherwise wait for the project during each save."""
            scan = scan.aside()
            if ahead and scan.id in self.lacking:
                with suppress(FaceLabError):  # it fails again, by name, when it is used
                    _ = scan.mesh, scan.found_face
            return scan

        largest = max((info.triangles for info in self.lacking.values()), default=0)
        ahead = _SCANS_AHEAD if largest < _MOST_TRIANGLES_AHEAD else 0
        outcomes = parallel_map(lambda scan: (self._propose(scan), work(scan)), scans, progress, stage, ahead, load)
        try:
            for scan, (outcome, result) in zip(scans, outcomes, strict=True):
                if outcome:
                    self._keep(self.lacking[scan.id], outcome)
                yield result
        finally:
            if self._unsaved:
                self._save()

    def _wanted(self, info: ScanInfo) -> set[str]:
        return set(self._labels).difference(info.settled, info.proposed if self._missing_only else ())

    def _propose(self, scan: Scan) -> _Outcome:
        if not (info := self.lacking.get(scan.id)):
            return None
        rater = info.observer, info.sitting
        try:
            return self._proposers[rater](
                scan, self._project.landmarks(scan.id, *rater) if info.settled else LandmarkSet()
            )
        except FaceLabError as error:
            return error

    def _keep(self, info: ScanInfo, outcome: tuple[dict[str, Landmark], str] | FaceLabError) -> None:
        if isinstance(outcome, FaceLabError):
            self.batch.failures.append(f"{info.name}: {outcome}")
        elif not self._wanted(info).isdisjoint(outcome[0]):
            self._unsaved.append((info, outcome[0]))
            self.batch.notes.extend([f"{info.name}: {outcome[1]}"] * bool(outcome[1]))
        if len(self._unsaved) >= _SCANS_PER_SAVE:
            self._save()

    def _save(self) -> None:
        project = self._project
        with project.transaction():
            while self._unsaved:
                info, found = self._unsaved.pop(0)
                if info.id not in project or project.info(info.id).surface_key != info.surface_key:
                    continue
                # Read again: a person may have placed points meanwhile, and theirs win.
                current = project.landmarks(info.id, info.observer, info.sitting)
                staying = (current if self._missing_only else current.settled()).points
                changes = {label: found.get(label) for label in self._labels if label not in staying}
                project.save_landmarks(info.id, current.updated(changes), use=False)
                self.batch.done.append(info.id)
