"""The kinds of scanner that people use, each with its own faults, drawn anew for every scan.

A sensor takes a scene and returns its scan, in the scene's coordinates, with which vertices are not skin.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.thinning import cluster
from facelab.core.simulation.heads import Head
from facelab.core.simulation.scanner import Scanner, around_axis, with_defects
from facelab.core.simulation.shapes import Rng, bump, grid_mesh, noise

Surface = tuple[Mesh, np.ndarray]

_PIVOT = np.array([0, 0, -70.0])  # where a fixed scanner aims
_AXIS = np.array([0, 0, -110.0])  # of the head, which a circling scanner turns about


@dataclass(frozen=True, eq=False)
class Scene:
    """A `head` of the average size in the face frame, within the whole `mesh`, some of whose vertices are `not_skin`.

    `turn` (3, 3) takes it to the view of a scanner on +z. A real mm is `millimetre` of its units: more for a child.
    """

    head: Head
    mesh: Mesh
    not_skin: np.ndarray
    turn: np.ndarray
    millimetre: float


@dataclass
class _Samples:
    """A grid of rays about `spacing` apart, each from its start to the surface at `depth`, or NaN."""

    starts: np.ndarray
    rays: np.ndarray
    depth: np.ndarray
    not_skin: np.ndarray
    spacing: float

    def __post_init__(self) -> None:
        self.points = (self.starts + self.rays * np.nan_to_num(self.depth)[..., None]).reshape(-1, 3)

    def near(self, centre: np.ndarray, radii: tuple) -> np.ndarray:
        return bump(self.points, centre, radii).reshape(self.depth.shape)

    def field(self, rng: Rng, wavelength: float) -> np.ndarray:
        return noise(self.points, rng, wavelength).reshape(self.depth.shape)

    def blurred(self, width: float) -> np.ndarray:
        """The depth smoothed by a Gaussian, but not across an outline."""
        seen = np.isfinite(self.depth)
        images = np.where(seen, self.depth, 0), seen.astype("f4")
        total, weight = (gaussian_filter(image, width / self.spacing, truncate=2.5) for image in images)
        change = total / (weight + 1e-9) - self.depth
        return self.depth + change / (1 + (change / 6) ** 2)

    def steepness(self) -> np.ndarray:
        return np.hypot(*np.gradient(self.depth)) / self.spacing

    def lose(self, lost: np.ndarray) -> None:
        self.depth[lost] = np.nan

    def surface(self, longest_edge: float) -> Surface:
        mesh, places = grid_mesh(self.starts + self.rays * self.depth[..., None], longest_edge)
        return mesh, self.not_skin.ravel()[places]


def laser(scene: Scene, rng: Rng) -> Surface:
    """A laboratory's range scanner: one sharp view, with a little noise and some spikes and holes."""
    samples = _from_front(scene, rng, rng.choice([1.25, rng.uniform(0.9, 2.2)]) * scene.millimetre)
    if rng.random() < 0.7:  # dark hair returns no light
        x, y, _ = (samples.points @ scene.turn.T).T.reshape(3, *samples.depth.shape)
        samples.lose(y > rng.uniform(65, 110) - (x / 22) ** 2 + 5 * np.sin(x / rng.uniform(5, 15)))
    _add_defects(samples, rng, rng.uniform(0.1, 0.6) * scene.millimetre)
    return samples.surface(14)


def circling(scene: Scene, rng: Rng) -> Surface:
    """The same from ear to ear."""
    samples = _from_around(scene, rng, rng.uniform(1.2, 2) * scene.millimetre)
    _add_defects(samples, rng, rng.uniform(0.1, 0.5) * scene.millimetre)
    return samples.surface(14)


