"""Geodesics and expressions against their targets: python -m benchmarks.expressions FRONTAL ICT_MODEL --real FOLDER

FRONTAL is a folder written by `make_scans.py --protocol frontal`; FOLDER holds real scans.
"""

import argparse
import csv
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import facelab
from benchmarks import make_scans
from benchmarks.reporting import show
from facelab.core.expression.blend import Blend
from facelab.core.expression.folds import strain
from facelab.core.expression.library import built_in_library
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform, fit_rigid
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import FIDUCIALS, MANUAL, STABLE
from facelab.core.landmarks.resampling import ROUTES, resample
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import NEUTRAL, Role, ScanInfo
from facelab.core.simulation.families import ICT, MakeHuman
from facelab.core.simulation.heads import Person
from facelab.core.simulation.scanner import Scanner, face_scan, with_defects
from facelab.core.simulation.scenes import scan_head
from facelab.core.simulation.shapes import sheet
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.expression.comparison import fit_to_real, real_scan
from facelab.core.workflows.expression.controls import control_group, load_controls
from facelab.core.workflows.expression.details import motion_details
from facelab.core.workflows.expression.model import DeformableModel, drawable, prepare_synthesis
from facelab.core.workflows.expression.synthesis import deformable_model, neutralise
from facelab.gui.view.display import prepare_scan

_CONTROLS = 10


@contextmanager
def scratch_study() -> Iterator[Study]:
    with TemporaryDirectory() as scratch, Study.open(Path(scratch, "study.h5"), write=True, create=True) as study:
        yield study


def import_rows(study: Study, folder: Path, wanted: Callable[[dict[str, str]], bool], *, truth: bool = True) -> None:
    """Imports some of a simulated set, each scan with its true landmarks or with none."""
    manifest = study.project.path.with_name("manifest.csv")
    with (folder / "manifest.csv").open() as source, manifest.open("w") as target:
        writer = csv.DictWriter(target, ["file", "subject", "expression", "role", "landmarks"])
        writer.writeheader()
        for row in filter(wanted, csv.DictReader(source)):
            file = (folder / row["file"]).resolve()
            points = file.parent.with_name("truth") / f"{file.stem}.csv"
            writer.writerow(row | {"file": file, "landmarks": points if truth else ""})
    facelab.import_scans(study.project, manifest)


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


