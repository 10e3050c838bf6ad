"""A shape analysis: a sample, whether a column has an effect on it, and the files that can be made of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.formats.scans import write_scan
from facelab.core.formats.tables import write_table
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.labels import MANUAL
from facelab.core.lazy import cached_property
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.project.records import ScanInfo
from facelab.core.shape.effects import LEVEL, PERMUTATIONS, Design, Effect, permutation_test
from facelab.core.shape.procrustes import realigned_within
from facelab.core.study.study import Study
from facelab.core.workflows.morphometry.columns import (
    MOST_GROUPS,
    SIZE,
    Variable,
    attribute_names,
    choose_scans,
    column_name,
    read_variable,
    subject_numbers,
)
from facelab.core.workflows.morphometry.sample import SURFACE, Sample, require_enough, superimposed

__all__ = ["LEVEL", "PERMUTATIONS", "SURFACE"]
MOST_PERMUTATIONS = 100_000
_FEW_CODES = 5  # whole numbers that may well stand for groups


@dataclass(frozen=True)
class Question:
    """Whether shape depends on the column `by`. `groups` names those to compare, the baseline first.

    If `paired`, each subject is compared with itself. If `independent`, every scan counts as a subject of its own.
    """

    by: str
    groups: tuple[str, ...] = ()
    paired: bool = False
    independent: bool = False
    permutations: int = PERMUTATIONS


def question_of(
    by: str | None, groups: Sequence[str], paired: bool, independent: bool, permutations: int
) -> Question | None:
    """None if no column is given, in which case nothing else of a test may be."""
    if by is None and (groups or paired or independent):
        raise FaceLabError("Say which column to test by, such as expression or an attribute.")
    return None if by is None else Question(by, tuple(map(str, groups)), paired, independent, permutations)


@dataclass(frozen=True, eq=False)
class Change:
    """One thing to show of an effect: the (k, 3) `moves` of the sample's points between two `ends`.

    `start` (k, 3) leads from the sample's mean to the first end. `rms` is the moves' root mean square, in mm.
    """

    ends: tuple[str, str]
    start: np.ndarray
    moves: np.ndarray
    rms: float

    @property
    def name(self) -> str:
        return " to ".join(self.ends)


@dataclass(frozen=True, eq=False)
class ShapeAnalysis:
    """A `sample` and, if a `question` was asked, the `variable` for each of its scans and its `effect`."""

    sample: Sample
    notes: tuple[str, ...]
    question: Question | None = None
    variable: Variable | None = None
    effect: Effect | None = None

    @cached_property
    def changes(self) -> list[Change]:
        """From the first group to each other; or, for a number, from its lowest to its highest value."""
        if self.effect is None or self.variable is None:
            return []
        groups, values = self.variable.groups, self.variable.values
        lowest, highest = (f"{self.variable.name} {value:.4g}" for value in (values.min(), values.max()))
        names = [(groups[0], each) for each in groups[1:]] or [(lowest, highest)]
        changes = self.effect.changes * (1 if groups else np.ptp(values))
        shares = (
            np.bincount(values.astype(int))[1:] / len(values)
            if groups
            else [np.mean(values - values.min()) / np.ptp(values)]
        )
        start, found = -np.tensordot(shares, np.nan_to_num(changes), 1), []
        for name, moves in zip(names, changes, strict=True):
            if (known := np.isfinite(moves[:, 0])).any():
                squares = np.average((moves[known] ** 2).sum(1), weights=self.sample.weights[known])
                found.append(Change(name, start, moves, float(np.sqrt(squares))))
        return found

    @property
    def significant(self) -> np.ndarray:
        """(k,) whether the effect is significant at each of the sample's points, corrected for them all."""
        return np.zeros(len(self.sample.points), bool) if self.effect is None else self.effect.point_p < LEVEL

    @property
    def significant_share(self) -> float:
        """Of the area, or of the landmarks."""
        return float(np.average(self.significant, weights=self.sample.weights))

    @property
    def subjects(self) -> int:
        return int(subject_numbers(self.sample.scans).max()) + 1

    @property
    def unreviewed(self) -> list[ScanInfo]:
        """The scans that rest on some landmarks that nobody has reviewed."""
        needed = set(MANUAL if self.sample.on == SURFACE else self.sample.points.tolist())
        # Those of the 20 that are not stored come from the detector. Semilandmarks are never stored.
        return [scan for scan in self.sample.scans if needed & ({*MANUAL, *scan.proposed} - {*scan.settled})]

    @property
    def review(self) -> str:
        """That, in a sentence."""
        if not (count := len(self.unreviewed)):
            return "All landmarks were placed, confirmed or imported."
        return f"Landmarks that nobody has reviewed are used on {_scans(count)}."

    def summary(self) -> dict[str, Any]:
        """As JSON can hold it."""
        sample, effect = self.sample, self.effect
        found = {
            "scans": len(sample.scans),
            "subjects": self.subjects,
            "on": sample.on,
            "points": len(sample.points),
            "keep_size": sample.keep_size,
            "variance": sample.components.variance.tolist(),
            "centroid_sizes": {scan.name: size for scan, size in zip(sample.scans, sample.sizes.tolist(), strict=True)},
            "outliers": [
                {"scan": each.scan.name, "distance_mm": each.distance, "reason": each.reason}
                for each in sample.outliers
            ],
            "unreviewed_scans": len(self.unreviewed),
        }
        if effect and self.question and self.variable:
            found |= {
                "by": self.variable.name,
                "groups": self.variable.counts or None,
                "paired": self.question.paired,
                "permutations": self.question.permutations,
                "p": effect.p,
                "r_squared": effect.r_squared,
                "changes_rms_mm": {each.name: each.rms for each in self.changes},
                "significant_share": self.significant_share,
            }
        return found | {"notes": list(self.notes)}

    def effect_rows(self) -> list[list[str]]:
        """The test's figures, as names and values in words."""
        assert self.effect is not None and self.question is not None and self.variable is not None
        where = "of the face" if self.sample.on == SURFACE else "of the points"
        return [
            ["p", f"{self.effect.p:.2g}" if self.effect.p < 0.0009 else f"{self.effect.p:.3f}"],
            ["R² within subjects" if self.question.paired else "R²", f"{self.effect.r_squared:.3f}"],
            ["Significant", f"{self.significant_share:.0%} {where}"],
            *([each.name, f"{each.rms:.2f} mm RMS"] for each in self.changes),
            *([name, f"{count} scans"] for name, count in self.variable.counts.items()),
        ]


