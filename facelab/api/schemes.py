"""Choosing and editing the scheme: which points, curves and patches every scan gets."""

import numpy as np
from numpy.typing import ArrayLike

from facelab.api.arguments import AnyProject, Names, opened, scan_ids
from facelab.core.landmarks.schemes import Scheme
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.study.study import Study
from facelab.core.workflows.annotation import scheme_additions, scheme_editing, schemes, semilandmarks
from facelab.core.workflows.annotation.scheme_additions import DEFAULT_COUNT, DEFAULT_GRID, Through


def scheme(
    project: AnyProject,
    source: AnyPath | None = None,
    *,
    rename: str | None = None,
    forget_others: bool = False,
    save: AnyPath | None = None,
) -> Scheme:
    """Returns the project's scheme, after changing it to `source` if that is given. No placed point is removed.

    Args:
        source: "paper", "clinical", a scheme file, or the name of a scheme that the project had before.
        rename: Another name for it.
        forget_others: Forgets the schemes that the project had before.
        save: A file to write the scheme to.

    Returns:
        Its `labels` in the click order, their `definitions`, and its curves and patches as `groups`.
    """
    with opened(project, write=source is not None or rename is not None or forget_others) as study:
        if source is not None:
            schemes.set_scheme(study, source)
        if rename is not None:
            scheme_editing.rename_scheme(study, rename)
        if forget_others:
            schemes.forget_other_schemes(study)
        if save:
            schemes.save_scheme(study, save)
        return study.scheme


def add_point(
    project: AnyProject,
    name: str,
    *,
    scan: str | None = None,
    position: ArrayLike | None = None,
    paired: bool = False,
    definition: str = "",
    label: str = "",
) -> list[str]:
    """Adds a point to the scheme, and returns its label, or the two of a pair. `detect` then proposes it everywhere.

    Args:
        name: Such as "Brow peak". The name of a built-in point, such as "Glabella", brings that one in.
        scan, position: Its first example, in mm in that scan's frame. Without one, its examples are the points of its
            label that the scans have, or later get.
        paired: Makes a right and a left one.
        label: What files call it; by default made from the name, as `brow_peak`.
    """
    with opened(project, write=True) as study:
        return scheme_additions.add_point(
            study, name, label=label, definition=definition, paired=paired, scan_id=_id(study, scan), position=position
        )


def add_curve(
    project: AnyProject,
    name: str,
    through: Through,
    *,
    count: int = DEFAULT_COUNT,
    closed: bool = False,
    paired: bool = False,
    scan: str | None = None,
    label: str = "",
) -> list[str]:
    """Adds a curve of evenly spaced semilandmarks to the scheme, and returns its label, or the two of a pair.

    Args:
        through: Its points in order. Each is the label of one in the scheme, or a position in mm on `scan`, which
            becomes a landmark if it is an end, and otherwise a guide point.
        count: How many semilandmarks. A symmetric curve may get one or two more or fewer, to stay symmetric.
        closed: Joins the last point to the first.
        paired: Adds its mirror image on the other side of the face too.
    """
    with opened(project, write=True) as study:
        return scheme_additions.add_curve(
            study, name, through, count=count, closed=closed, paired=paired, label=label, scan_id=_id(study, scan)
        )


def add_patch(
    project: AnyProject,
    name: str,
    corners: Through,
    *,
    grid: tuple[int, int] = DEFAULT_GRID,
    paired: bool = False,
    scan: str | None = None,
    label: str = "",
) -> list[str]:
    """Adds a grid of semilandmarks to the scheme, and returns its label, or the two of a pair.

    Args:
        corners: Four, each the label of a point in the scheme or a position in mm on `scan`.
        grid: Its rows and columns. A row runs in the direction from the first corner to the second.
        paired: Adds its mirror image on the other side of the face too.
    """
    with opened(project, write=True) as study:
        return scheme_additions.add_patch(
            study, name, corners, grid=grid, paired=paired, label=label, scan_id=_id(study, scan)
        )


def edit_scheme(
    project: AnyProject,
    label: str,
    *,
    name: str | None = None,
    new_label: str | None = None,
    definition: str | None = None,
    paired: bool | None = None,
    place: int | None = None,
    count: int | None = None,
    grid: tuple[int, int] | None = None,
) -> str:
    """Changes a point, curve or patch of the scheme, and returns its label now. What is None stays as it is.

    Args:
        label: Which one. For a pair, either side: both change.
        new_label: For a pair, without the side. The points on all scans and your measurements follow.
        paired: Gives a point its other side, or takes that away.
        place: A point's place in the click order, from 1.
        count: A curve's number of semilandmarks.
        grid: A patch's rows and columns.
    """
    with opened(project, write=True) as study:
        return scheme_editing.change(
            study,
            label,
            name=name,
            new_label=new_label,
            definition=definition,
            paired=paired,
            place=place,
            count=count,
            grid=grid,
        )


def remove_from_scheme(project: AnyProject, label: str, *, erase: bool = False) -> list[str]:
    """Takes a point, curve or patch out of the scheme, with its other side. Returns the labels of the points that go.

    What people placed on the scans stays there, unless `erase`.
    """
    with opened(project, write=True) as study:
        return scheme_editing.remove(study, label, erase=erase)


def configurations(
    project: AnyProject, scans: Names = None, *, slide: bool = False, progress: Progress = silent
) -> tuple[tuple[str, ...], np.ndarray]:
    """Returns the labels of the scheme's landmarks and semilandmarks, and those points as (scans, labels, 3), in mm.

    A missing point is NaN. With `slide`, the semilandmarks slide along their curves and patches, to minimise the
    bending energy between each scan and the consensus of these scans.
    """
    with opened(project, write=False) as study:
        return semilandmarks.configurations(study, scan_ids(study, scans), slide=slide, progress=progress)


def _id(study: Study, scan: str | None) -> int | None:
    return None if scan is None else study.scan(scan).id
