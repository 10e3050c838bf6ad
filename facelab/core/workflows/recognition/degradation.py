"""How much methods lose when their probes are made worse."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import FaceLabError
from facelab.core.evaluation.metrics import STANDARD_FAR, check_far
from facelab.core.evaluation.protocols import Protocol
from facelab.core.evaluation.results import Basis, Degraded, Evaluation, Origin
from facelab.core.evaluation.scores import Pairs, Sample
from facelab.core.landmarks.labels import MANUAL
from facelab.core.matching.methods import MethodSpec, make_method, method_name
from facelab.core.matching.protocol import Face
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.simulation.degradations import DEGRADATIONS, TABLE_3, checked_degradation, degrade
from facelab.core.study.scan import Scan, UnstoredScan
from facelab.core.study.study import Study
from facelab.core.workflows.enrolment import enrol
from facelab.core.workflows.recognition.evaluation import method_label, protocol_pairs
from facelab.core.workflows.recognition.gallery import controls_for
from facelab.core.workflows.recognition.matching import checked, count_given

__all__ = ["DEGRADATIONS", "INTACT", "TABLE_3", "checked_degradation", "degradation_study"]

INTACT = "none"


def degradation_study(
    study: Study,
    methods: Sequence[MethodSpec],
    degradations: Sequence[str] = TABLE_3,
    *,
    protocol: Protocol | str = "roles",
    far: float = STANDARD_FAR,
    probes_per_subject: int | None = None,
    probe_landmarks: bool = False,
    progress: Progress = silent,
) -> list[Degraded]:
    """Each method's results with the probes intact, then under each degradation. No run is stored.

    The damage is seeded, and all methods get the very same probes. The face and its landmarks are found anew each
    time, on the intact probes too, so that the rows differ in the degradation alone; with `probe_landmarks`, those
    that people gave are kept.
    """
    check_far(far)
    names = [INTACT, *dict.fromkeys(map(checked_degradation, degradations))]
    made = [make_method(method) for method in methods]
    protocol, pairs = protocol_pairs(study, protocol)
    if probes_per_subject is not None:
        pairs = _some_probes(pairs, probes_per_subject)
    ids = [scan.id for scan in pairs.gallery]
    galleries = [enrol(study, each, ids, controls_for(study, each, progress), progress, keep=False) for each in made]
    given = count_given(study, [probe.id for probe in pairs.probes] * probe_landmarks), count_given(study, ids)

    def compare(name: str, probe: Sample) -> list[np.ndarray | str]:
        """For each method, the probe's scores or why it has none."""
        try:
            face = _degraded(study.scan(probe.id), name, probe_landmarks)
        except FaceLabError as error:
            return [str(error)] * len(made)
        outcomes: list[np.ndarray | str] = []
        for method, gallery in zip(made, galleries, strict=True):
            try:
                outcomes.append(checked(method.compare(method.prepare(face), gallery.index), len(gallery.ids)).scores)
            except FaceLabError as error:
                outcomes.append(str(error))
        return outcomes

    results: list[list[tuple[str, Evaluation]]] = [[] for _ in made]
    for name in names:
        stage = "Matching intact probes" if name == INTACT else f"Matching with {name}"
        rows = list(parallel_map(partial(compare, name), pairs.probes, progress, stage))
        for method, gallery, steps, outcomes in zip(made, galleries, results, zip(*rows, strict=True), strict=True):
            scores, columns = np.full(pairs.counted.shape, np.nan), np.isin(ids, gallery.ids)
            failures = {study.project.info(scan_id).name: why for scan_id, why in gallery.failures.items()}
            for row, outcome in enumerate(outcomes):
                if isinstance(outcome, str):
                    failures[pairs.probes[row].name] = outcome
                else:
                    scores[row, columns] = outcome
            label = method_label(method_name(method), method.settings)
            origin = Origin(label, Basis(method.normalised, *given), method.settings, failures=failures)
            steps.append((name, Evaluation.of(origin, str(protocol), pairs, scores, far)))
    return list(results)


def _degraded(scan: Scan, name: str, given: bool) -> Face:
    """The scan as a new file would come, with no colour and no known frame."""
    mesh = scan.mesh
    if name != INTACT:
        # Only the damage is placed by the intact scan's landmarks.
        face, rng = scan.face(), np.random.default_rng(int(digest(name, scan.info.geometry_key), 16))
        mesh = degrade(mesh, face.frame, face.landmarks.positions(MANUAL), name, rng)
    return UnstoredScan(replace(scan.info, found_frame=None), mesh, None, scan.landmarks if given else None).face()


def _some_probes(pairs: Pairs, most: int) -> Pairs:
    if most < 1:
        raise FaceLabError("The study needs at least one probe of each subject.")
    taken: Counter[str] = Counter()
    kept = np.zeros(len(pairs.probes), bool)
    for row in np.random.default_rng(0).permutation(len(kept)):
        taken[pairs.probes[row].subject] += 1
        kept[row] = taken[pairs.probes[row].subject] <= most
    return replace(pairs, probes=tuple(pairs.probes[row] for row in np.flatnonzero(kept)), counted=pairs.counted[kept])
