"""The control group: how each of its subjects' landmarks move from a neutral face to an expression."""

import json
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import ProjectError
from facelab.core.geometry.spline import ThinPlateSpline
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.resampling import GEODESIC
from facelab.core.lazy import cached_property
from facelab.core.resources import resource

MODELLED = (*MANUAL, *GEODESIC)
"""The paper's 94 landmarks, which correspond between faces."""


def _average_outer_points() -> np.ndarray:
    regions = json.loads(resource("expression_outer_points.json").read_text("utf-8"))
    right = np.concatenate(list(regions.values()), dtype=float)
    return np.vstack([right, right[right[:, 0] != 0] * [-1, 1, 1]])


AVERAGE_OUTER = _average_outer_points()
"""Where the average face has the outer points, which carry the motion of the brows, the outer cheeks and the jaw."""
POINT_COUNT = len(MODELLED) + len(AVERAGE_OUTER)

_STIFFNESS = 5.0  # mm; keeps a landmark's placing error from twisting the motion of its neighbours
_OUTLIER = 2.5  # times the typical distance from the group's median motion
_SMALLEST_OUTLIER = 1.5  # mm
_USUAL_VARIETY = 0.6  # of the median motion's size; people differ by this much in how hard they pull a face


class Origin(StrEnum):
    OWN = "own"
    IMPORTED = "imported"
    BUILT_IN = "built-in"


@dataclass(frozen=True, eq=False)
class Motion:
    """One subject's points before and after an expression, both (POINT_COUNT, 3) in the neutral scan's face frame.

    The rows are `MODELLED`, then the outer points. The head's own movement has been taken out of `moved`.
    """

    subject: str
    expression: str
    neutral: np.ndarray
    moved: np.ndarray
    scans: tuple[int, int] | None = None  # the ids of the neutral and the expression scan, in a project's own group

    @cached_property
    def mapping(self) -> np.ndarray:
        """(2, POINT_COUNT, 94). Times a target's 94 landmarks, it gives the neutral and the moved points on it.

        This is the paper's spline phi, solved once for all targets.
        """
        shares = ThinPlateSpline.fit(self.neutral[: len(MODELLED)], np.eye(len(MODELLED)), _STIFFNESS)
        return np.array([shares(self.neutral), shares(self.moved)])


@dataclass(frozen=True, eq=False)
class ControlGroup:
    motions: tuple[Motion, ...]
    origin: Origin

    @cached_property
    def key(self) -> str:
        """Changes with any of its motions."""
        return digest(*(part for each in self.motions for part in (each.expression, each.neutral, each.moved)))

    @property
    def scans(self) -> tuple[int, ...]:
        """The ids of the project's scans that it was learned from."""
        return tuple(sorted({scan for motion in self.motions for scan in motion.scans or ()}))

    @property
    def expressions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(motion.expression for motion in self.motions))

    @property
    def subjects(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(motion.subject for motion in self.motions))

    @property
    def description(self) -> str:
        """Says which group this is, for a status line or a report."""
        name = {
            Origin.OWN: "the project's control group",
            Origin.IMPORTED: "an imported control group",
            Origin.BUILT_IN: "the built-in expression library",
        }[self.origin]
        count = len(self.subjects)
        return f"{name} ({count} {'simulated ' * (self.origin == Origin.BUILT_IN)}subject{'s' * (count != 1)})"

    def of(self, expression: str) -> tuple[Motion, ...]:
        """Its motions for an expression, whatever the letter case."""
        wanted = expression.strip().casefold()
        motions = tuple(each for each in self.motions if each.expression.casefold() == wanted)
        if not motions:
            known = ", ".join(self.expressions)
            raise ProjectError(f"There is no expression {expression!r} in {self.description}. Choose from: {known}.")
        return motions

    def outliers(self) -> dict[Motion, float]:
        """The motions unlike the others of their expression, with their RMS distance in mm from the median one."""
        found: dict[Motion, float] = {}
        for motions in map(self.of, self.expressions):
            shifts = np.array([(each.moved - each.neutral)[: len(MODELLED)] for each in motions])
            usual = np.median(shifts, 0)
            distances = np.sqrt(((shifts - usual) ** 2).sum(2).mean(1))
            size = np.sqrt((usual**2).sum(1).mean())
            limit = max(_OUTLIER * np.median(distances), _USUAL_VARIETY * size, _SMALLEST_OUTLIER)
            found |= {each: float(far) for each, far in zip(motions, distances, strict=True) if far > limit}
        return found
