"""FaceLab's own triangulation, laid on the left half of ICT's mean face and mirrored.

Vertices are spread by Lloyd's method, closer where the face has more detail, and joined where their Voronoi cells
meet. Each is a fixed mixture of the head's vertices, so any shape or movement of that head carries over.
"""

from dataclasses import dataclass, replace

import numpy as np
from matplotlib.path import Path as Polygon
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.sparse.csgraph import connected_components, depth_first_order, dijkstra
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay, cKDTree

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.landmarks.labels import mirrored
from facelab.core.template.topology import adjacency, adjacent_faces, border_edges, edges_of, face_normals

MIRROR = np.array([-1, 1, 1])
_SKIN = 11248  # ICT's vertices from here on are the insides of the mouth and orbits, teeth and eyeballs
_LID_RINGS, _LIP_RINGS = 2, 7  # rings of ICT's quads that lie behind the lids' and the lips' visible edges
# The template's edge as seen from the side, (z, y): hairline, temple, tragus, behind the jaw, under the chin.
_OUTLINE = [
    (-25, 96), (-58, 88), (-88, 64), (-106, 37), (-114, 19), (-120, 9), (-116, 0), (-109, -15), (-108, -36),
    (-107, -56), (-93, -78), (-66, -99),
]  # fmt: skip
# Centre, radii and spacing in mm of the eye, nose and mouth. Elsewhere the spacing grows to the widest.
_DETAILED = [((32, 31, -38), (22, 13, 25), 2.0), ((5, -5, -12), (20, 16, 22), 1.9), ((0, -38, -20), (32, 15, 25), 1.9)]
_WIDEST = 4.3
_NOSTRIL, _NOSTRIL_REACH, _OPEN_SKY = (9, 0, -20), 22.0, 0.14
_EYE_BULGE = 0.1  # of the gap between the lids
_EYE_POINTS = 15  # along each lid
_SHARPEST = 0.6  # cosine between neighbouring triangles; a sharper crease would fold too easily


@dataclass(frozen=True)
class Triangulation:
    """`mixture` (n, head's vertices) gives the vertices from a head's. `lids` (k, 3) int holds, for each vertex on an
    eyeball, itself and the lids' vertices above and below it; `bulge` (k,) is how far it stands out, by their gap."""

    mixture: sparse.csr_array
    faces: np.ndarray
    mirror: np.ndarray
    landmarks: dict[str, int]
    lids: np.ndarray
    bulge: np.ndarray

    def sample(self, shapes: np.ndarray) -> np.ndarray:
        """(..., n, 3) from a head's vertices or movements (..., m, 3)."""
        return self.with_eyeballs(mixed(self.mixture, shapes))

    def with_eyeballs(self, shapes: np.ndarray) -> np.ndarray:
        """Rounds the flat surface between the lids. It flattens again as they close, and so never folds."""
        inner, upper, lower = self.lids.T
        shapes[..., inner, 2] += self.bulge * (shapes[..., upper, 1] - shapes[..., lower, 1])
        return shapes


def mixed(mixture: sparse.csr_array, shapes: np.ndarray) -> np.ndarray:
    """A sparse (n, m) mixture of the vertices of (..., m, 3) shapes."""
    columns = np.moveaxis(np.asarray(shapes, float), -2, 0)
    return np.moveaxis((mixture @ columns.reshape(len(columns), -1)).reshape(-1, *columns.shape[1:]), 0, -2)


