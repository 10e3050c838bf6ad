"""Geodesics and expression synthesis against their targets: python -m benchmarks.expressions FRONTAL ICT_MODEL

FRONTAL is a folder written by `make_scans.py --protocol frontal`.
"""

import argparse
import csv
import timeit
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pygeodesic.geodesic import PyGeodesicAlgorithmExact
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks import make_scans
from benchmarks.reporting import show
from facelab.core.expression.blend import Blend, Mixer
from facelab.core.expression.group import ControlGroup
from facelab.core.expression.library import built_in_library
from facelab.core.expression.synthesis import Synthesizer
from facelab.core.formats.scans import read_scan
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform, fit_rigid
from facelab.core.landmarks.derived import complete
from facelab.core.landmarks.labels import FIDUCIALS, MANUAL, STABLE
from facelab.core.landmarks.resampling import ROUTES, resample
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import Role, ScanInfo
from facelab.core.project.store import Project
from facelab.core.simulation.families import ICT
from facelab.core.simulation.heads import Person
from facelab.core.simulation.scanner import Scanner, face_scan, with_defects
from facelab.core.simulation.shapes import sheet
from facelab.core.study.study import Study
from facelab.core.workflows.expression.controls import control_group
from facelab.gui.view.display import prepare_scan

Scan = tuple[Mesh, LandmarkSet]


def load(folder: Path, row: dict[str, str]) -> Scan:
    with (folder / "truth" / Path(row["file"]).with_suffix(".csv").name).open() as file:
        points = {
            each["label"]: Landmark.at((each[axis] for axis in "xyz"), Source.IMPORTED) for each in csv.DictReader(file)
        }
    return read_scan(folder / row["file"]).mesh, LandmarkSet(points)


def learn(folder: Path, rows: list[dict[str, str]]) -> ControlGroup:
    with TemporaryDirectory() as scratch, Project.open(Path(scratch, "controls.h5"), create=True) as project:
        for row in (row for row in rows if row["role"] == "control"):
            mesh, landmarks = load(folder, row)
            info = project.add_scan(ScanInfo(row["file"], row["subject"], row["expression"], Role.CONTROL), mesh)
            project.save_landmarks(info.id, landmarks)
        return control_group(Study(project))


def distance_after_fit(points: np.ndarray, surface: Mesh, start: Transform) -> float:
    """The mean point-to-plane distance to a surface after rigid ICP. It shares no code with the product's fits."""
    tree, points = KDTree(surface.vertices), start(points)
    for _ in range(12):
        nearest = tree.query(points)[1]
        normals = surface.vertex_normals[nearest]
        gaps = ((surface.vertices[nearest] - points) * normals).sum(1)
        centre = points.mean(0)
        slopes = np.column_stack([np.cross(points - centre, normals), normals])
        step = np.linalg.lstsq(slopes, gaps)[0]
        points = Rotation.from_rotvec(step[:3]).apply(points - centre) + centre + step[3:]
    return float(np.abs(gaps).mean())


