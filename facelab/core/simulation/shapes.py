"""Random fields and simple surfaces that heads, props and scans are made from."""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh

Rng = np.random.Generator

MIRROR = np.array([-1, 1, 1])


def any_rotation(rng: Rng) -> np.ndarray:
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


def noise(points: np.ndarray, rng: Rng, wavelength: float) -> np.ndarray:
    """(n,) a smooth random field of about unit variance."""
    return _look_up(_noise_table(), points @ (any_rotation(rng) * 8 / wavelength) + rng.uniform(64_000, 64_064, 3))


def drift(points: np.ndarray, rng: Rng, wavelength: float) -> np.ndarray:
    """(n, 3) a field of vectors."""
    return np.column_stack([noise(points, rng, wavelength) for _ in range(3)])


def smooth_field(points: np.ndarray, rng: Rng, wavelength: float) -> np.ndarray:
    """(n, 3) as `drift`, but a sum of a few waves, so that it has no fine detail at all."""
    waves = rng.normal(size=(3, 12)) * 2 * np.pi / wavelength / np.sqrt(3)
    phases = (points @ waves + rng.uniform(0, 2 * np.pi, 12)).astype(np.float32)
    return np.cos(phases) @ rng.normal(size=(12, 3)) / np.sqrt(6)


def bump(points: np.ndarray, centre: np.ndarray | tuple, radii: tuple) -> np.ndarray:
    """(n,) 1 at the centre, about a third at the radii and 0 at twice those."""
    return _bump(points, np.asarray(centre, float), 1 / np.asarray(radii, float))


def joined(meshes: list[Mesh]) -> Mesh:
    firsts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    faces = [mesh.faces + first for mesh, first in zip(meshes, firsts, strict=True)]
    return Mesh(np.vstack([mesh.vertices for mesh in meshes]), np.vstack(faces))


def sheet(grid: np.ndarray, longest_edge: float = np.inf) -> Mesh:
    """The surface through a grid of points (rows, columns, 3), open where they are NaN or far apart."""
    return grid_mesh(grid, longest_edge)[0]


def grid_mesh(grid: np.ndarray, longest_edge: float) -> tuple[Mesh, np.ndarray]:
    """As `sheet`, with the place of each vertex in the flattened grid."""
    points = np.ascontiguousarray(grid.reshape(-1, 3))
    faces = _grid_faces(points, grid.shape[1], longest_edge**2)
    return Mesh(points, faces).select(np.arange(len(faces)))


def rod(start: np.ndarray, end: np.ndarray, radius: float) -> Mesh:
    """A cylinder with round ends."""
    length = float(np.linalg.norm(end - start))
    ball = _ball(6)
    points = radius * ball.vertices + np.outer(ball.vertices[:, 1] > 0, (0, length, 0))
    return ball.with_vertices(Rotation.align_vectors([end - start], [(0, 1, 0)])[0].apply(points) + start)


def lump(rng: Rng, centre: np.ndarray | tuple, radii: np.ndarray | tuple, roughness: float, steps: int = 24) -> Mesh:
    """An ellipsoid with dents about `roughness` mm deep."""
    ball = _ball(steps)
    points = ball.vertices * radii
    wavelength = rng.uniform(40, 160)
    dents = noise(points, rng, wavelength) + rng.uniform(0, 0.4) * noise(points, rng, wavelength / 3)
    return ball.with_vertices(points + ball.vertices * roughness * dents[:, None] + centre)


@cache
def _ball(steps: int) -> Mesh:
    down, around = np.meshgrid(np.linspace(0, np.pi, steps), np.linspace(0, 2 * np.pi, 2 * steps))
    return sheet(np.dstack([np.sin(down) * np.sin(around), np.cos(down), np.sin(down) * np.cos(around)]))


@cache
def _noise_table() -> np.ndarray:
    table = gaussian_filter(np.random.default_rng(0).normal(size=(64, 64, 64)), 1.5, mode="wrap").astype("f4")
    return table / table.std()


@compiled
def _look_up(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    values = np.zeros(len(places))
    for n in range(len(places)):
        i, j, k = int(places[n, 0]), int(places[n, 1]), int(places[n, 2])
        x, y, z = places[n, 0] - i, places[n, 1] - j, places[n, 2] - k
        for a in range(2):
            for b in range(2):
                line = table[(i + a) & 63, (j + b) & 63, k & 63] * (1 - z)
                line += table[(i + a) & 63, (j + b) & 63, (k + 1) & 63] * z
                values[n] += line * (x if a else 1 - x) * (y if b else 1 - y)
    return values


@compiled
def _bump(points: np.ndarray, centre: np.ndarray, inverse_radii: np.ndarray) -> np.ndarray:
    values = np.empty(len(points))
    for n in range(len(points)):
        squared = 0.0
        for axis in range(3):
            squared += ((points[n, axis] - centre[axis]) * inverse_radii[axis]) ** 2
        values[n] = (1 - squared / 4) ** 4 if squared < 4 else 0.0
    return values


@compiled
def _grid_faces(points: np.ndarray, columns: int, longest_squared: float) -> np.ndarray:
    faces, count = np.empty((2 * len(points), 3), np.int32), 0
    for a in range(len(points) - columns - 1):
        if a % columns == columns - 1:
            continue
        for b, c in ((a + 1, a + columns + 1), (a + columns + 1, a + columns)):
            ab = ac = bc = 0.0
            for axis in range(3):
                ab += (points[a, axis] - points[b, axis]) ** 2
                ac += (points[a, axis] - points[c, axis]) ** 2
                bc += (points[b, axis] - points[c, axis]) ** 2
            if ab < longest_squared and ac < longest_squared and bc < longest_squared:
                faces[count, 0], faces[count, 1], faces[count, 2] = a, b, c
                count += 1
    return faces[:count]
