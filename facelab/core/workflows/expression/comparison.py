"""Synthesized expressions beside real ones: how far apart they are, and the weights that bring them closest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.expression.blend import Blend
from facelab.core.expression.detail import Detail
from facelab.core.expression.fitting import Alignment, ModelFitter, RealScan
from facelab.core.expression.group import ControlGroup, Motion
from facelab.core.formats.tables import write_table
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import NEUTRAL, ScanInfo
from facelab.core.study.study import Study
from facelab.core.workflows.expression.details import motion_details
from facelab.core.workflows.expression.model import DeformableModel, prepare_synthesis

ALL = "all"
COLUMNS = (
    "subject", "expression", "scan", "real_scan", "neutral_mm", "synthesized_mm", "fitted_mm",
    "synthesized_closer", "fitted_closer",
)  # fmt: skip
HEADINGS = ("Subject", "Expression", "Neutral, mm", "Synthesized, mm", "Closer", "Fitted, mm", "Closer")


class RealComparison:
    """A scan's model beside a real scan of the same subject. `neutral` is how the unmoved scan lies on that."""

    def __init__(self, study: Study, scan_id: int, model: DeformableModel, real: ScanInfo) -> None:
        self.model, self.real = model, real
        scan = study.scan(real.id)
        try:
            self._real = scan.held("real", lambda: RealScan(scan.locator, scan.completed_landmarks), real.key)
            self._fitter = ModelFitter(model.synthesizer, model.mixer, study.scan(scan_id).template)
            self.neutral = self.align(Blend(NEUTRAL))
        except FaceLabError as error:
            raise type(error)(f"{real.name}: {error}") from error

    def align(self, blend: Blend) -> Alignment:
        """The blend after the best rigid fit to the real scan."""
        return self._fitter.align(blend, self._real)

    def fit(self, expression: str) -> Alignment:
        """The blend of the expression's subjects and modes, the other expressions and the lids that lies closest."""
        return self._fitter.fit(expression, self._real)

    def distances(self, alignment: Alignment, vertices: np.ndarray) -> np.ndarray:
        """(n,) mm to the real scan: positive where that lies further out, NaN where it has no surface."""
        return self._real.distance_to(alignment.pose(vertices))

    def describe(self, alignment: Alignment) -> str:
        return (
            f"{alignment.error:.2f} mm from {self.real.name} on average; "
            f"the neutral scan is {self.neutral.error:.2f} mm from it."
        )


def real_scan(study: Study, scan_id: int, expression: str) -> ScanInfo | None:
    """Another scan of the same subject that really shows the expression, if there is one."""
    subject, wanted = study.project.info(scan_id).subject, expression.strip().casefold()
    theirs = [scan for scan in study.project.scans if subject and scan.subject == subject and scan.id != scan_id]
    return next((scan for scan in theirs if scan.expression.casefold() == wanted), None)


def fit_to_real(
    study: Study, scan_id: int, model: DeformableModel, expression: str
) -> tuple[RealComparison, Alignment]:
    """Fits a scan's model to its subject's real scan of the expression; an error if the project has none."""
    if (real := real_scan(study, scan_id, expression)) is None:
        raise ProjectError(
            f"There is nothing to fit to: the project has no other scan of {study.scan(scan_id).name}'s subject "
            f"labelled {expression}. Give both scans the same subject, and the real one that expression."
        )
    comparison = RealComparison(study, scan_id, model, real)
    return comparison, comparison.fit(expression)


