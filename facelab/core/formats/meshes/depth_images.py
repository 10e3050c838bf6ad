"""Depth images (16-bit PNG, TIFF and .npy) with their camera's intrinsics and any aligned colour picture.

The surface has the camera at its origin, x to the image's right, y up and z toward the camera.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.cameras import Calibration, Camera, read_calibration
from facelab.core.formats.meshes.companions import IMAGE_SUFFIXES, Companions
from facelab.core.formats.meshes.raw import RawScan, from_grid, grid_faces, grid_uv, take
from facelab.core.formats.reading import MAX_VERTICES, cut_short, within_limit
from facelab.core.wording import first_few

SUFFIXES = (".png", ".tif", ".tiff", ".npy")
_DEPTH_MODES = ("I;16", "I;16L", "I;16B", "I", "F")
_SATURATED = 65_535
_MOST_METRES = 20  # fractions that are typically smaller are metres, as no camera sees a face from 20 mm
# A step between neighbouring pixels is an outline, not a slope, if it is over this share of their depth (24 mm at
# 0.8 m, far above any sensor's noise), and over this many times their spacing (84 degrees).
_JUMP, _STEEPEST = 0.03, 10
_CAMERA_WORDS = (
    r"(?:camera|cam|intrinsics?|intr|calib(?:ration)?|param(?:eter)?s?|info|meta(?:data)?|depth|colou?r|rgb"
    r"|realsense|rs|kinect|azure|orbbec|primesense|open3d|d\d{3}i?|[ _.-])"
)
_DEPTH_WORD = re.compile(r"(?:aligned[ _-]?)?depth(?:[ _-]?(?:map|image|raw|aligned)|s)?", re.IGNORECASE)
_COLOUR_WORDS = ("color", "colour", "rgb", "image", "images")
_OTHER_CHANNEL = re.compile(
    r"(?<![a-z])(?:ir|infra(?:red)?|conf(?:idence)?|amplitude|displacement|bump)(?![a-z])", re.I
)


def read_image(data: bytes, companions: Companions) -> RawScan:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "TIFF")) as image:
            within_limit(image.width * image.height, MAX_VERTICES, "pixels")
            if image.mode not in _DEPTH_MODES:
                raise _only_a_picture()
            if getattr(image, "n_frames", 1) > 1:
                companions.notes.append("It holds several images, and only the first was read.")
            depth = np.asarray(image)
    except Image.DecompressionBombError:
        raise BadFileError(f"it has more pixels than the {MAX_VERTICES:,} that FaceLab reads.") from None
    except OSError:
        raise cut_short("it does not decode as a PNG or TIFF image") from None
    return _surface(depth, companions)


def read_array(data: bytes, companions: Companions) -> RawScan:
    """A .npy file of depths (rows, columns), of a point for each pixel (rows, columns, 3), or of points (n, 3)."""
    stream = io.BytesIO(data)
    shape, by_columns, kind = _array_header(stream)
    count = within_limit(int(np.prod(shape, dtype=object)), 3 * MAX_VERTICES, "values")
    if kind.kind not in "iuf":
        raise BadFileError("it does not hold an array of numbers. Save the depths alone with numpy.save.")
    if kind.itemsize == 1:
        raise _only_a_picture()
    array = take(data, kind, count, stream.tell()).reshape(shape, order="F" if by_columns else "C").squeeze()
    if array.ndim == 2 and array.shape[1] == 3:
        return RawScan(array)
    if array.ndim == 3 and array.shape[2] == 3:
        points = array.astype(float)
        return RawScan(points.reshape(-1, 3), from_grid(points, np.isfinite(points).all(axis=2) & points.any(axis=2)))
    if array.ndim != 2:
        raise BadFileError(f"its array has the shape {shape}, and a depth image has (rows, columns). Save one frame.")
    within_limit(count, MAX_VERTICES, "pixels")
    return _surface(array, companions)


def is_depth_image(path: Path) -> bool:
    """Whether, by its name and header, a file is one, and not a texture or an infrared frame."""
    from PIL import Image

    if path.suffix.lower() not in SUFFIXES or _OTHER_CHANNEL.search(f"{path.parent.name[:12]} {path.stem}"):
        return False
    try:
        if path.suffix.lower() == ".npy":
            shape, _, kind = _array_layout(path)
            return kind.itemsize > 1 and sum(side > 8 for side in shape) == 2
        with Image.open(path, formats=("PNG", "TIFF")) as image:
            return image.mode in _DEPTH_MODES
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return bool(_DEPTH_WORD.search(path.stem))  # so that the user hears what is wrong with it


def lacks_intrinsics(path: Path, given: Calibration | None = None) -> bool:
    """Whether a depth image has none, given or beside it. An array of points needs none."""
    if (given and given.cameras) or not path.is_file() or any(_intrinsics_files(path)):
        return False
    with suppress(OSError, ValueError):
        return _array_layout(path)[0][-1:] != (3,)
    return is_depth_image(path)


def _intrinsics_files(path: Path) -> Iterator[list[Path]]:
    """The JSON files that may hold a depth image's intrinsics: its own, its folder's, then those above `depth/`."""
    stems = "|".join(map(re.escape, (path.stem, _without_depth(path.stem) or path.stem)))
    own, shared = rf"(?:{stems}){_CAMERA_WORDS}*", f"{_CAMERA_WORDS}+"
    folder = path.absolute().parent
    places = [(folder, own), (folder, shared), *([(folder.parent, shared)] if _DEPTH_WORD.search(folder.name) else [])]
    for place, pattern in places:
        matches = re.compile(rf"{pattern}\.json", re.IGNORECASE).fullmatch
        if files := [place / name for name in sorted(filter(matches, os.listdir(place)))]:  # noqa: PTH208
            yield files


def _array_header(stream: io.BufferedIOBase) -> tuple[tuple[int, ...], bool, np.dtype]:
    from tokenize import TokenError

    from numpy.lib import format as npy

    try:
        return (npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0)(stream)
    except TokenError:
        raise cut_short("its header is unfinished") from None


def _array_layout(path: Path) -> tuple[tuple[int, ...], bool, np.dtype]:
    with path.open("rb") as stream:
        return _array_header(stream)


def _only_a_picture() -> BadFileError:
    return BadFileError("it is a picture, not a depth image. Save the raw depths, as one channel of 16 bits or more.")


def _without_depth(stem: str) -> str:
    return re.sub(rf"[ _.-]?{_DEPTH_WORD.pattern}", "", stem, flags=re.IGNORECASE).strip(" _.-")


def _surface(depth: np.ndarray, companions: Companions) -> RawScan:
    is_raw = depth.dtype.kind != "f"
    depth = np.abs(depth.astype(float))
    valid = (depth > 0) & (depth < np.inf) & (depth != _SATURATED)
    if not valid.any():
        raise BadFileError("none of its pixels has a depth.")
    known = _calibration(companions)
    camera, aligned = _camera(known, depth.shape[1], depth.shape[0], companions)
    in_metres = not is_raw and np.median(depth[valid][::97]) < _MOST_METRES
    # A camera's scale is that of its raw values, which an array of metres has left behind.
    if known.depth_scale and not in_metres:
        depth *= _mm_per_value(known.depth_scale)
    elif not in_metres:
        companions.notes.append("It comes with no depth scale, so its values were taken as millimetres.")

    x, y = camera.rays(depth.shape[1], depth.shape[0])
    points = np.stack([x * depth, -y * depth, -depth], axis=-1).reshape(-1, 3)
    faces = grid_faces(valid)
    a, b, c = depth.astype(np.float32).take(faces.T)
    nearest, farthest = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    faces = faces.compress(farthest - nearest < nearest * max(_JUMP, _STEEPEST / camera.fx), axis=0)
    if len(faces) == 0:
        raise BadFileError("its depths do not form a surface.")
    scan = RawScan(points, faces, units="m" if in_metres else "mm")
    return _coloured(scan, depth.shape, aligned, companions)


def _mm_per_value(depth_scale: float) -> float:
    """Open3D gives values per metre (1000), RealSense metres per value (0.001), and Orbbec mm per value (1)."""
    return 1000 / depth_scale if depth_scale >= 100 else 1000 * depth_scale if depth_scale <= 0.01 else depth_scale


def _calibration(companions: Companions) -> Calibration:
    """The user's, completed from the nearest JSON files."""
    known = companions.calibration
    for files in _intrinsics_files(companions.path):
        if known.cameras and known.depth_scale:
            break
        found = list(map(read_calibration, files))
        companions.files += files
        known = Calibration(
            known.cameras or tuple(camera for each in found for camera in each.cameras),
            known.depth_scale or next((each.depth_scale for each in found if each.depth_scale), None),
            known.aligned or any(each.aligned for each in found),
        )
    if not known.cameras:
        raise BadFileError(
            "a depth image needs its camera's intrinsics: fx, fy, cx and cy, in pixels. Give them at import "
            f"(--intrinsics), or put them beside it in {companions.path.stem}.json or intrinsics.json."
        )
    return known