def closeness(folder: Path, people: int) -> None:
    with (folder / "manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    groups = {"control group": learn(folder, rows), "built-in library": built_in_library()}
    expressions = make_scans.CONTROL_EXPRESSIONS[1:]
    probes = {(row["subject"], row["expression"]): row for row in rows if row["role"] == "probe"}
    distances = []
    for row in [row for row in rows if row["role"] == "gallery"][:people]:
        mesh, landmarks = load(folder, row)
        synthesizer = Synthesizer(mesh, Appearance(), complete(GeodesicSurface(mesh), landmarks))
        for expression in expressions:
            real, marks = load(folder, probes[row["subject"], expression])
            points = real.vertices[np.linalg.norm(real.vertices - marks.positions(["nose_tip"]), axis=1) < 80][::5]
            start = fit_rigid(marks.positions(STABLE), landmarks.positions(STABLE))
            motions = [synthesizer.target.transfer(group.of(expression)).mean(0) for group in groups.values()]
            surfaces = [mesh, *(synthesizer.synthesize(motion).mesh for motion in motions)]
            distances.append([distance_after_fit(points, surface, start) for surface in surfaces])
    table = np.reshape(distances, (-1, len(expressions), 3)).mean(0)
    for expression, (neutral, own, library) in zip(expressions, table, strict=True):
        print(
            f"  {expression:<10} neutral {neutral:.2f} mm, synthesized {own:.2f} mm, from the library {library:.2f} mm"
        )
    for name, closer in zip(groups, 1 - table.mean(0)[1:] / table.mean(0)[0], strict=True):
        show(f"Closer to the real expression than neutral is, {name}", f"{closer:.1%}", "at least 35%")


def scanned(model: ICT, seed: int, spacing: float, noise: float) -> Scan:
    """A range scan of the face alone with spikes but no gap, which is all that the exact solver takes."""
    rng = np.random.default_rng([101, seed])
    vertices = Person(model, rng).pose("neutral")
    marks = vertices[model.landmarks]
    origin = marks[MANUAL.index("nose_tip"), :2] - [52, 62]
    shape = int(125 / spacing), int(104 / spacing)
    depth = rasterize(vertices, model.faces, tuple(origin), spacing, shape)[0]
    depth = with_defects(np.fmax(depth, 40), Scanner(spacing, noise, holes=0), rng)
    y, x = np.indices(shape) * spacing + origin[::-1, None, None]
    mesh = sheet(np.dstack([x, y, depth]))
    on_vertices = mesh.vertices[KDTree(mesh.vertices).query(marks)[1]]
    return mesh, LandmarkSet.from_positions(MANUAL, on_vertices, Source.IMPORTED)


def accuracy(model: ICT, scans: int) -> None:
    errors = []
    for seed in range(scans):
        mesh, landmarks = scanned(model, seed, 1.25, 0.2)
        surface, exact = GeodesicSurface(mesh), PyGeodesicAlgorithmExact(mesh.vertices, mesh.faces)
        for route in ROUTES[0]:
            ends = landmarks.positions([route.start, route.end])
            length = exact.geodesicDistance(*KDTree(mesh.vertices).query(ends)[1])[0]
            errors.append([abs(surface.path(*ends, quick).length / length - 1) for quick in (True, False)])
    quick, full = np.max(errors, 0)
    show(f"Worst error of {len(errors)} geodesics against pygeodesic", f"{full:.3%}", "at most 0.5%")
    show("The same during a drag", f"{quick:.3%}")


def milliseconds(work: Callable[[], object], repeats: int = 9) -> float:
    """The median, after one call that is not counted."""
    return 1e3 * float(np.median(timeit.repeat(work, number=1, repeat=repeats + 1)[1:]))


def speed(model: ICT, triangles: int) -> None:
    rng = np.random.default_rng(101)
    vertices = Person(model, rng).pose("neutral")
    scanner = Scanner(spacing=1.25 * np.sqrt(35_000 / triangles), noise=0.05)
    mesh = face_scan(Mesh(vertices, model.faces), scanner, rng)
    marks = vertices[model.landmarks]
    landmarks = LandmarkSet.from_positions(MANUAL, marks, Source.IMPORTED)
    surface, library = GeodesicSurface(mesh), built_in_library()
    completed = complete(surface, landmarks)
    synthesizer = Synthesizer(mesh, Appearance(), completed)
    mixer = Mixer(library, synthesizer.target)

    def moved(label: str = "mouth_left") -> LandmarkSet:
        point = surface.settle(landmarks.positions([label]) + rng.normal(0, 1, 3))[0][0]
        return landmarks.updated({label: Landmark.at(point)})

    def slide() -> None:
        motion = mixer.motion(Blend("happy", weights=rng.random(10).tolist(), modes=[1.0]))
        synthesizer.vertices(motion)
        synthesizer.cavity(motion)

    def wear(completed: LandmarkSet) -> None:
        """All that the window does before it draws."""
        fresh = Synthesizer(mesh, Appearance(), completed)
        prepare_scan(fresh.mesh.with_vertices(fresh.vertices(Mixer(library, fresh.target).motion(Blend("happy")))))

    drag = max(milliseconds(lambda label=label: resample(surface, moved(label), True), 3) for label in FIDUCIALS)
    figures = [
        ("Geodesics during a drag, for the slowest fiducial", drag, 50),
        ("Geodesics on release", milliseconds(lambda: resample(surface, moved())), None),
    ]
    if triangles < 1_000_000:
        figures += [
            ("Slider step", milliseconds(slide, 30), 10),
            ("Moved landmark", milliseconds(lambda: wear(complete(surface, moved()))), 150),
            ("New target, its geodesic points kept in the project", milliseconds(lambda: wear(completed)), 150),
            ("New target, nothing kept", milliseconds(lambda: wear(complete(GeodesicSurface(mesh), landmarks))), 150),
        ]
    print(f"On {len(mesh.faces):,} triangles:")
    for name, value, target in figures:
        show(f"  {name}", f"{value:.1f} ms", f"at most {target} ms" if target else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frontal", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--people", type=int, default=30)
    parser.add_argument("--only", choices=["closeness", "accuracy", "speed"])
    args = parser.parse_args()
    model = ICT.load(args.model)
    if args.only in (None, "closeness"):
        closeness(args.frontal, args.people)
    if args.only in (None, "accuracy"):
        accuracy(model, 3)
    if args.only in (None, "speed"):
        for triangles in (200_000, 2_000_000):
            speed(model, triangles)


if __name__ == "__main__":
    main()
