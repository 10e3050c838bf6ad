"""The default method: the likelihood ratio that two scans show one person, from their skin alone.

Each scan is fitted once by the face model. Every pair is then compared by its weights of identity and by the detail
that the model left over, which takes microseconds. A pair that may be one person is also fitted directly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.depth import DepthMap, Grid
from facelab.core.geometry.registration import floats, register, shape_of, surface_of
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import MANUAL
from facelab.core.matching import pair_fit
from facelab.core.matching.calibration import TERMS, Calibration, built_in_calibration, conditions
from facelab.core.matching.face_model import NUISANCE_MODES, FaceModel, built_in_model
from facelab.core.matching.likelihood import log_likelihood_ratios, self_ratio
from facelab.core.matching.model_fit import fit_model
from facelab.core.matching.overlay import Overlay, Stage, covered_vertices, own_surface
from facelab.core.matching.pair_fit import compare_detail
from facelab.core.matching.protocol import Arrays, Comparison, Face, Method, poses_between, setting, stacked

_GRID = Grid(left=-77.5, bottom=-102.5, spacing=1.25, rows=152, columns=125)

STOP_BELOW = -4.0
"""The log likelihood ratio under which a pair is not fitted directly."""
_SHORTLIST = 200  # the most pairs that a search fits directly, beside those wanted
_PLAIN_STRANGER, _NATS_PER_E = -20.0, 30.0  # the log likelihood ratio at distance 1, and its gain at 1 / e
_ODDS_OF_STRANGER = 50.0
_WEAK = 4.0  # a log ratio that two good scans of one simulated person miss once or twice in a hundred times


class Pairs(NamedTuple):
    """A probe against g scans. The last of `terms` (g, 5) is NaN where a pair was not fitted directly.

    `poses` (g, 3, 4) and `weights` (g, k) lay each scan's points on the probe's depth map.
    """

    terms: np.ndarray
    conditions: np.ndarray
    poses: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Robust(Method):
    smoothing: float = setting(1.1, "Of a clean scan's depth map, mm", limits=(0, 5))
    tolerance: float = setting(0.3, "The residual at which a clean point counts as half wrong, mm", limits=(0.01, 10))
    stiffness: float = setting(0.2, "Cost of one standard deviation of a mode, mm²", limits=(1e-3, 1e6))
    early_stop: bool = setting(True, "Do not fit clearly different faces to each other")

    packed: ClassVar[bool] = True
    packs_probes: ClassVar[bool] = True

    @property
    def model(self) -> FaceModel:
        return built_in_model()

    @property
    def calibration(self) -> Calibration:
        return built_in_calibration()

    def prepare(self, face: Face) -> Arrays:
        depth = face.cleaned(_GRID, self.smoothing)
        fit = fit_model(self.model, depth, face.frame(face.landmarks.positions(MANUAL)), face.sized)
        return {
            "depth": pair_fit.packed(depth.depth),
            "measured": np.packbits(depth.measured),
            "frame": face.frame.matrix,
            "pose": fit.pose,
            "weights": fit.weights[:NUISANCE_MODES],
            "likelihood": fit.likelihood,
            "self_ratio": self_ratio(fit.likelihood),
            "points": pair_fit.packed(fit.points),
            "point_bytes": pair_fit.point_bytes(self.model, fit, face.noise),
            "spreads": floats([face.noise, fit.misfit, fit.distinctness]),
        }

    def enrol(self, face: Face) -> Arrays:
        return enrolled(self.prepare(face))

    def index(self, enrolled: Arrays) -> Arrays:
        return {**enrolled, "likelihood": np.asfortranarray(enrolled["likelihood"])}  # it is read across the scans

    def compare(self, probe: Arrays, gallery: Arrays) -> Comparison:
        return self._compare(probe, gallery, None)

    def search(self, probe: Arrays, gallery: Arrays, wanted: int) -> Comparison:
        return self._compare(probe, gallery, wanted + _SHORTLIST if self.early_stop else None)

    def threshold(self, false_accept_rate: float, others: Sequence[float] = ()) -> float | None:
        if self.settings | {"early_stop": True} != Robust().settings:
            return None
        return float(_distances(self.calibration.threshold(false_accept_rate, log_ratios(others))))

    def rules_out(self, scores: np.ndarray, good: bool) -> bool:
        ratios = log_ratios(scores)
        # Where everybody is alike, a true pair scores higher still.
        weak = _WEAK + (float(np.clip(np.median(ratios), 0, _WEAK / 2)) if len(ratios) > 2 else 0)
        # The mean of the likelihood ratios is that of the probe being any one of these people.
        return bool(np.exp(ratios).mean() < 1 / _ODDS_OF_STRANGER or (good and ratios.max() < weak))

    def pairs(self, probe: Arrays, gallery: Arrays) -> Pairs:
        """Every pair by the two scans' fits of the face model, with none yet fitted directly."""
        ours, theirs = (
            (scan["likelihood"], scan["self_ratio"], scan["point_bytes"], scan["spreads"]) for scan in (probe, gallery)
        )
        terms, found = _quick_terms(ours, theirs, floats(self.model.worth))
        return Pairs(terms, found, probe["pose"][None].repeat(len(terms), 0), probe["weights"] - gallery["weights"])

    def fit_directly(
        self, probe: Arrays, gallery: Arrays, pairs: Pairs, rows: np.ndarray, steps: int = len(pair_fit.WIDTHS)
    ) -> None:
        """Completes the terms of some `rows` of `pairs`, and improves their poses and weights."""
        if not len(rows):
            return
        scans = surface_of(_depth_map(probe)), probe["point_bytes"], gallery
        pairs.terms[rows, -1] = pair_fit.fit_pairs(
            self.model, *scans, rows, pairs.poses, pairs.weights, self.tolerance, self.stiffness, steps
        )

    def residuals(self, probe: Arrays, scan: Arrays) -> np.ndarray:
        """(n,) mm: how far an enrolled scan lies in front of the probe once fitted; NaN where either is not skin."""
        gallery = stacked([scan])
        self.fit_directly(probe, gallery, pairs := self.pairs(probe, gallery), np.arange(1))
        points = pair_fit.unpacked(scan["points"]).T + self.model.motion(pairs.weights[0])
        found = register(shape_of(points), _depth_map(probe), Transform.from_matrix(pairs.poses[0]), ())
        return np.where(pair_fit.skin_of(probe["point_bytes"], scan["point_bytes"]), found.residuals, np.nan)

    def explain(self, probe: Face, gallery: Face, fit: Arrays) -> Overlay:
        """The direct fit, step by step, even of a pair that stopped early. The terms are those of its score."""
        from facelab.core.geometry.spline import ThinPlateSpline

        scan, known = self.prepare(probe), stacked([self.enrol(gallery)])
        scored, depth = self._scored(scan, known, None), _depth_map(scan)
        history = [self.pairs(scan, known) for _ in pair_fit.WIDTHS]
        for steps, pairs in enumerate(history, start=1):
            self.fit_directly(scan, known, pairs, np.arange(1), steps)
        skin = pair_fit.skin_of(known["point_bytes"][0])
        shared = pair_fit.skin_of(known["point_bytes"][0], scan["point_bytes"])[skin]
        points = pair_fit.unpacked(known["points"][0]).T[skin].astype(float)
        shifts = np.stack([self.model.motion(pairs.weights[0])[skin] for pairs in history], 1)
        # The modes are known at the points alone; a spline carries them to the surface between.
        surface = own_surface(gallery.mesh, frame := Transform.from_matrix(known["frame"][0]))
        spline = ThinPlateSpline.fit(points, shifts.reshape(len(points), -1), smoothing=1.0)
        moved = spline(surface.vertices).reshape(len(surface.vertices), -1, 3)

        def stage(pose: Transform, shift: np.ndarray | float, surface_shift: np.ndarray | float) -> Stage:
            rigid, placed = Transform(pose.rotation, pose.translation), pose.scale * (points + shift)[shared]
            found = register(shape_of(placed), depth, rigid, ())
            model = surface.with_vertices(pose.scale * (surface.vertices + surface_shift))
            return Stage(model, rigid.inverse() @ probe.frame, placed, -found.residuals, found.rms)

        poses = [Transform.from_matrix(pairs.poses[0]) for pairs in history]
        stages = tuple(stage(pose, shifts[:, step], moved[:, step]) for step, pose in enumerate(poses))
        size = 1 / frame.scale if probe.sized and gallery.sized else poses[-1].scale
        rigid = register(shape_of(size * points[shared]), depth, replace(poses[-1], scale=1.0)).pose
        before = stage(replace(rigid, scale=size), 0.0, 0.0)
        evidence = self.calibration.evidence(scored.terms, scored.conditions)[0]
        terms = {name: float(evidence[at]) for at, name in enumerate(TERMS) if np.isfinite(scored.terms[0, at])}
        note = f"Natural logs; above 0 speaks for one person. Their sum, {evidence.sum():z.1f}, gives the distance."
        expression = str(self.model.expressions[self.model.nearest_expressions(scored.weights)[0]])
        covered = covered_vertices(stages[-1], probe.quality, gallery.quality, frame.inverse()(surface.vertices))
        return Overlay(probe.mesh, before, (before, *stages), expression, terms, covered=covered, note=note)

    def _scored(self, probe: Arrays, gallery: Arrays, most_fitted: int | None) -> Pairs:
        pairs = self.pairs(probe, gallery)
        ratios = self.calibration.evidence(pairs.terms, pairs.conditions).sum(1)
        (rows,) = (ratios > (STOP_BELOW if self.early_stop else -np.inf)).nonzero()
        if most_fitted is not None:
            rows = rows[np.argsort(-ratios[rows])[:most_fitted]]
        self.fit_directly(probe, gallery, pairs, rows)
        return pairs

    def _compare(self, probe: Arrays, gallery: Arrays, most_fitted: int | None) -> Comparison:
        pairs = self._scored(probe, gallery, most_fitted)
        ratios = self.calibration.evidence(pairs.terms, pairs.conditions).sum(1)
        fits = {
            "pose": poses_between(probe["frame"], pairs.poses, gallery["frame"]),
            "weights": pairs.weights,
            "expression": self.model.nearest_expressions(pairs.weights),
        }
        expressions = tuple(self.model.expressions.tolist())
        return Comparison(_distances(ratios), fits, expressions, stopped=np.isnan(pairs.terms[:, -1]))


