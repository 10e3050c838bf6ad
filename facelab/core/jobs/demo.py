"""A sample study made from FaceLab's own faces."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facelab.core.formats.scans import write_scan
from facelab.core.formats.tables import write_table
from facelab.core.landmarks.labels import MANUAL
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import NEUTRAL, Role
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan
from facelab.core.simulation.variation import EXPRESSIONS

CONTROL_EXPRESSIONS = tuple(EXPRESSIONS)[:7]
"""The control group never shows disgust or sadness, so some probes wear an expression that was not learned."""


@dataclass(frozen=True, slots=True)
class _Sitting:
    subject: str
    seed: int
    role: Role
    expression: str

    @property
    def name(self) -> str:
        return f"{self.subject}_{'gallery' if self.role == Role.GALLERY else self.expression}"


def write_demo_scans(
    folder: Path,
    *,
    people: int = 10,
    controls: int = 3,
    probes: int = 3,
    strangers: int = 0,
    spacing: float = 1.25,
    progress: Progress = silent,
) -> Path:
    """Writes coloured scans in mm, and returns their manifest. The same arguments always give the same files.

    Each of the `people` gives a whole neutral head for the gallery, and up to nine `probes`: range scans, turned by up
    to 35 degrees, each with another expression. `strangers` give one probe and are not in the gallery. Each of the
    `controls` shows seven expressions. Gallery and control scans come with their 20 landmarks; probes with none.
    """
    expressions = [*list(EXPRESSIONS)[1:], NEUTRAL]
    plan = []
    for number in range(people):
        subject = f"person{number + 1:02d}"
        plan.append(_Sitting(subject, number, Role.GALLERY, NEUTRAL))
        worn = np.roll(expressions, -number * probes)[:probes].tolist()
        plan += [_Sitting(subject, number, Role.PROBE, expression) for expression in worn]
    for number in range(strangers):
        plan.append(_Sitting(f"stranger{number + 1:02d}", 200_000 + number, Role.PROBE, "smile"))
    for number in range(controls):
        subject = f"control{number + 1:02d}"
        plan += [_Sitting(subject, 100_000 + number, Role.CONTROL, expression) for expression in CONTROL_EXPRESSIONS]

    folder.mkdir(parents=True, exist_ok=True)
    rows = list(parallel_map(lambda sitting: _capture(folder, sitting, spacing), plan, progress, "Making faces"))
    manifest = folder / "manifest.csv"
    write_table(manifest, ["file", "subject", "expression", "role", "landmarks", "units"], rows)
    return manifest


def _capture(folder: Path, sitting: _Sitting, spacing: float) -> Sequence[str]:
    """Writes one scan, and returns its row of the manifest."""
    day = 2 if sitting.role == Role.PROBE else 1
    mesh, appearance, landmarks = make_face(sitting.seed, sitting.expression, spacing=spacing, sitting=day)
    rng = np.random.default_rng([sitting.seed, day, list(EXPRESSIONS).index(sitting.expression)])
    reach = [35, 10, 8] if sitting.role == Role.PROBE else [4, 4, 3]
    pose = head_pose(*rng.uniform(-1, 1, 3) * reach)
    scan_file, landmark_file = f"{sitting.name}.ply", ""
    if sitting.role == Role.PROBE:
        scanner = Scanner(spacing, noise=0.1, spikes=3, holes=1)
        mesh, appearance = range_scan(mesh, appearance, pose=pose, scanner=scanner, seed=int(rng.integers(2**31)))
    else:
        mesh, landmark_file = mesh.with_vertices(pose(mesh.vertices)), f"{sitting.name}.csv"
        rows = zip(MANUAL, *pose(landmarks.positions(MANUAL)).round(4).T.tolist(), strict=True)
        write_table(folder / landmark_file, ["label", "x", "y", "z"], rows)
    write_scan(folder / scan_file, mesh, appearance)
    return scan_file, sitting.subject, sitting.expression, sitting.role.value, landmark_file, "mm"
