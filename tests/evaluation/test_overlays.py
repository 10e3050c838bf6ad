import numpy as np
import pytest

from facelab.core.geometry.mesh import Mesh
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


@pytest.mark.parametrize("method", ["robust", "rigid"])
def test_surfaces_inside_a_head_are_left_out_of_the_map_and_its_summary(faces, method):
    mesh, landmarks, pose = scanned(0, yaw=10)
    places = pose.inverse()(mesh.vertices)
    middle = np.linalg.norm(places[:, :2] - pose.inverse()(landmarks.positions(["nose_tip"]))[0, :2], axis=1) < 35
    inside = mesh.with_vertices(pose(places - [0, 0, 20])).select(middle[mesh.faces].all(1))[0]
    hollow = Mesh(np.vstack([mesh.vertices, inside.vertices]), np.vstack([mesh.faces, inside.faces + len(places)]))
    plain, filled = (
        MeasuredOverlay(make_method(method).explain(faces[0], gallery, {})).stage(-1)
        for gallery in (faces[0], UnstoredScan(ScanInfo("scan"), hollow, None, landmarks).face())
    )
    assert filled.deviation.rms < 0.5
    assert np.nanmax(np.abs(filled.distances)) < 3
    assert filled.areas.sum() == pytest.approx(plain.areas.sum(), rel=0.02)
    assert np.isfinite(plain.distances[plain.areas > 0]).mean() > 0.95
