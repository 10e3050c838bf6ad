"""Evaluating methods, comparing them, and measuring their thresholds. A `method` is as in `match`."""

from collections.abc import Mapping, Sequence
from typing import Any

from facelab.api.arguments import AnyProject, Names, Paths, opened, several
from facelab.core.evaluation.metrics import STANDARD_FAR
from facelab.core.evaluation.protocols import AUTO, Protocol
from facelab.core.evaluation.results import Evaluation, Experiment
from facelab.core.matching.methods import DEFAULT_METHOD, MethodSpec, make_method
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.workflows.recognition import experiments, thresholds
from facelab.core.workflows.recognition.thresholds import MeasuredThreshold


def evaluate(
    project: AnyProject,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    protocol: Protocol | str = AUTO,
    far: float = STANDARD_FAR,
    probe_landmarks: bool = False,
    report: AnyPath | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Measures a method's rank-1, verification and equal error rates. Matches if no current run is stored.

    Args:
        protocol: "roles", "first-neutral", "all-against-all", "open-set", or a `facelab.Protocol`. By default it is
            "roles", or "first-neutral" if no scan has the role gallery.
        far: The false accept rate to verify at.
        probe_landmarks: Whether landmarks that people gave the probes are used. A real probe comes with none.
        report: An HTML file to write.

    Returns:
        The evaluation: `as_dict()`, `misses()`, `breakdown(by)`, and `against(other)` for the paired test.
        To break it down by yaw, quality or cover, which are measured on the scans, use `experiment`.
    """
    methods = [make_method(method, settings)]
    return experiment(
        project, methods, protocol=protocol, far=far, probe_landmarks=probe_landmarks, report=report, progress=progress
    ).evaluations[0]


def experiment(
    project: AnyProject,
    methods: MethodSpec | Sequence[MethodSpec] = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    other: Paths = (),
    polarity: Names = None,
    protocol: Protocol | str = AUTO,
    far: float = STANDARD_FAR,
    probe_landmarks: bool = False,
    by: Names = None,
    degradations: Names = None,
    degrade_probes: int | None = None,
    report: AnyPath | None = None,
    export: AnyPath | None = None,
    progress: Progress = silent,
) -> Experiment:
    """All that `facelab evaluate` does: several methods on the same pairs, each tested against the first.

    Args:
        methods: A name may carry its own settings, as in "lu-jain (modes=2)".
        settings: For the other methods that have them. A list of values gives a result for each.
        other: CSV files of other programs' scores.
        polarity: "distance" or "similarity", for all those files or for each, if they do not say which they hold.
        by: What to group the probes by: "expression", "yaw", "quality", "cover", an attribute, and others.
        degradations: Such as "noise-0.4", "depth-camera", "cover-hand" or "half-face".
        degrade_probes: Degrade only so many probes of each subject.
        report, export: An HTML file, and a folder for plots and CSV files, to write.

    Returns:
        The `evaluations`, their `degraded` results and `warnings`; `as_dict()` is what `--json` prints.
    """
    values = {name: value if isinstance(value, list | tuple) else [value] for name, value in (settings or {}).items()}
    made = experiments.variants(methods if isinstance(methods, list | tuple) else [methods], values)  # type: ignore[list-item]
    with opened(project, write=None) as study:
        return experiments.run_experiment(
            study,
            made,
            other=several(other),
            polarity=several(polarity),
            protocol=protocol,
            far=far,
            probe_landmarks=probe_landmarks,
            by=several(by),
            degradations=several(degradations) or (None if degrade_probes else ()),
            probes_per_subject=degrade_probes,
            report=report,
            export=export,
            progress=progress,
        )


def measure_threshold(
    project: AnyProject,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    protocol: Protocol | str = "roles",
    progress: Progress = silent,
) -> MeasuredThreshold:
    """Measures a method's threshold on the project's own scans, and keeps it for `identify`, `verify` and the window.

    It serves every false accept rate, but only these settings of the method.

    Returns:
        What was kept: `as_dict(far)` gives the threshold of one pair, and the share of genuine pairs within it.
    """
    with opened(project, write=True) as study:
        return thresholds.measure_threshold(study, make_method(method, settings), protocol, progress)


def forget_threshold(
    project: AnyProject, method: MethodSpec = DEFAULT_METHOD, *, settings: Mapping[str, Any] | None = None
) -> None:
    """Removes a measured threshold, so that the method's own calibration holds again, if it has one."""
    with opened(project, write=True) as study:
        thresholds.forget_threshold(study, make_method(method, settings))
