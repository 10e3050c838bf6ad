"""The 3D view in which points are placed, dragged and nudged."""

from enum import StrEnum

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QColor, QFocusEvent, QKeyEvent, QMouseEvent, QPen

from facelab.core.landmarks.resampling import GEODESIC_LAYERS
from facelab.core.workflows.annotation.placing import preview_curve
from facelab.gui import theme
from facelab.gui.annotate.editor import Editor
from facelab.gui.annotate.looks import look_of
from facelab.gui.annotate.magnifier import Magnifier
from facelab.gui.annotate.scheme_editor import SchemeEditor
from facelab.gui.annotate.session import HELPERS, Session
from facelab.gui.annotate.sketch import Kind, Sketch
from facelab.gui.annotate.tracks import draw_tracks
from facelab.gui.view.overlays import Lines, Markers
from facelab.gui.view.painting import OUTLINE, Sheet
from facelab.gui.view.scan_view import CLICK_SLACK, ScanView

REACH = 9  # pixels from a marker within which it can be grabbed
NUDGE, LARGE_NUDGE = 0.2, 1.0  # mm
THROUGH_A_HOLE = 8.0  # mm; a hit this far behind a hole's patch is the far side of the head
_ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}


class Layer(StrEnum):
    POINTS = "Landmarks"
    NAMES = "All names"
    CURVES = "Curves and patches"
    FIRST = "First geodesic layer"
    SECOND = "Second geodesic layer"
    HELPERS = "Boundary and split points"


