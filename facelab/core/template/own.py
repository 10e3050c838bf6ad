"""A user's own template, carried from scan to scan by FaceLab's, so that an existing study keeps its vertices."""

from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.template.fit import TemplateFit
from facelab.core.template.places import Places
from facelab.core.template.topology import adjacency

_SHOWN = 2.0  # mm from the scan within which a vertex is put on it
_DRIFT = 0.25  # mm more for each mm that it lies beyond FaceLab's template


@dataclass(frozen=True, eq=False)
class OwnTemplate:
    """The user's `faces`, and for each vertex its place on FaceLab's template and its offset (k, 3) from there."""

    faces: np.ndarray
    places: Places
    offsets: np.ndarray

    @classmethod
    def of(cls, mesh: Mesh, fit: TemplateFit) -> "OwnTemplate":
        """`fit` is FaceLab's template on `mesh`."""
        places = fit.locate(mesh.vertices)
        return cls(mesh.faces, places, (mesh.vertices - fit.points(places)) @ fit.pose.rotation / fit.pose.scale)

    def on(self, fit: TemplateFit, scan: SurfaceLocator) -> tuple[Mesh, np.ndarray]:
        """This template on a fitted scan, and which of its vertices lie on the skin. The others follow those."""
        vertices = fit.points(self.places) + fit.pose.scale * self.offsets @ fit.pose.rotation.T
        hits, beyond = scan.closest(vertices), np.linalg.norm(self.offsets, axis=1)
        within = beyond < _SHOWN
        on_skin = ~within | (self.places.sample(fit.seen.astype(float), fit.mesh.faces) > 0.5)
        seen = on_skin & (hits.distances < _SHOWN + _DRIFT * beyond)
        links, moves = adjacency(self.faces, len(vertices)), (hits.points - vertices) * seen[:, None]
        held = (seen & within)[:, None]
        for _ in range(6):
            moves = np.where(held, moves, (moves + links @ moves) / (1 + links.sum(1))[:, None])
        return Mesh(vertices + moves, self.faces), seen
