"""A whole scan wearing an expression, and how much that strains its surface."""

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from facelab.core.expression.mouth import part_lips, pouch_behind
from facelab.core.expression.transfer import Deformer, Target
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source


@dataclass(frozen=True, eq=False)
class Synthesis:
    """A deformed scan with its landmarks, in the coordinates of the neutral one."""

    mesh: Mesh
    appearance: Appearance
    landmarks: LandmarkSet


class Synthesizer:
    """Made once for a scan and its completed landmarks; each expression then costs one pass over the face.

    `mesh` and `appearance` are the neutral scan with its lips cut apart. A motion is (POINT_COUNT, 3), as
    `target.transfer` gives them, or any blend of those.
    """

    def __init__(
        self, mesh: Mesh, appearance: Appearance, landmarks: LandmarkSet, *, boundary: bool = True, split: bool = True
    ) -> None:
        self.target = Target.of(landmarks)
        self._scan = Synthesis(mesh, appearance, landmarks)
        self.mesh, self.appearance, heights = (
            part_lips(mesh, appearance, self.target.frame, self.target.mouth) if split else (mesh, appearance, None)
        )
        self._deformer = Deformer(self.target, self.mesh.vertices, heights, boundary=boundary, split=split)
        self._boundary, self._split = boundary, split
        self._rim, rim_heights = self.target.mouth.rim(self.target.frame(mesh.vertices))
        self._rim = self.target.frame.inverse()(self._rim)
        self._rim_deformer = Deformer(self.target, self._rim, rim_heights, boundary=boundary, split=split)

    def vertices(self, motion: np.ndarray) -> np.ndarray:
        """(n, 3) for `mesh`."""
        return self._deformer.apply(motion, self.mesh.vertices.copy())

    def cavity(self, motion: np.ndarray) -> Mesh | None:
        """A pouch behind parted lips, to be drawn dark, since a scan has nothing there. It is no part of the result."""
        if not (self._split and self.target.mouth.opening(motion).any()):
            return None
        frame = self.target.frame
        pouch = pouch_behind(frame(self._rim + self._rim_deformer.shifts(motion)))
        return pouch.with_vertices(frame.inverse()(pouch.vertices))

    def synthesize(self, motion: np.ndarray) -> Synthesis:
        """While the lips stay shut, the result has exactly the scan's own vertices and triangles."""
        vertices, scan = self.vertices(motion), self._scan
        labels = list(filter(scan.landmarks.placed, scan.landmarks.points))
        points = scan.landmarks.positions(labels)
        Deformer(self.target, points, boundary=self._boundary, split=self._split).apply(motion, points)
        moved = {label: Landmark.at(point, Source.COMPUTED) for label, point in zip(labels, points, strict=True)}
        landmarks = scan.landmarks.updated(moved)
        if self.target.mouth.opening(motion).any():
            return Synthesis(self.mesh.with_vertices(vertices), self.appearance, landmarks)
        return replace(scan, mesh=scan.mesh.with_vertices(vertices[: len(scan.mesh.vertices)]), landmarks=landmarks)


def strain(neutral: Mesh, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change of area around each vertex (n,) in per cent, and the indices of the triangles that turned over."""
    before, after, folded = _areas(neutral.vertices, vertices, neutral.faces)
    return 100 * (after - before) / np.maximum(before, 1e-12), np.flatnonzero(folded)


@njit(cache=True, nogil=True)
def _areas(old: np.ndarray, new: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    before, after, folded = np.zeros(len(old)), np.zeros(len(old)), np.zeros(len(faces), np.bool_)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        was, now, agreement, girth = 0.0, 0.0, 0.0, 0.0
        for j, k in ((1, 2), (2, 0), (0, 1)):
            p = (old[b, j] - old[a, j]) * (old[c, k] - old[a, k]) - (old[b, k] - old[a, k]) * (old[c, j] - old[a, j])
            q = (new[b, j] - new[a, j]) * (new[c, k] - new[a, k]) - (new[b, k] - new[a, k]) * (new[c, j] - new[a, j])
            was, now, agreement = was + p * p, now + q * q, agreement + p * q
            girth += (old[b, j] - old[a, j]) ** 2 + (old[c, j] - old[a, j]) ** 2
        was, now = np.sqrt(was), np.sqrt(now)
        folded[face] = agreement < 0 and was > girth / 50  # a sliver has no side to turn over to
        for vertex in (a, b, c):
            before[vertex] += was
            after[vertex] += now
    return before, after, folded
