import csv
import json
import shutil

import numpy as np
import pytest

import facelab
from facelab.core.errors import BadFileError, LandmarkError
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, fit_similarity, rotation
from facelab.core.landmarks.schemes import parse_scheme
from facelab.core.landmarks.semilandmarks import Curve, Patch
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.landmarks.sliding import bending_matrix, slide
from facelab.core.landmarks.tracing import Track, evenly_spaced, trace
from facelab.core.template.model import face_template

GROUPS = """
extends = "clinical"

[[curve]]
label = "jaw"
points = ["gonion_right", "menton", "gonion_left"]
semilandmarks = [3, 3]

[[curve]]
label = "lips"
points = ["mouth_right", "lip_upper_3", "mouth_left", "lip_lower_3"]
semilandmarks = [2, 2, 1, 1]
closed = true

[[curve]]
label = "ridge"
points = ["nasion", "nose_tip"]
semilandmarks = [5]

[[curve]]
label = "fold"
paired = true
points = ["alare_left", "mouth_left"]
semilandmarks = [2]

[[patch]]
label = "cheek"
paired = true
points = ["eye_outer_right", "alare_right", "mouth_right", "zygion_right"]
rows = 2
columns = 3

[[patch]]
label = "philtrum"
points = ["subalare_left", "subalare_right", "lip_upper_2", "lip_upper_4"]
rows = 2
columns = 3
"""


def points(**positions):
    return LandmarkSet.from_positions(positions, np.array(list(positions.values()), float), Source.MANUAL)


def sheet(height, keep=lambda centres: True):
    """The surface z = height(x, y) over 100 mm square."""
    x, y = np.meshgrid(*[np.linspace(-50, 50, 101)] * 2)
    index = np.arange(x.size).reshape(x.shape)
    a, b, c, d = (each.ravel() for each in (index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]))
    vertices, faces = np.stack([x, y, height(x, y)], -1).reshape(-1, 3), np.int32([[a, b, c], [a, c, d]])
    faces = faces.transpose(0, 2, 1).reshape(-1, 3)
    return GeodesicSurface(Mesh(vertices, faces[np.broadcast_to(keep(vertices[faces].mean(1)), len(faces))]))


def test_a_curve_is_evenly_spaced_along_the_skin_and_keeps_to_a_ridge():
    def ridge(x, y):
        return 12 * np.exp(-((x / 5) ** 2) - (y / 18) ** 2)

    ends = points(a=(0, -40, ridge(0, -40)), b=(0, 40, ridge(0, 40)))
    curve = Curve("c", "", ("a", "b"), (19,))
    found = ends.updated(evenly_spaced(trace(sheet(ridge), Transform(), ends, [curve]))).positions(curve.chain)
    assert np.abs(found[:, 0]).max() < 0.05
    np.testing.assert_allclose(found[:, 2], ridge(*found[:, :2].T), atol=0.05)
    steps = np.linalg.norm(np.diff(found, axis=0), axis=1)
    assert np.ptp(steps) < 0.02 * steps.mean()


def test_guides_steer_a_smooth_curve_and_a_hole_makes_estimates():
    angles = np.radians([0, 60, 120, 180])
    given = points(**dict(zip("abcd", 30 * np.c_[np.cos(angles), np.sin(angles), 0 * angles], strict=True)))
    curve = Curve("c", "", tuple("abcd"), (11,), guides=("b", "c"))
    holed = sheet(lambda x, y: 0 * x, lambda centres: np.linalg.norm(centres - (0, 30, 0), axis=1) > 4)
    found = LandmarkSet(evenly_spaced(trace(holed, None, given, [curve])))
    np.testing.assert_allclose(np.linalg.norm(found.positions(curve.labels), axis=1), 30, atol=0.5)
    assert [label for label, point in found.points.items() if point.source == Source.ESTIMATED] == ["c_6"]
    assert trace(holed, None, given.updated({"b": None}), [curve]) == []


def test_a_curve_that_leaves_the_scan_does_not_follow_its_edge():
    given, curve = points(a=(0, 30, 0), b=(60, 90, 0)), Curve("c", "", ("a", "b"), (3,))
    found = LandmarkSet(evenly_spaced(trace(sheet(lambda x, y: 0 * x), Transform(), given, [curve])))
    np.testing.assert_allclose(found.positions(curve.labels), [(15, 45, 0), (30, 60, 0), (45, 75, 0)], atol=0.2)
    assert [point.source for point in found.points.values()] == [Source.COMPUTED, *[Source.ESTIMATED] * 2]


