"""The few scans that are in memory, each with what has been built for it."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.project.store import Project

Built = TypeVar("Built")
_KEPT_SCANS = 5
_KEPT_TRIANGLES = 6_500_000


class LoadedScan:
    """A scan's surface in millimetres. Its labels and landmarks change, so ask the project for those."""

    def __init__(self, scan_id: int, mesh: Mesh, appearance: Appearance) -> None:
        self.id, self.mesh, self.appearance = scan_id, mesh, appearance
        self._built: dict[Callable[..., Any], Any] = {}
        self._locks: dict[Callable[..., Any], threading.Lock] = {}

    def built(self, build: Callable[["LoadedScan"], Built]) -> Built:
        """`build(self)`, made once for as long as the scan is loaded. `build` is a module-level function."""
        with self._locks.setdefault(build, threading.Lock()):
            if build not in self._built:
                self._built[build] = build(self)
            return self._built[build]

    @property
    def locator(self) -> SurfaceLocator:
        return self.built(_locator)


def _locator(scan: LoadedScan) -> SurfaceLocator:
    return SurfaceLocator(scan.mesh)


class LoadedScans:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._recent: OrderedDict[tuple[int, float], LoadedScan] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, scan_id: int) -> LoadedScan:
        key = scan_id, self._project.info(scan_id).mm_per_unit
        scan = self._recent.get(key) or LoadedScan(
            scan_id, self._project.mesh(scan_id), self._project.appearance(scan_id)
        )
        with self._lock:
            scan = self._recent.setdefault(key, scan)
            self._recent.move_to_end(key)
            while len(self._recent) > _KEPT_SCANS or (len(self._recent) > 1 and self._triangles() > _KEPT_TRIANGLES):
                self._recent.popitem(last=False)
        return scan

    def clear(self) -> None:
        self._recent.clear()

    def _triangles(self) -> int:
        return sum(len(scan.mesh.faces) for scan in self._recent.values())
