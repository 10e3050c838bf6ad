"""The review queue: the proposals of the whole project, least certain first."""

from facelab.core.project.records import ScanInfo
from facelab.gui.annotate.session import Session


class ReviewQueue:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._passed: set[tuple[int, str]] = set()

    def scans(self) -> list[ScanInfo]:
        """Those that the browser lists and that have proposals left, the most doubtful first."""
        document, labels = self._session.document, set(self._session.scheme.labels)
        listed = [document.project.info(scan_id) for scan_id in document.order if scan_id in document.project]
        waiting = [scan for scan in listed if not labels.isdisjoint(scan.proposed)]
        return [] if self._session.blind else sorted(waiting, key=lambda scan: -scan.doubt)

    def doubts(self, scan_id: int) -> list[tuple[float, str]]:
        """The expected error in mm and the label of each of a scan's proposals, the largest first."""
        points = self._session.document.project.landmarks(scan_id).points
        waiting = [label for label in self._session.scheme.labels if label in points and not points[label].settled]
        return sorted(((points[label].uncertainty or 0.0, label) for label in waiting), reverse=True)

    def take(self) -> tuple[int, str] | None:
        """The least certain point. One that was looked at and left comes up again only after all the others."""
        found = self._least_certain()
        if found is None and self._passed:
            self._passed.clear()
            found = self._least_certain()
        if found:
            self._passed.add(found)
        return found

    def _least_certain(self) -> tuple[int, str] | None:
        largest, found = -1.0, None
        for scan in self.scans():
            if scan.doubt <= largest:  # a scan's doubt bounds its points', so most sets need not be read
                break
            for doubt, label in self.doubts(scan.id):
                if doubt > largest and (scan.id, label) not in self._passed:
                    largest, found = doubt, (scan.id, label)
        return found
