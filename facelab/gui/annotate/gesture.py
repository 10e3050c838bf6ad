"""One undo step that can grow: a held key goes on nudging, and better proposals arrive after a correction."""

from collections.abc import Mapping

from facelab.core.landmarks.sets import Landmark
from facelab.gui.document import Document

Changes = Mapping[str, Landmark | None]


class Gesture:
    """Changes points of a scan's set in use, at once. Undoing or redoing it goes back to that scan."""

    def __init__(self, document: Document, scan_id: int, text: str, changes: Changes) -> None:
        self._document, self.scan_id, self.text = document, scan_id, text
        start = document.project.landmarks(scan_id)
        self._rater = start.observer, start.sitting
        self._before = {label: start.points.get(label) for label in changes}
        self._after = dict(changes)
        self.applied = False
        document.edit(text, lambda: self._go(applied=True), lambda: self._go(applied=False))
        self._index = document.undo_stack.index()

    @property
    def is_latest(self) -> bool:
        return self.applied and self._index == self._document.undo_stack.index()

    def amend(self, changes: Changes, if_still: Changes | None = None) -> None:
        """Adds to the step. With `if_still`, only for the points that nothing else has changed from that."""
        if not self.applied or self.scan_id not in self._document.project:
            return
        with self._document.reporting(), self._document.project.transaction():
            now = self._document.project.landmarks(self.scan_id, *self._rater).points
            changes = {
                label: point
                for label, point in changes.items()
                if if_still is None or now.get(label) == if_still.get(label)
            }
            self._before = {label: now.get(label) for label in changes} | self._before
            self._after |= changes
            self._document.put_points(self.scan_id, self._rater, changes)

    def _go(self, *, applied: bool) -> None:
        self._document.put_points(self.scan_id, self._rater, self._after if applied else self._before)
        self.applied = applied
        self._document.set_current(self.scan_id)
