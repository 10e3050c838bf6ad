"""What a project says of its scans and runs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from facelab.core.formats.units import ARBITRARY
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import DEFAULT_OBSERVER, DEFAULT_SITTING

NEUTRAL = "neutral"
ANNOTATOR_SETTING = "annotator"
"""The observer and sitting being worked as; new scans start with that set in use."""


class Role(StrEnum):
    NONE = ""
    CONTROL = "control"
    GALLERY = "gallery"
    PROBE = "probe"


@dataclass(frozen=True, slots=True)
class ScanInfo:
    """All that is known of a scan without reading its mesh."""

    name: str
    subject: str = ""
    expression: str = ""
    role: Role = Role.NONE
    attributes: Mapping[str, str] = field(default_factory=dict)
    units: str = "mm"  # of the scan's file: mm, cm, m, in, or "arbitrary" when the face's size gave the scale
    mm_per_unit: float = 1.0
    file_name: str = ""  # without its folder
    origin: str = ""  # a digest of the file's full path: tells a second import from a namesake, and leaks nothing
    inputs: tuple[str, ...] = ()  # fingerprints of its file, then of its textures and landmark files
    space: str = ""  # RAS or LPS, if the file's header says so
    found_frame: tuple[float, ...] | None = None  # rows of the 3 x 4 matrix from file coordinates to the face frame
    observer: str = DEFAULT_OBSERVER  # with `sitting`, names the landmark set in use
    sitting: str = DEFAULT_SITTING

    # The project fills in the rest.
    id: int = -1
    vertices: int = 0
    triangles: int = 0
    geometry_key: str = ""  # equal for two scans with the same surface
    trim_key: str = ""  # of the triangles that are trimmed away; empty if none is
    landmarks_key: str = ""  # of the positions in the set in use
    settled_key: str = ""  # of those among them that are settled; empty in a record of format version 1
    settled: tuple[str, ...] = ()  # labels in that set that a person or an import decided, skipped ones too
    proposed: tuple[str, ...] = ()  # labels in that set that nobody has reviewed
    doubt: float = 0.0  # the largest uncertainty among `proposed`, mm

    @property
    def surface_key(self) -> str:
        """Changes when the surface that jobs see does: its scale, or what is trimmed away."""
        return f"{self.geometry_key} {self.mm_per_unit!r} {self.trim_key}"

    @property
    def key(self) -> str:
        """Changes when the surface or the landmarks in use do."""
        return f"{self.surface_key} {self.landmarks_key}"

    @property
    def sized(self) -> bool:
        """False if the file has no known unit, so that the scan's size is only an estimate."""
        return self.units != ARBITRARY

    @property
    def landmarked(self) -> bool:
        """Each manual landmark is placed, proposed or skipped, so the detector has nothing to add."""
        return {*self.settled, *self.proposed}.issuperset(MANUAL)

    @property
    def found(self) -> Transform | None:
        """`found_frame` as a transform."""
        return None if self.found_frame is None else Transform.from_matrix(np.reshape(self.found_frame, (3, 4)))

    @property
    def view_scale(self) -> float:
        """What to multiply a picture's extent by, so that a child's face fills it as an adult's does; 1 for adults."""
        size = self.mm_per_unit / self.found.scale if self.found and self.frame else 1.0
        return round(size, 1) if size < 0.85 else 1.0

    @property
    def has_face(self) -> bool:
        """Whether a face was found at import, and is still of a human size in the scan's present units."""
        return self.found_frame is not None and 0.4 < self.mm_per_unit / math.hypot(*self.found_frame[::4]) < 2.5

    @property
    def frame(self) -> Transform | None:
        """The rigid motion from the mesh (mm) to the face frame as found at import; None if no face was found."""
        if not self.has_face or (found := self.found) is None:
            return None
        return Transform(found.rotation, found.translation * self.mm_per_unit / found.scale)


@dataclass(frozen=True, slots=True)
class RunInfo:
    """One stored matching of probes against a gallery. Scans are given by id."""

    method: str
    settings: Mapping[str, Any]
    probes: tuple[int, ...]
    gallery: tuple[int, ...]
    key: str  # of all that the scores were made from; the run is outdated once the project gives another
    controls: tuple[int, ...] = ()  # the control scans it learned from; none if it used a library
    failures: Mapping[str, str] = field(default_factory=dict)  # why, by scan id as text
    notes: Mapping[str, Any] = field(default_factory=dict)  # anything else JSON can hold

    # The project fills in the rest.
    id: int = -1
    created: str = ""


@dataclass(frozen=True, eq=False)
class Run:
    """`scores` (probes, gallery) float64, lower is more alike, NaN for a failure; `fits`, such as poses and weights."""

    info: RunInfo
    scores: np.ndarray
    fits: Mapping[str, np.ndarray] = field(default_factory=dict)
