"""Finding the face in a scan of any pose, units and winding.

Bumps that may be a nose are tried at several scales and rolls. The scout turns the likeliest to face it, and the
marker has the last word.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from facelab.core.detection.cloud import COARSE_SPACING, Cloud, running_area
from facelab.core.detection.network import TRIPOD, features, scout, trained
from facelab.core.detection.reading import HOPELESS, Reading, settle
from facelab.core.detection.views import face_part, standard_frame
from facelab.core.errors import NoFaceError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.thinning import thin
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source

# A scan's extent is the square root of its area, in mm: 130 for a tight crop, 600 for a bust, 1400 for a whole body.
_EXTENTS = (240, 380, 150, 600, 950, 1500)  # tried when the units are unknown
_USUAL_UNITS = np.array([1.0, 10, 1000])
_EXTENT_LIMITS = (50, 3000)
_SIZES = (1.0, 1.4, 0.75)  # of the average face over the scan's, tried when it is known to be in mm
_SIZE_LIMITS = (0.55, 2.0)

_FIRST_BUMPS = 4  # enough for most scans
_BUMPS = 20  # in each later round
_SURVIVORS = (8, 4, 3)  # hypotheses kept after each look of the scout
_LIKELY = 6.0  # log odds that make a face if nothing better turns up
_CERTAIN = 12.0  # and that end the search


def find_face(mesh: Mesh, *, millimetres: bool) -> Transform:
    """The transform from the mesh's coordinates to the face frame. Raises `NoFaceError`.

    Its scale is 1 if the mesh is known to be in `millimetres`, and otherwise the mm per unit that would give the face
    an average size.
    """
    best, best_odds = None, _LIKELY
    for reading in readings(mesh, millimetres):
        size = standard_frame(reading.points).scale
        if reading.odds > best_odds and (not millimetres or _SIZE_LIMITS[0] < size < _SIZE_LIMITS[1]):
            best, best_odds = (reading.points, 1.0 if millimetres else size), reading.odds
            if best_odds > _CERTAIN:
                break
    if best is None:
        raise NoFaceError(
            "No face found. If the scan shows one, check its units, or place the outer eye corners and the nose tip "
            "and detect again."
        )
    points, scale = best
    return face_frame(LandmarkSet.from_positions(MANUAL, scale * points, Source.DETECTED)) @ Transform(scale=scale)


def converge(cloud: Cloud, frames: list[Transform]) -> list[Transform]:
    """The few different frames, likeliest first, that the scout arrives at from `frames`."""
    for survivors in _SURVIVORS:
        if not frames:
            break
        odds, tripods = scout(trained("scout"), features(cloud.views(frames), COARSE_SPACING))
        moved: list[Transform] = []
        for index in np.argsort(-odds)[:survivors]:
            if odds[index] > HOPELESS:
                frame = fit_similarity(tripods[index].astype(float), TRIPOD) @ frames[index]
                if not any(alike(frame, other, 8) for other in moved):
                    moved.append(frame)
        frames = moved
    return frames


def alike(one: Transform, other: Transform, millimetres: float) -> bool:
    """Whether two frames put the eyes, nose and chin within some distance of each other."""
    return bool(np.linalg.norm(one(other.inverse()(TRIPOD)) - TRIPOD, axis=1).max() < millimetres)


def readings(mesh: Mesh, millimetres: bool) -> Iterator[Reading]:
    """The marker's view of each hypothesis, cheap and likely ones first. Work is done only as they are asked for."""
    area = running_area(mesh) if len(mesh.faces) else np.zeros(1)
    extent = float(np.sqrt(area[-1]))
    if not 0 < extent < np.inf:
        return
    light = thin(mesh, extent / 250).mesh
    clouds: dict[float, tuple[Cloud, Iterator[list[Transform]]]] = {}
    for count, scale in _plan(extent, _SIZES if millimetres else _unknown_scales(extent)):
        if scale not in clouds:
            cloud = Cloud.sample(mesh, area, scale)
            clouds[scale] = cloud, cloud.bumps()
        cloud, bumps = clouds[scale]
        for frame in converge(cloud, [frame for rolls in islice(bumps, count) for frame in rolls]):
            placed = frame @ cloud.placement
            reading = settle(face_part(light, placed), Transform())
            yield Reading(reading.odds, placed.inverse()(reading.points), reading.errors)


def _unknown_scales(extent: float) -> list[float]:
    """Mm per unit, likeliest first: that of a usual face scan, then any that a usual unit is close to."""
    first, *others = (supposed / extent for supposed in _EXTENTS)
    return [first, *sorted(others, key=lambda scale: np.abs(np.log(scale / _USUAL_UNITS)).min() > 0.24)]


def _plan(extent: float, scales: Sequence[float]) -> list[tuple[int, float]]:
    """How many more bumps to try at which scale (mm per unit). A larger surface gets more rounds."""
    scales = [scale for scale in scales if _EXTENT_LIMITS[0] < scale * extent < _EXTENT_LIMITS[1]]
    rounds = [
        (rank + 2.5 * turn, scale) for rank, scale in enumerate(scales) for turn in range(1 + int(scale * extent / 230))
    ]
    return [(_FIRST_BUMPS, scale) for scale in scales[:1]] + [(_BUMPS, scale) for _, scale in sorted(rounds)]
