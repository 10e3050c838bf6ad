"""Random scans of random heads, and of things that are not faces."""

import numpy as np
from scipy.ndimage import gaussian_filter

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.thinning import cluster
from facelab.core.geometry.transform import rotation
from facelab.core.simulation.shapes import Rng, any_rotation, bump, drift, joined, lump, noise, sheet
from training.detector import heads
from training.detector.heads import Head, Model

_AXIS = np.array([0, 0, -110.0])  # of the head, which a circling scanner turns about


def face_scan(model: Model, rng: Rng) -> tuple[Mesh, np.ndarray]:
    """A scan, roughly in the face frame, and its landmarks (20, 3). A third are plain laboratory scans."""
    wild = rng.random() < 0.64
    head = heads.sculpted_head(rng) if rng.random() < 0.07 else model.head(rng, wild)
    if not wild:
        return _capture(head.mesh, head, rng, wild), head.marks.copy()
    for change, chance in (
        (heads.vary_shape, 0.8),
        (heads.weather, 0.8),
        (heads.grow_beard, 0.2),
        (heads.grow_hair, 0.6),
    ):
        if rng.random() < chance:
            change(head, rng)
    scan = _capture(joined([head.mesh, *heads.props(head, rng)]), head, rng, wild)
    return _crop(scan, rng), head.marks.copy()


def skull_scan(model: Model, rng: Rng) -> Mesh:
    head = model.head(rng, True)
    heads.vary_shape(head, rng)
    heads.strip_to_skull(head, rng)
    return _capture(head.mesh, head, rng, True)


def faceless_scan(model: Model, rng: Rng) -> Mesh:
    """The back of a head, a heap of lumps, or crumpled cloth."""
    kind = rng.random()
    if kind < 0.4:
        head = model.head(rng, True)
        if rng.random() < 0.7:
            heads.grow_hair(head, rng)
        whole = joined([head.mesh, *heads.props(head, rng)])
        return whole.select(whole.vertices[whole.faces[:, 0], 2] < -rng.uniform(65, 130))[0]
    if kind < 0.8:
        body = lump(rng, (0, 0, 0), rng.uniform(50, 120, 3), rng.choice([0, 3, 8, 14]) * rng.random(), 60)
        limbs = [lump(rng, (0, 0, 0), rng.uniform(8, 55, 3), rng.uniform(0, 4), 14) for _ in range(rng.integers(8))]
        places = body.vertices[rng.integers(len(body.vertices), size=len(limbs))] * rng.uniform(0.7, 1)
        limbs = [
            limb.with_vertices(limb.vertices @ any_rotation(rng) + at) for limb, at in zip(limbs, places, strict=True)
        ]
        if rng.random() < 0.5:  # symmetry alone does not make a face
            limbs += [limb.with_vertices(limb.vertices * heads.MIRROR) for limb in limbs]
        return joined([body, *limbs])
    x, y = np.meshgrid(*[np.linspace(-130, 130, 110)] * 2)
    cloth = sheet(np.dstack([x, y, -(x**2) / rng.uniform(80, 600)]))
    folded = np.abs(cloth.vertices) if rng.random() < 0.2 else cloth.vertices
    waves = sum(rng.uniform(0, 0.07) * size * drift(folded, rng, size) for size in (200, 80, 30))
    return cloth.with_vertices(cloth.vertices + waves)


def _capture(scene: Mesh, head: Head, rng: Rng, wild: bool) -> Mesh:
    """As a range scanner or a circling one sees the scene, or the modelled surface itself."""
    kind = rng.random()
    if wild and kind < 0.15:
        return scene if rng.random() < 0.4 else cluster(scene, _coarseness(rng)).mesh
    spacing = rng.uniform(1.2, 2.4) if wild else rng.choice([1.25, rng.uniform(0.9, 2.2)])
    if kind < (0.5 if wild else 0.12):
        starts, rays, depth = _circling(scene, rng, spacing)
    else:
        starts, rays, depth = _ranging(scene, rng, spacing, wild)
    points = (starts + rays * depth[..., None]).reshape(-1, 3)
    if wild:
        depth = _blurred(depth, points, head, rng, spacing)
        if rng.random() < 0.3:
            depth[_dropouts(np.nan_to_num(points), head, rng).reshape(depth.shape)] = np.nan
    depth += rng.standard_normal(depth.shape) * (min(rng.exponential(0.18), 1.5) if wild else rng.uniform(0.1, 0.6))
    if wild and rng.random() < 0.05:  # terraces, as from a cheap depth camera or a CT
        step = rng.uniform(0.5, 2.5)
        depth = np.round(depth / step) * step
    seen = np.flatnonzero(np.isfinite(depth))
    if not wild or rng.random() < 0.3:
        spikes = rng.choice(seen, rng.integers(30))
        depth.flat[spikes] += rng.choice([-1, 1], len(spikes)) * rng.uniform(2, 12, len(spikes))
        for centre in points[rng.choice(seen, rng.integers(5))]:
            depth.flat[bump(points, centre, (rng.uniform(1, 7 if wild else 4),) * 3) > 0] = np.nan
    scan = sheet(starts + rays * depth[..., None], rng.choice([7, 14, 60, 60]) if wild else 14)
    return cluster(scan, _coarseness(rng)).mesh if wild and rng.random() < 0.25 else scan


def _coarseness(rng: Rng) -> float:
    """Mm between vertices: 4 for a face of 2,000 vertices, 10 for a bust of as many."""
    return min(2.2 + rng.exponential(2.5), 11)


