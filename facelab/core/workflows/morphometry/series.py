"""Many comparisons: those that a project keeps, and every subject's time points against its first."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import FaceLabError
from facelab.core.formats.tables import write_table
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import NEUTRAL
from facelab.core.study.study import Study
from facelab.core.workflows.morphometry.columns import column_name, in_known_order, key, read_variable
from facelab.core.workflows.morphometry.compare import Settings, compare
from facelab.core.workflows.morphometry.regions import find_region, painted_regions, region_key
from facelab.core.workflows.projects import KEPT_COMPARISONS

FIGURES = (
    "volume_gained_mm3", "volume_lost_mm3", "area_mm2", "mean_mm", "rms_mm", "least_mm", "greatest_mm", "covered",
    "detectable_mm", "aligned_rms_mm",
)  # fmt: skip
COLUMNS = ("subject", "reference", "other", "from", "to", "aligned_on", "over", *FIGURES, "notes")


@dataclass(frozen=True)
class Pairing:
    """Two scans by id, and how to compare them. `limit` is a typed end of the colour range, in mm."""

    reference: int
    other: int
    settings: Settings
    limit: float | None = None
    times: tuple[str, str] = ("", "")


@dataclass(frozen=True)
class Series:
    """A row for each of the `pairings`, by the names in `COLUMNS`. One that failed has no figures, and says why."""

    pairings: tuple[Pairing, ...]
    rows: list[dict[str, Any]]
    notes: tuple[str, ...]
    failures: tuple[str, ...]


def kept_comparisons(study: Study) -> list[Pairing]:
    found = []
    for stored in study.project.setting(KEPT_COMPARISONS) or []:
        fields = stored["settings"]
        settings = Settings(
            **fields | {"around": tuple(fields["around"]), "patches": tuple(map(tuple, fields["patches"]))}
        )
        found.append(Pairing(stored["reference"], stored["other"], settings, stored["limit"]))
    return [each for each in found if each.reference in study.project and each.other in study.project]


def keep_comparison(study: Study, pairing: Pairing) -> None:
    """In place of one of the same scans over the same region. It is kept as a recipe, so it follows later edits."""
    _save(study, [*_without(study, pairing), pairing])


def forget_comparison(study: Study, pairing: Pairing) -> None:
    if len(others := _without(study, pairing)) == len(kept_comparisons(study)):
        raise FaceLabError(f"The project keeps no comparison of these scans over {pairing.settings.over}.")
    _save(study, others)


def pair_by_time(study: Study, by: str, baseline: str | None, settings: Settings) -> tuple[list[Pairing], list[str]]:
    """Each subject's first scan by the column `by`, or its `baseline`, with each of its others; and notes on the rest.

    Scans of different expressions are not paired, unless the column is the expression.
    """
    scans, by = study.project.scans, column_name(study, by)
    times = read_variable(scans, by)
    if len(set(times.values[np.isfinite(times.values)])) < 2:
        raise FaceLabError(f"The scans have only one {by}. Pairs need at least two time points.")
    if baseline is None and times.groups and not in_known_order(times.groups):
        raise FaceLabError(f"Say which {by} is the baseline: {', '.join(times.groups[:20])}.")
    if baseline is not None:
        starts = read_variable(scans, by, [baseline]).values == 0
    names = [times.groups[int(at)] if times.groups and at >= 0 else f"{at:g}" for at in times.values]
    series: dict[tuple[str, str], list[int]] = {}
    for index in np.argsort(times.values, kind="stable").tolist():
        if (scan := scans[index]).subject and np.isfinite(times.values[index]):
            series.setdefault((key(scan.subject), key(scan.expression or NEUTRAL) * (by != "expression")), []).append(
                index
            )
    pairings, notes = [], []
    for members in series.values():
        earliest = [each for each in members if times.values[each] == times.values[members[0]]]
        firsts = earliest if baseline is None else [each for each in members if starts[each]]
        later = [each for each in members if each not in firsts]
        # Without its baseline, a subject's earliest scan is only known if all time points are in order.
        if baseline is None and firsts and times.values[firsts[0]] and not in_known_order(times.groups[1:]):
            firsts = []
        if not (firsts and later):
            notes.append(f"{scans[members[0]].name} has no {'later scan' if firsts else 'baseline'} to be paired with.")
            continue
        first = scans[firsts[0]]
        if len(firsts) > 1:
            notes.append(f"{first.subject} has {len(firsts)} scans at {names[firsts[0]]}; {first.name} is used.")
        pairings += [
            Pairing(first.id, scans[each].id, settings, None, (names[firsts[0]], names[each])) for each in later
        ]
    if not pairings:
        raise FaceLabError(f"No subject has scans of one expression at two values of {by}. Check the scans' subjects.")
    return pairings, notes


def compare_all(
    study: Study,
    by: str | None = None,
    baseline: str | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Series:
    """Compares the pairs that `pair_by_time` makes; or, without `by`, those that the project keeps."""
    settings = settings or Settings()
    notes: list[str] = []
    if by is None:
        pairings = kept_comparisons(study)
    else:
        pairings, notes = pair_by_time(
            study, by, baseline, replace(settings, over=find_region(study, settings.over)[0])
        )
    rows, failures = [], []
    for pairing, found in zip(
        pairings, list(parallel_map(lambda each: _figures(study, each), pairings, progress, "Comparing")), strict=True
    ):
        reference, other = study.project.info(pairing.reference), study.project.info(pairing.other)
        labels = reference.subject, reference.name, other.name, *pairing.times
        rows.append(
            dict(zip(COLUMNS, (*labels, pairing.settings.aligned_on, pairing.settings.over, *found), strict=True))
        )
        if found[0] is None:
            failures.append(f"{other.name} against {reference.name}: {found[-1]}")
    return Series(tuple(pairings), rows, tuple(notes), tuple(failures))


def write_series(study: Study, series: Series, path: AnyPath) -> None:
    with study.outputs.file(path) as target:
        write_table(target, COLUMNS, (list(row.values()) for row in series.rows))


def _figures(study: Study, pairing: Pairing) -> list[Any]:
    """The `FIGURES` and the notes; the figures are None if the pair cannot be compared."""

    def compute() -> dict[str, np.ndarray]:
        result = compare(study, pairing.reference, pairing.other, pairing.settings)
        measured, each = result.measured, result.measured.distances
        if each is None:
            raise FaceLabError(f"The scans share none of the region ({pairing.settings.over}).")
        figures = [measured.gained, measured.lost, measured.area, each.mean, each.rms, each.least, each.greatest]
        figures += [each.covered, result.change.detectable, result.aligned.rms if result.aligned else np.nan]
        return {"figures": np.array(figures), "notes": np.array([" ".join(result.notes)])}

    infos = study.project.info(pairing.reference), study.project.info(pairing.other)
    painted = painted_regions(study)
    masks = [digest(painted[name]) for name in (pairing.settings.region, pairing.settings.over) if name in painted]
    inputs = [(info.key, info.name, info.sized, info.settled, info.found_frame) for info in infos], masks
    try:
        found = study.scan(pairing.other).stored(
            f"comparison-{digest(asdict(pairing.settings), pairing.reference)}", inputs, compute
        )
    except FaceLabError as error:
        return [*[None] * len(FIGURES), str(error)]
    return [*(round(each, 3) if each == each else None for each in found["figures"].tolist()), str(found["notes"][0])]


def _without(study: Study, pairing: Pairing) -> list[Pairing]:
    def identity(each: Pairing) -> tuple[int, int, str]:
        return each.reference, each.other, region_key(each.settings.over)

    return [each for each in kept_comparisons(study) if identity(each) != identity(pairing)]


def _save(study: Study, pairings: Sequence[Pairing]) -> None:
    study.project.save_setting(KEPT_COMPARISONS, [asdict(each) for each in pairings])
