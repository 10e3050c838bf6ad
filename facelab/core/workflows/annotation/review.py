"""Reviewing proposals: a scan at a time, or from a queue with the least certain first."""

from collections.abc import Iterable
from contextlib import suppress

from facelab.core.errors import FaceLabError
from facelab.core.landmarks.sets import Landmark
from facelab.core.progress import Progress, silent
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.detection import detect, proposals
from facelab.core.workflows.annotation.proposals import proposed_labels
from facelab.core.workflows.batch import Batch


def beyond_the_scan(study: Study, scan_id: int) -> dict[str, Landmark]:
    """The changes that skip the unplaced points which the scan does not reach, such as its ears.

    Those are the points with a known place for which there is no proposal. In blind mode the observer decides.
    """
    scheme, known = study.scheme, study.scan(scan_id).landmarks
    unplaced = [label for label in proposed_labels(study) if label in scheme.reference and label in scheme.labels]
    unplaced = [label for label in unplaced if label not in known.points]
    if unplaced and not study.blind:
        with suppress(FaceLabError):  # without a face, nothing is known of them
            proposed = proposals(study, scan_id, known.settled())
            return {label: Landmark(None) for label in unplaced if label not in proposed}
    return {}


def refresh_proposals(study: Study, scan_id: int) -> None:
    """Proposes a scan's unreviewed points again, with all that people have placed on other scans since."""
    if study.scan(scan_id).info.proposed and not (study.blind or study.project.read_only):
        detect(study, [scan_id])


def propose_new_points(study: Study, progress: Progress = silent) -> Batch:
    """Proposes the scheme's missing points on the scans that were begun, and leaves alone those with no point yet."""
    begun = [scan.id for scan in study.project.scans if scan.settled or scan.proposed]
    return detect(study, begun, missing_only=True, progress=progress)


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
