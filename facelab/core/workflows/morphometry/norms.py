"""One face against a reference group of the user's own, in standard deviations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import fit_similarity
from facelab.core.landmarks.measurements import Measurement, Reading
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ScanInfo
from facelab.core.shape.effects import FEWEST_REFERENCES, z_scores
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.measurements import project_measurements, take_readings
from facelab.core.workflows.morphometry.columns import choose_scans, subject_numbers
from facelab.core.workflows.morphometry.points import naming, shown_labels, size_note
from facelab.core.workflows.morphometry.sample import superimposed

Z_HEADER = ("Measurement", "Value", "Reference", "z")
CAVEAT = "* The value uses a point that is unreviewed or estimated, or crosses a filled hole."


@dataclass(frozen=True, slots=True)
class ZScore:
    """A measurement's `value`, with the `mean` and standard deviation of the reference group. `note` is its caveat."""

    measurement: Measurement
    value: float
    mean: float
    deviation: float
    z: float
    note: str


@dataclass(frozen=True, eq=False)
class ZScores:
    """`face` is the scan's template as it was superimposed on the `reference` scans, which are of so many `subjects`.

    `surface` (n,) is how many standard deviations further out than theirs each vertex lies; NaN without enough data.
    `beyond` is the share of that area which is more than two away.
    """

    scan: ScanInfo
    reference: tuple[ScanInfo, ...]
    subjects: int
    keep_size: bool
    face: Mesh
    surface: np.ndarray
    beyond: float
    measurements: tuple[ZScore, ...]
    notes: tuple[str, ...]

    @property
    def overview(self) -> str:
        """The group, and how much of the face stands out, in words."""
        return (
            f"{len(self.reference)} scans of {self.subjects} other subjects. "
            f"{self.beyond:.0%} of the face is more than two standard deviations from their mean."
        )

    def summary(self) -> dict[str, Any]:
        """As JSON can hold it."""
        return {
            "scan": self.scan.name,
            "reference_scans": len(self.reference),
            "reference_subjects": self.subjects,
            "keep_size": self.keep_size,
            "share_beyond_2": self.beyond,
            "measurements": [
                {"name": each.measurement.name, "unit": each.measurement.unit, "value": each.value, "mean": each.mean}
                | {"sd": each.deviation, "z": each.z, "note": each.note}
                for each in self.measurements
            ],
            "notes": list(self.notes),
        }

    def rows(self) -> list[list[str]]:
        """Under `Z_HEADER`. A star marks a value with a caveat."""
        return [
            [
                each.measurement.name + " *" * bool(each.note),
                each.measurement.text(each.value),
                f"{each.mean:z.1f} ± {each.deviation:.1f}",
                f"{each.z:+z.1f}",
            ]
            for each in self.measurements
        ]


def against_group(
    study: Study,
    scan_id: int,
    reference_ids: Sequence[int] | None = None,
    *,
    where: Mapping[str, str] | None = None,
    keep_size: bool = False,
    progress: Progress = silent,
) -> ZScores:
    """z-scores of a scan's surface and measurements among the chosen scans, or all.

    The subject's own scans are never among the reference, and each other subject counts once, by its mean. Unless
    they are named one by one, scans with another expression are left out, if enough subjects remain.
    """
    scan = study.scan(scan_id)
    with naming(info := scan.info):
        fit = scan.template
    chosen = choose_scans(study, reference_ids, where)
    others = [each for each, subject in zip(chosen, subject_numbers([info, *chosen])[1:], strict=True) if subject]
    _require_enough(others)
    alike = [each for each in others if each.expression.casefold() in ("", info.expression.casefold())]
    unlike = len(others) - len(alike)
    if narrowed := bool(reference_ids is None and info.expression and unlike and _subjects(alike) >= FEWEST_REFERENCES):
        others = alike
    sample = superimposed(study, [*others, info], keep_size=keep_size, progress=progress)
    *others, last = sample.scans
    if last.id != info.id:
        raise FaceLabError(f"{info.name} shows too little of what the reference scans show.")
    _require_enough(others)
    subjects, normals = subject_numbers(others), sample.normals
    assert normals is not None
    heights = np.einsum("nkc,kc->nk", sample.coordinates, normals)
    surface = z_scores(heights[-1], heights[:-1], subjects)[0]
    known = np.isfinite(surface)
    beyond = float(sample.weights @ (np.abs(surface) > 2) / max(sample.weights @ known, 1e-9))
    shown = np.isfinite(heights[-1])
    face = fit.mesh.with_vertices(
        fit_similarity(fit.vertices[sample.points[shown]], sample.coordinates[-1, shown])(fit.vertices)
    )

    defined = project_measurements(study)
    readings = list(parallel_map(lambda each: _readings(study, each, defined), sample.scans, progress, "Measuring"))
    values = np.array([[reading.value for reading in row] for row in readings], float)
    scores = zip(defined, readings[-1], values[-1].tolist(), *z_scores(values[-1], values[:-1], subjects), strict=True)
    measurements = tuple(
        ZScore(measurement, value, float(mean), float(deviation), float(z), reading.note)
        for measurement, reading, value, z, mean, deviation in scores
        if np.isfinite(z)
    )
    notes = [*size_note(info), *sample.left_out.values(), *sample.notes]
    if narrowed:
        notes.append(f"Left out, as their expression is not {info.expression}: {unlike:,} scans.")
    if (count := int(subjects.max()) + 1) < 30:
        notes.append(f"A standard deviation from {count} subjects is rough, so large z-scores come up by chance.")
    if len(expressions := {each.expression for each in sample.scans} - {""}) > 1:
        notes.append(f"These scans mix {len(expressions)} expressions. Choose a reference group that has this one's.")
    return ZScores(
        info, tuple(others), count, keep_size, face, sample.on_face(surface), beyond, measurements, tuple(notes)
    )


def _readings(study: Study, info: ScanInfo, defined: Sequence[Measurement]) -> list[Reading]:
    """Without the points that the scan does not show."""
    scan = study.scan(info.id)
    landmarks = scan.completed_landmarks
    shown = replace(landmarks, points={label: landmarks.points[label] for label in shown_labels(landmarks)})
    return list(take_readings(scan, defined, shown).values())


def _subjects(scans: Sequence[ScanInfo]) -> int:
    return len(set(subject_numbers(scans)))


def _require_enough(scans: Sequence[ScanInfo]) -> None:
    if (count := _subjects(scans)) < FEWEST_REFERENCES:
        raise FaceLabError(
            f"A reference group needs at least {FEWEST_REFERENCES} other subjects, and has {count}. Choose more scans."
        )
