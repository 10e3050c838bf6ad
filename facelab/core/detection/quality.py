"""How good a scan of a face is: its noise, its resolution, how much of the face it shows, and what is in the way."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.detection.face import FoundFace
from facelab.core.detection.views import FINE, FINE_ORIGIN, FINE_SPACING, face_part, fine_view, pixel_values
from facelab.core.geometry.algebra import quantile, solve_positive
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.geometry.vectors import between, squared

# Where a scan is called poor. Laser and structured-light scans measure 0.05 to 0.3 mm of noise, depth cameras 0.7 to 2.
NOISY_MM, COVERED_SHARE, PARTIAL_SHARE = 0.6, 0.05, 0.8

_Y, _X = np.indices(FINE) * FINE_SPACING + np.array(FINE_ORIGIN)[::-1, None, None]
_OVAL = (_X / 54) ** 2 + ((_Y + 8) / 66) ** 2 < 1  # from above the brows to the chin
_OVAL_PIXELS = int(_OVAL.sum())
# Forehead, cheeks and chin: away from the eyes, nose and mouth, whose own shape would pass for noise.
_SMOOTH = (np.abs(_Y - 30) > 11) & ((np.abs(_X) > np.where(_Y > -22, 22, 33)) | (_Y > 40) | (_Y < -57))
_BACK = -85.0  # mm behind the nose tip, beyond which no part of the oval lies
_FRONT = 40.0  # mm before it, beyond which nothing is skin
_PATCH = 11.0  # mm a side of the patches in which noise is measured, unless the samples are too few


@dataclass(frozen=True, eq=False)
class Quality:
    """What was measured on one scan.

    `noise_mm` is the standard deviation of its vertices about the skin, and `spacing_mm` their distance from one
    another. Of the face as seen from the front, `coverage` is the share whose skin the scan shows, and `covered` the
    share behind a hand, a mask, glasses, hair or a beard; the rest is missing. `cover` (56, 40) uint8 is the chance,
    out of 255, that the surface is not skin, over the fine view that `view` (4, 4) takes the scan to.
    """

    noise_mm: float
    spacing_mm: float
    coverage: float
    covered: float
    cover: np.ndarray
    view: np.ndarray

    def not_skin(self, points: np.ndarray) -> np.ndarray:
        """(n,) the chance that each of (n, 3) points of the scan is something other than skin.

        The map reaches from under the chin to the middle of the forehead and from temple to temple. A point beyond it
        gets the value at its edge, and one behind a cover gets the cover's.
        """
        seen = Transform.from_matrix(self.view)(points)
        return np.where(seen[:, 2] > _FRONT, 1.0, pixel_values(self.cover, seen) / 255)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: np.atleast_1d(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Quality":
        noise, spacing, coverage, covered, cover, view = (arrays[field.name] for field in fields(cls))
        return cls(noise.item(), spacing.item(), coverage.item(), covered.item(), cover, view)


def covered_share(face: FoundFace) -> float:
    """`Quality.covered`, from the depth map that the network saw, with no need of the mesh."""
    return _shares(face.depth.astype(np.float32), face.cover)[1]


def measure_quality(mesh: Mesh, face: FoundFace) -> Quality:
    """The quality of a `mesh` in mm, on which `face` was found."""
    part, scale = face_part(mesh, face.view), face.view.scale
    noise, spacing, coverage, covered = _measured(part.vertices, part.faces, *fine_view(part), face.cover)
    return Quality(noise / scale, spacing / scale, coverage, covered, face.cover, face.view.matrix)


@compiled
def _measured(
    points: np.ndarray, faces: np.ndarray, depth: np.ndarray, triangles: np.ndarray, cover: np.ndarray
) -> tuple[float, float, float, float]:
    """The four figures of `Quality`, from the fine view of a mesh."""
    # Only what a viewer sees counts, and not the teeth or sockets inside a modelled head.
    shown, smooth = np.empty(depth.size, np.int32), np.empty(depth.size, np.int32)
    shown_count = smooth_count = 0
    for row in range(FINE[0]):
        for column in range(FINE[1]):
            is_shown, is_skin = _seen_at(depth, cover, row, column)
            shown[shown_count] = smooth[smooth_count] = triangles[row, column]
            shown_count, smooth_count = shown_count + is_shown, smooth_count + (is_skin & _SMOOTH[row, column])
    sampled = smooth[:smooth_count] if smooth_count > 300 else shown[:shown_count]
    spacing, used = _spacing(points, faces, sampled[::8]), np.zeros(len(points), np.bool_)
    for face in sampled:
        used[faces[face, 0]] = used[faces[face, 1]] = used[faces[face, 2]] = True
    coverage, covered = _shares(depth, cover)
    return _noise(points, used, max(_PATCH, 4 * spacing)), spacing, coverage, covered


@compiled
def _shares(depth: np.ndarray, cover: np.ndarray) -> tuple[float, float]:
    """Of the face's oval: those that show skin, and something else."""
    shown = skin = 0
    for row in range(FINE[0]):
        for column in range(FINE[1]):
            is_shown, is_skin = _seen_at(depth, cover, row, column)
            shown, skin = shown + is_shown, skin + is_skin
    return skin / _OVAL_PIXELS, (shown - skin) / _OVAL_PIXELS


@compiled(inline="always")
def _seen_at(depth: np.ndarray, cover: np.ndarray, row: int, column: int) -> tuple[bool, bool]:
    """Whether a pixel of the fine view shows a part of the face's oval, and whether that is skin."""
    shown = _OVAL[row, column] & (depth[row, column] > _BACK)
    return shown, shown & (cover[row // 2, column // 2] <= 127)


@compiled
def _spacing(points: np.ndarray, faces: np.ndarray, sampled: np.ndarray) -> float:
    """The median of some triangles' shortest edges, which noise lengthens least."""
    shortest = np.full(len(sampled), np.inf, np.float32)
    for at, face in enumerate(sampled):
        for corner in range(3):
            edge = between(points, faces[face, corner], points, faces[face, corner - 1])
            shortest[at] = min(shortest[at], np.sqrt(squared(edge)))
    return quantile(shortest, 0.5)


@compiled(fastmath=True)
def _noise(points: np.ndarray, used: np.ndarray, side: float) -> float:
    """How far the `used` points typically lie from the quadric that fits their square of the fine view best."""
    sums = np.zeros((16 * 16, 7, 7))  # of the products of 1, x, y, xx, xy, yy and z
    for point in range(len(points)):
        if used[point]:
            x, y = min(max(points[point, 0] / side + 8, 0.0), 15.9), min(max(points[point, 1] / side + 8, 0.0), 15.9)
            square, x, y = np.uint32(16 * int(x) + int(y)), x - int(x) - 0.5, y - int(y) - 0.5
            terms = (1.0, x, y, x * x, x * y, y * y, points[point, 2])
            for row in range(7):
                for column in range(7):
                    sums[square, row, column] += terms[row] * terms[column]
    variances, count = np.empty(len(sums), np.float32), 0
    for products in sums:
        size = products[0, 0]
        if size >= 10:
            for term in range(6):
                products[term, term] += 1e-9
            fit, left = solve_positive(products[:6, :6], products[:6, 6:])[:, 0], products[6, 6]
            for term in range(6):
                left -= fit[term] * products[term, 6]
            variances[count] = max(left, 0) / (size - 6) / (1 + (fit[1] ** 2 + fit[2] ** 2) / side**2)
            count += 1
    # Noise lies along the line of sight, so patches that slope away from it show less: hence not the median.
    return np.sqrt(quantile(variances[:count], 0.7))
