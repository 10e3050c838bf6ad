"""The steps of the transfer, and what each draws over the three faces."""

from enum import IntEnum

import numpy as np

from facelab.core.expression.group import AVERAGE_OUTER
from facelab.core.expression.transfer import Target
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.landmarks.resampling import GEODESIC
from facelab.gui import theme
from facelab.gui.expressions.sources import SourcePair
from facelab.gui.view.overlays import Arrows, Lines, Markers
from facelab.gui.view.scan_view import ScanView


class Stage(IntEnum):
    RESULT = 0
    ALIGN = 1
    MAP = 2
    TRANSFER = 3
    SPLINE = 4
    APPLY = 5
    DETAIL = 6

    @property
    def title(self) -> str:
        return f"{self.value} {self.name.capitalize()}" if self.value else "Result"

    @property
    def deformed(self) -> bool:
        """Whether the target has the expression yet."""
        return self in (Stage.RESULT, Stage.APPLY, Stage.DETAIL)


EXPLANATIONS = {
    Stage.RESULT: "Steps 1 to 6 show how the expression gets from a control subject to this face.",
    Stage.ALIGN: "The control's two scans are aligned on the eye and nose points (green), which hardly move. "
    "The arrows that remain are the expression.",
    Stage.MAP: "A thin-plate spline maps the control's neutral landmarks to the target's: 20 manual (orange) and 74 "
    "geodesic (blue). Outer points (purple) go along.",
    Stage.TRANSFER: "That spline carries the arrows over, turned and scaled to suit the target. "
    "The target's arrows are the blend of all the subjects that have weight.",
    Stage.SPLINE: "A second spline spreads the arrows over the surface. Boundary points (rings) hold still, "
    "and along the split (yellow) the lips may part.",
    Stage.APPLY: "Every vertex moves by the second spline, and the landmarks and the texture go with it. "
    "This is all that the paper does.",
    Stage.DETAIL: "The detail layer adds what the splines cannot carry: lids, the fold beside the nose, cheeks and "
    "brows. The fitted template says where each goes on this face.",
}

_COUNTS = (len(STABLE), len(MANUAL) - len(STABLE), len(GEODESIC), len(AVERAGE_OUTER))


def mark_sources(stage: Stage, pair: SourcePair, neutral: ScanView, expressive: ScanView) -> None:
    first, second = ((display.frame or Transform()).inverse() for display in (pair.neutral, pair.expressive))
    before, after = pair.motion.neutral, pair.motion.moved
    arrows = Arrows(first(before), first(after), theme.BLUE, 1.2)
    neutral.set_overlay("arrows", arrows if stage in (Stage.ALIGN, Stage.TRANSFER) else None)
    neutral.set_overlay(
        "points", _markers(first(before), stage, 1.8) if Stage.ALIGN <= stage <= Stage.TRANSFER else None
    )
    expressive.set_overlay(
        "points", _markers(second(after), stage, 1.8) if stage in (Stage.ALIGN, Stage.TRANSFER, Stage.APPLY) else None
    )


def mark_target(stage: Stage, view: ScanView, target: Target, motion: np.ndarray, boundary: bool, split: bool) -> None:
    to_scan = target.frame.inverse()
    before, after = to_scan(target.points), to_scan(target.points + motion)
    arrows = Arrows(before, after, "#ffffff" if stage == Stage.SPLINE else theme.BLUE, 2)
    view.set_overlay("arrows", arrows if stage in (Stage.TRANSFER, Stage.SPLINE) else None)
    view.set_overlay(
        "points",
        _markers(after if stage.deformed else before, stage, 2.6) if Stage.MAP <= stage <= Stage.APPLY else None,
    )
    rings = Markers(to_scan(target.boundary), theme.YELLOW, 6, hollow=True)
    view.set_overlay("boundary", rings if boundary and stage in (Stage.SPLINE, Stage.APPLY) else None)
    line = Lines([to_scan(target.mouth.points)], theme.YELLOW, 2, on_top=True)
    view.set_overlay("split", line if split and stage == Stage.SPLINE else None)


def _markers(points: np.ndarray, stage: Stage, radius: float) -> Markers:
    radius *= 0.7 if stage in (Stage.TRANSFER, Stage.SPLINE) else 1  # to leave room for the arrows
    stable = (theme.GREEN, 2 * radius) if stage == Stage.ALIGN else (theme.ORANGE, 1.3 * radius)
    looks = (stable, (theme.ORANGE, 1.3 * radius), (theme.SKY, radius), (theme.PURPLE, radius))
    colours, radii = zip(*(look for look, count in zip(looks, _COUNTS, strict=True) for _ in range(count)), strict=True)
    return Markers(points, colours, radii)