def analyse(
    study: Study,
    scan_ids: Sequence[int] | None = None,
    question: Question | None = None,
    *,
    where: Mapping[str, str] | None = None,
    on: str = SURFACE,
    keep_size: bool = False,
    progress: Progress = silent,
) -> ShapeAnalysis:
    """Superimposes the chosen scans, or all. With a `question` it takes those that can answer it, and tests them."""
    scans = choose_scans(study, scan_ids, where)
    if question is None:
        sample = superimposed(study, scans, on, keep_size=keep_size, progress=progress)
        return ShapeAnalysis(sample, (*sample.left_out.values(), *sample.notes))
    if not 20 <= question.permutations <= MOST_PERMUTATIONS:
        raise FaceLabError(f"The number of permutations must be from 20 to {MOST_PERMUTATIONS:,}.")
    if question.paired and question.independent:
        raise FaceLabError("A paired test compares scans of one subject, so they cannot also be independent.")
    require_enough(len(scans))
    question = replace(question, by=column_name(study, question.by, also=[SIZE]))
    by_size = question.by == SIZE and SIZE not in attribute_names(study.project.scans)
    # Sizes are not known yet, but each scan will have its own.
    numbered = Variable(SIZE, np.arange(len(scans), dtype=float))
    variable = numbered if by_size else read_variable(scans, question.by, question.groups)
    notes: list[str] = []
    while True:
        usable = _usable(scans, variable, question, notes)
        scans, variable = list(compress(scans, usable)), variable.of(usable)
        sample = superimposed(study, scans, on, keep_size=keep_size, progress=progress)
        if not sample.left_out:
            break
        # A scan that was left out may leave its pair or its group too small.
        notes += sample.left_out.values()
        variable, scans = variable.of(np.array([scan.id not in sample.left_out for scan in scans])), list(sample.scans)
    variable = Variable(SIZE, sample.sizes) if by_size else variable
    subjects = _subjects(scans, question)
    design = Design(subjects, variable.values, bool(variable.groups), question.paired)
    effect, coordinates = None, sample.coordinates
    if question.paired:
        coordinates = realigned_within(subjects, coordinates, keep_size=keep_size)
    if np.ptp(variable.values) > 1e-9:
        effect = permutation_test(coordinates, sample.weights, design, sample.normals, question.permutations, progress)
    if effect is None:
        raise FaceLabError(f"Too few scans that differ in {variable.name} show the same part of the face. Add more.")
    if effect.least_p >= LEVEL:
        notes.append(f"With so few subjects, p cannot fall below {effect.least_p:.2f}, however large the effect.")
    if not question.paired and variable.groups and _varies_within(subjects, variable.values).all():
        notes.append("Each subject has scans in several groups, so a paired test would show better where they differ.")
    if not variable.groups and len(levels := np.unique(variable.values)) <= _FEW_CODES and not (levels % 1).any():
        notes.append(f"'{variable.name}' was read as a quantity. If its numbers are codes, name them as groups.")
    if not question.independent and (nameless := sum(not scan.subject for scan in scans)):
        notes.append(f"A scan with no subject counts as a person of its own: {_scans(nameless)}.")
    return ShapeAnalysis(sample, (*notes, *sample.notes), question, variable, effect)


def variable_of(sample: Sample, name: str) -> Variable:
    """A column, or the centroid size, for each of the sample's scans."""
    is_size = name == SIZE and SIZE not in attribute_names(sample.scans)
    return Variable(SIZE, sample.sizes) if is_size else read_variable(sample.scans, name)


