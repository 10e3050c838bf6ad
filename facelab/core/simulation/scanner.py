"""A simulated range scanner: one view of a mesh, with the noise, spikes and holes of a real one."""

from dataclasses import dataclass

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.depth import DepthMap, Grid
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform, rotation

_NECK = np.array([0, -20, -100])  # what a head turns about, in the face frame
_STEEPEST = 9  # the largest step in depth that is joined up, in sample spacings


@dataclass(frozen=True, slots=True)
class Scanner:
    """`spacing` between samples and the standard deviation `noise` of their depth are in mm."""

    spacing: float = 1.25
    noise: float = 0.2
    spikes: int = 6
    holes: int = 2


def head_pose(yaw: float, pitch: float = 0.0, roll: float = 0.0) -> Transform:
    """Turns a head that lies in the face frame about its neck, by degrees."""
    turn = rotation(yaw, pitch, roll)
    return Transform(turn, _NECK - turn @ _NECK)


def range_scan(
    mesh: Mesh,
    appearance: Appearance | None = None,
    *,
    pose: Transform | None = None,
    scanner: Scanner | None = None,
    seed: int = 0,
) -> tuple[Mesh, Appearance]:
    """What a scanner on +z records of `mesh` (mm) once `pose` has moved it, with its vertex colours if it has any."""
    scanner, rng = scanner or Scanner(), np.random.default_rng(seed)
    points = pose(mesh.vertices) if pose else mesh.vertices
    corner = points[:, :2].min(0) - scanner.spacing * rng.random(2)
    columns, rows = (np.ceil((points[:, :2].max(0) - corner) / scanner.spacing).astype(int) + 1).tolist()
    grid = Grid(corner[0], corner[1], scanner.spacing, rows, columns)
    depth, seen = rasterize(points, mesh.faces, tuple(corner), scanner.spacing, (rows, columns))
    if not (seen >= 0).any():
        raise FaceLabError("The scanner sees nothing of this mesh. Is it in millimetres?")
    depth = _with_defects(depth, scanner, rng)
    scan = DepthMap(depth, np.isfinite(depth), grid).mesh()
    scan, _ = scan.select(np.ptp(scan.vertices[scan.faces.T, 2], axis=0) < _STEEPEST * scanner.spacing)
    if appearance is None or appearance.vertex_colours is None:
        return scan, Appearance()

    column, row = np.rint((scan.vertices[:, :2] - corner) / scanner.spacing).astype(int).T
    corners = mesh.faces[seen[row, column]]
    colours = np.einsum("nc,nck->nk", shares(points[corners], scan.vertices), appearance.vertex_colours[corners])
    return scan, Appearance(np.rint(colours).clip(0, 255).astype(np.uint8))


def shares(triangles: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(n, 3) barycentric coordinates of (n, 3) points in (n, 3, 3) triangles, as seen from +z."""
    offsets = triangles[..., :2] - points[:, None, :2]
    following, last = offsets[:, [1, 2, 0]], offsets[:, [2, 0, 1]]
    areas = following[..., 0] * last[..., 1] - following[..., 1] * last[..., 0]
    return areas / areas.sum(1, keepdims=True)


def _with_defects(depth: np.ndarray, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    surface = np.argwhere(np.isfinite(depth))
    depth = depth + rng.normal(0, scanner.noise, depth.shape)
    for row, column in rng.choice(surface, scanner.spikes):
        depth[row, column] += rng.choice([-1, 1]) * rng.uniform(2, 10)
    rows, columns = np.indices(depth.shape)
    for row, column in rng.choice(surface, scanner.holes):
        depth[np.hypot(rows - row, columns - column) * scanner.spacing < rng.uniform(2, 7)] = np.nan
    return depth
