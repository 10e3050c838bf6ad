"""Making a scan worse in the ways of Erdogmus and Dugelay's Table 3: fewer samples, depth noise and holes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from facelab.core.evaluation.yaw import scanner_direction
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform

HOLE_RADIUS = 10.0  # mm
_HOLE_REACH = 65.0  # mm from the nose tip: holes fall on the face, not on hair or neck

Degrade = Callable[[Mesh, Transform, np.random.Generator], Mesh]
"""Takes a mesh in mm and the motion that brings it to the face frame."""


def decimate(mesh: Mesh, frame: Transform, rng: np.random.Generator, factor: float) -> Mesh:
    """Keeps about one vertex in `factor`, evenly spread. None is moved, since averaging would also remove noise."""
    edges = mesh.vertices[mesh.faces[:, 0]] - mesh.vertices[mesh.faces[:, 1]]
    size = np.median(np.linalg.norm(edges, axis=1)) * np.sqrt(factor)
    points = frame(mesh.vertices) + rng.uniform(0, size, 3)
    for _ in range(4):
        cells = np.floor(points / size).astype(np.int64)
        _, cell = np.unique(cells @ [1, 2**21, 2**42], return_inverse=True)
        off_centre = np.linalg.norm(points / size - cells - 0.5, axis=1)
        size *= np.sqrt((cell.max() + 1) * factor / len(points))
    order = np.lexsort((off_centre, cell))
    kept = order[np.flatnonzero(np.diff(cell[order], prepend=-1))]
    faces = kept[cell[mesh.faces]]
    faces = faces[(faces != np.roll(faces, 1, 1)).all(1)]
    _, distinct = np.unique(np.sort(faces, 1), axis=0, return_index=True)
    return Mesh(mesh.vertices, faces).select(np.sort(distinct))[0]


def add_noise(mesh: Mesh, frame: Transform, rng: np.random.Generator, deviation: float) -> Mesh:
    """Gaussian noise of `deviation` mm along the scanner's line of sight."""
    towards_scanner = scanner_direction(mesh, frame) @ frame.rotation
    return mesh.with_vertices(mesh.vertices + rng.normal(0, deviation, (len(mesh.vertices), 1)) * towards_scanner)


def cut_holes(mesh: Mesh, frame: Transform, rng: np.random.Generator, count: int) -> Mesh:
    """Round holes that do not touch, anywhere on the face, the nose included."""
    points = frame(mesh.vertices)
    free, cut = np.linalg.norm(points, axis=1) < _HOLE_REACH, np.zeros(len(points), bool)
    for _ in range(count):
        if free.any():
            distances = np.linalg.norm(points - points[rng.choice(np.flatnonzero(free))], axis=1)
            cut |= distances < HOLE_RADIUS
            free &= distances > 2.5 * HOLE_RADIUS
    return mesh.select(~cut[mesh.faces].any(1))[0]


DEGRADATIONS: dict[str, Degrade] = {
    **{f"decimation-{factor}": partial(decimate, factor=factor) for factor in (2, 4, 8)},
    **{f"noise-{deviation}": partial(add_noise, deviation=deviation) for deviation in (0.2, 0.4, 0.8)},
    **{f"holes-{count}": partial(cut_holes, count=count) for count in (1, 2, 3)},
}
