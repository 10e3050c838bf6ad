"""Says which point is next, what it means, and where it sits on an average face."""

from functools import cache

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from facelab.core.geometry.mesh import Appearance
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.semilandmarks import Curve, Group
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.landmarks.tracing import Track
from facelab.core.progress import Progress
from facelab.core.workflows.annotation.average_face import average_surface, on_average_face
from facelab.gui import theme
from facelab.gui.annotate.looks import plain_name
from facelab.gui.annotate.session import HELPERS, Session
from facelab.gui.annotate.tracks import draw_tracks
from facelab.gui.view.camera import Camera
from facelab.gui.view.display import DisplayScan, prepare_scan
from facelab.gui.view.overlays import Markers
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import label

# Each after the mm, across and up, that it shows around the nose tip.
_CAMERAS = (
    ((50, 75), Camera(radius=66)),
    ((90, 100), Camera(target=np.array([0, 5, -60]), radius=98)),
    ((110, 130), Camera(target=np.array([0, -10, -60]), radius=115)),
)


@cache
def _average_face() -> DisplayScan:
    return prepare_scan(average_surface().mesh, Appearance(), Transform(), average_surface().locator)


class Guide(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._landmarks = LandmarkSet()
        self._tracks: list[Track] = []
        self._shown_for: object = None
        self._framing: tuple[str, Camera] | None = None
        self.picture = ScanView()
        self.picture.setFixedSize(124, 146)
        self.picture.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.name, self.text = label(kind="heading", wrap=True), label(kind="muted", wrap=True)
        words = QVBoxLayout()
        words.addWidget(self.name)
        words.addWidget(self.text, 1)
        self.file_label = label(kind="muted")
        self.file_label.setToolTip("What the point is called in files and messages")
        words.addWidget(self.file_label)
        self.text.setAlignment(Qt.AlignmentFlag.AlignTop)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.picture, alignment=Qt.AlignmentFlag.AlignTop)
        layout.addLayout(words, 1)
        self.setFixedHeight(10 * self.fontMetrics().height() + 6)  # so that the list below never jumps
        session.selected.connect(self._show)
        session.changed.connect(self._follow_scheme)
        self._follow_scheme()
        self._show()

    def _follow_scheme(self) -> None:
        session = self._session
        # A point whose place the scheme does not give can be shown from its first example on.
        unshown = [each for each in session.scheme.labels if each not in session.scheme.reference]
        if (key := (session.scheme.text, [each for each in unshown if session.is_settled(each)])) != self._shown_for:
            self._shown_for = key

            def work(progress: Progress) -> tuple[DisplayScan, LandmarkSet, list[Track]]:
                return _average_face(), *on_average_face(session.document.study)

            session.document.tasks.run(work, lambda found: self._take(*found), key="annotate.guide")

    def _take(self, face: DisplayScan, landmarks: LandmarkSet, tracks: list[Track]) -> None:
        self._landmarks, self._tracks = landmarks, tracks
        if self.picture.scan is None:
            self.picture.set_scan(face)
        self._show()

    def _show(self) -> None:
        session, scheme = self._session, self._session.scheme
        labels, view, radius = scheme.labels, "front", 1.8
        name, text, group = f"{scheme.name} scheme", scheme.description, scheme.groups.get(session.group or "")
        if session.sketch:
            name, text = f"New {session.sketch.kind}", session.sketch.instructions
        elif group:
            name, text, labels, radius = group.name, self._describe(group), group.points, 2.4
            views = [scheme.definition(each).view for each in labels]
            view = max(views, key=views.count)
        elif session.current:
            definition, labels, radius = scheme.definition(session.current), (session.current,), 4
            name, text, view = definition.name, definition.text, definition.view
            text += " It follows its proposal until you move it." * (session.current in HELPERS)
            text += " E adds it to the scheme." * (session.current in session.others)
            text += " V turns to it." * (view != "front" and session.current not in HELPERS)
        self.name.setText(name)
        self.text.setText(text.strip())
        self.file_label.setText(session.current or (f"{group.labels[0]} … {len(group.labels)}" if group else ""))
        places = self._landmarks.positions(labels)
        self._frame(view, places)
        own = [track for track in self._tracks if not group or set(track.labels) & set(group.labels)]
        draw_tracks(self.picture, [] if session.current else own, radius=1.2)
        self.picture.set_overlay("point", Markers(places, theme.YELLOW, radius))

    def _describe(self, group: Group) -> str:
        if isinstance(group, Curve):
            first, last = (plain_name(each, self._session.scheme) for each in (group.route[0], group.route[-1]))
            what = f"{len(group.labels)} semilandmarks, " + (
                "in a ring" if group.closed else f"from “{first}” to “{last}”"
            )
        else:
            what = f"{group.rows} rows of {group.columns} semilandmarks"
        return f"{what}. They follow its {len(group.points)} points: drag those."

    def _frame(self, viewpoint: str, places: np.ndarray) -> None:
        """Looks as closely as still shows the places."""
        camera = next(
            (camera for reach, camera in _CAMERAS if not (np.abs(places[:, :2]) > reach).any()), _CAMERAS[-1][1]
        )
        if (viewpoint, camera) != self._framing:
            self._framing = viewpoint, camera
            self.picture.set_camera(camera.facing(viewpoint))
