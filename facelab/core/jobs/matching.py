"""Matching probes against a gallery, and what can be asked of a stored run."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import FaceLabError
from facelab.core.jobs.faces import Alter, altered_face, detect_missing, stored_face
from facelab.core.jobs.gallery import Candidate, controls_for, enrol, rank, require_scans, scan_key, scans_in_role
from facelab.core.jobs.outputs import AnyPath, output_file
from facelab.core.jobs.probes import prepared_probe
from facelab.core.matching.methods import DEFAULT_METHOD, METHODS, MethodSpec, make_method, method_name
from facelab.core.matching.protocol import Comparison, Method, Overlay
from facelab.core.matching.rigid import Rigid
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import Role, Run, RunInfo
from facelab.core.project.store import Project

KEPT_FITS = 25
"""A run keeps poses and weights for this many of each probe's best gallery scans. Other pairs are fitted on demand."""
NOTHING_IN_COMMON = "It shares too little of the face with the gallery's scans to be compared."


def match(
    project: Project,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    probes: Iterable[int] | None = None,
    gallery: Iterable[int] | None = None,
    alter: Alter | None = None,
    progress: Progress = silent,
) -> Run:
    """Every probe against every gallery scan, by role unless ids are given. Missing landmarks are detected first.

    The run is stored, unless `alter` degrades the probes or the project is read-only. `Run.fits` holds `columns`
    (probes, kept), the best gallery columns of each probe or -1, and the method's fits as (probes, kept, ...).
    """
    method = make_method(method, settings)
    by_role = {Role.PROBE: probes is None, Role.GALLERY: gallery is None}
    gallery, probes = require_scans(project, Role.GALLERY, gallery), require_scans(project, Role.PROBE, probes)
    detect_missing(project, dict.fromkeys(gallery if alter else gallery + probes), progress)
    controls = controls_for(project, method, progress)
    key = _run_key(project, method, probes, gallery)
    enrolled = enrol(project, method, gallery, controls, progress, keep=by_role[Role.GALLERY])
    columns = np.flatnonzero([scan_id not in enrolled.failures for scan_id in gallery])

    def compare(probe_id: int) -> Comparison | str:
        try:
            if alter:
                probe = method.prepare(altered_face(project, probe_id, alter))
            else:
                probe = prepared_probe(project, method, probe_id)
            comparison = checked(method.compare(probe, enrolled.index), len(columns))
        except FaceLabError as error:
            return str(error)
        best = np.argsort(comparison.scores, kind="stable")[:KEPT_FITS]
        fits = {name: values[best] for name, values in comparison.fits.items()} | {"columns": columns[best]}
        return Comparison(comparison.scores, fits, comparison.expressions)

    scores, failures = np.full((len(probes), len(gallery)), np.nan), dict(enrolled.failures)
    fits: dict[str, np.ndarray] = {}
    expressions: tuple[str, ...] = ()
    for row, outcome in enumerate(parallel_map(compare, probes, progress, "Matching")):
        if isinstance(outcome, str):
            failures[probes[row]] = outcome
            continue
        scores[row, columns], expressions = outcome.scores, outcome.expressions
        for name, values in outcome.fits.items():
            if name not in fits:
                fits[name] = np.full((len(probes), *values.shape), -1 if name == "columns" else 0, values.dtype)
            fits[name][row] = values
    notes = {
        "normalised_by_gallery": method.normalised,
        "unit": method.unit,
        "expressions": list(expressions),
        "roles": [str(role) for role, followed in by_role.items() if followed],
    }
    learned_from, reasons = tuple(controls.scans) if controls else (), {str(key): why for key, why in failures.items()}
    info = RunInfo(method_name(method), method.settings, probes, gallery, key, learned_from, reasons, notes)
    run = Run(info, scores, fits)
    return run if alter or project.read_only else project.add_run(run)


def checked(comparison: Comparison, gallery_size: int) -> Comparison:
    """Holds a method to the protocol; an infinite score counts as none."""
    scores = np.asarray(comparison.scores, float)
    if scores.shape != (gallery_size,):
        raise FaceLabError(f"The method gave scores of shape {scores.shape} for {gallery_size} gallery scans.")
    if not np.isfinite(scores).any():
        raise FaceLabError(NOTHING_IN_COMMON)
    return Comparison(np.where(np.isfinite(scores), scores, np.nan), comparison.fits, comparison.expressions)