def test_a_patch_is_a_regular_grid_inside_its_corners():
    corners = points(a=(-20, 15, 0), b=(20, 15, 0), c=(20, -15, 0), d=(-20, -15, 0))
    patch = Patch("p", "", tuple("abcd"), 2, 3)
    found = LandmarkSet(evenly_spaced(trace(sheet(lambda x, y: 0 * x), Transform(), corners, [patch])))
    np.testing.assert_allclose(
        found.positions(patch.labels), [(x, y, 0) for y in (5, -5) for x in (-10, 0, 10)], atol=0.01
    )


def test_every_pair_is_a_mirror_image_on_a_symmetric_face_and_the_rest_lie_on_the_midline():
    scheme, template = parse_scheme(GROUPS, ""), face_template()
    given = points(**{label: template.mean[vertex] for label, vertex in template.landmarks.items()})
    found = given.updated(
        evenly_spaced(trace(GeodesicSurface(template.mesh), Transform(), given, scheme.groups.values()))
    )
    right, left = zip(*scheme.pairs(scheme.configuration), strict=True)
    np.testing.assert_allclose(found.positions(right) * (-1, 1, 1), found.positions(left), atol=0.05)
    assert (found.positions(right)[:, 0] < -1).all()
    assert np.abs(found.positions(set(scheme.configuration) - {*right, *left})[:, 0]).max() < 0.05


def test_sliding_undoes_a_difference_in_spacing_alone():
    """Three copies of one shape, of which the last was sampled unevenly."""
    fixed = points(a=(0, 0, 0), b=(60, 0, 0), c=(0, 50, 10), d=(60, 50, 30), e=(30, 20, 40))
    t, even = np.linspace(0, 1, 161), np.c_[np.zeros(5), np.arange(1, 6) / 6]
    u, v = np.meshgrid(t[::4], t[::4])
    grid = np.array([(down, across) for down in (0.3, 0.7) for across in (0.3, 0.7)])
    labels = (*fixed.points, *"12345", *"wxyz")

    def tracks(power):
        line = np.c_[60 * t**power, -15 * np.sin(np.pi * t**power), 0 * t][None]
        patch = np.stack([60 * u**power, 50 * v ** (1 / power), 8 * np.sin(np.pi * u**power)], -1)
        return [Track(tuple("12345"), even, line, np.ones((1, 161), bool)), Track(tuple("wxyz"), grid, patch, u >= 0)]

    sets, scans = [fixed, fixed, fixed.updated({"e": None})], [tracks(1), tracks(1), tracks(1.4)]
    before = [LandmarkSet(evenly_spaced(each)).positions(labels[5:]) for each in scans]
    after = [LandmarkSet(each).positions(labels[5:]) for each in slide(sets, scans, labels)]
    assert np.abs(before[2] - before[0]).max() > 5
    np.testing.assert_allclose(after[2], after[0], atol=0.3)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[3, 3]", "[3]", "2 in all"),
        ("[3, 3]", "[3, -1]", "whole numbers"),
        ("[3, 3]", "[1999, 3]", "up to 2000"),
        ('"menton"', '"mentum"', "needs the point 'mentum'"),
        ('"ridge"', '"split"', "'split_1', which a point has"),
        ('"ridge"', '"jaw"', "listed twice"),
        ('"alare_left", "mouth_left"', '"nasion", "chin"', "its own mirror image"),
        (', "zygion_right"]', "]", "four `points`"),
    ],
)
def test_a_mistake_in_a_curve_or_patch_is_named(old, new, said):
    with pytest.raises(BadFileError, match=said):
        parse_scheme(GROUPS.replace(old, new), "mine.toml")


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    """A project of four turned faces with their true clinical points, and the scheme above."""
    from facelab.core.project.records import ScanInfo

    folder, template, rng = tmp_path_factory.mktemp("curves"), face_template(), np.random.default_rng(3)
    with facelab.Project.open(folder / "study.h5", create=True) as project:
        for number in range(4):
            pose = Transform(rotation(*rng.uniform(-90, 90, 3)), rng.normal(0, 100, 3))
            vertices = pose(template.shape(rng.normal(size=len(template.identity))))
            frame = tuple(pose.inverse().matrix[:3].ravel().tolist())
            info = project.add_scan(ScanInfo(f"s{number}", found_frame=frame), Mesh(vertices, template.faces))
            project.save_landmarks(info.id, points(**{label: vertices[at] for label, at in template.landmarks.items()}))
    (folder / "groups.toml").write_text(GROUPS)
    facelab.scheme(folder / "study.h5", folder / "groups.toml")
    return folder / "study.h5"


