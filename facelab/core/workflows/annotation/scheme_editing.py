"""Renaming, pairing, reordering and removing what is in a project's scheme. Points on the scans follow."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.landmarks.labels import MANUAL, mirrored, side_sign
from facelab.core.landmarks.scheme_draft import Draft, built_in_entry, labels_of
from facelab.core.landmarks.schemes import RESERVED, Scheme
from facelab.core.landmarks.semilandmarks import Curve, Patch
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.study.study import SCHEME_SETTING, Study
from facelab.core.workflows.annotation.average_face import example_place
from facelab.core.workflows.annotation.measurements import add_measurement, own_measurements
from facelab.core.workflows.annotation.schemes import free_name, other_schemes

MIDLINE = 3.0  # mm to each side of the average face's middle, within which a point has no side


@dataclass(frozen=True)
class Entry:
    """A point, curve or patch as the user wrote it: for a pair, without a side. A `built_in` point keeps its label."""

    label: str
    name: str
    definition: str
    paired: bool
    built_in: bool


def describe(study: Study, label: str) -> Entry:
    scheme = study.scheme
    require_listed(scheme, [label], groups=True)
    entry = Draft(scheme, "").entry(label)
    name = entry.get("name", entry["label"].replace("_", " ").capitalize())
    built_in = label in RESERVED or bool(built_in_entry(label))
    return Entry(str(entry["label"]), str(name), str(entry.get("definition", "")), bool(entry.get("paired")), built_in)


def change(
    study: Study,
    label: str,
    *,
    name: str | None = None,
    new_label: str | None = None,
    definition: str | None = None,
    paired: bool | None = None,
    place: int | None = None,
    count: int | None = None,
    grid: tuple[int, int] | None = None,
) -> str:
    """Changes a point, curve or patch, on both sides if it is a pair. What is None stays. Returns its label now.

    `place` is a point's in the click order, from 1; `count` a curve's semilandmarks; `grid` a patch's rows and columns.
    """
    old, draft = describe(study, label), start_draft(study)
    group = draft.original.groups.get(label)
    wanted = {"name": name, "label": new_label, "definition": definition}
    new = replace(old, paired=old.paired if paired is None else paired)
    new = replace(new, **{key: text.strip() for key, text in wanted.items() if text is not None})  # type: ignore[arg-type]
    if (new.label, new.paired) != (old.label, old.paired) and old.built_in:
        raise LandmarkError(
            f"{label} is a built-in point: its name and definition can change, but not its label or sides."
        )
    if group and (new.paired != old.paired or new.definition or place is not None):
        raise LandmarkError(f"Only the name, label and size of {group.name} can change. To pair it, add it anew.")
    if (count is not None and not isinstance(group, Curve)) or (grid and not isinstance(group, Patch)):
        raise LandmarkError(f"{label} is not a {'patch' if grid else 'curve'}.")
    if not new.name:
        raise LandmarkError("It needs a name.")

    if isinstance(group, Curve) and count is not None and count != len(group.labels):
        draft.entry(label)["semilandmarks"] = apportion(draft.original, group.route, count)
    if grid:
        draft.entry(label).update(rows=grid[0], columns=grid[1])
    if place is not None:
        draft.order.remove(label)
        draft.order.insert(max(place - 1, 0), label)
    labels = _rewrite(study, draft, label, old, new) if new != old else {label: label}
    moved = {was: now for was, now in labels.items() if was != now and not group}
    if new != old or group or tuple(draft.order) != draft.original.labels:
        with study.project.transaction():
            _require_free(study, moved)
            save_draft(study, draft)
            relabel_points(study, moved)
    return labels[label]


def remove(study: Study, label: str, *, erase: bool = False) -> list[str]:
    """Takes a point, curve or patch out of the scheme, with its other side. Returns the labels of the points that go.

    A curve or patch takes along the points that were made for it. What people placed on the scans stays, unless
    `erase`; the paper's 20 points always do, as much else rests on them.
    """
    draft, gone = _without(study, label)
    leaving = set(gone) - set(MANUAL)
    with study.project.transaction():
        save_draft(study, draft)
        for scan_id, landmarks in _sets_with(study, leaving):
            dropped = [
                each for each, point in landmarks.points.items() if each in leaving and (erase or not point.settled)
            ]
            study.project.save_landmarks(scan_id, landmarks.updated(dict.fromkeys(dropped)), use=False)
    return gone


def placed_on(study: Study, label: str) -> int:
    """On how many scans people decided a point that `remove` with `erase` would delete."""
    leaving = set(_without(study, label)[1]) - set(MANUAL)
    return len(
        {scan_id for scan_id, each in _sets_with(study, leaving) if not leaving.isdisjoint(each.settled().points)}
    )


def rename_scheme(study: Study, name: str) -> None:
    draft = start_draft(study)
    draft.rename(name.strip() or draft.original.name)
    save_draft(study, draft)


def start_draft(study: Study) -> Draft:
    scheme = study.scheme
    return Draft(scheme, free_name(f"{scheme.name}, edited", other_schemes(study)))


def save_draft(study: Study, draft: Draft) -> None:
    text = draft.finished().text
    with study.project.transaction():
        if study.scheme.text != draft.original.text:
            raise LandmarkError("The scheme was changed meanwhile. Try again.")
        study.project.save_setting(SCHEME_SETTING, text)


def require_listed(scheme: Scheme, labels: Iterable[str], *, groups: bool = False) -> None:
    for label in labels:
        if label not in scheme.labels and not (groups and label in scheme.groups):
            sided = f" Name one side, as {label}_right." if f"{label}_right" in (*scheme.labels, *scheme.groups) else ""
            raise LandmarkError(f"The scheme has no {label!r}.{sided or ' `facelab scheme PROJECT` lists its labels.'}")


def label_from(name: str) -> str:
    """Such as `ear_lobe` from "Ear lobe (subaurale)"."""
    words = re.findall(r"[^\W_]+", name.partition(" (")[0].lower())
    if not words:
        raise LandmarkError("It needs a name, with a letter or a digit in it.")
    return "_".join(words)[:36].rstrip("_")


def without_side(name: str) -> str:
    """The name of a pair, from one that may say which side was clicked."""
    bare = " ".join(re.sub(r"\((right|left)\)|\b(right|left)\b", "", name, flags=re.IGNORECASE).split()).strip(" ,")
    return bare[:1].upper() + bare[1:]


def taken_stems(study: Study) -> set[str]:
    """What a new label cannot be: those in use, in the scheme or on a scan, also without their side and number."""
    scheme = study.scheme
    labels = {*RESERVED, *scheme.definitions, *scheme.groups, *scheme.semilandmarks}
    labels.update(label for scan in study.project.scans for label in scan.settled)
    return labels | {re.sub(r"(_right|_left)?(_\d+)?$", "", label) for label in labels}


def apportion(scheme: Scheme, route: Sequence[str], count: int) -> list[int]:
    """Shares about `count` semilandmarks among a curve's stretches, so that they are evenly spaced on the average face.

    Stretches of one length get one count, which keeps a symmetric curve symmetric.
    """
    if count < 1:
        raise LandmarkError("A curve needs at least one semilandmark.")
    places = np.array([scheme.reference.get(label, [np.nan] * 3) for label in route])
    steps = np.linalg.norm(np.diff(places, axis=0), axis=1)
    steps = np.maximum(steps.round(), 1) if np.isfinite(steps).all() else np.ones(len(steps))
    ends = [0, *(index for index in range(1, len(steps)) if not scheme.definitions[route[index]].guide), len(steps)]
    lengths = np.array([steps[first:last].sum() for first, last in pairwise(ends)])
    intervals = np.linspace(0.5, 2, 1501)[:, None] * (count + len(lengths)) * lengths / lengths.sum()
    counts = np.maximum(intervals.round().astype(int) - 1, 0)
    counts = counts[counts.any(1)]
    return counts[np.abs(counts.sum(1) - count).argmin()].tolist()


def _rewrite(study: Study, draft: Draft, label: str, old: Entry, new: Entry) -> dict[str, str]:
    """Changes an entry of the draft. Returns the label that each of its old ones has become."""
    if new.paired and not old.paired:
        new = replace(new, name=without_side(new.name), label=label_from(without_side(new.label.replace("_", " "))))
    entry = draft.entry(label)
    before = labels_of(entry)
    entry.update({key: value for key, value in vars(new).items() if value != getattr(old, key)})
    if new.paired == old.paired:
        labels = dict(zip(before, labels_of(entry), strict=True))
    elif new.paired:
        right, left = labels_of(entry)
        own, other = (left, right) if _side_of(study, label) > 0 else (right, left)
        labels = {label: own}
        draft.order.insert(draft.order.index(label) + 1, other)
    else:
        labels, kept = {label: new.label}, draft.original.definitions[label]
        draft.order = [each for each in draft.order if each == label or each not in before]
        entry.update({"view": kept.view} | ({"at": list(kept.at)} if kept.at else {}))
    draft.relabel(labels)
    # The points that were made for a curve or patch are named after it.
    for point in draft.original.groups[label].points if label in draft.original.groups else ():
        if not built_in_entry(point) and (name := draft.entry(point).get("name", "")).startswith(f"{old.name}, "):
            draft.entry(point)["name"] = new.name + name.removeprefix(old.name)
    return labels


def _without(study: Study, label: str) -> tuple[Draft, list[str]]:
    """The scheme without something, and the labels of the points that it then lacks."""
    stem, draft = describe(study, label).label, start_draft(study)
    scheme, removed = draft.original, draft.remove(label)
    staying = [group for group in scheme.groups.values() if group.label not in removed]
    for group in staying:
        if used := [each for each in group.points if each in removed]:
            if isinstance(group, Patch) or not scheme.definitions[used[0]].guide:
                raise LandmarkError(f"{group.name} needs {used[0]}. Remove that first.")
            entry = draft.entry(group.label)
            entry["points"] = [str(each) for each in entry["points"] if each not in removed]
    needed = {each for group in staying for point in group.points for each in (point, mirrored(point))}
    for point in scheme.groups[label].points if label in scheme.groups else ():
        made_for_it = scheme.definitions[point].guide or point.startswith(f"{stem}_end_")
        if made_for_it and point not in needed and point in draft.order:
            draft.remove(point)
    return draft, [each for each in scheme.labels if each not in draft.order]


def _side_of(study: Study, label: str) -> float:
    """Negative for a point on the subject's right, and positive on their left."""
    place = study.scheme.reference.get(label)
    place = example_place(study, label) if place is None else place
    if place is not None and abs(place[0]) <= MIDLINE:
        raise LandmarkError(f"{label} lies on the midline, so it cannot be on both sides.")
    return side_sign(label) if place is None else place[0]