def _camera(known: Calibration, width: int, height: int, companions: Companions) -> tuple[Camera, bool]:
    """The camera that took an image of this size, and whether a colour picture would line up with it."""
    cameras = [each for each in known.cameras if each.size in (None, (width, height))]
    cameras = cameras or [each for each in known.cameras if each.size and _same_shape(each.size, (width, height))]
    if not cameras:
        sizes = first_few([f"{each.size[0]} × {each.size[1]}" for each in known.cameras if each.size])
        raise BadFileError(
            f"it has {width} × {height} pixels, but its intrinsics are for {sizes}. Give the right ones."
        )
    aligned = known.aligned or "align" in f"{companions.path.parent.name} {companions.path.name}".lower()
    fitting = [each for each in cameras if each.is_colour == aligned] or cameras
    fitting = [each for each in fitting if "depth" in each.name and not aligned] or fitting
    if len({(each.fx, each.cx) for each in fitting}) > 1:
        raise BadFileError(f"several intrinsics could be its own ({first_few([c.name for c in fitting])}). Give one.")
    camera = fitting[0]
    if len({each.is_colour for each in cameras}) > 1:
        companions.notes.append(f"Of two cameras' intrinsics, the {'colour' if aligned else 'depth'} one's were used.")
    if camera.size is None and camera.name and camera.cx > 0.9 * width and camera.cy > 0.9 * height:
        raise BadFileError("its intrinsics seem to be for a larger image. Add that one's width and height to them.")
    if camera.size not in (None, (width, height)):
        companions.notes.append("Its intrinsics are for an image of another size, and were scaled to its own.")
    others = [each for each in known.cameras if each.is_colour and each.resized(width, height).fx != camera.fx]
    return camera.resized(width, height), camera.is_colour or not others


