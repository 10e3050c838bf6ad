"""Who is annotating, blind mode, other people's points, and how well they agree."""

from pathlib import Path

import numpy as np
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QTreeWidgetItem, QVBoxLayout, QWidget

from facelab.core.landmarks.agreement import Agreement
from facelab.core.workflows.annotation import observers as jobs
from facelab.core.workflows.annotation.observers import DETECTOR, Rater
from facelab.core.workflows.batch import Batch
from facelab.gui.annotate.observer_dialogs import MergeDialog, ObserverDialog
from facelab.gui.annotate.session import Session
from facelab.gui.rows import Rows
from facelab.gui.view.overlays import Lines, Markers
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import ask_open_paths, ask_save_path, button, label, row

OTHERS_COLOUR = "#ff7bd5"
_COMPARE = "Choose two observers or sittings, or one and the detector."


class ObserversPanel(QWidget):
    def __init__(self, session: Session, view: ScanView) -> None:
        super().__init__()
        self._session, self._document, self._view = session, session.document, view
        self._raters: list[Rater] = []
        self._result: Agreement | None = None
        self.working = label(kind="heading", wrap=True)
        self.blind = QCheckBox("Blind: hide proposals and other sets")
        self.others = QCheckBox("Show the other sets on the scan")
        self.first, self.second = QComboBox(), QComboBox()
        for choice in (self.first, self.second):
            choice.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            choice.setMinimumContentsLength(7)
        self.table = Rows("Landmark", "n", "Mean", "SD", "Max")
        self.summary = label(_COMPARE, "muted", wrap=True)
        self._export = button("Export…", self._export_result, "Write this table as CSV")
        self._comparing = QWidget()
        inner = QVBoxLayout(self._comparing)
        inner.setContentsMargins(0, 6, 0, 0)
        inner.addLayout(row(label("Agreement", "heading"), None, self._export))
        inner.addLayout(row(self.first, self.second, button("Compare", self._compare, _COMPARE)))
        inner.addWidget(self.summary)
        inner.addWidget(self.table, 1)
        switch = button("Switch…", self.switch, "Work as another observer, or begin a new sitting")
        merge = button("Merge a copy…", self.merge, "Bring in the landmarks from a colleague's copy of this project")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 8, 6, 0)
        layout.addWidget(self.working)
        layout.addLayout(row(switch, merge, None))
        for widget in (self.blind, self.others):
            layout.addWidget(widget)
        layout.addWidget(self._comparing, 1)
        self.blind.clicked.connect(self._set_blind)
        self.others.toggled.connect(self._follow_scan)
        self.table.itemClicked.connect(self._go_to_worst)
        session.changed.connect(self._follow_scan)
        self._document.landmarks_changed.connect(self._outdate)
        self._show(None)

    def switch(self) -> None:
        study, current = self._document.study, self._document.current
        if current is None:
            return
        dialog = ObserverDialog(self, Rater(current.observer, current.sitting), self._raters)
        if dialog.exec():
            rater, ids = dialog.rater(), [current.id] if dialog.only_this.isChecked() else None
            scans = len(ids or study.project.scans)
            self._document.edit(f"Work as {rater}", lambda: jobs.use_rater(study, rater, ids), scans=scans)
        dialog.deleteLater()

    def merge(self) -> None:
        for path in ask_open_paths(self, "Your colleague's copy", "FaceLab project (*.h5)", several=False):
            dialog = MergeDialog(self, path.stem)
            if dialog.exec() == QDialog.DialogCode.Accepted:
                self._merge(path, dialog.observer())
            dialog.deleteLater()

    def showEvent(self, event: QShowEvent) -> None:
        self._list_raters()

    def _merge(self, path: Path, observer: str | None) -> None:
        def report(batch: Batch) -> None:
            summary = " ".join(batch.notes) or f"{path.name} has no landmarks that are not here already."
            if batch.failures:
                self._document.warn("\n".join([f"{summary} Scans left out: {len(batch.failures)}.", *batch.failures]))
            else:
                self._document.tell(summary)

        study = self._document.study
        self._document.edit_in_background(
            f"Merge {path.name}",
            lambda progress: jobs.merge_landmarks(study, path, observer=observer, progress=progress),
            report,
        )

    def _set_blind(self, blind: bool) -> None:
        # Not an undo step: one Ctrl+Z too many must not reveal what the observer is meant not to see.
        with self._document.reporting():
            jobs.set_blind(self._document.study, blind)
        self._follow_scan()

    def _follow_scan(self) -> None:
        session, info = self._session, self._session.info
        if current := self._document.current:
            self.working.setText(f"Observer: {current.observer}, sitting {current.sitting}")
        self.blind.setChecked(session.blind)
        self.others.setEnabled(not session.blind)
        self._comparing.setEnabled(not session.blind)
        if session.blind:
            self._show(None)
        theirs, ours = [np.empty((0, 3))], [np.empty((0, 3))]
        if info and self.others.isChecked() and not session.blind:
            for other in self._document.project.landmark_sets(info.id):
                if (other.observer, other.sitting) != (info.observer, info.sitting):
                    theirs.append(other.positions(other.settled().points))
                    ours.append(session.landmarks.positions(other.settled().points))
        points = np.vstack(theirs)
        self._view.set_overlay("others", Markers(points, OTHERS_COLOUR, 2.8))
        self._view.set_overlay("gaps", Lines(list(np.stack([points, np.vstack(ours)], axis=1)), OTHERS_COLOUR))

    def _outdate(self, scan_ids: set[int]) -> None:
        self._document.tasks.cancel("annotate.agreement")
        if self._result:
            self.summary.setText("Landmarks have changed since this table was made. Compare again.")
            self._export.setEnabled(False)
        info = self._session.info
        ordinary_edit = info and scan_ids == {info.id} and Rater(info.observer, info.sitting) in self._raters
        if self.isVisible() and not ordinary_edit:
            self._list_raters()

    def _list_raters(self) -> None:
        def offer(counts: dict[Rater, int]) -> None:
            if list(counts) != self._raters or not self.first.count():
                self._raters = list(counts)
                for index, choice in enumerate((self.first, self.second)):
                    choice.clear()
                    choice.addItems([str(rater) for rater in (*counts, DETECTOR)])
                    choice.setCurrentIndex(min(index, len(counts)))

        study = self._document.study
        self._document.tasks.run(lambda progress: jobs.list_raters(study, progress), offer, key="annotate.raters")

    def _compare(self) -> None:
        raters = [*self._raters, DETECTOR]
        first, second = raters[self.first.currentIndex()], raters[self.second.currentIndex()]
        self._show(None)
        self._document.tasks.run(
            lambda progress: jobs.agreement(self._document.study, first, second, progress=progress),
            self._show,
            title="Comparing landmarks",
            key="annotate.agreement",
        )

    def _show(self, result: Agreement | None) -> None:
        self._result = result
        self._export.setEnabled(result is not None)
        spreads = result.by_landmark if result else []
        self.table.fill(
            [
                (
                    each.landmark,
                    str(each.points),
                    *("–" if mm is None else f"{mm:.1f}" for mm in (each.mean, each.sd, each.largest)),
                )
                for each in spreads
            ],
            [f"{each.landmark}: click to go to the largest, on {each.worst_scan}" for each in spreads],
        )
        self.summary.setText(_COMPARE)
        if result:
            overall = result.overall
            counts = f"Points: {overall.points}. Scans: {len(result.scans)}."
            self.summary.setText(f"Mean {overall.mean:.2f} mm, median {overall.median:.2f} mm.\n{counts}")

    def _go_to_worst(self, item: QTreeWidgetItem) -> None:
        if self._result:
            spread = self._result.by_landmark[self.table.indexOfTopLevelItem(item)]
            self.others.setChecked(True)
            with self._document.reporting():
                self._document.show_point(self._document.project.find(spread.worst_scan).id, spread.landmark)

    def _export_result(self) -> None:
        if self._result and (path := ask_save_path(self, "Export agreement", "agreement.csv", "CSV (*.csv)")):
            with self._document.reporting():
                jobs.export_agreement(self._document.study, self._result, path)
                self._document.tell(f"Wrote {path.name}.")
