"""The detail layer: what a face's motion holds beyond the landmarks' splines, as a picture on the template.

The picture lies on a chart that unrolls the template about the head's upright axis. A fitted template takes any scan's
points to that chart, so one picture serves every face, at any density of vertices.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

from facelab.core.compiled import compiled
from facelab.core.expression.lids import Lids, measure_lids
from facelab.core.expression.mouth import smoothstep
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.rendering import Pixels
from facelab.core.geometry.transform import Transform
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import face_template

_AXIS = -105.0  # z of the axis that the chart is unrolled about
_RADIUS = 80.0  # mm from the axis at which the chart is true to scale
_CORNER, _STEP, _SHAPE = (-102.0, -96.0), 1.5, (128, 137)
_COARSE = 2  # times the step, for the map from a face to the chart
_ON_SKIN, _OFF_SKIN = 5.0, 14.0  # mm in front of the template or behind it, over which the detail fades
_FOLD = np.array([[19.5, 1], [25.5, -10], [30.5, -22], [33.5, -34], [34, -47]])  # x and y; drawn to look right


@dataclass(frozen=True, eq=False)
class Detail:
    """`shifts` (rows, columns, 3) are mm on the average face, over the chart.

    `lids` (2, 2) gives, for the right eye and the left, the share of the opening that the upper lid and the lower
    one cover; a negative share widens the eye.
    """

    shifts: np.ndarray
    lids: np.ndarray

    @classmethod
    def sum(cls, weights: Sequence[float] | np.ndarray, details: Sequence["Detail"]) -> "Detail":
        shifts, lids = np.zeros((*_SHAPE, 3), np.float32), np.zeros((2, 2))
        for weight, detail in zip(weights, details, strict=True):
            shifts += np.float32(weight) * detail.shifts
            lids += weight * detail.lids
        return cls(shifts, lids)


def measure_detail(remainder: np.ndarray, trust: np.ndarray | float = 1.0, blur: float = 1.0) -> Detail:
    """The detail from the (n, 3) motion of the template's vertices that the splines leave, on the average face.

    `trust` (n,) is 0 where nothing was seen. `blur` is in mm. The lips' edges and the eyes take the motion of the skin
    around them, since the split and the lids move those.
    """
    template = face_template()
    pixels, corners, skin = _mean_on_chart()
    weights = (skin * trust)[:, None]
    picture = _painted(pixels, np.c_[remainder * weights, weights][corners])
    near, far = (gaussian_filter(picture, (width / _STEP,) * 2 + (0,), mode="constant") for width in (blur, 4.0))
    picture = near + 0.05 * far
    shifts = picture[..., :3] / (picture[..., 3:] + 0.004)
    carried = np.zeros_like(remainder)
    _add_samples(carried, np.arange(len(carried)), _on_chart(template.mean, np.ones(len(carried))), shifts)
    return Detail(shifts, measure_lids(remainder - carried))


def smile_lines(fold: float, narrowing: float) -> Detail:
    """What a smile has beyond the action units: the fold beside the nose, and lids that narrow as the cheeks rise."""
    pixels, corners, _ = _mean_on_chart()
    x, y, _ = np.moveaxis(_painted(pixels, face_template().mean[corners]), -1, 0)
    outside = 0.9 * (np.abs(x) - np.polyval(np.polyfit(_FOLD[:, 1], _FOLD[:, 0], 2), y))
    relief = 0.7 * np.exp(-(((outside - 5) / 5) ** 2)) - 1.5 * np.exp(-((outside / 2.4) ** 2))
    relief *= fold * smoothstep(y, 7, -7) * smoothstep(y, -56, -30)
    shifts = np.stack([0.3 * np.sign(x) * relief, 0 * relief, relief], -1)
    return Detail(shifts.astype(np.float32), narrowing * np.array([[0.06, 0.17]] * 2))


class DetailLayer:
    """Adds any detail to some points (n, 3) of a scan. `freedom` (n,) is how far each may move, from 0 to 1."""

    def __init__(self, fit: TemplateFit, points: np.ndarray, freedom: np.ndarray) -> None:
        self._turn = (fit.pose.scale * fit.pose.rotation.T).astype(np.float32)
        self._moving = np.flatnonzero(freedom)
        points = fit.pose.inverse()(points[self._moving])
        own = _on_chart(points, np.ones(len(points)))
        offsets = np.zeros_like(points)
        _add_samples(offsets, np.arange(len(points)), own / np.array([_COARSE, _COARSE, 1], np.float32), _to_mean(fit))
        depths = np.abs(_unrolled(points)[:, 2] - offsets[:, 2])
        self._places = own
        self._places[:, :2] += offsets[:, :2] / _STEP
        self._places[:, 2] = smoothstep(depths, _OFF_SKIN, _ON_SKIN) * np.minimum(2 * freedom[self._moving], 1)
        self.lids = Lids(fit, points, self._moving)

    def apply(self, detail: Detail, points: np.ndarray) -> None:
        """Adds the shifts to the (n, 3) points in place. The lids are moved afterwards, by `lids`."""
        turned = (detail.shifts.reshape(-1, 3) @ self._turn).reshape(detail.shifts.shape)
        _add_samples(points, self._moving, self._places, turned)


def mean_fit() -> TemplateFit:
    """The template as it would be fitted to its own average face."""
    template = face_template()
    seen, rest = np.ones(len(template.mean), bool), np.zeros(len(template.unit_names))
    return TemplateFit(template.mean, seen, 0.0 * seen, Transform(), np.zeros(len(template.identity)), rest)


def _unrolled(points: np.ndarray) -> np.ndarray:
    """(n, 3): across and up the chart, and the distance from its axis, in mm. The projection is stereographic."""
    x, forward = points[:, 0], points[:, 2] - _AXIS
    distances = np.sqrt(x * x + forward * forward)
    return np.column_stack([2 * _RADIUS * x / np.maximum(distances + forward, 1e-6), points[:, 1], distances])


def _on_chart(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n, 3) float32: the column, row and weight of each point."""
    places = ((_unrolled(points) - (*_CORNER, 0)) / _STEP).astype(np.float32)
    places[:, 2] = weights
    return places


