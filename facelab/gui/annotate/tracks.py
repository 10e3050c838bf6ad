"""How curves and patches are drawn, on the scan and in the guide."""

from collections.abc import Collection, Sequence

import numpy as np

from facelab.core.landmarks.tracing import Track
from facelab.gui import theme
from facelab.gui.view.overlays import Lines, Markers
from facelab.gui.view.scan_view import ScanView

COLOUR = "#ff9ad5"


def draw_tracks(view: ScanView, tracks: Sequence[Track], selected: Collection[str] = (), radius: float = 2.4) -> None:
    """Shows the lines of tracks and their semilandmarks. Those with `selected` labels stand out."""
    for chosen, colour in ((False, COLOUR), (True, theme.YELLOW)):
        own = [track for track in tracks if any(label in selected for label in track.labels) == chosen]
        lines = [line for track in own for line in outlines(track)]
        points = np.vstack([np.empty((0, 3)), *(track.at(track.even) for track in own)])
        view.set_overlay(f"curves {colour}", Lines(lines, colour, 1.3))
        view.set_overlay(f"semilandmarks {colour}", Markers(points, colour, radius))


def outlines(track: Track) -> list[np.ndarray]:
    """A curve's line, or a patch's four sides."""
    samples = track.samples
    return [samples[0]] if track.is_curve else [samples[0], samples[-1], samples[:, 0], samples[:, -1]]
