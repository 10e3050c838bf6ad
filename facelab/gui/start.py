"""The start screen: the demo, import, and recent projects."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QSettings, QSize, Qt, Signal
from PySide6.QtGui import QAction, QIcon, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QLabel, QListWidget, QListWidgetItem, QPushButton, QVBoxLayout, QWidget

from facelab.core.resources import resource
from facelab.gui.widgets import label, tooltip

_REMEMBERED = 8


def recent_projects() -> list[Path]:
    names = QSettings().value("recent", [], list)
    assert isinstance(names, list)
    return [path for path in map(Path, names) if path.is_file()]


def remember_project(path: Path) -> None:
    paths = [path, *(other for other in recent_projects() if other != path)]
    QSettings().setValue("recent", [str(each) for each in paths[:_REMEMBERED]])


class StartScreen(QWidget):
    project_chosen = Signal(Path)

    def __init__(self, offers: Sequence[tuple[QAction, str]]) -> None:
        """`offers` are the window's actions, each with a line that explains it."""
        super().__init__()
        logo = QLabel(pixmap=QIcon(str(resource("icon.svg"))).pixmap(64))
        name = label("FaceLab")
        name.setStyleSheet("font-size: 26pt; font-weight: 600")
        words = QVBoxLayout()
        words.setSpacing(0)
        words.addWidget(name)
        words.addWidget(label("Landmark, measure, animate and match 3D face scans", "muted"))
        heading = QHBoxLayout()
        heading.setSpacing(16)
        heading.addWidget(logo)
        heading.addLayout(words, 1)

        self.cards = [_card(action, line) for action, line in offers]
        begin = QVBoxLayout()
        begin.setSpacing(10)
        for widget in (label("Start", "heading"), *self.cards):
            begin.addWidget(widget)

        self.recent = QListWidget()
        self.recent.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.recent.setObjectName("recent")
        self.recent.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.recent.itemClicked.connect(self._choose)
        self.recent.itemActivated.connect(self._choose)
        resume = QVBoxLayout()
        resume.setSpacing(10)
        resume.addWidget(label("Recent projects", "heading"))
        resume.addWidget(self.recent)

        columns = QHBoxLayout()
        columns.setSpacing(32)
        columns.addLayout(begin, 1)
        columns.addLayout(resume, 1)
        body = QWidget()
        body.setFixedWidth(840)
        inner = QVBoxLayout(body)
        inner.setSpacing(28)
        inner.addLayout(heading)
        inner.addLayout(columns)
        inner.addWidget(label("You can also drop scans, folders, a manifest or a project on this window.", "muted"))
        layout = QVBoxLayout(self)
        layout.addStretch(2)
        layout.addWidget(body, alignment=Qt.AlignmentFlag.AlignCenter)
        layout.addStretch(3)

    def showEvent(self, event: QShowEvent) -> None:
        self.recent.clear()
        for path in recent_projects():
            item = QListWidgetItem(f"{path.stem}\n{path.parent}", self.recent)
            item.setData(Qt.ItemDataRole.UserRole, str(path))
            item.setToolTip(tooltip(str(path)))
        if not self.recent.count():
            QListWidgetItem("Projects you open will be listed here.", self.recent).setFlags(Qt.ItemFlag.NoItemFlags)

    def _choose(self, item: QListWidgetItem) -> None:
        if (path := item.data(Qt.ItemDataRole.UserRole)) and self.isVisible():
            self.project_chosen.emit(Path(path))


def _card(action: QAction, line: str) -> QPushButton:
    card = QPushButton()
    card.setObjectName("card")
    card.setAccessibleName(action.iconText())
    card.setMinimumHeight(72)
    card.clicked.connect(action.trigger)
    picture = QPushButton(action.icon(), "")
    picture.setIconSize(QSize(28, 28))
    picture.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    picture.setStyleSheet("border: none; background: transparent; padding: 0")
    picture.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
    words = QVBoxLayout()
    words.setSpacing(2)
    words.addWidget(label(action.iconText().rstrip("…"), "heading"))
    words.addWidget(label(line, "muted"))
    layout = QHBoxLayout(card)
    layout.setContentsMargins(16, 14, 16, 14)
    layout.setSpacing(14)
    layout.addWidget(picture)
    layout.addLayout(words, 1)
    return card
