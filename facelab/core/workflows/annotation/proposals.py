"""Proposing every point of a project's scheme on one scan after another."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from facelab.core.landmarks.derived import ALL_LABELS
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.progress import Progress, silent
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.examples import differ_from_detector, find_examples

if TYPE_CHECKING:  # the template is imported only where it is needed, which the default scheme seldom is
    from facelab.core.template.definitions import Meaning

_USUAL_ERROR = 2.0  # mm, where the detector has proposed nothing


def proposed_labels(study: Study) -> tuple[str, ...]:
    """The scheme's points and the 20 landmarks, without those that are computed from the 20."""
    labels = dict.fromkeys([*study.scheme.labels, *MANUAL])
    return tuple(label for label in labels if label in MANUAL or label not in ALL_LABELS)


class Proposer:
    """Proposes `labels` for one observer and sitting, as that observer's points on all scans now define them.

    The detector gives the 20 landmarks. The template gives all other points, and those of the 20 that people have
    taught it. It is fitted only if there are any such.
    """

    def __init__(
        self, study: Study, labels: Iterable[str], observer: str, sitting: str, progress: Progress = silent
    ) -> None:
        self.labels = tuple(labels)
        self.meanings: dict[str, Meaning] = {}
        examples = find_examples(study, self.labels, observer, sitting)
        beyond_detector = not set(self.labels) <= set(MANUAL)
        if beyond_detector or differ_from_detector(study, examples):
            from facelab.core.workflows.annotation.meanings import learn_meanings

            self.meanings = learn_meanings(study, self.labels, examples, progress)
        self._by_template = {label for label, each in self.meanings.items() if label not in MANUAL or each.examples}
        if beyond_detector and "chin" in self.meanings:  # pogonion is an extreme, which the fitted surface shows better
            self._by_template.add("chin")

    @property
    def unknown(self) -> list[str]:
        """The labels that cannot be proposed until somebody places them on one scan."""
        return [label for label in self.labels if label not in MANUAL and label not in self.meanings]

    def __call__(self, scan: Scan, known: LandmarkSet) -> tuple[dict[str, Landmark], str]:
        """The points that are not settled in `known`, and why the template fits poorly, if it was needed and does."""
        settled = known.settled()
        found = {label: point for label, point in scan.detected(settled).items() if label in self.labels}
        if self._by_template.issubset(settled.points):
            return found, ""
        from facelab.core.template.proposals import propose_points
        from facelab.core.workflows.annotation.meanings import neutral_fit

        fit, unmoved = neutral_fit(scan, settled)
        # The fit is as good as the detector says its own points are: both suffer from noise and from unusual faces.
        errors = [point.uncertainty or 0.0 for point in (scan.detected() if unmoved else found).values()]
        points = propose_points(fit, scan.locator, self.meanings, settled, float(np.median(errors or _USUAL_ERROR)))
        return found | {label: point for label, point in points.items() if label in self._by_template}, fit.problem
