"""The part of a scan that the template is fitted to, and pairing vertices with it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.errors import LandmarkError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import Hits, SurfaceLocator, places
from facelab.core.geometry.thinning import cluster
from facelab.core.geometry.transform import Transform
from facelab.core.geometry.vectors import dots
from facelab.core.geometry.walking import SurfaceWalker
from facelab.core.lazy import cached_property
from facelab.core.template.topology import adjacency

NotSkin = Callable[[np.ndarray], np.ndarray]
"""For (n, 3) points of a scan, how likely each is to lie on something other than skin, from 0 to 1."""

_LOW, _HIGH = np.array([-105, -150, -150]), np.array([105, 120, 30])  # the box round a face, in the face frame
_MOST_TRIANGLES, _CELL = 120_000, 1.0  # a denser face is merged into cells of this many mm
_MERGED_FIRST = 1_000_000  # triangles; a denser scan is merged where it lies, as moving it would copy it
_OUTSIDE = 4.0  # mm
_FEW = 25  # walks that go astray on any scan, between the lips and in the nostrils
CLEAN = 0.5  # mm of noise up to which a scan is taken as it is


class Pairs(NamedTuple):
    """For each of k vertices: the nearest point of the scan, the scan's outward normal there, and how far that point
    lies out along the normal. `opposite` is false where the vertex is over a hole or beyond the scan's edge."""

    points: np.ndarray
    normals: np.ndarray
    heights: np.ndarray
    opposite: np.ndarray


class Target:
    """A scan moved by `frame` to the template's place and size, cropped, and smoothed if it has `noise` (mm)."""

    def __init__(self, mesh: Mesh, frame: Transform, template: Mesh, noise: float, not_skin: NotSkin | None) -> None:
        if merged := len(mesh.faces) > _MERGED_FIRST:
            mesh = cluster(mesh, _CELL / frame.scale).mesh
        part = mesh.with_vertices(frame(mesh.vertices))
        if (kept := _in_box(part.vertices)[mesh.faces[:, 0]]).sum() > _MOST_TRIANGLES and not merged:
            part = cluster(part, _CELL).mesh  # before cropping, which would copy all the triangles
            kept = _in_box(part.vertices)[part.faces[:, 0]]
        part = part.select(kept)[0]
        self.noise = noise * frame.scale
        if not_skin is not None and len(part.faces):
            skin = not_skin(frame.inverse()(part.vertices)) < 0.5
            part = part.select(skin[part.faces[:, 0]] & skin[part.faces[:, 1]] & skin[part.faces[:, 2]])[0]
        if not len(part.faces):
            raise LandmarkError("The scan has no skin near its landmarks. Correct them in Annotate.")
        self.mesh = _denoised(part, self.noise) if self.noise > CLEAN else part
        self._walker = SurfaceWalker(self.mesh)
        self._normals = self.mesh.vertex_normals
        vertices, normals = template.vertices[::50], template.vertex_normals[::50]
        if (self.pair(vertices, normals).normals * normals).sum() < 0:
            self._normals = -self._normals

    def pair(self, vertices: np.ndarray, outward: np.ndarray, *, thorough: bool = False) -> Pairs:
        """Searches from a little `outward` (k, 3) of the vertices, as a modelled head has sockets under its skin.

        If `thorough`, and many walks still end on a surface that faces away, those are searched for exactly.
        """
        pairs = self._pairs(vertices, self._walker.closest(vertices, vertices + _OUTSIDE * outward))
        astray = np.flatnonzero((dots(pairs.normals, outward) < -0.2) & (np.abs(pairs.heights) > 0.5) & pairs.opposite)
        if thorough and len(astray) > _FEW:
            for values, exact in zip(
                pairs, self._pairs(vertices[astray], self._locator.closest(vertices[astray])), strict=True
            ):
                values[astray] = exact
        return pairs

    @cached_property
    def _locator(self) -> SurfaceLocator:
        return SurfaceLocator(self.mesh)

    def _pairs(self, vertices: np.ndarray, hits: Hits) -> Pairs:
        normals = places(self._normals, self.mesh.faces, hits.faces, hits.barycentric)
        return Pairs(hits.points, normals, *_heights(np.ascontiguousarray(vertices), hits.points, normals))


@compiled
def _heights(vertices: np.ndarray, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `heights` and `opposite` of `Pairs`. It brings `normals` to unit length."""
    heights, opposite = np.zeros(len(points)), np.empty(len(points), np.bool_)
    for row in range(len(points)):
        length = max(np.sqrt(normals[row, 0] ** 2 + normals[row, 1] ** 2 + normals[row, 2] ** 2), 1e-12)
        squared = 0.0
        for axis in range(3):
            normals[row, axis] /= length
            heights[row] += (points[row, axis] - vertices[row, axis]) * normals[row, axis]
            squared += (points[row, axis] - vertices[row, axis]) ** 2
        opposite[row] = squared - heights[row] ** 2 < (0.4 + 0.5 * abs(heights[row])) ** 2
    return heights, opposite


def _in_box(points: np.ndarray) -> np.ndarray:
    inside = np.ones(len(points), bool)
    for axis in range(3):
        inside &= (points[:, axis] > _LOW[axis]) & (points[:, axis] < _HIGH[axis])
    return inside


def _merged(mesh: Mesh, cell: float) -> Mesh:
    merged = cluster(mesh, cell).mesh
    return merged.select(np.arange(len(merged.faces)))[0] if len(merged.faces) else mesh


def _denoised(mesh: Mesh, noise: float) -> Mesh:
    """Smoothed over a width that grows with the noise."""
    # The shortest edges, since noise lengthens most of them.
    spacing = np.quantile(np.linalg.norm(np.diff(mesh.vertices[mesh.faces[::17, :2]], axis=1), axis=2), 0.15)
    if spacing < noise:  # smoothed first, or the cells would stack up in layers
        mesh, spacing = _merged(_smoothed(mesh, (0.8,) * 3), 1.2 * noise), 1.2 * noise
    # Taubin's (1995) filter, whose steps back undo the shrinking.
    return _smoothed(mesh, (0.9, 0.6, -1.2) * int(np.clip(np.ceil(3 * noise / spacing), 1, 4)))


def _smoothed(mesh: Mesh, steps: tuple[float, ...]) -> Mesh:
    links, points = adjacency(mesh.faces, len(mesh.vertices)), mesh.vertices
    counts = np.maximum(links.sum(1), 1)[:, None]
    for step in steps:
        points = points + step * (links @ points / counts - points)
    return mesh.with_vertices(points)
