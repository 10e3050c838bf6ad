"""Measuring how faces differ."""

from collections.abc import Iterable, Mapping
from typing import Any

from facelab.api.arguments import AnyProject, Names, opened, scan_ids, several, warn
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.workflows.morphometry import analysis, norms, regions, reports, series
from facelab.core.workflows.morphometry import asymmetry as mirroring
from facelab.core.workflows.morphometry import compare as comparing
from facelab.core.workflows.morphometry.compare import DEFAULT_REGION, PATCH_RADIUS, Settings
from facelab.core.workflows.morphometry.pages import check_report_path, write_report


def compare(
    project: AnyProject,
    reference: str,
    other: str,
    *,
    region: str = DEFAULT_REGION,
    around: Names = None,
    radius: float = PATCH_RADIUS,
    over: str = regions.FACE,
    keep: bool = False,
    report: AnyPath | None = None,
    progress: Progress = silent,
) -> comparing.ScanComparison:
    """Lays one scan rigidly on another, and measures what differs.

    Args:
        reference: The scan that stays in place, such as the one before treatment.
        region: What to align on: "forehead", "upper", "nose", "face", "landmarks", "none", or a region of your own.
        around: Landmarks; the scans are then aligned on the patches of `radius` mm about them.
        over: The region whose volumes are measured: "face", a part such as "chin" or "left cheek", or your own.
        keep: Whether to keep the comparison in the project; see `comparisons`.
        report: A one-page PDF, or a web page, to write.

    Returns:
        The `distances` from each vertex of the reference, positive where the other scan lies further out; the volumes
        `measured.gained` and `measured.lost` in mm³; and the landmarks' `displacements`. `summary()` is what
        `facelab compare --json` prints.
    """
    with opened(project, write=keep) as study:
        check_report_path(study, report)
        ids = study.scan(reference).id, study.scan(other).id
        result = comparing.compare(study, *ids, Settings(region, tuple(several(around)), (), radius, over), progress)
        if keep:
            series.keep_comparison(study, series.Pairing(*ids, result.settings))
        if report:
            write_report(study, reports.comparison_report(result), report)
    return result


def forget_comparison(project: AnyProject, reference: str, other: str, *, over: str = regions.FACE) -> None:
    """No longer keeps the comparison of these scans over that region."""
    with opened(project, write=True) as study:
        ids = study.scan(reference).id, study.scan(other).id
        series.forget_comparison(study, series.Pairing(*ids, Settings(over=over)))


