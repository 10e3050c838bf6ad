"""What the pages of the workspace share: computing a result when its inputs change, and saving it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QHBoxLayout, QMenu, QPushButton, QVBoxLayout, QWidget

from facelab.core.progress import Progress
from facelab.gui.document import Document
from facelab.gui.page import Content, Page
from facelab.gui.tasks import Task
from facelab.gui.widgets import ask_save_path, label, row, tooltip

CSV, MESH, REPORT = "CSV (*.csv)", "PLY (*.ply);;OBJ (*.obj)", "PDF (*.pdf);;Web page (*.html)"
Writer = Callable[[Path], object]


class ResultPage(Page):
    """A row of choices over a result, with its notes below and an Export menu."""

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._asked: object = None
        self._task: Task | None = None
        self.export = QPushButton("Export")
        self.export.setEnabled(False)
        self.export.setMenu(QMenu(self))
        self.notes = label("", "warning", wrap=True)
        self._result = QWidget()
        self.content = Content(document, self._result)

    def lay_out(self, choices: Sequence[QWidget | None], panes: dict[QWidget, int]) -> None:
        """The `panes` stand side by side, each with its stretch."""
        beside, result = QHBoxLayout(), QVBoxLayout(self._result)
        for pane, stretch in panes.items():
            beside.addWidget(pane, stretch)
        result.setContentsMargins(0, 0, 0, 0)
        result.addLayout(beside, 1)
        result.addWidget(self.notes)
        whole = QVBoxLayout(self)
        whole.addLayout(row(*choices, None, self.export))
        whole.addWidget(self.content, 1)

    def add_export(self, text: str, ending: str, filters: str, writer: Callable[[], Writer]) -> None:
        """`writer()` takes what it needs from the page, and returns what writes the file on a thread."""
        self.export.menu().addAction(text, partial(self._export, ending, filters, writer))

    def file_stem(self) -> str:
        return self.project.path.stem

    def compute(
        self,
        asked: object,
        title: str,
        work: Callable[[Progress], Any],
        show: Callable[[Any], object],
        *,
        keep: bool = False,
    ) -> None:
        """Runs `work` and shows its result, unless the same was `asked` last. With `keep`, the last stays meanwhile."""
        if asked == self._asked:
            return
        self._asked = asked
        self.export.setEnabled(False)
        if not keep:
            self.content.say("", f"{title}…")

        def done(result: object) -> None:
            self.content.show_result()
            self.export.setEnabled(True)
            show(result)

        self._task = self.document.tasks.run(work, done, title=title, key=self, failed=self.fail, ended=self._ended)

    def say(self, title: str, advice: str) -> None:
        """In place of a result."""
        self._asked = self._task = None
        self.document.tasks.cancel(self)
        self.export.setEnabled(False)
        self.content.say(title, advice)

    def fail(self, error: Exception) -> None:
        self.content.fail("This cannot be worked out yet", error)

    def show_notes(self, notes: Sequence[str]) -> None:
        """The first few; all are in the tooltip."""
        self.notes.setText(" ".join(notes[:3]) + f" And {len(notes) - 3} more." * (len(notes) > 3))
        self.notes.setToolTip(tooltip("\n".join(notes[:40])))
        self.notes.setVisible(bool(notes))

    def _ended(self) -> None:
        if self._task is not None and self._task.cancelled:
            self._stale = True
            self.say("Cancelled", "Choose again above to carry on. What was worked out so far is kept.")

    def _export(self, ending: str, filters: str, writer: Callable[[], Writer]) -> None:
        write = writer()
        if path := ask_save_path(self, "Export", f"{Path(self.file_stem()).name}_{ending}", filters):
            self.document.tasks.run(
                lambda progress: write(path), lambda _: self.document.tell(f"Saved {path.name}"), title="Saving"
            )


def column(*parts: QWidget | QHBoxLayout | tuple[QWidget, int], width: int | None = None) -> QWidget:
    """One above another; a widget may come with its stretch."""
    widget = QWidget()
    layout = QVBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        if isinstance(part, QHBoxLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(*(part if isinstance(part, tuple) else (part, 0)))
    if width:
        widget.setFixedWidth(width)
    return widget
