"""Finding the face in a scan of any pose, units and winding.

The bump network picks bumps that may be a nose, at several scales. The pose network turns the likeliest to face it, and
the landmark network has the last word.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from facelab.core.detection.cloud import ALL_ROLLS, COARSE_SPACING, SIDEWAYS, Cloud, surface_areas
from facelab.core.detection.face import FoundFace, read_face
from facelab.core.detection.inference import trained
from facelab.core.detection.network import POSE_POINTS, bump_network, features, pose_network
from facelab.core.errors import NoFaceError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, fit_similarity

# A scan's extent is the square root of its area, in mm: 130 for a tight crop, 600 for a bust, 1400 for a whole body.
_USUAL_EXTENT = 330
_EXTENTS = (240, 380, 150, 600, 950, 1500)  # tried when no unit fits
_EXTENT_LIMITS = (40, 12_000)
_COARSEST = 200.0  # mm² a triangle, on average: a coarser mesh shows no face
_UNITS = (1.0, 1000.0, 10.0, 25.4)  # mm
_ENLARGEMENTS = (1.08, 1.65, 0.8)  # that bring an adult, a baby and a giant within the pose network's reach
_SCALE_LIMITS = (0.55, 2.4)  # of the average face over one that is known to be in mm

# Tuned on the training scanner and on seed 1 of the benchmark's.
_NO_NOSE, _CLEAR_NOSE = -8.0, -0.5  # log odds below which a bump is not tried: for a first face, and for another
_HIGHEST_BUMPS, _BUMPS_A_ROUND = 24, 12
_MOST_ROUNDS = 17
_SURVIVORS = (6, 3, 2)  # hypotheses kept after each pass of the pose network
_WORTH_FOLLOWING = (-4.0, -2.5, -1.0)  # and the log odds that they need
_BEHIND_BEST = 3.0  # log odds
_LIKELY = 8.0  # log odds that make a face if nothing better turns up
_CERTAIN = 10.0  # and that end the search
_HEAD_CENTRE, _HEAD_RADIUS = np.array([0, 0, -100.0]), 150.0  # in the face frame: no second face lies within


def find_face(mesh: Mesh, *, millimetres: bool) -> FoundFace:
    """The likeliest face on the mesh, which may be known to be in `millimetres`. Raises `NoFaceError`."""
    return _search(mesh, millimetres)[0]


def find_faces(mesh: Mesh, *, millimetres: bool) -> list[FoundFace]:
    """As `find_face`, followed by any other clear faces of about its size."""
    first, cloud = _search(mesh, millimetres)
    faces, elsewhere = [first], cloud.bumps[_beyond_head(first, cloud.centres[cloud.bumps] / cloud.scale)]
    bumps = noses(cloud, elsewhere, _CLEAR_NOSE)
    while len(bumps := bumps[_beyond_head(faces[-1], cloud.centres[bumps] / cloud.scale)]):
        frames = _converge(cloud, cloud.facing(list(islice(cloud.apart(bumps), 3))))
        apart = (frame for frame in frames if all(_beyond_head(face, frame.inverse().translation) for face in faces))
        other = next((face for face in (read_face(mesh, frame) for frame in apart) if face.odds > _CERTAIN), None)
        if other is None:
            break
        faces.append(other)
    return faces


def candidates(mesh: Mesh, millimetres: bool) -> Iterator[tuple[FoundFace, Cloud]]:
    """The landmark network's view of each hypothesis, cheap and likely ones first. Work is done only when asked for."""
    areas = surface_areas(mesh) if len(mesh.faces) else np.zeros(1)
    extent = float(np.sqrt(areas.sum()))
    if not 0 < extent < np.inf:
        return
    rounds: dict[float, Iterator[tuple[Cloud, np.ndarray]]] = {}
    tried: list[Transform] = []
    plan = _plan(extent, len(areas), _ENLARGEMENTS if millimetres else _unknown_scales(extent))
    for scale in plan[:1] + plan:
        cloud, frames = next(rounds.setdefault(scale, _rounds(mesh, areas, scale, upright_first=not rounds)))
        for frame in _converge(cloud, frames):
            if not any(alike(frame, other, 6) for other in tried):
                tried.append(frame)
                yield read_face(mesh, frame), cloud


def noses(cloud: Cloud, bumps: np.ndarray, least: float = -np.inf) -> np.ndarray:
    """Those of a cloud's `bumps` whose log odds of being a nose are at least `least`, the likeliest first."""
    if not len(bumps):
        return bumps
    odds = bump_network(trained("bumps"), cloud.spin_images(bumps))
    return bumps[np.argsort(-odds)[: np.count_nonzero(odds > least)]]


def alike(one: Transform, other: Transform, millimetres: float) -> bool:
    """Whether two frames put the eyes, nose and chin within some distance of each other."""
    return bool(np.linalg.norm(one(other.inverse()(POSE_POINTS)) - POSE_POINTS, axis=1).max() < millimetres)


def _search(mesh: Mesh, millimetres: bool) -> tuple[FoundFace, Cloud]:
    best, best_odds, nearly = None, _LIKELY, False
    for face, cloud in candidates(mesh, millimetres):
        nearly |= face.odds > _LIKELY / 2
        if face.odds > best_odds and (not millimetres or _SCALE_LIMITS[0] < face.scale < _SCALE_LIMITS[1]):
            best, best_odds = (face, cloud), face.odds
            if best_odds > _CERTAIN:
                break
    if best is None:
        raise NoFaceError(f"No face found. {_likely_cause(mesh, millimetres, nearly)}")
    return best