@cache
def _mean_on_chart() -> tuple[Pixels, np.ndarray, np.ndarray]:
    """The average face's pixels and their vertices (k, 3), and (n,) how far each vertex is plain skin."""
    template = face_template()
    pixels = Pixels.of(Mesh(_unrolled(template.mean), template.faces), _CORNER, _STEP, _SHAPE)
    x, y = np.abs(template.mean[:, 0]), template.mean[:, 1]
    lips = smoothstep(np.hypot(x / 28, (y + 38) / 5), 0.8, 1.3)
    eyes = smoothstep(np.hypot((x - 32) / 16, (y - 30.5) / 9), 0.85, 1.25)
    rim = smoothstep(np.hypot(_unrolled(template.mean)[:, 0] / 92, y / 90), 1, 0.85)
    return pixels, template.faces[pixels.faces], lips * eyes * rim


def _to_mean(fit: TemplateFit) -> np.ndarray:
    """A coarse picture over a face's own chart: the way to the same skin on the average face, and the face's radius."""
    template = face_template()
    own, mean = _unrolled(fit.pose.inverse()(fit.vertices)), _unrolled(template.mean)
    pixels = Pixels.of(Mesh(own, template.faces), _CORNER, _COARSE * _STEP, (_SHAPE[0] // 2, _SHAPE[1] // 2))
    values = np.c_[(mean - own)[:, :2], own[:, 2], np.ones(len(own))]
    picture = gaussian_filter(_painted(pixels, values[template.faces[pixels.faces]]), (0.8, 0.8, 0))
    return picture[..., :3] / (picture[..., 3:] + np.float32(1e-9))


def _painted(pixels: Pixels, corners: np.ndarray) -> np.ndarray:
    picture = np.zeros((*pixels.covers.shape, corners.shape[2]), np.float32)
    picture[pixels.covers] = pixels.blend(corners)
    return picture


@compiled(fastmath=True)
def _add_samples(points: np.ndarray, which: np.ndarray, places: np.ndarray, picture: np.ndarray) -> None:
    """Adds to some points the picture's values at their `places` (column, row, weight); nothing outside it."""
    for index in range(len(which)):
        column, row, weight = places[index, 0], places[index, 1], places[index, 2]
        if weight > 0 and 0 <= column < picture.shape[1] - 1 and 0 <= row < picture.shape[0] - 1:
            i, j = np.uintp(row), np.uintp(column)
            k, m, up, across = np.uintp(row + 1), np.uintp(column + 1), row - np.float32(i), column - np.float32(j)
            k, m = min(k, np.uintp(picture.shape[0] - 1)), min(m, np.uintp(picture.shape[1] - 1))
            for axis in range(3):
                low = picture[i, j, axis] + across * (picture[i, m, axis] - picture[i, j, axis])
                high = picture[k, j, axis] + across * (picture[k, m, axis] - picture[k, j, axis])
                points[which[index], axis] += weight * (low + up * (high - low))
