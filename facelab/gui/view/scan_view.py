"""The 3D view of one scan."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRect, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QNativeGestureEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.geometry.transform import Transform
from facelab.gui import theme
from facelab.gui.view import canvas
from facelab.gui.view.camera import Camera
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.overlays import Drawn, ScalarMap, Shading, Solid
from facelab.gui.view.painting import Sheet, paint_note, paint_overlays, paint_scale
from facelab.gui.view.scene import Scene

CLICK_SLACK = 4  # pixels that the pointer may stray in a click
DEGREES_PER_PIXEL = 0.4
SMOOTH_FRAME = 0.045  # seconds; a slower view shows its preview while it moves
SLOW_FRAME = 0.25  # seconds; too long to spend on a small picture
THUMBNAIL = 220  # pixels
SETTLE_MS = 160
LARGEST_SMOOTHED = 4096  # pixels a side; the edges of a larger picture are fine enough as they are


class ScanView(QWidget):
    """Dragging with the left or right button turns; with the middle one or Shift, pans; with Ctrl, moves the light.

    Points given to it and by it are in the coordinates of the scan's mesh. Every setter is cheap: changes are drawn
    together at the next paint.
    """

    camera_changed = Signal(object)
    clicked = Signal(QPointF)

    def __init__(self, parent: QWidget | None = None, *, placeholder: str = "") -> None:
        super().__init__(parent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(80, 80)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self._scene = Scene()
        self._camera = Camera()
        self._frame: Transform | None = None
        self._drawn: dict[str, Drawn] = {}
        self._placeholder, self._caption = placeholder, ""
        self.disclosure = ""  # what readers of a saved picture should be told; offered as its caption
        self._rendered: canvas.Frame | None = None
        self._rendered_roughly = False
        self._seconds_per_triangle = 3e-7
        self._settling = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._settling.timeout.connect(self._settle)
        self._pressed_at: QPointF | None = None
        self._dragged_to: QPointF | None = None
        self._pivot = self._camera.target
        self.destroyed.connect(partial(canvas.release, self._scene.renderer))

    # What is shown

    @property
    def scan(self) -> DisplayScan | None:
        return self._scene.scan

    @property
    def shading(self) -> Shading:
        return self._scene.shading

    @property
    def empty(self) -> bool:
        return self.scan is None and not self._scene.solids

    @property
    def caption(self) -> str:
        return self._caption

    @property
    def colour_scale(self) -> ScalarMap | None:
        """The colours that the view explains with a bar, if any."""
        scales = [self._scene.colouring(), *(solid.scalars for solid in self._scene.solids.values())]
        return next((scale for scale in scales if scale and scale.title), None)

    @property
    def frame_seconds(self) -> float:
        """About how long the scan takes to draw in full detail; 0 for one too small to need a preview."""
        return len(self.scan.mesh.faces) * self._seconds_per_triangle if self.scan and self.scan.preview else 0.0

    def set_scan(self, scan: DisplayScan | None, *, keep_camera: bool = True) -> None:
        """Shows a scan from `prepare_scan`, without scalars. Overlays stay, and so does the view of the face."""
        had_face = self.scan is None or self._frame is not None
        self._scene.scan, self._scene.mesh, self._scene.scalars = scan, scan.mesh if scan else None, None
        self._frame, self._scene.last_texture = scan.frame if scan else None, None
        if not (keep_camera and had_face) or (scan and scan.frame is None):
            self.look_from("front")
        elif scan and scan.view_scale != self._camera.view_scale:
            self.set_camera(self._camera.fitted(scan.view_scale))
        self._redraw(moving=True)

    def set_frame(self, frame: Transform) -> None:
        """Tells the view how the face lies, once that is known, without moving the picture."""
        if self._frame is not None and np.array_equal(frame.matrix, self._frame.matrix):
            return
        seen = self._mesh_camera()
        self._frame = frame
        self.set_camera(seen.moved(frame))

    def move_vertices(self, vertices: np.ndarray, last_texture: np.ndarray | None = None) -> None:
        """Deforms the scan to `vertices` (n, 3); its colours follow. The pixels of its last texture can be replaced."""
        if self.scan is not None:
            self._scene.last_texture = last_texture
            self._scene.mesh = self.scan.mesh.with_vertices(vertices)
            self._redraw(moving=True)

    def set_shading(self, shading: Shading) -> None:
        self._scene.shading = shading
        self._redraw()

    def set_scalars(self, scalars: ScalarMap | None) -> None:
        """Colours the scan by a value for each vertex, in place of its shading."""
        self._scene.scalars = scalars
        self._redraw()

    def set_opacity(self, opacity: float) -> None:
        """Of the scan; 0 leaves only the overlays."""
        self._scene.opacity = opacity
        self._redraw()

    @property
    def drawn(self) -> list[Drawn]:
        return list(self._drawn.values())

    def overlay(self, name: str) -> Solid | Drawn | None:
        return self._drawn.get(name) or self._scene.solids.get(name)

    def set_overlay(self, name: str, overlay: Solid | Drawn | None) -> None:
        """Shows an overlay in place of the one of that name; None removes it."""
        if self._scene.solids.pop(name, None) or isinstance(overlay, Solid):
            self._redraw()
        if isinstance(overlay, Drawn):
            self._drawn[name] = overlay
        else:
            self._drawn.pop(name, None)
            if overlay is not None:
                self._scene.solids[name] = overlay
        self.update()

    def clear_overlays(self) -> None:
        for name in [*self._drawn, *self._scene.solids]:
            self.set_overlay(name, None)

    def set_caption(self, text: str) -> None:
        """A line in the top left corner."""
        self._caption = text
        self.update()

    def set_placeholder(self, text: str) -> None:
        """What the view says while it has no scan."""
        self._placeholder = text
        self.update()

    # The camera

    @property
    def camera(self) -> Camera:
        return self._camera

    def set_camera(self, camera: Camera, moving: bool = True) -> None:
        if camera is not self._camera:
            self._camera = camera
            self._redraw(moving)
            self.camera_changed.emit(camera)

    def look_from(self, viewpoint: str) -> None:
        """Shows the whole face from one of `camera.VIEWPOINTS`; the whole scan, if no face is known."""
        self.set_camera(self.whole_from(viewpoint))

    def whole_from(self, viewpoint: str) -> Camera:
        """The camera that `look_from` takes."""
        camera = Camera(orthographic=self._camera.orthographic).fitted(self.scan.view_scale if self.scan else 1)
        if self._frame is None and self.scan is not None:
            vertices = self.scan.mesh.vertices
            low, high = np.percentile(vertices[:: 1 + len(vertices) // 20_000], [0.1, 99.9], axis=0)
            camera = replace(camera, target=(low + high) / 2, radius=max(0.6 * float((high - low).max()), 1e-6))
        return camera.facing(viewpoint)

    def set_orthographic(self, orthographic: bool) -> None:
        self.set_camera(replace(self._camera, orthographic=orthographic))

    def link(self, *others: "ScanView") -> None:
        """From now on these views look at their faces from the same place."""
        for other in others:
            other.set_camera(self._camera)
            self.camera_changed.connect(other.set_camera)
            other.camera_changed.connect(self.set_camera)

    # Between the screen and the scan. Positions are Qt's logical pixels, at any display scale.

    def pick(self, position: QPointF) -> np.ndarray | None:
        """The point of the scan's original surface under a position, if there is one."""
        if self.scan is None:
            return None
        point = self.scan.locator.cast(*self.ray(position)).points[0]
        return point if np.isfinite(point).all() else None

    def ray(self, position: QPointF) -> tuple[np.ndarray, np.ndarray]:
        """The start and unit direction of the line of sight through a position."""
        camera = self._mesh_camera()
        near, far = (camera.unproject((position.x(), position.y()), depth, self._size()) for depth in (0, 1))
        return near, (far - near) / np.linalg.norm(far - near)

    def across(self, direction: np.ndarray) -> np.ndarray:
        """A direction on the screen (right, down) as one in space."""
        return direction * (1, -1) @ self._mesh_camera().axes[:2]

    def project(self, points: np.ndarray) -> np.ndarray:
        """(n, 2) positions of points (n, 3)."""
        return self._mesh_camera().project(points, self._size())[0]

    def shows(self, points: np.ndarray) -> np.ndarray:
        """(n,) whether each point is in front of the surface."""
        return self.current_frame().shows(points)

    def snapshot(
        self, camera: Camera, size: tuple[int, int], scale: float, background: QColor, drawn: Sequence[Drawn]
    ) -> QImage:
        """The scene from `camera` in full detail, with `drawn` over it, `scale` times as large as on screen.

        Markers that the surface hides are left out. The background may be clear.
        """
        camera = camera.moved(self._frame.inverse()) if self._frame else camera
        fine = 2 if max(size) <= LARGEST_SMOOTHED else 1
        self._scene.synchronise(background, rough=False, scale=scale * fine)
        image = canvas.render_smoothly(self._scene.renderer, camera, size, fine)
        if drawn:
            seen = (size[0] / scale, size[1] / scale)
            self._scene.synchronise(background, rough=False, scale=2)
            depths = canvas.render(self._scene.renderer, camera, (round(2 * seen[0]), round(2 * seen[1])))
            with QPainter(image) as painter:
                painter.scale(scale, scale)
                painter.setFont(self.font())
                paint_overlays(Sheet(painter, depths, seen, hidden=0), drawn)
        return image

    def enlarged(self, region: QRect, factor: int) -> QImage:
        """A region of the view rendered `factor` times as large, without markers."""
        self._scene.synchronise(self._background(), rough=False)
        size = (self.width() * factor, self.height() * factor)
        large = QRect(region.topLeft() * factor, region.size() * factor)
        return canvas.render(self._scene.renderer, self._mesh_camera(), size, large).image

    # Drawing

    def sizeHint(self) -> QSize:
        return QSize(420, 420)

    def paintEvent(self, event: QPaintEvent) -> None:
        frame, message = None, self._placeholder
        if not self.empty:
            try:
                frame = self.current_frame()
            except FaceLabError as error:
                message = str(error)
        with QPainter(self) as painter:
            if frame is None:
                painter.fillRect(self.rect(), self._background())
                painter.setPen(self.palette().placeholderText().color())
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(16, 8, -16, -8), flags, message)
            else:
                sheet = Sheet(painter, frame, self._size())
                self.paint_scan(sheet)
                self._paint_over(sheet)
                self.paint_tools(sheet)

    def paint_scan(self, sheet: Sheet) -> None:
        sheet.painter.drawImage(0, 0, sheet.frame.image)

    def paint_tools(self, sheet: Sheet) -> None:
        """For subclasses: what belongs on the screen but not in a picture."""

    def _paint_over(self, sheet: Sheet) -> None:
        paint_overlays(sheet, self.drawn)
        if scale := self.colour_scale:
            paint_scale(sheet.painter, scale, sheet.size)
        if self._caption:
            paint_note(sheet.painter, self._caption, QPointF(8, 8))

    def current_frame(self) -> canvas.Frame:
        """The scene as it is on screen, rendered again only if it has changed."""
        ratio = self.devicePixelRatioF()
        size = (round(self.width() * ratio), round(self.height() * ratio))
        if self._rendered is not None and self._rendered.size != size:
            self._redraw(moving=True)
        if self._rendered is None:
            moving = self._settling.isActive() and self.frame_seconds > SMOOTH_FRAME
            rough = moving or (min(size) < THUMBNAIL and self.frame_seconds > SLOW_FRAME)
            started = time.perf_counter()
            self._scene.synchronise(self._background(), rough, ratio)
            self._rendered = canvas.render(self._scene.renderer, self._mesh_camera(), size)
            self._rendered.image.setDevicePixelRatio(ratio)
            self._rendered_roughly = moving
            if moving:
                self._settling.start()
            elif self.scan and self.scan.preview and not rough:
                self._seconds_per_triangle = (time.perf_counter() - started) / len(self.scan.mesh.faces)
        return self._rendered

    def _redraw(self, moving: bool = False) -> None:
        self._rendered = None
        if moving:
            self._settling.start()
        self.update()

    def _settle(self) -> None:
        if self._dragged_to is not None:
            self._settling.start()  # a slow full frame in mid-turn would feel like a stall
        elif self._rendered_roughly:
            self._redraw()

    def _size(self) -> tuple[int, int]:
        return self.width(), self.height()

    def _mesh_camera(self) -> Camera:
        return self._camera.moved(self._frame.inverse()) if self._frame else self._camera

    def _background(self) -> QColor:
        return QColor(theme.colours().view)

    # The pointer

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.PaletteChange:
            self._redraw()
        elif event.type() == QEvent.Type.Hide and not event.spontaneous():
            self._scene.drop_actors()  # the last picture stays, so showing the view again costs nothing
        elif isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self._zoom(1 + event.value(), event.position())
        return super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._zoom(1.2 ** (event.angleDelta().y() / 120), event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at, self._dragged_to = event.position(), None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed_at is None or not event.buttons():
            return
        if self._dragged_to is None:
            if (event.position() - self._pressed_at).manhattanLength() <= CLICK_SLACK:
                return
            self._dragged_to, self._pivot = self._pressed_at, self._turning_point()
        step, self._dragged_to = event.position() - self._dragged_to, event.position()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier and self.shading == Shading.LIGHT:
            x, y = 2 * event.position().x() / self.width() - 1, 1 - 2 * event.position().y() / self.height()
            self._scene.light = (x, y, max(0.1, 1 - float(np.hypot(x, y))))
            self._redraw(moving=True)
        elif event.buttons() & Qt.MouseButton.MiddleButton or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.set_camera(self._camera.panned(step.x(), step.y(), self._size()))
        else:
            yaw, pitch = step.x() * DEGREES_PER_PIXEL, step.y() * DEGREES_PER_PIXEL
            self.set_camera(self._camera.turned(yaw, pitch, self._pivot, upright=self._frame is not None))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed_at, dragged = self._pressed_at, self._dragged_to is not None
        self.forget_press()
        if pressed_at is None or dragged or event.button() != Qt.MouseButton.LeftButton:
            return
        if (event.position() - pressed_at).manhattanLength() <= CLICK_SLACK:
            self.clicked.emit(pressed_at)

    def forget_press(self) -> None:
        """The button that is down will neither turn the view nor click."""
        self._pressed_at = self._dragged_to = None

    def _zoom(self, factor: float, position: QPointF) -> None:
        self.set_camera(self._camera.zoomed(factor, (position.x(), position.y()), self._size()))

    def _turning_point(self) -> np.ndarray:
        """Close up, the view turns about the skin in its middle, which would otherwise swing out of sight."""
        if self._rendered is not None and self._camera.radius < 0.7 * Camera().radius:
            depth = float(self._rendered.depths(np.array(self._rendered.size) / 2))
            if np.isfinite(depth):
                return self._camera.eye - depth * self._camera.axes[2]
        return self._camera.target
