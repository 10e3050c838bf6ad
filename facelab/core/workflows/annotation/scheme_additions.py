"""Adding a point, a curve or a patch to a project's scheme, by showing it on a scan or by naming its points."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from facelab.core.errors import LandmarkError
from facelab.core.landmarks.labels import mirrored, side_sign
from facelab.core.landmarks.scheme_draft import Draft, built_in_entries, built_in_entry, labels_of
from facelab.core.landmarks.schemes import LABEL, RESERVED
from facelab.core.landmarks.sets import Landmark
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.average_face import best_view, example_place, to_average_face
from facelab.core.workflows.annotation.scheme_editing import (
    MIDLINE,
    apportion,
    label_from,
    relabel_points,
    require_listed,
    save_draft,
    start_draft,
    taken_stems,
    without_side,
)
from facelab.core.workflows.annotation.schemes import free_name

Through = Sequence[str | ArrayLike]
"""Points in order: each the label of one in the scheme, or a new one's position on a scan, in mm."""
DEFAULT_COUNT, DEFAULT_GRID = 10, (4, 4)
_MIRRORED = 12.0  # mm; two clicks this near each other's mirror image were meant as a pair
_ASIDE = 8.0  # mm from the midline; a click that is nearer was more likely meant to be on it
_ROLES = {"end": "An end of {}.", "guide": "Steers {}: keep it on the line.", "corner": "A corner of {}."}
_NEAR_THE_SCAN = 10.0  # mm


def add_point(
    study: Study,
    name: str,
    *,
    label: str = "",
    definition: str = "",
    paired: bool = False,
    scan_id: int | None = None,
    position: ArrayLike | None = None,
) -> list[str]:
    """Adds a point at the end of the click order, and returns its label, or the right and the left one of a pair.

    A `position` on a scan places it there, as its first example. Without one, scans that already have a point of this
    label are its examples. The name of a built-in point brings that point in.
    """
    draft, name = start_draft(study), without_side(name) if paired else name.strip()
    stem, imported = label or label_from(name), label or name
    is_imported = position is None and any(imported in scan.settled for scan in study.project.scans) and not paired
    if is_imported:  # its name in the file may be no label, such as "Left cheek"
        stem = imported if LABEL.fullmatch(imported) else free_name(label_from(imported), taken_stems(study), "_")
    built_in = built_in_entry(stem)
    is_built_in = bool(built_in) and not {*labels_of(built_in)} <= {*draft.order}
    if not (is_built_in or label or position is None):
        stem = free_name(stem, taken_stems(study), "_")
    labels = labels_of(built_in if is_built_in else {"label": stem, "paired": paired})
    if listed := [each for each in labels if each in draft.order and not is_built_in]:
        raise LandmarkError(f"The scheme already has {listed[0]}. Choose another name.")
    clicks = _clicks(study, scan_id, [] if position is None else [position])
    places = [click.place for click in clicks.values()] or (
        example_place(study, each) for each in ([imported] if is_imported else labels)
    )
    place = next((each for each in places if each is not None), None)
    if is_built_in:
        for each in labels:
            if each not in draft.original.definitions:
                draft.entry(each)
    else:
        _define(draft, stem, name, place, {"definition": definition.strip(), "paired": paired})
    draft.order += [each for each in labels if each not in draft.order]
    with study.project.transaction():
        _save(study, draft, scan_id, {_on_its_side(labels, click.place): click for click in clicks.values()})
        if is_imported and not is_built_in and stem != imported:
            relabel_points(study, {imported: stem})
    return labels


def add_curve(
    study: Study,
    name: str,
    through: Through,
    *,
    count: int = DEFAULT_COUNT,
    closed: bool = False,
    paired: bool = False,
    label: str = "",
    scan_id: int | None = None,
) -> list[str]:
    """Adds a curve with about `count` semilandmarks, and returns its label, or the right and the left one of a pair.

    New points at its ends become landmarks, and new ones between them guide points.
    """
    if len(through) < 2 + closed:
        raise LandmarkError(f"A {'closed ' * closed}curve needs at least {2 + closed} points.")
    labelled = [index for index, point in enumerate(through) if isinstance(point, str)]
    if closed and labelled:  # it starts at a landmark, and need not get another
        through = [*through[labelled[0] :], *through[: labelled[0]]]
    roles = [
        "end" if index == 0 or (index == len(through) - 1 and not closed) else "guide" for index in range(len(through))
    ]
    drawing = _Drawing(study, name, label, paired, scan_id)
    points = drawing.define(through, roles)
    scheme = drawing.draft.finished()
    counts = apportion(scheme, [*points, *points[:1] * closed], count)
    return drawing.save("curve", {"points": points, "semilandmarks": counts, "closed": closed})


def add_patch(
    study: Study,
    name: str,
    corners: Through,
    *,
    grid: tuple[int, int] = DEFAULT_GRID,
    paired: bool = False,
    label: str = "",
    scan_id: int | None = None,
) -> list[str]:
    """Adds a `grid` (rows, columns) of semilandmarks inside four corners. Returns its label, or the two of a pair.

    New corners become guide points. Corners that were given crosswise are put in order round the patch.
    """
    if len(corners) != 4:
        raise LandmarkError("A patch needs four corners.")
    drawing = _Drawing(study, name, label, paired, scan_id)
    a, b, c, d = points = drawing.define(corners, ["corner"] * 4)
    if {*points} <= (places := drawing.draft.finished().reference).keys():
        ways = [a, b, c, d], [a, b, d, c], [a, c, b, d]
        points = min(ways, key=lambda way: sum(np.linalg.norm(places[p] - places[q]) for p, q in pairwise([*way, a])))
    return drawing.save("patch", {"points": points, "rows": grid[0], "columns": grid[1]})


