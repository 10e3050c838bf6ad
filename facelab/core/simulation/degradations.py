"""Making a real scan worse: as Erdogmus and Dugelay's Table 3 does, and with the simulator's depth camera and covers.

A degradation is named as people type it: "noise-0.4", "cover-hand", or several in turn, "cover-mask+depth-camera".
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.yaw import scanner_direction
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform
from facelab.core.simulation.heads import Head
from facelab.core.simulation.props import COVERS
from facelab.core.simulation.sensors import SENSORS, Scene
from facelab.core.simulation.shapes import Rng, grid_mesh, joined

HOLE_RADIUS = 10.0  # mm
_HOLE_REACH = 65.0  # mm from the nose tip: holes fall on the face, not on hair or neck
_HALF_VIEW = 150.0  # mm to each side of the nose tip in which a cover is scanned


@dataclass(frozen=True, eq=False)
class _Capture:
    """In the face frame: the 20 `landmarks`, and the rotation `turn` to the view of a scanner on +z."""

    landmarks: np.ndarray
    turn: np.ndarray

    def head(self, mesh: Mesh) -> Head:
        count = len(self.landmarks)
        return Head(np.vstack([mesh.vertices, self.landmarks]), mesh.faces, len(mesh.vertices) + np.arange(count))


_Step = Callable[[Mesh, _Capture, Rng], Mesh]


def degrade(mesh: Mesh, frame: Transform, landmarks: np.ndarray, name: str, rng: Rng) -> Mesh:
    """The mesh, degraded where it lies. `frame` takes it and its (20, 3) `landmarks` to the face frame."""
    towards = scanner_direction(mesh, frame)
    across = np.cross([0, 1, 1e-9], towards)
    across /= np.linalg.norm(across)
    capture = _Capture(frame(landmarks), np.array([across, np.cross(towards, across), towards]))
    mesh = mesh.with_vertices(frame(mesh.vertices))
    for step in _steps(name):
        if not len((mesh := step(mesh, capture, rng)).faces):
            raise FaceLabError(f"Nothing of the scan is left after {name}.")
    return mesh.with_vertices(frame.inverse()(mesh.vertices))


def checked_degradation(name: str) -> str:
    """The name in lower case and without spaces. Raises if it is no degradation."""
    name = "+".join("-".join(part.split()) for part in name.lower().split("+"))
    _steps(name)
    return name


def _steps(name: str) -> list[_Step]:
    steps = []
    for part in name.split("+"):
        kind, _, amount = part.partition("-")
        if part in _FIXED:
            steps.append(_FIXED[part])
        elif kind in _GRADED:
            step, number, least, most = _GRADED[kind]
            try:
                value = number(amount)
            except ValueError:
                value = np.nan
            if not least <= value <= most:
                wanted = "a whole number" if number is int else "a number"
                raise FaceLabError(f"Write {kind}-N, with {wanted} from {least:g} to {most:g}, not '{part}'.")
            steps.append(partial(step, amount=value))
        else:
            offered = ", ".join([*(f"{kind}-N" for kind in _GRADED), *_FIXED])
            raise FaceLabError(f"There is no degradation '{part}'. Choose from {offered}; or join some by +.")
    return steps


def _decimate(mesh: Mesh, capture: _Capture, rng: Rng, amount: float) -> Mesh:
    """Keeps about one vertex in `amount`, evenly spread. None is moved, since averaging would also remove noise."""
    size = _spacing(mesh) * np.sqrt(amount)
    points = mesh.vertices + rng.uniform(0, size, 3)
    for _ in range(4):
        cells = np.floor(points / size).astype(np.int64)
        _, cell = np.unique(cells @ [1, 2**21, 2**42], return_inverse=True)
        off_centre = np.linalg.norm(points / size - cells - 0.5, axis=1)
        size *= np.sqrt((cell.max() + 1) * amount / len(points))
    order = np.lexsort((off_centre, cell))
    kept = order[np.flatnonzero(np.diff(cell[order], prepend=-1))]
    faces = kept[cell[mesh.faces]]
    faces = faces[(faces != np.roll(faces, 1, 1)).all(1)]
    _, distinct = np.unique(np.sort(faces, 1), axis=0, return_index=True)
    return Mesh(mesh.vertices, faces).select(np.sort(distinct))[0]


def _add_noise(mesh: Mesh, capture: _Capture, rng: Rng, amount: float) -> Mesh:
    """Gaussian noise of `amount` mm along the scanner's line of sight."""
    return mesh.with_vertices(mesh.vertices + rng.normal(0, amount, (len(mesh.vertices), 1)) * capture.turn[2])


