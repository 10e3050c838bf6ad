"""Mixing a control group's motions on one face."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from facelab.core.expression.detail import Detail
from facelab.core.expression.group import ControlGroup, Motion
from facelab.core.expression.lids import SHUTTING, WIDENING
from facelab.core.expression.model import mode_mixtures
from facelab.core.expression.transfer import Target

MOST_MODES = 5
LIMITS = {"intensity": (0.0, 2.0), "modes": (-3.0, 3.0), "others": (0.0, 1.5), "lids": (-1.0, 1.0)}
"""Of the window's sliders, and so of a fitted blend."""


@dataclass(frozen=True)
class Blend:
    """An expression, varied and mixed with others; the default is the group's mean.

    `weights` are relative, one for each of the expression's motions. `modes` count standard deviations along the
    principal ways in which those motions differ. `others` gives the amount of other expressions' means.
    `lids` runs from -1, shut, to 1, wide open. `intensity` multiplies all of it.
    """

    expression: str
    intensity: float = 1.0
    weights: Sequence[float] = ()
    modes: Sequence[float] = ()
    others: Mapping[str, float] = field(default_factory=dict)
    lids: float = 0.0

    def sliders(self, group: ControlGroup) -> list[tuple[str, float]]:
        """Its values under the names that the window gives them."""
        subjects = zip((motion.subject for motion in group.of(self.expression)), self.weights, strict=False)
        modes = ((f"Mode {number}", value) for number, value in enumerate(self.modes, 1))
        return [("Intensity", self.intensity), ("Lids", self.lids), *subjects, *modes, *self.others.items()]


class Movement(NamedTuple):
    """The (POINT_COUNT, 3) shifts of a target's points, and the detail that goes with them."""

    motion: np.ndarray
    detail: Detail | None = None


class Mixer:
    """Transfers each expression to the target once, so that any blend is a small sum.

    `details` gives a motion's detail; without it, the splines work alone.
    """

    def __init__(self, group: ControlGroup, target: Target, details: Callable[[Motion], Detail] | None = None) -> None:
        self.group, self._target, self._details = group, target, details
        self._transferred: dict[str, np.ndarray] = {}
        self._means: dict[str, Detail] = {}

    def motion(self, blend: Blend) -> np.ndarray:
        """(POINT_COUNT, 3) shifts of the target's points."""
        motion = np.tensordot(self._shares(blend), self._members(blend.expression), 1)
        for expression, amount in blend.others.items():
            if amount:
                motion += amount * self._members(expression).mean(0)
        return blend.intensity * motion

    def movement(self, blend: Blend) -> Movement:
        if self._details is None:
            return Movement(self.motion(blend))
        shares, others = self._shares(blend), {name: amount for name, amount in blend.others.items() if amount}
        motions = [motion for motion, share in zip(self._motions(blend.expression), shares, strict=True) if share]
        for name in others.keys() - self._means.keys():
            theirs = [*map(self._details, self.group.of(name))]
            self._means[name] = Detail.sum([1 / len(theirs)] * len(theirs), theirs)
        weights = blend.intensity * np.r_[shares[shares != 0], list(others.values())]
        detail = Detail.sum(weights, [*map(self._details, motions), *(self._means[name] for name in others)])
        # Shutting goes a share of the way from wherever the expression has left the lids.
        lids = blend.intensity * blend.lids
        shift = lids * WIDENING if lids > 0 else min(-lids, 1) * (SHUTTING - detail.lids)
        return Movement(self.motion(blend), replace(detail, lids=detail.lids + shift))

    def _shares(self, blend: Blend) -> np.ndarray:
        """(M,) of each of the expression's motions."""
        members = self._members(blend.expression)
        weights = np.array(blend.weights or [1.0] * len(members))
        shares = weights / max(weights.sum(), 1.0)
        if any(blend.modes):
            mixtures = mode_mixtures(members - members.mean(0), len(blend.modes))
            shares += np.array(blend.modes[: len(mixtures)]) @ (mixtures - mixtures.mean(1, keepdims=True))
        return shares

    def _motions(self, expression: str) -> tuple[Motion, ...]:
        return () if expression.strip().casefold() == "neutral" else self.group.of(expression)

    def _members(self, expression: str) -> np.ndarray:
        if expression not in self._transferred:
            shifts = self._target.transfer(self._motions(expression))
            self._transferred[expression] = shifts.reshape(-1, *self._target.points.shape)
        return self._transferred[expression]
