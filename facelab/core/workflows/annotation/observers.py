"""Several people's landmarks in one project: whose are in use, merging a colleague's, and how well they agree."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from facelab.core.errors import LandmarkError, NoFaceError, ProjectError
from facelab.core.formats.tables import write_table
from facelab.core.landmarks.agreement import Agreement, Spread, gaps
from facelab.core.landmarks.sets import DEFAULT_OBSERVER, DEFAULT_SITTING, Landmark, LandmarkSet
from facelab.core.paths import AnyPath, expanded
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ANNOTATOR_SETTING, ScanInfo
from facelab.core.project.store import Project
from facelab.core.study.study import BLIND_SETTING, Study
from facelab.core.workflows.batch import Batch

SAME_POINT = 1e-4  # mm


class Rater(NamedTuple):
    """An observer at one sitting."""

    observer: str = DEFAULT_OBSERVER
    sitting: str = DEFAULT_SITTING

    @classmethod
    def parse(cls, text: str) -> "Rater":
        """From "A" or "A:2"."""
        observer, colon, sitting = text.rpartition(":")
        return cls(observer.strip(), sitting.strip()) if colon else cls(text.strip())

    def __str__(self) -> str:
        return self.observer if self.sitting == DEFAULT_SITTING else f"{self.observer}:{self.sitting}"


DETECTOR = Rater("detector")
"""Stands for fresh proposals, made without sight of anyone's points."""


def list_raters(study: Study, progress: Progress = silent) -> dict[Rater, int]:
    """Everyone who has decided a point, and on how many scans."""
    counts: Counter[Rater] = Counter()
    scans = study.project.scans
    for done, scan in enumerate(scans):
        progress("Reading landmark sets", done, len(scans))
        sets = study.project.landmark_sets(scan.id)
        counts.update(Rater(each.observer, each.sitting) for each in sets if each.settled().points)
    return dict(sorted(counts.items()))


def use_rater(study: Study, rater: Rater, scan_ids: Sequence[int] | None = None) -> None:
    """Makes that rater's sets the ones that are edited, matched and exported; where there is none, it starts empty.

    Without `scan_ids` this holds for all scans, and for those imported later.
    """
    _require_usable(rater)
    with study.project.transaction():
        for scan in study.project.scans if scan_ids is None else map(study.project.info, scan_ids):
            if (scan.observer, scan.sitting) != rater:
                study.project.update_scan(scan.id, **rater._asdict())
        if scan_ids is None:
            study.project.save_setting(ANNOTATOR_SETTING, rater)


def set_blind(study: Study, blind: bool) -> None:
    """In blind mode observers see no proposals and nobody else's points, and no job stores proposals."""
    study.project.save_setting(BLIND_SETTING, blind)


def merge_landmarks(study: Study, path: AnyPath, *, observer: str | None = None, progress: Progress = silent) -> Batch:
    """Brings in the points that people decided in another copy of the project. None of ours is ever changed.

    With `observer`, their sets in use are filed under that name. Without, each set joins ours of the same name;
    one that contradicts ours is kept beside it, named after the file. Scans are recognised by their surfaces.
    """
    path = expanded(path)
    if observer is not None:
        observer = observer.strip()
        _require_usable(Rater(observer))
    if path.exists() and path.samefile(study.project.path):
        raise ProjectError(f"{path.name} is this project itself. Choose your colleague's copy.")
    ours = defaultdict(list)
    for scan in study.project.scans:
        ours[scan.geometry_key].append(scan)
    batch, unknown = Batch(), []
    filed: Counter[Rater] = Counter()
    with Project.open(path, read_only=True) as copy:
        theirs = copy.scans
        for done, scan in enumerate(theirs):
            progress("Merging landmarks", done, len(theirs))
            sets = copy.landmark_sets(scan.id) if observer is None else [copy.landmarks(scan.id)]
            sets = [each.settled() for each in sets if each.settled().points]
            same = ours[scan.geometry_key]
            same = [each for each in same if each.name == scan.name] or same
            if len(same) != 1:
                unknown += [scan.name] * bool(sets)
                continue
            scaled = [each.scaled(same[0].mm_per_unit / scan.mm_per_unit) for each in sets]
            with study.project.transaction():
                raters = [_merge_set(study, same[0].id, each, observer, path.stem) for each in scaled]
            filed.update(filter(None, raters))
            batch.done.extend([same[0].id] * any(raters))
    batch.notes.extend(f"Scans with new points under {rater}: {count}." for rater, count in filed.items())
    batch.failures.extend(
        f"{name} in {path.name} has landmarks, but is not a scan of this project." for name in unknown
    )
    return batch


