"""How good a scan of a face is: its noise, its resolution, how much of the face it shows, and what is in the way."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.detection.face import FoundFace
from facelab.core.detection.views import FINE, FINE_ORIGIN, FINE_SPACING, face_part, fine_view, pixel_values
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform

# Where a scan is called poor. Laser and structured-light scans measure 0.05 to 0.3 mm of noise, depth cameras 0.7 to 2.
NOISY_MM, COVERED_SHARE, PARTIAL_SHARE = 0.6, 0.05, 0.8

_Y, _X = np.indices(FINE) * FINE_SPACING + np.array(FINE_ORIGIN)[::-1, None, None]
_OVAL = (_X / 54) ** 2 + ((_Y + 8) / 66) ** 2 < 1  # from above the brows to the chin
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


def measure_quality(mesh: Mesh, face: FoundFace) -> Quality:
    """The quality of a `mesh` in mm, on which `face` was found."""
    part = face_part(mesh, face.view)[0]
    depth, triangles = fine_view(part, Transform())
    shown = (depth > _BACK) & _OVAL
    covered = shown & (face.cover.repeat(2, 0).repeat(2, 1) > 127)
    skin = shown & ~covered
    # Only what a viewer sees counts, and not the teeth or sockets inside a modelled head.
    sampled = part.faces[triangles[skin & _SMOOTH if (skin & _SMOOTH).sum() > 300 else shown]]
    corners = part.vertices[sampled[::8]]
    # The shortest edge is the one that noise lengthens least.
    shortest = np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).min(1)
    spacing = float(np.median(shortest)) if len(shortest) else 0.0
    return Quality(
        noise_mm=_noise(part.vertices[np.bincount(sampled.ravel(), minlength=len(part.vertices)) > 0], spacing)
        / face.view.scale,
        spacing_mm=spacing / face.view.scale,
        coverage=float(skin[_OVAL].mean()),
        covered=float(covered[_OVAL].mean()),
        cover=face.cover,
        view=face.view.matrix,
    )


def _noise(points: np.ndarray, spacing: float) -> float:
    """How far (n, 3) points typically lie from the quadric that fits their small patch best."""
    side = max(_PATCH, 4 * spacing)
    sums = _patch_sums(points, side)
    sums = sums[sums[:, 0, 0] >= 10]
    if not len(sums):
        return 0.0
    fits = np.linalg.solve(sums[:, :6, :6] + 1e-9 * np.eye(6), sums[:, :6, 6:])[..., 0]
    variances = np.maximum(sums[:, 6, 6] - (fits * sums[:, :6, 6]).sum(1), 0) / (sums[:, 0, 0] - 6)
    slopes = (fits[:, 1] ** 2 + fits[:, 2] ** 2) / side**2
    # Noise lies along the line of sight, so patches that slope away from it show less: hence not the median.
    return float(np.sqrt(np.quantile(variances / (1 + slopes), 0.7)))


@compiled
def _patch_sums(points: np.ndarray, side: float) -> np.ndarray:
    """(patches, 7, 7): in each square of the fine view, the sums of products of 1, x, y, xx, xy, yy and z."""
    sums = np.zeros((16 * 16, 7, 7))
    for point in range(len(points)):
        x, y = min(max(points[point, 0] / side + 8, 0.0), 15.9), min(max(points[point, 1] / side + 8, 0.0), 15.9)
        patch, x, y = 16 * int(x) + int(y), x - int(x) - 0.5, y - int(y) - 0.5
        terms = (1.0, x, y, x * x, x * y, y * y, points[point, 2])
        for row in range(7):
            for column in range(7):
                sums[patch, row, column] += terms[row] * terms[column]
    return sums
