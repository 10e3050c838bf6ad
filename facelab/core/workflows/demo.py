"""A sample study made from FaceLab's own faces."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from platformdirs import user_data_path

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.formats.scans import write_scan
from facelab.core.formats.tables import write_table
from facelab.core.landmarks.labels import MANUAL
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import NEUTRAL, Role
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan
from facelab.core.simulation.shapes import bump
from facelab.core.simulation.variation import EXPRESSIONS
from facelab.core.study.outputs import Outputs
from facelab.core.study.study import Study
from facelab.core.workflows.exchange.scans import import_scans
from facelab.core.workflows.recognition.matching import match

CONTROL_EXPRESSIONS = tuple(EXPRESSIONS)[:7]
"""The control group never shows disgust or sadness, so some probes wear an expression that was not learned."""
DEMO_METHODS = ("pca", "rigid", "robust")
PATIENTS = 12
_VISITS = ("before", "after")
_SWOLLEN = 2  # the patient whose left cheek is still swollen afterwards
_LIKENESS = 0.55  # the share of a look-alike's shape that is the relative's
_EDITION = "2"  # its folder: raise it when the tutorial needs scans that an earlier demo lacks
_MARK = "demo"  # the setting that tells a demo project from anybody's own


@dataclass(frozen=True, slots=True)
class _Sitting:
    subject: str
    seed: int
    role: Role
    expression: str
    takes_after: int | None = None  # the seed of a relative

    @property
    def name(self) -> str:
        return f"{self.subject}_{'gallery' if self.role == Role.GALLERY else self.expression}"


def ready_demo(progress: Progress = silent, path: Path | None = None) -> Path:
    """The demo project at `path`, by default in the user's data folder. It is built if it is not there yet.

    An earlier demo is left as its user left it, and any other project is refused.
    """
    path = path or user_data_path("FaceLab", appauthor=False, version=_EDITION) / "demo.h5"
    if path.exists() and path.stat().st_size:
        with Project.open(path, read_only=True) as existing:
            if not existing.setting(_MARK):
                raise ProjectError(f"{path} is a project of your own, and was left as it is. Give the demo a new name.")
        return path
    # Built aside, so that a cancelled or failed build leaves no half a demo.
    with Outputs().file(path) as draft, TemporaryDirectory() as scratch:
        built = Path(scratch, "demo.h5")
        with Study.open(built, write=True, create=True) as study:
            demo(study, progress)
        shutil.move(built, draft)
    return path


def demo(study: Study, progress: Progress = silent) -> None:
    """Fills an empty project with made-up people, and matches them by `DEMO_METHODS`."""
    project = study.project
    if project.scans:
        raise ProjectError(f"{project.path.name} already has scans, and the demo's would mix with them.")
    with TemporaryDirectory() as folder:
        manifest = write_demo_scans(Path(folder), strangers=2, lookalikes=4, patients=PATIENTS, progress=progress)
        if failures := import_scans(study, [manifest], progress=progress).failures:
            raise FaceLabError(f"The demo could not be built. {failures[0]}")
    for method in DEMO_METHODS:
        match(study, method, progress=progress)
    project.save_setting(_MARK, True)


def write_demo_scans(
    folder: Path,
    *,
    people: int = 10,
    controls: int = 3,
    probes: int = 3,
    strangers: int = 0,
    lookalikes: int = 0,
    patients: int = 0,
    spacing: float = 1.25,
    progress: Progress = silent,
) -> Path:
    """Writes coloured scans in mm, and returns their manifest. The same arguments always give the same files.

    Each of the `people` gives a whole neutral head for the gallery, and up to nine `probes`: range scans, turned by up
    to 30 degrees, each with another expression. `strangers` give one probe and are not in the gallery. Each of the
    `controls` shows seven expressions. Gallery and control scans come with their 20 landmarks; probes with none.
    The last `lookalikes` of the people each take after one of the first, which gives weak methods some misses.
    The `patients` have no role, and a scan before and one after a chin implant; their faces also show age and sex.
    """
    expressions = [*list(EXPRESSIONS)[1:], NEUTRAL]
    plan = []
    for number in range(people):
        subject = f"person{number + 1:02d}"
        relative = people - 1 - number if number >= people - min(lookalikes, people // 2) else None
        plan.append(_Sitting(subject, number, Role.GALLERY, NEUTRAL, relative))
        worn = np.roll(expressions, -number * probes)[:probes].tolist()
        plan += [_Sitting(subject, number, Role.PROBE, expression, relative) for expression in worn]
    for number in range(strangers):
        plan.append(_Sitting(f"stranger{number + 1:02d}", 200_000 + number, Role.PROBE, "smile"))
    for number in range(controls):
        subject = f"control{number + 1:02d}"
        plan += [_Sitting(subject, 100_000 + number, Role.CONTROL, expression) for expression in CONTROL_EXPRESSIONS]

    folder.mkdir(parents=True, exist_ok=True)
    rows = list(parallel_map(lambda sitting: _capture(folder, sitting, spacing), plan, progress, "Making faces"))
    visits = [(number, visit) for number in range(patients) for visit in _VISITS]
    rows += parallel_map(lambda each: _patient(folder, *each, spacing), visits, progress, "Making patients")
    manifest = folder / "manifest.csv"
    header = [
        "file",
        "subject",
        "expression",
        "role",
        "landmarks",
        "units",
        *(("visit", "age", "sex") if patients else ()),
    ]
    write_table(manifest, header, [[*row, *[""] * (len(header) - len(row))] for row in rows])
    return manifest


def _capture(folder: Path, sitting: _Sitting, spacing: float) -> Sequence[str]:
    """Writes one scan, and returns its row of the manifest."""
    day = 2 if sitting.role == Role.PROBE else 1
    mesh, appearance, landmarks = make_face(sitting.seed, sitting.expression, spacing=spacing, sitting=day)
    points = landmarks.positions(MANUAL)
    if sitting.takes_after is not None:
        theirs, _, their_landmarks = make_face(sitting.takes_after, sitting.expression, spacing=spacing, sitting=day)
        mesh = mesh.with_vertices(mesh.vertices + _LIKENESS * (theirs.vertices - mesh.vertices))
        points += _LIKENESS * (their_landmarks.positions(MANUAL) - points)
    rng = np.random.default_rng([sitting.seed, day, list(EXPRESSIONS).index(sitting.expression)])
    reach = [30, 10, 8] if sitting.role == Role.PROBE else [4, 4, 3]
    pose = head_pose(*rng.uniform(-1, 1, 3) * reach)
    scan_file, landmark_file = f"{sitting.name}.ply", ""
    if sitting.role == Role.PROBE:
        scanner = Scanner(spacing, noise=0.1, spikes=3, holes=1)
        mesh, appearance = range_scan(mesh, appearance, pose=pose, scanner=scanner, seed=int(rng.integers(2**31)))
    else:
        mesh, landmark_file = mesh.with_vertices(pose(mesh.vertices)), f"{sitting.name}.csv"
        rows = zip(MANUAL, *pose(points).round(4).T.tolist(), strict=True)
        write_table(folder / landmark_file, ["label", "x", "y", "z"], rows)
    write_scan(folder / scan_file, mesh, appearance)
    return scan_file, sitting.subject, sitting.expression, sitting.role.value, landmark_file, "mm"


def _patient(folder: Path, number: int, visit: str, spacing: float) -> Sequence[str]:
    """Writes one scan of a patient, and returns its row of the manifest."""
    mesh, appearance, landmarks = make_face(300_000 + number, spacing=spacing)
    after, male, age = visit == _VISITS[1], number % 2, 22 + (number * 7 % 12) * 4
    points, (chin, nasion, corner) = mesh.vertices, landmarks.positions(["chin", "nasion", "mouth_left"])
    folded, outwards = np.column_stack([np.abs(points[:, 0]), points[:, 1:]]), mesh.vertex_normals
    rng = np.random.default_rng([number, after])
    # In mm: a heavier brow and jaw in men, jowls with age, and the implant.
    rise = (male - 0.5) * (
        7 * bump(points, nasion + np.array([0, 14, 0]), (45, 12, 40)) + 9 * bump(folded, (58, -52, -70), (25, 25, 30))
    )
    rise += (age - 44) * 0.25 * bump(folded, corner + np.array([19, -14, -16]), (22, 28, 30))
    rise += after * rng.uniform(3, 5.5) * bump(points, chin, (18, 14, 20))
    rise += (after and number == _SWOLLEN) * 4.5 * bump(points, corner + np.array([22, 22, -12]), (17, 17, 25))
    rise += rng.normal(0, 0.05, len(rise))
    pose, subject = head_pose(*rng.uniform(-6, 6, 3)), f"patient{number + 1:02d}"
    scan_file = f"{subject}_{visit}.ply"
    write_scan(folder / scan_file, mesh.with_vertices(pose(points + rise[:, None] * outwards)), appearance)
    return scan_file, subject, NEUTRAL, "", "", "mm", visit, str(age), "male" if male else "female"
