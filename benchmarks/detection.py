"""How often the face is found, how well its landmarks are placed, how true their uncertainty is, and how fast.

    python -m benchmarks.detection ict_face_model.npz ANNY_DATA [--scans 200] [--real FOLDER] [--only PART...]

Times are CPU seconds; set OPENBLAS_NUM_THREADS=1. Settings were chosen on seed 1. Only the parts named `unseen` and
`real` use heads or a scanner that training never had: the rest are new draws from the simulator that it used.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facelab.core.detection.face import FoundFace
from facelab.core.detection.propose import propose_landmarks
from facelab.core.detection.quality import measure_quality
from facelab.core.detection.search import find_face, find_faces
from facelab.core.detection.views import standard_frame
from facelab.core.errors import NoFaceError
from facelab.core.formats.scans import read_scan
from facelab.core.formats.units import units_from_face
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.labels import ANCHORS, MANUAL, STABLE
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.simulation.anatomy import reshaped
from facelab.core.simulation.face import make_face
from facelab.core.simulation.families import HELD_OUT_FEATURES, ICT, MakeHuman
from facelab.core.simulation.heads import EXPRESSIONS, Family, Head, Person
from facelab.core.simulation.props import COVERS
from facelab.core.simulation.scenes import SimulatedScan, faceless_scan, random_head, scan_head, skull_scan
from facelab.core.simulation.shapes import Rng, any_rotation, joined

LOST = 10.0  # mm: with a larger mean error at the eyes and nose, what was found is not the face


@dataclass(frozen=True)
class Case:
    """A scan in mm with its true landmarks (20, 3), NaN where unknown, and which of them it shows."""

    mesh: Mesh
    truth: np.ndarray
    visible: np.ndarray
    not_skin: np.ndarray | None = None

    @classmethod
    def of(cls, scan: SimulatedScan) -> "Case":
        hits = SurfaceLocator(scan.mesh).closest(scan.landmarks)
        visible = (hits.distances < 2.5) & ~scan.not_skin[scan.mesh.faces[hits.faces, 0]]
        return cls(scan.mesh, scan.landmarks, visible, scan.not_skin)

    @classmethod
    def read(cls, scan: Path, landmarks: Path) -> "Case":
        rows = {row["label"]: row for row in csv.DictReader(landmarks.read_text().splitlines())}
        truth = np.array([[float(rows.get(label, {}).get(axis, "nan")) for axis in "xyz"] for label in MANUAL])
        visible = np.array([label in rows and rows[label].get("visible", "1") == "1" for label in MANUAL])
        return cls(read_scan(scan).mesh, truth, visible)

    def errors(self, proposed: dict[str, Landmark]) -> np.ndarray:
        return np.linalg.norm(LandmarkSet(proposed).positions(MANUAL) - self.truth, axis=1)

    def corrected(self, labels: Iterable[str]) -> LandmarkSet:
        return LandmarkSet({label: Landmark.at(self.truth[MANUAL.index(label)]) for label in labels})


class Detected(NamedTuple):
    face: FoundFace  # on the mesh in mm
    mm_per_unit: float
    proposed: dict[str, Landmark]


def detect(mesh: Mesh) -> Detected:
    """As importing with no units given, then detecting, does."""
    face = find_faces(mesh, millimetres=False)[0]
    to_mm = Transform(scale=units_from_face(face.scale, face.apparent_size)[1])
    in_mm = mesh if to_mm.scale == 1 else mesh.with_vertices(to_mm(mesh.vertices))
    return Detected(face.moved(to_mm), to_mm.scale, propose_landmarks(in_mm, face.moved(to_mm), LandmarkSet()))


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(name: str, cases: Iterable[Case]) -> None:
    """A scan counts as found if its face was, and at its true size."""
    rows, times, covers, wrong, count = [], [], [], 0, 0
    for case in cases:
        count, start = count + 1, time.process_time()
        try:
            face, mm_per_unit, proposed = detect(case.mesh)
        except NoFaceError:
            continue
        times.append(time.process_time() - start)
        errors = case.errors(proposed)
        if mm_per_unit != 1 or not errors[: len(STABLE)].mean() < LOST:
            wrong += 1
            continue
        stated = [point.uncertainty for point in proposed.values()]
        hidden = [point.source == Source.ESTIMATED for point in proposed.values()]
        rows.append((errors, stated, case.visible, hidden, face.errors / face.view.scale))
        if case.not_skin is not None:
            near = np.abs(face.view(case.mesh.vertices) - (0, -8, -30)).max(1) < 55
            marked = measure_quality(case.mesh, face).not_skin(case.mesh.vertices[near]) > 0.5
            covers.append(np.bincount(2 * case.not_skin[near] + marked, minlength=4))
    errors, stated, visible, estimated, expected = (np.concatenate(column) for column in zip(*rows, strict=True))
    print(f"{name}: {len(rows)} of {count} found, {len(rows) / count:.1%}; {wrong} in a wrong place or size")
    print(f"  visible points {errors[visible].mean():.2f} mm, all {errors.mean():.2f} mm", end="; ")
    print(f"{estimated.mean():.1%} estimated, {estimated[visible].mean():.1%} of the visible")
    print(
        f"  uncertainty {stated.mean():.2f} mm; {np.mean(errors < 2 * stated):.1%} of errors within twice it", end="; "
    )
    print(f"correlation {np.corrcoef(stated, errors)[0, 1]:.2f}")
    print(f"  {errors.mean() / expected.mean():.2f} times the {expected.mean():.2f} mm that the network expects")
    if covers and (tally := np.sum(covers, 0))[2:].any():
        print(
            f"  marked as not skin: {tally[3] / tally[2:].sum():.1%} of that, {tally[1] / tally[:2].sum():.1%} of skin"
        )
    print(f"  {1e3 * np.mean(times):.1f} ms a scan, median {1e3 * np.median(times):.1f}", flush=True)


def folder_cases(folder: Path, count: int) -> Iterator[Case]:
    """About `count` scans, evenly chosen, of a set in the layout of `make_scans.py`."""
    scans = sorted((folder / "scans").iterdir())
    chosen = sorted(np.random.default_rng(0).permutation(len(scans))[:count])
    return (Case.read(scans[index], folder / "truth" / f"{scans[index].stem}.csv") for index in chosen)


def protocol_cases(args: argparse.Namespace, protocol: str) -> Iterator[Case]:
    options = {
        "protocol": protocol,
        "people": args.scans // 7 + 1,
        "controls": 0,
        "seed": args.seed,
        "model": args.model,
    }
    with tempfile.TemporaryDirectory() as folder:
        arguments = [folder, *(f"--{key}={value}" for key, value in options.items())]
        subprocess.run(
            [sys.executable, "-m", "benchmarks.make_scans", *arguments], check=True, stdout=subprocess.DEVNULL
        )
        yield from folder_cases(Path(folder), args.scans)


def plain_cases(
    family: Family, rng: Rng, count: int, sensor: str, *, yaw: float = 30, spread: float = 1, covered: bool = False
) -> Iterator[Case]:
    """Bare heads with any expression, turned by up to `yaw` degrees."""
    for _ in range(count):
        head = Person(family, rng, spread=spread).head(rng.choice(list(EXPRESSIONS)))
        cover = rng.choice(list(COVERS)) if covered else None
        yield Case.of(scan_head(head, rng, sensor, yaw=rng.uniform(-yaw, yaw), pitch=rng.normal(0, 6), cover=cover))


def dressed_cases(family: Family, rng: Rng, count: int, sensor: str, yaws: tuple[float, float]) -> Iterator[Case]:
    """Heavy and thin heads with hair and shoulders, and some with a beard."""
    for number in range(count):
        yaw, pitch, head = rng.uniform(*yaws) * (-1) ** number, rng.normal(0, 10), random_head(family, rng)
        yield Case.of(scan_head(head, rng, sensor, yaw=yaw, pitch=pitch, dressed=True, beard=rng.random() < 0.2))


def sculpted_cases(rng: Rng, count: int) -> Iterator[Case]:
    """FaceLab's own faces, which are of neither family, with landmarks that were defined apart from theirs."""
    for _ in range(count):
        mesh, _, marks = make_face(int(rng.integers(10**6)), rng.choice(list(EXPRESSIONS)))
        nearest = np.linalg.norm(mesh.vertices - marks.positions(MANUAL)[:, None], axis=2).argmin(1)
        head = Head(mesh.vertices, mesh.faces, nearest)
        yield Case.of(scan_head(head, rng, "stripes", yaw=rng.uniform(-30, 30), dressed=True))


