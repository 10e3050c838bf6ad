"""Reading the landmarks off a face whose pose is roughly known."""

from dataclasses import dataclass

import numpy as np

from facelab.core.detection.network import features, marker, trained
from facelab.core.detection.views import FINE_SPACING, fine_view, standard_frame
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import MANUAL, mirrored

OPPOSITE = np.array([MANUAL.index(mirrored(label)) for label in MANUAL])

HOPELESS = -5.0  # log odds of a face at which a hypothesis is dropped
MOST_LOOKS = 4
_STEADY = 2.5  # mm: a frame that moves no landmark further than this has settled


@dataclass(frozen=True, eq=False)
class Reading:
    """The log `odds` of a face, its landmarks (20, 3) in the mesh's coordinates, and their expected `errors` (20,).

    Errors are in mm on a face of average size.
    """

    odds: float
    points: np.ndarray
    errors: np.ndarray


def read(part: Mesh, frame: Transform, *, mirror: bool = False) -> Reading:
    """One look through `frame`, or at its mirror image, which errs differently."""
    depth = fine_view(part, frame)
    images = features(np.ascontiguousarray(depth[None, :, :: -1 if mirror else 1]), FINE_SPACING)
    odds, points, errors = (output[0].astype(float) for output in marker(trained("marker"), images)[:3])
    if mirror:
        points, errors = points[OPPOSITE] * (-1, 1, 1), errors[OPPOSITE]
    return Reading(float(odds), frame.inverse()(points), errors)


def settle(part: Mesh, frame: Transform) -> Reading:
    """Looks again through the frame that the last look gave, until it stays put."""
    for _ in range(MOST_LOOKS):
        reading = read(part, frame)
        before, frame = frame, standard_frame(reading.points)
        if reading.odds < HOPELESS or steady(before, frame, reading.points):
            break
    return reading


def steady(before: Transform, after: Transform, points: np.ndarray) -> bool:
    return bool(np.linalg.norm(after(points) - before(points), axis=1).max() < _STEADY)