@dataclass(frozen=True)
class TransferError:
    """Mean distances in mm from a subject's real expression: of their neutral scan, of the group's mean expression
    on it, and of the fitted model. In a summary, `subject` counts the pairs of scans and these are their means."""

    subject: str
    expression: str
    scan: str
    real_scan: str
    neutral_mm: float
    synthesized_mm: float
    fitted_mm: float

    @property
    def synthesized_closer(self) -> float:
        """The share of the neutral scan's distance that the transfer takes away."""
        return 1 - self.synthesized_mm / max(self.neutral_mm, 1e-9)

    @property
    def fitted_closer(self) -> float:
        return 1 - self.fitted_mm / max(self.neutral_mm, 1e-9)

    def record(self) -> dict[str, object]:
        values = {name: getattr(self, name) for name in COLUMNS}
        return {name: round(value, 4) if isinstance(value, float) else value for name, value in values.items()}

    def cells(self) -> list[str]:
        """As text under `HEADINGS`."""
        synthesized = f"{self.synthesized_mm:.2f}", f"{self.synthesized_closer:.0%}"
        fitted = f"{self.fitted_mm:.2f}", f"{self.fitted_closer:.0%}"
        return [self.subject, self.expression, f"{self.neutral_mm:.2f}", *synthesized, *fitted]


@dataclass(frozen=True)
class TransferErrors:
    """A row for each subject and expression. `failures` name the pairs that could not be measured, and why."""

    group: str
    rows: list[TransferError]
    failures: list[str] = field(default_factory=list)

    @property
    def summary(self) -> list[TransferError]:
        """The means for each expression, then for all."""
        parts = {row.expression: [each for each in self.rows if each.expression == row.expression] for row in self.rows}
        return [_mean(name, rows) for name, rows in [*parts.items(), (ALL, self.rows)] if rows]


def transfer_errors(study: Study, group: ControlGroup, progress: Progress = silent) -> TransferErrors:
    """Measures the transfer for every subject who has a neutral scan and one of the group's expressions.

    A subject who is in the control group is left out of it for their own rows.
    """
    neutrals: dict[str, ScanInfo] = {}
    for scan in study.project.scans:
        if scan.subject and scan.expression == NEUTRAL:
            neutrals.setdefault(scan.subject, scan)
    shown = {(scan.subject, scan.expression.casefold()) for scan in study.project.scans}
    scans = [
        each for each in neutrals.values() if any((each.subject, e.casefold()) in shown for e in group.expressions)
    ]
    if not scans:
        raise ProjectError(
            "No subject has both a scan labelled neutral and one with an expression of "
            f"{group.description}: {', '.join(group.expressions)}. Label the scans' subjects and expressions."
        )
    work = partial(_subject_errors, study, group, motion_details(study, group.motions, progress))
    parts = list(parallel_map(work, scans, progress, "Measuring the transfer"))
    rows, failures = [row for part in parts for row in part.rows], [each for part in parts for each in part.failures]
    return TransferErrors(group.description, rows, failures)


def write_transfer_errors(study: Study, errors: TransferErrors, path: AnyPath) -> None:
    with study.outputs.file(path) as target:
        write_table(target, COLUMNS, [list(row.record().values()) for row in errors.rows])


def _subject_errors(
    study: Study, group: ControlGroup, details: Mapping[Motion, Detail], neutral: ScanInfo
) -> TransferErrors:
    others = replace(group, motions=tuple(motion for motion in group.motions if motion.subject != neutral.subject))
    errors, scan = TransferErrors(group.description, []), study.scan(neutral.id)
    try:
        model = DeformableModel(prepare_synthesis(scan, scan.template, thinned=True), others, details.__getitem__)
    except FaceLabError as error:
        return replace(errors, failures=[f"{neutral.subject}: {error}"])
    for expression in group.expressions:
        if (real := real_scan(study, neutral.id, expression)) is None:
            continue
        try:
            if expression not in others.expressions:
                raise ProjectError(f"Nobody else in the control group shows {expression}.")
            comparison = RealComparison(study, neutral.id, model, real)
            found = comparison.neutral, comparison.align(Blend(expression)), comparison.fit(expression)
            errors.rows.append(
                TransferError(neutral.subject, expression, neutral.name, real.name, *(each.error for each in found))
            )
        except FaceLabError as error:
            errors.failures.append(f"{neutral.subject}: {error}")
    return errors


def _mean(expression: str, rows: Sequence[TransferError]) -> TransferError:
    means = np.mean([(row.neutral_mm, row.synthesized_mm, row.fitted_mm) for row in rows], 0).tolist()
    return TransferError(f"{len(rows)} pair{'s' * (len(rows) > 1)}", expression, "", "", *means)