def triangulate(head: Mesh, landmarks: dict[str, np.ndarray]) -> Triangulation:
    """`head` is ICT's mean in the face frame. `landmarks`, of its midline and left side, become vertices."""
    mixture, faces = _left_half(head)
    points = mixture @ head.vertices
    fixed = cKDTree(points).query(list(landmarks.values()))[1]
    graph = _scaled_graph(points, faces)
    outer, eye = sorted(_loops(faces), key=len, reverse=True)
    on_midline = np.abs(points[outer, 0]) < 1e-3
    corners = outer[on_midline & ~(np.roll(on_midline, 1) & np.roll(on_midline, -1))]
    slit = outer[(np.abs(points[outer, 1] + 38) < 5) & (points[outer, 2] > -40)]
    stops = [*corners, slit[points[slit, 0].argmax()], *fixed]
    outer_seeds = np.concatenate([_spaced(arc, graph) for arc in _arcs(outer, stops)])
    eye_corners = [eye[points[eye, 0].argmin()], fixed[list(landmarks).index("eye_outer_left")]]
    lids = sorted(
        (_spaced(arc, graph, _EYE_POINTS) for arc in _arcs(eye, eye_corners)), key=lambda s: points[s, 1].sum()
    )
    pinned = np.unique(np.r_[outer_seeds, *lids, fixed])
    seeds = _spread(points, graph, pinned)
    faces = _dual(faces, graph, seeds, np.r_[outer, eye])
    number = {seed: index for index, seed in enumerate(seeds)}
    lower, upper = (np.array([number[seed] for seed in lid]) for lid in lids)
    mixture, faces, columns, bulge = _close_eye(mixture[seeds], faces, points[seeds], upper, lower)
    named = {label: number[vertex] for label, vertex in zip(landmarks, fixed, strict=True)}
    return _softened(head, _mirrored(head, Triangulation(mixture, faces, np.empty(0), named, columns, bulge)))


def _left_half(head: Mesh) -> tuple[sparse.csr_array, np.ndarray]:
    """The visible skin of the left half, finely divided: its vertices as mixtures of the head's, and its faces."""
    points, faces = head.vertices, head.faces[head.faces.max(1) < _SKIN]
    for ring in range(_LIP_RINGS):
        rim = np.unique(border_edges(faces))
        faces = faces[~np.isin(faces, rim if ring < _LID_RINGS else rim[points[rim, 1] < 0]).any(1)]
    mixture = _shallow_nostrils(head, faces)
    faces = faces[(points[faces, 0].min(1) > -1e-3) & (points[faces, 2].max(1) > -125)]
    for _ in range(3):
        mixture, faces = _subdivided(mixture, faces)
    points = mixture @ points
    outline = CubicSpline(range(len(_OUTLINE)), _OUTLINE)(np.linspace(0, len(_OUTLINE) - 1, 200))
    inside = Polygon([*outline, (20, -110), (20, 96)]).contains_points(points[:, [2, 1]])
    faces = faces[inside[faces].all(1)]
    pieces = connected_components(adjacency(faces, len(points)))[1]
    used, faces = np.unique(faces[pieces[faces[:, 0]] == np.bincount(pieces).argmax()], return_inverse=True)
    return mixture[used], faces.reshape(-1, 3)


def _shallow_nostrils(head: Mesh, faces: np.ndarray) -> sparse.csr_array:
    """The mixture that stretches a membrane across what no scanner sees of each nostril, and moves nothing else."""
    points, count = head.vertices, len(head.vertices)
    near = np.flatnonzero(np.linalg.norm(points[:_SKIN] - _NOSTRIL, axis=1) < _NOSTRIL_REACH)
    rays = np.random.default_rng(0).normal(size=(400, 3))
    starts = (points + 0.05 * head.vertex_normals)[near].repeat(len(rays), 0)
    sky = (SurfaceLocator(head).cast(starts, np.tile(rays, (len(near), 1))).faces < 0).reshape(len(near), -1).mean(1)
    hidden = np.isin(np.arange(count), near[(sky < _OPEN_SKY) & (points[near, 0] > 1)])
    hollows = connected_components(adjacency(faces[hidden[faces].all(1)], count))[1]
    hidden = hollows == np.bincount(hollows).argmax()  # the crease beside the wing is dark too, but smaller
    links = sparse.diags_array(hidden.astype(float)) @ adjacency(faces, count)
    system = sparse.diags_array(np.maximum(links.sum(1), 1)) - links
    rim = np.unique(links.indices[~hidden[links.indices]])
    shares = np.zeros((count, len(rim)))
    shares[rim, np.arange(len(rim))] = 1
    shares = sparse.csr_array(spsolve(system.tocsc(), shares) * hidden[:, None])
    return sparse.csr_array(sparse.diags_array(1.0 - hidden) + shares @ sparse.eye_array(count, format="csr")[rim])


