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
from facelab.core.geometry.unfolding import shortest_path
from facelab.core.lazy import cached_property
from facelab.core.progress import parallel_map

OFF_SURFACE = 3.0  # mm; a point farther from the scan than this is not on it
_EXACT, _QUICK = 0.2, 0.7  # the narrowest windows kept; they lengthen a path by about 0.02% and 0.5%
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
        self._triangles, self._coarse = len(fine.faces), cache(lambda: _Ground(_thinned(fine, _COARSE_CELL, 40_000)))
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
            hits = self.repaired_locator.closest(ends)

            def search(row: int) -> GeodesicPath:
                return self._search(ends[row], Hits(*(each[2 * row : 2 * row + 2] for each in hits)), quick)

            # A drag leaves the other cores to the window.
            found = map(search, new) if quick or len(new) == 1 else parallel_map(search, new)
            known.update({(keys[row], quick): path for row, path in zip(new, found, strict=True)})
        return [known.get((key, False)) or known[key, quick] for key in keys]

    def _search(self, ends: np.ndarray, hits: Hits, quick: bool) -> GeodesicPath:
        rough, way = self._triangles > (_COARSE if quick else _GUIDED), None
        if not rough:
            way = self._fine.walk(hits, _QUICK if quick else _EXACT)
        if way is None and self._triangles > _COARSE:
            way = self._coarse().walk(self._coarse().locator.closest(hits.points), _QUICK)
            if not quick:
                guide = way.at(np.linspace(0, 1, 2 + int(way.length / _LEEWAY * 2))) if way else _NO_GUIDE
                # Where only the coarse surface has a way, it bridges a crack in the scan.
                way = self._fine.walk(hits, _EXACT, guide) or (way and GeodesicPath(way.points, crosses_hole=True))
        if way is None:
            return GeodesicPath(ends, crosses_hole=True)
        if not way.crosses_hole and max(hits.distances) <= OFF_SURFACE:
            return way
        adrift = hits.distances > OFF_SURFACE
        points = np.vstack([ends[:1][adrift[:1]], way.points, ends[1:][adrift[1:]]])
        unseen = way.crosses_hole and not self.settle(way.at(np.linspace(0, 1, 2 + int(way.length))))[1].all()
        return GeodesicPath(points, crosses_hole=bool(unseen or adrift.any()))


class _Ground:
    """One repaired surface to walk on."""

    def __init__(self, mesh: Mesh) -> None:
        self.surface = repair(mesh)
        self.locator = SurfaceLocator(self.surface.mesh)

    def walk(self, hits: Hits, narrowest: float, guide: np.ndarray = _NO_GUIDE) -> GeodesicPath | None:
        found, highest = shortest_path(self.surface, hits.points, hits.faces, narrowest, guide, _LEEWAY)
        return GeodesicPath(found, highest >= self.surface.first_patch) if len(found) else None


def _thinned(mesh: Mesh, cell: float, most_cells: int) -> Mesh:
    area = mesh.rough_area
    return cluster(mesh, float(np.clip(cell, np.sqrt(area / most_cells), np.sqrt(area / _FEWEST_CELLS)))).mesh
