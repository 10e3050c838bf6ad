"""How often the face is found, how well its landmarks are placed, and how fast.

    python -m benchmarks.detection ict_face_model.npz [--people 50] [--real FOLDER] [--meshmonk 3]

Every scan is new to the detector: training draws from other random streams, and settings were chosen on seed 1.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from facelab.core.detection.propose import propose_landmarks
from facelab.core.detection.search import find_face
from facelab.core.errors import NoFaceError
from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import ANCHORS, MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import head_pose, range_scan
from facelab.core.simulation.shapes import Rng, any_rotation
from training.detector.heads import Head, Model
from training.detector.scans import face_scan, faceless_scan, skull_scan

TARGETS = {"frontal": (0.998, 1.3), "multiview": (0.998, 1.3), "wild": (0.99, 1.6)}
LOST = 10.0  # mm: with a larger mean error, what was found is not the face


@dataclass(frozen=True)
class Case:
    mesh: Mesh
    truth: np.ndarray  # (20, 3), NaN where unknown
    visible: np.ndarray  # (20,)

    @classmethod
    def of(cls, mesh: Mesh, truth: np.ndarray) -> "Case":
        return cls(mesh, truth, SurfaceLocator(mesh).closest(truth).distances < 2)

    def errors(self, proposed: dict[str, Landmark]) -> np.ndarray:
        return np.linalg.norm(LandmarkSet(proposed).positions(MANUAL) - self.truth, axis=1)

    def corrected(self, labels: list[str] | tuple[str, ...]) -> LandmarkSet:
        return LandmarkSet({label: Landmark.at(self.truth[MANUAL.index(label)]) for label in labels})


def read_case(scan: Path, landmarks: Path) -> Case:
    rows = {row["label"]: row for row in csv.DictReader(landmarks.read_text().splitlines())}
    truth = np.array([[float(rows.get(label, {}).get(axis, "nan")) for axis in "xyz"] for label in MANUAL])
    visible = np.array([label in rows and rows[label].get("visible", "1") == "1" for label in MANUAL])
    return Case(read_scan(scan).mesh, truth, visible)


def detect(mesh: Mesh) -> tuple[Transform, dict[str, Landmark]]:
    """As importing with no units given, then detecting, does with a scan in mm."""
    found = find_face(mesh, millimetres=False)
    frame = Transform(found.rotation, found.translation / found.scale)
    return frame, propose_landmarks(mesh, frame, LandmarkSet())


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(name: str, cases: Iterator[Case]) -> None:
    rows, helped, times, count = [], [], [], 0
    for count, case in enumerate(cases, 1):
        start = time.perf_counter()
        try:
            frame, proposed = detect(case.mesh)
        except NoFaceError:
            continue
        times.append(time.perf_counter() - start)
        errors = case.errors(proposed)
        if errors.mean() > LOST:
            continue
        expected = [point.uncertainty for point in proposed.values()]
        rows.append((errors, expected, case.visible, [point.source == Source.ESTIMATED for point in proposed.values()]))
        if count % 4 == 0:
            worst = case.corrected([MANUAL[index] for index in np.argsort(errors)[-2:]])
            after = case.errors(propose_landmarks(case.mesh, frame, worst))
            rescued = case.errors(propose_landmarks(case.mesh, None, case.corrected(ANCHORS)))
            helped.append((np.sort(errors)[:-2].mean(), np.nanmean(after), np.nanmean(rescued)))
    errors, expected, visible, estimated = (np.concatenate(column) for column in zip(*rows, strict=True))
    found, limit = (
        (f" (target {TARGETS[name][0]:.1%})", f" (target {TARGETS[name][1]})") if name in TARGETS else ("", "")
    )
    print(f"{name}: {len(rows)} of {count} found, {len(rows) / count:.1%}{found}")
    print(f"  visible points {errors[visible].mean():.2f} mm{limit}; all points {errors.mean():.2f} mm")
    print(f"  {np.mean(times):.3f} s a scan, 99% within {np.quantile(times, 0.99):.3f} s (target 0.25)")
    if estimated.any():
        print(f"  {estimated.mean():.1%} of points marked as estimated, {errors[estimated].mean():.2f} mm off")
    fifths = np.array_split(np.argsort(expected), 5)
    pairs = ", ".join(f"{expected[fifth].mean():.2f} / {errors[fifth].mean():.2f}" for fifth in fifths)
    print(f"  expected / true error by fifths: {pairs}; correlation {np.corrcoef(expected, errors)[0, 1]:.2f}")
    before, after, rescued = np.mean(helped, 0)
    print(f"  correcting the two worst points takes the rest from {before:.2f} to {after:.2f} mm")
    print(f"  from three anchors, with no search: {rescued:.2f} mm", flush=True)


def simulated(args: argparse.Namespace, folder: Path, protocol: str) -> Iterator[Case]:
    out = folder / protocol
    options = {"protocol": protocol, "people": args.people, "controls": 0, "seed": args.seed, "model": args.model}
    command = [
        sys.executable,
        "-m",
        "benchmarks.make_scans",
        str(out),
        *(f"--{key}={value}" for key, value in options.items()),
    ]
    if not out.exists():
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return (read_case(scan, out / "truth" / f"{scan.stem}.csv") for scan in sorted((out / "scans").iterdir()))


def turned_away(model: Model, rng: Rng, count: int, yaw: float) -> Iterator[Case]:
    for number in range(count):
        head, pose = model.head(rng, wild=False), head_pose(yaw * (-1) ** number, rng.uniform(-10, 10))
        yield Case.of(range_scan(head.mesh, pose=pose, seed=number)[0], pose(head.marks))


def dressed(model: Model, rng: Rng, count: int) -> Iterator[Case]:
    for _ in range(count):
        (mesh, marks), turn = face_scan(model, rng), Transform(any_rotation(rng))
        yield Case.of(mesh.with_vertices(turn(mesh.vertices)), turn(marks))


def false_faces(model: Model, rng: Rng, count: int) -> None:
    for name, make in (("skulls", skull_scan), ("backs of heads, lumps and cloth", faceless_scan)):
        fooled, start = 0, time.perf_counter()
        for _ in range(count):
            try:
                find_face(make(model, rng), millimetres=False)
                fooled += 1
            except NoFaceError:
                pass
        print(f"{name}: a face in {fooled} of {count} (target 0), {(time.perf_counter() - start) / count:.1f} s each")


def prior_pull(model: Model, rng: Rng, count: int) -> None:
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
    heads = [model.head(rng, wild=False) for _ in range(count)]
    for name, (label, radii, shift) in changes.items():
        pulls = []
        for plain in heads:
            head = Head(plain.points.copy(), plain.faces)
            head.reshape(head.at(label), radii, np.array(shift))
            miss = head.at(label) - detect(range_scan(head.mesh)[0])[1][label].position
            pulls.append((miss @ shift / np.linalg.norm(shift), np.linalg.norm(miss)))
        print("{}: pulled {:.1f} mm toward the average; error {:.1f} mm".format(name, *np.mean(pulls, 0)))


def large_scan(folder: Path) -> None:
    mesh, _, marks = make_face(101, spacing=0.18)
    write_scan(folder / "large.ply", mesh)
    reading = min(seconds(lambda: read_scan(folder / "large.ply")) for _ in range(2))
    detecting = min(seconds(lambda: detect(mesh)) for _ in range(2))
    error = Case(mesh, marks.positions(MANUAL), np.ones(20, bool)).errors(detect(mesh)[1]).mean()
    print(f"{len(mesh.vertices):,} vertices: reading {reading:.2f} s, detecting {detecting:.2f} s, {error:.2f} mm")


def real_scans(folder: Path, rng: Rng, trials: int) -> None:
    """Each scan under random rotations, scales and windings, against NAME.csv if that lies beside it."""
    for path in sorted(path for path in folder.rglob("*") if path.suffix in (".obj", ".ply", ".stl", ".vtk")):
        mesh, found = read_scan(path).mesh, []
        for trial in range(trials):
            move = Transform(any_rotation(rng), rng.normal(0, 100, 3), 10 ** rng.uniform(-3, 3))
            try:
                proposed = detect_any_size(Mesh(move(mesh.vertices), mesh.faces[:, :: (-1) ** trial]))
            except NoFaceError:
                continue
            found.append(move.inverse()(proposed))
        line = f"{path.name}: found {len(found)} of {trials} times"
        if found:
            size = fit_similarity(found[0], average_landmarks().positions(MANUAL)).scale
            line += f", within {size * np.linalg.norm(found - np.mean(found, 0), axis=2).max():.2f} mm of one another"
        if found and path.with_suffix(".csv").exists():
            errors = np.linalg.norm(found - read_case(path, path.with_suffix(".csv")).truth, axis=2)
            line += f"; {np.nanmean(np.delete(errors, MANUAL.index('nasion'), 1)):.2f} mm, nasion apart (target 3.5)"
        print(line)


def detect_any_size(mesh: Mesh) -> np.ndarray:
    found = find_face(mesh, millimetres=False)
    sized, frame = mesh.with_vertices(mesh.vertices * found.scale), Transform(found.rotation, found.translation)
    return LandmarkSet(propose_landmarks(sized, frame, LandmarkSet())).positions(MANUAL) / found.scale


def against_meshmonk(model: Model, cases: list[Case]) -> None:
    """MeshMonk with its defaults, the model's mean face as template, and five true points to start from."""
    import meshmonk

    meshmonk.set_log_level("error")
    mean = Head(model.mean, model.faces)
    _, y, z = mean.mesh.vertices.T
    is_skin = np.arange(len(y)) < 9409  # the model's face area, without sockets, teeth and eyeballs
    template = mean.mesh.select((is_skin & (z > -80) & (y > -95) & (y < 75))[mean.faces].all(1))[0]
    marks = [np.linalg.norm(template.vertices - mark, axis=1).argmin() for mark in mean.marks]
    starts = [MANUAL.index(label) for label in (*ANCHORS, "mouth_right", "mouth_left")]
    rows = []
    for case in cases:
        start = time.perf_counter()
        moved = fit_similarity(mean.marks[starts], case.truth[starts])(template.vertices)
        meshes = {}
        for role, vertices, faces in (
            ("floating", moved, template.faces),
            ("target", case.mesh.vertices, case.mesh.faces),
        ):
            meshes[f"{role}_features"] = meshmonk.features_from_vertices(vertices.astype("f4"), faces)
            meshes[f"{role}_faces"] = faces
        fitted = meshmonk.pyramid_register(**meshes, rigid_params={}).aligned_vertices
        theirs = time.perf_counter() - start, np.linalg.norm(fitted[marks] - case.truth, axis=1)[case.visible].mean()
        ours = seconds(lambda case=case: detect(case.mesh)), case.errors(detect(case.mesh)[1])[case.visible].mean()
        rows.append((*theirs, *ours))
    their_time, their_error, our_time, our_error = np.mean(rows, 0)
    print(f"MeshMonk on {len(cases)} frontal scans: {their_error:.2f} mm in {their_time:.1f} s a scan")
    print(f"  FaceLab: {our_error:.2f} mm in {our_time:.3f} s, {their_time / our_time:.0f} times faster (target 20)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--people", type=int, default=50, help="in each simulated set; sizes the other parts too")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--real", type=Path, help="a folder of real scans")
    parser.add_argument("--meshmonk", type=int, default=3, help="scans to give MeshMonk; 0 if it is not installed")
    args = parser.parse_args()
    model, rng = Model(args.model), np.random.default_rng(args.seed)
    detect(make_face()[0])  # compiles and loads
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for protocol in TARGETS:
            measure(protocol, simulated(args, folder, protocol))
        measure("yaw 60", turned_away(model, rng, 2 * args.people, 60))
        measure("training's mix of hair, beards, glasses and crops", dressed(model, rng, 6 * args.people))
        false_faces(model, rng, args.people // 2 + 1)
        prior_pull(model, rng, args.people // 5 + 1)
        large_scan(folder)
        if args.real:
            real_scans(args.real, rng, args.people // 5 + 1)
        if args.meshmonk:
            against_meshmonk(model, list(islice(simulated(args, folder, "frontal"), 0, 11 * args.meshmonk, 11)))


if __name__ == "__main__":
    main()
