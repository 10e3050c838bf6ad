"""Matching, identifying and verifying."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facelab.cli.console import AsJson, ProjectPath, note, open_study, print_table, progress_bar, report_failures
from facelab.cli.files import DepthScale, Intrinsics
from facelab.core.errors import FaceLabError

if TYPE_CHECKING:
    from facelab.core.workflows.recognition.identification import Identification

commands = typer.Typer()

MethodName = Annotated[
    str, typer.Option("--method", "-m", help="One that `facelab methods` lists, or your own as file.py:Class.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting of the method. Can be repeated.")
]
ScanFiles = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="A scan; or several, or a folder, as frames of one capture. None is imported."
    ),
]
Threshold = Annotated[float | None, typer.Option(help="Accept up to this distance, in place of the calibrated one.")]
Units = Annotated[str | None, typer.Option(help="The file's unit (mm, cm, m, in), if it is not recognised.")]
ScoresFile = Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write all scores; lower is more alike.")]


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs or []]
    if malformed := [name for name, equals, _ in split if not equals]:
        raise FaceLabError(f"Write a setting as NAME=VALUE, not '{malformed[0]}'.")
    return {name.strip(): value for name, _, value in split}


@commands.command()
def match(
    path: ProjectPath, method: MethodName = "robust", settings: Settings = None, scores: ScoresFile = None
) -> None:
    """Match every probe against the gallery, detecting the landmarks they lack, and store the run."""
    from facelab.core.workflows.recognition import matching

    with open_study(path, write=True) as study:
        study.outputs.check_all([scores])
        with progress_bar() as progress:
            run = matching.match(study, method, settings=parse_settings(settings), progress=progress)
        if scores:
            matching.write_scores(study, run, scores)
        rows = [
            (study.project.info(probe).name, best.subject, best.scan, f"{best.distance:.3f}", best.expression)
            for probe in run.info.probes
            for best in matching.candidates(study, run, probe, 1)
        ]
        print_table(["probe", "nearest subject", "scan", "distance", "expression"], rows)
        note(f"Stored run {run.info.id}: {run.info.method}, {len(run.info.probes)} x {len(run.info.gallery)} scans.")
        for line in matching.notes(study, run.info):
            note(line)
        report_failures(matching.failures(study, run.info))


@commands.command()
def identify(
    path: ProjectPath,
    files: ScanFiles,
    top: Annotated[int, typer.Option(min=1, help="How many candidates to list.")] = 5,
    far: Annotated[float, typer.Option(help="The share of strangers that may be accepted as somebody.")] = 0.01,
    threshold: Threshold = None,
    method: MethodName = "robust",
    settings: Settings = None,
    units: Units = None,
    intrinsics: Intrinsics = None,
    depth_scale: DepthScale = None,
    as_json: AsJson = False,
) -> None:
    """Find who in the gallery a scan shows: a match, a stranger, or undecided."""
    from facelab.core.workflows.recognition import identification
    from facelab.core.workflows.recognition.frames import FileOptions

    with open_study(path, write=False) as study, progress_bar() as progress:
        found = identification.identify(
            study,
            files,
            method,
            settings=parse_settings(settings),
            top=top,
            false_accept_rate=far,
            threshold=threshold,
            options=FileOptions(units, intrinsics, depth_scale),
            progress=progress,
        )
    best = found.candidates[0]
    _show(found, as_json, f"Identified as {best.subject or best.scan}", "Nobody in the gallery")


@commands.command()
def verify(
    path: ProjectPath,
    files: ScanFiles,
    subject: Annotated[str, typer.Argument(help="Who the scan is said to show: a subject in the gallery.")],
    far: Annotated[float, typer.Option(help="The share of false claims that may be accepted.")] = 0.001,
    threshold: Threshold = None,
    method: MethodName = "robust",
    settings: Settings = None,
    units: Units = None,
    intrinsics: Intrinsics = None,
    depth_scale: DepthScale = None,
    as_json: AsJson = False,
) -> None:
    """Decide whether a scan shows the subject it is said to."""
    from facelab.core.workflows.recognition import identification
    from facelab.core.workflows.recognition.frames import FileOptions

    with open_study(path, write=False) as study, progress_bar() as progress:
        found = identification.verify(
            study,
            files,
            subject,
            method,
            settings=parse_settings(settings),
            false_accept_rate=far,
            threshold=threshold,
            options=FileOptions(units, intrinsics, depth_scale),
            progress=progress,
        )
    _show(found, as_json, f"Accepted as {subject}", f"Rejected as {subject}")


@commands.command()
def fuse(
    path: ProjectPath,
    frames: Annotated[list[str], typer.Argument(metavar="FRAME...", help="Scans of the project, files, or a folder.")],
    name: Annotated[str | None, typer.Option(help="Of the new scan; by default, after the frames.")] = None,
    subject: Annotated[str | None, typer.Option(help="Who it shows; by default, as the frames are labelled.")] = None,
    role: Annotated[str | None, typer.Option(help="gallery, probe, control or none; by default, the frames'.")] = None,
    units: Units = None,
    intrinsics: Intrinsics = None,
    depth_scale: DepthScale = None,
) -> None:
    """Fuse the frames of one capture into one scan of the project. Frames in the project lose their role."""
    from facelab.core.workflows.recognition.frames import FileOptions, fuse, named_frames

    with open_study(path, write=True) as study:
        with progress_bar() as progress:
            given = named_frames(study, frames)
            batch = fuse(
                study,
                given,
                name=name,
                subject=subject,
                role=role,
                options=FileOptions(units, intrinsics, depth_scale),
                progress=progress,
            )
        scan = study.project.info(batch.done[0])
    for line in batch.notes:
        note(line)
    print(f"Fused {scan.attributes['frames']} frames into {scan.name}.")


@commands.command()
def runs(
    path: ProjectPath,
    run_id: Annotated[int | None, typer.Option("--run", help="The run to export; by default the newest.")] = None,
    scores: ScoresFile = None,
) -> None:
    """List the stored runs, or export the scores of one."""
    from facelab.core.workflows.recognition import matching

    with open_study(path, write=False) as study:
        if not study.project.runs:
            raise FaceLabError(f"{path.name} has no runs yet. `facelab match` makes one.")
        listed = study.project.runs if run_id is None else [study.project.run(run_id, fits=False).info]
        if scores:
            listed = listed[-1:]
            matching.write_scores(study, study.project.run(listed[0].id, fits=False), scores)
        rows = [
            (
                *(run.id, run.created, run.method, len(run.probes), len(run.gallery), len(run.failures)),
                "current" if matching.is_current(study, run) else "outdated",
                " ".join(f"{name}={value}" for name, value in run.settings.items()),
            )
            for run in listed
        ]
    print_table(["run", "made", "method", "probes", "gallery", "failed", "state", "settings"], rows)


@commands.command()
def methods() -> None:
    """List the matching methods and their settings."""
    from dataclasses import fields

    from facelab.core.matching.methods import METHODS, make_method

    for name, entry in METHODS.items():
        print(f"{name}: {entry.summary}")
        for setting in fields(make_method(name)):
            choices = f" ({' or '.join(setting.metadata['choices'])})" if setting.metadata["choices"] else ""
            print(f"    {f'{setting.name}={setting.default}':<22}{setting.metadata['description']}{choices}")


def _show(found: "Identification", as_json: bool, accepted: str, rejected: str) -> None:
    if as_json:
        print(json.dumps(found.as_json(), indent=2))
    else:
        if found.threshold is None:
            print("No decision: this method is not calibrated as it is set. Give --threshold to get one.")
        else:
            headline = {"match": accepted, "stranger": rejected, "undecided": f"Undecided: {found.reason}"}[
                found.verdict
            ]
            print(f"{headline} (threshold {found.threshold:.3f}). {found.decision.advice}".rstrip())
        rows = [(each.subject, each.scan, f"{each.distance:.3f}", each.expression) for each in found.candidates]
        print_table(["subject", "scan", "distance", "expression"], rows)
    for line in found.notes:
        note(line)
    report_failures(found.failures)
