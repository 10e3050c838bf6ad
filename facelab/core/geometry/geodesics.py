"""Shortest paths on a scan, whatever holes, spikes and non-manifold spots it has."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.errors import LandmarkError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import Hits, SurfaceLocator
from facelab.core.geometry.repair import repair
from facelab.core.geometry.thinning import cluster
from facelab.core.geometry.unfolding import MOST_SAMPLES, shortest_paths
from facelab.core.lazy import cached_property
from facelab.core.progress import core_count, parallel_map

OFF_SURFACE = 3.0  # mm; a point farther from the scan than this is not on it
_EXACT, _QUICK = MOST_SAMPLES, 1  # samples along an edge; they leave a path about 0.005% and 0.1% too long
# Triangles above which a drag uses a coarse copy, every search follows a guide from that, and the scan is thinned.
_COARSE, _GUIDED, THINNED = 50_000, 250_000, 500_000
_COARSE_CELL, _FINE_CELL = 2.5, 0.5  # mm
_FEWEST_CELLS = 2000  # so that a small object keeps its shape
_LEEWAY = 2.5  # mm from the guide
_NO_GUIDE, _NO_FRACTIONS = np.zeros((0, 3)), np.zeros(0)
_CRACK = 0.3  # mm; a patch this near the scan is as good as the scan
_REMEMBERED = 512


@dataclass(frozen=True, eq=False)
class GeodesicPath:
    """A line through `points` (k, 3). `crosses_hole` says that the scan does not show all of its way."""

    points: np.ndarray
    crosses_hole: bool

    @property
    def length(self) -> float:
        return _along(np.ascontiguousarray(self.points, float), _NO_FRACTIONS)[0]

    def at(self, fractions: np.ndarray) -> np.ndarray:
        """(n, 3): the points at these fractions of its length."""
        return _along(np.ascontiguousarray(self.points, float), np.array(fractions, float, ndmin=1))[1]


@compiled(nogil=False)
def _along(line: np.ndarray, fractions: np.ndarray) -> tuple[float, np.ndarray]:
    """The length of a line through (k, 3) points, and the points at some fractions of it."""
    travelled, points = np.zeros(len(line)), np.empty((len(fractions), 3))
    for k in range(1, len(line)):
        x, y, z = line[k, 0] - line[k - 1, 0], line[k, 1] - line[k - 1, 1], line[k, 2] - line[k - 1, 2]
        travelled[k] = travelled[k - 1] + np.sqrt(x * x + y * y + z * z)
    k = 0
    for row in range(len(fractions)):
        wanted = min(max(fractions[row], 0.0), 1.0) * travelled[-1]
        k = k if travelled[k] < wanted else 0
        while travelled[k] < wanted:
            k += 1
        back = (travelled[k] - wanted) / (travelled[k] - travelled[k - 1]) if k else 0.0
        for axis in range(3):
            points[row, axis] = line[k, axis] + back * (line[k - 1, axis] - line[k, axis])
    return travelled[-1], points


class GeodesicSurface:
    """Built once a scan, then asked for paths from any thread. It remembers the latest paths.

    On a dense scan, the shortest path on a coarse copy shows the way, and the search on the scan keeps close to it.
    """

    def __init__(self, mesh: Mesh, locator: SurfaceLocator | None = None) -> None:
        self.mesh = mesh
        self._given_locator = locator
        self._thinned = len(mesh.faces) > THINNED
        fine = _thinned(mesh, _FINE_CELL, 200_000) if self._thinned else mesh
        self._fine = _Ground(fine)
        self._triangles = len(fine.faces)
        if self._thinned:  # it is sure to be needed, and `fine` need not be kept for it
            coarse = _thinned(fine, _COARSE_CELL, 40_000)
            self._coarse = cache(lambda: _Ground(coarse))
        else:
            self._coarse = cache(lambda: _Ground(_thinned(mesh, _COARSE_CELL, 40_000)))
        self.repaired_locator = self._fine.locator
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
        shown = near & (hits.faces < self._fine.surface.first_patch)
        settled = np.where(near[:, None], hits.points, points)
        unsure = np.flatnonzero(near if self._thinned else near & ~shown)
        if len(unsure):
            surface = self._fine.surface
            if not self._thinned and surface.first_patch == len(self.mesh.faces):  # nothing of the scan was dropped
                original = self.repaired_locator.closest(settled[unsure], among_first=surface.first_patch)
            else:
                original = self.locator.closest(settled[unsure])
            shown[unsure] |= original.distances < _CRACK
            settled[unsure] = np.where(shown[unsure, None], original.points, settled[unsure])
        return settled, shown

    def at_the_edge(self, hits: Hits) -> np.ndarray:
        """(n,) whether each hit of `repaired_locator` is on the scan's edge, as the nearest to a point beyond it is."""
        surface = self._fine.surface
        return (surface.rim[surface.mesh.faces[hits.faces]] | (hits.barycentric < 1e-6)).all(1)

    def path(self, start: np.ndarray, goal: np.ndarray, quick: bool = False) -> GeodesicPath:
        """The shortest way over the surface; `quick` gives a slightly longer one, fast enough to follow a drag.

        An end off the scan is joined to it in a straight line, as are ends on pieces that do not touch.
        """
        return self.paths(np.array([[start, goal]], float), quick)[0]

    def paths(self, ends: np.ndarray, quick: bool = False) -> list[GeodesicPath]:
        """As `path`, between each of (k, 2, 3) pairs of points."""
        if not np.isfinite(ends).all():
            raise LandmarkError("An end of the path has no position. Place both landmarks first.")
        known = self._paths = self._paths if len(self._paths) < _REMEMBERED else {}
        keys = [pair.tobytes() for pair in ends]
        if new := [row for row, key in enumerate(keys) if (key, False) not in known and (key, quick) not in known]:
            # A drag leaves the other cores to the window.
            count = 1 if quick else min(core_count(), len(new))
            shares = [new[first::count] for first in range(count)]
            found = (map if count == 1 else parallel_map)(lambda rows: self._search(ends[rows], quick), shares)
            for rows, paths in zip(shares, found, strict=True):
                known.update({(keys[row], quick): path for row, path in zip(rows, paths, strict=True)})
        return [known.get((key, False)) or known[key, quick] for key in keys]

    def _search(self, ends: np.ndarray, quick: bool) -> list[GeodesicPath]:
        hits = self.repaired_locator.closest(ends)
        if self._triangles > (_COARSE if quick else _GUIDED):
            ways = self._guided(hits, quick)
        else:
            ways = self._fine.walk(hits.points, hits.faces, _QUICK if quick else _EXACT)
            if None in ways and self._triangles > _COARSE:
                ways = [way or guided for way, guided in zip(ways, self._guided(hits, quick), strict=True)]
        return list(map(self._joined, ends, ways, hits.distances.reshape(-1, 2).tolist()))

    def _guided(self, hits: Hits, quick: bool) -> list[GeodesicPath | None]:
        """The ways on the coarse copy; unless `quick`, those on the scan that keep close to them."""
        coarse = self._coarse().locator.closest(hits.points)
        ways = self._coarse().walk(coarse.points, coarse.faces, _QUICK)
        for row, way in enumerate([] if quick else ways):
            guide = way.at(np.linspace(0, 1, 2 + int(way.length / _LEEWAY * 2))) if way else _NO_GUIDE
            pair = slice(2 * row, 2 * row + 2)
            (exact,) = self._fine.walk(hits.points[pair], hits.faces[pair], _EXACT, guide)
            # Where only the coarse surface has a way, it bridges a crack in the scan.
            ways[row] = exact or (way and GeodesicPath(way.points, crosses_hole=True))
        return ways

    def _joined(self, ends: np.ndarray, way: GeodesicPath | None, distances: list[float]) -> GeodesicPath:
        """A way, with straight lines to the `ends` that these `distances` put off the scan."""
        if way is None:
            return GeodesicPath(ends, crosses_hole=True)
        if not way.crosses_hole and max(distances) <= OFF_SURFACE:
            return way
        adrift = np.array(distances) > OFF_SURFACE
        points = np.vstack([ends[:1][adrift[:1]], way.points, ends[1:][adrift[1:]]])
        unseen = way.crosses_hole and not self.settle(way.at(np.linspace(0, 1, 2 + int(way.length))))[1].all()
        return GeodesicPath(points, crosses_hole=bool(unseen or adrift.any()))


class _Ground:
    """One repaired surface to walk on."""

    def __init__(self, mesh: Mesh) -> None:
        self.surface = repair(mesh)
        self.locator = SurfaceLocator(self.surface.mesh)

    def walk(
        self, ends: np.ndarray, faces: np.ndarray, samples: int, guide: np.ndarray = _NO_GUIDE
    ) -> list[GeodesicPath | None]:
        """The way between each pair of (2k, 3) `ends`, which lie on `faces`; None where there is none."""
        found = shortest_paths(self.surface, ends, faces, samples, guide, _LEEWAY)
        return [GeodesicPath(way, last >= self.surface.first_patch) if len(way) else None for way, last in found]


def _thinned(mesh: Mesh, cell: float, most_cells: int) -> Mesh:
    area = mesh.rough_area
    return cluster(mesh, float(np.clip(cell, np.sqrt(area / most_cells), np.sqrt(area / _FEWEST_CELLS)))).mesh
