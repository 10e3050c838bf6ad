"""Commands on landmarks: checks, measurements and observers."""

import json
from pathlib import Path
from typing import Annotated

import typer

from facelab.cli.console import AsJson, ProjectPath, note, open_study, print_table, progress_bar, report_failures
from facelab.core.errors import FaceLabError

commands = typer.Typer()
_RATER = "An observer, as NAME or NAME:SITTING"


@commands.command()
def check(path: ProjectPath, as_json: AsJson = False) -> None:
    """List swapped, misplaced and outlying landmarks, and those off the surface."""
    from facelab.core.workflows.annotation.checks import check_landmarks

    with open_study(path, write=False) as study, progress_bar() as progress:
        checked = sum(bool(scan.settled or scan.proposed) for scan in study.project.scans)
        findings = check_landmarks(study, progress=progress)
    if as_json:
        print(
            json.dumps({"checked": checked, "findings": [{"scan": scan.name} | vars(each) for scan, each in findings]})
        )
        return
    if findings:
        print_table(("scan", "fault", "detail"), ((scan.name, each.fault, each.message) for scan, each in findings))
    print(f"Scans checked: {checked}. Findings: {len(findings)}.")


@commands.command()
def measure(
    path: ProjectPath,
    out: Annotated[Path | None, typer.Argument(metavar="[OUT.csv]", help="Without it, the table is printed.")] = None,
    scan: Annotated[list[str] | None, typer.Option(help="Only this scan.")] = None,
    add: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=KIND:A[,B...]",
            help="Define a measurement and keep it in the project. KIND is distance, surface, angle, to-line, "
            "to-plane or to-midplane.",
        ),
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Forget one that you defined.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.pdf", help="One page of one --scan instead.")] = None,
) -> None:
    """Measure distances and angles on every scan, with its attributes."""
    from facelab.core.formats.tables import table_text
    from facelab.core.landmarks.measurements import Measurement
    from facelab.core.workflows.annotation import measurements

    with open_study(path, write=bool(add or remove)) as study:
        ids = study.select(scan) if scan else None
        for name in remove or ():
            measurements.remove_measurement(study, name)
        for text in add or ():
            name, _, definition = text.rpartition("=")
            kind, colon, points = definition.partition(":")
            if not (name and colon):
                raise FaceLabError(f"Write {text!r} as NAME=KIND:A,B, such as Nose=distance:nasion,nose_tip.")
            labels = tuple(label.strip() for label in points.split(","))
            kind = kind.strip().lower().replace("-", " ")
            measurements.add_measurement(study, Measurement(name.strip(), kind, labels))  # type: ignore[arg-type]
        if report:
            from facelab.core.workflows.morphometry.reports import write_measurement_report

            study.outputs.check_all([out, report])
            write_measurement_report(study, ids, report)
            if not out:
                return
        with progress_bar() as progress:
            if out:
                measurements.export_measurements(study, out, ids, progress=progress)
                return
            table = measurements.measurement_table(study, ids, progress=progress)
    print(table_text(*table).replace("\r\n", "\n"), end="")  # stdout has line endings of its own


@commands.command()
def observers(
    path: ProjectPath,
    use: Annotated[str | None, typer.Option(metavar="NAME", help=f"{_RATER}, whose sets to use from now on.")] = None,
    scan: Annotated[list[str] | None, typer.Option(help="With --use: only on this scan.")] = None,
    blind: Annotated[
        bool | None, typer.Option(help="Whether observers are kept from proposals.", show_default=False)
    ] = None,
) -> None:
    """List who has placed landmarks, or choose whose are edited, matched and exported."""
    from facelab.core.workflows.annotation.observers import Rater, list_raters, set_blind, use_rater

    with open_study(path, write=(use, blind) != (None, None)) as study:
        if blind is not None:
            set_blind(study, blind)
        if study.blind:
            note("Blind mode is on: no proposals are shown or stored.")
        if use is not None:
            use_rater(study, Rater.parse(use), study.select(scan) if scan else None)
        in_use = [Rater(each.observer, each.sitting) for each in study.project.scans]
        counts = dict.fromkeys(in_use, 0) | list_raters(study)
    rows = ((*rater, count, in_use.count(rater)) for rater, count in counts.items())
    print_table(("observer", "sitting", "scans with points", "in use on"), rows)


@commands.command()
def merge(
    path: ProjectPath,
    copy: Annotated[Path, typer.Argument(metavar="COPY", help="A colleague's copy of the project.")],
    observer: Annotated[str | None, typer.Option(help="File their points under this name.")] = None,
) -> None:
    """Bring in the landmarks from another copy of the project. Yours are never changed."""
    from facelab.core.workflows.annotation.observers import merge_landmarks

    with open_study(path, write=True) as study, progress_bar() as progress:
        batch = merge_landmarks(study, copy, observer=observer, progress=progress)
    print("\n".join(batch.notes) or f"{copy.name} has no landmarks that are not here already.")
    report_failures(batch.failures)


@commands.command()
def agreement(
    path: ProjectPath,
    first: Annotated[str | None, typer.Argument(help=f"{_RATER}.")] = None,
    second: Annotated[str | None, typer.Argument(help=f"{_RATER}, or detector.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write the table.")] = None,
    points: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write every single distance.")] = None,
    as_json: AsJson = False,
) -> None:
    """How far apart two observers, two sittings, or an observer and the detector place each landmark, in mm."""
    from facelab.core.workflows.annotation import observers

    with open_study(path, write=False) as study, progress_bar() as progress:
        known = list(observers.list_raters(study))
        raters = [observers.Rater.parse(text) for text in (first, second) if text] or known
        if not 0 < len(raters) <= 2 or not {*known, observers.DETECTOR}.issuperset(raters):
            names = ", ".join(map(str, known))
            raise FaceLabError(f"Name two of: {names}, detector." if known else "Nobody has placed landmarks yet.")
        if len(raters) == 1:
            note("Comparing with the detector.")
        result = observers.agreement(study, *[*raters, observers.DETECTOR][:2], progress=progress)
        study.outputs.check_all([out, points])
        for target, each_point in ((out, False), (points, True)):
            if target:
                observers.export_agreement(study, result, target, each_point=each_point)
    if as_json:
        summary = {"first": result.first, "second": result.second, "overall": result.overall._asdict()}
        print(json.dumps(summary | {"landmarks": [row._asdict() for row in result.by_landmark]}, indent=2))
        return
    print(f"{result.first} against {result.second}, in mm. Scans: {len(result.scans)}.\n")
    rows = [*result.by_landmark, result.overall]
    cells = ([f"{cell:.2f}" if isinstance(cell, float) else cell or "" for cell in row] for row in rows)
    print_table(("landmark", "points", "mean", "SD", "median", "largest", "largest on"), cells)
