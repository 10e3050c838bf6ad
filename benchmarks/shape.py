"""Shape analysis: false positives, volumes and asymmetry against known truth, and speed.

    python -m benchmarks.shape [false-positives] [volumes] [asymmetry] [study] [large]

`volumes` takes the real scans of ../shared/data, and is skipped without them.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import facelab
from benchmarks.reporting import show
from facelab.core.formats.scans import write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.project.records import ScanInfo
from facelab.core.shape.effects import LEVEL, Design, permutation_test
from facelab.core.shape.fields import FACE, built_in_regions, template_areas
from facelab.core.shape.procrustes import procrustes, realigned_within
from facelab.core.simulation.face import make_face
from facelab.core.study.study import Study
from facelab.core.template.model import face_template

REAL = Path(__file__).parents[2] / "shared" / "data" / "real"
REAL_SCANS = ("james/james.obj", "lee-perry-smith/Head.obj", "facefuns/example.obj")
CHEEK, CHIN = (45, -12), (0, -62)
DESIGNS = ("groups", "a number", "paired", "groups, one with covered chins", "groups, permuting scans")


def null_study(rng: np.random.Generator, design: str, step: int = 4, permutations: int = 1000) -> tuple[bool, bool]:
    """Whether the whole, and any point of the map, are called significant in a study of 20 people with no effect.

    Each person has two to four scans, with a slight expression and noise; half of all scans lack a patch.
    """
    template, points = face_template(), np.flatnonzero(built_in_regions()[FACE])[::step]
    mean, subjects = template.mean[points], np.repeat(np.arange(20), rng.integers(2, 5, 20))
    people = mean + np.tensordot(rng.normal(size=(20, 60)), template.identity[:60, points], 1)
    habits = rng.exponential(0.04, (len(subjects), len(template.unit_shapes)))
    shapes = people[subjects] + np.tensordot(habits, template.unit_shapes[:, points], 1)
    shapes += rng.normal(0, 0.2, shapes.shape)
    for index in np.flatnonzero(rng.random(len(shapes)) < 0.5):
        shapes[index, np.linalg.norm(mean - rng.choice(mean), axis=1) < 30] = np.nan
    values = (rng.normal(size=20) if design == "a number" else np.arange(20) < 8)[subjects].astype(float)
    if design == "paired":
        values = (np.arange(len(subjects)) - np.searchsorted(subjects, subjects)) % 2.0
    if "covered" in design:
        shapes[np.ix_(np.isin(subjects, range(5)), mean[:, 1] < -30)] = np.nan
    weights = template_areas()[points]
    aligned = procrustes(shapes, weights).coordinates
    if design == "paired":
        aligned = realigned_within(subjects, aligned)
    units = np.arange(len(subjects)) if "scans" in design else subjects
    plan = Design(units, values, design != "a number", design == "paired")
    effect = permutation_test(aligned, weights, plan, template.mesh.vertex_normals[points], permutations)
    return effect.p < LEVEL, bool((effect.point_p < LEVEL).any())


def false_positives() -> None:
    for number, design in enumerate(DESIGNS):
        rng = np.random.default_rng([101, number])
        rates = np.mean([null_study(rng, design) for _ in range(40 if "scans" in design else 200)], 0)
        for name, rate in zip(("p", "the map"), rates, strict=True):
            show(f"False positives of {name}: {design} (%)", 100 * rate, "" if "scans" in design else "2 to 8")


def swollen(mesh: Mesh, place: tuple[float, float], height: float, width: float) -> tuple[Mesh, float]:
    """A mesh in the face frame with a Gaussian swelling over a place, and the exact volume that this adds."""
    points, normals = mesh.vertices, mesh.vertex_normals
    centre = np.where(np.linalg.norm(points[:, :2] - place, axis=1) < 4, points[:, 2], -np.inf).argmax()
    reach, outside = np.linalg.norm(points - points[centre], axis=1), np.sign(normals[centre, 2])
    # Not the lining of the mouth, which some heads have.
    skin = outside * np.einsum("ij,ij->i", normals, points - (0, -10, -60)) > 0
    way = outside * normals[skin & (reach < 10)].sum(0)
    moved = points + np.outer(height * skin * np.exp(-0.5 * (reach / width) ** 2), way / np.linalg.norm(way))
    before, after = (np.linalg.det(each[mesh.faces]).sum() / 6 for each in (points, moved))
    return mesh.with_vertices(moved), float(outside * (after - before))


class ScratchProject:
    """A project into which meshes are imported as files are, each moved, turned and given noise."""

    def __init__(self, folder: Path) -> None:
        self.project, self._rng, self._count = folder / "project.h5", np.random.default_rng(101), 0

    def add(self, mesh: Mesh, noise: float = 0.0) -> str:
        self._count += 1
        pose = Transform(rotation(*self._rng.uniform(-30, 30, 3)), self._rng.uniform(-200, 200, 3))
        points = pose(mesh.vertices + self._rng.normal(0, noise, mesh.vertices.shape))
        write_scan(path := self.project.with_name(f"scan{self._count}.ply"), mesh.with_vertices(points))
        facelab.import_scans(self.project, path, units="mm")
        return path.stem


@contextmanager
def scratch_project() -> Iterator[ScratchProject]:
    with TemporaryDirectory() as folder:
        yield ScratchProject(Path(folder))


def volumes() -> None:
    if not REAL.is_dir():
        return
    with scratch_project() as scratch:
        facelab.import_scans(scratch.project, [REAL / name for name in REAL_SCANS])
        with Study.open(scratch.project, write=False) as study:
            faces = [scan.mesh.with_vertices(scan.frame(scan.mesh.vertices)) for scan in study.scans()]
        for noise in (0, 0.2, 0.5):
            errors, false = [], []
            for face in faces:
                before = scratch.add(face, noise)
                for place, height, width in ((CHEEK, 0, 1), (CHEEK, 4, 12), (CHIN, -3, 9)):
                    mesh, truth = swollen(face, place, height, width)
                    found = facelab.compare(scratch.project, before, scratch.add(mesh, noise)).measured
                    if height:
                        errors.append(100 * ((found.gained if height > 0 else -found.lost) / truth - 1))
                    false.append(found.gained * (height <= 0) + found.lost * (height >= 0))
            show(f"Volume, {noise} mm of noise: mean error (%)", np.mean(np.abs(errors)))
            show(f"Volume, {noise} mm of noise: worst error (%)", np.abs(errors).max(), "" if noise else "5")
            show(f"Volume, {noise} mm of noise: largest where there is none (mm³)", max(false))


def asymmetry() -> None:
    with scratch_project() as scratch:
        face = make_face()[0]
        for noise in (0, 0.2):
            plain, puffy = (
                facelab.asymmetry(scratch.project, scratch.add(swollen(face, CHEEK, height, 12)[0], noise)).regions[
                    FACE
                ]
                for height in (0, 4)
            )
            show(f"Asymmetry, {noise} mm of noise: mean of a symmetric face (mm)", plain.mean_mm, "0.2")
            show(f"Asymmetry, {noise} mm of noise: maximum with a 4 mm swelling (mm)", puffy.max_mm, "3.2 to 4.8")


def study(count: int = 1000) -> None:
    """The whole command, on scans that `register` has fitted."""
    with scratch_project() as scratch:
        with Study.open(scratch.project, write=True, create=True) as made, made.project.transaction():
            for number in range(count):
                mesh, _, landmarks = make_face(number, spacing=3.0)
                if number % 2:  # with a hole, as the components are slower then
                    mesh = mesh.select(np.linalg.norm(mesh.vertices[mesh.faces[:, 0], :2] - CHEEK, axis=1) > 15)[0]
                info = ScanInfo(str(number), str(number), attributes={"group": "ab"[number % 3 == 0]})
                made.project.save_landmarks(made.project.add_scan(info, mesh).id, landmarks)
        facelab.register(scratch.project)
        command(
            f"{count:,} scans, 1,000 permutations", "10 s, 2 GB", "shape", scratch.project, "--by", "group", "--json"
        )
        sample = facelab.shape(scratch.project, list(map(str, range(20)))).sample
        sample.morphed(mode := sample.components.modes[0])
        started = time.process_time()
        for share in np.linspace(-3, 3, 100):
            _ = sample.morphed(share * mode).vertex_normals, sample.outward(share * mode)
        show("A morph step, with its colours (ms)", 10 * (time.process_time() - started), "10")


def large() -> None:
    with scratch_project() as scratch:
        face = make_face(3, spacing=0.258)[0]
        names = scratch.add(face, 0.02), scratch.add(swollen(face, CHEEK, 4, 12)[0], 0.02)
        for run in ("first", "again"):
            command(
                f"compare, {len(face.faces):,} triangles, {run}", "2 s", "compare", scratch.project, *names, "--json"
            )


def command(name: str, target: str, *arguments: object) -> None:
    """Runs FaceLab in a process of its own, and shows what that took."""
    started = time.perf_counter()
    line = [sys.executable, "-m", "facelab", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    assert status == 0, line
    show(f"{name} (s)", time.perf_counter() - started, target)
    show(f"{name} (CPU s)", usage.ru_utime + usage.ru_stime)
    show(f"{name} (GB)", usage.ru_maxrss / 2**20)


if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in (false_positives, volumes, asymmetry, study, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    for part in parser.parse_args().parts or parts:
        parts[part]()
