"""Thresholds measured on a project's own scans, which take the place of a method's calibration."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from facelab.core.digest import digest
from facelab.core.errors import FaceLabError
from facelab.core.evaluation.metrics import check_far
from facelab.core.evaluation.protocols import Protocol
from facelab.core.evaluation.results import Evaluation
from facelab.core.evaluation.thresholds import ScoreSample
from facelab.core.matching.methods import METHODS, method_name
from facelab.core.matching.protocol import Method
from facelab.core.progress import Progress, silent
from facelab.core.project.records import Role
from facelab.core.study.cache import code_version
from facelab.core.study.study import Study
from facelab.core.workflows.recognition.evaluation import evaluate
from facelab.core.workflows.recognition.gallery import controls_for

THRESHOLDS = "thresholds"
"""The project's setting that holds them."""


@dataclass(frozen=True, slots=True)
class MeasuredThreshold:
    """A method's scores on the project's scans, from which the threshold for any false-accept rate is read.

    It is not `current`, and is not used, once the scale of the scores may have changed.
    """

    method: str
    made: str
    sample: ScoreSample
    current: bool = True

    def __str__(self) -> str:
        if not self.current:
            return (
                f"The threshold that was measured for {self.method} on {self.made} is not used: FaceLab, the method "
                "or the scans that it learns from have changed since. Measure it again."
            )
        pairs = f"{self.sample.impostor_pairs:,} pairs of different people"
        return f"The threshold was measured on this project's scans on {self.made} ({pairs})."

    def summary(self, far: float) -> str:
        """The threshold of one pair at that false-accept rate, and what it rests on, in words."""
        sample = self.sample
        beyond = "" if sample.reaches(far) else " That is too few pairs to show this rate, so it is extrapolated."
        return (
            f"{self.method}: {sample.threshold(far):.4g} at {100 * far:g}% false accepts, which accepts "
            f"{sample.accepted(far):.1%} of {sample.genuine_pairs:,} genuine pairs. {self}{beyond}"
        )

    def as_dict(self, far: float) -> dict[str, Any]:
        """For JSON: the threshold of one pair at that false-accept rate, and what it rests on."""
        check_far(far)
        return {
            "method": self.method,
            "far": far,
            "threshold": self.sample.threshold(far),
            "extrapolated": not self.sample.reaches(far),
            "genuine_accepted": self.sample.accepted(far),
            "genuine_pairs": self.sample.genuine_pairs,
            "impostor_pairs": self.sample.impostor_pairs,
            "made": self.made,
            "current": self.current,
        }


def threshold(study: Study, method: Method, far: float, others: Sequence[float] = ()) -> float | None:
    """As `Method.threshold`, but from the project's own scans if it was measured on them."""
    if (measured := measured_threshold(study, method)) and measured.current:
        return measured.sample.threshold(far)
    return method.threshold(far, others)


def measured_threshold(study: Study, method: Method) -> MeasuredThreshold | None:
    """The one kept for the method with these very settings."""
    if (kept := _kept(study).get(_name(method))) is None:
        return None
    current = kept["key"] == _scale_key(study, method)
    return MeasuredThreshold(kept["method"], kept["made"], ScoreSample(**kept["sample"]), current)


def measure_threshold(
    study: Study, method: Method, protocol: Protocol | str = "roles", progress: Progress = silent
) -> MeasuredThreshold:
    """Evaluates the method as real probes would come, with no landmarks, and keeps its threshold."""
    return keep_threshold(study, method, evaluate(study, method, protocol=protocol, progress=progress))


def keep_threshold(study: Study, method: Method, evaluation: Evaluation) -> MeasuredThreshold:
    """Stores the threshold that the method's evaluation gives, in place of any earlier one."""
    if evaluation.origin.basis.probes_with_given_landmarks:
        raise FaceLabError("A threshold must be measured without the probes' given landmarks: a real probe has none.")
    if method.normalised and {scan.id for scan in evaluation.pairs.gallery} != set(study.in_role(Role.GALLERY)):
        raise FaceLabError(
            f"The scores of {evaluation.name} depend on who is in the gallery, so its threshold must be measured "
            "against the scans that have the role gallery. Use the protocol roles."
        )
    if method.normalised:
        evaluation = _of_strangers(evaluation)
    measured = MeasuredThreshold(evaluation.name, date.today().isoformat(), ScoreSample.of(evaluation.trials))
    kept = {"method": measured.method, "made": measured.made, "sample": asdict(measured.sample)}
    study.project.save_setting(THRESHOLDS, _kept(study) | {_name(method): kept | {"key": _scale_key(study, method)}})
    return measured


def forget_threshold(study: Study, method: Method) -> None:
    """Goes back to the method's own calibration, if it has one."""
    kept = _kept(study)
    if kept.pop(_name(method), None) is None:
        raise FaceLabError(f"The project holds no threshold for {method_name(method)} with these settings.")
    study.project.save_setting(THRESHOLDS, kept)


def _of_strangers(evaluation: Evaluation) -> Evaluation:
    """With only strangers' probes as impostors: an enrolled person's own scan pushes all the others away."""
    trials = evaluation.trials
    if trials.mated.all():
        raise FaceLabError(
            f"The scores of {evaluation.name} depend on who is in the gallery, so its threshold needs probes of people "
            "who are not in it. Add some."
        )
    return replace(evaluation, trials=replace(trials, impostors=trials.impostors[~trials.mated]))


def _kept(study: Study) -> dict[str, Any]:
    return dict(study.project.setting(THRESHOLDS) or {})


def _name(method: Method) -> str:
    return digest(method_name(method), method.settings)


def _scale_key(study: Study, method: Method) -> str:
    """Changes when the same two scans could get another score."""
    controls = controls_for(study, method, silent)
    gallery = [study.scan(each).face_key() for each in study.in_role(Role.GALLERY)] if method.normalised else None
    source = b""
    if method_name(method) not in METHODS:
        with suppress(OSError):  # a class typed at a prompt has no file
            source = Path(inspect.getfile(method.compare)).read_bytes()
    return digest(code_version(), controls and controls.key, gallery, source)