def distance_to(real: Scan, surface: Mesh, landmarks: LandmarkSet) -> float:
    """From a real scan, within 80 mm of its nose tip, to a surface that has these landmarks."""
    marks, vertices = real.completed_landmarks, real.mesh.vertices
    points = vertices[np.linalg.norm(vertices - marks.positions(["nose_tip"]), axis=1) < 80]
    points = points[:: 1 + len(points) // 1500]
    return distance_after_fit(points, surface, fit_rigid(marks.positions(STABLE), landmarks.positions(STABLE)))


def closeness(folder: Path, people: int, truth: bool) -> None:
    expressions, subjects = make_scans.CONTROL_EXPRESSIONS[1:], [f"g{number:05}" for number in range(people)]

    def wanted(row: dict[str, str]) -> bool:
        used = row["role"] == "gallery" or row["expression"] in expressions
        return row["role"] == "control" or (row["subject"] in subjects and used)

    distances: dict[str, list[float]] = {}
    with scratch_study() as study:
        import_rows(study, folder, wanted, truth=truth)
        own = control_group(study)
        for info in [each for each in study.project.scans if each.subject in subjects and each.expression == NEUTRAL]:
            scan = study.scan(info.id)
            models = {
                "the control group": deformable_model(study, info.id, own),
                "its splines alone": deformable_model(study, info.id, own, detail=False),
                "the built-in library": deformable_model(study, info.id, built_in_library()),
            }
            for expression in expressions:
                real, model = study.scan(real_scan(study, info.id, expression).id), models["the control group"]
                surfaces = {name: each.synthesize(Blend(expression)).mesh for name, each in models.items()}
                surfaces["Fit"] = model.synthesize(fit_to_real(study, info.id, model, expression)[1].blend).mesh
                for name, surface in {NEUTRAL: scan.mesh, **surfaces}.items():
                    distances.setdefault(name, []).append(distance_to(real, surface, scan.completed_landmarks))
                for name, surface in (("expressive", real.mesh), ("neutralised", neutralise(study, real.id, own).mesh)):
                    distances.setdefault(name, []).append(distance_to(scan, surface, real.completed_landmarks))
    means = {name: np.mean(values) for name, values in distances.items()}
    for name in surfaces:
        closer, target = 1 - means[name] / means[NEUTRAL], "at least 60%" if name == "Fit" else "at least 44%"
        show(f"Closer to the real expression than neutral is, with {name}", f"{closer:.1%}", target)
    show("Closer to the real neutral scan once neutralised", f"{1 - means['neutralised'] / means['expressive']:.1%}")


def unseen_heads(makehuman: Path, people: int, seed: int) -> None:
    """Smiles of another family than the library's, through a coarse scanner, with detected landmarks."""
    family, distances = MakeHuman.load(makehuman), {}
    with scratch_study() as study:
        for number in range(_CONTROLS + people):
            rng = np.random.default_rng([seed, number])
            person, role = (
                Person(family, rng, age=rng.uniform(20, 60)),
                Role.CONTROL if number < _CONTROLS else Role.GALLERY,
            )
            for expression in (NEUTRAL, "smile"):
                mesh = scan_head(person.head(expression), rng, "stereo", yaw=rng.normal(0, 5), dressed=False).mesh
                study.project.add_scan(ScanInfo(f"{number} {expression}", str(number), expression, role), mesh)
        own = load_controls(study, skip_unusable=True).group
        for number in range(_CONTROLS, _CONTROLS + people):
            scan, real = study.scan(f"{number} {NEUTRAL}"), study.scan(f"{number} smile")
            surfaces = {NEUTRAL: scan.mesh}
            for (name, group), detail in product(
                (("ten controls", own), ("library", built_in_library())), (False, True)
            ):
                model = deformable_model(study, scan.id, group, "smile", detail=detail)
                surfaces[name + ", splines alone" * (not detail)] = model.synthesize(Blend("smile")).mesh
            for name, surface in surfaces.items():
                distances.setdefault(name, []).append(distance_to(real, surface, scan.completed_landmarks))
    for name in list(distances)[1:]:
        show(
            f"MakeHuman's smiles on stereo scans, closer by: {name}",
            f"{1 - np.mean(distances[name]) / np.mean(distances[NEUTRAL]):.1%}",
        )


def folds(folder: Path) -> None:
    library, counts = built_in_library(), {1.0: 0, 2.0: 0}
    with scratch_study() as study:
        facelab.import_scans(study.project, folder)
        for info in study.project.scans:
            model = deformable_model(study, info.id, library)
            for blend in (Blend(name, intensity) for name in library.expressions for intensity in counts):
                result, mesh = model.synthesize(blend), study.scan(info.id).mesh
                count = len(strain(model.mesh if result.interior else mesh, result.mesh.vertices)[1])
                counts[blend.intensity] += count
                if count:
                    print(f"  {info.name}, {blend.expression} at {blend.intensity:g}: {count}")
        for intensity, count in counts.items():
            show(f"Folded triangles on {len(study.project.scans)} real scans at intensity {intensity:g}", str(count))


def export(folder: Path, scans: int) -> None:
    numbers = iter(range(10**6))
    with scratch_study() as study:
        import_rows(study, folder, lambda row: next(numbers) < scans)
        wall, cpu = time.perf_counter(), time.process_time()
        facelab.export(
            study.project,
            study.project.path.with_name("points.csv"),
            groups=["scheme", "geodesic", "boundary", "split"],
        )
        figure = f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of CPU)"
        show(f"First export of the 105 points of {len(study.project.scans)} scans", figure, "5 s for 500")


def scanned(model: ICT, seed: int, spacing: float, noise: float) -> tuple[Mesh, LandmarkSet]:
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
    from pygeodesic.geodesic import PyGeodesicAlgorithmExact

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


