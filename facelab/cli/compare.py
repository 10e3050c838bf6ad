"""Before and after: `facelab compare`, `comparisons` and `regions`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from facelab.cli.console import AsJson, ProjectPath, note, open_study, print_table, progress_bar, report_failures
from facelab.core.errors import FaceLabError

if TYPE_CHECKING:
    from facelab.core.workflows.morphometry.compare import ScanComparison, Settings

commands = typer.Typer()

AlignOn = Annotated[
    str | None,
    Option(help="What to align on: forehead (the default), upper, nose, face, landmarks, none, or a region of yours."),
]
Around = Annotated[
    list[str] | None, Option(metavar="LABEL", help="Align on a patch about this landmark instead; repeatable.")
]
Radius = Annotated[float, Option(help="Of each patch, in mm.")]
Over = Annotated[str, Option(metavar="REGION", help="Where to measure volumes; `facelab regions` lists them.")]
ReportPath = Annotated[Path | None, Option(metavar="OUT.pdf", help="Write a one-page PDF, or a web page (.html).")]


@commands.command()
def compare(
    path: ProjectPath,
    reference: Annotated[str, Argument(metavar="REFERENCE", help="The scan that stays in place, by name.")],
    other: Annotated[str, Argument(metavar="OTHER", help="The scan that is laid on it.")],
    region: AlignOn = None,
    around: Around = None,
    radius: Radius = 15.0,
    over: Over = "face",
    keep: Annotated[
        bool | None, Option("--keep/--forget", help="Keep the comparison in the project; or only forget it.")
    ] = None,
    distances: Annotated[Path | None, Option(metavar="OUT.csv", help="Write each vertex's distance.")] = None,
    landmarks: Annotated[Path | None, Option(metavar="OUT.csv", help="Write the displacements.")] = None,
    aligned: Annotated[Path | None, Option(metavar="OUT.ply", help="Write OTHER, aligned.")] = None,
    report: ReportPath = None,
    as_json: AsJson = False,
) -> None:
    """Measure how two scans differ, in distances and volumes, after aligning them rigidly."""
    from facelab.core.workflows.morphometry import compare as job
    from facelab.core.workflows.morphometry import pages, series

    settings = _settings(region, around, radius, over)
    with open_study(path, write=keep is not None) as study, progress_bar() as progress:
        study.outputs.check_all([distances, landmarks, aligned, report])
        pages.check_report_path(study, report)
        ids = study.scan(reference).id, study.scan(other).id
        if keep is False:
            series.forget_comparison(study, series.Pairing(*ids, settings))
            return
        result = job.compare(study, *ids, settings, progress)
        if keep:
            series.keep_comparison(study, series.Pairing(*ids, result.settings))
        if aligned:
            job.write_aligned(study, result, aligned)
        if distances:
            job.write_distances(study, result, distances)
        if landmarks:
            job.write_displacements(study, result, landmarks)
        if report:
            from facelab.core.workflows.morphometry.reports import comparison_report

            pages.write_report(study, comparison_report(result), report)
    for remark in result.notes:
        note(remark)
    if as_json:
        print(json.dumps(result.summary(), indent=2))
    else:
        _print_comparison(result)


@commands.command()
def comparisons(
    path: ProjectPath,
    out: Annotated[Path | None, Argument(metavar="[OUT.csv]", help="Without it, the table is printed.")] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="The attribute that holds the time point. Without it: those kept.")
    ] = None,
    baseline: Annotated[str | None, Option(help="The first time point, if its name does not tell.")] = None,
    region: AlignOn = None,
    around: Around = None,
    radius: Radius = 15.0,
    over: Over = "face",
    as_json: AsJson = False,
) -> None:
    """Compare each subject's first scan with its later ones, or the pairs that are kept, into one table."""
    from facelab.core.formats.tables import table_text
    from facelab.core.workflows.morphometry import series

    with open_study(path, write=False) as study, progress_bar() as progress:
        study.outputs.check_all([out])
        found = series.compare_all(study, by, baseline, _settings(region, around, radius, over), progress)
        if not found.rows:
            raise FaceLabError("The project keeps no comparison. Pair scans with --by, or use `compare --keep`.")
        if out:
            series.write_series(study, found, out)
    for remark in found.notes:
        note(remark)
    if as_json:
        print(json.dumps(found.rows, indent=2))
    elif not out:
        print(table_text(series.COLUMNS, (list(row.values()) for row in found.rows)).replace("\r\n", "\n"), end="")
    report_failures(found.failures)


@commands.command()
def regions(
    path: ProjectPath,
    add: Annotated[str | None, Option(metavar="NAME", help="Keep the skin about some landmarks as a region.")] = None,
    scan: Annotated[str | None, Option(help="The scan on which it is drawn; by default the first.")] = None,
    around: Annotated[list[str] | None, Option(metavar="LABEL", help="A landmark in it; repeatable.")] = None,
    radius: Radius = 15.0,
    remove: Annotated[str | None, Option(metavar="NAME", help="Forget one of yours.")] = None,
) -> None:
    """List the regions that volumes and asymmetry are measured over, or add one for all scans."""
    from facelab.core.workflows.morphometry import regions as job

    if bool(add) != bool(around):
        raise FaceLabError("Give --add with at least one --around, such as --add tip --around nose_tip --radius 12.")
    with open_study(path, write=bool(add or remove)) as study:
        if remove:
            job.remove_region(study, remove)
        if add and around:
            if not (chosen := study.scans(study.select([scan]) if scan else None)):
                raise FaceLabError("The project has no scan to draw the region on. Import one.")
            job.save_region(study, add, job.skin_around(study, chosen[0].id, around, radius))
        own = job.painted_regions(study)
        print_table(
            ("region", "made by"), ((name, "you" if name in own else "FaceLab") for name in job.all_regions(study))
        )


def _settings(region: str | None, around: list[str] | None, radius: float, over: str) -> "Settings":
    from facelab.core.workflows.morphometry.compare import DEFAULT_REGION, Settings

    if around and region not in (None, "patches"):
        raise FaceLabError("Give either --region or --around, not both.")
    return Settings(region or DEFAULT_REGION, tuple(around or ()), (), radius, over)


def _print_comparison(result: "ScanComparison") -> None:
    from facelab.core.workflows.morphometry.compare import DISPLACEMENT_HEADER
    from facelab.core.workflows.morphometry.points import UNREVIEWED

    print(f"{result.other.name} against {result.reference.name}. Aligned on: {result.settings.aligned_on}.\n")
    rows = []
    for name, part in (("Face", result.face), ("Aligned region", result.aligned)):
        if part:
            sizes = (f"{size:.2f}" for size in (part.mean_absolute, part.rms, part.percentile_95))
            rows.append([name, f"{part.mean:+z.2f}", *sizes, f"{part.covered:.0%}"])
    print_table(["Surface (mm)", "Mean", "Mean absolute", "RMS", "95% within", "Covered"], rows)
    print()
    print_table(["Measured over", result.settings.over], result.volume_rows())
    print()
    print_table(
        [*DISPLACEMENT_HEADER, "Sources"], [[*each.cells(), ", ".join(each.sources)] for each in result.displacements]
    )
    if not all(each.reviewed for each in result.displacements):
        print(UNREVIEWED)
