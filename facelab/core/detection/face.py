"""Running the landmark network on a face whose pose is roughly known, and what comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from facelab.core.detection.network import features, landmark_network, trained
from facelab.core.detection.views import FINE_SPACING, face_part, fine_view, standard_frame
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.thinning import thin
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL, mirrored
from facelab.core.landmarks.sets import LandmarkSet, Source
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
        sized = LandmarkSet.from_positions(MANUAL, self.scale * self.landmarks, Source.DETECTED)
        return face_frame(sized) @ Transform(scale=self.scale)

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
    part = thin(face_part(mesh, frame)[0], _DETAIL)
    view, passes = Transform(), []
    for number in range(_MOST_PASSES):
        face = _one_pass(part, view, mirror=bool(number % 2))
        view = standard_frame(face.landmarks)
        if np.linalg.norm(view(face.landmarks) - face.view(face.landmarks), axis=1).max() < _ALIGNED:
            passes.append(face)
        if face.odds < _NO_FACE or len(passes) >= 2 + (face.errors.mean() > _POOR):
            break
    passes = passes or [face]
    points = np.array([each.landmarks for each in passes])
    # Passes that disagree have missed by at least their spread, whatever they expected.
    spread = view.scale * np.linalg.norm(points - points.mean(0), axis=2).mean(0)
    errors = np.hypot(np.mean([each.errors for each in passes], 0), spread)
    odds, size = np.mean([(each.odds, each.apparent_size) for each in passes], 0).tolist()
    mean = replace(passes[-1], landmarks=points.mean(0), errors=errors, odds=odds, apparent_size=size)
    return replace(mean, depth=mean.depth.astype(np.float16)).moved(frame.inverse())


def _one_pass(part: Mesh, view: Transform, *, mirror: bool) -> FoundFace:
    depth, columns = fine_view(part, view)[0], slice(None, None, -1 if mirror else 1)
    out = landmark_network(trained("landmarks"), features(np.ascontiguousarray(depth[None, :, columns]), FINE_SPACING))
    points, errors = out.points[0].astype(float), out.errors[0].astype(float)
    if mirror:
        points, errors = points[OPPOSITE] * (-1, 1, 1), errors[OPPOSITE]
    # Where there is no surface, the network's cover means nothing.
    surface = np.fmax(np.fmax(depth[::2, ::2], depth[1::2, ::2]), np.fmax(depth[::2, 1::2], depth[1::2, 1::2])) > -100
    cover = np.rint(127.5 * (1 + np.tanh(out.cover[0, :, columns] / 2)) * surface).astype(np.uint8)
    return FoundFace(
        view.inverse()(points), errors, view, depth, cover, float(out.odds[0]), float(np.exp(out.log_size[0]))
    )
