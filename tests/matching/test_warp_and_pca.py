from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree
from scipy.spatial.distance import cosine, euclidean, pdist
from scipy.stats import trim_mean
from sklearn.decomposition import PCA

from facelab.core.errors import FaceLabError
from facelab.core.geometry.mesh import Appearance
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.matching.pca import Pca, Subspace
from facelab.core.matching.protocol import Face
from facelab.core.matching.rigid import Rigid
from facelab.core.matching.warp import Warp, bilateral, generic_face
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan

PUBLISHED = Warp(weights=True, normalise=True)


def scanned(seed, sitting, yaw):
    mesh, appearance, landmarks = make_face(seed, spacing=2.5, sitting=sitting)
    pose = head_pose(yaw, 4, -3)
    mesh, appearance = range_scan(mesh, appearance, pose=pose, scanner=Scanner(2.0), seed=seed + sitting)
    clicked = pose(landmarks.positions(MANUAL)) + np.random.default_rng([seed, sitting]).normal(0, 0.5, (20, 3))
    return Face(mesh, LandmarkSet.from_positions(MANUAL, clicked, Source.MANUAL), appearance=lambda: appearance)


@pytest.fixture(scope="module")
def gallery():
    return [scanned(seed, 1, 0) for seed in range(6)]


@pytest.fixture(scope="module")
def probes():
    return [scanned(seed, 2, 12) for seed in range(6)]


def scores(method, probes, gallery):
    enrolled = [method.enrol(face) for face in gallery]
    index = method.index({name: np.stack([each[name] for each in enrolled]) for name in enrolled[0]})
    return np.array([method.compare(method.prepare(face), index).scores for face in probes])


@pytest.mark.parametrize(
    "method", [Warp(), Warp(landmarks=15, icp=False), PUBLISHED, Pca(), Pca(training="gallery"), Pca(intensity=False)]
)
def test_each_probe_finds_its_own_person(method, probes, gallery):
    assert scores(method, probes, gallery).argmin(1).tolist() == list(range(6))


@pytest.mark.parametrize("method", [PUBLISHED, Pca(training="gallery")])
@pytest.mark.parametrize("size", [1, 2])
def test_a_tiny_gallery_gives_finite_scores(method, size, probes, gallery):
    found = scores(method, probes[:1], gallery[:size])
    assert np.isfinite(found).all()
    assert found.argmin() == 0


@pytest.mark.parametrize("method", [Warp(), Pca()])
def test_a_scrap_of_a_face_is_refused(method, gallery):
    mesh = gallery[0].mesh
    scrap, _ = mesh.select((np.abs(mesh.vertices[:, 0]) < 10)[mesh.faces].all(1))
    with pytest.raises(FaceLabError, match="too little"):
        method.enrol(replace(gallery[0], mesh=scrap))


def test_the_generic_face_has_140_symmetric_well_spaced_control_points():
    controls = generic_face().controls
    assert controls.shape == (140, 3)
    assert pdist(controls).min() > 8
    assert {tuple(point) for point in controls} == {tuple(point) for point in controls * [-1, 1, 1]}


def test_the_warp_is_scipys_spline_and_ends_on_the_scan(gallery):
    warping, generic = Warp().warping(gallery[0]), generic_face()
    targets = warping.spline(generic.controls)
    assert warping.surface.closest(warping.alignment(targets)).distances.max() < 1e-4
    expected = RBFInterpolator(generic.controls, targets, kernel="linear", degree=1)(generic.mesh.vertices)
    np.testing.assert_allclose(warping.spline(generic.mesh.vertices), expected, atol=1e-6)


def test_the_overlay_shows_where_two_signatures_differ(probes, gallery):
    own, other = (Warp().explain(probes[0], face, {}) for face in gallery[:2])
    found = scores(Warp(), probes[:1], gallery[:2])[0]
    assert [sum(each.terms.values()) for each in (own, other)] == pytest.approx(found, rel=1e-4)
    assert np.nanmean(own.fitted.scores.values) < 0.7 * np.nanmean(other.fitted.scores.values)
    assert own.fitted.arrows.shape == (140, 3)


@pytest.mark.parametrize("method", [Warp(), Pca(), Rigid()])
def test_an_overlay_is_drawn_on_the_gallery_scans_own_vertices(method, probes, gallery):
    overlay = method.explain(probes[0], gallery[0], {})
    drawn = gallery[0].frame.inverse()(overlay.fitted.model.vertices)
    assert KDTree(gallery[0].mesh.vertices).query(drawn)[0].max() < 1e-6
    assert overlay.neutral.name != overlay.fitted.name


@pytest.mark.parametrize("method", [Warp(), Pca()])
def test_by_default_a_pair_scores_as_it_would_in_a_single_claim(method, probes, gallery):
    alone = [scores(method, probes[:1], [face])[0, 0] for face in gallery[:2]]
    np.testing.assert_allclose(scores(method, probes[:1], gallery)[0, :2], alone, rtol=1e-5)
    assert not method.normalised


def test_scores_follow_the_papers_formula():
    probe, *others = np.random.default_rng(0).normal(size=(11, 140, 3))
    plain, fused = 0, 0
    for metric in (cosine, euclidean):
        distances = np.array([[metric(a, b) for a, b in zip(probe, other, strict=True)] for other in others])
        means = trim_mean(distances, 0.05, axis=1)
        weighted = means / (1 + np.bincount(distances.argsort(0)[:2].ravel(), minlength=10))
        floor = 0.99 * weighted.min()
        plain, fused = plain + means, fused + (weighted - floor) / (weighted.max() - floor)
    for method, expected in ((Warp(), plain), (PUBLISHED, fused)):
        found = method.compare({"signature": probe}, method.index({"signature": np.array(others)})).scores
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert PUBLISHED.normalised


def test_the_bilateral_filter_removes_noise_and_keeps_an_edge():
    step = np.where(np.arange(40) < 20, 0, 10) * np.ones((40, 1), np.float32)
    noisy = (step + np.random.default_rng(0).normal(0, 0.3, step.shape)).astype(np.float32)
    noisy[5, 5] = np.nan
    errors = bilateral(noisy, 1.3, 2.0) - step
    assert np.isnan(errors).sum() == 1
    assert np.nanstd(errors) < 0.1
    assert np.nanmax(np.abs(errors)) < 0.5


def test_the_subspace_agrees_with_scikit_learn():
    images = np.random.default_rng(0).normal(size=(12, 50))
    reference = PCA(5, whiten=True).fit(images)
    probe = reference.inverse_transform(np.array([[1.0, -2, 0.5, 0, 1]]))
    expected = [cosine(reference.transform(probe)[0], row) for row in reference.transform(images)]
    np.testing.assert_allclose(Subspace.learn(images, 5).distances(probe[0]), expected, atol=1e-9)


def test_intensity_counts_only_where_both_sides_have_colour(probes, gallery):
    by_range = scores(Pca(intensity=False), probes[:1], gallery)
    assert not np.allclose(scores(Pca(), probes[:1], gallery), by_range)
    np.testing.assert_allclose(scores(Pca(), [replace(probes[0], appearance=Appearance)], gallery), by_range)
    mixed = [replace(gallery[0], appearance=Appearance), *gallery[1:]]
    np.testing.assert_allclose(scores(Pca(), probes[:1], mixed)[0, 0], by_range[0, 0])
