"""Evaluating a project's methods, and other programs' scores, under a protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from facelab.core.digest import digest
from facelab.core.evaluation import breakdowns
from facelab.core.evaluation.metrics import STANDARD_FAR, check_far
from facelab.core.evaluation.pair_files import PairTable, ScanNames, read_pair_table
from facelab.core.evaluation.protocols import Protocol, choose_pairs
from facelab.core.evaluation.results import Evaluation, Origin
from facelab.core.evaluation.scores import Pairs, Sample
from facelab.core.evaluation.yaw import estimate_yaw
from facelab.core.jobs.gallery import controls_for
from facelab.core.jobs.matching import current_run, match, run_method
from facelab.core.matching.methods import DEFAULT_METHOD, METHODS, MethodSpec, make_method
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import Run
from facelab.core.project.store import Project


def evaluate(
    project: Project,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    protocol: Protocol | str = "roles",
    far: float = STANDARD_FAR,
    progress: Progress = silent,
) -> Evaluation:
    """Rank-1, verification rate at `far`, equal error rate and their curves. Matches if no current run is stored."""
    check_far(far)
    protocol, pairs = protocol_pairs(project, protocol)
    run = stored_run(project, method, settings, protocol, pairs)
    run = run or match(project, method, settings=settings, progress=progress, **_sides(protocol, pairs))
    return evaluate_run(project, run, protocol, pairs, far)


def stored_run(
    project: Project, method: MethodSpec, settings: Mapping[str, Any] | None, protocol: Protocol, pairs: Pairs
) -> Run | None:
    return current_run(project, method, settings=settings, **_sides(protocol, pairs))


def evaluate_scores(
    project: Project,
    scores: PairTable | str | PathLike[str],
    *,
    protocol: Protocol | str = "roles",
    far: float = STANDARD_FAR,
) -> Evaluation:
    """Another program's scores for the project's scans. A probe that they leave out is a miss."""
    check_far(far)
    table = scores if isinstance(scores, PairTable) else read_pair_table(str(scores))
    protocol, pairs = protocol_pairs(project, protocol)
    distances, notes = table.distances(pairs, ScanNames(_samples(project)))
    return Evaluation.of(Origin(table.name, notes=notes), str(protocol), pairs, distances, far)


def protocol_pairs(project: Project, protocol: Protocol | str) -> tuple[Protocol, Pairs]:
    protocol = Protocol(protocol) if isinstance(protocol, str) else protocol
    return protocol, choose_pairs(protocol, _samples(project))


def evaluate_run(project: Project, run: Run, protocol: Protocol, pairs: Pairs, far: float) -> Evaluation:
    """The run may hold more scans than the pairs, and in another order."""
    info = run.info
    rows, columns = ({scan_id: place for place, scan_id in enumerate(ids)} for ids in (info.probes, info.gallery))
    scores = run.scores[
        np.ix_([rows[probe.id] for probe in pairs.probes], [columns[scan.id] for scan in pairs.gallery])
    ]
    controls = controls_for(project, run_method(info), silent)
    origin = Origin(
        method_label(info.method, info.settings),
        bool(info.notes["normalised_by_gallery"]),
        info.settings,
        run_id=info.id if info.id >= 0 else None,
        failures={project.info(int(scan_id)).name: why for scan_id, why in info.failures.items()},
        controls=controls.description if controls else "",
    )
    return Evaluation.of(origin, str(protocol), pairs, scores, far)


def method_label(method: str, settings: Mapping[str, Any]) -> str:
    """The method's name, with the settings that are not its defaults."""
    defaults = make_method(method).settings if method in METHODS and settings else {}
    changed = [f"{name}={value}" for name, value in settings.items() if value != defaults.get(name)]
    return f"{method} ({', '.join(changed)})" if changed else method


def with_yaw(project: Project, evaluations: Sequence[Evaluation], progress: Progress = silent) -> list[Evaluation]:
    """The same results, ready to be broken down by yaw. Only on demand, since estimating it reads every probe."""
    pairs = evaluations[0].pairs
    scans = [project.info(probe.id) for probe in pairs.probes]
    key = digest([(scan.geometry_key, scan.mm_per_unit, scan.found_frame) for scan in scans])
    if (kept := project.derived("yaw", key)) is None:
        yaws = parallel_map(
            lambda scan: estimate_yaw(project.mesh(scan.id), scan.frame) if scan.frame else np.nan,
            scans,
            progress,
            "Estimating yaw",
        )
        kept = {"degrees": np.array(list(yaws))}
        project.save_derived("yaw", key, kept)
    probes = tuple(
        probe
        if np.isnan(yaw)
        else replace(probe, attributes={breakdowns.YAW: breakdowns.yaw_band(yaw), **probe.attributes})
        for probe, yaw in zip(pairs.probes, kept["degrees"], strict=True)
    )
    return [replace(each, pairs=replace(pairs, probes=probes), _breakdowns={}) for each in evaluations]


def _samples(project: Project) -> list[Sample]:
    return [
        Sample(s.name, s.subject, s.expression, s.role.value, s.attributes, s.geometry_key, s.file_name, s.id)
        for s in project.scans
    ]


def _sides(protocol: Protocol, pairs: Pairs) -> dict[str, Any]:
    """By roles, the run is the one that `match` stores when it is asked for nothing else."""
    if protocol.by_roles:
        return {}
    return {"probes": [probe.id for probe in pairs.probes], "gallery": [scan.id for scan in pairs.gallery]}
