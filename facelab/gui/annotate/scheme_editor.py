"""What a person can do to the scheme: choose one, and add, edit, move and remove its points, curves and patches."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QInputDialog, QMessageBox, QWidget

from facelab.core.landmarks.semilandmarks import Curve
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.progress import Progress
from facelab.core.study.history import Step
from facelab.core.workflows.annotation import scheme_additions, scheme_editing, schemes
from facelab.core.workflows.annotation.review import propose_new_points
from facelab.core.workflows.annotation.scheme_editing import Entry
from facelab.core.workflows.batch import Batch
from facelab.gui.annotate.entry_dialog import Answers, EntryDialog
from facelab.gui.annotate.session import Session
from facelab.gui.annotate.sketch import Kind, Sketch
from facelab.gui.widgets import ask_open_paths, ask_save_path

Result = TypeVar("Result")
SCHEME_FILES = "Landmark scheme (*.toml)"
_FIRST_COUNTS = {
    Kind.POINT: (),
    Kind.CURVE: (scheme_additions.DEFAULT_COUNT,),
    Kind.PATCH: scheme_additions.DEFAULT_GRID,
}


class SchemeEditor:
    """Each action is saved at once and is one undo step."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        self._session, self._document, self._study = session, session.document, session.document.study
        self._parent = parent

    # Whole schemes

    def use(self, source: str | Path) -> None:
        with self._document.reporting():
            scheme = schemes.find_scheme(self._study, source)
            self._document.edit(f"Use the scheme {scheme.name}", lambda: schemes.set_scheme(self._study, source))
            for note in scheme.notes:
                self._document.warn(note)

    def load(self) -> None:
        for path in ask_open_paths(self._parent, "Load a scheme", SCHEME_FILES, several=False):
            self.use(path)

    def save(self) -> None:
        if path := ask_save_path(self._parent, "Save the scheme", "scheme.toml", SCHEME_FILES):
            with self._document.reporting():
                schemes.save_scheme(self._study, path)
                self._document.tell(f"Wrote {path.name}. Load it in another project, or send it to a colleague.")

    def rename(self) -> None:
        name, agreed = QInputDialog.getText(self._parent, "Rename the scheme", "Name", text=self._session.scheme.name)
        if agreed and name != self._session.scheme.name:
            self._document.edit("Rename the scheme", lambda: scheme_editing.rename_scheme(self._study, name))

    def forget_others(self) -> None:
        self._document.edit("Forget the other schemes", lambda: schemes.forget_other_schemes(self._study))

    # Adding

    def start(self, kind: Kind) -> None:
        """The next clicks on the scan draw a new point, curve or patch."""
        if (info := self._session.info) is None:
            self._document.tell(f"Open a scan to show the new {kind} on.")
        elif self._session.frame is None:
            self._document.tell("No face was found here. Place the outer eye corners and the nose tip first.")
        else:
            self._session.set_sketch(Sketch(kind))
            # The fit is then ready by the time of the click. If it fails, adding will say so.
            scan = self._study.scan(info.id)
            self._document.tasks.run(lambda progress: scan.template_through(LandmarkSet()), failed=lambda error: None)

    def extend(self, position: np.ndarray, label: str | None) -> None:
        """Takes a click on the skin, or on the marker of the scheme's point `label`."""
        if (sketch := self._session.sketch) and (label is None or label not in sketch.labels):
            self._session.set_sketch(sketch := sketch.extended(position, label))
            if sketch.is_complete:
                self.finish()

    def close_curve(self) -> None:
        if (sketch := self._session.sketch) and sketch.kind == Kind.CURVE and len(sketch.positions) > 2:
            self._session.set_sketch(replace(sketch, closed=True))
            self.finish()

    def take_back(self) -> None:
        if sketch := self._session.sketch:
            self._session.set_sketch(sketch.shortened())

    def finish(self) -> None:
        """Asks for a name, and adds what was drawn. If that is cancelled, the drawing goes on."""
        sketch, info, study = self._session.sketch, self._session.info, self._study
        if not (sketch and info and sketch.is_enough):
            return

        def add(answers: Answers) -> list[str]:
            name, through, counts = answers.name, sketch.through, answers.counts
            label, paired = answers.label, answers.paired
            if sketch.kind == Kind.POINT:
                return scheme_additions.add_point(
                    study,
                    name,
                    label=label,
                    definition=answers.definition,
                    paired=paired,
                    scan_id=info.id,
                    position=through[0],
                )
            if sketch.kind == Kind.CURVE:
                return scheme_additions.add_curve(
                    study,
                    name,
                    through,
                    count=counts[0],
                    closed=sketch.closed,
                    paired=paired,
                    label=label,
                    scan_id=info.id,
                )
            return scheme_additions.add_patch(
                study, name, through, grid=(counts[0], counts[1]), paired=paired, label=label, scan_id=info.id
            )

        def is_one_sided(progress: Progress) -> bool:
            return scheme_additions.lies_to_one_side(study, info.id, sketch.through)

        added, step = None, Step(f"Add a {sketch.kind}")
        with self._document.reporting():
            entry = Entry(
                "", "", "", self._document.tasks.wait_for(is_one_sided, "Fitting the template"), built_in=False
            )
            added = self._ask(step, sketch.kind, entry, _FIRST_COUNTS[sketch.kind], add)
        if added:
            self._session.set_sketch(None)
            self._session.select(next(filter(self._session.is_settled, added), added[0]), armed=False)
            self._propose(step)
        elif sketch.is_complete:
            self.take_back()

    def adopt(self, label: str) -> None:
        """Adds a built-in point, or one that scans already have, by its label."""
        name, step = (label[:1].upper() + label[1:]).replace("_", " "), Step(f"Add {label}")
        with self._document.reporting():
            added = self._record(step, lambda: scheme_additions.add_point(self._study, name, label=label))
            self._session.select(added[0], armed=not self._session.is_settled(added[0]))
            self._propose(step)

    # Changing

    def edit(self) -> None:
        """The selected point, curve or patch. A point that the scheme lacks is added to it."""
        session, study = self._session, self._study
        if session.current and session.current in session.others:
            self.adopt(session.current)
            return
        if (label := self._chosen()) is None:
            return
        group = session.scheme.groups.get(label)
        kind = Kind.POINT if group is None else Kind.CURVE if isinstance(group, Curve) else Kind.PATCH
        counts = (
            () if group is None else (len(group.labels),) if isinstance(group, Curve) else (group.rows, group.columns)
        )

        def change(answers: Answers) -> str:
            return scheme_editing.change(
                study,
                label,
                name=answers.name,
                new_label=answers.label or scheme_editing.label_from(answers.name),
                definition=answers.definition,
                paired=answers.paired,
                count=answers.counts[0] if kind == Kind.CURVE else None,
                grid=(answers.counts[0], answers.counts[1]) if kind == Kind.PATCH else None,
            )

        step, before = Step(f"Edit {label}"), len(session.scheme.labels)
        if now := self._ask(step, kind, scheme_editing.describe(study, label), counts, change):
            session.select(now, armed=False)
            if len(session.scheme.labels) > before:
                self._propose(step)

    def move(self, label: str, place: int) -> None:
        """To a place in the click order, counted from 1."""
        if label in self._session.scheme.labels:
            self._document.edit(
                f"Move {label} in the order", lambda: scheme_editing.change(self._study, label, place=place)
            )
            self._session.select(label, armed=False)

    def step(self, by: int) -> None:
        """Moves the selected point up or down the click order."""
        if (label := self._chosen()) in (order := self._session.scheme.labels):
            self.move(label, order.index(label) + 1 + by)

    def remove(self) -> None:
        if (label := self._chosen()) is None:
            return
        with self._document.reporting():
            scans = scheme_editing.placed_on(self._study, label)
            # The click that added a point goes with it; more work than that only if the user says so.
            erase = self._ask_to_erase(label, scans) if scans > 1 else True
            if erase is not None:
                self._record(Step(f"Remove {label}"), lambda: scheme_editing.remove(self._study, label, erase=erase))
                self._session.select(None)
                self._document.tell(f"Removed {label} from the scheme. Ctrl+Z brings it back.")

    def _chosen(self) -> str | None:
        """The selected point, curve or patch of the scheme. Says so if there is none."""
        session = self._session
        if (label := session.group or session.current) in (*session.scheme.labels, *session.scheme.groups):
            return label
        self._document.tell("Select one of the scheme's points, curves or patches in the list first.")
        return None

    def _ask(
        self, step: Step, kind: Kind, entry: Entry, counts: Sequence[int], apply: Callable[[Answers], Result]
    ) -> Result | None:
        """Shows the dialog, and returns what `apply` made of its answers; None if it was cancelled."""
        results: list[Result] = []
        dialog = EntryDialog(
            self._parent,
            kind,
            entry,
            tuple(counts),
            lambda answers: results.append(self._record(step, lambda: apply(answers))),
        )
        dialog.exec()
        dialog.deleteLater()
        return next(iter(results), None)

    def _record(self, step: Step, change: Callable[[], Result]) -> Result:
        """Makes a change on a thread, as it may fit the template or touch every scan, and waits for it."""

        def recorded(progress: Progress) -> Result:
            with self._study.history.step(step):
                return change()

        self._document.tasks.cancel("annotate.propose")
        return self._document.tasks.wait_for(recorded, step.text)

    def _propose(self, step: Step) -> None:
        """Proposes what was added on the other scans, in the background and within the same undo step."""

        def work(progress: Progress) -> Batch:
            with self._study.history.step(step):
                return propose_new_points(self._study, progress)

        def report(batch: Batch) -> None:
            done = (
                f"Added, and proposed on {len(batch.done):,} scan{'s' * (len(batch.done) != 1)}."
                if batch.done
                else "Added."
            )
            blank = any(not (scan.settled or scan.proposed) for scan in self._study.project.scans)
            self._document.tell(done + " Shift+D proposes all points on all scans." * blank)

        if not self._session.blind:
            self._document.tasks.run(work, report, title="Proposing it on the other scans", key="annotate.propose")

    def _ask_to_erase(self, label: str, scans: int) -> bool | None:
        box = QMessageBox(QMessageBox.Icon.Question, "FaceLab", "", QMessageBox.StandardButton.Cancel, self._parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(
            f"Remove {label} from the scheme?\n\nPeople have placed or confirmed its points on {scans:,} scans."
        )
        keep = box.addButton("Remove, and keep the points", QMessageBox.ButtonRole.AcceptRole)
        erase = box.addButton("Remove, and delete them", QMessageBox.ButtonRole.DestructiveRole)
        box.setDefaultButton(keep)
        box.exec()
        return box.clickedButton() is erase if box.clickedButton() in (keep, erase) else None
