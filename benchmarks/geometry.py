"""FaceLab's own closest-point searches, voxel binning and fit of a turn beside the libraries that could replace them.

python -m benchmarks.geometry
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyvista as pv
from scipy.spatial.transform import Rotation

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearby import closest_within
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.thinning import cubes
from facelab.core.geometry.transform import fit_similarity
from facelab.core.simulation.face import make_face


def seconds(work: Callable[[], object]) -> float:
    """The least CPU time of three runs, so that neither compiling nor threads count."""
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def ours(mesh: Mesh, points: np.ndarray) -> object:
    return SurfaceLocator(mesh).closest(points)


def vtks(mesh: Mesh, points: np.ndarray) -> object:
    return pv.PolyData.from_regular_faces(mesh.vertices, mesh.faces).find_closest_cell(
        points, return_closest_point=True
    )


def sorting(points: np.ndarray) -> object:
    return np.unique(np.floor(points).astype(np.int64) @ [1, 2**21, 2**42], return_inverse=True)


def main() -> None:
    rng = np.random.default_rng(0)
    for spacing in (1.5, 0.5):
        mesh = make_face(spacing=spacing)[0]
        for count in (20, 20_000):
            points = rng.choice(mesh.vertices, count) + rng.normal(0, 1, (count, 3))
            own, other = (seconds(partial(search, mesh, points)) for search in (ours, vtks))
            print(f"{count:,} points on {len(mesh.faces):,} triangles: {own:.4f} s; VTK {other / own:.1f} times that")
        own = seconds(partial(closest_within, mesh.vertices, mesh.faces, points[:20], 8.0))
        other = seconds(partial(vtks, mesh, points[:20]))
        print(f"20 points near it, with no tree: {own:.4f} s; VTK {other / own:.1f} times that")
        own, other = seconds(partial(cubes, mesh.vertices, 1.0)), seconds(partial(sorting, mesh.vertices))
        print(f"{len(mesh.vertices):,} points into voxels: {own:.4f} s; numpy {other / own:.1f} times that")
    pair = rng.normal(size=(2, 20, 3))
    own, other = (
        seconds(lambda fit=fit: [fit(*pair) for _ in range(1000)]) for fit in (fit_similarity, Rotation.align_vectors)
    )
    print(f"1,000 fits of 20 points: {own:.4f} s; SciPy, for the turn alone, {other / own:.1f} times that")


if __name__ == "__main__":
    main()
