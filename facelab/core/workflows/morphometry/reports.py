"""What each report says: its pictures, its tables, its method, and what nobody has reviewed."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.tables import Table
from facelab.core.geometry.deviation import section
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.frame import face_frame
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.measurements import project_measurements, take_readings
from facelab.core.workflows.morphometry.analysis import (
    LEVEL,
    ShapeAnalysis,
    write_coordinates,
    write_mean,
    write_scores,
)
from facelab.core.workflows.morphometry.asymmetry import Asymmetry
from facelab.core.workflows.morphometry.compare import DISPLACEMENT_HEADER, ScanComparison
from facelab.core.workflows.morphometry.drawings import FaceView, colour_limit, draw_components, draw_faces
from facelab.core.workflows.morphometry.norms import CAVEAT, Z_HEADER, ZScores
from facelab.core.workflows.morphometry.pages import Picture, Report, check_report_path, write_report
from facelab.core.workflows.morphometry.points import UNREVIEWED, naming, review_note, shown_labels, size_note
from facelab.core.workflows.morphometry.regions import FACE, outline_of
from facelab.core.workflows.morphometry.sample import SURFACE

_SIDES = {"Right": 45, "Front": 0, "Left": -45}
_FACES_HIGH = 2.7  # inches
_SURFACE = "A template of the face was fitted to each scan, guided by its landmarks."
_MEASURED = "Measurements are taken between landmarks. A sign means in front of a line, or left of the midplane."


@dataclass(frozen=True)
class StudyFiles:
    """Where to write what comes of a shape analysis; None for what is not wanted."""

    scores: AnyPath | None = None
    coordinates: AnyPath | None = None
    mean: AnyPath | None = None
    report: AnyPath | None = None

    def checked(self, study: Study) -> "StudyFiles":
        """Raises if one of them may not be written."""
        study.outputs.check_all(astuple(self))
        check_report_path(study, self.report)
        return self

    def write(self, study: Study, analysis: ShapeAnalysis, progress: Progress = silent) -> None:
        if self.scores:
            write_scores(study, analysis.sample, self.scores)
        if self.coordinates:
            write_coordinates(study, analysis.sample, self.coordinates)
        if self.mean:
            write_mean(study, analysis.sample, self.mean, progress)
        if self.report:
            write_report(study, study_report(analysis, study.project.path.stem), self.report)


def comparison_report(result: ScanComparison, limit: float | None = None) -> Report:
    """`limit` is where the colours end, in mm."""
    settings = result.settings
    outline = outline_of(result.fitted, result.over) if settings.over != FACE else []
    figures = result.volume_rows()
    if result.aligned:
        figures.append(["RMS where aligned", f"{result.aligned.rms:.2f} mm"])
    limit = limit or colour_limit(result.change.distances, 1)
    return Report(
        f"{result.other.name} against {result.reference.name}",
        f"Red is where {result.other.name} lies further out; grey is not in both scans.",
        [_three_sides(result.overlay.fitted.model, result.distances, limit, "Distance (mm)", outline)],
        [
            [Table([f"Region: {settings.over}", ""], figures)],
            [Table(DISPLACEMENT_HEADER, [each.cells() for each in result.displacements])],
        ],
        f"The scans were aligned rigidly, without scaling, on: {settings.aligned_on}. A distance runs from the "
        "reference to the closest point of the other scan. Volumes lie between the two surfaces, where both show skin, "
        "and count only patches that rise clearly above the scans' noise and the error of their alignment. Landmarks "
        "moved to the subject's left, up and forward.",
        [review_note(result.reference), review_note(result.other)]
        + [UNREVIEWED] * any(not each.reviewed for each in result.displacements),
        result.notes,
    )


def asymmetry_report(result: Asymmetry, limit: float | None = None) -> Report:
    mesh, whole = result.face, result.regions[FACE]
    limit = limit or colour_limit(result.distances, 2)
    regions, pairs, midline = (Table(*each) for each in result.tables())
    return Report(
        f"Asymmetry of {result.scan.name}",
        f"Mean {whole.mean_mm:.2f} mm, maximum {whole.max_mm:.2f} mm. Red is fuller than the other side.",
        [_three_sides(mesh, result.distances, limit, "Against the mirror image (mm)", list(section(mesh, 0, 1e-3)))],
        [[regions, midline], [pairs]],
        f"{_SURFACE} The midplane is the plane that best mirrors it on to itself, under a loss that discounts local "
        "differences. Each point is compared with the mirror image of its counterpart, along their normals, and the "
        "map is smoothed over 2 mm. Skin is counted only where the scan shows both sides. Sides are the subject's.",
        [review_note(result.scan)] + [UNREVIEWED] * (not result.reviewed),
        result.notes,
    )


def write_measurement_report(study: Study, scan_ids: Sequence[int] | None, path: AnyPath) -> None:
    """Of the one scan that is given, or is in the project. Landmarks that it lacks are detected for the occasion."""
    if len(scans := study.scans(scan_ids)) != 1:
        raise FaceLabError("A page of measurements is of one scan. Name it.")
    write_report(study, _measurement_report(study, scans[0]), path)


def _measurement_report(study: Study, scan: Scan) -> Report:
    defined = project_measurements(study)
    with naming(info := scan.info):
        frame = face_frame(landmarks := scan.completed_landmarks)
    readings = take_readings(scan, defined, landmarks)
    rows = [
        [each.name + " *" * bool(reading.note), each.text(reading.value)]
        if (reading := readings[each.name]).value is not None
        else [f"{each.name} ({reading.note})", "–"]
        for each in defined
    ]
    half, dots = (len(rows) + 1) // 2, frame(landmarks.positions(shown_labels(landmarks)))[:, None]
    return Report(
        f"Measurements of {info.name}",
        "; ".join(
            f"{name}: {value}"
            for name, value in {"subject": info.subject, "expression": info.expression, **info.attributes}.items()
            if value
        ),
        [_three_sides(scan.mesh.with_vertices(frame(scan.mesh.vertices)), None, 1, "", list(dots))],
        [[Table(["Measurement", "Value"], part)] for part in (rows[:half], rows[half:]) if part],
        f"{_MEASURED} The scheme is {study.scheme.name}, and the points are those of observer {info.observer}, "
        f"sitting {info.sitting}.",
        [review_note(info)] + [CAVEAT] * any(each.note and each.value is not None for each in readings.values()),
        size_note(info),
    )


def z_score_report(result: ZScores, limit: float | None = None) -> Report:
    unreviewed = sum(not scan.landmarked or bool(scan.proposed) for scan in result.reference)
    return Report(
        f"{result.scan.name} against a reference group",
        f"{result.overview} Red lies further out.",
        [_three_sides(result.face, result.surface, limit or 3, "z", [])],
        [[Table(Z_HEADER, result.rows())]],
        f"{_SURFACE} They were superimposed by generalised Procrustes analysis, {_sizing(result.keep_size)}. The map "
        "is the distance from the group's mean along its normal, in the group's standard deviations there; grey has "
        f"too little data. Each subject counts once. {_MEASURED} They keep their size. Nothing is corrected for the "
        "number of comparisons.",
        [review_note(result.scan), f"{unreviewed} of the reference scans rest on landmarks that nobody has reviewed."]
        + [CAVEAT] * any(each.note for each in result.measurements),
        result.notes,
    )


def study_report(analysis: ShapeAnalysis, title: str) -> Report:
    sample, question, variable = analysis.sample, analysis.question, analysis.variable
    components, mean = sample.components, sample.mean_face
    pictures = [Picture("Principal components", partial(draw_components, sample, variable), 2.2)]
    views = [FaceView(mean, "Mean face")]
    for number, mode in enumerate(components.modes[:3], start=1):
        views.append(FaceView(mean, f"PC{number}, +2 SD", values=sample.outward(2 * mode)))
    pictures.append(_faces("The mean and the first components", views, 1.9))
    method = (
        f"{_SURFACE} Its {len(sample.points):,} vertices that half of the scans show, each weighted by its area,"
        if sample.on == SURFACE
        else f"The {len(sample.points)} landmarks that half of the scans show (the faces only illustrate them)"
    ) + (
        f" were superimposed by generalised Procrustes analysis, {_sizing(sample.keep_size)}. A point that a scan does "
        "not show takes no part in that or in any test; for the components it is predicted from the rest of the scan."
    )
    if sample.slid:
        method += " Semilandmarks were first slid to the least bending energy against the sample's consensus."
    columns = []
    if question and variable:
        pictures += [_effect_picture(analysis, index) for index in range(len(analysis.changes))]
        columns.append([Table([f"Effect of {variable.name}", ""], analysis.effect_rows())])
        shuffled = "within each subject" if question.paired else "subject by subject, keeping each one's scans together"
        if question.paired:
            method += " For the test, each subject's scans were laid on each other by the points that differ least."
        method += (
            f" The p is from {question.permutations:,} permutations of {variable.name}, "
            f"{'scan by scan, as if all were independent' if question.independent else shuffled}. A point is "
            f"significant at p < {LEVEL} against the largest statistic of each permutation, which corrects for all."
        )
    outliers = [[f"{each.scan.name}: {each.reason}", f"{each.distance:.1f}"] for each in sample.outliers]
    more = [[f"And {len(outliers) - 6} more", ""]] * (len(outliers) > 6)
    columns.append([Table(["Outliers", "mm"], outliers[:6] + more or [["None", ""]])])
    unreviewed = {scan.id for scan in analysis.unreviewed}
    scans = [
        [scan.name, scan.subject, f"{size:.1f}", f"{distance:.2f}", "no" if scan.id in unreviewed else "yes"]
        for scan, size, distance in zip(sample.scans, sample.sizes, sample.distances, strict=True)
    ]
    return Report(
        f"Shape analysis of {title}",
        f"{len(sample.scans)} scans of {analysis.subjects} subjects. Red moves outwards.",
        pictures,
        columns,
        method,
        [analysis.review],
        analysis.notes,
        Table(["Scan", "Subject", "Centroid size", "From the mean (mm)", "Reviewed"], scans),
    )


def _effect_picture(analysis: ShapeAnalysis, index: int) -> Picture:
    sample, change = analysis.sample, analysis.changes[index]
    mean, values = sample.mean_face, sample.outward(change.moves)
    first, last = sample.morphed(change.start), sample.morphed(change.start + np.nan_to_num(change.moves))
    if sample.on == SURFACE:
        where = FaceView(
            mean, "Where significant", values=np.where(sample.on_face(analysis.significant) > 0, values, np.nan)
        )
    else:
        where = FaceView(mean, "Significant points", paths=list(sample.components.mean[analysis.significant, None]))
    ends = [FaceView(mesh, name[:22], -60) for mesh, name in zip((first, last), change.ends, strict=True)]
    return _faces(change.name, [*ends, FaceView(mean, "Difference", values=values), where], 1.9)


def _faces(title: str, views: list[FaceView], height: float) -> Picture:
    limit = max((colour_limit(view.values) for view in views if view.values is not None), default=0)
    return Picture(title, partial(draw_faces, views, limit, "mm" if limit else ""), height)


def _three_sides(mesh: Mesh, values: np.ndarray | None, limit: float, scale: str, paths: list[np.ndarray]) -> Picture:
    """Paths are drawn only on the side that faces the viewer."""
    views = [
        FaceView(mesh, name, yaw, values, [path for path in paths if path[0, 0] * np.sign(yaw) < 22])
        for name, yaw in _SIDES.items()
    ]
    return Picture(scale or "Landmarks", partial(draw_faces, views, limit, scale), _FACES_HIGH)


def _sizing(keep_size: bool) -> str:
    return "keeping their sizes" if keep_size else "at one centroid size"
