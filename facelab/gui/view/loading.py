"""A project's scans made ready for a view. Each is prepared once, whichever workspace asks; call this in a task."""

from dataclasses import replace

from facelab.gui.document import Document
from facelab.gui.view.display import DisplayScan, prepare_scan


def load_display(document: Document, scan_id: int) -> DisplayScan:
    """In the face frame that was found at import."""
    scan = document.study.scan(scan_id)
    display = scan.held("display", lambda: prepare_scan(scan.mesh, scan.appearance, locator=scan.locator))
    return replace(display, frame=scan.frame, view_scale=scan.info.view_scale)
