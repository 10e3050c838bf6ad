"""Naming points that a file only numbers: by a known order, as far as their places on the face confirm it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from facelab.core.formats.placing import fits_a_face
from facelab.core.formats.points.specimen import Specimen
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import FIDUCIALS, LOWER_LIP, MANUAL, STABLE, UPPER_LIP, mirrored
from facelab.core.landmarks.sets import LandmarkSet

Detected = Callable[[], LandmarkSet | None]
"""Gives the detector's points on the scan, in the coordinates of the points to be named; None if it finds no face."""

# How far a point may be from the place of the name that it gets. Any few points may be in an order of the user's own,
# so they must be nearer than glabella is to nasion, or menton to pogonion. A published order is told by its count too,
# and defines some points differently. Checked on simulated scans and on one real scan with iBUG points.
_OWN_ORDER_MM, _PUBLISHED_ORDER_MM = 8.0, 14.0
_NEARER_MM = 3.0  # a point this much nearer to another landmark's place is not this one

_LIPS = dict(zip((50, 51, 52, 53, 54, 60, 59, 58, 57, 56), (*UPPER_LIP, *LOWER_LIP), strict=True))
_IBUG = dict(zip((37, 40, 43, 46, 28, 31, 34, 49, 55, 9), (*FIDUCIALS, "menton"), strict=True)) | _LIPS
_BU_3DFE = dict(zip((5, 1, 9, 13, 49, 55), (*FIDUCIALS[:4], *FIDUCIALS[7:]), strict=True)) | _LIPS
_DTU = dict(zip((17, 21, 29, 25, 46, 40, 47, 53), (*FIDUCIALS[:4], *FIDUCIALS[5:]), strict=True))
_DTU |= dict(zip((48, 49, 50, 51, 52, 55, 68), (*UPPER_LIP, "lip_lower_3", "menton"), strict=True))
_PUBLISHED = {
    68: ("iBUG-68", _IBUG),
    73: ("DTU-3D", _DTU),
    83: ("BU-3DFE", _BU_3DFE),
    84: ("BU-3DFE", _BU_3DFE | {84: "nose_tip"}),
}
_MENPO_GROUPS = {"leyebrow": 1, "reyebrow": 2, "nose": 3, "leye": 4, "reye": 5, "mouth": 6}
_MENPO_GROUPS |= {"lefteyebrow": 1, "righteyebrow": 2, "lefteye": 4, "righteye": 5}


@dataclass(frozen=True)
class _Order:
    """`labels` by number, from 1. It is `whole` if the file has exactly as many points as the order."""

    title: str
    labels: Mapping[int, str]
    whole: bool
    published: bool = False


def names_by_order(
    found: Specimen, own_orders: Sequence[Sequence[str]], detected: Detected | None = None
) -> tuple[dict[str, str], str]:
    """The labels that the best known order confirms, by the file's names, and that order's title; or none.

    `own_orders` are those in which FaceLab exports. Without the detector, places are those of the average face.
    """
    # menpo's files may list iBUG's groups in any order.
    names = sorted(found.labels, key=lambda name: _MENPO_GROUPS.get(name.rpartition("_")[0].replace("_", ""), 0))
    best: tuple[dict[str, str], str] = {}, ""
    for order in _orders(len(names), own_orders):
        for side in (str, mirrored):
            mapping = {name: side(order.labels[n]) for n, name in enumerate(names, 1) if n in order.labels}
            points = LandmarkSet({label: found.points[name] for name, label in mapping.items() if name in found.points})
            confirmed = _confirmed(points, order, detected)
            # A point that cannot be checked goes with a whole order whose other points are nearly all in place.
            if order.whole and confirmed and len(confirmed) >= 0.8 * sum(map(points.placed, MANUAL)):
                confirmed |= {label for label in mapping.values() if label not in MANUAL or not points.placed(label)}
            if len(confirmed) > len(best[0]):
                best = {name: label for name, label in mapping.items() if label in confirmed}, order.title
        if order.published and best[0]:
            break
    return best


def _orders(count: int, own_orders: Sequence[Sequence[str]]) -> Iterator[_Order]:
    if count in _PUBLISHED:
        yield _Order(*_PUBLISHED[count], whole=True, published=True)
    for labels in dict.fromkeys(map(tuple, own_orders)):
        if count >= len(FIDUCIALS):
            yield _Order("FaceLab's", dict(enumerate(labels, 1)), whole=count == len(labels))


def _confirmed(points: LandmarkSet, order: _Order, detected: Detected | None) -> set[str]:
    """Those of the manual labels whose points lie in their places, if together they make a face."""
    if (frame := fits_a_face(points)) is None:
        return set()
    seen = detected() if detected else None
    places = frame(seen.positions(MANUAL)) if seen else average_landmarks().positions(MANUAL)
    gaps = np.linalg.norm(frame(points.positions(MANUAL))[:, None] - places, axis=2)
    if order.published:
        # The average face does not share this one's expression.
        reach = [_PUBLISHED_ORDER_MM * (1 if seen or label in STABLE else 2) for label in MANUAL]
    else:
        reach = np.minimum(np.nan_to_num(gaps, nan=np.inf).min(axis=1) + _NEARER_MM, _OWN_ORDER_MM).tolist()
    confirmed = {label for label, in_place in zip(MANUAL, gaps.diagonal() < reach, strict=True) if in_place}
    return confirmed if len(confirmed.intersection(STABLE)) >= 4 else set()
