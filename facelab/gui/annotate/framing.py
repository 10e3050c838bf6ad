"""Moving the view just enough to show a point."""

import numpy as np
from PySide6.QtCore import QPointF

from facelab.gui.view.scan_view import ScanView

_MARGIN, _LANDING = 0.03, 0.2  # of the view, from its edges: where a point counts as out of it, and where it is put
_OTHER_VIEWS = ("front", "right oblique", "left oblique", "right", "left", "below", "above")


def reveal(view: ScanView, point: np.ndarray, best_view: str, hidden_by: float) -> None:
    """Turns if over `hidden_by` mm of the scan lie before the point, and pans if it is off screen. The zoom stays."""
    start = view.camera
    if _depth_behind(view, point) > hidden_by:
        for viewpoint in (best_view, *_OTHER_VIEWS, None):
            view.set_camera(start.facing(viewpoint) if viewpoint else start)
            if _depth_behind(view, point) <= hidden_by:
                break
    size = np.array([view.width(), view.height()])
    pixel = view.project(point[None])[0]
    if (np.abs(pixel / size - 0.5) > 0.5 - _MARGIN).any():
        shift = np.clip(pixel, _LANDING * size, (1 - _LANDING) * size) - pixel
        view.set_camera(view.camera.panned(shift[0], shift[1], (view.width(), view.height())))


def _depth_behind(view: ScanView, point: np.ndarray) -> float:
    """The mm by which a point lies behind the first skin in its line of sight."""
    assert view.scan is not None
    origin, direction = view.ray(QPointF(*view.project(point[None])[0]))
    return float(np.linalg.norm(point - origin) - view.scan.locator.cast(origin, direction).distances[0])
