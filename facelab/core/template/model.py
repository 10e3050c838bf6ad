"""The template: one symmetric triangulation, with the mean face and the ways in which faces differ from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.lazy import cached_property
from facelab.core.resources import resource
from facelab.core.template.places import Places
from facelab.core.template.topology import adjacency, adjacent_faces, face_normals

MIRROR = np.array([-1, 1, 1], np.float32)
STEP = 1 / 256  # mm in which the file counts the modes


@dataclass(frozen=True, eq=False)
class Template:
    """A face of n vertices in the face frame, in mm, from ear to ear and from the hairline to under the jaw.

    `mean` (n, 3) is an average neutral adult, and `faces` (m, 3) wind outwards. The lips part along a slit; the lids
    close over a surface that spans each eye. `mirror` (n,) is each vertex's mirror image. `landmarks` names the
    vertices of the 20 manual and the 29 clinical points. `regions` are (n,) masks: see `docs/template.md`.

    `identity` (k, n, 3) are modes of unit variance, each symmetric or antisymmetric. `unit_shapes` (u, n, 3) are the
    action units at full strength, under the ARKit names `unit_names`, and `unit_variants` the same as another family
    of heads makes them. `smooth` (s, n) are smooth functions over the surface, which move a face along each axis in
    ways that the modes do not hold. `samples` are the vertices of open skin, any first few of them evenly spread.
    """

    mean: np.ndarray
    faces: np.ndarray
    mirror: np.ndarray
    landmarks: Mapping[str, int]
    regions: Mapping[str, np.ndarray]
    identity: np.ndarray
    unit_shapes: np.ndarray
    unit_variants: np.ndarray
    unit_names: tuple[str, ...]
    smooth: np.ndarray
    samples: np.ndarray

    @cached_property
    def mesh(self) -> Mesh:
        return Mesh(self.mean, self.faces)

    @cached_property
    def units(self) -> dict[str, np.ndarray]:
        """Each action unit's (n, 3) displacement, by name. A side is `_L` or `_R`."""
        return dict(zip(self.unit_names, self.unit_shapes, strict=True))

    @cached_property
    def parted(self) -> np.ndarray:
        """(n, 3): the mean with its mouth open, on which straight distances do not jump from lip to lip."""
        return self.mean + 0.6 * self.units["jawOpen"]

    @cached_property
    def near_hair(self) -> np.ndarray:
        """(n,) from 0 in the middle of the face to 1 where hair, a cap or a collar often lies on it."""
        x, y, z = self.mean.T
        return np.clip((np.max([np.hypot(x / 48, np.maximum(y, 0) / 58), -z / 62], 0) - 0.9) / 0.3, 0, 1)

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """(n, n): gives each vertex the mean of its neighbours' values."""
        links = adjacency(self.faces, len(self.mean))
        return sparse.csr_array(sparse.diags_array(1 / links.sum(1)) @ links)

    @cached_property
    def edges(self) -> np.ndarray:
        """(e, 2), each once."""
        return np.column_stack(sparse.triu(self.averaging).nonzero())

    @cached_property
    def hinges(self) -> tuple[np.ndarray, np.ndarray]:
        """(h, 2) triangles that share an edge, and the (h,) cosines between their normals on the mean."""
        pairs, normals = adjacent_faces(self.faces), face_normals(self.mean, self.faces)
        return pairs, (normals[pairs[:, 0]] * normals[pairs[:, 1]]).sum(1)

    @cached_property
    def _locators(self) -> tuple[SurfaceLocator, SurfaceLocator]:
        return SurfaceLocator(self.mesh), SurfaceLocator(Mesh(self.parted, self.faces))

    def locate(self, points: np.ndarray, *, parted: bool = False) -> Places:
        """The places nearest to (k, 3) points on the mean, or on `parted`."""
        hits = self._locators[parted].closest(points)
        return Places(hits.faces, hits.barycentric)

    def places(self, labels: Iterable[str]) -> Places:
        """Where some of `landmarks` lie."""
        vertices = np.array([self.landmarks[label] for label in labels], int)
        at = self.faces == vertices[:, None, None]
        triangles = at.any(2).argmax(1)
        return Places(triangles, at[np.arange(len(vertices)), triangles].astype(float))

    def shape(self, identity: np.ndarray | None = None, expression: np.ndarray | None = None) -> np.ndarray:
        """(n, 3): the face with (k,) weights of `identity` and (u,) of `unit_shapes`."""
        parts = [(identity, self.identity), (expression, self.unit_shapes)]
        moves = [np.tensordot(np.float32(weights), modes, 1) for weights, modes in parts if weights is not None]
        return sum(moves, self.mean)


@cache
def face_template() -> Template:
    """The template that ships with FaceLab; `training/template` makes it."""
    with np.load(resource("template.npz")) as file:
        mirror = file["mirror"].astype(int)
        half = np.flatnonzero(mirror >= np.arange(len(mirror)))
        identity = np.empty((len(file["parity"]), len(mirror), 3), np.float32)
        identity[:, half] = file["identity"] * np.float32(STEP)
        identity[:, mirror[half]] = identity[:, half] * (file["parity"][:, None, None] * MIRROR)
        return Template(
            file["mean"].astype(float),
            file["faces"].astype(np.int32),
            mirror,
            dict(zip(file["landmark_labels"].tolist(), file["landmark_vertices"].tolist(), strict=True)),
            dict(zip(file["region_names"].tolist(), file["regions"], strict=True)),
            identity,
            file["units"] * np.float32(STEP),
            file["unit_variants"] * np.float32(STEP),
            tuple(file["unit_names"].tolist()),
            file["smooth"] * np.float32(STEP / 8),
            file["samples"].astype(int),
        )
