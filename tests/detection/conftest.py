import numpy as np
import pytest

from facelab.core.landmarks.labels import MANUAL
from facelab.core.simulation.face import make_face
from facelab.core.simulation.heads import Head


@pytest.fixture(scope="session")
def head():
    """One of FaceLab's own faces, which are of neither family, for the simulated scanners."""
    mesh, _, marks = make_face(31)
    nearest = np.linalg.norm(mesh.vertices - marks.positions(MANUAL)[:, None], axis=2).argmin(1)
    return Head(mesh.vertices, mesh.faces, nearest)
