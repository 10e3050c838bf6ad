"""Step 1 of the transfer: measuring how a control subject's face moves, from a neutral and an expression scan."""

import numpy as np

from facelab.core.expression.detail import Detail, measure_detail
from facelab.core.expression.group import AVERAGE_OUTER, MODELLED
from facelab.core.expression.transfer import Deformer, Target
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import area_vectors
from facelab.core.geometry.transform import Transform, fit_rigid
from facelab.core.landmarks.derived import carry
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import STABLE
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.template.fit import TemplateFit

_REACH = 12.0  # mm within which an outer point looks for the surface
_PATCH = 2.0 * np.vstack([np.eye(3), -np.eye(3)])  # mm; samples around an outer point, to average out noise
_LEAST_FACING = 0.9  # cosine between a sample's way to the surface and the surface's normal; less means a scan's edge


def alignment(neutral: LandmarkSet, expressive: LandmarkSet) -> Transform:
    """The rigid motion from the expression scan to the neutral scan's face frame, by the points that hardly move."""
    return fit_rigid(expressive.require(STABLE), face_frame(neutral)(neutral.require(STABLE)))


def measure_motion(
    neutral_surface: GeodesicSurface, neutral: LandmarkSet, surface: GeodesicSurface, expressive: LandmarkSet
) -> tuple[np.ndarray, np.ndarray]:
    """The `neutral` and `moved` points of a `Motion`, from two scans and their completed landmarks.

    Nothing marks an outer point on the skin. It goes where the 94 landmarks would take it, then on to the surface.
    """
    target, align = Target.of(neutral), alignment(neutral, expressive)
    before, after = target.points[: len(MODELLED)], align(expressive.require(MODELLED))
    outer, shown = neutral_surface.settle(carry(AVERAGE_OUTER, neutral), _REACH)
    samples = neutral_surface.settle((outer[:, None] + _PATCH).reshape(-1, 3))[0]
    shifts = Deformer(target, samples, outer_points=False).shifts(after - before)
    expected = align.inverse()(target.frame(samples + shifts))

    hits = surface.repaired_locator.closest(expected)
    mesh = surface.repaired_locator.mesh
    normals = area_vectors(mesh.vertices, mesh.faces[hits.faces])
    gaps = hits.points - expected
    facing = np.abs((gaps * normals).sum(1)) >= _LEAST_FACING * hits.distances * np.linalg.norm(normals, axis=1)
    found = (facing & (hits.distances < _REACH)).reshape(len(outer), -1) & shown[:, None]
    gaps = gaps.reshape(len(outer), -1, 3) @ align.rotation.T
    correction = (gaps * found[..., None]).sum(1) / np.maximum(found.sum(1), 1)[:, None]

    outer = target.frame(outer)
    moved = outer + shifts.reshape(len(outer), -1, 3).mean(1) @ target.frame.rotation.T + correction
    return np.vstack([before, outer]), np.vstack([after, moved])


def remaining_detail(
    target: Target, fit: TemplateFit, motion: np.ndarray, shifts: np.ndarray, trust: np.ndarray | float = 1.0
) -> Detail:
    """What the splines of `motion` leave of the (n, 3) `shifts` of a fitted template, in its scan's coordinates."""
    remainder = shifts - Deformer(target, fit.vertices).shifts(motion)
    return measure_detail(remainder @ fit.pose.rotation / fit.pose.scale, trust)


def split_motion(target: Target, fit: TemplateFit, shifts: np.ndarray) -> tuple[np.ndarray, Detail]:
    """The (n, 3) shifts of a face's fitted template as a motion of its points, and the detail that this leaves."""
    places = fit.locate(target.frame.inverse()(target.points))
    motion = places.sample(shifts, fit.mesh.faces) @ target.frame.rotation.T
    return motion, remaining_detail(target, fit, motion, shifts)
