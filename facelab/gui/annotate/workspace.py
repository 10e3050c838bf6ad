"""Annotate: the scan with its tools, beside panels for placing, checking, measuring and observers."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QApplication, QHBoxLayout, QLineEdit, QTabWidget, QVBoxLayout, QWidget

from facelab.core.landmarks.labels import BOUNDARY, SPLIT
from facelab.core.workflows.annotation.review import ReviewQueue, refresh_proposals
from facelab.gui.annotate.check_panel import CheckPanel
from facelab.gui.annotate.editor import Editor
from facelab.gui.annotate.framing import reveal
from facelab.gui.annotate.hint_bar import HintBar
from facelab.gui.annotate.landmark_view import LandmarkView
from facelab.gui.annotate.measure_panel import MeasurePanel
from facelab.gui.annotate.menus import Menus
from facelab.gui.annotate.observers_panel import ObserversPanel
from facelab.gui.annotate.place_panel import PlacePanel
from facelab.gui.annotate.scheme_editor import SchemeEditor
from facelab.gui.annotate.session import Session
from facelab.gui.document import Document
from facelab.gui.expressions.preview import ExpressionPreview
from facelab.gui.view.overlays import Shading
from facelab.gui.widgets import splitter
from facelab.gui.workspace import Workspace

_HIDDEN_BY, _GUESS_HIDDEN_BY = 3.0, 25.0  # mm of scan before a point, and before the likely place of an unplaced one


class AnnotateWorkspace(Workspace):
    gestures = (
        ("Click", "Place the current point and go on to the next"),
        ("Drag a point", "Slide it over the surface"),
        ("Drag a row of the list", "Change the order in which the points are clicked"),
        ("Esc", "Cancel the drag; or select no point, so that clicks do nothing"),
        ("Arrows, Shift+arrows", "Nudge the point by 0.2 mm, or by 1 mm"),
        ("Drag, or right drag", "Turn the view. The right button never moves a point"),
        ("Shift+drag, middle drag", "Pan"),
        ("Wheel, pinch", "Zoom toward the pointer"),
        ("Ctrl+drag", "Move the light, with the movable-light shading"),
    )

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.session = Session(document, self)
        self.editor = Editor(self.session)
        self.scheme_editor = SchemeEditor(self.session, self)
        self.queue = ReviewQueue(document.study)
        self.view = LandmarkView(self.session, self.editor, self.scheme_editor)
        self.hints = HintBar(self.session, self.editor)
        self.preview = ExpressionPreview(document)
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._previewing = self._turning = False
        self._lay_out(Menus(self))
        self.setFocusProxy(self.view)
        self.session.selected.connect(self._turn_by_itself)
        self.session.stepped.connect(self._reveal)
        self.session.changed.connect(self._show_preview)
        self.tabs.currentChanged.connect(self._show_preview)

    def _lay_out(self, menus: Menus) -> None:
        self.menus = menus
        self.place = PlacePanel(self.session, self.scheme_editor, menus.point_actions, menus.scheme_tools)
        self.checks = CheckPanel(self.session, self.queue)
        self.measures = MeasurePanel(self.session, self.view)
        self.observers = ObserversPanel(self.session, self.view)
        panels = {"Place": self.place, "Check": self.checks, "Measure": self.measures, "Observers": self.observers}
        for name, panel in panels.items():
            self.tabs.addTab(panel, name)
        middle = QWidget()
        column = QVBoxLayout(middle)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        views = QHBoxLayout()
        views.addWidget(self.view, 1)
        column.addWidget(menus.toolbar)
        column.addLayout(views, 1)
        column.addWidget(self.hints)
        self.preview.setContentsMargins(6, 0, 6, 4)
        side = splitter("preview", Qt.Orientation.Vertical, {self.tabs: 520, self.preview: 180})
        self.preview.enlarge_beside(self.view, views, side)
        across = splitter("annotate", Qt.Orientation.Horizontal, {middle: 760, side: 340})
        for panes in (side, across):
            panes.setStretchFactor(0, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(across)

    def showEvent(self, event: QShowEvent) -> None:
        self.session.set_active(True)

    def hideEvent(self, event: QHideEvent) -> None:
        self.session.set_active(False)

    def take_dropped(self, paths: list[Path]) -> bool:
        if is_scheme := len(paths) == 1 and paths[0].suffix.lower() == ".toml":
            self.scheme_editor.use(paths[0])
        return is_scheme

    # Moving about

    def show_point(self, scan_id: int, label: str) -> None:
        self.session.request(scan_id, label)
        self.view.setFocus()

    def step_scan(self, step: int) -> None:
        self._open(self.document.neighbour(step), "There is no other scan in the list.")

    def next_unfinished(self) -> None:
        labels = set(self.session.scheme.labels)
        following = self.document.neighbour(1, lambda scan: not labels.issubset(scan.settled))
        here, otherwise = (
            self.document.current_id,
            "No other scan in the list is unfinished. Ctrl+E exports the landmarks.",
        )
        if following is None or not self.document.project.info(following).proposed:
            self._open(following, otherwise)
            return

        def go(_: object) -> None:
            if self.document.current_id == here and following in self.document.project:
                self._open(following, otherwise)

        # Before it is shown, so that no point moves under the eyes of the person who is about to confirm it.
        self.document.tasks.run(
            lambda progress: refresh_proposals(self.document.study, following), go, key="annotate.next", failed=go
        )

    def confirm_scan(self) -> None:
        if self.session.sketch is None:
            self.editor.confirm_scan(then=self.next_unfinished)

    def confirm(self) -> None:
        """Accepts the current point, or what is being drawn."""
        (self.scheme_editor.finish if self.session.sketch else self.editor.confirm)()

    def clear(self) -> None:
        """Unplaces the current point, or takes back the last click of a drawing."""
        (self.scheme_editor.take_back if self.session.sketch else self.editor.clear)()

    def next_doubtful(self) -> None:
        if found := self.queue.take(self.document.order):
            self.show_point(*found)
        else:
            self.document.tell("There are no proposals to review.")

    def step_point(self, step: int) -> None:
        session = self.session
        if session.info is None:
            return
        order = list(dict.fromkeys([*session.scheme.labels, *BOUNDARY, *SPLIT, *session.others]))
        if session.current in order:
            session.select(order[(order.index(session.current) + step) % len(order)])
        else:
            session.advance()
            session.select(session.current or order[0])

    def unless_typing(self, run: Callable[[], object]) -> Callable[[], object]:
        """Enter in the browser's search field must not confirm a point; it hands the keyboard back."""
        return lambda: self.view.setFocus() if isinstance(QApplication.focusWidget(), QLineEdit) else run()

    def _open(self, scan_id: int | None, otherwise: str) -> None:
        if scan_id is None:
            self.document.tell(otherwise)
        else:
            self.document.set_current(scan_id)
        self.view.setFocus()

    # The view

    def turn_to_point(self) -> None:
        """Looks from the side that the scheme recommends, or else from one that shows the point."""
        if self.session.current and self.session.info:
            self.view.look_from(self.session.scheme.definition(self.session.current).view)
            self._reveal()

    def set_turning(self, turning: bool) -> None:
        self._turning = turning

    def set_previewing(self, previewing: bool) -> None:
        self._previewing = previewing
        self._show_preview()

    def set_shading(self, shading: Shading) -> None:
        self.session.wants_curvature = shading == Shading.CURVATURE
        self.document.tasks.cancel("annotate.shading")
        if self.session.wants_curvature and (display := self.session.display):
            self.document.tasks.run(
                lambda progress: display.relief.curvature,
                lambda _: self.view.set_shading(shading),
                key="annotate.shading",
            )
        else:
            self.view.set_shading(shading)
        if shading == Shading.LIGHT:
            self.document.tell("Ctrl+drag moves the light.")

    def _show_preview(self) -> None:
        if self.preview.parent():  # without one, it would open as a window of its own
            self.preview.setVisible(self._previewing and not self.session.blind and self.tabs.currentIndex() == 0)

    def _turn_by_itself(self) -> None:
        if self._turning and self.session.armed and self.session.info:
            self.turn_to_point()

    def _reveal(self) -> None:
        """Brings the selected point into view; for an unplaced one, the part of the scan where it will be."""
        session, scheme = self.session, self.session.scheme
        group = scheme.groups.get(session.group or "")
        label = group.labels[len(group.labels) // 2] if group else session.current
        if label is None or session.display is None or self.view.scan is not session.display:
            return
        best_view = scheme.definition(group.points[0] if group else label).view
        if session.shown.placed(label):
            reveal(self.view, session.shown.positions([label])[0], best_view, _HIDDEN_BY)
        elif label in scheme.reference and (frame := session.frame):
            likely = session.display.locator.closest(frame.inverse()(scheme.reference[label])).points[0]
            reveal(self.view, likely, best_view, _GUESS_HIDDEN_BY)
