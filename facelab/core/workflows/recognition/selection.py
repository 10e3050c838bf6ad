"""Which methods and score files can be shown under a protocol, and their results from stored runs alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.metrics import STANDARD_FAR
from facelab.core.evaluation.pair_files import PairTable
from facelab.core.evaluation.protocols import Protocol
from facelab.core.evaluation.results import Evaluation, Experiment
from facelab.core.evaluation.scores import Pairs
from facelab.core.matching.methods import DEFAULT_METHOD, METHODS, MethodSpec, make_method, method_name
from facelab.core.matching.protocol import Method
from facelab.core.progress import Progress, silent
from facelab.core.project.records import Run, RunInfo
from facelab.core.study.study import Study
from facelab.core.workflows.recognition.evaluation import (
    evaluate,
    evaluate_run,
    evaluate_scores,
    method_label,
    protocol_pairs,
    stored_run,
)
from facelab.core.workflows.recognition.matching import is_current

_NOT_LOADED = "These are the scores of stored run {}. The plug-in is not loaded, and its code may have changed since."


@dataclass(frozen=True)
class Entry:
    """A method with its settings. Without a `method` it cannot be matched: a score file, or a plug-in's stored run.

    A plug-in's runs count from the id `first_run` on, since earlier ones may be of other code.
    """

    label: str
    about: str
    method: MethodSpec | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    first_run: int = 0
    ticked: bool = False
    ready: bool = False

    @classmethod
    def of(cls, study: Study, method: Method) -> "Entry":
        """For a method that the user has just set or loaded."""
        name, first_run = method_name(method), max((run.id + 1 for run in study.project.runs), default=0)
        return cls(method_label(name, method.settings), _about(name), method, first_run=first_run, ticked=True)

    def make(self) -> Method:
        assert self.method is not None
        return make_method(self.method, self.settings)


@dataclass(frozen=True)
class Request:
    """`ticks` holds the user's own choices, by label. Any other method is shown if it was `added` or has been run."""

    protocol: Protocol = field(default_factory=Protocol)
    far: float = STANDARD_FAR
    probe_landmarks: bool = False
    ticks: Mapping[str, bool] = field(default_factory=dict)
    added: Sequence[Entry] = ()
    files: Sequence[PairTable] = ()


@dataclass(frozen=True)
class Selection:
    entries: list[Entry] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why a score file cannot be used, then the warnings

    @property
    def matchable(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.ticked and entry.method]

    @property
    def waiting(self) -> list[Entry]:
        return [entry for entry in self.matchable if not entry.ready]


def built_in_entries() -> list[Entry]:
    return [Entry(name, _about(name), name, ticked=name == DEFAULT_METHOD) for name in METHODS]


def select(study: Study, request: Request, progress: Progress = silent) -> Selection:
    """Every method and file that can be ticked, and the results of the ticked ones. Never matches."""
    protocol, pairs = protocol_pairs(study, request.protocol)
    ran = {method_label(run.method, run.settings): run for run in study.project.runs if _has_its_settings(run)}
    entries = {entry.label: replace(entry, ticked=entry.ticked and not ran) for entry in built_in_entries()}
    for label, run in ran.items():
        # A method that was matched once stays ticked when an edit outdates it, so that one click brings it back.
        method = run.method if run.method in METHODS else None
        entries[label] = Entry(label, _about(run.method), method, run.settings, ticked=True)
    entries |= {entry.label: entry for entry in request.added}
    found = Selection()
    for label, entry in entries.items():
        progress("", 0, 0)
        stored = _run_of(study, entry, ran[label], request, pairs) if label in ran else None
        ticked = request.ticks.get(label, entry.ticked)
        if stored or entry.method:
            found.entries.append(replace(entry, ticked=ticked, ready=stored is not None))
        if stored and ticked:
            notes = () if entry.method else (_NOT_LOADED.format(stored.info.id),)
            found.evaluations.append(evaluate_run(study, stored, protocol, pairs, request.far, notes))
    for table in request.files:
        ticked = request.ticks.get(table.name, True)
        found.entries.append(Entry(table.name, "Another program's scores", ticked=ticked, ready=True))
        try:
            if ticked:
                found.evaluations.append(evaluate_scores(study, table, protocol=protocol, far=request.far))
        except FaceLabError as error:
            found.problems.append(str(error))
    found.problems.extend(Experiment(found.evaluations).warnings)
    return found


def match_waiting(study: Study, request: Request, selection: Selection, progress: Progress = silent) -> None:
    """Stores a run of each ticked method that has no current one."""
    for entry in selection.waiting:
        given = request.probe_landmarks
        evaluate(study, entry.make(), protocol=request.protocol, probe_landmarks=given, progress=progress)


def _run_of(study: Study, entry: Entry, newest: RunInfo, request: Request, pairs: Pairs) -> Run | None:
    """The stored run that gives the entry's results, if there is one."""
    if newest.method in METHODS:
        return stored_run(study, entry.make(), None, request.protocol, pairs, request.probe_landmarks)
    probes, gallery = {probe.id for probe in pairs.probes}, {scan.id for scan in pairs.gallery}
    any_given = any(study.project.info(probe).settled for probe in probes)
    for run in reversed(study.project.runs):
        same_method = (run.method, run.settings) == (newest.method, newest.settings) and run.id >= entry.first_run
        same_scans = probes.issubset(run.probes) and gallery == set(run.gallery)
        same_landmarks = not any_given or run.notes.get("probe_landmarks") == request.probe_landmarks
        if same_method and same_scans and same_landmarks and is_current(study, run):
            return study.project.run(run.id, fits=False)
    return None


def _about(name: str) -> str:
    return METHODS[name].summary if name in METHODS else "A method of your own"


def _has_its_settings(run: RunInfo) -> bool:
    """False if it was made with a setting that its method no longer has."""
    return run.method not in METHODS or run.settings.keys() <= make_method(run.method).settings.keys()
