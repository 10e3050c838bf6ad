"""Drawing meshes without a graphics driver, as a viewer on +z sees them."""

import io
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.raster import rasterize

LARGEST_TEXTURE = 4096  # pixels a side; every graphics driver takes this
UNTEXTURED = (200, 196, 190)
_LIGHTS = np.array([[-0.22, 0.32, 0.64], [0.15, -0.075, 0.25]])  # toward each, as long as it is strong


class Pixels(NamedTuple):
    """The k pixels that a mesh `covers` (rows from the bottom, columns), each with its face and that one's corners'
    `weights` (k, 3)."""

    covers: np.ndarray
    faces: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, mesh: Mesh, origin: tuple[float, float], spacing: float, shape: tuple[int, int]) -> "Pixels":
        """The arguments are those of `rasterize`."""
        seen = rasterize(mesh.vertices, mesh.faces, origin, spacing, shape)[1]
        rows, columns = np.nonzero(covers := seen >= 0)
        places = mesh.vertices[:, 0] - origin[0] + 1j * (mesh.vertices[:, 1] - origin[1])
        a, b, c = places[mesh.faces[seen[covers]].T] - spacing * (columns + 1j * rows)
        areas = np.column_stack([(b.conj() * c).imag, (c.conj() * a).imag, (a.conj() * b).imag])
        return cls(covers, seen[covers], areas / (areas @ np.ones((3, 1))))

    def blend(self, corners: np.ndarray) -> np.ndarray:
        """(k, d) from the (k, 3, d) values at the corners of each pixel's face."""
        return (self.weights[:, None] @ corners)[:, 0]

    def colours(self, mesh: Mesh, appearance: Appearance) -> np.ndarray:
        """(k, 3) from 0 to 255, before any lighting."""
        from scipy.ndimage import map_coordinates

        own = appearance.vertex_colours
        colours = np.full((len(self.faces), 3), UNTEXTURED, float)
        if own is not None:
            colours = self.blend(own[mesh.faces[self.faces]])
        if appearance.corner_uv is not None and appearance.face_texture is not None:
            uv, numbers = self.blend(appearance.corner_uv[self.faces]), appearance.face_texture[self.faces]
            for number in np.unique(numbers[numbers >= 0]):
                texture, chosen = decoded(appearance.textures[number]), numbers == number
                places = (np.nan_to_num(uv[chosen]) % 1 * texture.shape[1::-1] - 0.5).T[::-1]
                for channel in range(3):
                    colours[chosen, channel] = map_coordinates(texture[..., channel], places, float, 1, "nearest")
        return colours


@lru_cache(maxsize=4)  # a face whose lips are cut anew after each edit is prepared again and again
def decoded(texture: bytes) -> np.ndarray:
    """An encoded texture as (rows from the bottom, columns, 3) uint8."""
    image = Image.open(io.BytesIO(texture))
    image.thumbnail((LARGEST_TEXTURE, LARGEST_TEXTURE))
    return np.asarray(image.convert("RGB").transpose(Image.Transpose.FLIP_TOP_BOTTOM))


def encoded(texture: np.ndarray) -> bytes:
    """The PNG file that `decoded` reads back as this array."""
    file = io.BytesIO()
    Image.fromarray(texture[::-1]).save(file, "PNG")
    return file.getvalue()


def render(layers: Sequence[tuple[Mesh, Appearance]], extent: tuple[float, float], width: int) -> Image.Image:
    """A lit picture, `width` pixels wide, of the `extent` (across, up) about the origin, on white."""
    spacing = extent[0] / (2 * width)  # drawn twice as large and shrunk, which smooths the edges
    shape = 2 * round(width * extent[1] / extent[0]), 2 * width
    image, nearest = np.full((*shape, 3), 255, np.uint8), np.full(shape, -np.inf)
    for mesh, appearance in layers:
        pixels = Pixels.of(mesh, (-extent[0] / 2, -extent[1] / 2), spacing, shape)
        values = pixels.blend(np.c_[mesh.vertex_normals, mesh.vertices[:, 2]][mesh.faces[pixels.faces]])
        normals, depths = values[:, :3], values[:, 3]
        lengths = np.copysign(np.sqrt(np.einsum("ij,ij->i", normals, normals)) + 1e-12, normals[:, 2])
        light = np.maximum(normals @ _LIGHTS.T / lengths[:, None], 0) @ np.ones((2, 1))
        ambient = 0.62 if appearance.textures else 0.12 if appearance.vertex_colours is None else 0.42
        colours = pixels.colours(mesh, appearance) * (ambient + (1.08 - ambient) * light)
        in_front, where = depths > nearest[pixels.covers], pixels.covers.copy()
        where[pixels.covers] = in_front
        image[where], nearest[where] = colours[in_front].clip(0, 255), depths[in_front]
    return Image.fromarray(image[::-1]).reduce(2)
