"""Running the landmark network on a face whose pose is roughly known, and what comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.detection.inference import Program, run, trained
from facelab.core.detection.network import BEHIND, VOTE_ORIGINS, features, landmark_layers, with_units
from facelab.core.detection.views import (
    AVERAGE,
    FINE,
    FINE_PLACE,
    FINE_SPACING,
    FRAME_WEIGHTS,
    face_part,
    standard_frame,
)
from facelab.core.geometry.matrices import fitted_matrix, inverted, moved
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import z_buffer
from facelab.core.geometry.thinning import thin
from facelab.core.geometry.transform import Transform
from facelab.core.geometry.vectors import between, squared
from facelab.core.landmarks.frame import face_frame_of
from facelab.core.landmarks.labels import MANUAL, mirrored
from facelab.core.lazy import cached_property

OPPOSITE = np.array([MANUAL.index(mirrored(label)) for label in MANUAL])
_MIRROR = np.array([-1.0, 1, 1])

# Tuned on the training scanner and on seed 1 of the benchmark's.
_NO_FACE = -4.0  # log odds at which no further pass is worth its time
_MOST_PASSES = 5
_ALIGNED = 6.0  # mm: a pass counts if its view had no landmark further than this from the standard frame's
_POOR = 1.5  # mm of mean expected error, above which a third pass pays
_DETAIL = 1.0  # mm: the network sees nothing finer


@dataclass(frozen=True, eq=False)
class FoundFace:
    """A face on a mesh: its `landmarks` (20, 3) in the mesh's coordinates, not yet moved on to the surface.

    `view` takes the mesh to the face frame at the average adult's size. In that frame `errors` (20,) are the mm that
    the network expects to miss by, `depth` is the fine view, and `cover`, at half its resolution, is the chance out of
    255 that the surface there is not skin. `odds` are the log odds that this is a face at all. `apparent_size` is how
    large faces of these proportions are, against the average adult's: about 0.6 for a baby.
    """

    landmarks: np.ndarray
    errors: np.ndarray
    view: Transform
    depth: np.ndarray
    cover: np.ndarray
    odds: float
    apparent_size: float

    @cached_property
    def scale(self) -> float:
        """The mm per unit of the mesh that would give the face the average adult's size."""
        return standard_frame(self.landmarks).scale

    @property
    def frame(self) -> Transform:
        """From the mesh to the face frame, at that `scale`."""
        return face_frame_of(self.scale * self.landmarks) @ Transform(scale=self.scale)

    def moved(self, motion: Transform) -> "FoundFace":
        """The same face on the mesh that `motion` has moved or scaled."""
        return replace(self, landmarks=motion(self.landmarks), view=self.view @ motion.inverse())

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)} | {"view": self.view.matrix}
        return {name: np.atleast_1d(value) for name, value in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FoundFace":
        landmarks, errors, view, depth, cover, odds, size = (arrays[field.name] for field in fields(cls))
        return cls(landmarks, errors, Transform.from_matrix(view), depth, cover, odds.item(), size.item())


def read_face(mesh: Mesh, frame: Transform) -> FoundFace:
    """The face that `frame` brings roughly to the face frame and the average size.

    Each pass looks through the frame that the last one gave, every other one in a mirror, where the network errs
    differently. The result is the mean of those that were well aligned: two on a clean scan.
    """
    part, network = thin(face_part(mesh, frame), _DETAIL), trained("landmarks").program(landmark_layers)
    face = _mean_pass(part.vertices, part.faces, network)
    points, view = frame.inverse()(face.landmarks), Transform.from_matrix(face.matrix) @ frame
    return FoundFace(points, face.errors, view, face.depth.astype(np.float16), face.cover, face.odds, face.size)


class _Pass(NamedTuple):
    """A `FoundFace` for compiled loops, with the `matrix` of its view."""

    landmarks: np.ndarray
    errors: np.ndarray
    matrix: np.ndarray
    depth: np.ndarray
    cover: np.ndarray
    odds: float
    size: float


@compiled
def _mean_pass(vertices: np.ndarray, faces: np.ndarray, network: Program) -> _Pass:
    view, passes = np.eye(4), []
    for number in range(_MOST_PASSES):
        last = _one_pass(vertices, faces, network, view, number % 2 == 1)
        view, scale, _ = fitted_matrix(last.landmarks, AVERAGE.copy(), FRAME_WEIGHTS.copy(), np.bool_(True))
        if max(_distances(moved(last.landmarks, view), moved(last.landmarks, last.matrix))) < _ALIGNED:
            passes.append(last)
        if last.odds < _NO_FACE or len(passes) >= 2 + (sum(last.errors) > _POOR * len(last.errors)):
            break
    if not passes:
        passes.append(last)
    points, errors, spread = np.zeros(AVERAGE.shape), np.zeros(len(AVERAGE)), np.zeros(len(AVERAGE))
    share, odds, size, last = 1 / len(passes), 0.0, 0.0, passes[-1]
    for each in passes:
        points, errors = points + share * each.landmarks, errors + share * each.errors
        odds, size = odds + share * each.odds, size + share * each.size
    for each in passes:  # those that disagree have missed by at least their spread, whatever they expected
        spread = spread + share * scale * _distances(each.landmarks, points)
    return _Pass(points, np.hypot(errors, spread), last.matrix, last.depth, last.cover, odds, size)


@compiled
def _one_pass(vertices: np.ndarray, faces: np.ndarray, network: Program, view: np.ndarray, mirror: bool) -> _Pass:
    depth = z_buffer(vertices, faces, view, FINE_PLACE, np.intp(FINE[0]), np.intp(FINE[1]))[0]
    shown = (depth[:, ::-1].copy() if mirror else depth).reshape(1, *FINE)
    odds, size, _, means, cover = run(network, features(shown, FINE_SPACING))
    points, errors, log_size = with_units(means[0, 0], size[0, 0, 0, 0], VOTE_ORIGINS)
    if mirror:
        points, errors = points[OPPOSITE] * _MIRROR, errors[OPPOSITE]
    chances = _chances(cover[0], depth, mirror)
    return _Pass(
        moved(points, inverted(view)), errors, view, depth, chances, np.float64(odds[0, 0, 0, 0]), np.exp(log_size)
    )


@compiled
def _distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = np.empty(len(points))
    for at in range(len(points)):
        distances[at] = np.sqrt(squared(between(points, at, others, at)))
    return distances


@compiled(fastmath={"afn"})
def _chances(blocks: np.ndarray, depth: np.ndarray, mirror: bool) -> np.ndarray:
    """`FoundFace.cover` from the network's log odds, in blocks of two by two. They mean nothing off the surface."""
    cover = np.zeros((2 * blocks.shape[0], 2 * blocks.shape[1]), np.uint8)
    for row, column in np.ndindex(cover.shape):
        seen, top, left = cover.shape[1] - 1 - column if mirror else column, 2 * row, 2 * column
        odds = blocks[row // 2, seen // 2, row % 2 * 2 + seen % 2]
        if odds > -7:  # or it would round to 0
            four = depth[top, left], depth[top, left + 1], depth[top + 1, left], depth[top + 1, left + 1]
            surface = four[0] > BEHIND or four[1] > BEHIND or four[2] > BEHIND or four[3] > BEHIND
            cover[row, column] = np.rint(255 / (1 + np.exp(-odds))) * surface
    return cover
