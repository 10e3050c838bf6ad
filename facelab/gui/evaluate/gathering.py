"""From what is chosen in the window to the results on show. This runs on a worker thread."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.pair_files import PairTable
from facelab.core.evaluation.protocols import Protocol
from facelab.core.evaluation.results import Evaluation, Experiment
from facelab.core.matching.methods import DEFAULT_METHOD, METHODS, make_method
from facelab.core.progress import Progress
from facelab.core.project.records import RunInfo
from facelab.core.study.study import Study
from facelab.core.workflows.recognition.evaluation import (
    evaluate_run,
    evaluate_scores,
    method_label,
    protocol_pairs,
    stored_run,
)


@dataclass(frozen=True)
class Request:
    """`ticks` holds the user's own choices, by label. Any other method is shown if it has a current run."""

    protocol: Protocol
    far: float
    ticks: Mapping[str, bool]
    files: tuple[PairTable, ...]


@dataclass(frozen=True)
class Entry:
    """A method with its settings, or, with no `method`, a score file."""

    label: str
    ticked: bool
    ready: bool
    method: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Gathered:
    entries: list[Entry]
    evaluations: list[Evaluation]
    problems: list[str]  # why a score file or the protocol cannot be used, then the evaluations' warnings

    @property
    def waiting(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.ticked and entry.method and not entry.ready]


def gather(study: Study, request: Request, progress: Progress) -> Gathered:
    """Reads stored runs and never matches."""
    protocol, pairs = protocol_pairs(study, request.protocol)
    methods: dict[str, tuple[str, Mapping[str, Any]]] = {name: (name, {}) for name in METHODS}
    ran = {method_label(run.method, run.settings): run for run in study.project.runs if _repeatable(run)}
    methods |= {label: (run.method, run.settings) for label, run in ran.items()}
    found = Gathered([], [], [])
    for label, (method, settings) in methods.items():
        progress("", 0, 0)
        wanted = request.ticks.get(label)
        run = stored_run(study, method, settings, protocol, pairs) if label in ran else None
        # A method that was matched once stays ticked when an edit outdates it, so that one click brings it back.
        ticked = (label in ran or (label == DEFAULT_METHOD and not ran)) if wanted is None else wanted
        found.entries.append(Entry(label, ticked, run is not None, method, settings))
        if run and ticked:
            found.evaluations.append(evaluate_run(study, run, protocol, pairs, request.far))
    for table in request.files:
        found.entries.append(Entry(table.name, ticked := request.ticks.get(table.name, True), ready=True))
        try:
            found.evaluations.extend(
                [evaluate_scores(study, table, protocol=protocol, far=request.far)] if ticked else []
            )
        except FaceLabError as error:
            found.problems.append(str(error))
    found.problems.extend(Experiment(found.evaluations).warnings)
    return found


def _repeatable(run: RunInfo) -> bool:
    """Not a plug-in's, nor made with a setting that its method no longer has."""
    return run.method in METHODS and run.settings.keys() <= make_method(run.method).settings.keys()
