"""Proposing the 20 manual landmarks, around those that a person has settled."""

from collections.abc import Callable
from functools import partial

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.detection.face import FoundFace, read_face
from facelab.core.detection.prior import combine
from facelab.core.detection.quality import NOISY_MM, Quality, measure_quality
from facelab.core.detection.search import find_face
from facelab.core.detection.uncertainty import stated_uncertainty
from facelab.core.detection.views import AVERAGE, pixel_values, standard_frame
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearby import closest_within
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.geometry.vectors import between, squared
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source

Measure = Callable[[FoundFace], Quality]

# All in mm on a face of the average size.
_SAME_FACE = 25.0  # placed points further than this from where the found face has them overrule it
_TOUCHING = 1.5  # a point this near to the surface is on it, even at an edge of the scan
_REACH = 8.0  # no point is moved further than this to the surface
_LAYER = 12.0  # a surface further than this before or behind a point is another one, seen through a hole
_CLEAN = 1.0  # of mean expected error, below which a scan's noise need not be measured
_MOST_SLACK = 1.0  # that a point may stay off the surface of a noisy scan


def propose_landmarks(
    mesh: Mesh, found: FoundFace | Transform | None, known: LandmarkSet, measure: Measure | None = None
) -> dict[str, Landmark]:
    """Those of the 20 that are not settled in `known`, each with its uncertainty.

    `mesh` is in mm, and `found` is its face, or a motion that takes it roughly to the face frame. With neither, three
    settled points stand in, or else the face is searched for, which may raise `NoFaceError`. A point whose skin the
    scan shows lies on its surface and is `detected`; any other is `estimated`. `measure` is for a caller that keeps
    the qualities that it has measured.
    """
    settled = known.settled()
    if all(label in settled.points for label in MANUAL):
        return {}
    placed = settled.positions(MANUAL)
    face = face_to_use(mesh, found, placed)
    frame = standard_frame(face.landmarks)
    errors = face.errors * (1 + min(max(-face.odds, 0), 6))  # what may be no face has no sure landmarks
    points, errors = combine(frame(face.landmarks), errors, frame(placed))
    points, shown = _onto_skin(mesh, face, frame.inverse()(points), measure or partial(measure_quality, mesh))
    uncertainties = (stated_uncertainty(errors, shown) / frame.scale).round(2)
    proposals = zip(MANUAL, points.tolist(), shown.tolist(), uncertainties.tolist(), strict=True)
    return {
        label: Landmark(tuple(point), Source.DETECTED if is_shown else Source.ESTIMATED, uncertainty=error)
        for label, point, is_shown, error in proposals
        if label not in settled.points
    }


def face_to_use(mesh: Mesh, found: FoundFace | Transform | None, placed: np.ndarray) -> FoundFace:
    """The face that was `found`, unless three or more of the `placed` points (20, 3; else NaN) say otherwise."""
    known = np.isfinite(placed[:, 0])
    frame = found.view if isinstance(found, FoundFace) else found
    if known.sum() >= 3 and not (
        frame and np.median(np.linalg.norm(frame(placed) - AVERAGE, axis=1)[known]) < _SAME_FACE
    ):
        return read_face(mesh, fit_similarity(placed[known], AVERAGE[known]))
    if isinstance(found, Transform):
        return read_face(mesh, found)
    return found or find_face(mesh, millimetres=True)


def _onto_skin(mesh: Mesh, face: FoundFace, points: np.ndarray, measure: Measure) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 3) points moved on to the surface where that is their skin, and which those are.

    A point under or over intact skin goes on to it. One beyond an edge of the scan, or behind a cover, stays.
    """
    # A noisy surface is rougher than the skin, and a point within its roughness is nearer the truth where it is.
    noise = measure(face).noise_mm if face.errors.sum() > _CLEAN * len(points) else 0.0
    slack, seen = min(noise, _MOST_SLACK) if noise > NOISY_MM else 0.0, face.view(points)
    in_front, covered = pixel_values(face.depth, seen) - seen[:, 2], pixel_values(face.cover, seen) > 127
    return _moved_to_skin(mesh.vertices, mesh.faces, points, in_front, covered, face.view.scale, slack)


@compiled
def _moved_to_skin(
    vertices: np.ndarray,
    faces: np.ndarray,
    points: np.ndarray,
    in_front: np.ndarray,
    covered: np.ndarray,
    scale: float,
    slack: float,
) -> tuple[np.ndarray, np.ndarray]:
    """`in_front` (n,) is how far before each point the scan is seen, NaN in a hole; there it may be `covered`."""
    closest, moved, shown = closest_within(vertices, faces, points, _REACH / scale), points.copy(), covered.copy()
    for at in range(len(points)):
        gap = between(points, at, closest, at)
        distance = np.sqrt(squared(gap))  # NaN if no surface is within reach
        touching = scale * distance < _TOUCHING
        if covered[at]:
            shown[at] = touching and in_front[at] > 5  # as an eye's corner is, when seen from beside a pair of glasses
        else:
            shown[at] = touching or (abs(in_front[at]) < _LAYER and scale * distance < _REACH)
        if shown[at] and distance > slack:
            for axis in range(3):
                moved[at, axis] += (1 - slack / distance) * gap[axis]
    return moved, shown
