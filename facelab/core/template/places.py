"""Places on a triangulation, which follow it to whatever shape it takes."""

from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator


@dataclass(frozen=True, eq=False)
class Places:
    """k places: `triangles` (k,) index a mesh's faces, and `weights` (k, 3) are those of each one's corners."""

    triangles: np.ndarray
    weights: np.ndarray

    @classmethod
    def nearest(cls, mesh: Mesh, points: np.ndarray) -> "Places":
        """The places of `mesh` nearest to (k, 3) points. A point that is NaN gets weights that are."""
        hits = SurfaceLocator(mesh).closest(points)
        return cls(hits.faces, hits.barycentric)

    def __len__(self) -> int:
        return len(self.triangles)

    def __getitem__(self, which: np.ndarray | slice | list[int]) -> "Places":
        return Places(self.triangles[which], self.weights[which])

    def sample(self, values: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """(k, ...) from (n, ...) values at the vertices."""
        return np.einsum("kc,kc...->k...", self.weights, values[faces[self.triangles]])

    def on(self, mesh: Mesh) -> np.ndarray:
        """(k, 3): the places on any mesh of their triangulation."""
        return self.sample(mesh.vertices, mesh.faces)
