import numpy as np
import pytest

from facelab.core.errors import LandmarkError
from facelab.core.landmarks.frame import average_landmarks, checked_face_frame
from facelab.core.landmarks.labels import mirrored
from facelab.core.landmarks.sets import LandmarkSet


@pytest.mark.parametrize("size", [0.7, 1, 1.2])
def test_swapped_sides_give_no_frame(size):
    landmarks = average_landmarks().scaled(size)
    np.testing.assert_allclose(checked_face_frame(landmarks).rotation, np.eye(3), atol=1e-6)
    with pytest.raises(LandmarkError, match="swapped"):
        checked_face_frame(LandmarkSet({mirrored(label): point for label, point in landmarks.points.items()}))