def _subdivided(mixture: sparse.csr_array, faces: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    edges, middles = np.unique(np.sort(edges_of(faces), 1), axis=0, return_inverse=True)
    (a, b, c), (ab, bc, ca) = faces.T, middles.reshape(-1, 3).T + mixture.shape[0]
    faces = np.concatenate([np.c_[a, ab, ca], np.c_[b, bc, ab], np.c_[c, ca, bc], np.c_[ab, bc, ca]])
    return sparse.vstack([mixture, (mixture[edges[:, 0]] + mixture[edges[:, 1]]) / 2], format="csr"), faces


def _spacing(points: np.ndarray) -> np.ndarray:
    beyond = [np.maximum(np.linalg.norm((points - at) / radii, axis=1) - 1, 0) for at, radii, _ in _DETAILED]
    return np.min([np.minimum(each[2] + 0.8 * far, _WIDEST) for each, far in zip(_DETAILED, beyond, strict=True)], 0)


def _scaled_graph(points: np.ndarray, faces: np.ndarray) -> sparse.csr_array:
    """Lengths in units of the wanted spacing. Links that reach two rings make path lengths nearly isotropic."""
    links = adjacency(faces, len(points))
    rows, columns = (links @ links).nonzero()
    lengths = np.linalg.norm(points[rows] - points[columns], axis=1) / _spacing(points)[[rows, columns]].mean(0)
    return sparse.csr_array((lengths, (rows, columns)))


def _loops(faces: np.ndarray) -> list[np.ndarray]:
    edges = border_edges(faces)
    ring = sparse.csr_array((np.ones(len(edges)), edges.T), (faces.max() + 1,) * 2)
    pieces = connected_components(ring)[1][edges[:, 0]]
    return [depth_first_order(ring, start)[0] for start in edges[np.unique(pieces, return_index=True)[1], 0]]


def _arcs(loop: np.ndarray, stops: list[int]) -> list[np.ndarray]:
    """The loop cut at those `stops` that lie on it; each arc includes both its ends."""
    cuts = np.flatnonzero(np.isin(loop, stops))
    ends = [*cuts[1:], cuts[0] + len(loop)]
    return [loop[np.arange(start, end + 1) % len(loop)] for start, end in zip(cuts, ends, strict=True)]


def _spaced(arc: np.ndarray, graph: sparse.csr_array, count: int | None = None) -> np.ndarray:
    along = np.r_[0, np.cumsum(graph[arc[:-1], arc[1:]])]
    wanted = np.linspace(0, along[-1], count or max(round(along[-1]), 1) + 1)
    return arc[np.abs(along - wanted[:, None]).argmin(1)]


def _spread(points: np.ndarray, graph: sparse.csr_array, pinned: np.ndarray) -> np.ndarray:
    """The `pinned` vertices, then others about a spacing apart."""
    distances, seeds = dijkstra(graph, indices=pinned, min_only=True), list(pinned)
    while distances.max() > 0.76:
        seeds.append(distances.argmax())
        distances = np.minimum(distances, dijkstra(graph, indices=seeds[-1], limit=distances.max()))
    seeds = np.array(seeds)
    # Small triangles crowd more vertices into an area, so each is weighed by the square of its links' length.
    mass = (graph.sum(1) / np.diff(graph.indptr)) ** 2
    for _ in range(25):
        cells = _cells(graph, seeds)
        centres = np.column_stack([np.bincount(cells, mass * x) for x in points.T]) / np.bincount(cells, mass)[:, None]
        order = np.lexsort([np.linalg.norm(points - centres[cells], axis=1), cells])
        seeds[len(pinned) :] = order[np.searchsorted(cells[order], np.arange(len(pinned), len(seeds)))]
    return seeds


def _cells(graph: sparse.csr_array, seeds: np.ndarray) -> np.ndarray:
    """For each vertex, the position in `seeds` of the nearest."""
    number = np.zeros(graph.shape[0], int)
    number[seeds] = np.arange(len(seeds))
    return number[dijkstra(graph, indices=seeds, min_only=True, return_predecessors=True)[2]]


def _dual(faces: np.ndarray, graph: sparse.csr_array, seeds: np.ndarray, border: np.ndarray) -> np.ndarray:
    """A triangle wherever three cells meet. The border goes to its own seeds, so that no other comes to lie on it."""
    cells, own = _cells(graph, seeds), np.flatnonzero(np.isin(seeds, border))
    place = np.zeros(len(cells), int)
    place[border] = np.arange(len(border))
    cells[border] = own[_cells(graph[border][:, border], place[seeds[own]])]
    corners = cells[faces]
    corners = corners[(corners != np.roll(corners, 1, 1)).all(1)]
    # Where a cell's ragged edge crosses another's, a triangle comes once more each way round.
    turn = np.sign(np.prod(corners - np.roll(corners, 1, 1), axis=1))
    ordered, which = np.unique(np.sort(corners, 1), axis=0, return_inverse=True)
    net = np.bincount(which, turn)
    return np.concatenate([ordered[net < 0], ordered[net > 0, ::-1]])


def _close_eye(
    mixture: sparse.csr_array, faces: np.ndarray, points: np.ndarray, upper: np.ndarray, lower: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray, np.ndarray]:
    """Spans the opening with columns of vertices from lid to lid. Returns the mixture, faces, `lids` and `bulge`."""
    upper, lower = (lid if points[lid[0], 0] < points[lid[-1], 0] else lid[::-1] for lid in (upper, lower))
    gaps = np.linalg.norm(points[upper] - points[lower], axis=1)
    column, share = np.array(
        [(k, t) for k, gap in enumerate(gaps) for t in np.linspace(0, 1, round(gap / 2) + 1)[1:-1]]
    ).T
    above, below = upper[column.astype(int)], lower[column.astype(int)]
    added = sparse.diags_array(share) @ mixture[above] + sparse.diags_array(1 - share) @ mixture[below]
    inner = len(points) + np.arange(len(share))
    # Triangulated on a lens, which is convex, with its columns far apart, so that no triangle skips one.
    along = np.r_[np.arange(len(upper)), np.arange(1, len(upper) - 1), column]
    across = np.r_[np.ones(len(upper)), -np.ones(len(upper) - 2), 2 * share - 1]
    lens = np.c_[along * 10, across * np.sin(np.pi * along / (len(upper) - 1))]
    lid_to_lid = np.r_[upper, lower[1:-1], inner][Delaunay(lens).simplices]
    mixture, faces = sparse.vstack([mixture, added], format="csr"), np.r_[faces, lid_to_lid]
    return mixture, faces, np.c_[inner, above, below], _EYE_BULGE * 4 * share * (1 - share)


def _mirrored(head: Mesh, half: Triangulation) -> Triangulation:
    count, size = half.mixture.shape
    side = np.flatnonzero((half.mixture @ head.vertices)[:, 0] > 1e-3)
    mirror = np.r_[np.arange(count), side]
    mirror[side] = count + np.arange(len(side))
    opposite = cKDTree(head.vertices[:_SKIN]).query(head.vertices * MIRROR)[1]
    right = half.mixture[side] @ sparse.eye_array(size, format="csr")[opposite]
    return Triangulation(
        sparse.vstack([half.mixture, right], format="csr"),
        np.r_[half.faces, mirror[half.faces][:, ::-1]],
        mirror,
        half.landmarks | {mirrored(label): mirror[vertex] for label, vertex in half.landmarks.items()},
        np.r_[half.lids, mirror[half.lids]],
        np.tile(half.bulge, 2),
    )


def _softened(head: Mesh, whole: Triangulation) -> Triangulation:
    """Rounds the sharpest creases, at the lids, nostrils and mouth corners. Landmarks and eyeballs stay."""
    links, pairs = adjacency(whole.faces, len(whole.mirror)), adjacent_faces(whole.faces)
    to_neighbours = sparse.diags_array(1 / links.sum(1)) @ links - sparse.eye_array(len(whole.mirror))
    held = [*whole.landmarks.values(), *whole.lids[:, 0]]
    for _ in range(20):
        normals = face_normals(whole.sample(head.vertices), whole.faces)
        sharp = np.zeros(len(whole.mirror))
        sharp[whole.faces[pairs[(normals[pairs[:, 0]] * normals[pairs[:, 1]]).sum(1) < _SHARPEST]]] = 0.2
        sharp[held] = 0
        whole = replace(whole, mixture=whole.mixture + sparse.diags_array(sharp) @ to_neighbours @ whole.mixture)
    return whole
