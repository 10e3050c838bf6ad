"""The triangle mesh that all computing uses, and the colour that goes with it."""

from dataclasses import dataclass

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.digest import digest
from facelab.core.lazy import cached_property

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Mesh:
    """A welded surface: `vertices` (n, 3) float64 and `faces` (m, 3) int32. Never changed in place."""

    vertices: np.ndarray
    faces: np.ndarray

    def __post_init__(self) -> None:
        # One layout, so that each compiled loop is compiled once.
        object.__setattr__(self, "vertices", np.require(self.vertices, np.float64, ["C", "W"]))
        object.__setattr__(self, "faces", np.require(self.faces, np.int32, ["C", "W"]))

    @cached_property
    def key(self) -> str:
        """A hash that is equal for two meshes with the very same vertices and faces."""
        return digest(self.vertices, self.faces)

    @cached_property
    def vertex_normals(self) -> np.ndarray:
        """(n, 3) unit normals, weighted by area, on the side that the winding gives."""
        return _vertex_normals(self.vertices, self.faces)

    @cached_property
    def shading_normals(self) -> np.ndarray:
        """`vertex_normals` as float32, enough for drawing or telling sides, without keeping the larger ones."""
        return _vertex_normals(self.vertices, self.faces).astype(np.float32)

    @cached_property
    def rough_area(self) -> float:
        """From a few thousand of its triangles."""
        sample = self.faces[:: 1 + len(self.faces) // 5000]
        return float(triangle_areas(self.vertices, sample).mean()) * len(self.faces)

    def with_vertices(self, vertices: np.ndarray) -> "Mesh":
        return Mesh(vertices, self.faces)

    def select(self, faces: np.ndarray) -> tuple["Mesh", np.ndarray]:
        """The part made of some faces (a mask or indices), and where its vertices stand in this mesh."""
        kept = self.faces.compress(faces, 0) if np.asarray(faces).dtype == bool else self.faces.take(faces, 0)
        used = np.zeros(len(self.vertices), bool)
        used[kept] = True
        numbers = np.cumsum(used, dtype=np.int32) - 1
        for start in range(0, len(kept), _BLOCK):  # `take` makes an int64 copy of the indices that it is given
            kept[start : start + _BLOCK] = numbers.take(kept[start : start + _BLOCK])
        return Mesh(self.vertices.compress(used, 0), kept), np.flatnonzero(used)


@dataclass(frozen=True, eq=False)
class Appearance:
    """How a mesh looks. Texture coordinates belong to corners, so seams do not split the surface.

    `vertex_colours` (n, 3) uint8; `corner_uv` (m, 3, 2) float32 with v upward; `textures` as encoded
    PNG or JPEG files; `face_texture` (m,) int16 indexes them, -1 where a face has none.
    """

    vertex_colours: np.ndarray | None = None
    corner_uv: np.ndarray | None = None
    face_texture: np.ndarray | None = None
    textures: tuple[bytes, ...] = ()

    def select(self, faces: np.ndarray, vertices: np.ndarray) -> "Appearance":
        """The look of the part that `Mesh.select` gave for these faces, with these vertices."""
        parts = (self.vertex_colours, vertices), (self.corner_uv, faces), (self.face_texture, faces)
        colours, uv, face_texture = (None if array is None else array[kept] for array, kept in parts)
        return Appearance(colours, uv, face_texture, self.textures)


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(m, 3): each triangle's normal, as long as its area."""
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a) / 2


def triangle_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return _areas(np.ascontiguousarray(vertices, np.float64), np.ascontiguousarray(faces, np.int32))


@compiled
def _areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    areas = np.empty(len(faces))
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        ux, uy, uz = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1], vertices[b, 2] - vertices[a, 2]
        vx, vy, vz = vertices[c, 0] - vertices[a, 0], vertices[c, 1] - vertices[a, 1], vertices[c, 2] - vertices[a, 2]
        areas[face] = (uy * vz - uz * vy) ** 2 + (uz * vx - ux * vz) ** 2 + (ux * vy - uy * vx) ** 2
    for face in range(len(faces)):  # apart, so that it runs on vector units
        areas[face] = np.sqrt(areas[face]) / 2
    return areas


@compiled
def _vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    normals = np.zeros_like(vertices)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for axis in range(3):
            j, k = (axis + 1) % 3, (axis + 2) % 3
            cross = (vertices[b, j] - vertices[a, j]) * (vertices[c, k] - vertices[a, k])
            cross -= (vertices[b, k] - vertices[a, k]) * (vertices[c, j] - vertices[a, j])
            normals[a, axis] += cross
            normals[b, axis] += cross
            normals[c, axis] += cross
    for vertex in range(len(normals)):
        length = np.sqrt(normals[vertex, 0] ** 2 + normals[vertex, 1] ** 2 + normals[vertex, 2] ** 2)
        for axis in range(3):
            normals[vertex, axis] /= max(length, 1e-300)
    return normals