def test_sliding_lowers_the_bending_energy_and_leaves_landmarks_and_skin_alone(annotated):
    labels, even = facelab.configurations(annotated)
    slid = facelab.configurations(annotated, slide=True)[1]

    def energy(shapes):
        return sum(np.trace(each.T @ bending_matrix(shapes[0]) @ each) for each in shapes[1:])

    assert energy(slid) < 0.95 * energy(even)
    assert (slid[:, :29] == even[:, :29]).all()
    with facelab.Project.open(annotated, read_only=True) as project:
        assert GeodesicSurface(project.mesh(2)).locator.closest(slid[2]).distances.max() < 1e-6
    np.testing.assert_allclose(facelab.landmarks(annotated, "s1").positions(labels), even[1])
    with pytest.raises(LandmarkError, match="two or more"):
        facelab.configurations(annotated, "s1", slide=True)


def test_shape_analysis_slides_the_semilandmarks(annotated):
    analysis = facelab.shape(annotated, on="landmarks")
    assert tuple(analysis.sample.points) == facelab.scheme(annotated).configuration
    assert analysis.unreviewed == [] and analysis.sample.slid
    slid = facelab.configurations(annotated, slide=True)[1]
    shown = np.isfinite(analysis.sample.coordinates[0, :, 0])
    ours, theirs = analysis.sample.coordinates[0, shown], slid[0, shown]
    np.testing.assert_allclose(fit_similarity(theirs, ours)(theirs), ours, atol=1e-4)


def test_geomorphs_tables_count_the_points_of_the_tps_file(annotated, cli, tmp_path):
    assert cli("export", annotated, tmp_path / "all.tps", "--groups", "scheme", "--slide").code == 0

    def table(ending):
        header, *rows = csv.reader((tmp_path / f"all_{ending}.csv").read_text().splitlines())
        return header, rows

    labels = {number: label for number, label, _ in table("labels")[1]}
    named = {
        each: [[labels[number] for number in row] for row in table(each)[1]]
        for each in ("sliders", "surfaces", "pairs")
    }
    assert table("sliders")[0] == ["before", "slide", "after"]
    for row in (
        ["gonion_right", "jaw_1", "jaw_2"],
        ["menton", "jaw_4", "jaw_5"],
        ["lip_lower_3", "lips_6", "mouth_right"],
    ):
        assert row in named["sliders"]
    sliding = [row[1] for row in named["sliders"]] + [row[0] for row in named["surfaces"]]
    assert sliding == [label for _, label, kind in table("labels")[1] if kind == "semi"]
    assert all(pair in named["pairs"] for pair in (["jaw_1", "jaw_6"], ["lip_upper_2", "lip_upper_4"]))
    first = np.loadtxt((tmp_path / "all.tps").read_text().splitlines()[1 : 1 + len(labels)])
    np.testing.assert_allclose(first, facelab.configurations(annotated, slide=True)[1][0], atol=1e-6)


@pytest.mark.parametrize("ending", ["mrk.json", "csv", "tps"])
def test_an_export_comes_back_without_its_semilandmarks(annotated, tmp_path, ending):
    copy, out = shutil.copy(annotated, tmp_path), tmp_path / f"s0.{ending}"
    facelab.export(copy, out, scans="s0", groups="scheme")
    facelab.import_landmarks(copy, out, observer="again")
    with facelab.Project.open(copy) as project:
        assert set(project.landmarks(0, "again").points) == set(facelab.scheme(project).labels)


def test_slicer_gets_each_curve_after_the_list_of_points(annotated, tmp_path):
    facelab.export(annotated, tmp_path / "s0.mrk.json", scans="s0", groups="scheme")
    listed, jaw, lips, *others = json.loads((tmp_path / "s0.mrk.json").read_text())["markups"]
    assert [each["type"] for each in (listed, jaw, lips, *others)] == [
        "Fiducial",
        "Curve",
        "ClosedCurve",
        *["Curve"] * 3,
    ]
    assert [point["description"] for point in jaw["controlPoints"]] == ["Fixed", *["Semi", "Semi", "Semi", "Fixed"] * 2]
    assert len(lips["controlPoints"]) == 10
