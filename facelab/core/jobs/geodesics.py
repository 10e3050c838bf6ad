"""A scan's whole scheme of 105 points, kept in the project between uses."""

import numpy as np

from facelab.core.digest import digest
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.landmarks.derived import ALL_LABELS, derive
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.resampling import GEODESIC, computed_points
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.project.store import Project

_VERSION = 1  # of how the points are derived


def all_landmarks(
    project: Project, scan_id: int, landmarks: LandmarkSet | None = None, surface: GeodesicSurface | None = None
) -> LandmarkSet:
    """The set in use (or `landmarks`) with the geodesic, boundary and split points that its placed points allow.

    A caller that holds the scan's `surface` saves building it again.
    """
    info = project.info(scan_id)
    landmarks = project.landmarks(scan_id) if landmarks is None else landmarks
    if sum(map(landmarks.placed, MANUAL)) < 2:
        return landmarks
    key = digest(_VERSION, GEODESIC, info.geometry_key, info.mm_per_unit, landmarks.positions(MANUAL).round(6))
    kept = project.derived("scheme", key, scan_id)
    if kept is None:
        found = LandmarkSet(derive(surface or GeodesicSurface(project.mesh(scan_id)), landmarks))
        shown = [found.placed(label) and found.points[label].source == Source.COMPUTED for label in ALL_LABELS]
        kept = {"positions": found.positions(ALL_LABELS), "shown": np.array(shown)}
        project.save_derived("scheme", key, kept, scan_id)
    placed = np.isfinite(kept["positions"]).all(1)
    labels = tuple(label for label, known in zip(ALL_LABELS, placed, strict=True) if known)
    derived = computed_points(labels, kept["positions"][placed], kept["shown"][placed])
    return landmarks.updated(derived | dict(landmarks.settled().points))
