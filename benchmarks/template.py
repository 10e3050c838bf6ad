"""How well points are learned from examples, how closely the template lies on scans, and how fast it is fitted.

    python -m benchmarks.template ict_face_model.npz ANNY/data [--people 20] [--real FOLDER] [--meshmonk 3]

Points are learned as a user would have them learned: scans are imported into a project, three get their true points,
and `detect` proposes the rest. Settings were tuned on seed 1. `--set` measures a folder in `make_scans.py`'s layout.
"""

import argparse
import csv
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import facelab
from benchmarks.reporting import show
from facelab.core.formats.scans import is_scan, write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import fit_similarity
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.simulation.face import make_face
from facelab.core.simulation.families import ICT, MakeHuman
from facelab.core.simulation.heads import EXPRESSIONS, Family, Person
from facelab.core.simulation.scenes import scan_head
from facelab.core.study.study import Study
from facelab.core.template.detail import folds
from facelab.core.template.model import face_template
from facelab.core.workflows.annotation.detection import detect
from facelab.core.workflows.annotation.schemes import set_scheme
from facelab.core.workflows.exchange.registration import register
from facelab.core.workflows.exchange.scans import load_scan

SKIN = [f"skin_{number}" for number in range(1, 41)]


@dataclass(frozen=True)
class Case:
    """A scan's file, and its true `SKIN` points (40, 3); NaN for those that it does not show."""

    file: Path
    expression: str
    truth: np.ndarray


def skin_vertices(head: Mesh, marks: np.ndarray) -> list[int]:
    """Vertices spread over the skin that is seen from +z, away from the eyes. `marks` are the 20 landmarks."""
    mean = head.vertices
    in_front = SurfaceLocator(head).cast(np.add(mean, (0, 0, 0.7)), np.array([0, 0, 1.0])).faces < 0
    from_eyes = np.linalg.norm(mean[:, None] - marks[:4].reshape(2, 2, 3).mean(1), axis=2).min(1)
    pool = np.flatnonzero(
        in_front & (from_eyes > 17) & (np.linalg.norm(mean - marks[MANUAL.index("nose_tip")], axis=1) < 88)
    )
    chosen = [pool[0]]
    while len(chosen) < len(SKIN):
        chosen.append(pool[np.linalg.norm(mean[pool, None] - mean[chosen], axis=2).min(1).argmax()])
    return chosen


def simulated(family: Family, folder: Path, people: int, seed: int, sensor: str, **options: str) -> Iterator[Case]:
    """Three neutral scans by laser for the examples, then other people with each expression in turn."""
    vertices = skin_vertices(Mesh(family.mean, family.faces), family.mean[family.landmarks])
    for number, expression in enumerate(["neutral"] * 3 + list(EXPRESSIONS) * people):
        rng = np.random.default_rng([seed, number])
        head, (yaw, pitch) = Person(family, rng).head(expression), rng.uniform(-12, 12, 2)
        how = {"sensor": sensor, **options} if number >= 3 else {}
        scan = scan_head(head, rng, yaw=yaw, pitch=pitch, **how)
        truth = scan.pose(head.vertices[vertices])
        truth[SurfaceLocator(scan.mesh).closest(truth).distances > (4 if sensor == "depth-camera" else 1.5)] = np.nan
        write_scan(file := folder / f"{number:04d}.ply", scan.mesh)
        yield Case(file, expression, truth)


def sculpted(folder: Path, people: int, seed: int) -> Iterator[Case]:
    """The demo's faces, from which neither the template nor the detector has learned."""
    average, _, landmarks = make_face()
    vertices = skin_vertices(average, landmarks.positions(MANUAL))
    for number, expression in enumerate(["neutral"] * 3 + list(EXPRESSIONS) * people):
        mesh = make_face(1000 * seed + number, expression, sitting=1)[0]
        write_scan(file := folder / f"{number:04d}.ply", mesh)
        yield Case(file, expression, mesh.vertices[vertices])


def facefuns(folder: Path) -> Iterator[Case]:
    """Real faces and averages of them, which their authors had put into correspondence."""
    scans = {file: load_scan(file) for file in sorted(filter(is_scan, folder.iterdir()), reverse=True)}
    first = next(iter(scans.values()))
    upright = first.mesh.with_vertices(first.frame(first.mesh.vertices))
    vertices = skin_vertices(upright, first.frame(first.completed_landmarks.positions(MANUAL)))
    return (Case(file, "neutral", scan.mesh.vertices[vertices]) for file, scan in scans.items())


def from_set(folder: Path, people: int) -> Iterator[Case]:
    """The last three of the gallery as examples, then the first people's probes."""
    with (folder / "manifest.csv").open(newline="") as manifest:
        rows = list(csv.DictReader(manifest))
    gallery, probes = ([row for row in rows if row["role"] == role] for role in ("gallery", "probe"))
    for row in gallery[-3:] + probes[: people * len(EXPRESSIONS)]:
        with (folder / "truth" / f"{Path(row['file']).stem}.csv").open(newline="") as table:
            points = {each["label"]: each for each in csv.DictReader(table) if each["visible"] == "1"}
        truth = [[float(points[label][axis]) if label in points else np.nan for axis in "xyz"] for label in SKIN]
        yield Case(folder / row["file"], row["expression"], np.array(truth))


