"""A scan as a reader finds it, before it is checked and welded, and the array work that readers share."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.reading import MAX_TRIANGLES, MAX_VERTICES, cut_short, within_limit

MAX_NODES = 10_000  # in a scene


@dataclass(frozen=True, eq=False)
class RawScan:
    """`vertices` (n, 3) and `faces` (m, 3), none for a point cloud. The rest is as in `Appearance`.

    `colours` run to 255 or, as fractions, to 1. A texture is None if it could not be had, and without
    `face_texture` all faces wear the first. `space` (RAS or LPS) and `units` are empty unless the file says.
    """

    vertices: np.ndarray
    faces: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int32))
    colours: np.ndarray | None = None
    corner_uv: np.ndarray | None = None
    face_texture: np.ndarray | None = None
    textures: tuple[bytes | None, ...] = ()
    space: str = ""
    units: str = ""

    def moved(self, matrix: np.ndarray) -> "RawScan":
        """Under a (4, 4) transform. One that mirrors also reverses the faces, so that the outside stays outside."""
        if np.array_equal(matrix, np.eye(4)):
            return self
        moved = replace(self, vertices=self.vertices @ matrix[:3, :3].T + matrix[:3, 3])
        if np.linalg.det(matrix[:3, :3]) > 0:
            return moved
        corner_uv = None if self.corner_uv is None else self.corner_uv[:, ::-1]
        return replace(moved, faces=self.faces[:, ::-1], corner_uv=corner_uv)


def joined(parts: Iterable[RawScan]) -> RawScan:
    """The meshes of a scene as one. Each has one texture at most."""
    kept, vertex_count, face_count = [RawScan(np.empty((0, 3)))], 0, 0
    for part in parts:
        kept.append(replace(part, faces=part.faces + vertex_count))
        within_limit(len(kept), MAX_NODES, "parts")
        vertex_count = within_limit(vertex_count + len(part.vertices), MAX_VERTICES, "vertices")
        face_count = within_limit(face_count + len(part.faces), MAX_TRIANGLES, "triangles")
    if len(kept) == 2:
        return kept[1]
    scan = RawScan(np.concatenate([part.vertices for part in kept]), np.concatenate([part.faces for part in kept]))
    if len(colours := [part.colours for part in kept if part.colours is not None]) == len(kept) - 1 > 0:
        scan = replace(scan, colours=np.concatenate(colours))
    textures = tuple(dict.fromkeys(texture for part in kept for texture in part.textures))
    if not textures:
        return scan
    uv = [np.zeros((len(part.faces), 3, 2)) if part.corner_uv is None else part.corner_uv for part in kept]
    worn = [np.full(len(part.faces), textures.index(part.textures[0]) if part.textures else -1) for part in kept]
    return replace(scan, corner_uv=np.concatenate(uv), face_texture=np.concatenate(worn), textures=textures)


def take(data: bytes | np.ndarray, dtype: np.dtype | str, count: int, offset: int) -> np.ndarray:
    """`count` binary values, if the file really holds them."""
    if count < 0 or offset + count * np.dtype(dtype).itemsize > len(data):
        raise cut_short()
    return np.frombuffer(data, dtype, count, offset)


def indices(values: np.ndarray, count: int, things: str = "vertices") -> np.ndarray:
    """Values that must each name one of `count` things, from zero, as integers."""
    if values.size and not _within(values, count):
        raise BadFileError(
            f"a face has an index out of range: there are only {count:,} {things}. The file is damaged or cut short."
        )
    whole = values.astype(np.int32, copy=False)
    if values.dtype.kind == "f" and (whole != values).any():
        raise BadFileError("a face has an index that is not a whole number. The file is damaged.")
    return whole


def _within(values: np.ndarray, count: int) -> bool:
    if values.dtype == np.int32:  # the usual kind, whose negative ones are huge when read as unsigned
        return bool(values.view(np.uint32).max() < count)
    return bool(values.min() >= 0 and values.max() < count)


def runs(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these sizes laid end to end: each item's run, and its place in that run."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]


def triangulate(sizes: np.ndarray, *, strips: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Cuts polygons, or strips, of these sizes into triangles: their corners' places (m, 3), and their polygon."""
    counts = np.maximum(sizes - 2, 0)
    within_limit(int(counts.sum()), MAX_TRIANGLES, "triangles")
    if (sizes == 3).all():
        return np.arange(3 * len(sizes)).reshape(-1, 3), np.arange(len(sizes))
    owner, step = runs(counts)
    first = (np.cumsum(sizes) - sizes)[owner]
    if strips:
        odd = step % 2
        return np.column_stack([first + step + odd, first + step + 1 - odd, first + step + 2]), owner
    return np.column_stack([first, first + step + 1, first + step + 2]), owner


def triangles(items: np.ndarray, sizes: np.ndarray, *, strips: bool = False) -> np.ndarray:
    """(m, 3): the triangles of polygons, or strips, of these sizes whose corners are `items`."""
    if (sizes == 3).all():
        return items[: 3 * len(sizes)].reshape(len(sizes), 3)
    return items[triangulate(sizes, strips=strips)[0]]


def split_at_negatives(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lists that each end in -1: their items and their sizes."""
    ends = np.append(np.flatnonzero(values == -1), len(values))
    return values[values != -1], np.diff(ends, prepend=-1) - 1


def grid_faces(valid: np.ndarray) -> np.ndarray:
    """The faces (m, 3) between the `valid` (rows, columns) pixels of an image whose top row is first."""
    index = np.arange(valid.size, dtype=np.int32).reshape(valid.shape)
    corners = np.s_[:-1, :-1], np.s_[1:, :-1], np.s_[1:, 1:], np.s_[:-1, 1:]
    (a, b, c, d), (has_a, has_b, has_c, has_d) = ([grid[corner] for corner in corners] for grid in (index, valid))
    # A cell that lacks a corner on the usual diagonal is cut along the other.
    usual = has_a & has_c
    faces = np.stack([a, b, np.where(usual, c, d), np.where(usual, a, b), c, d], axis=-1).reshape(-1, 3)
    whole = np.stack([has_a & has_b & (has_c | has_d), has_c & has_d & (has_a | has_b)], axis=-1)
    return faces.compress(whole.ravel(), axis=0)


def from_grid(points: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """As `grid_faces`, less those that span a jump in the depth of `points` (rows, columns, 3)."""
    if len(faces := grid_faces(valid)) == 0:
        raise BadFileError("the range image has no valid points.")
    corners = points.reshape(-1, 3).take(faces.T, axis=0)
    edges = corners - np.roll(corners, 1, axis=0)
    longest = np.sqrt(np.einsum("cfx,cfx->cf", edges, edges).max(axis=0))
    return faces[~(longest > 8 * np.nanmedian(longest))]


def grid_uv(shape: tuple[int, ...]) -> np.ndarray:
    """(rows * columns, 2): each pixel's texture coordinates in a picture of the same view."""
    row, column = np.indices(shape, np.float32).reshape(2, -1) + 0.5
    return np.column_stack([column / shape[1], 1 - row / shape[0]])
