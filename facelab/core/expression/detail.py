"""The detail layer: what a face's motion holds beyond the landmarks' splines, as a picture on the template.

The picture lies on a chart that unrolls the template about the head's upright axis. A fitted template takes any scan's
points to that chart, so one picture serves every face, at any density of vertices.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter

from facelab.core.compiled import compiled
from facelab.core.expression.lids import Lids, measure_lids
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.rendering import Pixels
from facelab.core.geometry.transform import Transform
from facelab.core.geometry.vectors import smoothstep
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import face_template

_AXIS = -105.0  # z of the axis that the chart is unrolled about
_RADIUS = 80.0  # mm from the axis at which the chart is true to scale
_CORNER, _STEP, _SHAPE = (-102.0, -96.0), 1.5, (128, 137)
_COARSE = 2  # times the step, for the map from a face to the chart
_ON_SKIN, _OFF_SKIN = 5.0, 14.0  # mm in front of the template or behind it, over which the detail fades
_FOLD = np.array([[19.5, 1], [25.5, -10], [30.5, -22], [33.5, -34], [34, -47]])  # x and y of the smile's fold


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
    pixels, corners, skin, share = _mean_on_chart()
    weights = (skin * trust)[:, None]
    picture = _painted(pixels, np.c_[remainder * share[:, None] * weights, weights][corners])
    near, far = (gaussian_filter(picture, (width / _STEP,) * 2 + (0,), mode="constant") for width in (blur, 4.0))
    picture = near + 0.05 * far
    shifts = picture[..., :3] / (picture[..., 3:] + 0.004)
    return Detail(shifts, measure_lids(remainder - _sampled(shifts, _on_chart(template.mean)[:2])))


def expression_lines(units: Mapping[str, float]) -> Detail:
    """What faces do beyond the action units, which are too smooth to hold it. All of it is drawn to look right.

    A smile raises the fold beside the nose, a frown furrows between the brows, raised brows line the forehead; and the
    lids narrow as cheeks rise and brows sink.
    """
    pixels, corners, *_ = _mean_on_chart()
    x, y, _ = np.moveaxis(_painted(pixels, face_template().mean[corners]), -1, 0)
    smile, frown, raised, cheeks = (
        units.get(name, 0.0) for name in ("mouthSmile", "browDown", "browInnerUp", "cheekSquint")
    )

    def bump(offsets: np.ndarray, width: float) -> np.ndarray:
        return np.exp(-((offsets / width) ** 2))

    outside = 0.9 * (np.abs(x) - np.polyval(np.polyfit(_FOLD[:, 1], _FOLD[:, 0], 2), y))
    fold = (0.7 * bump(outside - 5, 5) - 1.5 * bump(outside, 2.4)) * smoothstep(y, 7, -7) * smoothstep(y, -56, -30)
    furrows = (0.8 * bump(np.abs(x) - 12, 4) - 1.3 * bump(np.abs(x) - 5.5, 2.2)) * bump(y - 50, 9)
    lines = 0.35 * np.cos((y + x * x / 500) / 1.6) * bump(y - 70, 12) * bump(x, 36)
    shifts = np.stack([0.3 * smile * np.sign(x) * fold, 0 * x, smile * fold + frown * furrows + raised * lines], -1)
    return Detail(shifts.astype(np.float32), np.array([[0.06 * cheeks + 0.12 * frown, 0.17 * cheeks]] * 2))


class DetailLayer:
    """Adds any detail to some points (n, 3) of a scan. `freedom` (n,) is how far each may move, from 0 to 1."""

    def __init__(self, fit: TemplateFit, points: np.ndarray, freedom: np.ndarray) -> None:
        self._turn = (fit.pose.scale * fit.pose.rotation.T).astype(np.float32)
        self._moving = np.flatnonzero(freedom > 0)
        points = fit.pose.inverse()(points.take(self._moving, 0))
        self._places = _on_chart(points)
        offsets = _sampled(_to_mean(fit), self._places[:2] / _COARSE).T.astype(np.float32)
        self._places[:2] += offsets[:2]
        on_skin = smoothstep(np.abs(self._places[2] - offsets[2]), _OFF_SKIN, _ON_SKIN)
        self._places[2] = on_skin * np.minimum(2 * freedom[self._moving], 1)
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


def _on_chart(points: np.ndarray) -> np.ndarray:
    """(3, n) float32: each point's column and row, and its distance from the axis. The projection is stereographic."""
    x, y, z = np.ascontiguousarray(points.T, np.float32)
    distances = np.sqrt(x * x + (z - _AXIS) ** 2)
    across = 2 * _RADIUS * x / np.maximum(distances + z - _AXIS, 1e-6)
    return np.array([(across - _CORNER[0]) / _STEP, (y - _CORNER[1]) / _STEP, distances])


