"""`facelab compare`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from facelab.cli.console import AsJson, ProjectPath, note, open_study, print_table, progress_bar
from facelab.core.errors import FaceLabError

commands = typer.Typer()


@commands.command()
def compare(
    path: ProjectPath,
    reference: Annotated[str, typer.Argument(metavar="REFERENCE", help="The scan that stays in place, by name.")],
    other: Annotated[str, typer.Argument(metavar="OTHER", help="The scan that is laid on it.")],
    region: Annotated[
        str | None, typer.Option(help="What to align on: forehead (the default), upper, nose, face, landmarks or none.")
    ] = None,
    around: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Align on a patch about this landmark instead; repeatable."),
    ] = None,
    radius: Annotated[float, typer.Option(help="Of each patch, in mm.")] = 15.0,
    distances: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write each vertex's distance.")] = None,
    landmarks: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write the displacements.")] = None,
    aligned: Annotated[Path | None, typer.Option(metavar="OUT.ply", help="Write OTHER, aligned.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how two scans differ, after aligning them rigidly."""
    from facelab.core.matching.superimposition import DEFAULT_REGION, REGIONS
    from facelab.core.workflows.morphometry import compare as job

    if around and region not in (None, "patches"):
        raise FaceLabError("Give either --region or --around, not both.")
    with open_study(path, write=False) as study, progress_bar() as progress:
        study.outputs.check_all([distances, landmarks, aligned])
        ids = study.project.find(reference).id, study.project.find(other).id
        result = job.compare(
            study, *ids, region=region or DEFAULT_REGION, around=around or (), radius=radius, progress=progress
        )
        if aligned:
            job.write_aligned(study, result, aligned)
        if distances:
            job.write_distances(study, result, distances)
        if landmarks:
            job.write_displacements(study, result, landmarks)
    for remark in result.notes:
        note(remark)
    if as_json:
        print(json.dumps(result.summary(), indent=2))
        return
    print(f"{result.other.name} against {result.reference.name}. Aligned on: {REGIONS[result.region.name].lower()}.\n")
    rows = []
    for name, part in (("Face", result.face), ("Aligned region", result.aligned)):
        if part:
            sizes = (f"{size:.2f}" for size in (part.mean_absolute, part.rms, part.percentile_95))
            rows.append([name, f"{part.mean:+z.2f}", *sizes, f"{part.covered:.0%}"])
    print_table(["Surface (mm)", "Mean", "Mean absolute", "RMS", "95% within", "Covered"], rows)
    print()
    print_table(
        ["Landmark (mm)", "Left", "Up", "Forward", "Distance", "Sources"],
        [
            [moved.label, *(f"{along:+z.2f}" for along in moved.shift), f"{moved.length:.2f}", ", ".join(moved.sources)]
            for moved in result.displacements
        ],
    )