def current_run(
    project: Project,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    settings: Mapping[str, Any] | None = None,
    probes: Iterable[int] | None = None,
    gallery: Iterable[int] | None = None,
) -> Run | None:
    """The newest stored run that `match` would only repeat. Never a plug-in's, whose code may have changed."""
    method = make_method(method, settings)
    runs = [run for run in project.runs if run.method == method_name(method) and run.method in METHODS]
    if not runs:
        return None
    probes, gallery = scans_in_role(project, Role.PROBE, probes), scans_in_role(project, Role.GALLERY, gallery)
    key = _run_key(project, method, probes, gallery)
    return next((project.run(run.id) for run in reversed(runs) if run.key == key), None)


def is_current(project: Project, run: RunInfo) -> bool:
    """False once a scan, its landmarks, the roles or the control group have changed since the run."""
    used = {Role.PROBE: run.probes, Role.GALLERY: run.gallery}
    if any(scans_in_role(project, Role(role)) != tuple(used[Role(role)]) for role in run.notes.get("roles", ())):
        return False
    try:
        # A key starts with its scans' part, which is all that can be checked of a plug-in's.
        if run.method not in METHODS:
            return run.key.startswith(_scans_key(project, run.probes, run.gallery))
        return run.key == _run_key(project, run_method(run), run.probes, run.gallery)
    except FaceLabError:
        return False


def run_method(run: RunInfo) -> Method:
    """The method as it was set. A project never names code to load, so a plug-in's run is shown as `rigid` would."""
    return make_method(run.method, run.settings) if run.method in METHODS else Rigid()


def candidates(project: Project, run: Run, probe_id: int, top: int | None = None) -> list[Candidate]:
    """The gallery's subjects, most alike first; none if the probe failed."""
    row = _position(project, run.info.probes, probe_id)
    names, expressions = run.info.notes.get("expressions"), {}
    if names and "expression" in run.fits:
        kept = zip(run.fits["columns"][row].tolist(), run.fits["expression"][row].tolist(), strict=True)
        expressions = {column: names[expression] for column, expression in kept}
    return rank(project, run.info.gallery, run.scores[row], expressions, top)


def overlay(project: Project, run: Run, probe_id: int, gallery_id: int) -> Overlay:
    """The pair with its stored pose and weights. If the run is outdated, the scans are fitted as they are now."""
    row, column = _position(project, run.info.probes, probe_id), _position(project, run.info.gallery, gallery_id)
    method, fit = run_method(run.info), {}
    if run.fits and run.info.method in METHODS and is_current(project, run.info):
        for kept in np.flatnonzero(run.fits["columns"][row] == column):
            fit = {name: values[row, kept] for name, values in run.fits.items() if name != "columns"}
    model = stored_face(project, gallery_id, controls_for(project, method, silent))
    return method.explain(stored_face(project, probe_id), model, fit)


def failures(project: Project, run: RunInfo) -> list[str]:
    """A line for each scan that could not be matched."""
    return [f"{project.info(int(scan_id)).name}: {reason}" for scan_id, reason in run.failures.items()]


def write_scores(project: Project, run: Run, path: AnyPath) -> None:
    """A CSV with a row for each probe and a column for each gallery scan; a failed pair's cell is empty."""
    from facelab.core.formats.tables import write_table

    header = ["probe", *(project.info(scan_id).name for scan_id in run.info.gallery)]
    names = (project.info(scan_id).name for scan_id in run.info.probes)
    with output_file(path, [project.path]) as file:
        write_table(file, header, ([name, *row.tolist()] for name, row in zip(names, run.scores, strict=True)))


def _position(project: Project, ids: Sequence[int], scan_id: int) -> int:
    if scan_id not in ids:
        raise FaceLabError(f"{project.info(scan_id).name} was not in this run. Match again to include it.")
    return ids.index(scan_id)


def _scans_key(project: Project, *groups: Sequence[int]) -> str:
    return digest([[(scan_id, scan_key(project.info(scan_id))) for scan_id in ids] for ids in groups])


def _run_key(project: Project, method: Method, probes: Sequence[int], gallery: Sequence[int]) -> str:
    controls: object = None
    if method.uses_controls:
        from facelab.core.jobs.expressions import IMPORTED_GROUP, control_scans

        # What the group is made from, since making it takes too long for a mere check.
        own = [(scan.subject, scan.expression, scan.key) for scan in control_scans(project)]
        controls = own, project.setting(IMPORTED_GROUP)
    return _scans_key(project, probes, gallery) + digest(method_name(method), method.version, method.settings, controls)
