"""A depth camera's intrinsics: from four numbers, or from JSON as Open3D, RealSense, ROS and phone apps write it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.reading import parse_json, read_text, reading
from facelab.core.formats.tables import parse_number
from facelab.core.paths import expanded

Intrinsics = str | os.PathLike[str] | Sequence[float]
"""A JSON file, or fx, fy, cx and cy in pixels."""

_MATRICES = ("intrinsicmatrix", "intrinsics", "intrinsic", "cameramatrix", "cameraintrinsics", "camk", "k")
_SIZES = (("width", "height"), ("imagewidth", "imageheight"), ("w", "h"))
_DISTORTIONS = ("coeffs", "distortioncoefficients", "distcoeffs", "distortion", "d")
_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")  # in OpenCV's order
_COLOUR = re.compile("colou?r|rgb")


@dataclass(frozen=True)
class Camera:
    """A pinhole camera in pixels, with Brown and Conrady's `distortion` in OpenCV's order.

    `size` is the width and height of the images that it holds for, if known. `name` says where in its file it stood.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    size: tuple[int, int] | None = None
    distortion: tuple[float, ...] = ()
    name: str = ""

    def __post_init__(self) -> None:
        if not (
            np.isfinite([self.fx, self.fy, self.cx, self.cy, *self.distortion]).all() and min(self.fx, self.fy) > 20
        ):
            raise BadFileError("the focal lengths fx and fy must be in pixels, such as 615, and cx and cy numbers.")

    @property
    def is_colour(self) -> bool:
        return bool(_COLOUR.search(self.name)) and "depth" not in self.name

    def resized(self, width: int, height: int) -> "Camera":
        """The same camera for its image scaled to another size."""
        x, y = np.divide((width, height), self.size or (width, height)).tolist()
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, fx=self.fx * x, fy=self.fy * y, size=(width, height), cx=cx, cy=cy)

    def rays(self, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """For each pixel, x to the right and y downward at a depth of 1. Both broadcast to (height, width)."""
        x, y = seen = (np.arange(width) - self.cx) / self.fx, (np.arange(height)[:, None] - self.cy) / self.fy
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, *[0] * 8)[:8]
        for _ in range(10 if any(self.distortion) else 0):  # the model has no inverse in closed form
            r2 = x * x + y * y
            radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
            shift = 2 * p1 * x * y + p2 * (r2 + 2 * x * x), 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
            x, y = (seen[0] - shift[0]) / radial, (seen[1] - shift[1]) / radial
        return x, y


@dataclass(frozen=True)
class Calibration:
    """What is known of how depth images were taken. `aligned` says that depth was mapped into the colour camera."""

    cameras: tuple[Camera, ...] = ()
    depth_scale: float | None = None
    aligned: bool = False
    files: tuple[Path, ...] = ()  # that it was read from


def calibration(intrinsics: Intrinsics | None = None, depth_scale: float | None = None) -> Calibration:
    """From a user's options. `intrinsics` is a JSON file, or fx, fy, cx and cy as numbers or as text."""
    if depth_scale is not None and not 0 < depth_scale < np.inf:
        raise BadFileError("The depth scale must be a positive number, such as 1000 for values in millimetres.")
    if isinstance(intrinsics, str) and not re.search(r"(?i)[a-df-z]", intrinsics):
        words = re.findall(r"[^\s;]+" if re.search(r"\d,\d+[\s;]+\d", intrinsics) else r"[^\s;,]+", intrinsics)
        intrinsics = [parse_number(word) for word in words] or None
    if intrinsics is None:
        return Calibration(depth_scale=depth_scale)
    if isinstance(intrinsics, str | os.PathLike):
        if not (found := read_calibration(path := expanded(intrinsics))).cameras:
            raise BadFileError(f"{path.name}: it has no intrinsic_matrix, nor fx, fy and cx, cy or ppx, ppy.")
        return replace(found, depth_scale=depth_scale or found.depth_scale)
    if len(intrinsics) != 4:
        raise BadFileError("Intrinsics are a JSON file or four numbers, fx,fy,cx,cy, such as 615,615,320,240.")
    fx, fy, cx, cy = map(float, intrinsics)
    return Calibration((Camera(fx, fy, cx, cy),), depth_scale)


def read_calibration(path: Path) -> Calibration:
    """Every camera that a JSON file describes, however deep it stands; none if it is about something else."""
    with reading(path):
        tables = list(_tables(parse_json(read_text(path)), path.stem.lower()))
        cameras = tuple(filter(None, (_camera(name, table) for name, table in tables)))
        fields = {key: value for _, table in tables for key, value in table.items()}
        scale = next(
            (float(fields[key]) for key in ("depthscale", "depthunits", "depthunit") if _is_number(fields.get(key))), 0
        )
        aligned = any(key.startswith("align") and value in (True, "color", "colour") for key, value in fields.items())
    return Calibration(cameras, scale if 0 < scale < np.inf else None, aligned, (path,))


def _is_number(value: object) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", str(value), re.IGNORECASE))


def _tables(value: object, name: str, size: dict[str, Any] | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each JSON object under the keys that lead to it, with its own keys bare and its parents' image size."""
    if not isinstance(value, dict):
        return
    table = dict(size or {})
    inner: dict[str, dict[str, Any]] = {}
    for key, item in value.items():
        group, _, last = key.lower().rpartition(".")  # RealSense Viewer writes "rectified.2.fx"
        if group:
            inner.setdefault(group, {})[last] = item
            continue
        table[re.sub(r"[\W_]", "", last)] = item.get("data", item) if isinstance(item, dict) else item
        if isinstance(item, dict):
            inner[last] = item
    yield name, table
    size = {key: table[key] for pair in _SIZES for key in pair if key in table}
    for key, item in inner.items():
        yield from _tables(item, f"{name} {key}", size)


def _camera(name: str, table: dict[str, Any]) -> Camera | None:
    numbers = [table.get("fx"), table.get("fy"), table.get("cx", table.get("ppx")), table.get("cy", table.get("ppy"))]
    matrices = (table[key] for key in _MATRICES if isinstance(table.get(key), list) and len(table[key]) in (3, 9))
    if matrix := next(matrices, None):
        k = np.reshape(np.array(matrix, float), (3, 3))
        k = k.T if k[2, :2].any() else k  # Open3D and Apple list it by columns
        numbers = [k[0, 0], k[1, 1], k[0, 2], k[1, 2]]
    if not all(map(_is_number, numbers)):
        return None
    sizes = [table.get("intrinsicmatrixreferencedimensions"), *([table.get(w), table.get(h)] for w, h in _SIZES)]
    size = next(((int(float(w)), int(float(h))) for w, h in filter(None, sizes) if w and h), None)
    listed = next((table[key] for key in _DISTORTIONS if isinstance(table.get(key), list)), None)
    distortion = np.ravel(np.array(listed or [table.get(key, 0) for key in _COEFFICIENTS], float))
    model = str(table.get("model", table.get("distortionmodel", "")))
    if distortion.any() and re.search("(?i)theta|kannala|fisheye|equidistant", model):
        raise BadFileError("it describes a fisheye lens, which FaceLab cannot undo. Undistort the depth image first.")
    fx, fy, cx, cy = map(float, numbers)  # type: ignore[arg-type]
    return Camera(fx, fy, cx, cy, size, tuple(distortion.tolist()), name)
