"""Probes prepared ahead of matching and kept in the project, so that a run need not read their meshes."""

from typing import Any

from facelab.core.digest import digest
from facelab.core.errors import FaceLabError
from facelab.core.jobs.faces import stored_face
from facelab.core.jobs.gallery import scan_key
from facelab.core.matching.protocol import Arrays, Method
from facelab.core.matching.robust import Probe, Robust
from facelab.core.progress import Progress, parallel_map
from facelab.core.project.records import Role, ScanInfo
from facelab.core.project.store import Project

_NAME = "probe-robust"
_PROBES_PER_SAVE = 16


def prepare_probes(project: Project, progress: Progress) -> None:
    """For the default method. A scan that cannot be prepared is passed over here, and named when it is matched."""
    method = Robust()

    def prepare(scan: ScanInfo) -> Arrays | None:
        try:
            if (scan.settled or scan.proposed) and project.derived(_NAME, _key(method, scan), scan.id) is None:
                return method.prepare(stored_face(project, scan.id)).as_arrays()
        except FaceLabError:
            pass
        return None

    probes = [scan for scan in project.scans if scan.role == Role.PROBE]
    waiting: list[tuple[ScanInfo, Arrays]] = []
    for scan, arrays in zip(probes, parallel_map(prepare, probes, progress, "Preparing the probes"), strict=True):
        waiting += [(scan, arrays)] if arrays else []
        if len(waiting) >= _PROBES_PER_SAVE or (waiting and scan is probes[-1]):
            with project.transaction():
                for each, kept in waiting:
                    if each.id in project and scan_key(project.info(each.id)) == scan_key(each):
                        project.save_derived(_NAME, _key(method, each), kept, each.id)
            waiting.clear()


def prepared_probe(project: Project, method: Method, scan_id: int) -> Any:
    """What `method.prepare` gives for a stored scan."""
    if type(method) is Robust and (kept := project.derived(_NAME, _key(method, project.info(scan_id)), scan_id)):
        return Probe.from_arrays(kept)
    return method.prepare(stored_face(project, scan_id))


def _key(method: Robust, scan: ScanInfo) -> str:
    return digest(method.version, method.settings, scan_key(scan))
