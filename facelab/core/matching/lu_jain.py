"""Lu & Jain (2008): each gallery face, wearing the control group's expressions, is fitted to the probe.

A deformed model is never built. Where the model has moved by d under a control point, the point's distance from
it is that of the point less d from the neutral surface, so one depth map serves every expression and weight.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.depth import Grid
from facelab.core.geometry.registration import (
    POSE,
    Shape,
    State,
    Surface,
    copy_into,
    factorise,
    floats,
    gradient,
    measure,
    shape_of,
    solve,
    state_for,
    take_step,
)
from facelab.core.geometry.transform import Transform
from facelab.core.matching.overlay import Overlay, covered_vertices, own_surface
from facelab.core.matching.protocol import Arrays, Comparison, Face, setting
from facelab.core.matching.rigid import (
    UPPER_FACE,
    WIDTH,
    ControlPoints,
    Rigid,
    distance,
    pose_in_frames,
    stage,
    stored_poses,
)

_FIELD = Grid(left=-60, bottom=-24, spacing=4, rows=22, columns=31)  # where the displacements are kept
_CONVERGED = 1e-3  # a round that changes no weight by more is the last
_BFGS_STEPS = 30


@dataclass(frozen=True)
class LuJain(Rigid):
    solver: str = setting("linear", "How the weights are found", choices=("linear", "bfgs"))
    rounds: int = setting(8, "The most alternations of ICP and solving for the weights", limits=(1, 100))
    modes: int = setting(0, "Principal components kept of each model; 0 for no PCA", limits=(0, 1000))
    controls: int = setting(0, "Control subjects to learn from; 0 for all", limits=(0, 10000))
    stiffness: float = setting(2.0, "Cost of a weight of 1, in mm²; 0 as in the paper", limits=(0, 1e6))

    uses_controls: ClassVar[bool] = True
    generic: ClassVar[bool] = False

    def enrol(self, face: Face) -> Arrays:
        nodes = face.depth.sample(_FIELD.points().reshape(-1, 2), filled=True)
        # Beyond the scan's edge no control point finds a plane, so any depth will do there.
        nodes[np.isnan(nodes[:, 2]), 2] = -40
        bases = self._bases(face, nodes)
        field = np.concatenate(list(bases.values())).transpose(1, 0, 2).reshape(_FIELD.rows, _FIELD.columns, -1, 3)
        sizes = np.array([len(basis) for basis in bases.values()])
        return {**super().enrol(face), "field": floats(field), "expressions": np.array(list(bases)), "sizes": sizes}

    def compare(self, probe: ControlPoints, gallery: Arrays) -> Comparison:
        """`weights` has a column for each mode of each expression; only the best expression's are not zero."""
        scores, poses, weights, best = self._fit(probe, gallery, self.rounds)
        fits = {"pose": stored_poses(probe, poses, gallery), "weights": weights, "expression": best}
        return Comparison(scores, fits, tuple(gallery["expressions"][0].tolist()))

    def explain(self, probe: Face, gallery: Face, fit: Arrays) -> Overlay:
        points, enrolled = self.prepare(probe), {name: array[None] for name, array in self.enrol(gallery).items()}
        best = int(fit["expression"]) if fit else int(self._fit(points, enrolled, self.rounds)[3][0])
        history = [self._fit(points, enrolled, rounds, best)[1:3] for rounds in range(self.rounds + 1)]
        steps = [(poses[0], weights[0]) for poses, weights in history]
        steps = [
            step for step, last in zip(steps, [None, *steps], strict=False) if not last or (step[1] != last[1]).any()
        ]
        if fit:
            steps[-1] = pose_in_frames(probe, fit["pose"], gallery), fit["weights"]
        neutral = own_surface(gallery.mesh, gallery.frame)
        basis = list(self._bases(gallery, neutral.vertices).values())[best]
        own = slice(first := enrolled["sizes"][0, :best].sum(), first + len(basis))
        stages = []
        for pose, weights in steps:
            shifts = self._shifts(points, pose, weights, enrolled["field"][0])
            model = neutral.with_vertices(neutral.vertices + np.tensordot(weights[own], basis, 1))
            stages.append(stage(points.shape, pose, enrolled["planes"][0], model, probe, shifts))
        kind, expression = "Mode" if self.modes else "Control", str(enrolled["expressions"][0, best])
        named = {f"{kind} {number}": weight for number, weight in enumerate(steps[-1][1][own].tolist(), 1)}
        note = f"Each weight is how much of one {kind.lower()}'s motion the fit adds to the gallery scan."
        covered = covered_vertices(
            stages[-1], probe.quality, gallery.quality, gallery.frame.inverse()(neutral.vertices)
        )
        return Overlay(probe.mesh, stages[0], tuple(stages), expression, weights=named, covered=covered, note=note)

    def _bases(self, face: Face, points: np.ndarray) -> Arrays:
        """Each model's (m, n, 3) displacements of (n, 3) points, both in the face frame."""
        assert face.motions is not None
        bases = face.motions(
            face.frame.inverse()(points), generic=self.generic, modes=self.modes, controls=self.controls
        )
        return {name: basis @ face.frame.rotation.T for name, basis in bases.items()}

    def _fit(
        self, probe: ControlPoints, gallery: Arrays, rounds: int, only: int | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Distances (g,), poses (g, 3, 4), weights (g, k) and the best model (g,), of all models or `only` one."""
        scores, poses = self.align(probe, gallery, self.steps)
        sizes, count = gallery["sizes"][0], len(scores)
        weights, best = np.zeros((count, sizes.sum()), np.float32), np.zeros(count, np.int32)
        models = np.column_stack([np.arange(len(sizes)), np.cumsum(sizes) - sizes, sizes])
        shape = shape_of(probe.shape.points.T, np.zeros((sizes.max(), self.points, 3)), self.stiffness)
        given = gallery["planes"], gallery["field"], models if only is None else models[[only]]
        room = shape, state_for(shape), state_for(probe.shape)
        _fit_all(*room, *given, rounds, self.solver == "bfgs", scores, poses, weights, best)
        return scores, poses, weights, best

    def _shifts(self, probe: ControlPoints, pose: np.ndarray, weights: np.ndarray, field: np.ndarray) -> np.ndarray:
        """(n, 3): how far the model has moved under each control point."""
        points, placing = probe.shape.points, Transform.from_matrix(pose)
        basis, shifts = np.zeros((len(weights), *points.shape), np.float32), np.zeros_like(points)
        for _ in range(3):  # the place that a point came from depends on the motion there
            _gather(field, 0, floats(pose), points + shifts, basis)
            shifts = floats(np.tensordot(weights, basis, 1))
        return -shifts.T @ placing.rotation.T


@dataclass(frozen=True)
class LuJainGeneric(LuJain):
    generic: ClassVar[bool] = True


_PLACE, _FIELD_PLACE = UPPER_FACE.place, _FIELD.place


@compiled
def _fit_all(
    shape: Shape,
    state: State,
    rigid_state: State,
    planes: np.ndarray,
    fields: np.ndarray,
    models: np.ndarray,
    rounds: int,
    bfgs: bool,
    scores: np.ndarray,
    poses: np.ndarray,
    weights: np.ndarray,
    best: np.ndarray,
) -> None:
    """Replaces each gallery scan's rigid fit with that of its best model. `shape` and `state` have room for any.

    A row of `models` holds one's number, first mode and size. A scan's are fitted in turn, while it is in the cache.
    """
    for scan in range(len(planes)):
        surface, rigid_pose, rigid_score = Surface(planes[scan], _PLACE), poses[scan].copy(), scores[scan]
        scores[scan] = np.nan
        for row in range(len(models)):
            first, size = models[row, 1], models[row, 2]
            model = Shape(shape.points, shape.basis[:size], shape.trust, shape.stiffness[:size], *shape[4:])
            factor = state.factor.reshape(-1)[: (POSE + size) ** 2].reshape(POSE + size, -1)
            equations = state.jacobian[: POSE + size], factor, state.step[: POSE + size], state.pixels
            fit = State(rigid_pose.copy(), np.zeros(size, np.float32), *(state[2:7] + equations))
            _alternate(model, surface, fit, rigid_state, fields[scan], first, rounds, bfgs)
            score = distance(fit) if rounds else rigid_score
            if not (np.isnan(score) or score >= scores[scan]):
                scores[scan], best[scan], weights[scan] = score, models[row, 0], 0
                copy_into(poses[scan].reshape(-1), fit.pose.reshape(-1))
                copy_into(weights[scan, first:], fit.weights)


@compiled
def _alternate(
    shape: Shape, surface: Surface, fit: State, rigid: State, field: np.ndarray, first: int, rounds: int, bfgs: bool
) -> None:
    """Steps 2 to 4 of the paper's section 2.5, for one model. `rigid` lends room for the equations of ICP."""
    width, before = np.float32(WIDTH), np.empty_like(fit.weights)
    frozen = Shape(fit.moved, shape.basis[:0], shape.trust, shape.stiffness[:0], *shape[4:])
    rigid = State(fit.pose, rigid.weights, *(fit[2:7] + rigid[7:]))  # what one measures serves the other
    copy_into(fit.moved.reshape(-1), shape.points.reshape(-1))
    for done in range(rounds):
        copy_into(before, fit.weights)
        if done & (done + 1) == 0:  # ever more seldom, as the points settle on the model
            _gather(field, first, fit.pose, fit.moved, shape.basis)
            measure(shape, surface, fit)
        if bfgs:
            _bfgs(shape, surface, fit)
        else:  # the paper's equation 5
            gradient(shape, fit, width)
            factorise(shape, fit, np.intp(POSE))
            solve(fit, np.intp(POSE))
            measure(shape, surface, fit)
        take_step(frozen, surface, rigid, width, np.bool_(True))
        change = 0.0
        for mode in range(len(before)):
            change = max(change, abs(fit.weights[mode] - before[mode]))
        if change < _CONVERGED:
            break


@compiled(fastmath=True)
def _gather(field: np.ndarray, first: int, pose: np.ndarray, points: np.ndarray, basis: np.ndarray) -> None:
    """Fills `basis` (k, 3, n) with the model's motions under `points` (3, n), reversed and in the probe's frame."""
    left, bottom, density = _FIELD_PLACE
    across, up, size = 3 * field.shape[2], 3 * field.shape[2] * field.shape[1], 3 * len(basis)
    nodes, flat, mixed = field.reshape(-1), basis.reshape(size, -1), np.empty(size, np.float32)
    for point in range(points.shape[1]):
        a, b, c = points[0, point], points[1, point], points[2, point]
        x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]
        y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]
        x = min(max((x - left) * density, 0.0), field.shape[1] - 1.001)
        y = min(max((y - bottom) * density, 0.0), field.shape[0] - 1.001)
        start, s, t = int(y) * up + int(x) * across + 3 * first, np.float32(x - int(x)), np.float32(y - int(y))
        # Two nodes side by side, and the two above them; in a loop of its own, the mixing runs on vector units.
        low, high = nodes[start:], nodes[start + up :]
        low_right, high_right = low[across:], high[across:]
        for row in range(size):
            below, above = low[row] + s * (low_right[row] - low[row]), high[row] + s * (high_right[row] - high[row])
            mixed[row] = below + t * (above - below)
        for row in range(size):
            flat[row, point] = mixed[row]
    (xx, xy, xz, _), (yx, yy, yz, _), (zx, zy, zz, _) = pose[0], pose[1], pose[2]
    for mode in range(len(basis)):
        for point in range(points.shape[1]):
            a, b, c = -basis[mode, 0, point], -basis[mode, 1, point], -basis[mode, 2, point]
            basis[mode, 0, point], basis[mode, 1, point] = xx * a + yx * b + zx * c, xy * a + yy * b + zy * c
            basis[mode, 2, point] = xz * a + yz * b + zz * c


