"""Running the landmark network on a face whose pose is roughly known, and what comes of it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.detection.inference import trained
from facelab.core.detection.network import Predictions, features, landmark_network
from facelab.core.detection.views import FINE_SPACING, face_part, fine_view, standard_frame
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.thinning import thin
from facelab.core.geometry.transform import Transform
from facelab.core.geometry.vectors import lengths_of
from facelab.core.landmarks.frame import face_frame_of
from facelab.core.landmarks.labels import MANUAL, mirrored
from facelab.core.lazy import cached_property

OPPOSITE = np.array([MANUAL.index(mirrored(label)) for label in MANUAL])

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
    part = thin(face_part(mesh, frame), _DETAIL)
    view, passes = Transform(), []
    for number in range(_MOST_PASSES):
        last = _one_pass(part, view, mirror=bool(number % 2))
        view = standard_frame(last.landmarks)
        if lengths_of(view(last.landmarks) - last.view(last.landmarks)).max() < _ALIGNED:
            passes.append(last)
        if last.out.odds < _NO_FACE or len(passes) >= 2 + (last.errors.sum() > _POOR * len(MANUAL)):
            break
    passes = passes or [last]

    def mean(values: Iterable[Any]) -> Any:
        return sum(values) / len(passes)

    points, last, back = mean(each.landmarks for each in passes), passes[-1], frame.inverse()
    # Passes that disagree have missed by at least their spread, whatever they expected.
    spread = view.scale * mean(lengths_of(each.landmarks - points) for each in passes)
    return FoundFace(
        landmarks=back(points),
        errors=np.hypot(mean(each.errors for each in passes), spread),
        view=last.view @ frame,
        depth=last.depth.astype(np.float16),
        cover=_chances(last.out.cover[0], last.depth, last.mirror),
        odds=mean(each.out.odds.item() for each in passes),
        apparent_size=mean(math.exp(each.out.log_size.item()) for each in passes),
    )


class _Pass(NamedTuple):
    """The network's output for one `view` of a mesh, with its landmarks (20, 3) on that mesh and their errors."""

    view: Transform
    mirror: bool
    depth: np.ndarray
    out: Predictions
    landmarks: np.ndarray
    errors: np.ndarray


def _one_pass(part: Mesh, view: Transform, *, mirror: bool) -> _Pass:
    depth = fine_view(part, view)[0]
    shown = np.ascontiguousarray(depth[None, :, :: -1 if mirror else 1])
    out = landmark_network(trained("landmarks"), features(shown, FINE_SPACING))
    points, errors = out.points[0].astype(float), out.errors[0].astype(float)
    if mirror:
        points, errors = points[OPPOSITE] * (-1, 1, 1), errors[OPPOSITE]
    return _Pass(view, mirror, depth, out, view.inverse()(points), errors)


@compiled(fastmath={"afn"}, nogil=False)
def _chances(odds: np.ndarray, depth: np.ndarray, mirror: bool) -> np.ndarray:
    """`FoundFace.cover` from the network's log odds. Where there is no surface, they mean nothing."""
    cover = np.zeros(odds.shape, np.uint8)
    for row in range(odds.shape[0]):
        for column in range(odds.shape[1]):
            here, top, left = odds[row, -1 - column if mirror else column], 2 * row, 2 * column
            if here > -7:  # or it would round to 0
                four = depth[top, left], depth[top, left + 1], depth[top + 1, left], depth[top + 1, left + 1]
                surface = four[0] > -100 or four[1] > -100 or four[2] > -100 or four[3] > -100
                cover[row, column] = np.rint(255 / (1 + math.exp(-here))) * surface
    return cover