def structured_light(scene: Scene, rng: Rng) -> Surface:
    """Views merged and smoothed by a scanner's software, which leaves little of the lids and the lips' border."""
    samples = (_from_around if rng.random() < 0.5 else _from_front)(scene, rng, rng.uniform(1.2, 2))
    _soften_eyes_and_lips(samples, scene.head, rng)
    samples.depth = samples.blurred(min(0.7 + rng.exponential(1), 4.5))
    if rng.random() < 0.25:
        _lose_dark_parts(samples, scene.head, rng)
    samples.depth += rng.exponential(0.07) * rng.standard_normal(samples.depth.shape, "f4")
    surface = samples.surface(rng.choice([14, 60, 60]))
    return _coarsened(surface, 2.2 + rng.exponential(1.5)) if rng.random() < 0.25 else surface


def photogrammetry(scene: Scene, rng: Rng) -> Surface:
    """A rig of cameras, or a telephone walked round the head: all sides, a rippled skin, and any size of triangle."""
    samples = _from_around(scene, rng, rng.uniform(1.2, 2))
    if rng.random() < 0.6:
        _soften_eyes_and_lips(samples, scene.head, rng)
    samples.depth = samples.blurred(rng.uniform(0.3, 1.6))
    ripples = rng.exponential(0.2) * samples.field(rng, rng.uniform(7, 25)) * (1 + 3 * samples.not_skin)
    samples.depth += ripples + rng.exponential(0.3) * samples.field(rng, 60)
    surface = samples.surface(60)
    return _coarsened(surface, min(2.2 + rng.exponential(2.5), 11)) if rng.random() < 0.3 else surface


def model(scene: Scene, rng: Rng) -> Surface:
    """No scanner: the modelled surface itself, inside and out, and half the time with far fewer triangles."""
    whole = scene.mesh, scene.not_skin
    return whole if rng.random() < 0.5 else _coarsened(whole, min(2.2 + rng.exponential(2.5), 11))


def stereo(scene: Scene, rng: Rng) -> Surface:
    """A coarse mesh from a stereo pair, open at the eyes and brows, and often without the chin or one side."""
    samples = _from_front(scene, rng, 1.6)
    samples.depth = samples.blurred(rng.uniform(0.6, 2.2))
    samples.depth += rng.uniform(0, 0.5) * samples.field(rng, rng.uniform(8, 25))
    _lose_dark_parts(samples, scene.head, rng, 0.55)
    samples.lose(samples.steepness() > rng.uniform(1.3, 5) + 0.3 * samples.field(rng, 30))
    if rng.random() < 0.6:
        samples.lose(samples.not_skin & (samples.field(rng, 60) < 1))
    if rng.random() < 0.3:
        samples.lose(
            samples.points[:, 1].reshape(samples.depth.shape) < -rng.uniform(42, 85) + 4 * samples.field(rng, 50)
        )
    spacing = rng.uniform(2.8, 5.5)
    if rng.random() < 0.6:
        return _coarsened(samples.surface(12), spacing)
    every = (slice(None, None, round(spacing / samples.spacing)),) * 2
    rays = np.broadcast_to(samples.rays, samples.starts.shape)[every]
    return _Samples(samples.starts[every], rays, samples.depth[every], samples.not_skin[every], spacing).surface(20)