def comparisons(
    project: AnyProject,
    out: AnyPath | None = None,
    *,
    by: str | None = None,
    baseline: str | None = None,
    region: str = DEFAULT_REGION,
    around: Names = None,
    radius: float = PATCH_RADIUS,
    over: str = regions.FACE,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Returns a row of volumes and distances for each of many pairs, and writes them to the CSV file `out` if given.

    Args:
        by: The attribute that holds the time point. Each subject's first scan is compared with each of its others.
            Without it, the rows are of the comparisons that the project keeps, each with its own settings.
        baseline: The first time point, if its name does not tell.
        region, around, radius, over: As for `compare`.
    """
    with opened(project, write=False) as study:
        study.outputs.check_all([out])
        found = series.compare_all(
            study, by, baseline, Settings(region, tuple(several(around)), (), radius, over), progress
        )
        if out:
            series.write_series(study, found, out)
    warn([*found.notes, *found.failures])
    return found.rows


def add_region(
    project: AnyProject,
    name: str,
    scan: str,
    around: str | Iterable[str | Iterable[float]],
    radius: float = PATCH_RADIUS,
) -> None:
    """Keeps a region for all scans: the skin of one `scan` within `radius` mm of some places.

    Args:
        around: Landmarks by label, or points of that scan in mm.
    """
    with opened(project, write=True) as study:
        places = [around] if isinstance(around, str) else around
        regions.save_region(study, name, regions.skin_around(study, study.scan(scan).id, places, radius))


def remove_region(project: AnyProject, name: str) -> None:
    """Forgets a region that you painted or added."""
    with opened(project, write=True) as study:
        regions.remove_region(study, name)


def asymmetry(project: AnyProject, scan: str, *, report: AnyPath | None = None) -> mirroring.Asymmetry:
    """Measures a face against its mirror image, and writes a one-page PDF or a web page to `report` if given.

    Returns:
        `regions`, each with its `mean_mm` and `max_mm`; the signed `distances` at the vertices of `fit`; and the
        landmarks' `pairs` and `midline`. `summary()` is what `facelab asymmetry --json` prints.
    """
    with opened(project, write=False) as study:
        check_report_path(study, report)
        result = mirroring.asymmetry(study, study.scan(scan).id)
        if report:
            write_report(study, reports.asymmetry_report(result), report)
    return result


def shape(
    project: AnyProject,
    scans: Names = None,
    *,
    where: Mapping[str, str] | None = None,
    on: str = analysis.SURFACE,
    keep_size: bool = False,
    by: str | None = None,
    groups: Names = None,
    paired: bool = False,
    independent: bool = False,
    permutations: int = analysis.PERMUTATIONS,
    scores: AnyPath | None = None,
    coordinates: AnyPath | None = None,
    mean: AnyPath | None = None,
    report: AnyPath | None = None,
    progress: Progress = silent,
) -> analysis.ShapeAnalysis:
    """Procrustes analysis and principal components of the named scans, or all; and a test of what shape depends on.

    Args:
        where: Only scans with these values, such as `{"expression": "neutral"}`.
        on: "surface" for the fitted template, or "landmarks" for the scheme's.
        keep_size: Whether size counts as part of shape.
        by: "expression", "size" or an attribute. Numbers give a regression, and anything else groups.
        groups: The values of `by` to compare, the baseline first. Numbers are then groups too.
        paired: Whether to compare each subject with itself.
        independent: Whether to permute scans instead of subjects. If a subject has several, the p is too small.
        scores, coordinates: CSV files to write, with a row for each scan.
        mean: The mean face to write, as PLY or OBJ; or its points, as CSV.
        report: A PDF or a web page to write.

    Returns:
        The `sample`, with its aligned `coordinates`, centroid `sizes`, `components` and `mean_face`; and with `by` the
        `effect`, with its `p`, `r_squared` and `point_p`. `summary()` is what `facelab shape --json` prints.
    """
    question = analysis.question_of(by, several(groups), paired, independent, permutations)
    with opened(project, write=False) as study:
        files = reports.StudyFiles(scores, coordinates, mean, report).checked(study)
        result = analysis.analyse(
            study, scan_ids(study, scans), question, where=where, on=on, keep_size=keep_size, progress=progress
        )
        files.write(study, result, progress)
    return result


def z_scores(
    project: AnyProject,
    scan: str,
    reference: Names = None,
    *,
    where: Mapping[str, str] | None = None,
    keep_size: bool = False,
    report: AnyPath | None = None,
    progress: Progress = silent,
) -> norms.ZScores:
    """Measures one face against a reference group, in that group's standard deviations.

    Args:
        reference: The group's scans; by default all. Those of the face's own subject never count.
        where: Only reference scans with these values, such as `{"group": "control"}`.
        keep_size: Whether size shows in the map. It always does in the measurements.
        report: A one-page PDF, or a web page, to write.

    Returns:
        The z-scores of the `surface`, at the vertices of `face`, and of the `measurements`. `summary()` is what
        `facelab z-scores --json` prints.
    """
    with opened(project, write=False) as study:
        check_report_path(study, report)
        ids = study.scan(scan).id, scan_ids(study, reference)
        result = norms.against_group(study, *ids, where=where, keep_size=keep_size, progress=progress)
        if report:
            write_report(study, reports.z_score_report(result), report)
    return result
