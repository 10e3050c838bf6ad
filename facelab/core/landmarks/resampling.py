"""Hierarchical geodesic resampling (Lu and Jain, section 2.1): two layers of points at equal steps along paths."""

import json
from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.geodesics import GeodesicPath, GeodesicSurface
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.lazy import cached_property
from facelab.core.resources import resource

_LONGEST_DETOUR = 2.0  # times the straight distance; a longer path is skirting a gap in the scan's edge


@dataclass(frozen=True)
class Route:
    """A path of the scheme between two landmarks, and the labels of the points that divide it equally."""

    start: str
    end: str
    labels: tuple[str, ...]

    @cached_property
    def fractions(self) -> np.ndarray:
        """Of its length, at which the points lie."""
        return np.arange(1, len(self.labels) + 1) / (len(self.labels) + 1)


ROUTES = tuple(
    tuple(
        Route(row["from"], row["to"], tuple(f"{row['name']}_{step + 1}" for step in range(row["points"])))
        for row in layer
    )
    for layer in json.loads(resource("geodesic_paths.json").read_text("utf-8"))
)
"""By layer: the first joins fiducials, the second joins points of the first."""
GEODESIC_LAYERS = tuple(tuple(label for route in layer for label in route.labels) for layer in ROUTES)
GEODESIC = tuple(label for layer in GEODESIC_LAYERS for label in layer)


@dataclass(frozen=True, eq=False)
class Resampling:
    """The geodesic points, and by layer the paths that they lie on."""

    points: dict[str, Landmark]
    paths: tuple[tuple[GeodesicPath, ...], ...]


def resample(surface: GeodesicSurface, landmarks: LandmarkSet, quick: bool = False) -> Resampling:
    """All that the placed fiducials allow. A point over a hole is `estimated`; the others are on the scan."""
    points: dict[str, Landmark] = {}
    layers = []
    for routes in ROUTES:
        known = landmarks.updated(points)
        routes = tuple(route for route in routes if known.placed(route.start) and known.placed(route.end))
        ends = known.positions(label for route in routes for label in (route.start, route.end)).reshape(-1, 2, 3)
        longest = _LONGEST_DETOUR * np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
        paths = [
            GeodesicPath(pair, crosses_hole=True) if path.length > limit else path
            for path, pair, limit in zip(surface.paths(ends, quick), ends, longest, strict=True)
        ]
        if paths:
            steps = [path.at(route.fractions) for path, route in zip(paths, routes, strict=True)]
            labels = tuple(label for route in routes for label in route.labels)
            points |= computed_points(labels, *surface.settle(np.vstack(steps)))
        layers.append(tuple(paths))
    return Resampling(points, tuple(layers))


def computed_points(labels: tuple[str, ...], positions: np.ndarray, shown: np.ndarray) -> dict[str, Landmark]:
    """Landmarks at (n, 3) `positions`, marked as estimated where the scan does not show them."""
    rows = zip(labels, positions.tolist(), shown.tolist(), strict=True)
    return {
        label: Landmark((x, y, z), Source.COMPUTED if seen else Source.ESTIMATED) for label, (x, y, z), seen in rows
    }