def _likely_cause(mesh: Mesh, millimetres: bool, nearly: bool) -> str:
    """Why the search failed, and what to do about it. `nearly` says that something looked a little like a face."""
    rescue = "place the outer eye corners and the nose tip and detect again."
    areas = surface_areas(mesh) if len(mesh.faces) else np.zeros(1)
    extent = float(np.sqrt(areas.sum()))
    if not extent > 0:
        return "The scan has no surface."
    if millimetres and not 70 < extent < _EXTENT_LIMITS[1]:
        return f"Its units are probably wrong: as they stand, its surface would fill a square of {extent:.3g} mm."
    if len(areas) < 400:
        return f"The scan has only {len(areas)} triangles, too few to show one."
    if millimetres and extent**2 > _COARSEST * len(areas):
        return "Its triangles are too large to show one. Check its units."
    if nearly:
        return f"Something is like one, but too noisy, covered or incomplete to be sure. If it is a face, {rescue}"
    if millimetres and extent > 2000:
        return f"The scan is as large as a room. Check its units, or trim it to the head, or {rescue}"
    return (
        f"Nothing in the scan is shaped like one: it may be turned away, covered or cut off. If it shows one, {rescue}"
    )


def _rounds(mesh: Mesh, areas: np.ndarray, scale: float, upright_first: bool) -> Iterator[tuple[Cloud, np.ndarray]]:
    """Ever larger batches of frames to try at one scale, which are empty once the bumps have run out."""
    cloud = Cloud.sample(mesh, areas, scale)
    if upright_first:  # most scans need no more than this one frame
        yield cloud, cloud.facing(noses(cloud, cloud.bumps[:_HIGHEST_BUMPS], _CLEAR_NOSE)[:1].tolist(), ALL_ROLLS[:1])
    bumps = cloud.apart(noses(cloud, cloud.bumps, _NO_NOSE))
    first = list(islice(bumps, 1))
    yield cloud, cloud.facing(first)
    first += islice(bumps, 3)
    yield cloud, np.concatenate([cloud.facing(first[1:]), cloud.facing(first, SIDEWAYS)])
    while True:
        more = list(islice(bumps, _BUMPS_A_ROUND))
        yield cloud, cloud.facing(more, np.concatenate([ALL_ROLLS, SIDEWAYS]))


def _converge(cloud: Cloud, starts: np.ndarray) -> list[Transform]:
    """The few different frames of the mesh, likeliest first, that the pose network reaches from (n, 4, 4) `starts`."""
    frames: list[Transform] = []
    for survivors, least in zip(_SURVIVORS, _WORTH_FOLLOWING, strict=True):
        if not len(starts):
            break
        odds, points = pose_network(trained("pose"), features(cloud.views(starts), COARSE_SPACING))
        order = np.argsort(-odds)[:survivors]
        frames = []
        for index in order[odds[order] > max(least, odds.max() - _BEHIND_BEST)]:
            frame = fit_similarity(points[index].astype(float), POSE_POINTS) @ Transform.from_matrix(starts[index])
            if not any(alike(frame, other, 8) for other in frames):
                frames.append(frame)
        if odds.max() > 3 and np.abs(points[order[0]] - POSE_POINTS).max() < 5:
            break
        starts = np.array([frame.matrix for frame in frames])
    return [frame @ Transform(scale=cloud.scale) for frame in frames]


def _beyond_head(face: FoundFace, points: np.ndarray) -> np.ndarray:
    """Which of the mesh's points (..., 3) lie outside the head that this face belongs to."""
    return np.linalg.norm(face.view(points) - _HEAD_CENTRE, axis=-1) > _HEAD_RADIUS


def _unknown_scales(extent: float) -> list[float]:
    """Mm per unit to try, likeliest first: the real units that give a likely extent, then any that does."""
    units = [unit for unit in _UNITS if 70 < unit * extent < (_EXTENT_LIMITS[1] if unit in _UNITS[:2] else 1500)]
    units.sort(key=lambda unit: abs(np.log(unit * extent / _USUAL_EXTENT)) - 1.2 * (unit in _UNITS[:2]))
    wanted = [unit * enlargement for unit in units[:1] for enlargement in _ENLARGEMENTS[:2]]
    wanted += [unit * _ENLARGEMENTS[0] for unit in units[1:]] + [supposed / extent for supposed in _EXTENTS]
    scales: list[float] = []
    for scale in wanted:
        if all(abs(np.log(scale / other)) > 0.27 for other in scales):
            scales.append(scale)
    return scales


def _plan(extent: float, triangles: int, scales: Sequence[float]) -> list[float]:
    """The scale of each round. Likelier scales start sooner, and a larger surface gets more rounds."""
    largest = min(1.1 * _EXTENT_LIMITS[1], np.sqrt(_COARSEST * triangles))
    scales = [scale for scale in scales if _EXTENT_LIMITS[0] < scale * extent < largest]
    rounds = [
        (0.7 * min(rank, 1) + 0.4 * rank + (turn if turn < 2 else 1.5 * turn), scale)
        for rank, scale in enumerate(scales)
        for turn in range(3 + int(scale * extent / 300))
    ]
    return [scale for _, scale in sorted(rounds)[:_MOST_ROUNDS]]