def agreement(study: Study, first: Rater, second: Rater, *, progress: Progress = silent) -> Agreement:
    """Compares the points that two raters decided on the scans that both have done. Either may be `DETECTOR`."""
    if first == second:
        raise LandmarkError("Choose two different observers or sittings to compare.")
    person, other = (second, first) if first == DETECTOR else (first, second)

    def both(scan: ScanInfo) -> tuple[LandmarkSet, LandmarkSet]:
        mine = study.project.landmarks(scan.id, *person).settled()
        if other != DETECTOR or not mine.points:
            return mine, study.project.landmarks(scan.id, *other).settled()
        try:
            return mine, LandmarkSet(study.scan(scan.id).detected())
        except NoFaceError:
            return mine, LandmarkSet()

    scans = study.project.scans
    pairs = list(parallel_map(both, scans, progress, "Comparing landmarks"))
    labels = tuple(dict.fromkeys([*study.scheme.labels, *(label for mine, _ in pairs for label in mine.points)]))
    distances = np.array([gaps(*pair, labels) for pair in pairs]).reshape(len(scans), len(labels))
    compared = np.isfinite(distances).any(axis=1)
    if not compared.any():
        raise LandmarkError(
            f"{first} and {second} have no point to compare. Both must have placed the same landmark on the same scan; "
            "a proposal that was only confirmed does not count against the detector or another such."
        )
    names = tuple(scan.name for scan, kept in zip(scans, compared, strict=True) if kept)
    return Agreement(str(first), str(second), names, labels, distances[compared])


def export_agreement(study: Study, result: Agreement, path: AnyPath, *, each_point: bool = False) -> None:
    """A row a landmark and one for all; with `each_point`, a row for every distance."""
    if each_point:
        header = ["scan", "landmark", "distance_mm"]
        rows: list[Sequence[object]] = [
            (result.scans[row], result.labels[column], float(result.distances[row, column]))
            for row, column in np.argwhere(np.isfinite(result.distances))
        ]
    else:
        header = [name if name in ("landmark", "points", "worst_scan") else f"{name}_mm" for name in Spread._fields]
        rows = [*result.by_landmark, result.overall]
    with study.outputs.file(path) as target:
        write_table(target, ["first", "second", *header], [(result.first, result.second, *row) for row in rows])


def _require_usable(rater: Rater) -> None:
    if not (rater.observer.strip() and rater.sitting.strip()):
        raise LandmarkError("An observer and a sitting each need a name.")
    if rater.observer == DETECTOR.observer or ":" in rater.observer + rater.sitting:
        raise LandmarkError(f"An observer cannot be called {DETECTOR}, and no name may hold a colon. Choose another.")


def _merge_set(study: Study, scan_id: int, theirs: LandmarkSet, observer: str | None, stem: str) -> Rater | None:
    """Where it was filed; None if it brought nothing new."""

    def without(mine: LandmarkSet) -> LandmarkSet:
        shared = [label for label, point in mine.settled().points.items() if label in theirs.points]
        return theirs.updated(
            {label: None for label in shared if _same_place(mine.points[label], theirs.points[label])}
        )

    mine = study.project.landmarks(scan_id, theirs.observer, theirs.sitting)
    if observer not in (None, theirs.observer):
        # What the copy merely inherited from this project is not the colleague's work.
        theirs = without(mine)
        mine = study.project.landmarks(scan_id, observer, theirs.sitting)
    news = without(mine)
    if not news.points:
        return None
    if any(label in news.points for label in mine.settled().points):
        name = f"{mine.observer} ({stem.replace(':', ' ')})"
        merged = replace(theirs, observer=name)
        if study.project.landmarks(scan_id, name, merged.sitting) == merged:
            return None
    else:
        merged = mine.updated(news.points)
    study.project.save_landmarks(scan_id, merged, use=False)
    return Rater(merged.observer, merged.sitting)


def _same_place(first: Landmark, second: Landmark) -> bool:
    if first.position is None or second.position is None:
        return first.position == second.position
    return bool(np.allclose(first.position, second.position, rtol=0, atol=SAME_POINT))
