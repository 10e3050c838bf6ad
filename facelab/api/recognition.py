"""Matching, identifying and verifying.

A `method` is a name that `facelab methods` lists, "file.py:Class", or a `facelab.Method` of your own. Its `settings`
are given by name. Lower scores mean more alike.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from facelab.api.arguments import AnyProject, Names, Paths, opened, scan_ids, warn
from facelab.core.matching.methods import DEFAULT_METHOD, MethodSpec
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.project.records import Run, ScanInfo
from facelab.core.workflows.recognition import frames, identification, matching
from facelab.core.workflows.recognition.identification import Identification


def match(
    project: AnyProject,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    probes: Names = None,
    gallery: Names = None,
    scores: AnyPath | None = None,
    progress: Progress = silent,
) -> Run:
    """Matches every probe against every gallery scan, and stores the run.

    Args:
        method, settings: One that `facelab methods` lists, or a `facelab.Method`, and its settings by name.
        probes, gallery: Names of scans; by default, those that have the role.
        scores: A CSV file to write them to.

    Returns:
        The run: `scores` (probes, gallery), lower for more alike and NaN for a failure; `fits`; and `info`, whose
        `probes` and `gallery` are the scans' ids. `fits["stopped"]` marks the pairs that `robust` stopped early.
    """
    with opened(project, write=True) as study:
        study.outputs.check_all([scores])
        sides = scan_ids(study, probes), scan_ids(study, gallery)
        run = matching.match(study, method, settings=settings, probes=sides[0], gallery=sides[1], progress=progress)
        if scores:
            matching.write_scores(study, run, scores)
        warn(matching.failures(study, run.info) + matching.notes(study, run.info))
    return run


def identify(
    project: AnyProject,
    file: Paths,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    top: int = 5,
    false_accept_rate: float = 0.01,
    threshold: float | None = None,
    units: str | None = None,
    intrinsics: AnyPath | Sequence[float] | None = None,
    depth_scale: float | None = None,
    progress: Progress = silent,
) -> Identification:
    """Finds who in the gallery a scan's file shows, if anybody. The scan is not added to the project.

    Args:
        file: A scan; or several, or a folder, which are fused as frames of one capture.
        top: How many candidates to list.
        false_accept_rate: The share of strangers that may be accepted as somebody.
        threshold: Accepts up to this distance, in place of the calibrated one.
        units: Of the file, if they cannot be told from the size of the face.
        intrinsics, depth_scale: For depth images, as `import_scans` takes them.

    Returns:
        The `candidates`, best first; the `verdict`, which is "match", "stranger" or "undecided", the last with a
        `reason`; `accepted`, which is true only for a match; the `threshold`; and `notes`.
    """
    with opened(project, write=False) as study:
        found = identification.identify(
            study,
            file,
            method,
            settings=settings,
            top=top,
            false_accept_rate=false_accept_rate,
            threshold=threshold,
            options=frames.FileOptions(units, intrinsics, depth_scale),
            progress=progress,
        )
    warn(found.failures)
    return found


def verify(
    project: AnyProject,
    file: Paths,
    subject: str,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    false_accept_rate: float = 0.001,
    threshold: float | None = None,
    units: str | None = None,
    intrinsics: AnyPath | Sequence[float] | None = None,
    depth_scale: float | None = None,
    progress: Progress = silent,
) -> Identification:
    """Decides whether a scan's file shows a subject of the gallery.

    `false_accept_rate` is the share of false claims that may be accepted. All else is as in `identify`.
    """
    with opened(project, write=False) as study:
        found = identification.verify(
            study,
            file,
            subject,
            method,
            settings=settings,
            false_accept_rate=false_accept_rate,
            threshold=threshold,
            options=frames.FileOptions(units, intrinsics, depth_scale),
            progress=progress,
        )
    warn(found.failures)
    return found


def fuse(
    project: AnyProject,
    scans: Paths,
    *,
    name: str | None = None,
    subject: str | None = None,
    role: str | None = None,
    units: str | None = None,
    intrinsics: AnyPath | Sequence[float] | None = None,
    depth_scale: float | None = None,
    progress: Progress = silent,
) -> ScanInfo:
    """Fuses the frames of one capture into one new scan of the project, and returns its record.

    Args:
        scans: Names of the project's scans, files, or a folder. Those in the project lose their role.
        name: Of the new scan; by default, after the frames.
        subject, role: By default, as the frames are labelled.
        units: Of the files, if they cannot be told from the size of the face.
        intrinsics, depth_scale: For depth images, as `import_scans` takes them.
    """
    with opened(project, write=True) as study:
        given = frames.named_frames(study, scans)
        batch = frames.fuse(
            study,
            given,
            name=name,
            subject=subject,
            role=role,
            options=frames.FileOptions(units, intrinsics, depth_scale),
            progress=progress,
        )
        warn(batch.notes)
        return study.project.info(batch.done[0])
