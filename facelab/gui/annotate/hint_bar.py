"""The lines under the view: what to do next, and what looks wrong on this scan."""

from PySide6.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from facelab.core.landmarks.checks import Fault
from facelab.gui.annotate.editor import Editor
from facelab.gui.annotate.looks import plain_name
from facelab.gui.annotate.session import Session
from facelab.gui.widgets import button, label, row, set_kind, tooltip


class HintBar(QWidget):
    """Its height never changes, since that would shift the scan under the pointer."""

    def __init__(self, session: Session, editor: Editor) -> None:
        super().__init__()
        self._session = session
        self.hint, self.status = label(), label(kind="muted")
        for text in (self.hint, self.status):
            text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.show_button = button("Show", lambda: self._go(), "Go to the point")
        self.swap_button = button("Swap", lambda: editor.swap(session.derived.findings[0]), "Put the points right")
        lines = QWidget()
        inner = QVBoxLayout(lines)
        inner.setContentsMargins(0, 0, 0, 0)
        inner.setSpacing(2)
        inner.addWidget(self.hint)
        inner.addWidget(self.status)
        layout = row(lines, self.show_button, self.swap_button)
        layout.setStretch(0, 1)
        layout.setContentsMargins(8, 4, 8, 4)
        self.setLayout(layout)
        self.setFixedHeight(2 * self.fontMetrics().height() + 14)
        session.moved.connect(self._refresh)
        session.selected.connect(self._refresh)
        self._refresh()

    def _go(self) -> None:
        if info := self._session.info:
            self._session.document.show_point(info.id, self._session.derived.findings[0].labels[0])

    def _refresh(self) -> None:
        findings = self._session.derived.findings
        self.hint.setText(self._advice())
        more = f" (and {len(findings) - 1} more)" if len(findings) > 1 else ""
        self.status.setText(f"Check: {findings[0].message}{more}." if findings else self._progress())
        self.status.setToolTip(tooltip("\n".join(finding.message for finding in findings)))
        if (kind := "warning" if findings else "muted") != self.status.property("kind"):
            set_kind(self.status, kind)
        self.show_button.setVisible(bool(findings))
        self.swap_button.setVisible(bool(findings) and findings[0].fault in (Fault.SIDES, Fault.NEIGHBOURS))

    def _advice(self) -> str:
        session, current = self._session, self._session.current
        if session.info is None:
            return ""
        if session.dragged:
            return "Let go to put it here. Esc cancels."
        if session.sketch:
            return session.sketch.hint
        if session.group:
            return f"{session.scheme.groups[session.group].name}: drag its points to adjust it. E edits it."
        if current is None:
            if all(map(session.is_settled, session.scheme.labels)):
                return "This scan is done. N opens the next unfinished one; drag a point to adjust it."
            if session.info.proposed and not session.blind:
                return (
                    "C confirms this scan and opens the next. Drag a point to correct it; Space goes to the next one."
                )
            return "Space goes to the next point; drag a point to adjust it."
        point, name = session.shown.points.get(current), plain_name(current, session.scheme)
        if session.needs_anchors:
            return f"No face was found. Show where it is by the outer eye corners and nose tip. Now: {name}."
        if point and point.locked:
            return f"{name}: locked. L unlocks it."
        if point is None or point.position is None:
            detecting = (
                "" if session.blind else f" D detects {'the rest' if session.landmarks.points else 'all points'}."
            )
            return f"{name}: click it, or S skips it.{detecting} Drag to turn, scroll to zoom."
        if not point.settled:
            return f"{name}: Enter confirms it, C the whole scan. To correct it, drag it or click its place."
        return f"{name}: drag it, or nudge it with the arrow keys{', or click its new place' * session.armed}."

    def _progress(self) -> str:
        session, info = self._session, self._session.info
        if info is None:
            return ""
        done = sum(map(session.is_settled, session.scheme.labels))
        parts = [f"{done} of {len(session.scheme.labels)} done", f"observer {info.observer}, sitting {info.sitting}"]
        return " · ".join(parts + ["blind"] * session.blind + ["F1 lists the keys"])