@compiled(error_model="numpy")
def _quick_terms(probe: tuple, gallery: tuple, worth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `terms` and `conditions` of `Pairs`, from the scans' likelihoods, self ratios, point bytes and spreads."""
    ratios, (detail, shared) = log_likelihood_ratios(probe[0], gallery[0]), compare_detail(probe[2], gallery[2], worth)
    terms = np.full((len(ratios), len(TERMS)), np.nan)
    for row, ratio in enumerate(ratios):
        # In a population unlike the model's everybody is rare alike, and only the difference tells them apart.
        difference = max((probe[1][0] + gallery[1][row, 0]) / 2 - ratio, 0)
        # All are bounded: real faces are not Gaussian, and a population may share detail that the model lacks.
        terms[row, 0], terms[row, 1] = 1, np.arcsinh(ratio / 12)
        terms[row, 2], terms[row, 3] = np.log(25 / (difference + 5)), 6 * np.tanh(detail[row] / 6)
    return terms, conditions(probe[3], gallery[3], shared)


def enrolled(probe: Arrays) -> Arrays:
    """What a gallery keeps of a prepared scan. Its `frame` leads from the mesh to the frame of its `points`."""
    kept = {name: probe[name] for name in ("weights", "likelihood", "self_ratio", "points", "point_bytes", "spreads")}
    return kept | {"frame": Transform.from_matrix(probe["pose"]).inverse().matrix @ probe["frame"]}


def _depth_map(probe: Arrays) -> DepthMap:
    depth = pair_fit.unpacked(probe["depth"])
    return DepthMap(depth, np.unpackbits(probe["measured"], count=depth.size).view(bool).reshape(depth.shape), _GRID)


def _distances(log_ratios: np.ndarray | float) -> np.ndarray:
    return np.exp((_PLAIN_STRANGER - log_ratios) / _NATS_PER_E)


def log_ratios(distances: np.ndarray | Sequence[float]) -> np.ndarray:
    """The natural logs of the likelihood ratios that scores stand for: positive speaks for one person."""
    return _PLAIN_STRANGER - _NATS_PER_E * np.log(distances)
