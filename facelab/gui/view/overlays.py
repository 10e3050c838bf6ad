"""What can be shown on and beside a scan. Points are in the coordinates of the scan's mesh; colours are "#rrggbb"."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from matplotlib import colormaps

from facelab.core.geometry.mesh import Mesh

NO_VALUE = np.full(3, 150, np.uint8)


class Shading(StrEnum):
    TEXTURE = "Texture"  # or vertex colours; plain where the scan has neither
    PLAIN = "Plain"
    CURVATURE = "Curvature"
    LIGHT = "Movable light"


@dataclass(frozen=True, eq=False)
class ScalarMap:
    """Colours for `values` (n,), one a vertex; NaN is grey. A scale is shown if there is a `title`.

    `colours` names a matplotlib colour map.
    """

    values: np.ndarray
    limits: tuple[float, float]
    title: str = ""
    colours: str = "viridis"

    @cached_property
    def ramp(self) -> np.ndarray:
        """(255, 3) uint8, from the lower limit to the upper."""
        return colormaps[self.colours](np.linspace(0, 1, 255), bytes=True)[:, :3]

    @cached_property
    def rgb(self) -> np.ndarray:
        low, high = self.limits
        steps = np.clip((self.values - low) * (254 / ((high - low) or 1)), 0, 254)
        return np.vstack([self.ramp, NO_VALUE]).take(np.nan_to_num(steps, nan=255).astype(int), axis=0)


@dataclass(frozen=True, eq=False)
class Surface:
    """A second mesh. `colours` (n, 3) uint8 gives each vertex its own."""

    mesh: Mesh
    colour: str = "#56b4e9"
    opacity: float = 1.0
    wireframe: bool = False
    scalars: ScalarMap | None = None
    colours: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Cloud:
    """Thousands of points (n, 3), `size` pixels wide. For up to a few hundred, `Markers` look better."""

    points: np.ndarray
    colour: str = "#56b4e9"
    size: float = 3.0
    scalars: ScalarMap | None = None


@dataclass(frozen=True, eq=False)
class Markers:
    """Dots at `points` (n, 3), faint where the surface hides them. NaN rows are left out.

    `colour`, `hollow` and `radius` (pixels) hold for all or are given for each. Earlier labels get the better places.
    `landmarks` says which landmark each dot is, so that a saved picture can name or number them.
    """

    points: np.ndarray
    colour: str | Sequence[str] = "#e69f00"
    radius: float | Sequence[float] = 4.0
    labels: Sequence[str] = ()
    hollow: bool | Sequence[bool] = False
    landmarks: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Lines:
    """Polylines, each (k, 3). The surface hides them unless they are `on_top`. A picture may leave out an `aid`."""

    paths: Sequence[np.ndarray]
    colour: str = "#56b4e9"
    width: float = 1.5
    dashed: bool = False
    on_top: bool = False
    aid: bool = False


@dataclass(frozen=True, eq=False)
class Arrows:
    """From `starts` to `ends`, both (n, 3); faint where the surface hides both."""

    starts: np.ndarray
    ends: np.ndarray
    colour: str = "#d55e00"
    width: float = 1.6


Solid = Surface | Cloud
"""Rendered with the scan. Changing one costs a new frame."""
Drawn = Markers | Lines | Arrows
"""Painted over the last frame. Changing one costs almost nothing."""
