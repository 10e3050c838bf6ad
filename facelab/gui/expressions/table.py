"""The control group as a table of subjects by expressions, and taking groups from one project to another."""

from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QHeaderView, QTableWidget, QTableWidgetItem, QVBoxLayout, QWidget

from facelab.core.expression.group import Origin
from facelab.core.progress import Progress
from facelab.core.project.records import NEUTRAL
from facelab.core.workflows.expression.controls import export_control_group, import_control_group
from facelab.core.workflows.expression.standing import Assessment, Standing, judge
from facelab.gui import theme
from facelab.gui.expressions.session import ExpressionSession
from facelab.gui.widgets import ask_open_paths, ask_save_path, button, label, tooltip

_FILES = "Control group (*.json)"
_LOOKS = {
    Standing.GOOD: ("Good", "mdi6.check", theme.GREEN),
    Standing.UNREVIEWED: ("Detected", "mdi6.auto-fix", theme.SKY),
    Standing.OUTLIER: ("Outlier", "mdi6.chart-scatter-plot", theme.PURPLE),
    Standing.DOUBTFUL: ("Doubtful", "mdi6.alert", theme.ORANGE),
    Standing.UNUSABLE: ("Unusable", "mdi6.close-octagon", theme.VERMILION),
}
_ADVICE = (
    "For a group of your own, give some scans the role control in the browser: a neutral one and one or more "
    "expressions of each subject."
)


class ControlTable(QWidget):
    def __init__(self, session: ExpressionSession) -> None:
        super().__init__()
        self._session, self._document = session, session.document
        self._stale = False
        self._cells: dict[tuple[int, int], Assessment] = {}
        self.summary, self.remark = label(kind="heading", wrap=True), label(kind="muted", wrap=True)
        self.table = QTableWidget()
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.horizontalHeader().setMinimumSectionSize(96)
        self._forget = button(
            "Remove imported", lambda: self._keep(None), "Take the imported group out of this project"
        )
        buttons = QHBoxLayout()
        buttons.addWidget(self.summary, 1)
        buttons.addWidget(self._forget)
        buttons.addWidget(button("Import…", self.import_group, "Use a control group exported from another project"))
        buttons.addWidget(button("Export…", self.export_group, "Save this group's landmark motions, without any scan"))
        layout = QVBoxLayout(self)
        layout.addLayout(buttons)
        layout.addWidget(self.table, 1)
        layout.addWidget(self.remark)
        self.table.currentCellChanged.connect(self._explain)
        self.table.cellActivated.connect(self._open)
        session.group_changed.connect(self._group_changed)

    def showEvent(self, event: QShowEvent) -> None:
        if self._stale:
            self._fill()

    def import_group(self) -> None:
        if paths := ask_open_paths(self, "Import a control group", _FILES, several=False):
            self._keep(paths[0])

    def export_group(self) -> None:
        controls = self._session.controls
        if controls and (path := ask_save_path(self, "Export the control group", "control-group.json", _FILES)):

            def write(progress: Progress) -> str:
                export_control_group(self._document.study, controls.group, path)
                return f"Saved {controls.group.description} as {path.name}"

            self._document.tasks.run(write, self._document.tell, title="Exporting")

    def _keep(self, path: Path | None) -> None:
        def use(_: object) -> None:
            self._session.origin = Origin.IMPORTED if path else None
            self._session.refresh()

        text = f"{'Import' if path else 'Remove'} a control group"
        self._document.edit_in_background(text, lambda _: import_control_group(self._document.study, path), use)

    def _group_changed(self) -> None:
        self._stale = True
        if self.isVisible():
            self._fill()

    def _fill(self) -> None:
        self._stale = False
        controls = self._session.controls
        assert controls is not None
        judged = judge(self._document.study, controls)
        assessments = sorted(judged, key=lambda assessment: assessment.standing)  # in a cell, the worst comes last
        subjects = list(dict.fromkeys(assessment.subject for assessment in judged))
        names = [NEUTRAL] * any(assessment.scan_id is not None for assessment in assessments)
        names = list(dict.fromkeys(names + [assessment.expression.casefold() for assessment in judged]))
        self._cells = {
            (subjects.index(each.subject), names.index(each.expression.casefold())): each for each in assessments
        }
        self.table.clear()
        self.table.setRowCount(len(subjects))
        self.table.setColumnCount(len(names))
        self.table.setVerticalHeaderLabels([subject or "No subject" for subject in subjects])
        self.table.setHorizontalHeaderLabels([name or "No expression" for name in names])
        icons = {standing: theme.icon(icon, colour) for standing, (_, icon, colour) in _LOOKS.items()}
        absent = theme.icon("mdi6.minus")
        for row in range(len(subjects)):
            for column in range(len(names)):
                item = QTableWidgetItem(absent, "Missing")
                if assessment := self._cells.get((row, column)):
                    item = QTableWidgetItem(icons[assessment.standing], _LOOKS[assessment.standing][0])
                    item.setToolTip(tooltip(assessment.remark))
                self.table.setItem(row, column, item)
        missing = len(subjects) * len(names) - len(self._cells)
        flagged = sum(assessment.standing >= Standing.OUTLIER for assessment in self._cells.values())
        self.summary.setText(f"Using {controls.group.description}: {missing} missing, {flagged} to check")
        self._forget.setVisible(Origin.IMPORTED in controls.origins)
        own = Origin.OWN in controls.origins
        self.remark.setText("Choose a cell to read more; double-click it to open its scan." if own else _ADVICE)

    def _explain(self, row: int, column: int) -> None:
        assessment = self._cells.get((row, column))
        self.remark.setText(
            assessment.remark if assessment else "This subject has no control scan with this expression."
        )

    def _open(self, row: int, column: int) -> None:
        if (assessment := self._cells.get((row, column))) and assessment.scan_id is not None:
            self._document.show_point(assessment.scan_id, assessment.label)
