"""A project's scans made ready for a view. Each is prepared once, whichever workspace asks; call these in a task."""

from dataclasses import replace

from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.gui.document import Document
from facelab.gui.loaded import LoadedScan
from facelab.gui.view.display import DisplayScan, prepare_scan


def load_display(document: Document, scan_id: int) -> DisplayScan:
    """In the face frame that was found at import."""
    return replace(document.load(scan_id).built(_display), frame=document.project.info(scan_id).frame)


def geodesic_surface(scan: LoadedScan) -> GeodesicSurface:
    """For `LoadedScan.built`."""
    return GeodesicSurface(scan.mesh, scan.locator)


def _display(scan: LoadedScan) -> DisplayScan:
    return prepare_scan(scan.mesh, scan.appearance, locator=scan.locator)
