"""The volume between two aligned scans, without what noise alone would give.

Rays go from the reference's template along its normals to both scans. Noise makes as much volume on each side of the
skin, so only patches that rise clearly above it count; but those count whole, down to their gentle rims.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.deviation import Deviation
from facelab.core.geometry.mesh import area_vectors, triangle_areas
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.geometry.vectors import normalised
from facelab.core.shape.fields import FACE, built_in_regions, patches_of, smoothed, template_areas, widened
from facelab.core.shape.swellings import HIGHEST, swellings
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import face_template

Heights = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""For (r, 3) points and directions: what `SurfaceDistance.along` gives of a scan, as (3, r)."""

# Tuned on the three real scans of benchmarks.shape and on simulated ones, with up to 0.5 mm of noise.
_WIDTH = 3.0  # mm of the Gaussian under which a change is judged
_CLEAR, _LEAST_CLEAR = 4.5, 0.3  # standard errors and mm that a change must reach
_RIM, _LEAST_RIM = 2.0, 0.1  # and down to which it is followed
_LEAST_AREA = 40.0  # mm² that must be clear
_LEAST_NOISE = 0.003  # mm
_REGION_SCALE = 0.4  # mm of the robust loss in the region aligned on, as in `superimposition`
_TIGHTEST = 0.05  # mm within which skin is unchanged, however clean the scans
_MOST_SMOOTH_ERROR = 0.25  # mm; about what repeated scans of a still face differ by
_MOST_AWAY = 4.5  # standard errors by which the rest of the face may move that alignment; 99.8% of six unknowns
_REGION_WEIGHT = 3.0  # of a share of that region that is left unchanged, against the same share of the face
_MOST_PASSES, _SMALL_STEP = 3, 0.3  # after a step of more mm, the scans are measured again
_RAYS = np.array([[4, 1, 1], [1, 4, 1], [1, 1, 4]]) / 6  # the places in each triangle


@dataclass(frozen=True, slots=True)
class RegionChange:
    """Volumes in mm³, areas in mm² and `distances` in mm. `area` is of the skin that both scans show."""

    gained: float
    lost: float
    area: float
    area_gained: float
    area_lost: float
    distances: Deviation | None


@dataclass(frozen=True, eq=False)
class SurfaceChange:
    """At each vertex of the template: its share of the `areas` and `volumes`, and the `distances` between the scans.

    The last two are NaN where either scan lacks the skin. `signs` are 1 in a gain, -1 in a loss, and 0 where the
    change is within noise. `detectable` is the mm that a change typically must reach to count. `swollen` marks
    what one of the scans alone would not pass for skin, and is measured as a swelling.
    """

    areas: np.ndarray
    volumes: np.ndarray
    distances: np.ndarray
    signs: np.ndarray
    detectable: float
    swollen: np.ndarray

    def over(self, region: np.ndarray) -> RegionChange:
        """The sums over an (n,) mask."""
        known = region & np.isfinite(self.volumes)
        gain, loss = known & (self.signs > 0), known & (self.signs < 0)
        volumes = max(0.0, self.volumes[gain].sum()), max(0.0, -self.volumes[loss].sum())
        gained, lost, area, area_gained, area_lost = map(
            float, (*volumes, *(self.areas[part].sum() for part in (known, gain, loss)))
        )
        return RegionChange(
            gained, lost, area, area_gained, area_lost, Deviation.of(self.distances, self.areas * region)
        )


