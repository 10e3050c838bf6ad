"""A control subject's two faces, made ready for viewing. Call this in a task."""

from dataclasses import dataclass, replace

from facelab.core.expression.group import Motion
from facelab.core.expression.interior import Interior
from facelab.core.geometry.transform import Transform
from facelab.core.workflows.expression.sources import source_frames, stand_in
from facelab.gui.document import Document
from facelab.gui.view.display import DisplayScan, prepare_scan
from facelab.gui.view.loading import load_display


@dataclass(frozen=True, eq=False)
class SourcePair:
    """Both displays' frames lead to the frame of `motion`. `interior` lies behind a stand-in's open mouth."""

    motion: Motion
    neutral: DisplayScan
    expressive: DisplayScan
    interior: Interior | None = None


def load_pair(document: Document, motion: Motion) -> SourcePair:
    """The subject's own scans, or a stand-in if the group has none."""
    if motion.scans is None:
        neutral, moved = stand_in(motion)
        first, second = (prepare_scan(mesh, None, Transform()) for mesh in (neutral, moved.mesh))
        return SourcePair(motion, first, second, moved.interior)
    frames = source_frames(document.study, motion.scans)
    first, second = (
        replace(load_display(document, each), frame=frame) for each, frame in zip(motion.scans, frames, strict=True)
    )
    return SourcePair(motion, first, second)
