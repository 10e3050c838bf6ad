"""What a person can do to the points of the open scan. Each action is saved at once and is one undo step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facelab.core.errors import FaceLabError, NoFaceError
from facelab.core.jobs.detection import detect, proposals
from facelab.core.jobs.scans import Batch
from facelab.core.landmarks.checks import Finding
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, Source
from facelab.gui.annotate.gesture import Changes, Gesture
from facelab.gui.annotate.session import HELPERS, Session

FAR_MOVE = 10.0  # mm; a click this far from the point may have been a slip
_BLIND = "Proposals are hidden in blind mode. Turn it off under Observers."


class Editor:
    def __init__(self, session: Session) -> None:
        self._session, self._document = session, session.document
        self._gesture: Gesture | None = None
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
        last = self._gesture
        if last and info and last.is_latest and (last.text, last.scan_id) == (text, info.id):
            last.amend(changes)
        elif not self._change(text, changes):
            return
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
        self._change("Clear all points", dict.fromkeys(self._unlocked(list(self._session.landmarks.points))))

    def reset_helpers(self) -> None:
        self._change("Reset boundary and split points", dict.fromkeys(self._unlocked(HELPERS)))

    def toggle_lock(self) -> None:
        if (label := self._session.current) and (point := self._session.shown.points.get(label)):
            self._session.select(label, armed=False)
            self._change(
                f"{'Unlock' if point.locked else 'Lock'} {label}", {label: replace(point, locked=not point.locked)}
            )

    def toggle_all_locks(self) -> None:
        """Locks the points that people decided; if they all are, unlocks them."""
        points = self._session.landmarks.settled().points
        locked = not all(point.locked for point in points.values())
        changes = {label: replace(point, locked=locked) for label, point in points.items()}
        self._change("Lock all points" if locked else "Unlock all points", changes)

    def confirm(self) -> None:
        if (label := self._session.current) and label in self._session.shown.points:
            self._change(f"Confirm {label}", self._confirmed([label]), then_advance=True)
        elif label is None:
            self._session.advance()

    def confirm_all(self) -> None:
        self._change("Confirm all points", self._confirmed(self._session.scheme.labels), then_advance=True)

    def swap(self, finding: Finding) -> None:
        """Puts swapped points right."""
        points, first, second = self._session.landmarks.points, finding.labels[::2], finding.labels[1::2]
        if all(map(self.may_move, finding.labels)):
            swapped = zip(first + second, second + first, strict=True)
            self._change("Swap points", {label: points.get(other) for label, other in swapped})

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
            if batch.done:
                rest = len(set(self._session.scheme.labels) - set(MANUAL))
                self._document.tell(
                    "Points proposed. Q goes to the least certain; Enter confirms one, Shift+Enter all."
                    + f" The detector does not know {rest} of this scheme's points: click those." * bool(rest)
                )

        project = self._document.project
        self._document.edit_in_background(
            text, scan_ids, lambda progress: detect(project, scan_ids, progress=progress), report
        )

    def _unlocked(self, labels: Sequence[str]) -> list[str]:
        points = self._session.landmarks.points
        return [label for label in labels if label in points and not points[label].locked]

    def _confirmed(self, labels: Sequence[str]) -> Changes:
        """An estimate stays marked as one, so it is accepted by locking it."""
        points = self._session.shown.points
        return {
            label: replace(point, locked=True)
            if point.source == Source.ESTIMATED
            else replace(point, source=Source.CONFIRMED)
            for label in labels
            if (point := points.get(label)) and not point.settled
        }

    def _change(self, text: str, changes: Changes, *, then_advance: bool = False) -> bool:
        session, info, label = self._session, self._session.info, self._session.current
        if info is None:
            return False
        if session.landmarks.updated(changes) != session.landmarks:
            self._gesture = Gesture(self._document, info.id, text, changes)
            if not self._gesture.applied:
                return False
            self._last_placed = info.id, next(iter(changes))
        if then_advance:
            session.current = label
            session.advance()
        return True

    def _improve(self, corrected: str, *, propose_all: bool = False) -> None:
        """Proposes the unreviewed points again in the light of a correction, within the same undo step."""
        session, gesture, known = self._session, self._gesture, self._session.landmarks
        unreviewed = [label for label in MANUAL if label in known.points and not known.points[label].settled]
        if gesture is None or corrected not in MANUAL or not (unreviewed or propose_all):
            return

        def store(proposed: dict[str, Landmark]) -> None:
            wanted = {label: point for label, point in proposed.items() if propose_all or label in unreviewed}
            gesture.amend(wanted, if_still=known.points)

        def failed(error: Exception) -> None:
            # While only some points are corrected they may well make no face; the old proposals then stay.
            if not isinstance(error, FaceLabError) or (propose_all and not isinstance(error, NoFaceError)):
                self._document.failed.emit(error)
            elif propose_all:
                self._document.tell("The detector still sees no face here. Go on placing the points by hand.")

        project = session.document.project
        self._document.tasks.run(
            lambda progress: proposals(project, gesture.scan_id, known.settled()),
            store,
            key=("annotate.improve", gesture.scan_id),
            failed=failed,
        )
