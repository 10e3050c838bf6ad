"""A laboratory's range scanner with fixed settings, for the demo and the benchmark. `sensors.py` has more kinds."""

from dataclasses import dataclass

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.depth import DepthMap, Grid
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.simulation.shapes import Rng, sheet

_NECK = np.array([0, -20, -100])  # what a head turns about, in the face frame
_HEAD_RADIUS = 90.0  # mm
_LONGEST_EDGE = 14.0  # mm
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
    depth = with_defects(depth, scanner, rng)
    scan = DepthMap(depth, np.isfinite(depth), grid).mesh()
    scan, _ = scan.select(np.ptp(scan.vertices[scan.faces.T, 2], axis=0) < _STEEPEST * scanner.spacing)
    if appearance is None or appearance.vertex_colours is None:
        return scan, Appearance()

    column, row = np.rint((scan.vertices[:, :2] - corner) / scanner.spacing).astype(int).T
    corners = mesh.faces[seen[row, column]]
    colours = np.einsum("nc,nck->nk", shares(points[corners], scan.vertices), appearance.vertex_colours[corners])
    return scan, Appearance(np.rint(colours).clip(0, 255).astype(np.uint8))


def face_scan(head: Mesh, scanner: Scanner, rng: Rng) -> Mesh:
    """What a scanner on +z sees of a head in ICT's coordinates, below a ragged hairline and above a collar."""
    left, bottom = np.array([-110.0, rng.uniform(-150, -95)]) + rng.random(2)
    shape = int((115 - bottom) / scanner.spacing), int(220 / scanner.spacing)
    depth = rasterize(head.vertices, head.faces, (left, bottom), scanner.spacing, shape)[0]
    y, x = np.indices(shape) * scanner.spacing + np.array([bottom, left])[:, None, None]
    hairline = rng.uniform(75, 110) - (x / 22) ** 2 + 5 * np.sin(x / rng.uniform(5, 15) + rng.uniform(0, 6))
    depth[(y > hairline) | (depth < -10)] = np.nan
    return sheet(np.dstack([x, y, with_defects(depth, scanner, rng)]), _LONGEST_EDGE)


def full_view_scan(head: Mesh, scanner: Scanner, rng: Rng) -> Mesh:
    """The same from ear to ear, as a scanner that circles the head sees it."""
    starts, rays, radii, _ = around_axis(head, np.array([0, 0, 20.0]), np.radians(110), (-110, 105), scanner.spacing)
    return sheet(starts + rays * with_defects(radii, scanner, rng)[..., None], _LONGEST_EDGE)


def around_axis(
    mesh: Mesh, axis: np.ndarray, sweep: float, heights: tuple[float, float], spacing: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Level rays from an upright `axis`, up to `sweep` radians to each side of +z and `spacing` apart at the face.

    Returns their starts (rows, 1, 3) and directions (columns, 3), how far out each meets the mesh, or NaN, and a vertex
    of the triangle that it meets.
    """
    x, y, z = (mesh.vertices - axis).T
    angles = np.arctan2(x, z)
    faces = mesh.faces[np.abs(angles[mesh.faces[:, 0]]) < sweep + 0.3]
    faces = faces[np.abs(angles[faces[:, 1]] - angles[faces[:, 2]]) < 1]
    shape = int((heights[1] - heights[0]) / spacing), int(2 * sweep * _HEAD_RADIUS / spacing)
    unrolled = np.c_[_HEAD_RADIUS * (angles + sweep), y, np.hypot(x, z)]
    radii, seen = rasterize(unrolled, faces, (0, heights[0]), spacing, shape)
    angle, height = np.arange(shape[1]) * spacing / _HEAD_RADIUS - sweep, np.arange(shape[0]) * spacing + heights[0]
    starts, rays = (height[:, None] * (0, 1, 0) + axis)[:, None], np.c_[np.sin(angle), 0 * angle, np.cos(angle)]
    return starts, rays, radii, faces[seen, 0]


def shares(triangles: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(n, 3) barycentric coordinates of (n, 3) points in (n, 3, 3) triangles, as seen from +z."""
    offsets = triangles[..., :2] - points[:, None, :2]
    following, last = offsets[:, [1, 2, 0]], offsets[:, [2, 0, 1]]
    areas = following[..., 0] * last[..., 1] - following[..., 1] * last[..., 0]
    return areas / areas.sum(1, keepdims=True)


def with_defects(depth: np.ndarray, scanner: Scanner, rng: Rng) -> np.ndarray:
    """A depth map, NaN where there is no surface, with the scanner's noise, spikes and holes."""
    depth = depth + rng.normal(0, scanner.noise, depth.shape)
    seen = np.argwhere(np.isfinite(depth))
    for row, column in seen[rng.integers(len(seen), size=scanner.spikes)]:
        depth[row, column] += rng.choice([-1, 1]) * rng.uniform(2, 12)
    rows, columns = np.ogrid[: depth.shape[0], : depth.shape[1]]
    for row, column in seen[rng.integers(len(seen), size=scanner.holes)]:
        depth[(rows - row) ** 2 + (columns - column) ** 2 < (rng.uniform(2, 8) / scanner.spacing) ** 2] = np.nan
    return depth