def milliseconds(
    work: Callable[[], object], before: Callable[[], object] = lambda: None, repeats: int = 7
) -> np.ndarray:
    """The median time on the clock and of CPU, after one call that is not counted. `before` is not timed."""
    times = []
    for _ in range(repeats + 1):
        before()
        started = np.array([time.perf_counter(), time.process_time()])
        work()
        times.append(np.array([time.perf_counter(), time.process_time()]) - started)
    return 1e3 * np.median(times[1:], 0)


def speed(model: ICT, triangles: int) -> None:
    rng = np.random.default_rng(101)
    vertices = Person(model, rng).pose("neutral")
    scanner = Scanner(spacing=1.25 * np.sqrt(35_000 / triangles), noise=0.05)
    mesh = face_scan(Mesh(vertices, model.faces), scanner, rng)
    marks = vertices[model.landmarks]
    landmarks = LandmarkSet.from_positions(MANUAL, marks, Source.IMPORTED)
    library = built_in_library()
    with scratch_study() as study:
        info = ScanInfo("scan", found_frame=tuple(face_frame(landmarks).matrix[:3].ravel()))
        scan = study.scan(study.project.add_scan(info, mesh).id)
        study.project.save_landmarks(scan.id, landmarks)

        details = motion_details(study, library.motions)

        def moved(label: str = "mouth_left") -> dict[str, Landmark]:
            return {label: Landmark.at(scan.geodesics.settle(landmarks.positions([label]) + rng.normal(0, 1, 3))[0][0])}

        def move() -> None:
            scan.change_points(moved())

        def show_target(fit: object, quick: bool = True) -> DeformableModel:
            """All that the window does before it draws."""
            synthesizer = prepare_synthesis(scan, fit, thinned=True, quick=quick)
            prepare_scan(*drawable(synthesizer))
            shown = DeformableModel(synthesizer, library, details.get)
            shown.frame(shown.movement(Blend("happy")))
            return shown

        def finish() -> None:
            show_target(scan.template, quick=False)

        def forget() -> None:
            study.cache.forget()
            scan.mesh, scan.locator  # noqa: B018 - the window has read it for Annotate or the browser

        def slide() -> None:
            shown.frame(shown.movement(Blend("happy", weights=rng.random(10).tolist(), modes=[1.0])))

        def drag(label: str) -> np.ndarray:
            return milliseconds(lambda: resample(scan.geodesics, landmarks.updated(moved(label)), True), repeats=3)

        shown, fit = show_target(scan.template), scan.template
        figures = [
            ("Geodesics during a drag, for the slowest fiducial", np.max([*map(drag, FIDUCIALS)], 0), 50),
            ("Slider step", milliseconds(slide, repeats=30), 5),
            ("Moved landmark", milliseconds(lambda: show_target(fit), move), 50),
            ("  then, behind it, exact points and a new template", milliseconds(finish, move, 3), 0),
            ("New target", milliseconds(lambda: show_target(None), forget), 100),
            ("  then, the first time", milliseconds(finish, lambda: (move(), forget(), scan.geodesics), 3), 0),
        ]
    print(f"On {len(mesh.faces):,} triangles:")
    for name, (wall, cpu), target in figures:
        show(f"  {name}", f"{wall:.1f} ms ({cpu:.1f} of CPU)", f"at most {target} ms" if target else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frontal", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--people", type=int, default=30)
    parser.add_argument("--only", choices=["closeness", "unseen", "folds", "accuracy", "speed", "export"])
    parser.add_argument("--real", type=Path)
    parser.add_argument("--makehuman", type=Path, help="the folder anny/data of the anny wheel")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--detected", action="store_true", help="measure closeness with detected landmarks")
    parser.add_argument("--scans", type=int, default=500, help="how many to export")
    args = parser.parse_args()
    model = ICT.load(args.model)
    if args.only in (None, "closeness"):
        closeness(args.frontal, args.people, not args.detected)
    if args.only in (None, "unseen") and args.makehuman:
        unseen_heads(args.makehuman, args.people, args.seed)
    if args.only in (None, "folds") and args.real:
        folds(args.real)
    if args.only in (None, "export"):
        export(args.frontal, args.scans)
    if args.only in (None, "accuracy"):
        accuracy(model, 3)
    if args.only in (None, "speed"):
        speed(model, 200_000)


if __name__ == "__main__":
    main()
