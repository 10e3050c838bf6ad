"""Lu & Jain's rigid baselines: ICP from control points on the probe to the gallery's surface."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.errors import FaceLabError
from facelab.core.geometry.depth import DepthMap, Grid
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.registration import Shape, State, Surface, descend, floats, measure, shape_of, state_for
from facelab.core.geometry.transform import Transform
from facelab.core.matching.overlay import Overlay, Stage, covered_vertices, own_surface
from facelab.core.matching.protocol import Arrays, Comparison, Face, Method, poses_between, setting

UPPER_FACE = Grid(left=-64, bottom=-28, spacing=1, rows=93, columns=129)
"""What is kept of a gallery scan: the region of the control points, with room for them to move."""
WIDTH = 4.0
"""A point further off than this (mm) is hair or a shadow's edge: it loses its pull, and counts as this far."""

_LEAST_FACING = 0.4  # steeper surface is poorly measured from the front
_LEAST_SHOWN = 0.15  # of the region, in any scan: dark glasses leave about a quarter
_LEAST_SEEN = 1 / 3  # of the control points, in the other scan


@dataclass(frozen=True, eq=False)
class ControlPoints:
    """A probe as `shape`, in its face frame; `frame` (4, 4) leads there from its mesh."""

    shape: Shape
    frame: np.ndarray


@dataclass(frozen=True)
class Rigid(Method):
    points: int = setting(96, "Control points on the probe", limits=(12, 2000))
    steps: int = setting(8, "Steps of ICP", limits=(1, 100))

    unit: ClassVar[str] = "mm"

    def region(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Which places of the face frame may hold a control point: the eyes, the nose and the upper cheeks."""
        return (np.abs(x) < 52) & (y < 52) & (y > np.interp(np.abs(x), [18, 52], [-14, 4]))

    def enrol(self, face: Face) -> Arrays:
        surface = face.cleaned(UPPER_FACE)
        self._sample(surface)  # refuses a scan that lacks the region
        return {"planes": surface.planes, "frame": face.frame.matrix}

    def prepare(self, face: Face) -> ControlPoints:
        points = self._sample(face.cleaned(UPPER_FACE))
        return ControlPoints(shape_of(points), face.frame.matrix)

    def compare(self, probe: ControlPoints, gallery: Arrays) -> Comparison:
        scores, poses = self.align(probe, gallery, self.steps)
        return Comparison(scores, {"pose": stored_poses(probe, poses, gallery)})

    def explain(self, probe: Face, gallery: Face, fit: Arrays) -> Overlay:
        points, enrolled = self.prepare(probe), {name: array[None] for name, array in self.enrol(gallery).items()}
        poses = [self.align(points, enrolled, steps)[1][0] for steps in range(self.steps + 1)]
        if "pose" in fit:
            poses[-1] = pose_in_frames(probe, fit["pose"], gallery)
        model = own_surface(gallery.mesh, gallery.frame)
        first, *steps, last = (stage(points.shape, pose, enrolled["planes"][0], model, probe) for pose in poses)
        covered = covered_vertices(last, probe.quality, gallery.quality, gallery.frame.inverse()(model.vertices))
        first, last = replace(first, name="Before ICP"), replace(last, name="After ICP")
        return Overlay(probe.mesh, first, (*steps, last), covered=covered)

    def align(self, probe: ControlPoints, gallery: Arrays, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances (g,) and poses (g, 3, 4) from the probe's face frame to each gallery scan's."""
        planes = gallery["planes"]
        scores, poses = np.empty(len(planes)), floats(np.tile(np.eye(4)[:3], (len(planes), 1, 1)))
        _align_all(
            probe.shape, state_for(probe.shape), planes, UPPER_FACE.place, floats([WIDTH] * steps), scores, poses
        )
        return scores, poses

    def _sample(self, surface: DepthMap) -> np.ndarray:
        """(points, 3), spread evenly over as much of the region as the scan shows."""
        # Every start of this low-discrepancy sequence (Roberts' R2) covers the grid evenly.
        shares = np.outer(np.arange(80 * self.points), [0.7548776662, 0.5698402910]) % 1
        pixels = shares * [UPPER_FACE.columns - 1, UPPER_FACE.rows - 1]
        column, row = pixels.round().astype(int).T
        places = pixels * UPPER_FACE.spacing + [UPPER_FACE.left, UPPER_FACE.bottom]
        inside = self.region(*places.T)
        points = surface.sample(places[inside & (surface.planes[row, column, 2] > _LEAST_FACING)])
        points = points[np.isfinite(points[:, 2])]
        if len(points) < max(self.points, inside.sum() * _LEAST_SHOWN):
            raise FaceLabError("The scan shows too little of the eyes and nose to be matched. Check its landmarks.")
        return points[: self.points]


@dataclass(frozen=True)
class Nose(Rigid):
    def region(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.hypot(x / 21, (y - 12) / 29) < 1


def stored_poses(probe: ControlPoints, poses: np.ndarray, gallery: Arrays) -> np.ndarray:
    """From poses between face frames, probe to gallery, to those between meshes, gallery to probe."""
    back = poses[:, :, :3].transpose(0, 2, 1)
    return poses_between(probe.frame, np.concatenate([back, -back @ poses[:, :, 3:]], 2), gallery["frame"])


def pose_in_frames(probe: Face, stored: np.ndarray, gallery: Face) -> np.ndarray:
    """The inverse of `stored_poses`, for one pair."""
    return (gallery.frame @ (probe.frame @ Transform.from_matrix(stored)).inverse()).matrix[:3]


def stage(
    shape: Shape, pose: np.ndarray, planes: np.ndarray, model: Mesh, probe: Face, shifts: np.ndarray | float = 0.0
) -> Stage:
    """The control points, moved by `pose` (3, 4), against a surface that has deformed by `shifts` (n, 3) under them."""
    placing = Transform.from_matrix(pose)
    points = placing(shape.points.T)
    undone = shape_of(points - shifts)
    state = state_for(undone)
    measure(undone, Surface(planes, UPPER_FACE.place), state)
    residuals = np.where(state.seen > 0, state.residuals, np.nan)
    return Stage(model, placing @ probe.frame, points, residuals, float(distance(state)))


@compiled
def distance(state: State) -> float:
    """The root mean square of the residuals; NaN if the two scans have too little in common."""
    total, count = 0.0, 0
    for point in range(len(state.seen)):
        if state.seen[point] > 0:
            total += min(state.residuals[point] ** 2, WIDTH**2)
            count += 1
    return np.sqrt(total / count) if count >= _LEAST_SEEN * len(state.seen) else np.nan


@compiled
def _align_all(
    shape: Shape,
    state: State,
    planes: np.ndarray,
    place: tuple[float, float, float],
    widths: np.ndarray,
    scores: np.ndarray,
    poses: np.ndarray,
) -> None:
    for scan in range(len(planes)):
        descend(shape, Surface(planes[scan], place), State(poses[scan], *state[1:]), widths, len(widths))
        scores[scan] = distance(state)
