"""Several methods and score files side by side, on the same pairs."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from facelab.core.errors import FaceLabError
from facelab.core.evaluation import breakdowns
from facelab.core.evaluation.metrics import STANDARD_FAR
from facelab.core.evaluation.protocols import AUTO, Protocol
from facelab.core.evaluation.results import Degraded, Evaluation, Experiment
from facelab.core.matching.methods import MethodSpec, make_method, method_name
from facelab.core.matching.protocol import Method
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.study.study import Study
from facelab.core.workflows.recognition.evaluation import (
    evaluate,
    evaluate_scores,
    method_label,
    protocol_pairs,
    with_measured,
)
from facelab.core.workflows.recognition.reports import export_results, write_report

_WITH_SETTINGS = re.compile(r"(.*?)\s*\(([^()]*=[^()]*)\)\s*")


def run_experiment(
    study: Study,
    methods: Sequence[Method],
    *,
    other: Sequence[AnyPath] = (),
    polarity: Sequence[str] = (),
    protocol: Protocol | str = AUTO,
    far: float = STANDARD_FAR,
    probe_landmarks: bool = False,
    by: Sequence[str] = (),
    degradations: Sequence[str] | None = (),
    probes_per_subject: int | None = None,
    report: AnyPath | None = None,
    export: AnyPath | None = None,
    progress: Progress = silent,
) -> Experiment:
    """Evaluates the methods and the `other` programs' score files, and writes what is asked for.

    `polarity` is one word for all the files or one for each. `degradations=None` takes the paper's. Unless `by` names
    some break-downs, the report and the export have all that tell the probes apart. Mistakes are refused first.
    """
    if len(polarity) not in (0, 1, len(other)) or (polarity and not other):
        raise FaceLabError("A polarity is for other programs' score files: give one for all of them, or one for each.")
    if degrades := degradations is None or bool(degradations):
        from facelab.core.workflows.recognition import degradation  # the simulator is slow to import

        degradations = degradation.TABLE_3 if degradations is None else degradations
        degradations = [degradation.checked_degradation(name) for name in degradations]
        if not methods:
            raise FaceLabError("A degradation study matches the probes anew, so it needs a method, not a score file.")
    study.outputs.spare(*other)
    study.outputs.check_all([report])
    for name in by:
        breakdowns.groups(protocol_pairs(study, protocol)[1].probes, name)
    polarities = polarity if len(polarity) > 1 else [polarity[0] if polarity else ""] * len(other)
    theirs = [
        evaluate_scores(study, file, polarity=word, protocol=protocol, far=far)
        for file, word in zip(other, polarities, strict=True)
    ]
    asked: dict[str, Any] = {"protocol": protocol, "far": far, "probe_landmarks": probe_landmarks, "progress": progress}
    ours = [evaluate(study, method, **asked) for method in methods]
    degraded = []
    if degrades and degradations:
        degraded = degradation.degradation_study(
            study, methods, degradations, probes_per_subject=probes_per_subject, **asked
        )
    shown = experiment(study, [*ours, *theirs], by=by, degraded=degraded, progress=progress)
    if report or export:
        whole = shown if by else experiment(study, shown.evaluations, degraded=degraded, progress=progress)
        if report:
            write_report(study, whole, report, progress=progress)
        if export:
            export_results(study, whole, export, progress=progress)
    return shown


def experiment(
    study: Study,
    evaluations: Sequence[Evaluation],
    *,
    by: Sequence[str] | None = None,
    degraded: Sequence[Degraded] = (),
    progress: Progress = silent,
) -> Experiment:
    """Evaluations of one protocol, side by side. Without `by`, they are broken down by all that tells probes apart."""
    if not evaluations or not all(map(evaluations[0].has_pairs_of, evaluations)):
        raise FaceLabError("An experiment needs one or more evaluations, all of the same probes and gallery.")
    evaluations = with_measured(study, evaluations, breakdowns.MEASURED if by is None else by, progress)
    by = breakdowns.telling(evaluations[0].pairs.probes) if by is None else by
    steps = [(each, name) for each in evaluations for name in by]
    for done, (each, name) in enumerate(steps):
        progress("Breaking down", done, len(steps))
        each.breakdown(name)
    return Experiment(evaluations, by, degraded)


def variants(methods: Sequence[MethodSpec], settings: Mapping[str, Sequence[Any]] | None = None) -> list[Method]:
    """The methods to compare, one for each row of the results.

    A name may carry settings of its own, as results show them: "lu-jain (modes=2, rounds=4)". Each of `settings` goes
    to the other methods that have it, and each combination of their values makes a row. A method that is named more
    often than that gives rows also gets one at its defaults.
    """
    settings = {name.replace("-", "_"): values for name, values in (settings or {}).items()}
    distinct = [method for place, method in enumerate(methods) if method not in methods[:place]]
    own = [_WITH_SETTINGS.fullmatch(method) if isinstance(method, str) else None for method in distinct]
    made = [
        make_method(found[1], {name.strip(): value for name, value in re.findall(r"([^=,]+)=([^,]*)", found[2])})
        if found
        else make_method(method)
        for method, found in zip(distinct, own, strict=True)
    ]
    if settings and all(own):
        raise FaceLabError(f"No method is left to take the setting '{next(iter(settings))}'.")
    known = {name for method, found in zip(made, own, strict=True) if not found for name in method.settings}
    rows: dict[str, Method] = {}
    for named, method, found in zip(distinct, made, own, strict=True):
        # An unknown setting goes to every method, so that it is refused by name.
        taken = {} if found else {k: v for k, v in settings.items() if k in method.settings or k not in known}
        tuned = [make_method(method, dict(zip(taken, values, strict=True))) for values in product(*taken.values())]
        for each in [method] * (methods.count(named) > len(tuned)) + tuned:
            label = method_label(method_name(each), each.settings)
            if type(rows.setdefault(label, each)) is not type(each):
                raise FaceLabError(f"Two of the methods are both called {label}. Rename one of the classes.")
    if len(rows) < len(methods):
        raise FaceLabError(
            'A method is named twice with the same settings. Give one of them others, as in "lu-jain (modes=2)".'
        )
    return list(rows.values())
