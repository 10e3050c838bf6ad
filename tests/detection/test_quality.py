import numpy as np
import pytest

from facelab.core.detection import face as face_module
from facelab.core.detection.quality import Quality, measure_quality
from facelab.core.detection.search import find_face
from facelab.core.formats.scans import write_scan
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.simulation.scanner import Scanner, range_scan
from facelab.core.simulation.scenes import scan_head
from facelab.core.simulation.shapes import joined
from facelab.core.workflows.exchange.scans import import_scans


def quality_of(mesh):
    return measure_quality(mesh, find_face(mesh, millimetres=True))


@pytest.mark.parametrize(("spacing", "noise", "size"), [(1.25, 0.2, 1), (0.8, 0.5, 0.65), (2.1, 1.8, 1)])
def test_noise_and_spacing_are_the_scanners_in_real_millimetres(head, spacing, noise, size):
    scan = range_scan(head.mesh.with_vertices(size * head.vertices), scanner=Scanner(spacing, noise))[0]
    quality = quality_of(scan.with_vertices(Transform(rotation(70, 20, 130))(scan.vertices)))
    assert quality.noise_mm == pytest.approx(noise, rel=0.25)
    assert quality.spacing_mm == pytest.approx(spacing, rel=0.25)
    assert quality.covered < 0.03
    assert quality.coverage > 0.9


def test_a_surface_under_the_skin_is_not_noise(head):
    inner = head.mesh.with_vertices(head.vertices - (0, 0, 5))
    assert quality_of(joined([head.mesh, inner])).noise_mm < 0.1


def test_a_missing_side_lowers_the_coverage_and_covers_nothing(head):
    quality = quality_of(head.mesh.select(head.vertices[head.faces[:, 0], 0] < 15)[0])
    assert quality.coverage == pytest.approx(0.68, abs=0.08)
    assert quality.covered < 0.03


@pytest.mark.parametrize("cover", ["mask", "hand", "hair"])
def test_the_map_marks_a_cover_and_not_the_skin(head, cover):
    scan = scan_head(head, np.random.default_rng(2), cover=cover)
    quality = Quality.from_arrays(quality_of(scan.mesh).to_arrays())
    on_face = np.abs(scan.mesh.vertices[:, :2] - (0, -8)).max(1) < 55
    marked, truth = quality.not_skin(scan.mesh.vertices[on_face]) > 0.5, scan.not_skin[on_face]
    assert marked[truth].mean() > 0.85
    assert marked[~truth].mean() < 0.1
    assert quality.covered == pytest.approx(truth.mean(), abs=0.1)


def test_after_import_neither_landmarks_nor_quality_run_the_network(head, study, tmp_path, monkeypatch):
    write_scan(tmp_path / "baby.ply", head.mesh.with_vertices(0.06 * head.vertices))
    scan = study.scan(import_scans(study, [tmp_path / "baby.ply"]).done[0])
    monkeypatch.setattr(face_module, "trained", None)
    assert (scan.info.units, scan.info.view_scale) == ("cm", 0.6)
    assert len(scan.detected()) == 20
    assert scan.quality.coverage > 0.95