def corrections(cases: Iterable[Case]) -> None:
    rows = []
    for case in cases:
        face, _, proposed = detect(case.mesh)
        errors = case.errors(proposed)
        worst = case.corrected(MANUAL[index] for index in np.argsort(errors)[-2:])
        after = case.errors(propose_landmarks(case.mesh, face, worst))
        rescued = case.errors(propose_landmarks(case.mesh, None, case.corrected(ANCHORS)))
        rows.append((np.sort(errors)[:-2].mean(), np.nanmean(after), np.nanmean(rescued)))
    before, after, rescued = np.mean(rows, 0)
    print(f"correcting the two worst points takes the rest from {before:.2f} to {after:.2f} mm")
    print(f"from three anchors, with no search: {rescued:.2f} mm", flush=True)


def false_faces(families: tuple[Family, ...], rng: Rng, count: int) -> None:
    skulls = (skull_scan(families[0], rng) for _ in range(count // 3))
    things = (faceless_scan(families, rng) for _ in range(count))
    for name, meshes in (("skulls", skulls), ("backs of heads, bodies, lumps and cloth", things)):
        fooled, times = 0, []
        for mesh in meshes:
            start = time.process_time()
            try:
                find_face(mesh, millimetres=False)
                fooled += 1
            except NoFaceError:
                pass
            times.append(time.process_time() - start)
        print(f"{name}: a face in {fooled} of {len(times)}; {np.mean(times):.2f} s each, at most {max(times):.2f} s")


def two_faces(family: Family, rng: Rng, count: int) -> None:
    """Two people side by side, and each of them alone."""
    both = doubled = 0
    for number in range(count):
        pair = [case.mesh for case in dressed_cases(family, rng, 2, ("laser", "depth-camera")[number % 2], (0, 30))]
        beside = pair[1].with_vertices(pair[1].vertices + np.array([rng.uniform(250, 500), *rng.normal(0, 50, 2)]))
        with suppress(NoFaceError):
            both += len(find_faces(joined([pair[0], beside]), millimetres=True)) == 2
            doubled += len(find_faces(pair[0], millimetres=True)) > 1
    print(f"two people: both found in {both} of {count}; one person: a second face in {doubled}")


def prior_pull(family: Family, rng: Rng, count: int) -> None:
    """How much of a large change of the chin or nose the proposal fails to follow."""
    changes = {
        "chin 15 mm forward": ("chin", (45, 30, 50), (0, 0, 15)),
        "chin 15 mm back": ("chin", (45, 30, 50), (0, 0, -15)),
        "chin 15 mm longer": ("chin", (45, 30, 50), (0, -15, 0)),
        "chin 10 mm shorter": ("chin", (45, 30, 50), (0, 10, 0)),
        "nose 12 mm forward": ("nose_tip", (22, 26, 26), (0, 0, 12)),
        "nose 10 mm flatter": ("nose_tip", (22, 26, 26), (0, 0, -10)),
        "nose 8 mm lower": ("nose_tip", (22, 26, 26), (0, -8, 0)),
    }
    heads = [Person(family, rng).head() for _ in range(count)]
    for name, (label, radii, shift) in changes.items():
        pulls = []
        for plain in heads:
            scan = scan_head(reshaped(plain, plain.at(label), radii, np.array(shift)), rng)
            miss = scan.landmarks[MANUAL.index(label)] - detect(scan.mesh).proposed[label].position
            pulls.append((scan.pose.rotation @ shift @ miss / np.linalg.norm(shift), np.linalg.norm(miss)))
        print("{}: pulled {:.1f} mm toward the average; error {:.1f} mm".format(name, *np.mean(pulls, 0)))


def real_scans(folder: Path, rng: Rng, trials: int) -> None:
    """Each scan under random rotations, scales and windings, against NAME.csv if that lies beside it."""
    for path in sorted(path for path in folder.rglob("*") if path.suffix in (".obj", ".ply", ".stl", ".vtk")):
        mesh, found, stated = read_scan(path).mesh, [], []
        for trial in range(trials):
            move = Transform(any_rotation(rng), rng.normal(0, 100, 3), 10 ** rng.uniform(-3, 3))
            with suppress(NoFaceError):
                face, mm_per_unit, proposed = detect(Mesh(move(mesh.vertices), mesh.faces[:, :: (-1) ** trial]))
                found.append(move.inverse()(LandmarkSet(proposed).positions(MANUAL) / mm_per_unit))
                stated.append([point.uncertainty * face.scale for point in proposed.values()])
        line = f"{path.name}: found {len(found)} of {trials} times"
        if found:
            spread = standard_frame(found[0]).scale * np.linalg.norm(found - np.mean(found, 0), axis=2).max()
            line += f", within {spread:.2f} mm of one another; uncertainty {np.mean(stated):.2f} mm"
        if found and path.with_suffix(".csv").exists():
            errors = np.linalg.norm(found - Case.read(path, path.with_suffix(".csv")).truth, axis=2)
            errors[:, MANUAL.index("nasion")] = np.nan
            within = np.mean((errors < 2 * np.array(stated))[np.isfinite(errors)])
            line += f"; nasion apart, error {np.nanmean(errors):.2f} mm, {within:.0%} within twice the uncertainty"
        print(line)


def against_meshmonk(family: ICT, cases: list[Case]) -> None:
    """MeshMonk with its defaults, the model's mean face as template, and five true points to start from."""
    import meshmonk

    meshmonk.set_log_level("error")
    mean = Head(family.mean - family.mean[family.landmarks[MANUAL.index("nose_tip")]], family.faces, family.landmarks)
    _, y, z = mean.mesh.vertices.T
    is_skin = np.arange(len(y)) < 9409  # the model's face area, without sockets, teeth and eyeballs
    template = mean.mesh.select((is_skin & (z > -80) & (y > -95) & (y < 75))[mean.faces].all(1))[0]
    marks = [np.linalg.norm(template.vertices - mark, axis=1).argmin() for mark in mean.landmarks]
    starts = [MANUAL.index(label) for label in (*ANCHORS, "mouth_right", "mouth_left")]
    rows = []
    for case in cases:
        start = time.process_time()
        moved = fit_similarity(mean.landmarks[starts], case.truth[starts])(template.vertices)
        meshes = {}
        for role, vertices, faces in (
            ("floating", moved, template.faces),
            ("target", case.mesh.vertices, case.mesh.faces),
        ):
            meshes[f"{role}_features"] = meshmonk.features_from_vertices(vertices.astype("f4"), faces)
            meshes[f"{role}_faces"] = faces
        fitted = meshmonk.pyramid_register(**meshes, rigid_params={}).aligned_vertices
        theirs = time.process_time() - start, np.linalg.norm(fitted[marks] - case.truth, axis=1)[case.visible].mean()
        ours = (
            seconds(lambda case=case: detect(case.mesh)),
            case.errors(detect(case.mesh).proposed)[case.visible].mean(),
        )
        rows.append((*theirs, *ours))
    their_time, their_error, our_time, our_error = np.mean(rows, 0)
    print(f"MeshMonk on {len(cases)} frontal scans: {their_error:.2f} mm in {their_time:.1f} s a scan")
    print(f"  FaceLab: {our_error:.2f} mm in {our_time:.3f} s, {their_time / our_time:.0f} times faster (target 20)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("anny", type=Path, help="anny/data of the unpacked wheel")
    parser.add_argument("--scans", type=int, default=200, help="in each set")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--sets", type=Path, nargs="+", default=[], help="more sets, laid out as by make_scans.py")
    parser.add_argument("--real", type=Path, help="a folder of real scans")
    parser.add_argument("--only", nargs="+", help="run the parts whose names start so; `meshmonk` runs only if named")
    args = parser.parse_args()
    ict, makehuman, count = ICT.load(args.model), MakeHuman.load(args.anny), args.scans
    unseen = MakeHuman.load(args.anny, HELD_OUT_FEATURES)
    detect(scan_head(Person(ict, rng := np.random.default_rng(0)).head(), rng).mesh)  # compiles and loads

    def wanted(name: str) -> bool:
        """Whether to run a part. Each gets a random stream of its own."""
        rng.bit_generator.state = np.random.default_rng([args.seed, *name.encode()]).bit_generator.state
        return name.startswith(tuple(args.only)) if args.only else name != "meshmonk"

    sets = {protocol: protocol_cases(args, protocol) for protocol in ("frontal", "multiview", "wild")} | {
        "all ages": plain_cases(makehuman, rng, count, "laser"),
        "covered": plain_cases(ict, rng, count, "laser", yaw=12, covered=True),
        "depth camera, bare": plain_cases(ict, rng, count, "depth-camera"),
        "depth camera, dressed, to 30 degrees": dressed_cases(ict, rng, count, "depth-camera", (0, 30)),
        "depth camera, dressed, 30 to 60": dressed_cases(ict, rng, count, "depth-camera", (30, 60)),
        "depth camera, dressed, 60 to 90": dressed_cases(ict, rng, count, "depth-camera", (60, 90)),
        "stereo": dressed_cases(ict, rng, count, "stereo", (0, 20)),
        "structured light": dressed_cases(ict, rng, count, "structured-light", (0, 20)),
        "unseen heads": plain_cases(unseen, rng, count, "laser", spread=3),
        "unseen scanner": dressed_cases(ict, rng, count, "stripes", (0, 30)),
        "unseen heads and scanner": plain_cases(unseen, rng, count, "stripes", spread=3),
        "unseen scanner, third kind of head": sculpted_cases(rng, count // 2),
    }
    for name, cases in (sets | {f"set {folder.name}": folder_cases(folder, count) for folder in args.sets}).items():
        if wanted(name):
            measure(name, cases)
    if wanted("corrections"):
        corrections(plain_cases(ict, rng, count // 4, "laser"))
    if wanted("false faces"):
        false_faces((ict, makehuman), rng, count // 2)
    if wanted("two faces"):
        two_faces(ict, rng, count // 4)
    if wanted("unusual faces"):
        prior_pull(ict, rng, count // 20 + 1)
    if args.real and wanted("real"):
        real_scans(args.real, rng, count // 20 + 1)
    if wanted("meshmonk"):
        against_meshmonk(ict, list(islice(protocol_cases(args, "frontal"), 0, 33, 11)))


if __name__ == "__main__":
    main()
