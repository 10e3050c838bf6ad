"""Evaluating a project's methods, and other programs' scores, under a protocol."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation import breakdowns
from facelab.core.evaluation.metrics import STANDARD_FAR, check_far
from facelab.core.evaluation.pair_files import PairTable, ScanNames, read_pair_table
from facelab.core.evaluation.protocols import AUTO, Protocol, choose_pairs, suited_protocol
from facelab.core.evaluation.results import Basis, Evaluation, Origin
from facelab.core.evaluation.scores import Pairs, Sample
from facelab.core.evaluation.yaw import estimate_yaw
from facelab.core.matching.methods import DEFAULT_METHOD, METHODS, MethodSpec, make_method
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import Role, Run, RunInfo
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.recognition.gallery import controls_for
from facelab.core.workflows.recognition.matching import current_run, match, run_method


def evaluate(
    study: Study,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    protocol: Protocol | str = AUTO,
    far: float = STANDARD_FAR,
    probe_landmarks: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """Rank-1, verification rate at `far`, equal error rate and their curves. Matches if no current run is stored.

    A real probe comes with no landmarks, so those that people gave the probes count only with `probe_landmarks`.
    """
    check_far(far)
    protocol, pairs = protocol_pairs(study, protocol)
    run = stored_run(study, method, settings, protocol, pairs, probe_landmarks)
    run = run or match(
        study, method, settings=settings, probe_landmarks=probe_landmarks, progress=progress, **_sides(protocol, pairs)
    )
    return evaluate_run(study, run, protocol, pairs, far)


def stored_run(
    study: Study,
    method: MethodSpec,
    settings: Mapping[str, Any] | None,
    protocol: Protocol,
    pairs: Pairs,
    probe_landmarks: bool = False,
) -> Run | None:
    return current_run(study, method, settings=settings, probe_landmarks=probe_landmarks, **_sides(protocol, pairs))


def evaluate_scores(
    study: Study,
    scores: PairTable | AnyPath,
    *,
    polarity: str = "",
    protocol: Protocol | str = AUTO,
    far: float = STANDARD_FAR,
) -> Evaluation:
    """Another program's scores for the project's scans. A probe that they leave out is a miss.

    `polarity` is "distance" or "similarity", and is needed if the file does not say which it holds.
    """
    check_far(far)
    study.outputs.spare(None if isinstance(scores, PairTable) else scores)
    table = scores if isinstance(scores, PairTable) else read_pair_table(scores)
    table = table.stated(polarity) if polarity else table
    protocol, pairs = protocol_pairs(study, protocol)
    distances, notes = table.distances(pairs, ScanNames(_samples(study)))
    return Evaluation.of(Origin(table.name, notes=notes), str(protocol), pairs, distances, far)


def lacks_polarity(study: Study, table: PairTable, protocol: Protocol) -> bool:
    """Whether `evaluate_scores` must be told the polarity of that file."""
    try:
        return table.lacks_polarity(protocol_pairs(study, protocol)[1], ScanNames(_samples(study)))
    except FaceLabError:  # it does not suit this protocol, but may suit another
        return not table.polarity


def protocol_pairs(study: Study, protocol: Protocol | str) -> tuple[Protocol, Pairs]:
    """The protocol and its pairs. If `AUTO` comes to another than the roles, the pairs' first warning says so."""
    protocol = Protocol(protocol) if isinstance(protocol, str) else protocol
    study.outputs.spare(*protocol.files)
    samples, notes = _samples(study), []
    if protocol.name == AUTO:
        has_gallery = protocol.gallery is not None or protocol.mask is not None
        protocol = replace(protocol, name="roles" if has_gallery else suited_protocol(each.role for each in samples))
        if protocol.name != "roles":
            notes.append(f"No scan has the role gallery, so the protocol is {protocol.name}. {protocol}.")
    pairs = choose_pairs(protocol, samples)
    return protocol, replace(pairs, warnings=(*notes, *pairs.warnings))


