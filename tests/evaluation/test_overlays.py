import numpy as np
import pytest

from facelab.core.landmarks.labels import MANUAL
from facelab.core.matching.methods import make_method
from facelab.core.project.records import ScanInfo
from facelab.core.simulation.degradations import degrade
from facelab.core.study.scan import UnstoredScan
from facelab.core.workflows.exchange.scans import load_scan
from facelab.core.workflows.recognition.neutrality import expression_warning
from facelab.core.workflows.recognition.overlays import MeasuredOverlay
from tests.evaluation.studies import scanned


@pytest.fixture(scope="module")
def faces():
    """One person twice, the second time behind a mask."""
    mesh, landmarks, pose = scanned(0, yaw=10)
    masked = degrade(mesh, pose.inverse(), landmarks.positions(MANUAL), "cover-mask", np.random.default_rng(0))
    return [UnstoredScan(ScanInfo("scan"), each, None, landmarks).face() for each in (mesh, masked)]


@pytest.mark.parametrize("method", ["robust", "rigid", "warp", "pca"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_cover_on_either_scan_is_shown_as_left_out(faces, method, order):
    measured = MeasuredOverlay(make_method(method).explain(*faces[::order], {})).stage(-1)
    x, y, _ = measured.stage.model.vertices.T
    assert measured.covered[(np.abs(x) < 15) & (np.abs(y + 60) < 8)].mean() > 0.9
    assert not measured.covered[(np.abs(x) < 30) & (np.abs(y - 35) < 10)].any()
    assert np.isnan(measured.distances[measured.covered]).all()


@pytest.mark.parametrize(("file", "smiles"), [("facefuns/example.obj", False), ("fran/fran_cut.vtk", True)])
def test_a_broad_smile_is_told_from_the_shape_of_an_unlabelled_scan(shared, file, smiles):
    assert bool(expression_warning(load_scan(shared / "data" / "real" / file, None))) == smiles