class LandmarkView(ScanView):
    """Only a left drag that starts on a marker moves it. The right and middle buttons never touch a point."""

    def __init__(self, session: Session, editor: Editor, scheme_editor: SchemeEditor) -> None:
        super().__init__()
        self._session, self._editor, self._scheme_editor = session, editor, scheme_editor
        self.layers = {Layer.POINTS, Layer.CURVES, Layer.FIRST, Layer.HELPERS}
        self.magnifier = Magnifier(self)
        self._labels: list[str] = []
        self._points = np.empty((0, 3))
        self._hovered: str | None = None
        self._grabbed: tuple[str, QPointF, QPointF] | None = None  # the label, the press, and the marker from there
        self._second_click = False
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.clicked.connect(self._click)
        session.opened.connect(self._open)
        session.changed.connect(self._follow_frame)
        session.moved.connect(self._draw)
        session.selected.connect(self._draw)
        session.selected.connect(self._draw_sketch)
        self._open()

    def show_layer(self, layer: Layer, shown: bool) -> None:
        self.layers = self.layers | {layer} if shown else self.layers - {layer}
        self._draw()

    def pick(self, position: QPointF) -> np.ndarray | None:
        """Over a hole, the point is on the patch that closes it."""
        point, surface = super().pick(position), self._session.surface
        if surface is None:
            return point
        origin, direction = self.ray(position)
        patched = surface.repaired_locator.cast(origin, direction).points[0]
        if np.isnan(patched).any() or (point is not None and (point - patched) @ direction < THROUGH_A_HOLE):
            return point
        settled, on_the_scan = surface.settle(patched[None])
        return point if on_the_scan[0] else settled[0]

    def paint_tools(self, sheet: Sheet) -> None:
        if self._session.current in self._labels:
            centre = QPointF(*sheet.pixels(self._points[[self._labels.index(self._session.current)]])[0])
            sheet.painter.setBrush(Qt.BrushStyle.NoBrush)
            for pen in (QPen(OUTLINE, 3.5), QPen(QColor(theme.YELLOW), 1.8)):
                sheet.painter.setPen(pen)
                sheet.painter.drawEllipse(centre, 9, 9)
        self.magnifier.paint(sheet)

    def _open(self) -> None:
        session, current = self._session, self._session.document.current
        self._grabbed = self._hovered = None
        if session.display:
            self.set_scan(session.display)
            self._follow_frame()
            if session.display.frame is None:
                self.look_from("front")
        elif current is None or session.problem:
            self.set_scan(None)
        # Otherwise the last scan stays until the next is ready, which is calmer than a blank.
        self.set_caption(current.name if current and session.display else f"Opening {current.name}…" if current else "")
        idle = "No scans yet. Drop files or folders here, or press Ctrl+I."
        self.set_placeholder(session.problem or (f"Opening {current.name}…" if current else idle))

    def _follow_frame(self) -> None:
        if self.scan is self._session.display and (frame := self._session.frame):
            self.set_frame(frame)

    def _draw(self) -> None:
        session, shown = self._session, self._session.shown
        visible = Layer.POINTS in self.layers
        for index, (layer, colour) in enumerate(((Layer.FIRST, "#8fd3ff"), (Layer.SECOND, "#7b2fd6"))):
            paths = session.derived.paths[index] if visible and layer in self.layers else ()
            for over_hole in (False, True):
                lines = [path.points for path in paths if path.crosses_hole == over_hole]
                self.set_overlay(f"{layer} {over_hole}", Lines(lines, colour, 1.0, dashed=over_hole, aid=True))
            labels = GEODESIC_LAYERS[index] if paths else ()
            self.set_overlay(layer, Markers(shown.positions(labels), colour, 2.2, landmarks=labels))
        group = session.scheme.groups.get(session.group or "")
        tracks = session.derived.tracks if visible and (group or Layer.CURVES in self.layers) else ()
        draw_tracks(self, tracks, group.labels if group else ())

        helpers = [label for label in HELPERS if Layer.HELPERS in self.layers or label == session.current]
        listed = dict.fromkeys([*session.scheme.labels, *session.others, *helpers]) if visible else {}
        first = (session.current, self._hovered)  # their names get the best places
        self._labels = sorted(filter(shown.placed, listed), key=lambda label: label not in first)
        self._points = shown.positions(self._labels)
        looks = [look_of(shown.points[label]) for label in self._labels]
        in_scheme = [
            label in session.scheme.labels and not session.scheme.definition(label).guide for label in self._labels
        ]
        names = [
            label if label in first or (Layer.NAMES in self.layers and main) else ""
            for label, main in zip(self._labels, in_scheme, strict=True)
        ]
        colours, hollow = [look.colour for look in looks], [look.hollow for look in looks]
        radii = [3.8 if main else 2.8 for main in in_scheme]
        self.set_overlay(Layer.POINTS, Markers(self._points, colours, radii, names, hollow, self._labels))
        self._set_cursor()

    def _draw_sketch(self) -> None:
        session, sketch = self._session, self._session.sketch
        self.set_overlay(
            "sketch", Markers(np.reshape(sketch.positions, (-1, 3)), theme.YELLOW, 3.4) if sketch else None
        )
        if sketch is None or session.info is None or len(sketch.positions) < 2:
            session.document.tasks.cancel("annotate.sketch")
            self.set_overlay("sketched line", None)
            return
        scan = session.document.study.scan(session.info.id)
        corners = [sketch.kind == Kind.PATCH or label is not None for label in sketch.labels]
        session.document.tasks.run(
            lambda progress: preview_curve(scan, np.array(sketch.positions), corners, closed=sketch.is_complete),
            lambda lines: self.set_overlay("sketched line", Lines(lines, theme.YELLOW, 1.6)),
            key="annotate.sketch",
        )

    def _set_cursor(self) -> None:
        shape = Qt.CursorShape
        if self._session.dragged or self._session.sketch:
            self.setCursor(shape.CrossCursor)
        elif self._hovered and not self._wants_first_place():
            self.setCursor(shape.OpenHandCursor)
        else:
            self.setCursor(shape.CrossCursor if self._session.armed else shape.ArrowCursor)

    def _wants_first_place(self) -> bool:
        """Then a click places the point even close to another, as on the lips of a small picture."""
        return self._session.armed and not self._session.shown.placed(self._session.current or "")

    def _take_up(self, label: str) -> None:
        """Selects a point that is being adjusted, unless that would lose the user's place in the click order."""
        if not self._wants_first_place():
            self._session.select(label, armed=False)

    def _marker_at(self, position: QPointF) -> str | None:
        if not self._labels:
            return None
        apart = np.linalg.norm(self.project(self._points) - (position.x(), position.y()), axis=1)
        near = np.flatnonzero(apart <= REACH)
        near = near[self.shows(self._points[near])] if len(near) else near
        return self._labels[near[apart[near].argmin()]] if len(near) else None

    def _click(self, position: QPointF) -> None:
        session, marker = self._session, self._marker_at(position)
        if self._second_click or session.info is None:
            return
        if session.sketch:
            self._sketch(session.sketch, position, marker)
        elif marker and not self._wants_first_place() and not (session.armed and marker == session.current):
            session.select(marker, armed=False)
        elif not session.armed:
            session.select(None)
        elif (point := self.pick(position)) is None:
            session.document.tell("There is no surface there. Click on the scan, or press S to skip this point.")
        else:
            self._editor.place(point)

    def _sketch(self, sketch: Sketch, position: QPointF, marker: str | None) -> None:
        pixels = self.project(np.reshape(sketch.positions, (-1, 3)))
        again = np.flatnonzero(np.linalg.norm(pixels - (position.x(), position.y()), axis=1) <= REACH)
        if len(again):
            if again[0] == 0:
                self._scheme_editor.close_curve()
        elif sketch.kind != Kind.POINT and marker in self._session.scheme.labels:
            self._scheme_editor.extend(self._session.shown.positions([marker])[0], marker)
        elif (point := self.pick(position)) is not None:
            self._scheme_editor.extend(point, None)

    def _cancel_drag(self) -> None:
        if self._grabbed:
            label, self._grabbed = self._grabbed[0], None
            self._session.drag(label, None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._second_click = event.type() == QEvent.Type.MouseButtonDblClick  # it would place the next point too
        self._cancel_drag()
        alone = event.buttons() == Qt.MouseButton.LeftButton and not event.modifiers() and not self._session.sketch
        if alone and (label := self._marker_at(event.position())):
            marker = QPointF(*self.project(self._points[[self._labels.index(label)]])[0])
            self._grabbed = label, event.position(), marker - event.position()
        super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        if self._grabbed is None:
            self.magnifier.follow(None if event.buttons() else position)
            if not event.buttons() and (hovered := self._marker_at(position)) != self._hovered:
                self._hovered = hovered
                self._draw()
            super().mouseMoveEvent(event)
            return
        label, pressed_at, offset = self._grabbed
        if not self._session.dragged:
            if (position - pressed_at).manhattanLength() <= CLICK_SLACK:
                return
            self._take_up(label)
            if not self._editor.may_move(label):
                self._grabbed = None
                return
            self.forget_press()
        if (point := self.pick(position + offset)) is not None:
            self._session.drag(label, point)
        self.magnifier.follow(position + offset)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._grabbed = None
        if dragged := self._session.dragged:
            ((label, point),) = dragged.items()
            self._editor.move(label, np.array(point.position))
            self._session.drag(label, None)
        super().mouseReleaseEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        self.magnifier.follow(None)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._cancel_drag()  # the release will never arrive

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            if self._grabbed:
                self._cancel_drag()
                self.forget_press()
            else:
                self._session.select(None)
        elif event.key() in _ARROWS and not self._session.sketch:
            self._nudge(
                np.array(_ARROWS[Qt.Key(event.key())]), bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            )
        else:
            super().keyPressEvent(event)

    def _nudge(self, direction: np.ndarray, large: bool) -> None:
        """Along the surface, in a direction on the screen. While the current point is unplaced, the last one moves."""
        session = self._session
        label = session.current if session.current in self._labels else self._editor.last_placed
        if label is None or label not in self._labels or self.scan is None or not self._editor.may_move(label):
            return
        point = self._points[self._labels.index(label)]
        step = self.across(direction) * (LARGE_NUDGE if large else NUDGE)
        nearest = self.scan.locator.closest(np.array([point, point + step]))
        self._take_up(label)
        # A point over a hole must not jump to the hole's edge.
        self._editor.nudge(label, nearest.points[1] if nearest.distances[0] < 0.5 else point + step)
