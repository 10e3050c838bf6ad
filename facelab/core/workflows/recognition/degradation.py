"""How much a method loses when its probes are decimated, noisy or holed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import FaceLabError
from facelab.core.evaluation.metrics import STANDARD_FAR
from facelab.core.evaluation.protocols import Protocol
from facelab.core.evaluation.results import Degraded, Evaluation
from facelab.core.evaluation.scores import Pairs
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.matching.methods import DEFAULT_METHOD, MethodSpec
from facelab.core.progress import Progress, silent
from facelab.core.project.records import ScanInfo
from facelab.core.simulation.degradations import DEGRADATIONS
from facelab.core.study.study import Study
from facelab.core.workflows.recognition.evaluation import evaluate_run, protocol_pairs
from facelab.core.workflows.recognition.matching import match

INTACT = "none"


def degradation_study(
    study: Study,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    protocol: Protocol | str = "roles",
    far: float = STANDARD_FAR,
    degradations: Sequence[str] = tuple(DEGRADATIONS),
    probes_per_subject: int | None = None,
    progress: Progress = silent,
) -> Degraded:
    """Matches the probes intact, then under each degradation. No run is stored; the damage is seeded.

    Landmarks are detected afresh, on the intact probes too, so that the rows differ in the degradation alone.
    """
    if unknown := [name for name in degradations if name not in DEGRADATIONS]:
        raise FaceLabError(f"There is no degradation '{unknown[0]}'. Choose from {', '.join(DEGRADATIONS)}.")
    protocol, pairs = protocol_pairs(study, protocol)
    if probes_per_subject is not None:
        pairs = _some_probes(pairs, probes_per_subject)
    probes, gallery = [probe.id for probe in pairs.probes], [scan.id for scan in pairs.gallery]

    def under(name: str) -> Evaluation:
        def told(stage: str, done: int, total: int) -> None:
            progress(f"{'Intact' if name == INTACT else name.capitalize()}: {stage.lower()}", done, total)

        alter = partial(_degrade, name)
        run = match(
            study,
            method,
            settings=settings,
            probes=probes,
            gallery=gallery,
            probe_landmarks=False,
            alter=alter,
            progress=told,
        )
        return evaluate_run(study, run, protocol, pairs, far)

    return [(name, under(name)) for name in (INTACT, *degradations)]


def _degrade(name: str, mesh: Mesh, scan: ScanInfo) -> Mesh:
    if name == INTACT:
        return mesh
    rng = np.random.default_rng(int(digest(name, scan.geometry_key), 16))
    return DEGRADATIONS[name](mesh, scan.frame or Transform(translation=-mesh.vertices.mean(0)), rng)


def _some_probes(pairs: Pairs, most: int) -> Pairs:
    if most < 1:
        raise FaceLabError("The study needs at least one probe of each subject.")
    taken: Counter[str] = Counter()
    kept = np.zeros(len(pairs.probes), bool)
    for row in np.random.default_rng(0).permutation(len(kept)):
        taken[pairs.probes[row].subject] += 1
        kept[row] = taken[pairs.probes[row].subject] <= most
    return replace(pairs, probes=tuple(pairs.probes[row] for row in np.flatnonzero(kept)), counted=pairs.counted[kept])
