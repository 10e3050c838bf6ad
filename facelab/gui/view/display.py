"""A scan made ready for drawing. All of this is slow and needs no window, so it belongs on a worker thread."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facelab.core.geometry.mesh import Appearance, Mesh, area_vectors
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.rendering import UNTEXTURED, decoded
from facelab.core.geometry.thinning import cluster
from facelab.core.geometry.transform import Transform

PREVIEW_TRIANGLES = 40_000


@dataclass(frozen=True, eq=False)
class Part:
    """Triangles drawn in one go. `source` (k,) gives each of their points' vertex in the mesh; None means all.

    They have either `uv` (k, 2) into `texture` (rows from the bottom, columns, 3), or `colours` (k, 3), or neither.
    """

    faces: np.ndarray
    source: np.ndarray | None = None
    colours: np.ndarray | None = None
    uv: np.ndarray | None = None
    texture: np.ndarray | None = None

    def take(self, per_vertex: np.ndarray) -> np.ndarray:
        return per_vertex if self.source is None else per_vertex.take(self.source, axis=0)


@dataclass(frozen=True, eq=False)
class Relief:
    """What only some views need to know of a surface, made when first asked for."""

    mesh: Mesh
    given_locator: SurfaceLocator | None = None

    @cached_property
    def locator(self) -> SurfaceLocator:
        return self.given_locator or SurfaceLocator(self.mesh)

    @cached_property
    def curvature(self) -> np.ndarray:
        """(n,) mean curvature in 1/mm at the scale of facial features, positive where the surface bulges."""
        mesh = self.mesh
        coarse = cluster(mesh, 0.8)
        cell_of, points, faces = coarse.merged, coarse.mesh.vertices, coarse.mesh.faces
        counts = np.bincount(cell_of)
        normals = np.column_stack([np.bincount(cell_of, column) / counts for column in mesh.shading_normals.T])
        starts, ends = (
            np.r_[faces.ravel(), faces[:, [1, 2, 0]].ravel()],
            np.r_[faces[:, [1, 2, 0]].ravel(), faces.ravel()],
        )
        edges = points[ends] - points[starts]
        turning = np.bincount(starts, np.einsum("ij,ij->i", normals[ends] - normals[starts], edges), len(points))
        spread = np.bincount(starts, np.einsum("ij,ij->i", edges, edges), len(points))
        for _ in range(int(np.clip(4 / max(spread.sum() / max(1, len(starts)), 1e-9), 1, 4))):
            turning, spread = (each + np.bincount(starts, each[ends], len(points)) for each in (turning, spread))
        # Whatever the winding, the outside of a head or a mask is the side that faces away from its middle.
        outward = np.sign(np.einsum("ij,ij->", normals, points - points.mean(axis=0))) or 1
        return (outward * turning / np.maximum(spread, 1e-12))[cell_of]


@dataclass(frozen=True, eq=False)
class DisplayScan:
    """`frame` moves the mesh to the face frame, if a face is known. `preview` stands in while a slow view moves."""

    mesh: Mesh
    frame: Transform | None
    parts: tuple[Part, ...]
    preview: Part | None
    relief: Relief
    view_scale: float = 1.0  # less for a small face, which the camera then comes closer to

    @property
    def locator(self) -> SurfaceLocator:
        return self.relief.locator


def prepare_scan(
    mesh: Mesh,
    appearance: Appearance | None = None,
    frame: Transform | None = None,
    locator: SurfaceLocator | None = None,
) -> DisplayScan:
    """Decodes textures, splits seams, and makes normals and a preview. Call it off the GUI thread."""
    appearance = appearance or Appearance()
    mesh.shading_normals  # noqa: B018 - cached, so that drawing need not wait for them
    parts = _parts(mesh, appearance)
    preview = _preview(mesh, parts) if len(mesh.faces) > 2 * PREVIEW_TRIANGLES else None
    return DisplayScan(mesh, frame, parts, preview, Relief(mesh, locator))


def _parts(mesh: Mesh, appearance: Appearance) -> tuple[Part, ...]:
    colours = appearance.vertex_colours
    if appearance.corner_uv is None or not appearance.textures:
        return (Part(mesh.faces, colours=colours),)
    face_texture = np.zeros(len(mesh.faces), int) if appearance.face_texture is None else appearance.face_texture
    parts = []
    for index in np.unique(face_texture):
        chosen = face_texture == index
        piece, source = mesh.select(chosen)
        if index < 0:
            parts.append(Part(piece.faces, source, None if colours is None else colours[source]))
        else:
            parts.append(_textured(piece.faces, source, appearance.corner_uv[chosen], appearance.textures[index]))
    return tuple(parts)


def _textured(faces: np.ndarray, source: np.ndarray, corner_uv: np.ndarray, encoded: bytes) -> Part:
    """A vertex takes the texture coordinates of one of its corners; corners that differ get points of their own."""
    corners = faces.ravel().copy()
    wanted = np.ascontiguousarray(corner_uv, np.float32).view(np.complex64).ravel()
    uv = np.zeros(len(source), np.complex64)
    uv[corners] = wanted
    seam = np.flatnonzero(uv[corners] != wanted)
    with_seams = np.r_[source, source[corners[seam]]]
    corners[seam] = len(source) + np.arange(len(seam))
    uv_pairs = np.r_[uv, wanted[seam]].view(np.float32).reshape(-1, 2)
    return Part(corners.reshape(-1, 3), with_seams, uv=uv_pairs, texture=decoded(encoded))


def _preview(mesh: Mesh, parts: tuple[Part, ...]) -> Part:
    """A coarse surface on some of the mesh's own vertices, so that it follows their motions and colours."""
    coarse = cluster(mesh, max(np.sqrt(2.6 * mesh.rough_area / PREVIEW_TRIANGLES), 1e-9))
    faces, members = coarse.mesh.faces, np.empty(len(coarse.mesh.vertices), int)
    members[coarse.merged] = np.arange(len(mesh.vertices))
    # Merging turns a few triangles over, and those would be lit from behind: dark specks.
    corners = members[faces]
    turned = np.einsum("fx,fcx->f", area_vectors(mesh.vertices, corners), mesh.shading_normals[corners]) < 0
    faces = np.where(turned[:, None], faces[:, ::-1], faces)
    if all(part.colours is None and part.texture is None for part in parts):
        return Part(faces, members)
    colours = np.full(mesh.vertices.shape, UNTEXTURED, np.uint8)
    for part in parts:
        where = slice(None) if part.source is None else part.source
        if part.texture is not None and part.uv is not None:
            height, width = part.texture.shape[:2]
            columns, rows = (np.nan_to_num(part.uv) % 1 * (width - 1, height - 1)).astype(int).T
            colours[where] = part.texture[rows, columns]
        elif part.colours is not None:
            colours[where] = part.colours
    return Part(faces, members, colours[members])
