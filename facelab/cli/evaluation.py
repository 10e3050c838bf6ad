"""`facelab evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from facelab.cli.console import AsJson, ProjectPath, note, open_study, print_table, progress_bar
from facelab.cli.matching import Settings, parse_settings
from facelab.core.errors import FaceLabError

if TYPE_CHECKING:
    from facelab.core.evaluation.results import Experiment
    from facelab.core.evaluation.tables import Table
    from facelab.core.matching.protocol import Method

commands = typer.Typer()

Names = list[str] | None


@commands.command()
def evaluate(
    path: ProjectPath,
    method: Annotated[Names, Option("--method", "-m", help="Repeat it to compare several. [default: robust]")] = None,
    settings: Settings = None,
    other: Annotated[
        list[Path] | None, Option(metavar="SCORES.csv", help="Another program's scores; alone with --method none.")
    ] = None,
    protocol: Annotated[str, Option(metavar="P", help="roles, first-neutral, all-against-all or open-set.")] = "roles",
    gallery_list: Annotated[Path | None, Option(metavar="FILE", help="The gallery's scans, one a line.")] = None,
    probe_list: Annotated[Path | None, Option(metavar="FILE", help="The probes, one a line.")] = None,
    mask: Annotated[Path | None, Option(metavar="PAIRS.csv", help="The pairs that count.")] = None,
    far: Annotated[float, Option(metavar="RATE", help="The false-accept rate to verify at.")] = 0.001,
    probe_landmarks: Annotated[
        bool, Option("--probe-landmarks", help="Use landmarks that people gave the probes; real probes have none.")
    ] = False,
    by: Annotated[Names, Option(metavar="NAME", help='expression, "expression size", yaw or an attribute.')] = None,
    misses: Annotated[bool, Option("--misses", help="List the probes that are not ranked first.")] = False,
    degrade: Annotated[bool, Option("--degrade", help="Also match decimated, noisy and holed probes.")] = False,
    degrade_probes: Annotated[int | None, Option(metavar="N", min=1, help="Degrade only N probes a subject.")] = None,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Write a self-contained report.")] = None,
    export: Annotated[Path | None, Option(metavar="FOLDER", help="Write plots (PDF, SVG, PNG) and CSV files.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rank-1, verification rate and equal error rate, with intervals. Matches if no current run is stored."""
    from facelab.core.evaluation.protocols import Protocol
    from facelab.core.workflows.recognition import degradation, evaluation, reports

    if export and export.is_file():
        raise FaceLabError(f"{export} is a file. Give --export the name of a folder.")
    methods = [] if other and method == ["none"] else _methods(method or ["robust"], settings)
    chosen = Protocol.from_files(protocol, gallery_list, probe_list, mask)
    with open_study(path, write=None) as study, progress_bar() as progress:
        study.outputs.spare(*(other or ()), gallery_list, probe_list, mask)
        study.outputs.check_all([report])
        reports.check_breakdowns(study, chosen, by or ())
        theirs = [evaluation.evaluate_scores(study, each, protocol=chosen, far=far) for each in other or ()]
        ours = [
            evaluation.evaluate(
                study, each, protocol=chosen, far=far, probe_landmarks=probe_landmarks, progress=progress
            )
            for each in methods
        ]
        degraded = [
            degradation.degradation_study(
                study, each, protocol=chosen, far=far, probes_per_subject=degrade_probes, progress=progress
            )
            for each in (methods if degrade or degrade_probes else ())
        ]
        shown = reports.experiment(study, [*ours, *theirs], by=by or (), degraded=degraded, progress=progress)
        if report or export:
            whole = shown if by else reports.experiment(study, shown.evaluations, degraded=degraded, progress=progress)
            if report:
                reports.write_report(study, whole, report, progress=progress)
            if export:
                reports.export_results(study, whole, export, progress=progress)
    for warning in shown.warnings:
        note(f"Warning: {warning}")
    if as_json:
        print(json.dumps(shown.as_dict(), indent=2))
    else:
        _print_experiment(shown, misses)


def show(table: "Table") -> None:
    print_table(table.header, table.rows)
    if table.footnote:
        print(table.footnote)


def _print_experiment(experiment: "Experiment", misses: bool) -> None:
    from facelab.core.evaluation import tables

    show(tables.summary(experiment.evaluations))
    for by in experiment.by:
        print()
        show(tables.breakdown(experiment.evaluations, by))
    for steps in experiment.degraded:
        print(f"\nDegraded probes: {steps[0][1].name}")
        show(tables.degradation(steps))
    for each in experiment.evaluations if misses else ():
        print(f"\nMisses: {each.name}")
        show(tables.misses(each.misses()))


def _methods(names: list[str], settings: Names) -> "list[Method]":
    """Each setting goes to the methods that have it, so that a method can be tuned beside its baselines."""
    from facelab.core.matching.methods import make_method

    given = parse_settings(settings)
    methods = [make_method(name) for name in dict.fromkeys(names)]
    known = {name for method in methods for name in method.settings}
    return [
        make_method(method, {k: v for k, v in given.items() if k in method.settings or k not in known})
        for method in methods
    ]
