"""The pictures of the reports. Faces are rendered without a graphics card, so that commands need no display."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.rendering import Pixels
from facelab.core.geometry.transform import rotation
from facelab.core.workflows.morphometry.columns import Variable
from facelab.core.workflows.morphometry.sample import Sample

if TYPE_CHECKING:  # matplotlib takes long to import, and most jobs write no report
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import FigureBase

SIGNED_COLOURS, NUMBER_COLOURS = "RdBu_r", "viridis"
# Okabe and Ito's colours, which colour-blind readers can tell apart; then some more.
GROUP_COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#b8a400", "#7a5195", "#8c564b", "#90c940",
    "#e7298a", "#17becf",
)  # fmt: skip
NO_GROUP = "#9aa3af"
_CENTRE, _WINDOW, _PIXEL = np.array([0, 0, -55]), (-88, 88, -108, 104), 0.4  # mm of the face frame
_SKIN, _NO_VALUE = (0.87, 0.84, 0.81), (0.6, 0.6, 0.6)


@dataclass(frozen=True, eq=False)
class FaceView:
    """A mesh in a face frame, turned by `yaw` degrees and coloured by signed `values` (n,), with `paths` drawn over it.

    A path is (k, 3); one of a single point is a dot.
    """

    mesh: Mesh
    title: str = ""
    yaw: float = 0.0
    values: np.ndarray | None = None
    paths: Sequence[np.ndarray] = ()


def draw_faces(views: Sequence[FaceView], limit: float, scale: str, figure: "FigureBase") -> None:
    """Side by side, with a colour bar from -`limit` to `limit` if it has a name in `scale`."""
    panels = figure.subplots(1, len(views), squeeze=False)[0]
    for axes, view in zip(panels, views, strict=True):
        turn = rotation(view.yaw, 0, 0)
        axes.imshow(_rendered(view, turn, limit), extent=_WINDOW, origin="lower")
        for path in view.paths:
            x, y, _ = ((path - _CENTRE) @ turn.T).T
            axes.plot(x, y, "o" if len(path) == 1 else "-", color="#1d2329", lw=0.7, ms=1.8, scalex=False, scaley=False)
        axes.set_title(view.title)
        axes.set_axis_off()
    if scale:
        colours = _scale(-limit, limit, SIGNED_COLOURS)
        figure.colorbar(colours, ax=list(panels), label=scale, shrink=0.7, aspect=22, extend="both")


def colour_limit(values: np.ndarray, least: float = 0.5) -> float:
    """A round end for a colour range that holds nearly all of the values."""
    known = np.abs(values[np.isfinite(values)])
    return max(float(np.ceil(2 * np.percentile(known, 99)) / 2) if len(known) else 0, least)


def dot_colours(variable: Variable | None, count: int) -> list[str]:
    """A colour for each of so many scans, by its group or its number."""
    if variable is None:
        return [GROUP_COLOURS[0]] * count
    values = variable.values
    if variable.groups:
        return [GROUP_COLOURS[int(each) % len(GROUP_COLOURS)] if each >= 0 else NO_GROUP for each in values]
    pixels = _scale(np.nanmin(values), np.nanmax(values), NUMBER_COLOURS).to_rgba(values, bytes=True)
    return ["#{:02x}{:02x}{:02x}".format(*pixel[:3]) if pixel[3] else NO_GROUP for pixel in pixels]


def draw_components(
    sample: Sample, variable: Variable | None, figure: "FigureBase", axes: tuple[int, int] = (0, 1)
) -> None:
    """The scree plot, and the scans by their scores on two components."""
    scree, scatter = figure.subplots(1, 2, width_ratios=[2, 3])
    percents = 100 * sample.components.variance
    scree.bar(np.arange(len(percents[:10])) + 1, percents[:10], color=GROUP_COLOURS[0])
    scree.set(xlabel="Component", ylabel="Variance (%)", xticks=np.arange(len(percents[:10])) + 1)
    scores, percents = np.pad(sample.components.scores, ((0, 0), (0, 2))), np.pad(percents, (0, 2))
    scatter.scatter(*scores[:, list(axes)].T, 16, dot_colours(variable, len(scores)), linewidths=0)
    across, up = (f"PC{each + 1} ({percents[each]:.0f}%)" for each in axes)
    scatter.set(xlabel=across, ylabel=up)
    scatter.set_aspect("equal", "datalim")
    if variable is not None:
        _legend(figure, scatter, variable)


def _scale(low: float, high: float, colours: str) -> "ScalarMappable":
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    return ScalarMappable(Normalize(low, high), colours)


def _legend(figure: "FigureBase", axes: "Axes", variable: Variable) -> None:
    if not variable.groups:
        span = np.nanmin(variable.values), np.nanmax(variable.values)
        figure.colorbar(_scale(*span, NUMBER_COLOURS), ax=axes, label=variable.name)
        return
    if len(variable.groups) > len(GROUP_COLOURS):  # the colours repeat, so a key would mislead
        return
    names = [name[:24] for name in variable.groups]
    dots = [axes.scatter([], [], 16, colour) for colour in GROUP_COLOURS[: len(names)]]
    axes.legend(
        dots, names, title=variable.name[:24], fontsize=7, labelspacing=0.25, loc="center left", bbox_to_anchor=(1, 0.5)
    )


def _rendered(view: FaceView, turn: np.ndarray, limit: float) -> np.ndarray:
    """(rows, columns, 3) from the bottom row up."""
    left, right, bottom, top = _WINDOW
    mesh, shape = view.mesh.with_vertices((view.mesh.vertices - _CENTRE) @ turn.T), (top - bottom, right - left)
    pixels = Pixels.of(mesh, (left, bottom), _PIXEL, (int(shape[0] / _PIXEL), int(shape[1] / _PIXEL)))
    corners = mesh.faces[pixels.faces]
    normals = pixels.blend(view.mesh.vertex_normals[corners]) @ turn.T
    normals *= np.sign(normals[:, 2].sum()) / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12)
    light = np.clip(normals @ [-0.3, 0.4, 0.87], 0, 1)[:, None]
    if view.values is None:
        colours = (0.25 + 0.8 * light) * _SKIN
    else:
        values = pixels.blend(view.values[corners, None])
        ramp = _scale(-limit, limit, SIGNED_COLOURS).to_rgba(values[:, 0])[:, :3]
        colours = (0.5 + 0.52 * light) * np.where(np.isnan(values), _NO_VALUE, ramp)
    image = np.ones((*pixels.covers.shape, 3))
    image[pixels.covers] = colours.clip(0, 1)
    return image