def learned_points(title: str, cases: list[Case], folder: Path, target: str = "") -> None:
    (scheme := folder / "skin.toml").write_text("".join(f'[[landmark]]\nlabel = "{label}"\n' for label in SKIN))
    with Study.open(folder / "study.h5", write=True, create=True) as study:
        facelab.import_scans(study.project, [case.file for case in cases])
        set_scheme(study, scheme)
        scans = [study.scan(case.file.name) for case in cases]
        for scan, case in zip(scans[:3], cases, strict=False):
            scan.change_points(LandmarkSet.from_positions(SKIN, case.truth, Source.MANUAL).points)
        failures = detect(study).failures
        errors, stated, folded, poor = defaultdict(list), [], 0, 0
        for scan, case in zip(scans[3:], cases[3:], strict=True):
            if points := scan.landmarks.points:
                misses = np.linalg.norm(scan.landmarks.positions(SKIN) - case.truth, axis=1)
                errors[case.expression] += list(misses[np.isfinite(misses)])
                stated += [points[label].uncertainty for label in np.array(SKIN)[np.isfinite(misses)]]
                folded += len(folds(face_template(), scan.template.pose.inverse()(scan.template.vertices))) > 0
                poor += scan.template.poor
    means = {expression: np.mean(each) for expression, each in errors.items()}
    worst = max(means, key=means.get)
    show(f"{title}: 40 skin points from three examples, mm", np.mean(np.concatenate(list(errors.values()))), target)
    show(f"  under the worst expression ({worst})", means[worst])
    show("  stated uncertainty", np.mean(stated))
    show("  scans, failed, flagged poor, with a fold", f"{len(cases) - 3}, {len(failures)}, {poor}, {folded}")


def real_scans(folder: Path) -> None:
    """From the scan's vertices in the middle of the face to the fitted template."""
    template, means = face_template(), []
    for file in sorted(filter(is_scan, folder.rglob("*.*"))):
        scan = load_scan(file)
        hits = SurfaceLocator(scan.template.mesh).closest(scan.mesh.vertices)
        near = template.regions["face"][template.faces[hits.faces]].all(1) & (hits.distances < 5)
        means.append(hits.distances[near].mean())
        show(f"  {file.name}: mean and median, mm", f"{means[-1]:.2f}, {np.median(hits.distances[near]):.2f}")
    show(f"Distance from a real scan to its template, median of {len(means)}, mm", np.median(means), "0.15")


def speed(cases: list[Case], folder: Path, compared: int) -> None:
    """All of `register` on imported scans: detection, the fit, and writing. MeshMonk is given FaceLab's template,
    laid on the scan by its 20 landmarks, and its defaults; only its registration is timed."""
    with Study.open(folder / "speed.h5", write=True, create=True) as study:
        facelab.import_scans(study.project, [case.file for case in cases], units="mm")
        first, *scans = study.scans()
        register(study, folder / "meshes", [first.id])  # loads the compiled code
        cpu, wall = time.process_time(), time.perf_counter()
        register(study, folder / "meshes", [scan.id for scan in scans])
        cpu, wall = (time.process_time() - cpu) / len(scans), (time.perf_counter() - wall) / len(scans)
        show("register, a scan: CPU and wall seconds", f"{cpu:.3f}, {wall:.3f}")
        if not compared:
            return
        import meshmonk

        meshmonk.set_log_level("error")
        template, times = face_template(), []
        for scan in scans[-compared:]:
            marks = template.places(MANUAL).on(template.mesh)
            start = fit_similarity(marks, scan.completed_landmarks.positions(MANUAL))(template.mean)
            meshes = {}
            for role, mesh in (("floating", template.mesh.with_vertices(start)), ("target", scan.mesh)):
                meshes[f"{role}_features"] = meshmonk.features_from_vertices(mesh.vertices.astype("f4"), mesh.faces)
                meshes[f"{role}_faces"] = mesh.faces
            before = time.process_time()
            meshmonk.pyramid_register(**meshes, rigid_params={})
            times.append(time.process_time() - before)
        show(f"MeshMonk, a scan: CPU seconds over {compared}", np.mean(times))
        show("  times FaceLab's", np.mean(times) / cpu, "50")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ict", type=Path)
    parser.add_argument("makehuman", type=Path)
    parser.add_argument("--people", type=int, default=20, help="for each expression")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--set", type=Path)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--meshmonk", type=int, default=3, help="scans to give MeshMonk; 0 if it is not installed")
    args = parser.parse_args()

    ict, makehuman, few = ICT.load(args.ict), MakeHuman.load(args.makehuman), max(args.people // 4, 1)
    with tempfile.TemporaryDirectory() as scratch:

        def new_folder() -> Path:
            return Path(tempfile.mkdtemp(dir=scratch))

        if args.set:
            learned_points(args.set.name, list(from_set(args.set, args.people)), new_folder(), "1.0")
        plain = list(simulated(ict, new_folder(), args.people, args.seed, "laser"))
        learned_points("ICT", plain, new_folder(), "1.0")
        for title, family, people, sensor, options, target in (
            ("MakeHuman, all ages", makehuman, args.people, "laser", {}, "1.8"),
            ("ICT, depth camera", ict, few, "depth-camera", {}, ""),
            ("ICT, behind a hand", ict, few, "laser", {"cover": "hand"}, ""),
        ):
            cases = list(simulated(family, new_folder(), people, args.seed, sensor, **options))
            learned_points(title, cases, new_folder(), target)
        learned_points("Sculpted faces", list(sculpted(new_folder(), few, args.seed)), new_folder())
        if args.real:
            learned_points("facefuns", list(facefuns(args.real / "facefuns")), new_folder())
            real_scans(args.real)
        speed(plain[:41], new_folder(), args.meshmonk)


if __name__ == "__main__":
    main()