def first_neutral_roles(study: Study) -> dict[int, Role]:
    """By scan id, the roles that would make the gallery and probes of first-neutral; empty if it has no pairs."""
    try:
        pairs = protocol_pairs(study, "first-neutral")[1]
    except FaceLabError:
        return {}
    return {each.id: Role.PROBE for each in pairs.probes} | {each.id: Role.GALLERY for each in pairs.gallery}


def evaluate_run(
    study: Study, run: Run, protocol: Protocol, pairs: Pairs, far: float, notes: tuple[str, ...] = ()
) -> Evaluation:
    """The run may hold more scans than the pairs, and in another order."""
    info = run.info
    rows, columns = ({scan_id: place for place, scan_id in enumerate(ids)} for ids in (info.probes, info.gallery))
    scores = run.scores[
        np.ix_([rows[probe.id] for probe in pairs.probes], [columns[scan.id] for scan in pairs.gallery])
    ]
    controls = controls_for(study, run_method(info), silent)
    origin = Origin(
        method_label(info.method, info.settings),
        run_basis(info),
        info.settings,
        run_id=info.id if info.id >= 0 else None,
        failures={study.project.info(int(scan_id)).name: why for scan_id, why in info.failures.items()},
        notes=notes,
        controls=controls.description if controls else "",
    )
    return Evaluation.of(origin, str(protocol), pairs, scores, far)


def run_basis(run: RunInfo) -> Basis:
    names = "normalised_by_gallery", "probes_with_given_landmarks", "gallery_with_given_landmarks"
    return Basis(*map(run.notes.get, names))


def method_label(method: str, settings: Mapping[str, Any]) -> str:
    """The method's name, with the settings that are not its defaults."""
    defaults = make_method(method).settings if method in METHODS and settings else {}
    changed = [f"{name}={value}" for name, value in settings.items() if value != defaults.get(name)]
    return f"{method} ({', '.join(changed)})" if changed else method


def with_measured(
    study: Study, evaluations: Sequence[Evaluation], by: Collection[str], progress: Progress = silent
) -> list[Evaluation]:
    """The same results, ready to be broken down by those of `by` that are measured on the probes, such as yaw."""
    pairs = evaluations[0].pairs
    if not (wanted := [name for name in breakdowns.MEASURED if name in by]):
        return list(evaluations)

    def labelled(probe: Sample) -> Sample:
        scan = study.scan(probe.id)
        values = ((name, _MEASURES[name](scan)) for name in wanted)
        bands = {name: breakdowns.band(name, value) for name, value in values if value is not None}
        return replace(probe, attributes={**bands, **probe.attributes})

    probes = tuple(parallel_map(labelled, pairs.probes, progress, "Measuring the probes"))
    return [replace(each, pairs=replace(pairs, probes=probes), _breakdowns={}) for each in evaluations]


def _yaw(scan: Scan) -> float | None:
    if (frame := scan.frame) is None:
        return None
    kept = scan.stored("yaw", scan.info.found_frame, lambda: {"degrees": np.array([estimate_yaw(scan.mesh, frame)])})
    return float(kept["degrees"][0])


_MEASURES: dict[str, Callable[[Scan], float | None]] = {
    breakdowns.YAW: _yaw,
    breakdowns.QUALITY: lambda scan: scan.quality.noise_mm if scan.quality else None,
    breakdowns.COVER: lambda scan: scan.quality.covered if scan.quality else None,
    breakdowns.COVERAGE: lambda scan: scan.quality.coverage if scan.quality else None,
}
"""Each is None for a scan with no face."""


def _samples(study: Study) -> list[Sample]:
    return [
        Sample(s.name, s.subject, s.expression, s.role.value, s.attributes, s.geometry_key, s.file_name, s.id)
        for s in study.project.scans
    ]


def _sides(protocol: Protocol, pairs: Pairs) -> dict[str, Any]:
    """By roles, the run is the one that `match` stores when it is asked for nothing else."""
    if protocol.by_roles:
        return {}
    return {"probes": [probe.id for probe in pairs.probes], "gallery": [scan.id for scan in pairs.gallery]}