@cache
def _mean_on_chart() -> tuple[Pixels, np.ndarray, np.ndarray, np.ndarray]:
    """The average face's pixels and their vertices (k, 3); how far each vertex is plain skin; its share of detail."""
    template = face_template()
    pixels = Pixels.of(Mesh(_on_chart(template.mean).T, template.faces), (0, 0), 1, _SHAPE)
    x, y = np.abs(template.mean[:, 0]), template.mean[:, 1]
    lips = smoothstep(np.hypot(x / 28, (y + 38) / 5), 0.8, 1.3)
    eyes = smoothstep(np.hypot((x - 32) / 16, (y - 30.5) / 9), 0.85, 1.25)
    rim = smoothstep(np.hypot((_STEP * _on_chart(template.mean)[0] + _CORNER[0]) / 92, y / 90), 1, 0.85)
    # The chart sees the underside of the jaw edge on, so the detail ends above it.
    jaw = smoothstep(y, -84, -72) * smoothstep(template.mesh.vertex_normals[:, 1] + (y > -55), -0.8, -0.45)
    return pixels, template.faces[pixels.faces], lips * eyes, rim * jaw


@lru_cache(maxsize=4)
def _to_mean(fit: TemplateFit) -> np.ndarray:
    """A coarse picture over a face's own chart: the way to the same skin on the average face, and the face's radius."""
    template = face_template()
    own, mean = _on_chart(fit.pose.inverse()(fit.vertices)).T, _on_chart(template.mean).T
    pixels = Pixels.of(Mesh(own, template.faces), (0, 0), _COARSE, (_SHAPE[0] // 2, _SHAPE[1] // 2))
    values = np.c_[(mean - own)[:, :2], own[:, 2], np.ones(len(own))]
    picture = gaussian_filter(_painted(pixels, values[template.faces[pixels.faces]]), (0.8, 0.8, 0))
    return picture[..., :3] / (picture[..., 3:] + np.float32(1e-9))


def _painted(pixels: Pixels, corners: np.ndarray) -> np.ndarray:
    picture = np.zeros((*pixels.covers.shape, corners.shape[2]), np.float32)
    picture[pixels.covers] = pixels.blend(corners)
    return picture


def _sampled(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(n, 3): the picture's values at (2, n) columns and rows."""
    values = np.zeros((places.shape[1], 3))
    _add_samples(values, np.arange(len(values)), np.vstack([places, np.ones_like(places[0])]), picture)
    return values


@compiled(fastmath=True)
def _add_samples(points: np.ndarray, which: np.ndarray, places: np.ndarray, picture: np.ndarray) -> None:
    """Adds to some points the picture's values at their `places` (column, row, weight); nothing outside it."""
    for index in range(len(which)):
        column, row, weight = places[0, index], places[1, index], places[2, index]
        if weight > 0 and 0 <= column < picture.shape[1] - 1 and 0 <= row < picture.shape[0] - 1:
            i, j = np.uintp(row), np.uintp(column)
            k, m, up, across = np.uintp(row + 1), np.uintp(column + 1), row - np.float32(i), column - np.float32(j)
            k, m = min(k, np.uintp(picture.shape[0] - 1)), min(m, np.uintp(picture.shape[1] - 1))
            for axis in range(3):
                low = picture[i, j, axis] + across * (picture[i, m, axis] - picture[i, j, axis])
                high = picture[k, j, axis] + across * (picture[k, m, axis] - picture[k, j, axis])
                points[which[index], axis] += weight * (low + up * (high - low))
