"""The review queue: a project's proposals, the least certain first."""

from collections.abc import Iterable

from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study


class ReviewQueue:
    """Each method takes the ids of the scans to review."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._passed: set[tuple[int, str]] = set()

    def scans(self, among: Iterable[int]) -> list[ScanInfo]:
        """Those that have proposals left, the most doubtful first. None in blind mode."""
        project, labels = self._study.project, set(self._study.scheme.labels)
        listed = [project.info(scan_id) for scan_id in among if scan_id in project]
        waiting = [scan for scan in listed if not labels.isdisjoint(scan.proposed)]
        return [] if self._study.blind else sorted(waiting, key=lambda scan: -scan.doubt)

    def doubts(self, scan_id: int) -> list[tuple[float, str]]:
        """The expected error in mm and the label of each of a scan's proposals, the largest first."""
        points = self._study.scan(scan_id).landmarks.points
        waiting = [label for label in self._study.scheme.labels if label in points and not points[label].settled]
        return sorted(((points[label].uncertainty or 0.0, label) for label in waiting), reverse=True)

    def take(self, among: Iterable[int]) -> tuple[int, str] | None:
        """The least certain point. One that was looked at and left comes up again only after all the others."""
        scans = self.scans(among)
        found = self._least_certain(scans)
        if found is None and self._passed:
            self._passed.clear()
            found = self._least_certain(scans)
        if found:
            self._passed.add(found)
        return found

    def _least_certain(self, scans: list[ScanInfo]) -> tuple[int, str] | None:
        largest, found = -1.0, None
        for scan in scans:
            if scan.doubt <= largest:  # a scan's doubt bounds its points', so most sets need not be read
                break
            for doubt, label in self.doubts(scan.id):
                if doubt > largest and (scan.id, label) not in self._passed:
                    largest, found = doubt, (scan.id, label)
        return found