def unlisted_points(study: Study) -> dict[str, str]:
    """Names by label of the points that `add_point` needs no position for: those on the scans, and built-in ones."""
    listed = {*study.scheme.labels, *study.scheme.semilandmarks}
    built_in = {
        entry["label"]: entry["name"] for entry in built_in_entries() if not listed.issuperset(labels_of(entry))
    }
    on_scans = (label for scan in study.project.scans for label in scan.settled if label not in listed)
    return {
        label: label for label in dict.fromkeys(on_scans) if label not in RESERVED and not built_in_entry(label)
    } | built_in


def lies_to_one_side(study: Study, scan_id: int, through: Through) -> bool:
    """Whether some points are on one half of the face, so that they could have a pair on the other."""
    across = [click.place[0] for click in _clicks(study, scan_id, through).values()]
    across += [2 * _ASIDE * side_sign(point) for point in through if isinstance(point, str)]
    return bool((min(across) < -_ASIDE) != (max(across) > _ASIDE))


@dataclass(frozen=True, eq=False)
class _Click:
    """A new point: its `position` on the scan, and its `place` on the average face."""

    position: np.ndarray
    place: np.ndarray


class _Drawing:
    """A curve or patch that is being added, with the new points that it needs."""

    def __init__(self, study: Study, name: str, label: str, paired: bool, scan_id: int | None) -> None:
        self._study, self._paired, self._scan_id = study, paired, scan_id
        self._name = without_side(name) if paired else name.strip()
        self._label = label or free_name(label_from(self._name), taken_stems(study), "_")
        self._placed: dict[str, _Click] = {}
        self.draft = start_draft(study)

    def define(self, through: Through, roles: Sequence[str]) -> list[str]:
        """Adds the new points to the draft, each named after its role. Returns the labels of all."""
        require_listed(self.draft.original, [point for point in through if isinstance(point, str)])
        clicks, labels = _clicks(self._study, self._scan_id, through), list(map(str, through))
        taken, waiting, numbers = taken_stems(self._study), list(clicks), Counter[str]()
        while waiting:
            role, place = roles[waiting[0]], clicks[waiting[0]].place
            together = [waiting.pop(0)]
            # A drawing across the midline, such as a whole jaw line, holds both points of each pair.
            apart = {
                each: np.linalg.norm(clicks[each].place * (-1, 1, 1) - place) for each in waiting if roles[each] == role
            }
            if (
                not self._paired
                and abs(place[0]) > MIDLINE
                and apart
                and min(apart.values()) < min(_MIRRORED, abs(place[0]))
            ):
                together.append(waiting.pop(waiting.index(min(apart, key=apart.__getitem__))))
            paired = len(together) == 2 or (self._paired and bool(abs(place[0]) > MIDLINE))
            numbers[role] += 1
            stem = free_name(f"{self._label}_{role}_{numbers[role]}", taken, "_")
            fields = {"definition": _ROLES[role].format(f"“{self._name}”"), "paired": paired, "guide": role != "end"}
            own = _define(self.draft, stem, f"{self._name}, {role} {numbers[role]}", place, fields)
            for index in together:
                labels[index] = _on_its_side(own, clicks[index].place)
                self._placed[labels[index]] = clicks[index]
        new = [label for label in labels if label in self._placed]
        others = [mirrored(label) for label in new if self._paired and mirrored(label) != label]
        self.draft.order += [*new, *others]
        return labels

    def save(self, kind: str, fields: Mapping[str, object]) -> list[str]:
        labels = self.draft.add(kind, {"label": self._label, "name": self._name, "paired": self._paired, **fields})
        _save(self._study, self.draft, self._scan_id, self._placed)
        return labels


def _clicks(study: Study, scan_id: int | None, through: Through) -> dict[int, _Click]:
    """Those of the points that are positions, by their place in `through`."""
    given = {index: np.asarray(point, float) for index, point in enumerate(through) if not isinstance(point, str)}
    if not given:
        return {}
    if scan_id is None:
        raise LandmarkError("A position needs the scan that it lies on.")
    if any(point.shape != (3,) or not np.isfinite(point).all() for point in given.values()):
        raise LandmarkError("A position must be three numbers: x, y and z, in millimetres.")
    scan, points = study.scan(scan_id), np.array(list(given.values()))
    if (distance := scan.geodesics.repaired_locator.closest(points).distances.max()) > _NEAR_THE_SCAN:
        raise LandmarkError(f"A position lies {distance:.0f} mm from {scan.name}. Give it in mm, in the scan's frame.")
    return dict(zip(given, map(_Click, points, to_average_face(scan, points)), strict=True))


def _define(draft: Draft, label: str, name: str, place: np.ndarray | None, fields: Mapping[str, object]) -> list[str]:
    where = {}
    if place is not None:
        if fields["paired"] and abs(place[0]) <= MIDLINE:
            raise LandmarkError(f"{name} lies on the midline, so it cannot be on both sides.")
        view = best_view(place)
        where = {"view": "" if view == "front" else view, "at": (place.round(1) + 0.0).tolist()}
    return draft.add("landmark", {"label": label, "name": name, **fields, **where})


def _on_its_side(labels: Sequence[str], place: np.ndarray) -> str:
    """The one label, or that of a pair which a place belongs to."""
    return labels[-1 if place[0] > 0 else 0]


def _save(study: Study, draft: Draft, scan_id: int | None, placed: Mapping[str, _Click]) -> None:
    with study.project.transaction():
        save_draft(study, draft)
        if scan_id is not None and placed:
            study.scan(scan_id).change_points({label: Landmark.at(click.position) for label, click in placed.items()})
