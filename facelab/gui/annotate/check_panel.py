"""The review queue, and what looks wrong across the project."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QTreeWidgetItem, QVBoxLayout, QWidget

from facelab.core.landmarks.checks import Finding
from facelab.core.project.records import ScanInfo
from facelab.core.workflows.annotation.checks import check_landmarks
from facelab.core.workflows.annotation.review import ReviewQueue
from facelab.gui.annotate.session import Session
from facelab.gui.rows import Rows
from facelab.gui.widgets import button, label, row

MOST_ROWS = 200
_CHECKS = "Looks for swapped sides and neighbours, points off the surface, and outliers among the scans."


class CheckPanel(QWidget):
    def __init__(self, session: Session, queue: ReviewQueue) -> None:
        super().__init__()
        self._session, self._document, self._queue = session, session.document, queue
        self._waiting: list[ScanInfo] = []
        self._findings: list[tuple[ScanInfo, Finding]] | None = None
        self._listed: list[tuple[ScanInfo, Finding]] = []
        self.queue, self.findings = Rows("Scan", "Doubt (mm)"), Rows("Scan", "Point", "Fault", wide=1)
        self.queue_note, self.findings_note = label(kind="muted", wrap=True), label(_CHECKS, "muted", wrap=True)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 8, 6, 0)
        layout.addLayout(row(label("Mistakes", "heading"), None, button("Check all scans", self.check, _CHECKS)))
        layout.addWidget(self.findings_note)
        layout.addWidget(self.findings, 1)
        layout.addWidget(label("Review queue", "heading"))
        layout.addWidget(self.queue_note)
        layout.addWidget(self.queue, 1)
        self.queue.itemClicked.connect(self._review)
        self.findings.itemClicked.connect(self._go)
        self._soon = QTimer(self, singleShot=True, interval=0)  # after the browser has put the scans in order
        self._soon.timeout.connect(self._refresh)
        self._document.scans_changed.connect(lambda: self._soon.start())
        self._document.setting_changed.connect(self._forget)

    def check(self) -> None:
        self._document.tasks.run(
            lambda progress: check_landmarks(self._document.study, progress=progress),
            self._take,
            title="Checking landmarks",
            key="annotate.check",
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _take(self, findings: list[tuple[ScanInfo, Finding]]) -> None:
        self._findings = findings
        self._refresh()

    def _forget(self) -> None:
        self._findings = None
        self._soon.start()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        project = self._document.project
        self._waiting = self._queue.scans(self._document.order)
        self.queue.fill([(scan.name, f"{scan.doubt:.1f}") for scan in self._waiting[:MOST_ROWS]])
        self.queue_note.setText(
            "Proposals are hidden in blind mode."
            if self._session.blind
            else f"Scans with unreviewed points: {len(self._waiting)}. Q goes to the least certain point."
            if self._waiting
            else "Nothing to review. Shift+D proposes points on all scans."
        )
        findings = [(scan, finding) for scan, finding in self._findings or () if scan.id in project]
        edited = {scan.id for scan, _ in findings if project.info(scan.id).key != scan.key}
        self._listed = sorted(findings, key=lambda found: found[0].id in edited)[:MOST_ROWS]
        self.findings.fill(
            [
                (scan.name[-18:], each.labels[0], "edited since" if scan.id in edited else each.fault)
                for scan, each in self._listed
            ],
            [f"{scan.name}: {each.message}" for scan, each in self._listed],
        )
        cut = f", of which the first {MOST_ROWS} are listed" if len(findings) > MOST_ROWS else ""
        found = f"Found: {len(findings)}{cut}. Click one to go to it." if findings else "The last check found nothing."
        self.findings_note.setText(_CHECKS if self._findings is None else found)

    def _review(self, item: QTreeWidgetItem) -> None:
        scan = self._waiting[self.queue.indexOfTopLevelItem(item)]
        if doubts := self._queue.doubts(scan.id):
            self._document.show_point(scan.id, doubts[0][1])

    def _go(self, item: QTreeWidgetItem) -> None:
        scan, finding = self._listed[self.findings.indexOfTopLevelItem(item)]
        self._document.show_point(scan.id, finding.labels[0])
        self._document.tell(finding.message)