def depth_camera(scene: Scene, rng: Rng) -> Surface:
    """One frame of a consumer sensor, 0.4 to 1.4 m away: coarse, noisy, stepped, ragged, and often with a wall."""
    remoteness = rng.random()
    distance, spacing = (400 + 1000 * remoteness) * scene.millimetre, 0.9 + 2.2 * remoteness * rng.uniform(0.6, 1.1)
    spacing = min(max(spacing, 1.2) * scene.millimetre, 3.3)
    level = min((0.5 + 1.7 * remoteness) * rng.uniform(0.6, 1.3) * scene.millimetre, 2.4)
    reach = min(rng.uniform(120, 330), 110 * spacing)
    samples = _through_lens(scene, rng, spacing, distance, reach)
    shape = samples.depth.shape
    if rng.random() < 0.6:  # block matching smooths the surface, and makes near things fatter
        samples.depth = samples.blurred(rng.uniform(0.4, 1.4) * spacing)
        if rng.random() < 0.3:
            samples.depth += rng.uniform(0, 0.5) * np.nan_to_num(maximum_filter(samples.depth, 3) - samples.depth).clip(
                0, 6
            )
    if rng.random() < 0.5:  # each pixel reports a place a little beside its own
        jitter = rng.uniform(0.2, 0.8) * rng.standard_normal((2, *shape), "f4")
        rows, columns = np.rint(np.indices(shape) + jitter).astype(int)
        samples.depth = samples.depth[rows.clip(0, shape[0] - 1), columns.clip(0, shape[1] - 1)]
    steepness = np.nan_to_num(samples.steepness(), nan=20)
    blotches = gaussian_filter(rng.standard_normal(shape, "f4"), rng.uniform(0.5, 2))
    share = rng.uniform(0, 0.9)
    errors = share * blotches / blotches.std() + np.sqrt(1 - share**2) * rng.standard_normal(shape, "f4")
    errors *= 1 + rng.uniform(0, 0.3) * steepness.clip(0, 4) + rng.uniform(0, 0.8) * samples.not_skin
    samples.depth += level * errors + rng.exponential(0.3) * samples.field(rng, 70)
    if rng.random() < 0.4:  # pixels on an outline fly between near and far
        flying = (steepness > 3) & (rng.random(shape) < rng.uniform(0.1, 0.7))
        samples.depth -= flying * rng.exponential(rng.uniform(3, 20), shape)
    if rng.random() < 0.7:
        samples.lose(steepness * (1 + 0.3 * blotches / blotches.std()) > rng.uniform(2, 9))
    if rng.random() < 0.35:
        samples.lose(samples.not_skin & (samples.field(rng, rng.uniform(20, 80)) > rng.uniform(-0.5, 1.5)))
    if rng.random() < 0.2:
        _lose_dark_parts(samples, scene.head, rng, 0.2)
    if rng.random() < 0.4:
        samples.lose((rng.random(shape) < rng.uniform(0, 0.04)) | (samples.field(rng, 25) > rng.uniform(1.8, 3)))
    if rng.random() < 0.75:
        step = max(1, rng.uniform(0.5, 2.6) * level)
        samples.depth = step * np.round(samples.depth / step)
    return samples.surface(rng.choice([5 * spacing + 3 * level, 25, 60]))


def stripes(scene: Scene, rng: Rng) -> Surface:
    """A line of light swept over the face: fine along each line, coarse across, and the head sways between lines."""
    samples = _from_front(scene, rng, 1.0)
    samples.depth = samples.blurred(rng.uniform(0.5, 1.5))
    sway = gaussian_filter(rng.normal(size=len(samples.depth)), 12) * rng.uniform(0, 6)
    samples.depth += (sway + rng.normal(0, rng.uniform(0.1, 0.9), len(sway)))[:, None]
    samples.depth += rng.uniform(0.1, 0.7) * rng.standard_normal(samples.depth.shape)
    _lose_dark_parts(samples, scene.head, rng, 0.2)
    lines = slice(None, None, rng.integers(2, 6))
    return _Samples(samples.starts[lines], samples.rays, samples.depth[lines], samples.not_skin[lines], 1).surface(20)


SENSORS: dict[str, Callable[[Scene, Rng], Surface]] = {
    "laser": laser,
    "circling": circling,
    "structured-light": structured_light,
    "photogrammetry": photogrammetry,
    "model": model,
    "stereo": stereo,
    "depth-camera": depth_camera,
    "stripes": stripes,
}


def _from_front(scene: Scene, rng: Rng, spacing: float) -> _Samples:
    """Parallel rays, over the face and down to somewhere on the neck."""
    left, bottom = -115 + rng.random(), -rng.uniform(98, 165)
    shape = (int((125 - bottom) / spacing), int(230 / spacing))
    points = (scene.mesh.vertices - _PIVOT) @ scene.turn.T
    depth, seen = rasterize(points, scene.mesh.faces, (left, bottom), spacing, shape)
    depth[depth < -rng.uniform(40, 110)] = np.nan
    y, x = np.indices(shape) * spacing + np.array([bottom, left])[:, None, None]
    starts = np.dstack([x, y]) @ scene.turn[:2] + _PIVOT
    return _Samples(starts, scene.turn[2], depth, scene.not_skin[scene.mesh.faces[seen, 0]], spacing)


