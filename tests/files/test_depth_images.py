import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from facelab.core.errors import BadFileError
from facelab.core.formats.cameras import calibration
from facelab.core.formats.scans import is_scan, read_scan
from tests.files.samples import picture
from tests.files.test_bad_input import ROUNDS, check, mutated

WIDTH, HEIGHT, FX, FY, CX, CY = 16, 12, 300.0, 310.0, 7.25, 5.5
ROW, COLUMN = np.indices((HEIGHT, WIDTH))
DEPTH = (600 + 2 * COLUMN + ROW).astype(np.uint16)
POINTS = np.dstack([(COLUMN - CX) / FX * DEPTH, (CY - ROW) / FY * DEPTH, -1.0 * DEPTH]).reshape(-1, 3)
SIZE = {"width": WIDTH, "height": HEIGHT}
REALSENSE = {**SIZE, "fx": FX, "fy": FY, "ppx": CX, "ppy": CY, "model": "distortion.brown_conrady", "coeffs": [0] * 5}
BY_ROWS = [[FX, 0, CX], [0, FY, CY], [0, 0, 1]]
BY_COLUMNS = np.transpose(BY_ROWS).ravel().tolist()
COLOUR = REALSENSE | {"fx": 480, "fy": 480}


def frame(path, depth=DEPTH, intrinsics=REALSENSE, name="intrinsics.json"):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, depth) if path.suffix == ".npy" else Image.fromarray(depth).save(path)
    if intrinsics:
        (path.parent / name).write_text(json.dumps(intrinsics))
    return path


def in_mm(scan):
    return scan.mesh.vertices * {"mm": 1, "m": 1000}[scan.units]


@pytest.mark.parametrize(
    "intrinsics",
    [
        REALSENSE,
        {**SIZE, "intrinsic_matrix": BY_COLUMNS},
        {"extrinsic": [0] * 16, "intrinsic": {**SIZE, "intrinsic_matrix": BY_COLUMNS}},
        {"K": np.ravel(BY_ROWS).tolist(), "D": [], **SIZE},
        {"camera_matrix": {"rows": 3, "cols": 3, "data": np.ravel(BY_ROWS).tolist()}},
        {"color_intrinsics": COLOUR, "depth_intrinsics": REALSENSE},
        {"aligned": True, "color": REALSENSE, "depth": COLOUR},
        {
            f"rectified.{n}.{key}": str(value)
            for n, each in enumerate([COLOUR | {"width": 9}, REALSENSE])
            for key, value in each.items()
        },
        {
            "intrinsic_matrix": [[4 * FX, 0, 0], [0, 4 * FY, 0], [4 * CX + 1.5, 4 * CY + 1.5, 1]],
            "intrinsic_matrix_reference_dimensions": [4 * WIDTH, 4 * HEIGHT],
        },
    ],
    ids=["RealSense", "Open3D", "Open3D view", "ROS", "OpenCV", "two cameras", "aligned", "RealSense Viewer", "iPhone"],
)
def test_intrinsics_as_programs_write_them(tmp_path, intrinsics):
    mesh = read_scan(frame(tmp_path / "a.png", intrinsics=intrinsics)).mesh
    np.testing.assert_allclose(mesh.vertices, POINTS)
    assert (mesh.vertex_normals[:, 2] > 0).all()


@pytest.mark.parametrize(
    ("name", "depth", "scale"),
    [
        ("a.tif", DEPTH, None),
        ("a.TIFF", DEPTH.astype(">u2"), 1),
        ("a.tif", DEPTH.astype("f4") / 1000, None),
        ("a.npy", np.asfortranarray(DEPTH)[..., None], 0.001),
        ("a.npy", DEPTH / 1000, 0.001),
        ("a.npy", DEPTH.astype("f4"), None),
        ("a.png", DEPTH * 5, 5000),
        ("a.png", DEPTH * 8, 0.000125),
        ("a.png", DEPTH * 10, 0.1),
    ],
)
def test_containers_and_depth_scales(tmp_path, name, depth, scale):
    scan = read_scan(frame(tmp_path / name, depth, REALSENSE | {"depth_scale": scale}))
    np.testing.assert_allclose(in_mm(scan), POINTS, rtol=1e-6)


@settings(max_examples=20)
@given(st.floats(-0.3, 0.3), st.floats(-0.1, 0.1), st.floats(-0.01, 0.01))
def test_points_project_back_through_the_lens_onto_their_pixels(tmp_path, k1, k2, p1):
    lens = REALSENSE | {"fx": 25, "fy": 25, "coeffs": [k1, k2, p1, 0, 0]}
    points = read_scan(frame(tmp_path / "a.npy", intrinsics=lens)).mesh.vertices
    x, y = (points[:, :2] / points[:, 2:] * [-1, 1]).T
    radial = 1 + k1 * (r2 := x * x + y * y) + k2 * r2**2
    np.testing.assert_allclose(25 * (x * radial + 2 * p1 * x * y) + CX, COLUMN.ravel(), atol=1e-4)
    np.testing.assert_allclose(25 * (y * radial + p1 * (r2 + 2 * y * y)) + CY, ROW.ravel(), atol=1e-4)


