"""How good each scan of a project is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from facelab.core.detection.quality import COVERED_SHARE, NOISY_MM, PARTIAL_SHARE, covered_share
from facelab.core.geometry.mesh import Mesh
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import Role
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.wording import first_few

_MOST_NAMED = 10


@dataclass(frozen=True, slots=True)
class QualityFigures:
    """Of the face seen from the front, `coverage` is the share whose skin is shown, `covered` that behind something."""

    noise_mm: float
    spacing_mm: float
    coverage: float
    covered: float

    @property
    def noisy(self) -> bool:
        return self.noise_mm > NOISY_MM

    @property
    def is_covered(self) -> bool:
        return self.covered > COVERED_SHARE

    @property
    def partial(self) -> bool:
        """Much of the face is missing, covers apart."""
        return self.coverage + self.covered < PARTIAL_SHARE

    @property
    def faults(self) -> list[str]:
        """A word or two for each way in which the scan is poor."""
        found = (self.noisy, "noisy"), (self.is_covered, "covered"), (self.partial, "partial")
        return [word for holds, word in found if holds]

    def __str__(self) -> str:
        return f"Noise {self.noise_mm:.2f} mm, {self.coverage:.0%} of the face seen, {self.covered:.0%} covered"


def measure_qualities(
    study: Study, scan_ids: Iterable[int] | None = None, progress: Progress = silent
) -> dict[int, QualityFigures | None]:
    """By scan id, of some scans or all. One with no face has None."""
    scans = study.scans(scan_ids)
    return dict(
        zip(
            (scan.id for scan in scans),
            parallel_map(quality_figures, scans, progress, "Measuring quality"),
            strict=True,
        )
    )


def covered_surface(scan: Scan) -> Mesh:
    """The part of the scan that is taken for a hand, a mask, glasses, hair or a beard."""
    mesh, quality = scan.mesh, scan.quality
    covered = quality.not_skin(mesh.vertices) > 0.5 if quality else np.zeros(len(mesh.vertices), bool)
    return mesh.select(covered[mesh.faces].all(1))[0]


def quality_figures(scan: Scan) -> QualityFigures | None:
    """None if the scan shows no face."""
    if (quality := scan.quality) is None:
        return None
    figures = quality.noise_mm, quality.spacing_mm, quality.coverage, quality.covered
    return QualityFigures(*(round(figure, 3) for figure in figures))


def cover_notes(study: Study, covered: Mapping[int, float]) -> list[str]:
    """A line on the gallery scans that are much covered, from the covered shares by id; none if there are none."""
    worst = sorted((each for each in covered if covered[each] > COVERED_SHARE), key=covered.__getitem__, reverse=True)
    if not worst:
        return []
    named = first_few([f"{study.project.info(each).name} ({covered[each]:.0%})" for each in worst], _MOST_NAMED)
    return [f"Partly covered in the gallery: {named}. Only skin is compared; a clear scan is better."]


def enrolment_notes(study: Study, scan_ids: Iterable[int], progress: Progress = silent) -> list[str]:
    """The `cover_notes` of those scans that have the role gallery."""
    scans = [scan for scan in study.scans(scan_ids) if scan.info.role == Role.GALLERY]

    def share(scan: Scan) -> float:
        if face := scan.found_face:
            return covered_share(face)
        return quality.covered if (quality := scan.quality) else 0.0

    shares = parallel_map(share, scans, progress)
    return cover_notes(study, {scan.id: share for scan, share in zip(scans, shares, strict=True)})