class Columns:
    """Rays through the skin of the reference, which `fit` lies on: three to a triangle, along smoothed normals.

    Only the `skin` (n,) that both scans show is measured, less that `beside_covers` (n,); and swellings that join it.
    """

    def __init__(self, fit: TemplateFit, to_reference: Heights, skin: np.ndarray, beside_covers: np.ndarray) -> None:
        averaging, self._faces = face_template().averaging, fit.mesh.faces
        self._base = _relaxed(fit.vertices)
        self._normals = normalised(averaging @ (averaging @ fit.mesh.with_vertices(self._base).vertex_normals))
        starts = (_RAYS @ self._base[self._faces]).reshape(-1, 3)
        self._directions = normalised((_RAYS @ self._normals[self._faces]).reshape(-1, 3))
        heights, _, cells = to_reference(starts, self._directions)
        self._cells = _at_vertices(cells, self._faces)
        self._skin, shown = skin, skin & ~beside_covers
        self._shown = shown & (averaging @ shown > 0.5)  # the edge of a hand may lie on a neighbour's triangles
        heights[np.abs(heights) > np.where(self._shown, 3, HIGHEST)[self._faces.ravel()]] = np.nan
        self._starts = starts + heights[:, None] * self._directions
        self._floor = np.nan_to_num(_at_vertices(heights, self._faces))
        self._areas = self._sections(self._floor).clip(0)
        self._centre = self._base.mean(0)
        self._motions = np.hstack([np.cross(self._base - self._centre, self._normals), self._normals])

    def change(self, to_other: Heights, aligned_on: np.ndarray) -> tuple[SurfaceChange, Transform]:
        """The change to the other scan, which was aligned on the (n,) mask; and a last small motion of that scan.

        Noise leaves an alignment open by a little, which far from its region would pass for a large volume. So of the
        alignments that the region cannot tell apart, the one is taken that leaves the most skin unchanged.
        """
        correction = Transform()
        for _ in range(_MOST_PASSES):
            back = correction.inverse()
            thickness, distances, cells = (
                _at_vertices(each, self._faces)
                for each in to_other(back(self._starts), self._directions @ back.rotation.T)
            )
            of_skin, cells = np.where(self._shown, [thickness, (cells + self._cells) / 2], np.nan)
            step, errors = self._settle(smoothed(of_skin, _WIDTH), cells, aligned_on)
            turn = rotation(*np.degrees(step[[1, 0, 2]]))
            correction = Transform(turn, self._centre + step[3:] - turn @ self._centre) @ correction
            thickness, distances = thickness + (moves := self._motions @ step), distances + moves
            if np.abs(moves).max() < _SMALL_STEP:
                break
        swollen = swellings(thickness, errors, self._shown, self._skin)
        thickness, distances = np.where(self._shown | swollen, [thickness, distances], np.nan)
        thickness = np.where(np.isnan(thickness), smoothed(thickness, _WIDTH, 0.6), thickness)  # bridges pinholes
        rise, areas = np.nan_to_num(smoothed(thickness, _WIDTH, 0)), self._areas
        across = (
            areas + 4 * self._sections(self._floor + rise / 2) + self._sections(self._floor + rise)
        ) / 6  # Simpson
        change, clear = smoothed(thickness, _WIDTH), np.maximum(_CLEAR * errors, _LEAST_CLEAR)
        # A rise only along the edge of what is shown is the foot of whatever hides the rest.
        inner, rim = np.isfinite(smoothed(thickness, _WIDTH, 0.9)), np.maximum(_RIM * errors, _LEAST_RIM)
        gain, loss = (_patches(sign * change, clear, rim, areas * inner) for sign in (1, -1))
        signs = np.where(gain & loss, np.sign(np.nan_to_num(change)), gain.astype(int) - loss)
        detectable = float(np.median(clear[built_in_regions()[FACE]]))
        return SurfaceChange(areas, thickness * across.clip(0), distances, signs, detectable, swollen), correction

    def _sections(self, heights: np.ndarray) -> np.ndarray:
        """(n,) the area across each vertex's column at those heights; columns widen over a convex surface."""
        across = area_vectors(self._base + heights[:, None] * self._normals, self._faces)
        thirds = np.einsum("mk,mck->mc", across, self._normals[self._faces]) / 3
        return np.bincount(self._faces.ravel(), thirds.ravel(), len(self._base))

    def _settle(self, change: np.ndarray, cells: np.ndarray, aligned_on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (6,) small turn and shift of the other scan, and the (n,) standard errors of the change after it."""
        known = np.isfinite(change) & built_in_regions()[FACE]
        noise, spread = _noise(change, cells, known)
        motions, change = self._motions, np.nan_to_num(change)
        counts = self._areas * known / (4 * np.pi * spread)  # of independent values
        if counts[aligned_on].sum() < 2:
            return np.zeros(6), noise

        def fitting(step: np.ndarray, scales: np.ndarray) -> np.ndarray:
            return 1 / (1 + ((change + motions @ step) / scales) ** 2) ** 2

        def solve(step: np.ndarray, counts: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            weights = counts / noise**2 * fitting(step, scales)
            information = (motions.T * weights) @ motions + 1e-6 * np.eye(6)
            return step - np.linalg.solve(information, motions.T @ (weights * (change + motions @ step))), information

        def errors(information: np.ndarray) -> np.ndarray:
            return np.sqrt(noise**2 + np.einsum("ni,ni->n", motions @ np.linalg.inv(information), motions))

        own, free, region, tight = np.zeros(6), np.zeros(6), counts * aligned_on, np.maximum(3 * noise, _TIGHTEST)
        for _ in range(6):
            own, held = solve(own, region, np.maximum(4 * noise, _REGION_SCALE))
        # A change that reaches into the region tilts its fit. The whole face's then suits about as much of the region.
        for scale in np.geomspace(2, _TIGHTEST, 12):
            free = solve(free, counts, np.maximum(tight, scale))[0]
        better = fitting(free, tight) - fitting(own, tight)
        if _REGION_WEIGHT * np.average(better, weights=region) + max(np.average(better, weights=counts), 0) > 0:
            own = free
        step, open_by = own, errors(held)
        for round_, share in enumerate(np.r_[np.linspace(1, 0, 8), np.zeros(8)]):
            if round_ == 12:  # by now it is plain what has changed; its gentle rim must not pull either
                changed = np.abs(change + motions @ step) > np.maximum(_CLEAR * noise, _LEAST_CLEAR)
                counts = counts * (aligned_on | ~widened(widened(changed & known, _WIDTH), _WIDTH))
            step, information = solve(step, counts, 3 * (noise + share * (open_by - noise)))
            step = own + (step - own) * min(1, _MOST_AWAY / np.sqrt((step - own) @ held @ (step - own) + 1e-12))
        # Scanners also err smoothly, which only skin that is known to be unchanged can show.
        left = np.abs(change + motions @ step)[aligned_on & known]
        smooth_error = min(np.quantile(left, 0.25) / 0.32, _MOST_SMOOTH_ERROR)
        return step, np.maximum(np.minimum(errors(information), open_by), smooth_error)


def _noise(change: np.ndarray, cells: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n,) standard errors of a smoothed change, and the squared widths in mm² over which they hang together.

    Their level is told by what a second smoothing takes away: a real change loses little by that, as it is smooth or
    else small in area. They are larger where the scans' triangles, of (n,) `cells` mm², are.
    """
    cells = np.nan_to_num(smoothed(cells, _WIDTH, 0), nan=1.0)
    spread = _WIDTH**2 + cells / np.pi
    # The variance that white noise keeps under the difference of the two Gaussians, but for a factor.
    expected = cells * (1 / spread - 2 / (spread + _WIDTH**2 / 2) + 1 / (spread + _WIDTH**2))
    rough = np.abs(change - smoothed(change, _WIDTH)) / np.sqrt(expected)
    level = 0.0
    if (known := known & np.isfinite(rough)).any():
        level = 1.48 * np.quantile(rough[known], 0.5, weights=template_areas()[known], method="inverted_cdf")
    # Never below the usual: where triangles are small, the rays are too few to make use of that.
    noise = level * np.sqrt(np.maximum(cells / spread, np.median(cells / spread)))
    return np.maximum(noise, _LEAST_NOISE), spread


def _patches(change: np.ndarray, clear: np.ndarray, rim: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """(n,) the connected patches above `rim` of which enough is above `clear`, and a border round them."""
    patches = patches_of(raised := change > rim)
    counted = np.bincount(patches, areas * (change > clear)) >= _LEAST_AREA
    return widened(raised & counted[patches], _WIDTH)


def _at_vertices(values: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(n,) means of the (3m,) rays nearest each vertex, by area; NaN unless most have a value."""
    known, areas = np.isfinite(values), triangle_areas(face_template().mean, faces).repeat(3)
    sums, shares, whole = (np.bincount(faces.ravel(), areas * each) for each in (np.nan_to_num(values), known, 1))
    return sums / np.where(shares > whole / 2, shares, np.nan)


def _relaxed(vertices: np.ndarray) -> np.ndarray:
    """Without the scan's noise, which would add area."""
    for _ in range(2):
        vertices = (vertices + face_template().averaging @ vertices) / 2
    return vertices
