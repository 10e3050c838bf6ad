"""Shortest paths on a scan, whatever holes, spikes and non-manifold spots it has."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.repair import repair
from facelab.core.geometry.unfolding import shortest_path

OFF_SURFACE = 3.0  # mm; a point farther from the scan than this is not on it
_EXACT, _QUICK = (0.25, 1.0), (0.7, 1.05)  # the narrowest window and the haste of `shortest_path`
_REMEMBERED = 512


@dataclass(frozen=True, eq=False)
class GeodesicPath:
    """A line through `points` (k, 3). `crosses_hole` says that the scan does not show all of its way."""

    points: np.ndarray
    crosses_hole: bool

    @cached_property
    def _travelled(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(self.points, axis=0), axis=1))])

    @property
    def length(self) -> float:
        return float(self._travelled[-1])

    def at(self, fractions: np.ndarray) -> np.ndarray:
        """(n, 3): the points at these fractions of its length."""
        return np.column_stack([np.interp(fractions * self.length, self._travelled, axis) for axis in self.points.T])


class GeodesicSurface:
    """Built once a scan, then asked for paths from any thread. It remembers the latest paths."""

    def __init__(self, mesh: Mesh, locator: SurfaceLocator | None = None) -> None:
        self.mesh = mesh
        self._given_locator = locator
        self._repaired = repair(mesh)
        self.repaired_locator = SurfaceLocator(self._repaired.mesh)
        self._paths: dict[tuple[bytes, bool], GeodesicPath] = {}

    @cached_property
    def locator(self) -> SurfaceLocator:
        """Of the scan as it came."""
        return self._given_locator or SurfaceLocator(self.mesh)

    def settle(self, points: np.ndarray, within: float = OFF_SURFACE) -> tuple[np.ndarray, np.ndarray]:
        """Puts (n, 3) points on the scan's original surface, and says which of them it shows.

        A point over a hole goes to the patch that closes it; one farther than `within` from the scan stays as it is.
        """
        hits = self.repaired_locator.closest(points)
        near = hits.distances <= within
        shown = near & (hits.faces < self._repaired.first_patch)
        settled = np.where(near[:, None], hits.points, points)
        if self._repaired.thinned:
            settled[shown] = self.locator.closest(settled[shown]).points
        return settled, shown

    def path(self, start: np.ndarray, goal: np.ndarray, quick: bool = False) -> GeodesicPath:
        """The shortest way over the surface; `quick` gives a slightly longer one, fast enough to follow a drag.

        An end off the scan is joined to it in a straight line, as are ends on pieces that do not touch.
        """
        ends = np.array([start, goal], float)
        if not np.isfinite(ends).all():
            raise LandmarkError("An end of the path has no position. Place both landmarks first.")
        path = self._paths.get((ends.tobytes(), False)) or self._paths.get((ends.tobytes(), quick))
        if path is None:
            if len(self._paths) >= _REMEMBERED:
                self._paths = {}
            path = self._paths[ends.tobytes(), quick] = self._search(ends, quick)
        return path

    def _search(self, ends: np.ndarray, quick: bool) -> GeodesicPath:
        surface, hits = self._repaired, self.repaired_locator.closest(ends)
        vertices, faces = surface.mesh.vertices, surface.mesh.faces
        corners = faces[hits.faces]
        if surface.pieces[corners[0, 0]] != surface.pieces[corners[1, 0]]:
            return GeodesicPath(ends, crosses_hole=True)
        # A source exactly on an edge would see nothing through it.
        start, goal = hits.points + 1e-6 * (vertices[corners].mean(1) - hits.points)
        query = (tuple(start), int(hits.faces[0]), tuple(goal), int(hits.faces[1]))
        for effort in (_QUICK,) if quick else (_EXACT, _QUICK):
            if found := shortest_path(vertices, faces, surface.fan_starts, surface.fans, *query, *effort):
                break
        else:
            return GeodesicPath(ends, crosses_hole=True)
        points = np.array(found[::-1])
        middles = self.repaired_locator.closest((points[1:] + points[:-1]) / 2)
        over_holes = np.linalg.norm(np.diff(points, axis=0), axis=1)[middles.faces >= surface.first_patch].sum()
        adrift = hits.distances > OFF_SURFACE
        points = np.vstack([ends[:1][adrift[:1]], points, ends[1:][adrift[1:]]])
        return GeodesicPath(points, crosses_hole=bool(over_holes > 1 or adrift.any()))
