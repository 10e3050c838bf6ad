from copy import copy

import numpy as np
import pytest
from PIL import Image

from facelab.core.formats.scans import is_scan, write_scan
from facelab.core.formats.tables import write_table
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.simulation.face import make_face
from tests.files import samples


@pytest.fixture(scope="session")
def scan_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    samples.write_all(folder)
    return sorted(path for path in folder.iterdir() if is_scan(path))


class Face:
    """A coarse face away from the origin, in mm, to be written in any units."""

    def __init__(self):
        mesh, self.appearance, landmarks = make_face(3, spacing=4)
        self.labels = list(landmarks.points)
        self.mesh = mesh.with_vertices(mesh.vertices + [40, -25, -300])  # noqa: RUF005
        self.points = landmarks.positions(self.labels) + [40, -25, -300]  # noqa: RUF005

    def moved(self, shift):
        face = copy(self)
        face.mesh, face.points = self.mesh.with_vertices(self.mesh.vertices + shift), self.points + shift
        return face

    def scan(self, path, scale=1.0, space=""):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_scan(path, self.mesh.with_vertices(self.mesh.vertices * scale), space=space)
        return path

    def beside_another(self, path):
        """A scan with this face, and another one 220 mm to its left, which is on the right for a viewer."""
        other = make_face(4, spacing=4)[0]
        vertices = np.vstack([self.mesh.vertices, other.vertices + np.array([260, -25, -300])])
        write_scan(path, Mesh(vertices, np.vstack([self.mesh.faces, other.faces + len(self.mesh.vertices)])))
        return path

    def depth_frame(self, path):
        """A 16-bit image for the intrinsics 420, 420, 160, 120, with a chest and a wall. Returns the nose tip."""
        nose = np.array([30.0, 40, -650])
        x, y, z = (self.mesh.vertices - self.points[self.labels.index("nose_tip")] + nose).T
        pixels = np.column_stack([160 - 420 * x / z, 120 + 420 * y / z, z])
        depth = np.nan_to_num(-rasterize(pixels, self.mesh.faces, (0, 0), 1, (240, 320))[0], nan=2000)
        row, column = np.indices(depth.shape)
        depth = np.where((row > 165) & (abs(column - 180) < 110), np.minimum(depth, 780), depth)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(depth.round().astype(np.uint16)).save(path)
        return nose

    def landmarks(self, path, factors=1.0, labels=None):
        rows = zip(labels or self.labels, (self.points * factors).tolist(), strict=False)
        write_table(path, ["label", "x", "y", "z"], [[label, *point] for label, point in rows])
        return path


@pytest.fixture(scope="session")
def face():
    return Face()
