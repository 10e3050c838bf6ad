"""`facelab shape`, `z-scores` and `asymmetry`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from facelab.cli.compare import ReportPath
from facelab.cli.console import AsJson, ProjectPath, note, open_study, print_table, progress_bar
from facelab.core.errors import FaceLabError

commands = typer.Typer()

Names = list[str] | None
ScanName = Annotated[str, Argument(metavar="SCAN", help="By name.")]
Where = Annotated[Names, Option(metavar="COLUMN=VALUE", help="Only scans with this value; repeatable.")]
KeepSize = Annotated[bool, Option("--keep-size", help="Let size count as part of shape.")]
_SHOWN_COMPONENTS = 10


@commands.command()
def shape(
    path: ProjectPath,
    on: Annotated[str, Option(metavar="surface|landmarks", help="The fitted template, or the scheme's.")] = "surface",
    keep_size: KeepSize = False,
    scan: Annotated[Names, Option(metavar="NAME", help="Only this scan; repeatable.")] = None,
    subject: Annotated[Names, Option(metavar="NAME", help="Only this subject's scans; repeatable.")] = None,
    where: Where = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Test expression, size or an attribute.")] = None,
    group: Annotated[Names, Option(metavar="VALUE", help="A group to compare, the baseline first; repeatable.")] = None,
    paired: Annotated[bool, Option("--paired", help="Compare each subject with itself.")] = False,
    independent: Annotated[
        bool, Option("--independent", help="Permute scans, not subjects. Wrong if a subject has several.")
    ] = False,
    permutations: Annotated[int, Option(metavar="N", help="For the p.")] = 1000,
    scores: Annotated[Path | None, Option(metavar="OUT.csv", help="Write each scan's size and scores.")] = None,
    coordinates: Annotated[Path | None, Option(metavar="OUT.csv", help="Write the aligned coordinates.")] = None,
    mean: Annotated[Path | None, Option(metavar="OUT.ply", help="Write the mean face; as .csv, its points.")] = None,
    report: Annotated[Path | None, Option(metavar="OUT", help="Write a report: .pdf or .html.")] = None,
    as_json: AsJson = False,
) -> None:
    """Procrustes analysis, the mean face and principal components; and whether shape depends on a column."""
    from facelab.core.workflows.morphometry import analysis, reports

    question = analysis.question_of(by, group or (), paired, independent, permutations)
    with open_study(path, write=False) as study, progress_bar() as progress:
        files = reports.StudyFiles(scores, coordinates, mean, report).checked(study)
        ids = study.select(scan or (), subject or ()) if scan or subject else None
        result = analysis.analyse(
            study, ids, question, where=_values(where), on=on, keep_size=keep_size, progress=progress
        )
        files.write(study, result, progress)
    if _printed(result.summary(), result.notes, as_json):
        return
    sample = result.sample
    print(
        f"{len(sample.scans)} scans of {result.subjects} subjects, on {len(sample.points):,} points. {result.review}\n"
    )
    shares = sample.components.variance[:_SHOWN_COMPONENTS]
    rows = [
        (f"PC{index + 1}", f"{share:.1%}", f"{shares[: index + 1].sum():.1%}") for index, share in enumerate(shares)
    ]
    print_table(("Component", "Variance", "Cumulative"), rows)
    if result.variable:
        print()
        print_table(("Effect of", result.variable.name), result.effect_rows())
    if sample.outliers:
        print()
        print_table(
            ("Outlier", "mm", ""), ((each.scan.name, f"{each.distance:.2f}", each.reason) for each in sample.outliers)
        )


@commands.command()
def z_scores(
    path: ProjectPath,
    scan: ScanName,
    reference: Annotated[Names, Option(metavar="SCAN", help="One of the group; repeatable. By default, all.")] = None,
    where: Where = None,
    keep_size: KeepSize = False,
    report: ReportPath = None,
    as_json: AsJson = False,
) -> None:
    """Measure one face against a reference group of your own, in that group's standard deviations."""
    from facelab.core.workflows.morphometry import norms, pages, reports

    with open_study(path, write=False) as study, progress_bar() as progress:
        pages.check_report_path(study, report)
        ids = study.scan(scan).id, study.select(reference) if reference else None
        result = norms.against_group(study, *ids, where=_values(where), keep_size=keep_size, progress=progress)
        if report:
            pages.write_report(study, reports.z_score_report(result), report)
    if not _printed(result.summary(), result.notes, as_json):
        print(f"{result.scan.name} against {result.overview}\n")
        print_table(norms.Z_HEADER, result.rows())
        if any(each.note for each in result.measurements):
            print(norms.CAVEAT)


@commands.command()
def asymmetry(path: ProjectPath, scan: ScanName, report: ReportPath = None, as_json: AsJson = False) -> None:
    """Measure a face against its mirror image: by region, and landmark by landmark."""
    from facelab.core.workflows.morphometry import asymmetry as job
    from facelab.core.workflows.morphometry import pages, points, reports

    with open_study(path, write=False) as study:
        pages.check_report_path(study, report)
        result = job.asymmetry(study, study.scan(scan).id)
        if report:
            pages.write_report(study, reports.asymmetry_report(result), report)
    if not _printed(result.summary(), result.notes, as_json):
        for header, rows in result.tables():
            print_table(header, rows)
            print()
        if not result.reviewed:
            print(points.UNREVIEWED)


def _values(conditions: Names) -> dict[str, str]:
    parts = [condition.partition("=") for condition in conditions or ()]
    if not all(column.strip() and equals for column, equals, _ in parts):
        raise FaceLabError("Write --where as COLUMN=VALUE, such as expression=neutral.")
    if len(values := {column.strip(): value for column, _, value in parts}) < len(parts):
        raise FaceLabError("A scan must meet every --where, so give each column once.")
    return values


def _printed(summary: dict[str, object], notes: tuple[str, ...], as_json: bool) -> bool:
    """Prints the notes, and the summary if JSON is wanted. Returns whether it was."""
    for remark in notes:
        note(remark)
    if as_json:
        print(json.dumps(summary, indent=2))
    return as_json
