"""How one face differs from its mirror image."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from facelab.core.geometry.deviation import Deviation, vertex_areas
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import mirrored, side_of
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.project.records import ScanInfo
from facelab.core.shape.symmetry import symmetry
from facelab.core.study.study import Study
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import MIRROR, face_template
from facelab.core.workflows.morphometry.points import Displacement, naming, shown_labels, size_note
from facelab.core.workflows.morphometry.regions import FACE, all_regions, on_both_sides

REGION_HEADER = ("Region (mm)", "Mean", "Max", "Left fuller")
PAIR_HEADER = ("Left less right", "Out", "Up", "Forward", "Distance")
MIDLINE_HEADER = ("Midline (mm)", "To the left")
_MIDLINE = 20.0  # mm; a point further out is one of the user's whose label does not tell its side


@dataclass(frozen=True, slots=True)
class RegionScore:
    """The mean and largest distance to the mirror image, and by how much the left side is fuller on average, in mm."""

    mean_mm: float
    max_mm: float
    left_fuller_mm: float
    covered: float


@dataclass(frozen=True, eq=False)
class Asymmetry:
    """`frame` moves the scan to a face frame whose plane x = 0 is the midplane.

    `distances` (n,) are mm at the vertices of `fit`: positive where the skin lies further out than its mirror image,
    NaN unless the scan shows both sides. `pairs` lead from each right landmark's mirror image to the left one.
    `midline` leads from the midplane to each unpaired landmark.
    """

    scan: ScanInfo
    fit: TemplateFit
    frame: Transform
    distances: np.ndarray
    regions: Mapping[str, RegionScore]
    pairs: tuple[Displacement, ...]
    midline: tuple[Displacement, ...]
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """As JSON can hold it."""
        return {
            "scan": self.scan.name,
            **asdict(self.regions[FACE]),
            "midplane": {"point": self.frame.inverse().translation.tolist(), "normal": self.frame.rotation[0].tolist()},
            "regions": {name: asdict(score) for name, score in self.regions.items()},
            "pairs": [
                {"left": each.label, "right": mirrored(each.label)}
                | dict(zip(("outward_mm", "up_mm", "forward_mm"), each.shift.tolist(), strict=True))
                | {"distance_mm": each.length, "reviewed": each.reviewed}
                for each in self.pairs
            ],
            "midline": [
                {"label": each.label, "left_mm": float(each.shift[0]), "reviewed": each.reviewed}
                for each in self.midline
            ],
            "notes": list(self.notes),
        }

    @property
    def face(self) -> Mesh:
        """The fitted template in `frame`."""
        return self.fit.mesh.with_vertices(self.frame(self.fit.vertices))

    @property
    def reviewed(self) -> bool:
        return all(each.reviewed for each in self.pairs + self.midline)

    def tables(self) -> list[tuple[tuple[str, ...], list[list[str]]]]:
        """The header and rows, in words, of the regions, of the pairs and of the midline."""
        regions = [
            [name, f"{each.mean_mm:.2f}", f"{each.max_mm:.2f}", f"{each.left_fuller_mm:+z.2f}"]
            for name, each in self.regions.items()
        ]
        return [
            (REGION_HEADER, regions),
            (PAIR_HEADER, [each.cells() for each in self.pairs]),
            (MIDLINE_HEADER, [each.cells()[:2] for each in self.midline]),
        ]


def asymmetry(study: Study, scan_id: int) -> Asymmetry:
    """Finds a scan's midplane, and measures its surface and landmarks against their mirror images."""
    scan = study.scan(scan_id)
    with naming(info := scan.info):
        found = symmetry(fit := scan.template)
    areas, left = vertex_areas(fit.mesh), face_template().mean[:, 0] > 0
    scores = {}
    for name, mask in all_regions(study).items():
        # The two sides mirror each other, so the left one tells all.
        if name not in ("left cheek", "right cheek") and (
            sums := Deviation.of(found.distances, areas * (on_both_sides(mask) & left))
        ):
            scores[name] = RegionScore(sums.mean_absolute, max(sums.greatest, -sums.least), sums.mean, sums.covered)
    notes = [*size_note(info), *([fit.problem] * fit.poor)]
    if (covered := scores[FACE].covered) < 0.8:
        notes.append(f"The scan shows both sides of only {covered:.0%} of the face; the rest is not counted.")
    points = _landmarks(scan.completed_landmarks, found.frame)
    return Asymmetry(info, fit, found.frame, found.distances, scores, *points, tuple(notes))


def _landmarks(landmarks: LandmarkSet, frame: Transform) -> tuple[tuple[Displacement, ...], tuple[Displacement, ...]]:
    labels = shown_labels(landmarks)
    places = dict(zip(labels, frame(landmarks.positions(labels)), strict=True))
    pairs, midline = [], []
    for label, place in places.items():
        if (other := mirrored(label)) not in places:
            continue
        points = landmarks.points[other], landmarks.points[label]
        if other == label and abs(place[0]) < _MIDLINE:
            midline.append(Displacement(label, place * (0, 1, 1), place * (1, 0, 0), points))
        elif side_of(label) == "left" or (not side_of(label) and place[0] > places[other][0]):
            pairs.append(Displacement(label, places[other] * MIRROR, place - places[other] * MIRROR, points))
    return tuple(pairs), tuple(midline)
