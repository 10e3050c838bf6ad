"""One file's points on one scan: naming them, checking them against its surface, and storing them."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from facelab.core.errors import BadFileError, FaceLabError
from facelab.core.formats.label_mapping import Vocabulary, relabelled
from facelab.core.formats.placing import (
    Surface,
    in_scan_coordinates,
    sides_are_swapped,
    swap_sides,
    without_stray_codes,
)
from facelab.core.formats.points.specimen import Specimen
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.derived import ALL_LABELS
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import DEFAULT_SITTING, Landmark, LandmarkSet, Source
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study

DERIVED = frozenset(ALL_LABELS) - frozenset(MANUAL)
_UNMOVED_MM = 0.01  # what rounding in a file can do to a point


@dataclass(frozen=True)
class Placement:
    """A set under the project's labels, in the coordinates of its scan's file, and what the user should know.

    `labels` and `distances` (from the surface, in mm) are by the names that the points have in the file.
    """

    landmarks: LandmarkSet
    notes: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    distances: dict[str, float] = field(default_factory=dict)


def placements_on(scan: Scan, specimens: list[Specimen], vocabulary: Vocabulary) -> list[Placement]:
    """Each of a file's sets for this scan, named and checked. Raises `LandmarkError` if one does not lie on it."""
    if len({(each.observer, each.sitting) for each in specimens}) < len(specimens):
        if not specimens[0].scan:
            raise BadFileError(
                f"it holds {len(specimens)} sets with no names, so it is not clear which is this scan's."
            )
        specimens = [replace(each, sitting=str(number)) for number, each in enumerate(specimens, 1)]
    info = scan.info
    surface = Surface(
        scan.locator, info.mm_per_unit, info.space, info.frame and info.frame @ Transform(scale=info.mm_per_unit)
    )

    @cache
    def detected() -> LandmarkSet | None:
        try:
            return LandmarkSet(scan.detected()).scaled(1 / info.mm_per_unit) if info.frame else None
        except FaceLabError:
            return None

    placements = []
    for each in specimens:
        found = in_scan_coordinates(_without_computed(each, scan), surface)
        labels, remarks = vocabulary.mapping_for(found, detected)
        named = without_stray_codes(relabelled(found, labels).noting(*remarks), surface.frame)
        landmarks = LandmarkSet(named.points, each.observer, each.sitting)
        placed = [name for name, label in labels.items() if landmarks.placed(label)]
        distances = dict(zip(placed, surface.distances(found.landmarks.positions(placed)).tolist(), strict=True))
        if sides_are_swapped(landmarks, surface.frame):
            landmarks = swap_sides(landmarks)
            named = named.noting("Left and right were the viewer's, and have been made the subject's.")
        placements.append(Placement(landmarks, named.notes, labels, distances))
    return placements


def _without_computed(found: Specimen, scan: Scan) -> Specimen:
    """Less the points that FaceLab computed, which it computes again. Where the file cannot say, their places do."""
    derived = {label: point for label, point in found.points.items() if label in DERIVED}
    computed = {label for label, point in derived.items() if point.source in (Source.COMPUTED, Source.ESTIMATED)}
    if unmarked := [label for label, point in derived.items() if point.source == Source.IMPORTED]:
        given = found.landmarks.scaled(scan.info.mm_per_unit).points
        manual = {label: point for label, point in {**scan.landmarks.points, **given}.items() if label in MANUAL}
        with suppress(FaceLabError):
            own = scan.all_landmarks(LandmarkSet(manual)).points
            computed |= {label for label in unmarked if _same_place(own.get(label), given[label])}
    return replace(found, points={label: point for label, point in found.points.items() if label not in computed})


def store_placements(study: Study, scan_id: int, placements: list[Placement], replace_placed: bool) -> list[str]:
    """Stores the sets; one with no observer joins the set in use. Returns what the user should know."""
    notes = [note for placement in placements for note in placement.notes]
    with study.project.transaction():
        for placement in placements:
            info, new = study.project.info(scan_id), placement.landmarks
            stored = study.project.landmarks(scan_id, new.observer, new.sitting or (new.observer and DEFAULT_SITTING))
            given = new.scaled(info.mm_per_unit).points
            points = {label: _as_imported(point, stored.points.get(label)) for label, point in given.items()}
            if study.blind and len(reviewed := LandmarkSet(points).settled().points) < len(points):
                notes.append(f"Unreviewed points left out, as the project is blind: {len(points) - len(reviewed)}.")
                points = dict(reviewed)
            kept = [label for label, point in points.items() if _outranks(stored.points.get(label), point)]
            if kept and not replace_placed:
                points = {label: point for label, point in points.items() if label not in kept}
                notes.append(f"Points placed or locked in FaceLab were kept: {len(kept)}.")
            # A point that came in before under its number, and has now been given a name.
            renamed = [
                name
                for name, label in placement.labels.items()
                if name not in given and label in points and stored.points.get(name) == points[label]
            ]
            if points:
                study.project.save_landmarks(
                    scan_id, stored.updated({**dict.fromkeys(renamed), **points}), use=not info.settled
                )
    return list(dict.fromkeys(notes))


def _as_imported(point: Landmark, stored: Landmark | None) -> Landmark:
    """Going through a file is no review: a proposal stays one if the file says so, or if it comes back unmoved."""
    if point.source == Source.IMPORTED and stored and not stored.settled and _same_place(stored, point):
        return stored
    if not point.settled or point.source == Source.ESTIMATED:
        return point
    return Landmark(point.position, Source.IMPORTED)


def _outranks(stored: Landmark | None, new: Landmark) -> bool:
    """Whether a stored point is a person's work that the new one must not replace."""
    if stored is None or not stored.settled:
        return False
    by_a_person = stored.source in (Source.MANUAL, Source.CONFIRMED) or (
        stored.locked and stored.source != Source.ESTIMATED
    )
    return by_a_person or not new.settled


def _same_place(one: Landmark | None, other: Landmark) -> bool:
    return bool(one and one.position and other.position and math.dist(one.position, other.position) < _UNMOVED_MM)
