"""The semilandmarks of a project's curves and patches: evenly spaced, or slid."""

from collections.abc import Iterable, Sequence

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.landmarks.tracing import evenly_spaced
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study


def with_semilandmarks(
    study: Study, sets: Sequence[tuple[int, LandmarkSet]], *, slide: bool = False, progress: Progress = silent
) -> list[LandmarkSet]:
    """Each set, given after its scan's id, with the semilandmarks that its points allow.

    With `slide`, they slide to minimise the bending energy between each set and the consensus of these sets.
    """
    scheme = study.scheme
    if slide and not scheme.groups:
        raise LandmarkError("The scheme has no curve or patch, so there is nothing to slide. Add one in Annotate.")
    if slide and len(sets) < 2:
        raise LandmarkError("Semilandmarks slide toward the consensus of several scans. Choose two or more.")
    landmarks = [each.updated(dict.fromkeys(scheme.semilandmarks)) for _, each in sets]
    if not scheme.groups:
        return landmarks
    groups = list(scheme.groups.values())
    tracks = list(
        parallel_map(lambda each: study.scan(each[0]).tracks(groups, each[1]), sets, progress, "Tracing curves")
    )
    found = list(map(evenly_spaced, tracks))
    if slide:
        from facelab.core.landmarks import sliding  # with scipy, which an export can otherwise do without

        slid = zip(
            (study.scan(scan_id) for scan_id, _ in sets),
            sliding.slide(landmarks, tracks, scheme.configuration, progress),
            strict=True,
        )
        found = list(parallel_map(lambda each: _on_the_skin(*each), list(slid), progress, "Sliding semilandmarks"))
    return [each.updated(points) for each, points in zip(landmarks, found, strict=True)]


def configurations(
    study: Study, scan_ids: Iterable[int] | None = None, *, slide: bool = False, progress: Progress = silent
) -> tuple[tuple[str, ...], np.ndarray]:
    """The labels of `Scheme.configuration`, and those points (scans, labels, 3) of the sets in use; NaN if missing."""
    labels, sets = study.scheme.configuration, [(scan.id, scan.landmarks) for scan in study.scans(scan_ids)]
    completed = with_semilandmarks(study, sets, slide=slide, progress=progress)
    return labels, np.array([each.positions(labels) for each in completed]).reshape(len(sets), len(labels), 3)


def _on_the_skin(scan: Scan, points: dict[str, Landmark]) -> dict[str, Landmark]:
    """A point that slid to between two samples of its track may be a little off the skin, most in a crease."""
    shown = [label for label, point in points.items() if point.source == Source.COMPUTED]
    if not shown:
        return points
    nearest = scan.locator.closest(LandmarkSet(points).positions(shown)).points
    return {**points, **LandmarkSet.from_positions(shown, nearest, Source.COMPUTED).points}
