"""Shape analysis: false positives, volumes and asymmetry against known truth, and speed.

    python -m benchmarks.shape [false-positives] [volumes] [swellings] [covers] [asymmetry] [study] [large]

`volumes`, `swellings` and `covers` take the real scans and the ICT model of ../shared/data, and need that folder.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import facelab
from benchmarks.reporting import show
from facelab.core.detection.views import standard_frame
from facelab.core.errors import FaceLabError
from facelab.core.formats.scans import write_scan
from facelab.core.geometry.mesh import Mesh, area_vectors
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.project.records import ScanInfo
from facelab.core.shape.effects import LEVEL, Design, permutation_test
from facelab.core.shape.fields import FACE, built_in_regions, template_areas
from facelab.core.shape.procrustes import procrustes, realigned_within
from facelab.core.simulation.face import make_face
from facelab.core.simulation.families import ICT
from facelab.core.simulation.heads import Head, Person
from facelab.core.simulation.props import COVERS
from facelab.core.simulation.scenes import scan_head
from facelab.core.study.study import Study
from facelab.core.template.model import face_template

REAL = Path(__file__).parents[2] / "shared" / "data" / "real"
REAL_SCANS = ("james/james.obj", "lee-perry-smith/Head.obj", "facefuns/example.obj")
CHEEK, CHIN = (45, -12), (0, -62)
LUMP_PLACES, LUMP_SIZES = ((0, 50), (-28, 56), (12, 62), CHEEK, CHIN), ((2, 7), (4, 11), (8, 10))  # height and width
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
    centre = (points[:, 2] - 10 * np.maximum(np.linalg.norm(points[:, :2] - place, axis=1), 4)).argmax()
    reach, outside = np.linalg.norm(points - points[centre], axis=1), np.sign(normals[centre, 2])
    # Not the lining of the mouth, which some heads have.
    skin = outside * np.einsum("ij,ij->i", normals, points - (0, -10, -60)) > 0
    way = outside * normals[skin & (reach < 10)].sum(0)
    moved = points + np.outer(height * skin * np.exp(-0.5 * (reach / width) ** 2), way / np.linalg.norm(way))
    swept = np.einsum("fk,fck->", area_vectors(points, mesh.faces), (moved - points)[mesh.faces]) / 3
    return mesh.with_vertices(moved), float(outside * swept)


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


def real_faces(scratch: ScratchProject) -> list[Mesh]:
    facelab.import_scans(scratch.project, [REAL / name for name in REAL_SCANS])
    with Study.open(scratch.project, write=False) as study:
        return [scan.mesh.with_vertices(scan.frame(scan.mesh.vertices)) for scan in study.scans()]


def volumes() -> None:
    if not REAL.is_dir():
        return
    with scratch_project() as scratch:
        faces = real_faces(scratch)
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


def ict_heads(rng: np.random.Generator, count: int) -> list[Head]:
    """In the face frame."""
    family = ICT.load(REAL.parent / "ict_face_model.npz")
    heads = [Person(family, rng).head() for _ in range(count)]
    return [head.with_vertices(standard_frame(head.landmarks)(head.vertices)) for head in heads]


def swellings(seed: int = 101) -> None:
    """Lumps on forehead, cheek and chin, of 2 to 8 mm. Every other one is on the reference, and so a loss."""
    if not REAL.is_dir():
        return
    rng = np.random.default_rng(seed)
    with scratch_project() as scratch:
        kinds = {
            "real": real_faces(scratch),
            "sculpted": [make_face(seed + number)[0] for number in range(3)],
            "ICT": [scan_head(head, rng).mesh for head in ict_heads(rng, 3)],
        }
        for kind, faces in kinds.items():
            errors, false = [], []
            for face in faces:
                plain = scratch.add(face, 0.1)
                for number, (place, size) in enumerate(product(LUMP_PLACES, LUMP_SIZES)):
                    mesh, truth = swollen(face, place, *size)
                    names = plain, scratch.add(mesh, 0.1)
                    found = facelab.compare(scratch.project, *(names[::-1] if number % 2 else names)).measured
                    volume, opposite = (found.lost, found.gained) if number % 2 else (found.gained, found.lost)
                    errors.append(100 * abs(volume / truth - 1))
                    false.append(opposite)
            show(f"{len(errors)} lumps on {kind} heads: median error (%)", np.median(errors))
            show("  over 20% out", np.sum(np.array(errors) > 20))
            show("  with over 100 mm³ of the other sign", np.sum(np.array(false) > 100))


def covers(seed: int = 101, count: int = 8) -> None:
    """Heads with a cover in the other scan, in the reference, or a different one in each."""
    if not REAL.is_dir():
        return
    rng = np.random.default_rng(seed)
    worn = {name: {"cover": name} for name in COVERS} | {"beard": {"beard": True}, "hairdo": {"dressed": True}}
    taken: dict[str, list[float]] = {name: [] for name in worn}
    with scratch_project() as scratch:
        for number, head in enumerate(ict_heads(rng, count)):
            scan = partial(scan_head, head, rng, ("laser", "structured-light", "photogrammetry")[number % 3])
            plain = scratch.add(scan().mesh)
            for name, options in worn.items():
                one, other = (scratch.add(scan(**options).mesh) for _ in range(2))
                for pair in ((plain, one), (other, plain), (one, other)):
                    with suppress(FaceLabError):  # too little is left to align on
                        change = facelab.compare(scratch.project, *pair).change
                        found = change.over(change.swollen & built_in_regions()[FACE])
                        taken[name].append(found.gained + found.lost)
    for name, found in taken.items():
        show(f"{name}: of {len(found)} pairs, with over 100 mm³ taken for a swelling", np.sum(np.array(found) > 100))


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


PARTS = (false_positives, volumes, swellings, covers, asymmetry, study, large)

if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    for part in parser.parse_args().parts or parts:
        parts[part]()
