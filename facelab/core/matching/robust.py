"""The default method: fit pose, size and expression together, then ask how much of the face agrees closely.

Each scan is first compared with the average face. That gives every pair a good start, finds hair and glasses, and
tells how unusual the scan is: two unusual faces that agree are better evidence than two ordinary ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import ClassVar, NamedTuple

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.depth import DepthMap, Grid, face_depth
from facelab.core.geometry.registration import (
    POSE,
    Shape,
    State,
    Surface,
    descend,
    factorise,
    floats,
    gradient,
    kernel,
    measure,
    register,
    shape_of,
    state_for,
    surface_of,
)
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import MANUAL
from facelab.core.matching.knowledge import Knowledge, built_in_knowledge
from facelab.core.matching.overlay import Overlay, Stage
from facelab.core.matching.protocol import Arrays, Comparison, Face, Method, poses_between, setting
from facelab.core.progress import parallel_map


class Level(NamedTuple):
    """A fit of the first `points` and `modes`, with a step for each of the loss's `widths` (mm).

    The first `exact` steps find the cost's curvature anew. With none, the pair borrows that of the average face.
    """

    points: int
    modes: int
    widths: tuple[float, ...]
    exact: int


QUICK, CLOSE, FULL = CASCADE = (
    Level(224, 24, (1.5, 0.8), 0),
    Level(704, 48, (0.8, 0.6), 0),
    Level(704, 48, (0.5, 0.4, 0.3, 0.3), 2),
)
"""A pair goes on to the next fit only while it may still be one person."""
GLANCE = Level(112, 24, (1.5,), 0)
"""Makes the shortlist in a large gallery."""

_GRID = Grid(left=-77.5, bottom=-102.5, spacing=1.25, rows=152, columns=125)
_ROUGH_WIDTHS = floats([8, 5, 3, 2, 2])  # for the average face, which starts from the landmarks' pose
_ROUGH_STIFFNESS = 3.0  # high, or the modes would take one face's difference from the average for an expression
_SIZE_STIFFNESS = 400.0
_STEPS_PER_MM = 200  # enrolled points are 16-bit integers
_COVERED = 1.2  # mm in front of the average face, beyond which surface is likely hair, beard or glasses
_LEAST_SHOWN, _WELL_SHOWN = 0.15, 0.8
_TYPICAL_MISMATCH = 0.8

_SHELF = 2500  # a larger gallery is searched by shelves of this size, on all cores
_SHORTLISTS = (250, 20, 0)  # scans of a shelf that get each fit, beside those wanted


@dataclass(frozen=True, eq=False)
class Probe:
    """A scan and the average face's fit to it: `pose` (3, 4), `weights`, and for each point `trust` and `oddity`.

    Trust is low where the scan is covered; oddity, from 0 to 1, is how far it departs from the average there.
    `factors` hold that fit's curvature, by the number of points.
    """

    depth: DepthMap
    frame: Transform
    sized: bool
    shown: float  # the share of the face that the scan shows uncovered
    pose: np.ndarray
    weights: np.ndarray
    trust: np.ndarray
    oddity: np.ndarray
    factors: dict[int, np.ndarray]

    def as_arrays(self) -> Arrays:
        """Joined into few, because reading a stored array costs more than its bytes do."""
        fit = self.pose, self.weights, self.trust, self.oddity, self.factors[QUICK.points], self.factors[FULL.points]
        return {
            "fit": np.concatenate([part.ravel() for part in (self.depth.depth, *fit)]),
            "measured": np.packbits(self.depth.measured),
            "frame": np.append(self.frame.matrix[:3], [self.sized, self.shown]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Probe":
        pixels, quick, full = (_GRID.rows, _GRID.columns), (POSE + QUICK.modes,) * 2, (POSE + FULL.modes,) * 2
        shapes = pixels, (3, 4), (QUICK.modes,), (FULL.points,), (FULL.points,), quick, full
        parts = np.split(arrays["fit"], list(accumulate(map(math.prod, shapes[:-1]))))
        depth, pose, weights, trust, oddity, *factors = map(np.ndarray.reshape, parts, shapes)
        measured = np.unpackbits(arrays["measured"], count=depth.size).view(bool).reshape(pixels)
        matrix, (sized, shown) = arrays["frame"][:12].reshape(3, 4), arrays["frame"][12:].tolist()
        surface, frame = DepthMap(depth, measured, _GRID), Transform(matrix[:, :3], matrix[:, 3])
        by_points = dict(zip((QUICK.points, FULL.points), factors, strict=True))
        return cls(surface, frame, bool(sized), shown, pose, weights, trust, oddity, by_points)


@dataclass(frozen=True)
class Robust(Method):
    smoothing: float = setting(1.1, "Of the depth map, mm", limits=(0, 5))
    tolerance: float = setting(0.3, "The residual at which a point counts as half wrong, mm", limits=(0.01, 10))
    stiffness: float = setting(0.1, "Cost of one standard deviation of a mode, mm²", limits=(1e-3, 1e6))
    early_stop: bool = setting(True, "Give clearly different faces only the quick fit")

    packed: ClassVar[bool] = True
    packs_probes: ClassVar[bool] = True

    @property
    def knowledge(self) -> Knowledge:
        return built_in_knowledge()

    def pack(self, probe: Probe) -> Arrays:
        return probe.as_arrays()

    def unpack(self, arrays: Arrays) -> Probe:
        return Probe.from_arrays(arrays)

    def threshold(self, false_accept_rate: float, others: Sequence[float] = ()) -> float | None:
        if self.settings | {"early_stop": True} != Robust().settings:
            return None
        # Typical strangers are at 1. Where people, or their scans, are more alike than that, it takes a closer match;
        # where nothing shows how alike they are, a somewhat closer one.
        typical = float(np.clip(np.median(others), 0.6, 1)) if len(others) >= 2 else 0.85
        return typical * self.knowledge.threshold(false_accept_rate)

    def prepare(self, face: Face) -> Probe:
        depth = face_depth(face.mesh, face.frame, smoothing=self.smoothing, grid=_GRID)
        quick = _average_face(self.knowledge, QUICK.points, QUICK.modes, _ROUGH_STIFFNESS)
        full, surface = _average_face(self.knowledge, FULL.points, FULL.modes, self.stiffness), surface_of(depth)
        landmarks = _landmarks(face)
        rough, close = state_for(quick, self.knowledge.sizing(landmarks)), state_for(full)
        # The surface alone would not lead a closed mouth to a wide open one.
        rough.weights[:] = self.knowledge.departures(landmarks) @ self.knowledge.cues[:, : QUICK.modes]
        descend(quick, surface, rough, _ROUGH_WIDTHS, len(_ROUGH_WIDTHS) - 1)
        close.pose[:], close.weights[: QUICK.modes] = rough.pose, rough.weights
        descend(full, surface, close, floats(CLOSE.widths), 1)
        trust = np.maximum(1 / (1 + (np.minimum(close.residuals, 0) / _COVERED) ** 4), 0.05)
        if not (shown := float(close.seen @ trust / full.trust.sum())) >= _LEAST_SHOWN:
            raise FaceLabError("The scan shows too little of a face to be matched. Check its landmarks and units.")
        squares = close.residuals**2
        oddity = np.where(close.seen > 0, squares / (squares + self.tolerance**2), _TYPICAL_MISMATCH)
        factors = {QUICK.points: self._curvature(QUICK, rough), FULL.points: self._curvature(FULL, close)}
        return Probe(
            depth, face.frame, face.sized, shown, rough.pose, rough.weights, floats(trust), floats(oddity), factors
        )

    def enrol(self, face: Face) -> Arrays:
        scan = self.prepare(face)
        average = Transform.from_matrix(scan.pose)
        upright = average.inverse()  # to the average's pose and size, so that a pair can borrow its curvature
        points = upright(scan.depth.sample(self.knowledge.places(_landmarks(face))))
        shown = (np.abs(points) * _STEPS_PER_MM < np.iinfo(np.int16).max).all(1)
        return {
            "points": (np.where(shown, points.T, 0) * _STEPS_PER_MM).round().astype(np.int16, order="C"),
            "trust": (255 * scan.trust * shown).round().astype(np.uint8),
            "oddity": (255 * scan.oddity).round().astype(np.uint8),
            "weights": scan.weights,
            "size": np.float32(average.scale),
            "shown": np.float32(scan.shown),
            "sized": np.array(face.sized),
            "frame": (upright @ face.frame).matrix,
        }

    def compare(self, probe: Probe, gallery: Arrays) -> Comparison:
        return self._comparison(probe, gallery, *self._cascade(probe, gallery, None))

    def search(self, probe: Probe, gallery: Arrays, wanted: int) -> Comparison:
        count = len(gallery["size"])
        if count <= _SHELF or not self.early_stop or probe.shown < _WELL_SHOWN:
            return self.compare(probe, gallery)

        shape = _average_face(self.knowledge, GLANCE.points, GLANCE.modes, self.stiffness)
        state = state_for(shape)
        state.pose[:], state.weights[:] = probe.pose, probe.weights
        measure(shape, surface_of(probe.depth), state)
        probe = replace(probe, factors=probe.factors | {GLANCE.points: self._curvature(GLANCE, state)})

        def search_shelf(first: int) -> Comparison:
            shelf = {name: values[first : first + _SHELF] for name, values in gallery.items()}
            return self._comparison(probe, shelf, *self._cascade(probe, shelf, wanted))

        shelves = list(parallel_map(search_shelf, range(0, count, _SHELF)))
        fits = {name: np.concatenate([shelf.fits[name] for shelf in shelves]) for name in shelves[0].fits}
        return Comparison(np.concatenate([shelf.scores for shelf in shelves]), fits, shelves[0].expressions)

    def fit(
        self, level: Level, probe: Probe, gallery: Arrays, rows: np.ndarray, poses: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Improves `poses` and `weights` of some `rows` of the gallery in place, and gives their raw log distances."""
        template = _average_face(self.knowledge, level.points, level.modes, self.stiffness)
        shape = template._replace(points=np.empty_like(template.points), trust=np.empty_like(template.trust))
        state, logs = state_for(shape), np.empty(len(rows))
        if not level.exact:
            state.factor[:] = probe.factors[level.points]
        ours = template.trust * probe.trust[: level.points], probe.oddity
        theirs = gallery["points"], gallery["trust"], gallery["oddity"], gallery["size"], gallery["sized"] & probe.sized
        steps = floats(level.widths), level.exact, np.float32(self.tolerance**2)
        _fit_rows(shape, surface_of(probe.depth), state, *ours, *theirs, *steps, rows, poses, weights, logs)
        return logs

    def _curvature(self, level: Level, average: State) -> np.ndarray:
        shape = _average_face(self.knowledge, level.points, level.modes, self.stiffness)
        gradient(shape, average, np.float32(3))
        factorise(shape, average, 0)
        return average.factor

    def _cascade(self, probe: Probe, gallery: Arrays, wanted: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Log distances, poses and weights. If only some are `wanted`, just the best so far get each further fit."""
        known, (poses, weights) = self.knowledge, starts(probe, gallery)
        rows, logs = np.arange(len(poses)), np.full(len(poses), np.inf)
        if wanted is not None:
            logs = known.forecast(0, self.fit(GLANCE, probe, gallery, rows, poses.copy(), weights.copy()))
        for number, level in enumerate(CASCADE):
            hopeless = self._hopeless(number, probe, gallery)
            if wanted is not None:
                rows = rows[np.argsort((logs - hopeless)[rows])[: _SHORTLISTS[number] + wanted]]
            logs[rows] = known.forecast(number, self.fit(level, probe, gallery, rows, poses, weights))
            if not len(rows := rows[logs[rows] < hopeless[rows]]):
                break
        return logs, poses, weights

    def _hopeless(self, fit: int, probe: Probe, gallery: Arrays) -> np.ndarray:
        """(g,): the forecast that stops a pair. Cropped or covered scans make it unreliable, and get more patience."""
        patience = np.maximum(_WELL_SHOWN - probe.shown * gallery["shown"], 0)
        return (self.knowledge.hopeless[fit] if self.early_stop else np.inf) + patience

    def _comparison(
        self, probe: Probe, gallery: Arrays, logs: np.ndarray, poses: np.ndarray, weights: np.ndarray
    ) -> Comparison:
        fits = {
            "pose": poses_between(probe.frame.matrix, poses, gallery["frame"]),
            "weights": weights,
            "expression": self.knowledge.nearest_expressions(weights),
        }
        return Comparison(np.exp(logs), fits, tuple(self.knowledge.expressions.tolist()))

    def explain(self, probe: Face, gallery: Face, fit: Arrays) -> Overlay:
        from facelab.core.geometry.spline import ThinPlateSpline

        scan, enrolled = self.prepare(probe), {name: array[None] for name, array in self.enrol(gallery).items()}
        frame = Transform.from_matrix(enrolled["frame"][0])
        fit = fit or {name: values[0] for name, values in self.compare(scan, enrolled).fits.items()}
        points = enrolled_points(enrolled)
        history = self._history(scan, enrolled)
        history[-1] = (scan.frame @ Transform.from_matrix(fit["pose"]) @ frame.inverse(), fit["weights"])
        neutral = gallery.depth.mesh()
        neutral = neutral.with_vertices((frame @ gallery.frame.inverse())(neutral.vertices))
        # The modes are known at the points alone; a spline carries them to the surface between.
        shown = np.isfinite(points[:, 0])
        shifts = np.stack([np.tensordot(weights, self.knowledge.modes, 1) for _, weights in history], 1)
        spread = ThinPlateSpline.fit(points[shown], shifts[shown].reshape(shown.sum(), -1), smoothing=1.0)
        moved = spread(neutral.vertices).reshape(len(neutral.vertices), -1, 3)

        def stage(pose: Transform, shift: np.ndarray | float, surface_shift: np.ndarray | float) -> Stage:
            rigid, placed = Transform(pose.rotation, pose.translation), pose.scale * (points + shift)
            found = register(shape_of(placed), scan.depth, rigid, ())
            model = neutral.with_vertices(pose.scale * (neutral.vertices + surface_shift))
            return Stage(model, rigid.inverse() @ scan.frame, placed[shown], -found.residuals[shown], found.rms)

        last = history[-1][0]
        size = 1 / frame.scale if probe.sized and gallery.sized else last.scale
        stages = tuple(stage(pose, shifts[:, step], moved[:, step]) for step, (pose, _) in enumerate(history))
        rigid = register(shape_of(size * points), scan.depth, Transform(last.rotation, last.translation)).pose
        before = stage(Transform(rigid.rotation, rigid.translation, size), 0.0, 0.0)
        return Overlay(probe.mesh, before, (before, *stages), str(self.knowledge.expressions[fit["expression"]]))

    def _history(self, probe: Probe, gallery: Arrays) -> list[tuple[Transform, np.ndarray]]:
        """Pose and weights after each step with a gallery of one."""
        history, (poses, weights) = [], starts(probe, gallery)
        for number, level in enumerate(CASCADE):
            start = poses, weights
            for count in range(1, len(level.widths) + 1):
                poses, weights = start[0].copy(), start[1].copy()
                log = self.fit(
                    level._replace(widths=level.widths[:count]), probe, gallery, np.arange(1), poses, weights
                )
                history.append((Transform.from_matrix(poses[0]), weights[0]))
            if self.knowledge.forecast(number, log) >= self._hopeless(number, probe, gallery):
                break
        return history


@lru_cache(maxsize=16)
def _average_face(known: Knowledge, points: int, modes: int, stiffness: float) -> Shape:
    shape = shape_of(known.points[:points], known.modes[:modes, :points], stiffness)
    return shape._replace(trust=floats(known.worth[:points]), size_stiffness=_SIZE_STIFFNESS)


def _landmarks(face: Face) -> np.ndarray:
    return face.frame(face.landmarks.positions(MANUAL))


def enrolled_points(gallery: Arrays) -> np.ndarray:
    """(n, 3) of the gallery's first scan, in its `frame`; NaN where the scan does not show them."""
    return np.where(gallery["trust"][0] > 0, gallery["points"][0] / _STEPS_PER_MM, np.nan).T


def starts(probe: Probe, gallery: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Poses (g, 3, 4) and weights (g, k) that undo each gallery scan's fit by the average face and redo the probe's."""
    poses = np.tile(probe.pose, (len(gallery["size"]), 1, 1))
    weights = np.zeros((len(poses), FULL.modes), np.float32)
    weights[:, : QUICK.modes] = probe.weights - gallery["weights"]
    return poses, weights


@kernel
def _fit_rows(
    shape: Shape,
    surface: Surface,
    state: State,
    probe_trust: np.ndarray,
    probe_oddity: np.ndarray,
    points: np.ndarray,
    trust: np.ndarray,
    oddity: np.ndarray,
    sizes: np.ndarray,
    sized: np.ndarray,
    widths: np.ndarray,
    exact: int,
    tolerance: float,
    rows: np.ndarray,
    poses: np.ndarray,
    weights: np.ndarray,
    logs: np.ndarray,
) -> None:
    """`shape` and `state` are working room; `tolerance` is squared."""
    count, per_byte, per_step = len(shape.trust), np.float32(1 / 255), np.float32(1 / _STEPS_PER_MM)
    for index in range(len(rows)):
        row = rows[index]
        for axis in range(3):
            for point in range(count):
                shape.points[axis, point] = np.float32(points[row, axis, point]) * per_step
        for point in range(count):
            shape.trust[point] = probe_trust[point] * np.float32(trust[row, point]) * per_byte
        fit = State(poses[row], weights[row, : len(state.weights)], *state[2:])
        descend(Shape(*shape[:5], np.float64(sizes[row])), surface, fit, widths, exact)
        shared = mismatch = ours = theirs = np.float32(0)
        for point in range(count):
            seen, square = fit.seen[point], fit.residuals[point] ** 2
            shared += seen
            mismatch += seen * square / (square + tolerance)
            ours += seen * probe_oddity[point]
            theirs += seen * np.float32(oddity[row, point])
        effort, size = np.float32(0), np.sqrt(fit.pose[0, 0] ** 2 + fit.pose[1, 0] ** 2 + fit.pose[2, 0] ** 2)
        for weight in fit.weights:
            effort += weight * weight
        unusual = _log_odds(ours, shared, count) + _log_odds(theirs * per_byte, shared, count)
        logs[index] = _log_distance(_log_odds(mismatch, shared, count), unusual, effort, size / sizes[row], sized[row])


@kernel
def _log_odds(mismatch: float, shared: float, points: int) -> float:
    """Of the share that disagrees. A tenth of a face counts as unlike, so that a small overlap proves little."""
    doubt = 0.1 * points
    return np.log((mismatch + doubt * _TYPICAL_MISMATCH) / (shared - mismatch + doubt * (1 - _TYPICAL_MISMATCH)))


@kernel
def _log_distance(mismatch: float, unusual: float, effort: float, size: float, sized: bool) -> float:
    """From the pair's log odds of mismatch, the sum of both scans' with the average face, and what the fit changed."""
    # Strangers who are both very near the average face agree far better than others do.
    expected = 0.25 * unusual + 0.9 * min(unusual + 0.4, 0.0)
    # An estimated size is no evidence either way, so it costs what it costs most strangers.
    resized = (size - 1) ** 2 / ((size - 1) ** 2 + 0.02**2) if sized else 0.55
    return mismatch - expected + 0.2 * np.log(effort + 20) + 0.2 * resized