def _from_around(scene: Scene, rng: Rng, spacing: float) -> _Samples:
    """Level rays toward the head's axis."""
    sweep, bottom = rng.uniform(1.2, 2.3), -rng.uniform(100, 160)
    starts, rays, radii, seen = around_axis(scene.mesh, _AXIS, sweep, (bottom, 125), spacing)
    return _Samples(starts, rays, radii, scene.not_skin[seen], spacing)


def _through_lens(scene: Scene, rng: Rng, spacing: float, distance: float, reach: float) -> _Samples:
    """Rays of a pinhole camera, whose picture takes in `reach` to each side of the face and below it."""
    points = (scene.mesh.vertices - _PIVOT) @ scene.turn.T
    points[:, :2] *= distance / np.maximum(distance - points[:, 2:], 50)
    left, bottom = -reach + rng.random(), -1.15 * reach
    shape = (int((min(reach, 180) - bottom) / spacing), int(2 * reach / spacing))
    depth, seen = rasterize(points, scene.mesh.faces, (left, bottom), spacing, shape)
    y, x = np.indices(shape) * spacing + np.array([bottom, left])[:, None, None]
    if rng.random() < 0.3:
        wall = -rng.uniform(170, 600) + rng.normal(0, 0.15) * x + rng.normal(0, 0.05) * y
        depth = np.fmax(depth, wall).astype("f4")
    else:
        depth[depth < -rng.uniform(50, 300)] = np.nan
    starts = np.dstack([x, y]) @ scene.turn[:2] + _PIVOT
    rays = np.dstack([-x / distance, -y / distance, np.ones(shape)]) @ scene.turn
    return _Samples(starts, rays, depth, scene.not_skin[scene.mesh.faces[seen, 0]] | (seen < 0), spacing)


def _add_defects(samples: _Samples, rng: Rng, level: float) -> None:
    samples.depth = with_defects(samples.depth, Scanner(samples.spacing, level, *rng.integers([30, 5])), rng)


def _soften_eyes_and_lips(samples: _Samples, head: Head, rng: Rng) -> None:
    share = sum(samples.near(eye, (20, 11, 30)) for eye in head.eyes)
    share += rng.random() * samples.near(head.mouth, (34, 11, 40))
    samples.depth += np.minimum(1.5 * share, 1) * (samples.blurred(rng.uniform(1.2, 3.5)) - samples.depth)
    if rng.random() < 0.5:
        samples.depth += (rng.uniform(0, 0.7) * share + rng.uniform(0, 0.2)) * samples.field(rng, rng.uniform(6, 16))


def _lose_dark_parts(samples: _Samples, head: Head, rng: Rng, chance: float = 0.35) -> None:
    """Opens holes where dark, wet or hairy parts return nothing, each with some `chance`."""
    eye_size = rng.uniform(1, 1.6)
    regions: list[list[tuple[np.ndarray, tuple]]] = [
        [(eye, (13 * eye_size, 6 * eye_size, 30)) for eye in head.eyes],
        [(eye + np.array([0, 17, 10]), (22, 5, 30)) for eye in head.eyes],
        [(head.mouth - (0, 0, 22), (24, 12, 14))],
        [(head.at("subnasale") + np.array([side, 4, 0]), (6, 4, 12)) for side in (-9, 9)],
        [(head.at("chin") - (0, 10, 0), (45, 25, 50))][: rng.integers(2)],
        [(rng.choice(head.landmarks[:10]) + rng.normal(0, 6, 3), (rng.uniform(5, 16),) * 3)],
    ]
    lost = np.sum([samples.near(*part) for region in regions if rng.random() < chance for part in region], 0)
    samples.lose(lost * (1 + 0.5 * samples.field(rng, 12)) > rng.uniform(0.25, 0.6))


def _coarsened(surface: Surface, spacing: float) -> Surface:
    mesh, not_skin = surface
    thinned = cluster(mesh, spacing)
    return thinned.mesh, np.bincount(thinned.merged, not_skin) > np.bincount(thinned.merged) / 2
