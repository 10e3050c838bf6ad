"""The scan being annotated: loading it, its points as shown, and all that follows from them."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import ANCHORS, BOUNDARY, SPLIT
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.progress import Progress
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import BLIND_SETTING, SCHEME_SETTING
from facelab.core.workflows.annotation.placing import Derived, derive, needs_anchors
from facelab.gui.annotate.sketch import Sketch
from facelab.gui.document import Document
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.loading import load_display

HELPERS = (*BOUNDARY, *SPLIT)


class Session(QObject):
    """Follows the document's current scan while `active`. `display` is None until that scan is ready to be edited."""

    opened = Signal()  # another scan, or none, is in `display`
    changed = Signal()  # the stored points, the scheme, or blind mode
    moved = Signal()  # what is drawn: all of the above, a drag, or derived points
    selected = Signal()  # `current`, `group` or `sketch`
    stepped = Signal()  # after `selected`, when the user went to a point that may be out of sight

    def __init__(self, document: Document, parent: QObject) -> None:
        super().__init__(parent)
        self.document = document
        self.scheme = document.study.scheme
        self.blind = document.study.blind
        self.display: DisplayScan | None = None
        self.surface: GeodesicSurface | None = None
        self.landmarks = LandmarkSet()  # as stored; in blind mode, without proposals
        self.derived = Derived()
        self.current: str | None = None
        self.armed = False  # a click on the surface places `current`
        self.group: str | None = None  # the curve or patch that is selected, in place of a point
        self.sketch: Sketch | None = None  # while there is one, clicks draw it
        self.dragged: dict[str, Landmark] = {}
        self.wants_curvature = False
        self.problem = ""  # why the current scan cannot be shown
        self._open_key: tuple[int, str] | None = None
        self._requested: tuple[int, str] | None = None
        self._active = self._deriving = self._derived_is_stale = self._opening = False
        # Not at once: a worker that started in mid-click would slow the click by competing for the interpreter.
        self._derive_soon = QTimer(self, singleShot=True, interval=0)
        self._derive_soon.timeout.connect(self._derive)
        document.current_changed.connect(self._follow)
        document.scans_changed.connect(self._follow)
        document.landmarks_changed.connect(self._landmarks_changed)
        document.setting_changed.connect(self._setting_changed)

    @property
    def info(self) -> ScanInfo | None:
        """Of the scan that is ready to be edited."""
        current = self.document.current
        return current if self.display and current and self._open_key == (current.id, current.surface_key) else None

    @property
    def shown(self) -> LandmarkSet:
        """All points as they are drawn, derived ones and one in mid-drag included."""
        kept = {label: point for label, point in self.landmarks.points.items() if point.settled or label not in HELPERS}
        return replace(self.landmarks, points=self.derived.points | kept | self.dragged)

    @property
    def needs_anchors(self) -> bool:
        return not self.blind and self.info is not None and needs_anchors(self.info, self.landmarks)

    @property
    def others(self) -> list[str]:
        """The scan's points that the scheme does not list."""
        listed = {*self.scheme.labels, *self.scheme.semilandmarks, *HELPERS}
        return [label for label in self.landmarks.points if label not in listed]

    @property
    def frame(self) -> Transform | None:
        return self.document.study.scan(self.info.id).frame_with(self.landmarks) if self.info else None

    def is_settled(self, label: str) -> bool:
        return label in self.landmarks.points and self.landmarks.points[label].settled

    def set_active(self, active: bool) -> None:
        self._active = active
        if active:
            self._follow()
            self._read()
            self._load_ahead()
        else:  # other workspaces need the room, and only ever walk on the current scan
            self.document.study.cache.forget_of_dense(["geodesics"], but=self.document.current_id)

    def select(self, label: str | None, *, armed: bool = True) -> None:
        """A point, or a curve or patch. Any drawing is given up."""
        self.current, self.group = (None, label) if label in self.scheme.groups else (label, None)
        self.armed, self.sketch = armed and self.current is not None, None
        self.selected.emit()
        if armed and label and not self._opening:
            self.stepped.emit()

    def set_sketch(self, sketch: Sketch | None) -> None:
        self.current, self.group, self.armed, self.sketch = None, None, False, sketch
        self.selected.emit()

    def advance(self) -> None:
        """To the next point that still needs a person, if there is one."""
        order = [*ANCHORS] if self.needs_anchors else list(self.scheme.labels)
        for group in (BOUNDARY, SPLIT):
            if self.current in group and self.current not in order:
                order = list(group[group.index(self.current) :])
        if self.current in order:
            at = order.index(self.current) + 1
            order = order[at:] + order[:at]
        self.select(next((label for label in order if not self.is_settled(label)), None))

    def request(self, scan_id: int, label: str) -> None:
        """Selects a point once its scan is open."""
        self._requested = scan_id, label
        self.document.set_current(scan_id)
        if self.info:
            self._select_first()

    def drag(self, label: str, point: np.ndarray | None) -> None:
        """Shows a point elsewhere without storing it; None puts it back."""
        self.dragged = {} if point is None else {label: Landmark.at(point)}
        self.moved.emit()
        self._derive_soon.start()

    def _follow(self) -> None:
        current = self.document.current
        key = (current.id, current.surface_key) if current else None
        if not self._active or key == self._open_key:
            return
        self._open_key, self.problem = key, ""
        self._show(None)
        if current:
            work = lambda progress: self._load(current.id, progress)  # noqa: E731
            self.document.tasks.run(work, self._show, key="annotate.open", failed=self._refuse)

    def _load(self, scan_id: int, progress: Progress) -> DisplayScan:
        display = load_display(self.document, scan_id)
        progress("", 0, 0)
        if self.wants_curvature:
            display.relief.curvature  # noqa: B018 - cached, so that drawing need not wait for it
        return display

    def _show(self, display: DisplayScan | None) -> None:
        if display is None:
            self.document.tasks.cancel("annotate.open")
            self.document.tasks.cancel("annotate.surface")
        self.display, self.surface, self.derived, self.dragged = display, None, Derived(), {}
        self.landmarks, self.current, self.armed = LandmarkSet(), None, False
        self._read()
        self.opened.emit()
        self._select_first()
        if info := self.info:
            work = lambda progress: self.document.study.scan(info.id).geodesics  # noqa: E731
            self.document.tasks.run(work, self._take_surface, key="annotate.surface")

    def _refuse(self, error: Exception) -> None:
        self.problem = str(error)
        self.opened.emit()
        self.document.failed.emit(error)

    def _select_first(self) -> None:
        if self.info is None:
            self.select(None)
        elif self._requested and self._requested[0] == self.info.id:
            label, self._requested = self._requested[1], None
            self.select(label or None)
        else:
            self._opening = True  # the view stays as it was on the last scan
            self.advance()
            self._opening = False

    def _take_surface(self, surface: GeodesicSurface) -> None:
        self.surface = surface
        self._derive()
        self._load_ahead()

    def _load_ahead(self) -> None:
        if self.surface and self._active and (following := self.document.neighbour()) is not None:

            def prefetch(progress: Progress) -> GeodesicSurface:
                self._load(following, progress)
                return self.document.study.scan(following).geodesics

            # If it cannot be read, opening it will say so.
            self.document.tasks.run(prefetch, key="annotate.prefetch", failed=lambda error: None)

    def _landmarks_changed(self, scan_ids: set[int]) -> None:
        if self._active and self.info and self.info.id in scan_ids:
            before = self.landmarks
            self._read()
            if (before.observer, before.sitting) != (self.landmarks.observer, self.landmarks.sitting):
                self.current = None
                self.advance()
            elif undone := [label for label in before.settled().points if not self.is_settled(label)]:
                order = {label: place for place, label in enumerate(self.scheme.labels)}
                self.select(min(undone, key=lambda label: order.get(label, len(order))))
            elif self.armed and self.current in self.landmarks.settled().points.keys() - before.settled().points.keys():
                self.advance()  # it was redone or imported, and the next click must not move it

    def _setting_changed(self, name: str) -> None:
        if name in (SCHEME_SETTING, BLIND_SETTING):
            edited = name == SCHEME_SETTING and self.document.study.scheme.name == self.scheme.name
            self.scheme, self.blind = self.document.study.scheme, self.document.study.blind
            chosen, self.current, self.group = self.group or self.current, None, None
            self.derived = self.derived if edited else Derived()
            self._read()
            if edited and chosen in (*self.scheme.labels, *self.scheme.groups):
                self.select(chosen, armed=False)
            else:
                self._select_first()

    def _read(self) -> None:
        if info := self.info:
            stored = self.document.project.landmarks(info.id)
            self.landmarks = stored.settled() if self.blind else stored
        self.changed.emit()
        self.moved.emit()
        self._derive_soon.start()

    def _derive(self) -> None:
        """One run at a time, and each is shown: cancelling the last at every mouse move would show none."""
        self._derived_is_stale = self._deriving
        if self._deriving or (surface := self.surface) is None or self.info is None:
            return
        scan, scheme = self.document.study.scan(self.info.id), self.scheme
        landmarks, quick = self.landmarks.updated(self.dragged), bool(self.dragged)

        def work(progress: Progress) -> Derived:
            return derive(scan, landmarks, scheme, quick=quick)

        def show(derived: Derived) -> None:
            if surface is self.surface:
                self.derived = replace(derived, findings=self.derived.findings) if quick else derived
                self.moved.emit()

        def again() -> None:
            self._deriving = False
            if self._derived_is_stale:
                self._derive()

        self._deriving = True
        self.document.tasks.run(work, show, ended=again)