def _scans(count: int) -> str:
    return f"{count:,} scan{'s' * int(count != 1)}"


def _subjects(scans: Sequence[ScanInfo], question: Question) -> np.ndarray:
    return np.arange(len(scans)) if question.independent else subject_numbers(scans)


def _varies_within(subjects: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n,) whether each scan's subject has more than one value."""
    cells = np.unique(np.column_stack([subjects, values])[np.isfinite(values)], axis=0)
    return np.bincount(cells[:, 0].astype(int), minlength=len(subjects))[subjects] > 1


def _usable(scans: Sequence[ScanInfo], variable: Variable, question: Question, notes: list[str]) -> np.ndarray:
    """(n,) which scans take part in the test. Adds to `notes` why others do not; raises if too few are left."""
    subjects, name, values = _subjects(scans, question), variable.name, variable.values.copy()
    if (blank := np.isnan(values).sum()) and not question.groups:
        notes.append(f"Left out, as {name} is blank: {_scans(blank)}.")
    if len(variable.groups) > MOST_GROUPS:
        raise FaceLabError(f"'{name}' makes {len(variable.groups)} groups. Choose at most {MOST_GROUPS} of them.")
    if len(np.unique(values[np.isfinite(values)])) < 2:
        only = f", '{variable.groups[0]}'" if variable.groups else ""
        raise FaceLabError(f"These scans have only one {name}{only}. A test needs at least two groups or values.")
    before = -1
    while before != (before := np.isfinite(values).sum()):
        if question.paired and (alone := np.isfinite(values) & ~_varies_within(subjects, values)).any():
            notes.append(f"Left out, as the subject has no scan with another {name}: {_scans(alone.sum())}.")
            values[alone] = np.nan
        for index, group in enumerate(variable.groups):
            if len(set(subjects[values == index])) == 1:
                notes.append(f"The group '{group}' was left out, as it has only one subject.")
                values[values == index] = np.nan
    usable = np.isfinite(values)
    if question.paired and len(set(subjects[usable])) < 2:
        raise FaceLabError(f"A paired test needs at least two subjects who each have scans that differ in {name}.")
    if len(set(values[usable])) < 2:
        raise FaceLabError(f"A test by {name} needs at least two groups, each with at least two subjects.")
    if not question.paired and len(set(zip(subjects[usable], values[usable], strict=True))) < 4:
        raise FaceLabError(f"A regression on {name} needs at least four subjects who have a value.")
    return usable


def score_table(sample: Sample) -> tuple[list[str], list[list[object]]]:
    """A header, and a row for each scan: its labels, centroid size, distance from the mean and scores."""
    scores = sample.components.scores
    names = ["centroid_size", "distance_mm", *(f"PC{number + 1}" for number in range(scores.shape[1]))]
    return _table(sample, names, np.column_stack([sample.sizes, sample.distances, scores]).round(8))


def write_scores(study: Study, sample: Sample, path: AnyPath) -> None:
    with study.outputs.file(path) as target:
        write_table(target, *score_table(sample))


def write_coordinates(study: Study, sample: Sample, path: AnyPath) -> None:
    """A CSV with a row for each scan, and x, y and z for each point; empty where the scan does not show it."""
    names = [f"{'v' * (sample.on == SURFACE)}{point}_{axis}" for point in sample.points for axis in "xyz"]
    coordinates = sample.coordinates.reshape(len(sample.scans), -1).round(3 if sample.on == SURFACE else 8)
    with study.outputs.file(path) as target:
        write_table(target, *_table(sample, ["centroid_size", *names], np.column_stack([sample.sizes, coordinates])))


def write_mean(study: Study, sample: Sample, path: AnyPath, progress: Progress = silent) -> None:
    """The mean surface of the sample's scans as PLY or OBJ, or the mean of its points as CSV. In mm."""
    if Path(path).suffix.lower() == ".csv":
        rows = zip(sample.points.tolist(), *sample.components.mean.round(6).T.tolist(), strict=True)
        with study.outputs.file(path) as target:
            write_table(target, ["vertex" if sample.on == SURFACE else "label", "x", "y", "z"], rows)
        return
    if sample.on != SURFACE:
        sample = superimposed(study, sample.scans, keep_size=sample.keep_size, progress=progress)
    write_face(study, sample.mean_face, path)


def write_face(study: Study, mesh: Mesh, path: AnyPath) -> None:
    with study.outputs.file(path) as target:
        write_scan(target, mesh)


def _table(sample: Sample, names: list[str], numbers: np.ndarray) -> tuple[list[str], list[list[object]]]:
    attributes, fixed = attribute_names(sample.scans), ["scan", "subject", "expression"]
    header = [*fixed, *(f"{each} (attribute)" if each in (*fixed, *names) else each for each in attributes), *names]
    return header, [
        [
            scan.name,
            scan.subject,
            scan.expression,
            *(scan.attributes.get(each, "") for each in attributes),
            *row.tolist(),
        ]
        for scan, row in zip(sample.scans, numbers, strict=True)
    ]
