"""Choosing the face in a scan that shows several."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QDialog, QToolButton, QVBoxLayout, QWidget

from facelab.core.progress import Progress
from facelab.core.workflows.exchange.faces import Search, choose_face, portraits, search_scan
from facelab.gui.document import Document
from facelab.gui.widgets import button, label, row


def choose_face_dialog(document: Document, parent: QWidget) -> None:
    """Looks for all the faces in the scan on show, and lets the user pick one."""
    if (info := document.current) is None:
        document.tell("There is no scan to choose a face in. Import one first.")
        return
    scan = document.study.scan(info.id)

    def work(progress: Progress) -> tuple[Search, list[bytes]]:
        found = search_scan(scan)
        return found, portraits(scan, found)

    def ask(outcome: tuple[Search, list[bytes]]) -> None:
        found, pictures = outcome
        if len(pictures) < 2:
            document.tell(f"{'Only one' if pictures else 'No'} face is found in {info.name}.")
            return
        dialog = FaceDialog(parent, info.name, pictures)
        dialog.exec()
        dialog.deleteLater()
        if dialog.chosen is not None:
            face, notes = found.in_a_row[dialog.chosen], list[str]()
            document.edit("Choose the face", lambda: notes.extend(choose_face(document.study, info.id, face)))
            for note in notes:
                document.warn(note)

    document.tasks.run(work, ask, title="Looking for faces")


class FaceDialog(QDialog):
    """`chosen` is the index of the picture that was clicked, if any."""

    def __init__(self, parent: QWidget, name: str, pictures: Sequence[bytes]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Choose the face")
        self.chosen: int | None = None
        cancel = button("Cancel", self.reject)
        cancel.setAutoDefault(False)  # it must not look like the answer
        layout = QVBoxLayout(self)
        layout.addWidget(label(f"{name[:60]} shows {len(pictures)} faces. Which is its subject's?"))
        layout.addLayout(row(None, *(self._portrait(*each) for each in enumerate(pictures)), None))
        layout.addLayout(row(None, cancel))

    def _portrait(self, index: int, picture: bytes) -> QToolButton:
        pixmap, portrait = QPixmap(), QToolButton()
        pixmap.loadFromData(picture)
        portrait.setIcon(QIcon(pixmap))
        portrait.setIconSize(pixmap.size())
        portrait.setText(f"Face {index + 1}")
        portrait.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        portrait.clicked.connect(partial(self._choose, index))
        return portrait

    def _choose(self, index: int) -> None:
        self.chosen = index
        self.accept()
