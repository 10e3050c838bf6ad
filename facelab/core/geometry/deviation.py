"""How far one surface lies from another, and cuts through them."""

from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.mesh import Mesh, triangle_areas
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform

FURTHEST = 30.0
"""Surface further away than this, in mm, is something else than the same skin."""


class Ruler:
    """Measures signed distances to one scan. `frame` moves it to the face frame, which tells its outside."""

    def __init__(self, locator: SurfaceLocator, frame: Transform) -> None:
        self._locator, mesh = locator, locator.mesh
        # In a closed fan each neighbour comes twice and cancels, so only a vertex on an edge is left with any.
        unpaired = np.zeros(len(mesh.vertices), np.int32)
        np.bitwise_xor.at(unpaired, mesh.faces.ravel(), (mesh.faces[:, [1, 2, 0]] ^ mesh.faces[:, [2, 0, 1]]).ravel())
        self._on_edge = unpaired != 0
        seen = rasterize(frame(mesh.vertices), mesh.faces, (-60, -70), 4.0, (35, 31))[1]
        facing = mesh.vertex_normals[mesh.faces[seen[seen >= 0]]] @ frame.rotation[2]
        self._outward = -1.0 if facing.sum() < 0 else 1.0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(n,) mm from each point to the nearest place on the scan, positive where the scan lies further out.

        NaN where the scan has nothing opposite the point: beyond its edge, or over a hole.
        """
        mesh, hits = self._locator.mesh, self._locator.closest(points)
        corners = mesh.faces[hits.faces]
        normals = np.einsum("nc,nck->nk", hits.barycentric, mesh.vertex_normals[corners])
        side = self._outward * np.einsum("nk,nk->n", hits.points - points, normals)
        at_edge = ((hits.barycentric * self._on_edge[corners]).sum(1) > 1 - 1e-6) & (hits.barycentric.min(1) < 1e-6)
        beyond = (at_edge & (hits.distances > 1e-6)) | (hits.distances > FURTHEST)
        return np.where(beyond, np.nan, np.copysign(hits.distances, side))


@dataclass(frozen=True, slots=True)
class Deviation:
    """Signed distances summed up by area, in mm. `covered` is the share of the area that has a distance."""

    mean: float
    mean_absolute: float
    rms: float
    percentile_95: float  # of the absolute distances
    covered: float

    @classmethod
    def of(cls, distances: np.ndarray, areas: np.ndarray) -> "Deviation | None":
        """None if no point has a distance."""
        known = np.isfinite(distances) & (areas > 0)
        if not known.any():
            return None
        values, shares = distances[known], areas[known] / areas[known].sum()
        high = np.quantile(np.abs(values), 0.95, weights=shares, method="inverted_cdf")
        figures = shares @ values, shares @ np.abs(values), np.sqrt(shares @ values**2), high
        return cls(*map(float, (*figures, areas[known].sum() / areas.sum())))


def vertex_areas(mesh: Mesh) -> np.ndarray:
    """(n,) a third of the area of each vertex's triangles."""
    thirds = np.repeat(triangle_areas(mesh.vertices, mesh.faces) / 3, 3)
    return np.bincount(mesh.faces.ravel(), thirds, len(mesh.vertices))


def on_face(points: np.ndarray) -> np.ndarray:
    """(n,) whether points in the face frame lie between brow, chin and ears, leaving out most hair and the neck."""
    return np.linalg.norm((points - [0, 0, -25]) / [80, 88, 70], axis=1) < 1


def section(mesh: Mesh, axis: int, level: float) -> np.ndarray:
    """(k, 2, 3): the line segments where the mesh crosses the plane on which coordinate `axis` is `level`."""
    heights = mesh.vertices[:, axis] - level
    above = (heights > 0)[mesh.faces]
    cut = (above[:, 0] != above[:, 1]) | (above[:, 1] != above[:, 2])
    crossed = above[cut] != above[cut][:, [1, 2, 0]]
    starts, ends = mesh.faces[cut][crossed], mesh.faces[cut][:, [1, 2, 0]][crossed]
    shares = (heights[starts] / (heights[starts] - heights[ends]))[:, None]
    return ((1 - shares) * mesh.vertices[starts] + shares * mesh.vertices[ends]).reshape(-1, 2, 3)
