"""Values over the template's vertices: their areas, smoothing them, and carrying them into gaps."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from facelab.core.geometry.deviation import contour, vertex_areas
from facelab.core.geometry.mesh import Mesh
from facelab.core.template.model import face_template

FACE = "face"


@cache
def built_in_regions() -> dict[str, np.ndarray]:
    """(n,) masks by name. `FACE` is all of the others: the template without its margin, where hair and neck lie."""
    template = face_template()
    x, y, z = template.mean.T
    hairy = (y > 80) | (z < np.interp(y, [0, 25], [-90, -70]))  # where many people have hair: the crown and temples
    face, left = ~template.regions["margin"] & ~hairy, x > 0
    parts = {name: template.regions[name] & face for name in ("forehead", "eyes", "nose", "cheeks", "lips", "chin")}
    return {FACE: face, **parts, "right cheek": parts["cheeks"] & ~left, "left cheek": parts["cheeks"] & left}


@cache
def template_areas() -> np.ndarray:
    """(n,) mm² of the average face that each vertex stands for."""
    return vertex_areas(face_template().mesh)


def smoothed(values: np.ndarray, width: float, least: float = 0.5) -> np.ndarray:
    """(n,) values under a Gaussian of `width` mm that leaves out NaN. NaN where under `least` of it has values."""
    kernel, known = _kernel(width), np.isfinite(values)
    shares = kernel @ known
    return kernel @ np.where(known, values, 0) / np.where(shares > least, shares, np.nan)


def widened(mask: np.ndarray, width: float) -> np.ndarray:
    """(n,) the mask with all that `smoothed` at that `width` would spread it to: 2.5 widths."""
    return _kernel(width) @ mask > 0


def patches_of(mask: np.ndarray) -> np.ndarray:
    """(n,) a number for each connected patch of the (n,) mask. Each vertex outside it has a number to itself."""
    edges = face_template().edges
    starts, ends = edges[mask[edges].all(1)].T
    links = sparse.coo_array((np.ones(len(starts), bool), (starts, ends)), (len(mask),) * 2)
    return connected_components(links, directed=False)[1]


def outline_of(fitted: Mesh, mask: np.ndarray) -> list[np.ndarray]:
    """The (2, 3) segments of a smooth line round an (n,) mask, on a mesh with the template's triangles."""
    return list(contour(fitted, 0.4 * mask + 0.6 * (face_template().averaging @ mask) - 0.399))


@cache
def _kernel(width: float) -> sparse.csr_array:
    tree = KDTree(face_template().parted)
    near = tree.sparse_distance_matrix(tree, 2.5 * width, output_type="ndarray")
    taps = np.exp(-0.5 * (near["v"] / width) ** 2) * template_areas()[near["j"]]
    return sparse.csr_array((taps / np.bincount(near["i"], taps)[near["i"]], (near["i"], near["j"])))


def extension(known: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from (k, 3) values at the `known` (k,) vertices to (n, 3) at all, as smooth as can be."""
    averaging = face_template().averaging
    others = np.setdiff1d(np.arange(averaging.shape[0]), known)
    rows = averaging[others]
    solver, inflow = splu(sparse.csc_array(sparse.eye_array(len(others)) - rows[:, others])), rows[:, known]

    def extend(values: np.ndarray) -> np.ndarray:
        whole = np.empty((averaging.shape[0], 3))
        whole[known], whole[others] = values, solver.solve(inflow @ values)
        return whole

    return extend