def _sets_with(study: Study, labels: Collection[str]) -> list[tuple[int, LandmarkSet]]:
    """Every observer's sets that hold one of the labels, each after its scan's id."""
    sets = ((scan.id, each) for scan in study.project.scans if labels for each in study.project.landmark_sets(scan.id))
    return [(scan_id, each) for scan_id, each in sets if not each.points.keys().isdisjoint(labels)]


def _require_free(study: Study, new: Mapping[str, str]) -> None:
    """Refuses to relabel a point where that would replace another."""
    for scan_id, landmarks in _sets_with(study, new):
        if clash := [now for was, now in new.items() if was in landmarks.points and now in landmarks.settled().points]:
            raise LandmarkError(f"{study.scan(scan_id).name} already has a point {clash[0]}. Choose another label.")


def relabel_points(study: Study, new: Mapping[str, str]) -> None:
    """In every observer's sets, and in the user's measurements."""
    for scan_id, landmarks in _sets_with(study, new):
        theirs = {was: now for was, now in new.items() if was in landmarks.points}
        changes = dict.fromkeys(theirs) | {now: landmarks.points[was] for was, now in theirs.items()}
        study.project.save_landmarks(scan_id, landmarks.updated(changes), use=False)
    for measurement in own_measurements(study):
        if not new.keys().isdisjoint(measurement.points):
            add_measurement(
                study, replace(measurement, points=tuple(new.get(each, each) for each in measurement.points))
            )
