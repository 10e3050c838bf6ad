"""Proposing the 20 manual landmarks, around those that a person has settled."""

import numpy as np

from facelab.core.detection.prior import combine
from facelab.core.detection.reading import MOST_LOOKS, read, steady
from facelab.core.detection.search import find_face
from facelab.core.detection.views import AVERAGE, face_part, standard_frame
from facelab.core.geometry.mesh import Mesh, area_vectors
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.thinning import thin
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source

_DETAIL = 1.0  # mm: the marker sees nothing finer
_SAME_FACE = 25.0  # mm: placed points further than this from where the found face has them overrule it
_ABOVE = 2.5  # mm above or below the surface that a point may be, besides its expected error
_BEYOND = 1.5  # and past the surface's edge


def propose_landmarks(mesh: Mesh, frame: Transform | None, known: LandmarkSet) -> dict[str, Landmark]:
    """Those of the 20 that are not settled in `known`, each with the error to expect of it.

    `mesh` is in mm and `frame` takes it to the face frame. With no frame, three settled points stand in for it, or else
    the face is searched for, which may raise `NoFaceError`. A point that the scan shows lies on its surface and is
    `detected`; any other is `estimated`.
    """
    settled = known.settled()
    if all(label in settled.points for label in MANUAL):
        return {}
    start = _starting_frame(mesh, frame, settled.positions(MANUAL))
    thinned = thin(mesh, _DETAIL / start.scale)
    part = face_part(thinned.mesh, start)
    points, errors = _locate(part, start(settled.positions(MANUAL)))
    points, shown = _onto_surface(part, points, errors)
    points = start.inverse()(points)
    points[shown] = thinned.restore(points[shown])
    proposals = zip(MANUAL, points, shown, errors / start.scale, strict=True)
    return {
        label: Landmark.at(point, Source.DETECTED if is_shown else Source.ESTIMATED, round(float(error), 2))
        for label, point, is_shown, error in proposals
        if label not in settled.points
    }


def _starting_frame(mesh: Mesh, found: Transform | None, placed: np.ndarray) -> Transform:
    known = np.isfinite(placed[:, 0])
    if known.sum() < 3:
        return found or find_face(mesh, millimetres=True)
    if found and np.median(np.linalg.norm(found(placed) - AVERAGE, axis=1)[known]) < _SAME_FACE:
        return found
    return fit_similarity(placed[known], AVERAGE[known])


def _locate(part: Mesh, placed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Landmarks (20, 3) and expected errors (20,) in the coordinates of `part`, which is roughly in the face frame."""
    frame = Transform()
    for _ in range(MOST_LOOKS):
        one, other = read(part, frame), read(part, frame, mirror=True)
        # Two looks that disagree have each missed by at least half the gap, whatever they expected.
        gaps = frame.scale * np.linalg.norm(one.points - other.points, axis=1)
        errors = np.hypot((one.errors + other.errors) / 2, gaps / 2) * (1 + np.clip(-(one.odds + other.odds) / 2, 0, 6))
        points, errors = combine(frame((one.points + other.points) / 2), errors, frame(placed))
        points, errors = frame.inverse()(points), errors / frame.scale
        before, frame = frame, standard_frame(points)
        if steady(before, frame, points):
            break
    return points, errors


def _onto_surface(part: Mesh, points: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points moved onto the surface where there is one, and which those are.

    A point a little above or below the surface is on it. One as far out beyond an edge of the scan is not.
    """
    if not len(part.faces):
        return points, np.zeros(len(points), bool)
    hits = SurfaceLocator(part).closest(points)
    normals = area_vectors(part.vertices, part.faces[hits.faces])
    above = np.abs(((points - hits.points) * normals).sum(1)) / (np.linalg.norm(normals, axis=1) + 1e-12)
    beyond = np.sqrt(np.maximum(hits.distances**2 - above**2, 0))
    shown = (beyond < _BEYOND + above / 2) & (above < np.minimum(_ABOVE + errors, 2 * _ABOVE))
    return np.where(shown[:, None], hits.points, points), shown