def test_no_triangle_spans_a_hole_or_joins_the_wall(tmp_path):
    depth = np.where(COLUMN < 4, 2500, DEPTH).astype(np.uint16)
    depth[5, 9], depth[8, 12] = 0, 65535
    mesh = read_scan(frame(tmp_path / "a.png", depth)).mesh
    assert len(mesh.vertices) == depth.size - 2
    assert np.ptp(mesh.vertices[mesh.faces][..., 2], axis=1).max() < 5


@pytest.mark.parametrize(
    ("depth", "intrinsics", "colour"),
    [
        ("s1_depth.png", "s1.json", "s1_color.png"),
        ("s1.png", "s1_intrinsics.json", "s1.bmp"),
        ("depth/0001.png", "../camera_intrinsic.json", "color/0001.png"),
        ("Depth_7.npy", "camera.json", "RGB_7.png"),
    ],
)
def test_the_files_beside_it_are_found(tmp_path, depth, intrinsics, colour):
    path = frame(tmp_path / depth, name=intrinsics)
    frame(path.with_name("other.png"), intrinsics=COLOUR, name="other_intrinsics.json")
    colours = np.dstack([ROW, COLUMN, ROW + COLUMN]).astype(np.uint8)
    frame(tmp_path / colour, colours, None)
    np.testing.assert_allclose((scan := read_scan(path)).mesh.vertices, POINTS)
    np.testing.assert_allclose(scan.appearance.vertex_colours.astype(int), colours.reshape(-1, 3), atol=3)
    assert (is_scan(path), is_scan(tmp_path / colour)) == (True, False)


def test_a_larger_picture_is_a_texture_and_another_cameras_is_left_out(tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "a.jpg")
    appearance = read_scan(frame(tmp_path / "a.png")).appearance
    assert (len(appearance.textures), appearance.corner_uv[0, 0].tolist()) == (1, pytest.approx([1 / 32, 23 / 24]))
    scan = read_scan(frame(tmp_path / "a.png", intrinsics={"color": COLOUR, "depth": REALSENSE}))
    assert scan.appearance.textures == ()
    assert "not aligned" in scan.notes[-1]


@pytest.mark.parametrize("given", [f"{FX},{FY},{CX},{CY}", "300 310 7,25 5,5", (FX, FY, CX, CY)])
def test_options_hold_over_the_files_beside_it(tmp_path, given):
    path = frame(tmp_path / "a.png", DEPTH * 4, COLOUR | {"depth_scale": 1000})
    np.testing.assert_allclose(read_scan(path, calibration(given, 4000)).mesh.vertices, POINTS)


def test_an_array_of_points_needs_no_intrinsics(tmp_path):
    for points in (POINTS, POINTS.reshape(HEIGHT, WIDTH, 3)):
        np.testing.assert_array_equal(read_scan(frame(tmp_path / "a.npy", points, None)).mesh.vertices, POINTS)


@pytest.mark.parametrize(
    ("name", "depth", "intrinsics", "cause"),
    [
        ("a.png", DEPTH, None, "intrinsics: fx, fy, cx and cy"),
        ("a.png", DEPTH, {"exposure": 3}, "intrinsics: fx, fy, cx and cy"),
        ("a.png", DEPTH, REALSENSE | {"width": 1280, "height": 720}, "16 × 12 pixels, but .* 1280 × 720"),
        ("a.png", DEPTH, {"fx": 900, "fy": 900, "cx": 640, "cy": 480}, "for a larger image"),
        ("a.png", DEPTH, {"left": REALSENSE, "right": COLOUR}, "several intrinsics"),
        ("a.png", DEPTH, REALSENSE | {"fx": 0.6}, "in pixels"),
        ("a.png", DEPTH, REALSENSE | {"model": "ftheta", "coeffs": [0.9]}, "fisheye"),
        ("a.png", 0 * DEPTH, REALSENSE, "none of its pixels"),
        ("a.png", DEPTH.astype(np.uint8), REALSENSE, "a picture, not a depth image"),
        ("a.npy", np.stack([DEPTH] * 5), REALSENSE, "Save one frame"),
        ("a.npy", np.array([{"depth": 1}]), REALSENSE, "not hold an array of numbers"),
    ],
)
def test_what_cannot_be_read_says_what_is_needed(tmp_path, name, depth, intrinsics, cause):
    with pytest.raises(BadFileError, match=cause):
        read_scan(frame(tmp_path / name, depth, intrinsics))


def test_textures_and_infrared_frames_are_not_scans(tmp_path):
    picture(tmp_path / "skin.png")
    assert not any(map(is_scan, [tmp_path / "skin.png", frame(tmp_path / "s1_ir.png")]))


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy"])
def test_mutated_images_and_intrinsics(tmp_path, name):
    rng, path = np.random.default_rng(8), frame(tmp_path / name)
    for file in (path, tmp_path / "intrinsics.json"):
        data = file.read_bytes()
        for _ in range(ROUNDS):
            file.write_bytes(mutated(data, rng))
            check(path)
        file.write_bytes(data)
        assert check(path)
