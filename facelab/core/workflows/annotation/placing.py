"""What follows from the points of a scan while a person is placing them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.geodesics import GeodesicPath
from facelab.core.landmarks.checks import Finding, check_set
from facelab.core.landmarks.derived import propose_helpers
from facelab.core.landmarks.labels import ANCHORS, MANUAL
from facelab.core.landmarks.resampling import resample
from facelab.core.landmarks.schemes import Scheme
from facelab.core.landmarks.semilandmarks import Curve
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.landmarks.tracing import Track, evenly_spaced, trace
from facelab.core.project.records import ScanInfo
from facelab.core.study.scan import Scan


@dataclass(frozen=True, eq=False)
class Derived:
    """Geodesic, boundary and split points and semilandmarks, the lines that they lie on, and what looks wrong.

    `paths` are by geodesic layer.
    """

    points: dict[str, Landmark] = field(default_factory=dict)
    paths: tuple[tuple[GeodesicPath, ...], ...] = ((), ())
    tracks: Sequence[Track] = ()
    findings: list[Finding] = field(default_factory=list)


def derive(scan: Scan, landmarks: LandmarkSet, scheme: Scheme, *, quick: bool = False) -> Derived:
    """All that some points on a scan allow. `quick` is fast enough to follow a drag, and checks nothing."""
    surface = scan.geodesics
    quality = scan.quality if any(point.source == Source.ESTIMATED for point in landmarks.points.values()) else None
    not_skin = quality.not_skin if quality else None
    findings = [] if quick else check_set(landmarks, scheme.reference, surface.locator, not_skin)
    tracks = scan.tracks(scheme.groups.values(), landmarks, keep=False)
    with suppress(LandmarkError):  # points on top of each other; the findings say so
        resampling = resample(surface, landmarks, quick=quick)
        points = resampling.points | propose_helpers(surface, landmarks) | evenly_spaced(tracks)
        return Derived(points, resampling.paths, tracks, findings)
    return Derived(findings=findings)


def preview_curve(scan: Scan, points: np.ndarray, are_landmarks: Sequence[bool], *, closed: bool) -> list[np.ndarray]:
    """The lines, each (n, 3), of the curve that (k, 3) points would give. Its ends count as landmarks."""
    labels = tuple(map(str, range(len(points))))
    inner = range(1, len(points) - (not closed))
    guides = tuple(labels[index] for index in inner if not are_landmarks[index])
    curve = Curve("", "", labels, (0,) * (len(inner) - len(guides) + 1), closed, guides)
    landmarks = LandmarkSet.from_positions(labels, points, Source.MANUAL)
    return [track.samples[0] for track in trace(scan.geodesics, scan.frame_with(scan.landmarks), landmarks, [curve])]


def needs_anchors(info: ScanInfo, landmarks: LandmarkSet) -> bool:
    """Whether the search found no face, and three clicks could still tell the detector where it is."""
    few = sum(map(landmarks.placed, MANUAL)) <= len(ANCHORS)
    return info.frame is None and few and not all(map(landmarks.placed, ANCHORS))