def _same_shape(size: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) < 0.01


def _coloured(scan: RawScan, shape: tuple[int, ...], aligned: bool, companions: Companions) -> RawScan:
    from PIL import Image

    if (file := _colour_picture(companions.path)) is None or (picture := companions.image(file)) is None:
        return scan
    companions.files.append(file)
    with Image.open(io.BytesIO(picture)) as image:
        if not (aligned and _same_shape(image.size, shape[::-1])):
            companions.notes.append("The colour picture beside it is not aligned with its depths, and was left out.")
            return scan
        if image.size == shape[::-1]:
            return replace(scan, colours=np.asarray(image.convert("RGB")).reshape(-1, 3))
    return replace(scan, corner_uv=grid_uv(shape).take(scan.faces, axis=0), textures=(picture,))


def _colour_picture(path: Path) -> Path | None:
    """Named like the depth image, with "color" or "rgb" for "depth" in its name or its folder's."""
    folder, bare = path.absolute().parent, _without_depth(path.stem)
    stems = [_DEPTH_WORD.sub(word, path.stem) for word in _COLOUR_WORDS]
    stems += [bare, *(f"{bare}{gap}{word}" for word in _COLOUR_WORDS for gap in "_-.")]
    wanted = {stem.lower() + suffix for stem in stems for suffix in IMAGE_SUFFIXES}
    folders = [folder]
    if _DEPTH_WORD.search(folder.name):
        folders += [
            other for other in folder.parent.iterdir() if other.name.lower() in _COLOUR_WORDS and other.is_dir()
        ]
    files = (place / name for place in folders for name in sorted(os.listdir(place)) if name.lower() in wanted)  # noqa: PTH208
    return next((file for file in files if not file.samefile(path) and not is_depth_image(file)), None)
