"""What is marked on the mean face: its regions, the order of its samples, and smooth functions over it."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.template.topology import adjacency

_SMOOTH = 48
_SMOOTH_SIZE = 1.0  # mm in each coordinate, by all smooth functions together


def regions(mean: np.ndarray, eyeballs: np.ndarray) -> dict[str, np.ndarray]:
    """Masks of the vertices. The first seven share the template out between them; `face` is its middle."""
    x, y, z = np.abs(mean[:, 0]), mean[:, 1], mean[:, 2]
    shapes = {
        "eyes": (np.hypot((x - 32) / 21, (y - 31) / 14.5) < 1) & (z > -65),
        "nose": (y > -16.5)
        & (y < 41)
        & (x < np.interp(y, [-17, -10, 0, 12, 28, 41], [12, 21, 21, 15, 11, 10]))
        & (z > -40),
        "lips": (np.hypot(x / 31, (y + 36) / 20) < 1) & (z > -45),
        "forehead": (y > 40) & (z > -75),
        "chin": (y < -45) & (y > -87) & (x < 30) & (z > -48),
        "cheeks": (y <= 40) & (y > -62 - 0.45 * (z + 90)) & (y > -80) & (z > -90) & (x > 10),
        "margin": np.ones(len(mean), bool),
    }
    first = np.argmax(list(shapes.values()), 0)
    masks = {name: first == index for index, name in enumerate(shapes)}
    middle = ~masks["margin"] & (np.hypot(x / 62, (y + 5) / 76) < 1)
    return masks | {"face": middle, "eyeballs": np.isin(np.arange(len(mean)), eyeballs)}


def sample_order(mean: Mesh, eyeballs: np.ndarray) -> np.ndarray:
    """The vertices that scanners see well, each as far from those before it as can be, by the local edge length."""
    rays = np.random.default_rng(0).normal(size=(60, 3)) * 0.6 + mean.vertex_normals[:, None]
    starts = (mean.vertices + 0.05 * mean.vertex_normals).repeat(60, 0)
    sky = (SurfaceLocator(mean).cast(starts, rays.reshape(-1, 3)).faces < 0).reshape(-1, 60).mean(1)
    pool = np.setdiff1d(np.flatnonzero(sky > 0.55), eyeballs)
    starts, ends = adjacency(mean.faces, len(sky)).nonzero()
    lengths = np.linalg.norm(mean.vertices[starts] - mean.vertices[ends], axis=1)
    points, spacing = mean.vertices[pool], (np.bincount(starts, lengths) / np.bincount(starts))[pool]
    order, distances = [], np.full(len(pool), 1e3)
    for _ in pool:
        order.append((distances / spacing).argmax())
        distances = np.minimum(distances, np.linalg.norm(points - points[order[-1]], axis=1))
    return pool[order]


def smooth_functions(faces: np.ndarray, count: int) -> np.ndarray:
    """(s, n): the mesh's lowest harmonics, the finer the weaker. They part at the lips, and are finer where it is."""
    links = adjacency(faces, count)
    values, vectors = eigsh(sparse.diags_array(links.sum(1)) - links, _SMOOTH + 1, sigma=-1e-3, v0=np.cos(range(count)))
    functions = vectors.T[1:] / np.sqrt(values[1:, None] + values[_SMOOTH // 2])
    return functions * _SMOOTH_SIZE / np.sqrt((functions**2).sum(0).mean())
