"""Scans and landmarks in, and landmarks out."""

from collections.abc import Mapping, Sequence

from facelab.api.arguments import AnyProject, Names, Paths, opened, scan_ids, several, warn
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.workflows.batch import Batch
from facelab.core.workflows.exchange import exporting
from facelab.core.workflows.exchange import landmarks as landmark_import
from facelab.core.workflows.exchange import scans as scan_import
from facelab.core.workflows.exchange.exporting import Export, convert
from facelab.core.workflows.exchange.scans import Imported

__all__ = ["convert", "export", "import_landmarks", "import_scans"]


def import_scans(
    project: AnyProject,
    paths: Paths,
    *,
    subject: str | None = None,
    expression: str | None = None,
    role: str | None = None,
    units: str | None = None,
    landmarks: AnyPath | None = None,
    sidecars: bool = True,
    intrinsics: AnyPath | Sequence[float] | None = None,
    depth_scale: float | None = None,
    face: int | None = None,
    progress: Progress = silent,
) -> Imported:
    """Imports scans, depth images, folders or manifests, and makes the project if it is new.

    A scan that the project has already, even from another folder, only has its labels updated.

    Args:
        subject, expression: Labels for all these scans. By default a manifest's, or else read from the file names.
        role: "gallery", "probe", "control" or "none".
        units: "mm", "cm", "m", "in" or "um". By default they are told from the size of the face.
        landmarks: A file that holds these scans' landmarks.
        sidecars: Whether to import a landmark file that is named like its scan.
        intrinsics: For depth images: (fx, fy, cx, cy) in pixels, or a JSON file. By default, one that lies beside them.
        depth_scale: A depth image's values per metre, such as 1000. By default the JSON's, or else millimetres.
        face: Which of several faces, counted from 1 on the left as you face them. It may be changed by importing again.

    Returns:
        The ids of the scans that were `done`, the `failures`, `notes` on what was assumed, and the ids of the scans
        with `several_faces`.
    """
    with opened(project, write=True, create=True) as study:
        batch = scan_import.import_scans(
            study,
            several(paths),
            subject=subject,
            expression=expression,
            role=role,
            units=units,
            landmarks=landmarks,
            sidecars=sidecars,
            intrinsics=intrinsics,
            depth_scale=depth_scale,
            face=face,
            progress=progress,
        )
    warn(batch.failures)
    return batch


def import_landmarks(
    project: AnyProject,
    paths: Paths,
    *,
    scan: str | None = None,
    mapping: Mapping[str, str] | None = None,
    observer: str | None = None,
    replace_placed: bool = False,
    progress: Progress = silent,
) -> Batch:
    """Imports landmark files, or folders of them, on to scans that are in the project.

    Args:
        scan: The scan that they belong to. By default, the one that each names or is named after.
        mapping: From a file's names to the project's labels; an empty label leaves a point out.
        observer: Stores them as this observer's set.
        replace_placed: Whether points that a person placed in FaceLab are replaced too.

    Returns:
        The ids of the scans that were `done`, the `failures`, and `notes`.
    """
    with opened(project, write=True) as study:
        batch = landmark_import.import_landmarks(
            study,
            several(paths),
            scan_id=study.scan(scan).id if scan else None,
            mapping=mapping,
            observer=observer,
            replace_placed=replace_placed,
            progress=progress,
        )
    warn(batch.failures)
    return batch


def export(
    project: AnyProject,
    out: AnyPath,
    *,
    format: str | None = None,
    scans: Names = None,
    groups: Names = None,
    units: str | None = None,
    observer: str | None = None,
    all_sets: bool = False,
    slide: bool = False,
    progress: Progress = silent,
) -> Export:
    """Writes landmarks for other programs, in the frame of each scan's own file.

    Args:
        out: A file; or a folder, for a format that holds one scan a file.
        format: "csv", "json", "tps", "mrk.json", "pp", "pts" or "ljson". By default, the ending of `out`.
        scans: Their names; by default all.
        groups: Some of "scheme", "fiducial", "chin", "mouth", "geodesic", "boundary", "split" and "extra".
        units: "mm", "cm", "m", "in" or "um". By default, those of each scan's file.
        observer: This observer's sets, instead of those in use.
        all_sets: Every observer's and sitting's set.
        slide: Slides the semilandmarks of the scheme's curves and patches, to minimise bending energy.

    Returns:
        The `files` written, and the counts of `points` and of `unreviewed` ones.
    """
    with opened(project, write=False) as study:
        written = exporting.export(
            study,
            out,
            format=format,
            scan_ids=scan_ids(study, scans),
            groups=groups.split(",") if isinstance(groups, str) else None if groups is None else list(groups),
            units=units,
            observer=observer,
            all_sets=all_sets,
            slide=slide,
            progress=progress,
        )
    warn(written.failures)
    return written
