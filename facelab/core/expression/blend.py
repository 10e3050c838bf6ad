"""Mixing a control group's motions on one face."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from facelab.core.expression.group import ControlGroup
from facelab.core.expression.model import principal_modes
from facelab.core.expression.transfer import Target

MOST_MODES = 5


@dataclass(frozen=True)
class Blend:
    """An expression, varied and mixed with others; the default is the group's mean.

    `weights` are relative, one for each of the expression's motions. `modes` count standard deviations along the
    principal ways in which those motions differ. `others` gives the amount of other expressions' means.
    """

    expression: str
    intensity: float = 1.0
    weights: Sequence[float] = ()
    modes: Sequence[float] = ()
    others: Mapping[str, float] = field(default_factory=dict)


class Mixer:
    """Transfers each expression to the target once, so that any blend is a small sum."""

    def __init__(self, group: ControlGroup, target: Target) -> None:
        self._group, self._target = group, target
        self._transferred: dict[str, np.ndarray] = {}

    def motion(self, blend: Blend) -> np.ndarray:
        """(POINT_COUNT, 3) shifts of the target's points."""
        members = self._members(blend.expression)
        weights = np.array(blend.weights or [1.0] * len(members))
        motion = np.tensordot(weights / max(weights.sum(), 1.0), members, 1)
        if any(blend.modes):
            modes = principal_modes(members - members.mean(0), len(blend.modes))
            motion += np.tensordot(blend.modes[: len(modes)], modes, 1)
        for expression, amount in blend.others.items():
            if amount:
                motion += amount * self._members(expression).mean(0)
        return blend.intensity * motion

    def _members(self, expression: str) -> np.ndarray:
        if expression not in self._transferred:
            self._transferred[expression] = self._target.transfer(self._group.of(expression))
        return self._transferred[expression]
