"""From a scan as its reader found it to a checked, welded surface with its colours and textures."""

from dataclasses import replace

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.raw import RawScan, indices
from facelab.core.formats.reading import MAX_COORDINATE, MAX_TRIANGLES, MAX_VERTICES, within_limit
from facelab.core.geometry.mesh import Appearance, Mesh, triangle_areas

_UNUSED, _NOT_A_NUMBER = -1, -2


def welded(scan: RawScan, notes: list[str]) -> tuple[Mesh, Appearance]:
    """The surface with one vertex at each position, in the file's order. A point cloud is given faces.

    A vertex, colour or texture coordinate that is not a number is left out, and `notes` is told how many were.
    """
    if within_limit(len(scan.vertices), max(MAX_VERTICES, 3 * len(scan.faces)), "vertices") == 0:
        raise BadFileError("it holds no vertices: it is empty, or not the format that its name says.")
    within_limit(len(scan.faces), MAX_TRIANGLES, "triangles")
    vertices = np.add(scan.vertices, 0.0, dtype=np.float64, order="C").reshape(-1, 3)  # -0 becomes 0, to weld with it
    faces = np.require(indices(scan.faces, len(vertices)), requirements=["C", "W", "A"])
    first = _first_alike(vertices, faces)

    if bad := np.count_nonzero(first == _NOT_A_NUMBER):
        # A depth camera's cloud may be mostly pixels that saw nothing; a mesh like that is damaged.
        if np.count_nonzero(first >= 0) < (3 * bad if len(faces) else 1):
            raise BadFileError("too many of its coordinates are NaN, infinite or absurdly large. Export it again.")
        notes.append(f"Vertices left out because a coordinate is not a number: {bad:,}.")
    if len(faces) == 0:
        from facelab.core.formats.meshes.clouds import surface_faces

        points = np.flatnonzero(first == np.arange(len(first)))
        faces = np.ascontiguousarray(points[surface_faces(vertices[points])], np.int32)
        scan = RawScan(vertices, faces, scan.colours)
        notes.append("It is a point cloud, and has been given a surface through its points.")

    faces, kept_faces, used = _renumbered(faces, first)
    mesh = Mesh(vertices if used.all() else vertices.compress(used, axis=0), faces)
    if not triangle_areas(mesh.vertices, faces[:: 1 + len(faces) // 200]).any():
        raise BadFileError("its faces have no area, so there is no surface.")
    return mesh, replace(_texturing(scan, kept_faces, notes), vertex_colours=_colours(scan, used, notes))


@compiled
def _first_alike(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """For each vertex the first at exactly its position, `_NOT_A_NUMBER`, or `_UNUSED` if it is in no face."""
    first = np.full(len(vertices), _UNUSED if len(faces) else 0, np.int32)
    for face in range(len(faces)):
        for corner in range(3):
            first[faces[face, corner]] = 0
    size = 2
    while size < 2 * len(vertices):
        size *= 2
    table, bits = np.full(size, -1, np.int32), vertices.view(np.int64)
    for vertex in range(len(vertices)):
        if first[vertex] == _UNUSED:
            continue
        key, finite = 0, True
        for axis in range(3):
            finite &= abs(vertices[vertex, axis]) < MAX_COORDINATE
            key = (key ^ bits[vertex, axis] ^ (bits[vertex, axis] >> 32)) * 0x2545F4914F6CDD1D
        if not finite:
            first[vertex] = _NOT_A_NUMBER
            continue
        slot = (key >> 32) & (size - 1)
        while table[slot] >= 0:
            other = table[slot]
            if (bits[other, 0], bits[other, 1], bits[other, 2]) == (bits[vertex, 0], bits[vertex, 1], bits[vertex, 2]):
                break
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot] = vertex
        first[vertex] = table[slot]
    return first


@compiled
def _renumbered(faces: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The faces that still have three corners, over the vertices that they use; and masks of both in the input."""
    result, count = np.empty_like(faces), 0
    kept, used = np.zeros(len(faces), np.bool_), np.zeros(len(first), np.bool_)
    for face in range(len(faces)):
        a, b, c = first[faces[face, 0]], first[faces[face, 1]], first[faces[face, 2]]
        if min(a, b, c) >= 0 and a != b and b != c and c != a:
            result[count, 0], result[count, 1], result[count, 2] = a, b, c
            kept[face] = used[a] = used[b] = used[c] = True
            count += 1
    numbers, total = np.empty_like(first), 0
    for vertex in range(len(first)):
        numbers[vertex] = total
        total += used[vertex]
    for face in range(count if total < len(first) else 0):
        for corner in range(3):
            result[face, corner] = numbers[result[face, corner]]
    return result[:count], kept, used


def _colours(scan: RawScan, used: np.ndarray, notes: list[str]) -> np.ndarray | None:
    if scan.colours is None or scan.colours.shape != scan.vertices.shape:
        return None
    colours = scan.colours.compress(used, axis=0)
    if colours.dtype == np.uint8:
        return colours
    colours = colours.astype(np.float32)
    if not np.isfinite(colours).all():
        good = np.isfinite(colours).all(axis=1)
        notes.append(f"Vertex colours left out because they are not numbers: {np.count_nonzero(~good):,}.")
        if not good.any():
            return None
        colours[~good] = colours[good].mean(axis=0)
    top = colours.max()
    full = 1 if top <= 1.001 else 255 if top <= 255 else 65_535
    return np.clip(np.round(colours * (255 / full)), 0, 255).astype(np.uint8)


def _texturing(scan: RawScan, kept: np.ndarray, notes: list[str]) -> Appearance:
    textures = tuple(filter(None, scan.textures))
    if scan.corner_uv is None or not textures:
        return Appearance()
    present = np.array([texture is not None for texture in scan.textures])
    renumbered = np.append(np.where(present, np.cumsum(present) - 1, -1), -1).astype(np.int16)
    named = np.zeros(len(kept), int) if scan.face_texture is None else scan.face_texture.astype(int)
    face_texture = renumbered[np.clip(named[kept], -1, len(present))]
    corner_uv = scan.corner_uv.compress(kept, axis=0).astype(np.float32, copy=False)
    if not np.isfinite(corner_uv).all():
        bad = ~np.isfinite(corner_uv).all(axis=(1, 2))
        notes.append(f"Triangles left plain because a texture coordinate is not a number: {np.count_nonzero(bad):,}.")
        corner_uv[bad], face_texture[bad] = 0, -1
    return Appearance(None, corner_uv, face_texture, textures)
