"""Import speed: the readers against trimesh, one large scan, many scans, and files made to exhaust a reader."""

import argparse
import gzip
import io
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import timeit
from collections.abc import Callable, Iterator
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
    "billions of pixels.npy": lambda: (
        b"\x93NUMPY\1\0\x40\0" + b"{'descr':'<u2','fortran_order':False,'shape':(99999,99999)}".ljust(64)
    ),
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


def cpu_ms(job: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(job, timer=time.process_time, number=1, repeat=4))


def readers(folder: Path) -> None:
    """FaceLab checks and welds what it reads. trimesh is spared that, and opens a texture without decoding it."""
    start = time.process_time()
    import trimesh

    show("importing trimesh, once for each command (CPU ms)", 1000 * (time.process_time() - start))
    mesh, appearance, _ = make_face(1, spacing=1.5)
    Image.effect_noise((512, 512), 10).convert("RGB").resize((2048, 2048)).save(picture := io.BytesIO(), "JPEG")
    skin = trimesh.visual.TextureVisuals(mesh.vertices[:, :2] / 300 + 0.5, image=Image.open(picture))
    plain = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=appearance.vertex_colours, process=False)
    textured = trimesh.Trimesh(mesh.vertices, mesh.faces, visual=skin, process=False)
    files = {
        "binary.ply": (plain, {}),
        "text.ply": (plain, {"encoding": "ascii"}),
        "binary.stl": (plain, {}),
        "text.stl": (plain, {"file_type": "stl_ascii"}),
        "plain.off": (plain, {}),
        "plain.obj": (plain, {}),
        "textured.obj": (textured, {}),
        "plain.glb": (plain, {}),
        "textured.glb": (textured, {}),
    }
    for name, (source, options) in files.items():
        source.export(path := folder / name, **options)
        ours, theirs = cpu_ms(partial(read_scan, path)), cpu_ms(partial(trimesh.load_mesh, path, process=False))
        show(
            f"{name}, {len(mesh.faces):,} triangles: {ours:.1f} against {theirs:.1f} CPU ms (times)", theirs / ours, "2"
        )

    # A morph target that doubles every position, and a texture transform that halves u.
    document = json.loads(trimesh.exchange.gltf.export_gltf(textured, embed_buffers=True)["model.gltf"])
    (primitive,), texture = document["meshes"][0]["primitives"], document["materials"][0]["pbrMetallicRoughness"]
    primitive["targets"], document["meshes"][0]["weights"] = [{"POSITION": primitive["attributes"]["POSITION"]}], [1]
    texture["baseColorTexture"]["extensions"] = {"KHR_texture_transform": {"scale": [0.5, 1]}}
    (path := folder / "morphed.gltf").write_text(json.dumps(document))
    scan, loaded = read_scan(path), trimesh.load_mesh(path, process=False)
    results = {
        "FaceLab": (scan.mesh.vertices, scan.appearance.corner_uv),
        "trimesh": (loaded.vertices, loaded.visual.uv),
    }
    for name, (vertices, uv) in results.items():
        show(f"{name}: size with a morph target, over that without", np.ptp(vertices) / np.ptp(mesh.vertices), "2")
        show(
            f"{name}: u with a texture transform, over that without", np.ptp(uv[..., 0]) / np.ptp(skin.uv[:, 0]), "0.5"
        )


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
    parser.add_argument("--only", choices=["readers", "large", "many", "hostile"])
    arguments = parser.parse_args()
    parts: dict[str, Callable[[Path], None]] = {
        "readers": readers,
        "large": partial(large_scan, triangles=arguments.triangles),
        "many": partial(many_scans, counts=arguments.scans),
        "hostile": hostile_files,
    }
    for name in [arguments.only] if arguments.only else parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