def _ranging(scene: Mesh, rng: Rng, spacing: float, wild: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where parallel rays start, their direction, and how far along each the surface lies."""
    yaw = rng.uniform(-1, 1) * rng.choice([15, 52, 68], p=[0.4, 0.45, 0.15])
    turn = rotation(yaw, rng.normal(0, 15 if wild else 7), rng.normal(0, 6))
    pivot = np.array([0, 0, -70])
    left, bottom = -115 + rng.random(), -rng.uniform(98, 175 if wild else 155)
    shape = (int((125 - bottom) / spacing), int(230 / spacing))
    depth = rasterize((scene.vertices - pivot) @ turn.T, scene.faces, (left, bottom), spacing, shape)[0].astype(float)
    y, x = np.indices(shape) * spacing + np.array([bottom, left])[:, None, None]
    depth[depth < -rng.uniform(40, 110)] = np.nan
    if not wild or rng.random() < 0.4:  # dark hair returns no light
        depth[y > rng.uniform(65, 110) - (x / 22) ** 2 + 5 * np.sin(x / rng.uniform(5, 15))] = np.nan
    return np.dstack([x, y]) @ turn[:2] + pivot, turn[2], depth


def _circling(scene: Mesh, rng: Rng, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x, y, z = (scene.vertices - _AXIS).T
    sweep, bottom = rng.uniform(1.2, 2.6), -rng.uniform(100, 160)
    around = np.arctan2(x, z)
    faces = scene.faces[np.abs(around[scene.faces[:, 0]]) < sweep]
    faces = faces[np.abs(around[faces[:, 1]] - around[faces[:, 2]]) < 1]
    shape = (int((125 - bottom) / spacing), int(180 * sweep / spacing))
    radius = rasterize(np.c_[90 * around, y, np.hypot(x, z)], faces, (-90 * sweep, bottom), spacing, shape)[0]
    angle, height = np.arange(shape[1]) * spacing / 90 - sweep, np.arange(shape[0]) * spacing + bottom
    rays = np.c_[np.sin(angle), 0 * angle, np.cos(angle)]
    return (height[:, None] * (0, 1, 0) + _AXIS)[:, None], rays, radius.astype(float)


def _blurred(depth: np.ndarray, points: np.ndarray, head: Head, rng: Rng, spacing: float) -> np.ndarray:
    """Smoothed all over, as by a scanner's software, and more at the eyes and lips, where stereo does worst."""
    seen = np.isfinite(depth)

    def blur(values: np.ndarray, millimetres: float) -> np.ndarray:
        total, weight = (
            gaussian_filter(image, millimetres / spacing, truncate=2.5)
            for image in (np.where(seen, values, 0), seen * 1.0)
        )
        return np.where(seen, total / (weight + 1e-9), np.nan)

    if rng.random() < 0.6:
        share = sum(bump(points, eye, (20, 11, 30)) for eye in head.eyes)
        share += rng.random() * bump(points, head.mouth, (34, 11, 40))
        depth = depth + np.minimum(1.5 * share, 1).reshape(depth.shape) * (blur(depth, rng.uniform(1.2, 3.5)) - depth)
        if rng.random() < 0.5:
            ripples = noise(np.nan_to_num(points), rng, rng.uniform(6, 16))
            depth += ((rng.uniform(0, 0.7) * share + rng.uniform(0, 0.3)) * ripples).reshape(depth.shape)
    return blur(depth, min(0.6 + rng.exponential(1), 5)) if rng.random() < 0.6 else depth


def _dropouts(points: np.ndarray, head: Head, rng: Rng) -> np.ndarray:
    """Where dark, wet or hairy parts return nothing."""
    regions = [
        [(eye, (13, 6, 30)) for eye in head.eyes],
        [(eye + np.array([0, 17, 10]), (22, 5, 30)) for eye in head.eyes],
        [(head.mouth - (0, 0, 22), (24, 12, 14))],
        [(head.at("subnasale") + np.array([side, 4, 0]), (6, 4, 12)) for side in (-9, 9)],
        [(head.at("chin") - (0, 10, 0), (45, 25, 50))],
        [(head.marks[rng.integers(20)] + rng.normal(0, 6, 3), (rng.uniform(5, 16),) * 3)],
    ]
    lost = sum(
        (bump(points, *part) for region in regions if rng.random() < 0.35 for part in region), np.zeros(len(points))
    )
    return lost * (1 + 0.5 * noise(points, rng, 12)) > rng.uniform(0.25, 0.6)


def _crop(scan: Mesh, rng: Rng) -> Mesh:
    """Now and then cut to an oval, a box or a ball around the nose, or to little more than half the face."""
    kind = rng.random()
    if kind > 0.45:
        return scan
    x, y, z = scan.vertices.T
    if kind < 0.17:
        width, height, middle = rng.uniform([50, 62, -20], [80, 105, 0])
        kept = (x / width) ** 2 + ((y - middle) / height) ** 2 < 1 + rng.uniform(0, 0.1) * noise(scan.vertices, rng, 30)
    elif kind < 0.3:
        kept = (np.abs(x) < rng.uniform(48, 85)) & (y < rng.uniform(42, 90)) & (y > -rng.uniform(55, 110))
    elif kind < 0.39:
        kept = x**2 + y**2 + z**2 < rng.uniform(72, 115) ** 2
    else:
        kept = x * rng.choice([-1, 1]) + rng.normal(0, 0.15) * y < rng.uniform(8, 45)
    kept &= z > -rng.uniform(65, 140)
    return scan.select(kept[scan.faces[:, 0]] & kept[scan.faces[:, 1]] & kept[scan.faces[:, 2]])[0]
