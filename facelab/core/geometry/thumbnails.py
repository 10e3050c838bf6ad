"""The small picture of a scan that lists show."""

import io

import numpy as np
from PIL import Image

from facelab.core.geometry.colour import face_colours
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform

THUMBNAIL_SIZE = 96
_HOLE = (110, 90, 82, 255)  # reads as shadow; the list's own colour showing through would not


def thumbnail(mesh: Mesh, appearance: Appearance, frame: Transform | None) -> bytes:
    """A small PNG of the face from the front; with no `frame` (mesh to face frame), of the whole mesh from +z."""
    size = THUMBNAIL_SIZE
    centre, width = np.array([0.0, 8]), 210.0
    if frame is None:
        low, high = mesh.vertices[:, :2].min(0), mesh.vertices[:, :2].max(0)
        centre, width = (low + high) / 2, 1.05 * max((high - low).max(), 1e-9)
    _, seen = rasterize(mesh.vertices, mesh.faces, tuple(centre - width / 2), width / size, (size, size), frame)
    covered = seen[::-1] >= 0
    faces = seen[::-1][covered]
    normals = mesh.shading_normals[mesh.faces[faces]].sum(1) @ (frame or Transform()).rotation.T
    normals *= np.sign(normals[:, 2:]) / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
    light = np.clip(normals @ [-0.3, 0.4, 0.87], 0, 1)[:, None]
    colours = face_colours(mesh, appearance, faces)
    pixels = np.zeros((size, size, 4), np.uint8)
    pixels[_enclosed(covered)] = _HOLE
    pixels[covered, :3] = (0.25 + 0.75 * light) * [222, 205, 190] if colours is None else (0.6 + 0.4 * light) * colours
    pixels[covered, 3] = 255
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def _enclosed(covered: np.ndarray) -> np.ndarray:
    """Pixels with some surface to their left, to their right, above and below."""
    seen = np.logical_or.accumulate
    return seen(covered, 0) & seen(covered, 1) & seen(covered[::-1], 0)[::-1] & seen(covered[:, ::-1], 1)[:, ::-1]
