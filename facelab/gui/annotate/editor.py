"""What a person can do to the points of the open scan. Each action is saved at once and is one undo step."""

from collections.abc import Callable

import numpy as np

from facelab.core.errors import FaceLabError, NoFaceError
from facelab.core.landmarks.checks import Finding
from facelab.core.landmarks.sets import Landmark
from facelab.core.study import edits
from facelab.core.study.edits import Changes
from facelab.core.study.history import Step
from facelab.core.workflows.annotation.detection import detect, proposals
from facelab.core.workflows.annotation.review import beyond_the_scan
from facelab.core.workflows.batch import Batch
from facelab.gui.annotate.session import HELPERS, Session

FAR_MOVE = 10.0  # mm; a click this far from the point may have been a slip
_BLIND = "Proposals are hidden in blind mode. Turn it off under Observers."


class Editor:
    def __init__(self, session: Session) -> None:
        self._session, self._document = session, session.document
        self._step: Step | None = None  # the last that it made
        self._last_placed: tuple[int, str] | None = None

    @property
    def last_placed(self) -> str | None:
        """The point that was last put somewhere on the open scan."""
        info = self._session.info
        return self._last_placed[1] if info and self._last_placed and self._last_placed[0] == info.id else None

    def may_move(self, label: str) -> bool:
        """Says why not, if not."""
        point = self._session.landmarks.points.get(label)
        if point and point.locked:
            self._document.tell(f"{label} is locked. Press L to unlock it.")
        return not (point and point.locked)

    def place(self, point: np.ndarray) -> None:
        """Puts the current landmark there and goes on to the next."""
        session, label = self._session, self._session.current
        if label and self.may_move(label):
            rescuing, moved = session.needs_anchors, np.linalg.norm(session.landmarks.positions([label]) - point)
            if moved > FAR_MOVE:
                self._document.tell(f"Moved {label} by {moved:.0f} mm. Ctrl+Z puts it back.")
            if self._change(f"Place {label}", {label: Landmark.at(point)}, then_advance=True):
                self._improve(label, propose_all=rescuing and not session.needs_anchors)

    def move(self, label: str, point: np.ndarray) -> None:
        if self._change(f"Move {label}", {label: Landmark.at(point)}):
            self._improve(label)

    def nudge(self, label: str, point: np.ndarray) -> None:
        """A run of nudges to one point is one step."""
        text, changes, info = f"Nudge {label}", {label: Landmark.at(point)}, self._session.info
        latest = self._document.study.history.done[-1:]
        goes_on = info and latest == [self._step] and (latest[0].text, latest[0].scan_ids) == (text, {info.id})
        if self._change(latest[0] if goes_on else text, changes):
            self._improve(label)

    def skip(self) -> None:
        if (label := self._session.current) and self.may_move(label):
            self._change(f"Skip {label}", {label: Landmark(None)}, then_advance=True)

    def clear(self) -> None:
        """A boundary or split point goes back to its proposal."""
        if (label := self._session.current) and self.may_move(label):
            self._change(f"{'Reset' if label in HELPERS else 'Clear'} {label}", {label: None})
            self._session.select(label)

    def clear_all(self) -> None:
        self._change("Clear all points", edits.clear(self._session.landmarks, self._session.landmarks.points))

    def reset_helpers(self) -> None:
        self._change("Reset boundary and split points", edits.clear(self._session.landmarks, HELPERS))

    def toggle_lock(self) -> None:
        if (label := self._session.current) and (point := self._session.shown.points.get(label)):
            self._session.select(label, armed=False)
            self._change(
                f"{'Unlock' if point.locked else 'Lock'} {label}",
                edits.lock(self._session.shown, [label], not point.locked),
            )

    def toggle_all_locks(self) -> None:
        """Locks the points that people decided; if they all are, unlocks them."""
        points = self._session.landmarks.settled().points
        locked = not all(point.locked for point in points.values())
        changes = edits.lock(self._session.landmarks, points, locked)
        self._change("Lock all points" if locked else "Unlock all points", changes)

    def confirm(self) -> None:
        if (label := self._session.current) and label in self._session.shown.points:
            self._change(f"Confirm {label}", edits.confirm(self._session.shown, [label]), then_advance=True)
        elif label is None:
            self._session.advance()

    def confirm_all(self) -> None:
        self._change(
            "Confirm all points", edits.confirm(self._session.shown, self._session.scheme.labels), then_advance=True
        )

    def confirm_scan(self, then: Callable[[], object]) -> None:
        """Confirms every proposal and skips what the scan does not reach. If that finishes it, calls `then`."""
        session, info, study = self._session, self._session.info, self._document.study
        if info is None:
            return
        step = Step(f"Confirm {info.name}")
        if not self._change(step, edits.confirm(session.shown, session.scheme.labels)):
            return
        known = session.landmarks

        def finish(skipped: Changes) -> None:
            if skipped and info.id in study.project and (step in study.history.done or not step.edits):
                self._document.edit(step, lambda: study.scan(info.id).change_points(skipped, if_still=known))
                self._document.tell(f"Skipped, as {info.name} does not reach there: {', '.join(skipped)}.")
            if session.info is None or session.info.id != info.id:
                return
            if unplaced := [label for label in session.scheme.labels if not session.is_settled(label)]:
                self._document.tell(f"Points not placed yet on this scan: {len(unplaced)}. Click each, or S skips it.")
                session.select(unplaced[0])
            else:
                session.select(None)
                then()

        self._document.tasks.run(lambda progress: beyond_the_scan(study, info.id), finish, key="annotate.confirm")

    def swap(self, finding: Finding) -> None:
        """Puts swapped points right."""
        if all(map(self.may_move, finding.labels)):
            self._change("Swap points", edits.swap(self._session.landmarks, finding.labels))

    def detect(self) -> None:
        """Proposes this scan's points. Those that a person decided stay, and guide the rest."""
        session, info = self._session, self._session.info
        if session.blind:
            self._document.tell(_BLIND)
        elif info:
            self._detect(f"Detect landmarks on {info.name}", [info.id])

    def detect_all(self) -> None:
        if self._session.blind:
            self._document.tell(_BLIND)
        else:
            self._detect("Detect landmarks on all scans", [scan.id for scan in self._document.project.scans])

    def _detect(self, text: str, scan_ids: list[int]) -> None:
        def report(batch: Batch) -> None:
            if len(batch.failures) > 1:
                advice = "Open each and click its outer eye corners and nose tip."
                self._document.warn(
                    "\n".join([f"Detection failed on {len(batch.failures)} scans. {advice}", *batch.failures])
                )
            elif batch.failures:
                self._document.warn(batch.failures[0])
            elif batch.notes:
                self._document.warn("\n".join(batch.notes))
            if batch.done:
                self._document.tell("Points proposed. Correct any that is off; C confirms the scan and opens the next.")

        study = self._document.study
        self._document.edit_in_background(text, lambda progress: detect(study, scan_ids, progress=progress), report)

    def _change(self, step: Step | str, changes: Changes, *, then_advance: bool = False) -> bool:
        session, info, label = self._session, self._session.info, self._session.current
        if info is None:
            return False
        if session.landmarks.updated(changes) != session.landmarks:
            self._step = self._document.edit(step, lambda: self._document.study.scan(info.id).change_points(changes))
            if self._step is None:
                return False
            self._last_placed = info.id, next(iter(changes))
        if then_advance:
            session.current = label
            session.advance()
        return True

    def _improve(self, corrected: str, *, propose_all: bool = False) -> None:
        """Proposes the unreviewed points again in the light of a correction, within the same undo step."""
        study, step, info, known = self._document.study, self._step, self._session.info, self._session.landmarks
        unreviewed = [label for label, point in known.points.items() if not point.settled and label not in HELPERS]
        if step is None or info is None or corrected in HELPERS or not (unreviewed or propose_all):
            return

        def store(proposed: dict[str, Landmark]) -> None:
            wanted = {label: point for label, point in proposed.items() if propose_all or label in unreviewed}
            if step in study.history.done and info.id in study.project:
                self._document.edit(step, lambda: study.scan(info.id).change_points(wanted, if_still=known))

        def failed(error: Exception) -> None:
            # While only some points are corrected they may well make no face; the old proposals then stay.
            if not isinstance(error, FaceLabError) or (propose_all and not isinstance(error, NoFaceError)):
                self._document.failed.emit(error)
            elif propose_all:
                self._document.tell("The detector still sees no face here. Go on placing the points by hand.")

        self._document.tasks.run(
            lambda progress: proposals(study, info.id, known.settled()),
            store,
            key=("annotate.improve", info.id),
            failed=failed,
        )