def _cut_holes(mesh: Mesh, capture: _Capture, rng: Rng, amount: int) -> Mesh:
    """Round holes that do not touch, anywhere on the face, the nose included; fewer if there is no more room."""
    points = mesh.vertices
    free, cut = np.linalg.norm(points, axis=1) < _HOLE_REACH, np.zeros(len(points), bool)
    for _ in range(amount):
        if free.any():
            distances = np.linalg.norm(points - points[rng.choice(np.flatnonzero(free))], axis=1)
            cut |= distances < HOLE_RADIUS
            free &= distances > 2.5 * HOLE_RADIUS
    return _without(mesh, cut)


def _halve(mesh: Mesh, capture: _Capture, rng: Rng) -> Mesh:
    """Cuts away one side, from the wing of the nose on. Of a turned head, it is the side further from the scanner."""
    side = np.sign(capture.turn[2, 0] + rng.normal(0, 0.05))
    return _without(mesh, side * mesh.vertices[:, 0] < -15)


def _rescan(mesh: Mesh, capture: _Capture, rng: Rng) -> Mesh:
    """One frame of the simulated depth camera, from where the scanner stood."""
    scene = Scene(capture.head(mesh), mesh, np.zeros(len(mesh.vertices), bool), capture.turn, 1.0)
    return SENSORS["depth-camera"](scene, rng)[0]


def _cover(mesh: Mesh, capture: _Capture, rng: Rng, kind: str | None = None) -> Mesh:
    """Adds what the scanner would have seen of one of `COVERS`, and takes away what that hides. The rest stays."""
    cover = COVERS[kind or str(rng.choice(list(COVERS)))](capture.head(mesh), rng)
    spacing = max(_spacing(mesh), 1.0)
    size, seen = int(2 * _HALF_VIEW / spacing), mesh.vertices @ capture.turn.T
    view = (-_HALF_VIEW, -_HALF_VIEW), spacing, (size, size)
    depth = rasterize(cover.vertices @ capture.turn.T, cover.faces, *view)[0]
    depth[rasterize(seen, mesh.faces, *view)[0] > depth] = np.nan
    y, x = np.indices(depth.shape) * spacing - _HALF_VIEW
    scanned = grid_mesh(np.dstack([x, y, depth]) @ capture.turn, 10 * spacing)[0]
    column, row = np.rint((seen[:, :2] + _HALF_VIEW) / spacing).astype(int).clip(0, size - 1).T
    return joined([_without(mesh, depth[row, column] > seen[:, 2]), scanned])


def _without(mesh: Mesh, vertices: np.ndarray) -> Mesh:
    return mesh.select(~vertices[mesh.faces].any(1))[0]


def _spacing(mesh: Mesh) -> float:
    return float(np.median(np.linalg.norm(mesh.vertices[mesh.faces[:, 0]] - mesh.vertices[mesh.faces[:, 1]], axis=1)))


_GRADED: dict[str, tuple[Callable[..., Mesh], Callable[[str], float], float, float]] = {
    "decimation": (_decimate, float, 1, 100),
    "noise": (_add_noise, float, 0, 20),
    "holes": (_cut_holes, int, 1, 20),
}
_FIXED: dict[str, _Step] = {
    "depth-camera": _rescan,
    "half-face": _halve,
    "cover": _cover,
    **{f"cover-{kind}": partial(_cover, kind=kind) for kind in COVERS},
}
TABLE_3 = (
    *(f"decimation-{factor}" for factor in (2, 4, 8)),
    *(f"noise-{deviation}" for deviation in (0.2, 0.4, 0.8)),
    *(f"holes-{count}" for count in (1, 2, 3)),
)
"""The paper's, and the default."""
DEGRADATIONS = (*TABLE_3, *_FIXED)
"""Those that are offered for choosing."""
