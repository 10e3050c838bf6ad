"""The guide and the list of the open scan's points."""

from collections.abc import Sequence
from functools import cache

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QIcon
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QToolButton, QTreeWidgetItem, QVBoxLayout, QWidget

from facelab.core.landmarks.semilandmarks import Curve
from facelab.gui import theme
from facelab.gui.annotate.guide import Guide
from facelab.gui.annotate.looks import look_of, plain_name
from facelab.gui.annotate.scheme_editor import SchemeEditor
from facelab.gui.annotate.session import HELPERS, Session
from facelab.gui.annotate.tracks import COLOUR
from facelab.gui.rows import MovableRows


@cache
def _icon(name: str, colour: str) -> QIcon:
    return theme.icon(f"mdi6.{name}", colour)


class PlacePanel(QWidget):
    def __init__(self, session: Session, editor: SchemeEditor, actions: Sequence[QAction], tools: QHBoxLayout) -> None:
        super().__init__()
        self._session, self._editor = session, editor
        self._listed: list[tuple[str, str, str, str, str]] = []
        self.guide = Guide(session)
        self.points = MovableRows("Landmark", "State")
        self.points.setHeaderHidden(True)
        buttons = QHBoxLayout()
        buttons.setSpacing(0)
        for action in actions:
            button = QToolButton(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
            button.setDefaultAction(action)
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
            buttons.addWidget(button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 8, 6, 0)
        layout.setSpacing(4)
        layout.addWidget(self.guide)
        layout.addLayout(buttons)
        layout.addWidget(self.points, 1)
        tools.setSpacing(0)
        layout.addLayout(tools)
        self.points.itemDoubleClicked.connect(self._edit)
        self.points.dragged.connect(self._move)
        self.points.itemClicked.connect(self._choose)
        soon = QTimer(self, singleShot=True, interval=0)  # once for all that an edit sets off
        soon.timeout.connect(self._list)
        session.moved.connect(soon.start)
        session.selected.connect(self._mark)

    def _choose(self, item: QTreeWidgetItem) -> None:
        if self._session.info:
            self._session.select(self._listed[self.points.indexOfTopLevelItem(item)][0])

    def _edit(self) -> None:
        if self._session.current not in self._session.others:  # editing those adds them, which a slip must not do
            self._editor.edit()

    def _move(self, row: int, to: int) -> None:
        self._editor.move(self._listed[row][0], to + 1)

    def _list(self) -> None:
        session, points = self._session, self._session.shown.points
        if session.dragged or (session.info is None and session.document.current and self._listed):
            return
        listed = []
        for name in dict.fromkeys([*session.scheme.labels, *session.scheme.groups, *HELPERS, *session.others]):
            if group := session.scheme.groups.get(name):
                state = f"{sum(label in points for label in group.labels)} of {len(group.labels)}"
                listed.append(
                    (name, group.name, state, "vector-curve" if isinstance(group, Curve) else "dots-grid", COLOUR)
                )
                continue
            point = points.get(name)
            look = look_of(point)
            shape = "circle-outline" if look.hollow else "circle"
            shape = "lock" if point and point.locked else "minus" if point and not point.position else shape
            listed.append((name, plain_name(name, session.scheme), look.state, shape, look.colour))
        self.points.movable = len(session.scheme.labels)
        if listed != self._listed:
            self._listed = listed
            tips = [
                f"{(session.scheme.groups.get(name) or session.scheme.definition(name)).name}\nIn files: {name}"
                for name, *_ in listed
            ]
            self.points.fill([entry[1:3] for entry in listed], tips)
            for item, (*_, shape, colour) in zip(self.points.items, listed, strict=True):
                item.setIcon(0, _icon(shape, colour))
            self._mark()

    def _mark(self) -> None:
        rows = zip(self.points.items, self._listed, strict=True)
        item = next((item for item, (name, *_) in rows if name in (self._session.current, self._session.group)), None)
        if item is None:
            self.points.clearSelection()
        elif not item.isSelected():
            self.points.setCurrentItem(item)