@compiled
def _bfgs(shape: Shape, surface: Surface, state: State) -> None:
    """Minimises over the weights, finding the closest points anew at every evaluation."""
    weights, count = state.weights, len(state.weights)
    downhill, before = state.step, np.empty(POSE + count, np.float32)
    inverse, step, bent = np.zeros((count, count)), np.zeros(count), np.zeros(count)
    cost = _cost(shape, surface, state)
    for mode in range(count):
        inverse[mode, mode] = 1 / len(shape.trust)
    for _ in range(_BFGS_STEPS):
        copy_into(before, downhill)
        gain = _times(inverse, before[POSE:], step)
        if gain < 1e-4 * cost + 1e-9:
            break
        length, taken, last = 1.0, 0.0, cost
        while length > 1e-3:  # Armijo's backtracking
            for mode in range(count):
                weights[mode] += (length - taken) * step[mode]
            taken, cost = length, _cost(shape, surface, state)
            if cost <= last - 1e-4 * length * gain:
                break
            length /= 3
        change, curvature = before[POSE:], 0.0
        for mode in range(count):
            step[mode] *= taken
            change[mode] -= downhill[POSE + mode]
            curvature += step[mode] * change[mode]
        if cost >= last or curvature <= 0:
            break
        growth = 1 + _times(inverse, change, bent) / curvature
        for row in range(count):
            for column in range(count):
                crossed = bent[row] * step[column] + step[row] * bent[column]
                inverse[row, column] += (growth * step[row] * step[column] - crossed) / curvature


@compiled
def _cost(shape: Shape, surface: Surface, state: State) -> float:
    """Half the sum of the losses that a fit descends. Its negative gradient is left in `state.step`."""
    measure(shape, surface, state)
    gradient(shape, state, np.float32(WIDTH))
    total = 0.0
    for point in range(len(state.seen)):
        total += state.seen[point] * WIDTH**2 * np.log1p((state.residuals[point] / WIDTH) ** 2)
    for mode in range(len(state.weights)):
        total += shape.stiffness[mode] * state.weights[mode] ** 2
    return total / 2


@compiled
def _times(matrix: np.ndarray, vector: np.ndarray, product: np.ndarray) -> float:
    """Fills `product` with matrix @ vector and returns vector @ product."""
    total = 0.0
    for row in range(len(vector)):
        product[row] = 0
        for column in range(len(vector)):
            product[row] += matrix[row, column] * vector[column]
        total += vector[row] * product[row]
    return total
