"""How far one surface lies from another, and cuts through them."""

from dataclasses import dataclass

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh, triangle_areas
from facelab.core.geometry.nearest import Hits, SurfaceLocator
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform, rotation

FURTHEST = 30.0
"""Surface further away than this, in mm, is something else than the same skin."""
_IN_FRONT = 2000  # mm before the nose tip, from where rays look for the face
# Yaw and pitch. The front alone misses the sides and the jaw's underside; from lower down one sees in through the neck.
_VIEWS = (0, 0), (-45, 0), (45, 0), (0, -30)
_VIEW_REACH, _VIEW_PIXEL = 150.0, 1.5  # mm
_BEHIND = 2.0  # mm behind the surface that still count as on it, for the noise of a scan


class SurfaceDistance:
    """Measures signed distances to one scan. `frame` moves it to the face frame, which tells its outside."""

    def __init__(self, locator: SurfaceLocator, frame: Transform) -> None:
        self._locator, mesh = locator, locator.mesh
        self._on_edge = _on_edge(mesh.faces, len(mesh.vertices))
        eyes = np.mgrid[-60:61:4, -70:67:4, _IN_FRONT : _IN_FRONT + 1].reshape(3, -1).T
        seen = locator.cast(frame.inverse()(eyes), -frame.rotation[2]).faces
        facing = mesh.shading_normals[mesh.faces[seen[seen >= 0]]] @ frame.rotation[2]
        self._outward = -1.0 if facing.sum() < 0 else 1.0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(n,) mm from each point to the nearest place on the scan, positive where the scan lies further out.

        NaN where the scan has nothing opposite the point: beyond its edge, or over a hole.
        """
        return self._signed(points, self._locator.closest(points))

    def _signed(self, points: np.ndarray, hits: Hits) -> np.ndarray:
        mesh = self._locator.mesh
        corners = mesh.faces[hits.faces]
        normals = np.einsum("nc,nck->nk", hits.barycentric, mesh.shading_normals[corners])
        side = self._outward * np.einsum("nk,nk->n", hits.points - points, normals)
        at_edge = ((hits.barycentric * self._on_edge[corners]).sum(1) > 1 - 1e-6) & (hits.barycentric.min(1) < 1e-6)
        beyond = (at_edge & (hits.distances > 1e-6)) | (hits.distances > FURTHEST)
        return np.where(beyond, np.nan, np.copysign(hits.distances, side))

    def along(self, points: np.ndarray, outwards: np.ndarray) -> np.ndarray:
        """(3, n): signed mm to the scan along unit directions, and by the shortest way; and its triangle's area there.

        A ray that misses, or meets some other part of the face, takes the shortest way too.
        """
        mesh, hits = self._locator.mesh, self._locator.closest(points)
        nearest, areas = self._signed(points, hits), triangle_areas(mesh.vertices, mesh.faces[hits.faces])
        signs = np.where(nearest < 0, -1, 1)
        lengths = self._locator.cast(points, outwards * signs[:, None]).distances
        heights = np.where(lengths < 2 * np.abs(nearest) + 1, signs * lengths, nearest)
        return np.array([heights, nearest, np.where(np.isnan(nearest), np.nan, areas)])


@compiled
def _on_edge(faces: np.ndarray, count: int) -> np.ndarray:
    # In a closed fan each neighbour comes twice and cancels, so only a vertex on an edge is left with any.
    unpaired = np.zeros(count, np.int32)
    for face in range(len(faces)):
        for corner in range(3):
            unpaired[faces[face, corner]] ^= faces[face, corner - 1] ^ faces[face, corner - 2]
    return unpaired != 0


@dataclass(frozen=True, slots=True)
class Deviation:
    """Signed distances summed up by area, in mm. `covered` is the share of the area that has a distance."""

    mean: float
    mean_absolute: float
    rms: float
    percentile_95: float  # of the absolute distances
    covered: float
    least: float
    greatest: float

    @classmethod
    def of(cls, distances: np.ndarray, areas: np.ndarray) -> "Deviation | None":
        """None if no point has a distance."""
        known = np.isfinite(distances) & (areas > 0)
        if not known.any():
            return None
        values, shares = distances[known], areas[known] / areas[known].sum()
        high = np.quantile(np.abs(values), 0.95, weights=shares, method="inverted_cdf")
        figures = shares @ values, shares @ np.abs(values), np.sqrt(shares @ values**2), high
        return cls(*map(float, (*figures, areas[known].sum() / areas.sum(), values.min(), values.max())))


def vertex_areas(mesh: Mesh) -> np.ndarray:
    """(n,) a third of the area of each vertex's triangles."""
    thirds = np.repeat(triangle_areas(mesh.vertices, mesh.faces) / 3, 3)
    return np.bincount(mesh.faces.ravel(), thirds, len(mesh.vertices))


def on_face(points: np.ndarray) -> np.ndarray:
    """(n,) whether points in the face frame lie between brow, chin and ears, leaving out most hair and the neck."""
    return np.linalg.norm((points - [0, 0, -25]) / [80, 88, 70], axis=1) < 1


def visible(mesh: Mesh, points: np.ndarray | None = None) -> np.ndarray:
    """(n,) whether each vertex, or each of `points`, shows from the front, a side or below. All in a face frame.

    A whole head's model may have eye sockets, a mouth and a throat inside it, which no scanner sees.
    """
    points = mesh.vertices if points is None else points
    seen, size = np.zeros(len(points), bool), int(2 * _VIEW_REACH / _VIEW_PIXEL)
    for yaw, pitch in _VIEWS:
        view = Transform(rotation(yaw, pitch, 0))
        depth = rasterize(mesh.vertices, mesh.faces, (-_VIEW_REACH,) * 2, _VIEW_PIXEL, (size, size), view)[0]
        # The furthest of the four pixels around a point, so that a steep slope does not hide itself.
        furthest = np.minimum.reduce([depth[:-1, :-1], depth[:-1, 1:], depth[1:, :-1], depth[1:, 1:]])
        turned = view(points)
        column, row = np.clip((turned[:, :2] + _VIEW_REACH) / _VIEW_PIXEL, 0, size - 2).astype(int).T
        seen |= ~(turned[:, 2] < furthest[row, column] - _BEHIND)
    return seen


def section(mesh: Mesh, axis: int, level: float) -> np.ndarray:
    """(k, 2, 3): the line segments where the mesh crosses the plane on which coordinate `axis` is `level`."""
    return contour(mesh, mesh.vertices[:, axis] - level)


def contour(mesh: Mesh, heights: np.ndarray) -> np.ndarray:
    """(k, 2, 3): the line segments along which (n,) values at the vertices pass through zero."""
    above = (heights > 0)[mesh.faces]
    cut = (above[:, 0] != above[:, 1]) | (above[:, 1] != above[:, 2])
    crossed = above[cut] != above[cut][:, [1, 2, 0]]
    starts, ends = mesh.faces[cut][crossed], mesh.faces[cut][:, [1, 2, 0]][crossed]
    shares = (heights[starts] / (heights[starts] - heights[ends]))[:, None]
    return ((1 - shares) * mesh.vertices[starts] + shares * mesh.vertices[ends]).reshape(-1, 2, 3)
