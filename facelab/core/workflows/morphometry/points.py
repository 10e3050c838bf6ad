"""What the jobs here share of landmarks: which count, how they moved, and which nobody has reviewed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo


@dataclass(frozen=True, eq=False)
class Displacement:
    """How one landmark lies from another: `start` (3,) and `shift` (3,) are mm in a face frame."""

    label: str
    start: np.ndarray
    shift: np.ndarray
    points: tuple[Landmark, Landmark]

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.shift))

    @property
    def sources(self) -> tuple[Source, Source]:
        return self.points[0].source, self.points[1].source

    @property
    def reviewed(self) -> bool:
        """Whether a person or an import decided both points. If not, the shift may be only the detector's error."""
        return all(point.settled for point in self.points)

    def cells(self) -> list[str]:
        """For a table: the label, starred if unreviewed, the three signed parts and the length."""
        return [self.label + " *" * (not self.reviewed), *(f"{x:+z.2f}" for x in self.shift), f"{self.length:.2f}"]


UNREVIEWED = "* Not reviewed: this may be only the detector's error. Confirm or place the point in Annotate."


def shown_labels(landmarks: LandmarkSet) -> list[str]:
    """Those of the points that lie on skin that the scan shows, the manual ones first."""
    labels = [label for label in dict.fromkeys([*MANUAL, *landmarks.points]) if landmarks.placed(label)]
    return [label for label in labels if landmarks.points[label].source != Source.ESTIMATED]


def review_note(info: ScanInfo) -> str:
    """One sentence on how many of a scan's landmarks people have looked at."""
    labels = {*MANUAL, *info.settled, *info.proposed}
    if unreviewed := len(labels - set(info.settled)):
        return f"{unreviewed} of the {len(labels)} landmarks of {info.name} are proposals that nobody has reviewed."
    return f"All {len(labels)} landmarks of {info.name} were placed, confirmed or imported."


def size_note(info: ScanInfo) -> list[str]:
    """A warning if the scan's size is a guess."""
    unknown = f"The unit of {info.name} is unknown, so its size is an estimate and so are the distances. Set its unit."
    return [] if info.sized else [unknown]


@contextmanager
def naming(info: ScanInfo) -> Iterator[None]:
    """Puts the scan's name before the message of an error."""
    try:
        yield
    except FaceLabError as error:
        raise type(error)(f"{info.name}: {error}") from error
