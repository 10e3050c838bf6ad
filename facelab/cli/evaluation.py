"""`facelab evaluate` and `facelab threshold`."""

import json
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from facelab.cli.console import AsJson, ProjectPath, note, open_study, print_table, progress_bar
from facelab.cli.matching import MethodName, Settings, parse_settings
from facelab.core.errors import FaceLabError

if TYPE_CHECKING:
    from facelab.core.evaluation.results import Experiment
    from facelab.core.evaluation.tables import Table

commands = typer.Typer()

Names = list[str] | None
_PROTOCOLS = "roles, first-neutral, all-against-all or open-set."


@commands.command()
def evaluate(
    path: ProjectPath,
    method: Annotated[
        Names,
        Option(
            "--method", "-m", metavar="M", help='Repeat it to compare, as in "lu-jain (modes=2)". [default: robust]'
        ),
    ] = None,
    settings: Annotated[
        Names, Option("--set", metavar="NAME=VALUE", help="For the methods that have it. Each value gives a row.")
    ] = None,
    other: Annotated[
        list[Path] | None, Option(metavar="SCORES.csv", help="Another program's scores; alone with --method none.")
    ] = None,
    polarity: Annotated[
        Names, Option(metavar="WORD", help="distance or similarity: what those files hold. One for all, or one each.")
    ] = None,
    protocol: Annotated[
        str | None, Option(metavar="P", help=f"{_PROTOCOLS} [default: roles; first-neutral if there is no gallery]")
    ] = None,
    gallery_list: Annotated[Path | None, Option(metavar="FILE", help="The gallery's scans, one a line.")] = None,
    probe_list: Annotated[Path | None, Option(metavar="FILE", help="The probes, one a line.")] = None,
    mask: Annotated[Path | None, Option(metavar="PAIRS.csv", help="The pairs that count.")] = None,
    far: Annotated[float, Option(metavar="RATE", help="The false-accept rate to verify at.")] = 0.001,
    probe_landmarks: Annotated[
        bool, Option("--probe-landmarks", help="Use landmarks that people gave the probes; real probes have none.")
    ] = False,
    by: Annotated[Names, Option(metavar="NAME", help="expression, yaw, quality, cover or an attribute.")] = None,
    misses: Annotated[bool, Option("--misses", help="List the probes that are not ranked first.")] = False,
    degrade: Annotated[bool, Option("--degrade", help="Also match decimated, noisy and holed probes.")] = False,
    degradation: Annotated[
        Names, Option(metavar="NAME", help="Or those of your choice: noise-1.5, depth-camera, cover-hand, half-face...")
    ] = None,
    degrade_probes: Annotated[int | None, Option(metavar="N", min=1, help="Degrade only N probes a subject.")] = None,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Write a self-contained report.")] = None,
    export: Annotated[Path | None, Option(metavar="FOLDER", help="Write plots (PDF, SVG, PNG) and CSV files.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rank-1, verification rate and equal error rate, with intervals. Matches if no current run is stored."""
    from facelab.core.evaluation.protocols import AUTO, Protocol
    from facelab.core.workflows.recognition import experiments

    if export and export.is_file():
        raise FaceLabError(f"{export} is a file. Give --export the name of a folder.")
    values = defaultdict(list)
    for pair in settings or ():
        for name, value in parse_settings([pair]).items():
            values[name].append(value)
    methods = [] if other and method == ["none"] else experiments.variants(method or ["robust"], values)
    chosen = Protocol.from_files(protocol or AUTO, gallery_list, probe_list, mask)
    with open_study(path, write=None) as study, progress_bar() as progress:
        study.outputs.spare(gallery_list, probe_list, mask)
        shown = experiments.run_experiment(
            study,
            methods,
            other=other or (),
            polarity=polarity or (),
            protocol=chosen,
            far=far,
            probe_landmarks=probe_landmarks,
            by=by or (),
            degradations=degradation or (None if degrade or degrade_probes else ()),
            probes_per_subject=degrade_probes,
            report=report,
            export=export,
            progress=progress,
        )
    for warning in shown.warnings:
        note(f"Warning: {warning}")
    if as_json:
        print(json.dumps(shown.as_dict(), indent=2))
    else:
        _print_experiment(shown, misses)


@commands.command()
def threshold(
    path: ProjectPath,
    method: MethodName = "robust",
    settings: Settings = None,
    protocol: Annotated[str, Option(metavar="P", help=_PROTOCOLS)] = "roles",
    far: Annotated[float, Option(metavar="RATE", help="The false-accept rate to print it for; all are kept.")] = 0.001,
    forget: Annotated[bool, Option("--forget", help="Remove it, and go back to the method's calibration.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure a method's threshold on the project's own scans, and keep it for identify, verify and the window."""
    from facelab.core.evaluation.metrics import check_far
    from facelab.core.matching.methods import make_method
    from facelab.core.workflows.recognition import thresholds

    check_far(far)
    made = make_method(method, parse_settings(settings))
    with open_study(path, write=True) as study, progress_bar() as progress:
        if forget:
            thresholds.forget_threshold(study, made)
            note("The threshold was removed.")
            return
        measured = thresholds.measure_threshold(study, made, protocol, progress)
    print(json.dumps(measured.as_dict(far), indent=2) if as_json else measured.summary(far))


def show(table: "Table") -> None:
    print_table(table.header, table.rows)
    if table.footnote:
        print(table.footnote)


def _print_experiment(experiment: "Experiment", misses: bool) -> None:
    from facelab.core.evaluation import tables

    show(tables.summary(experiment.evaluations))
    if len(experiment.evaluations) > 1:
        print()
        show(tables.paired(experiment.evaluations, experiment.evaluations[0]))
    for by in experiment.by:
        print()
        show(tables.breakdown(experiment.evaluations, by))
    if experiment.degraded:
        print("\nDegraded probes")
        show(tables.degradation(experiment.degraded))
    for each in experiment.evaluations if misses else ():
        print(f"\nMisses: {each.name}")
        show(tables.misses(each.misses()))
