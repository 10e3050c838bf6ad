"""Commands that bring scans and landmarks in, and take landmarks out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from facelab.cli.console import ProjectPath, note, open_study, print_table, progress_bar, report_failures
from facelab.core.errors import FaceLabError

if TYPE_CHECKING:
    from facelab.core.workflows.exchange.exporting import Export

commands = typer.Typer()

Out = Annotated[str, Argument(metavar="OUT", help="A file; or a folder, for formats that hold one scan a file.")]
Format = Annotated[
    str | None, Option("--format", help="csv, json, tps, mrk.json, pp, pts or ljson. By default, OUT's ending.")
]

Intrinsics = Annotated[
    str | None, Option(metavar="FX,FY,CX,CY", help="For depth images; or a JSON file. By default, one beside them.")
]
DepthScale = Annotated[float | None, Option(help="A depth image's values per metre, such as 1000.")]


@commands.command("import")
def import_scans(
    path: ProjectPath,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Scans, depth images, folders or manifests.")],
    subject: Annotated[str | None, Option(help="Whose scans they are.")] = None,
    expression: Annotated[str | None, Option(help="Such as neutral or smile.")] = None,
    role: Annotated[str | None, Option(help="control, gallery, probe or none.")] = None,
    units: Annotated[str | None, Option(help="mm, cm, m, in or um. By default, told from the face's size.")] = None,
    landmarks: Annotated[Path | None, Option(metavar="FILE", help="Their landmarks.")] = None,
    sidecars: Annotated[bool, Option(help="Import a landmark file that is named like its scan.")] = True,
    intrinsics: Intrinsics = None,
    depth_scale: DepthScale = None,
    face: Annotated[
        int | None, Option(min=1, help="Which of several faces, counted from the left as you face them.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the scans with their labels.")] = False,
) -> None:
    """Import scans, and make the project if it is new. A file imported before has its labels updated."""
    from facelab.core.workflows.exchange.plan import plan_import
    from facelab.core.workflows.exchange.scans import import_plan

    plan = plan_import(
        paths,
        subject=subject,
        expression=expression,
        role=role,
        units=units,
        landmarks=landmarks,
        sidecars=sidecars,
        intrinsics=intrinsics,
        depth_scale=depth_scale,
        face=face,
    )
    if dry_run:
        labels = ("subject", "expression", "role", "units")
        rows = ([entry.path, *map(entry.label, labels), entry.landmarks or ""] for entry in plan.entries)
        print_table(("file", *labels, "landmarks"), rows)
    if dry_run or not plan.entries:
        _show_notes(plan.notes)
        report_failures(plan.failures)
        return
    with open_study(path, write=True, create=True) as study, progress_bar() as progress:
        before = len(study.project.scans)
        batch = import_plan(study, plan, progress)
        added = len(study.project.scans) - before
    _show_notes(batch.notes)
    print(f"Scans imported: {added}. Updated: {len(batch.done) - added}. Failed: {len(batch.failures)}.")
    report_failures(batch.failures)


@commands.command("import-landmarks")
def import_landmarks(
    path: ProjectPath,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Landmark files, or folders of them.")],
    scan: Annotated[str | None, Option(help="The scan they belong to. By default, told from their names.")] = None,
    mapping: Annotated[
        list[str] | None, Option("--map", metavar="NAME=LABEL", help="Rename a point; with no label, leave it out.")
    ] = None,
    observer: Annotated[str | None, Option(help="Store them as this observer's set.")] = None,
    replace: Annotated[bool, Option("--replace", help="Also replace points placed in FaceLab.")] = False,
) -> None:
    """Import landmarks onto scans that are in the project."""
    from facelab.core.workflows.exchange import landmarks as landmark_import

    if malformed := [pair for pair in mapping or () if "=" not in pair]:
        raise FaceLabError(f"--map {malformed[0]} should be NAME=LABEL, such as P1=nose_tip.")
    with open_study(path, write=True) as study, progress_bar() as progress:
        batch = landmark_import.import_landmarks(
            study,
            paths,
            scan_id=study.project.find(scan).id if scan else None,
            mapping={
                name.strip(): label.strip() for name, _, label in (pair.rpartition("=") for pair in mapping or ())
            },
            observer=observer,
            replace_placed=replace,
            progress=progress,
        )
    _show_notes(batch.notes)
    print(f"Scans given landmarks: {len(set(batch.done))}.")
    report_failures(batch.failures)


@commands.command()
def export(
    path: ProjectPath,
    out: Out,
    format_name: Format = None,
    scan: Annotated[list[str] | None, Option(metavar="NAME", help="Only this scan. May be repeated.")] = None,
    subject: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this subject's scans. May be repeated.")
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Only scans with this role, expression or attribute.")
    ] = None,
    groups: Annotated[
        str | None, Option(help="Some of scheme,fiducial,chin,mouth,geodesic,boundary,split,extra. Default: all.")
    ] = None,
    units: Annotated[str | None, Option(help="mm, cm, m, in or um. By default, those of each scan's file.")] = None,
    observer: Annotated[str | None, Option(help="This observer's sets, instead of those in use.")] = None,
    all_sets: Annotated[bool, Option("--all-sets", help="Every observer's and sitting's set.")] = False,
    slide: Annotated[bool, Option("--slide", help="Slide semilandmarks to minimise bending energy.")] = False,
) -> None:
    """Write landmarks, in the frame of each scan's own file."""
    from facelab.core.workflows.exchange import exporting

    with open_study(path, write=False) as study, progress_bar() as progress:
        ids = study.select(scan or (), subject or ()) if scan or subject else None
        for name, _, value in (condition.partition("=") for condition in where or ()):
            ids = exporting.scans_with(study, name, value, ids)
        written = exporting.export(
            study,
            out,
            format=format_name,
            scan_ids=ids,
            groups=None if groups is None else groups.split(","),
            units=units,
            observer=observer,
            all_sets=all_sets,
            slide=slide,
            progress=progress,
        )
    _show_export(written)


@commands.command()
def convert(
    source: Annotated[Path, Argument(metavar="IN", help="A landmark file.")],
    out: Out,
    format_name: Format = None,
    rename: Annotated[bool, Option("--rename", help="Give the points that FaceLab knows its labels.")] = False,
) -> None:
    """Convert one landmark file to another, whatever its scheme."""
    from facelab.core.workflows.exchange import exporting

    _show_export(exporting.convert(source, out, format=format_name, rename=rename))


def _show_export(written: "Export") -> None:
    for line in written.notes:
        note(f"Note: {line}")
    # When the landmarks themselves go down a pipe, nothing else may.
    (print if written.files[0].is_file() and written.files[0].parent != Path("/dev") else note)(written.summary)
    report_failures(written.failures)


def _show_notes(notes: list[str]) -> None:
    from facelab.core.formats.reading import merged_notes

    for line in merged_notes(notes):
        note(f"Note: {line}")
