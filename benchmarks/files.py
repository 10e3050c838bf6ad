"""Import speed: one large scan, many scans, and files made to exhaust a reader."""

import argparse
import gzip
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.reporting import show
from facelab.core.errors import BadFileError
from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.progress import core_count
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.detection import detect
from facelab.core.workflows.exchange.scans import import_scans

MEMORY_CAP = 3 << 30
HOSTILE = {
    "billions of points.ply": lambda: b"ply\nformat ascii 1.0\nelement vertex 4000000000\nend_header\n",
    "billions of triangles.stl": lambda: bytes(80) + b"\xff\xff\xff\x00",
    "endless archive.abs.gz": lambda: gzip.compress(b"480 rows 640 columns pixels:" + b" 0" * (300 << 20), 1),
    "multiplying nodes.wrl": lambda: b"#VRML V2.0\nDEF a Group{}" + b" DEF a Group{children[USE a USE a]}" * 60,
    "one long line.obj": lambda: b"v " + b"1" * (100 << 20),
    "random bytes.xyz": lambda: np.random.default_rng(0).bytes(100 << 20),
}


def dense_face(triangles: int) -> Mesh:
    """Of at least that many triangles: a coarser face, with each of its triangles cut in sixteen."""
    mesh = make_face(1, spacing=1.5 * (len(make_face(1)[0].faces) * 16 / (1.02 * triangles)) ** 0.5)[0]
    for _ in range(2):
        count, (a, b, c) = len(mesh.vertices), mesh.faces.T.astype(np.int64)
        ends = np.sort(np.stack([[a, b], [b, c], [c, a]]), axis=1)
        edges, middle = np.unique(ends[:, 0] * count + ends[:, 1], return_inverse=True)
        ab, bc, ca = middle.reshape(3, -1) + count
        vertices = np.vstack([mesh.vertices, mesh.vertices[np.stack(np.divmod(edges, count))].mean(axis=0)])
        mesh = Mesh(vertices, np.hstack([[a, ab, ca], [ab, b, bc], [ca, bc, c], [ab, bc, ca]]).T)
    return mesh


@contextmanager
def longest_pause() -> Iterator[list[float]]:
    """How long another Python thread, such as the window's, is kept waiting."""
    longest, stop = [0.0], threading.Event()

    def beat() -> None:
        last = time.perf_counter()
        while not stop.wait(0.005):
            longest[0], last = max(longest[0], time.perf_counter() - last), time.perf_counter()

    thread = threading.Thread(target=beat)
    thread.start()
    yield longest
    stop.set()
    thread.join()


def large_scan(folder: Path, triangles: int) -> None:
    mesh = dense_face(triangles)
    Image.effect_noise((4096, 4096), 10).convert("RGB").save(folder / "skin.jpg")
    uv = (mesh.vertices[:, :2] / 300 + 0.5).astype(np.float32)[mesh.faces]
    textured = Appearance(None, uv, np.zeros(len(mesh.faces), np.int16), ((folder / "skin.jpg").read_bytes(),))
    for suffix, title in ((".ply", "binary PLY"), (".obj", "textured OBJ")):
        write_scan(small := folder / f"small{suffix}", make_face(spacing=4)[0])
        write_scan(path := folder / f"large{suffix}", mesh, textured)
        with Project.open(folder / f"{suffix[1:]}.h5", create=True) as project:
            import_scans(Study(project), [small])  # compiles what a first run would
            with longest_pause() as pause:
                import_scans(Study(project), [path])
        start = time.perf_counter()
        command = [sys.executable, "-c", "from facelab.cli import main; main()", "import", f"{path}.h5", str(path)]
        subprocess.run(command, check=True, capture_output=True)
        show(f"facelab import of {len(mesh.faces):,} triangles, {title} (s)", time.perf_counter() - start, "< 10")
        show("  longest pause of another thread (ms)", 1000 * pause[0], "< 200")


def many_scans(folder: Path, counts: list[int]) -> None:
    originals = [folder / f"face{seed}.ply" for seed in range(10)]
    for seed, path in enumerate(originals):
        write_scan(path, make_face(seed, spacing=3)[0])
    each: dict[str, list[float]] = {"import": [], "detection": []}
    for count in counts:
        (scans := folder / str(count)).mkdir()
        for number in range(count):
            os.link(originals[number % len(originals)], scans / f"s{number}_neutral.ply")
        with Project.open(folder / f"{count}.h5", create=True) as project:
            for name, job in (
                ("import", partial(import_scans, project, [scans])),
                ("detection", partial(detect, project)),
            ):
                start, cpu = time.perf_counter(), time.process_time()
                assert len(job().done) == count
                seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
                each[name].append(1000 * seconds / count)
                show(f"{name} of {count:,} scans of 8,000 vertices (ms a scan)", each[name][-1])
                show("  cores busy", cpu / seconds, str(core_count()))
        (folder / f"{count}.h5").unlink()
    for name, times in each.items():
        show(f"{name}: time a scan at {counts[-1]:,} over that at {counts[0]:,}", times[-1] / times[0], "about 1")


def refuse(path: Path) -> None:
    with suppress(ImportError, ValueError):  # only some systems can cap memory
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    start = time.perf_counter()
    try:
        read_scan(path)
    except BadFileError as error:
        assert "memory" not in str(error)
        show(f"refusing {path.name}, under a cap of 3 GB (s)", time.perf_counter() - start, "< 5")
    else:
        show(f"refusing {path.name}", "accepted")


def hostile_files(folder: Path) -> None:
    for name, make in HOSTILE.items():
        (folder / name).write_bytes(make())
        process = multiprocessing.get_context("spawn").Process(target=refuse, args=(folder / name,))
        process.start()
        process.join(60)
        process.kill()
        if process.exitcode != 0:
            show(f"refusing {name}", "failed")
        (folder / name).unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triangles", type=int, default=2_000_000)
    parser.add_argument("--scans", type=int, nargs="+", default=[500, 5000])
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        large_scan(Path(folder), arguments.triangles)
        many_scans(Path(folder), arguments.scans)
        hostile_files(Path(folder))


if __name__ == "__main__":
    main()
