import pytest

from facelab.core.formats.scans import READERS, scan_suffix, write_scan
from facelab.core.formats.tables import write_table
from facelab.core.simulation.face import make_face
from tests.files import samples


@pytest.fixture(scope="session")
def scan_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    samples.write_all(folder)
    return sorted(path for path in folder.iterdir() if scan_suffix(path) in READERS)


class Face:
    """A coarse face away from the origin, in mm, to be written in any units."""

    def __init__(self):
        mesh, self.appearance, landmarks = make_face(3, spacing=4)
        self.labels = list(landmarks.points)
        self.mesh = mesh.with_vertices(mesh.vertices + [40, -25, -300])  # noqa: RUF005
        self.points = landmarks.positions(self.labels) + [40, -25, -300]  # noqa: RUF005

    def scan(self, path, scale=1.0, space=""):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_scan(path, self.mesh.with_vertices(self.mesh.vertices * scale), space=space)
        return path

    def landmarks(self, path, factors=1.0, labels=None):
        rows = zip(labels or self.labels, (self.points * factors).tolist(), strict=False)
        write_table(path, ["label", "x", "y", "z"], [[label, *point] for label, point in rows])
        return path


@pytest.fixture(scope="session")
def face():
    return Face()
