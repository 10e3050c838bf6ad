"""A whole scan with an expression put on it."""

from dataclasses import dataclass, replace

import numpy as np

from facelab.core.expression.detail import Detail, DetailLayer
from facelab.core.expression.eyeballs import Eyeballs
from facelab.core.expression.folds import unfolded
from facelab.core.expression.interior import Interior, Mouth
from facelab.core.expression.lids import probes
from facelab.core.expression.mouth import part_lips
from facelab.core.expression.transfer import Deformer, Target
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.lazy import cached_property
from facelab.core.template.fit import TemplateFit


@dataclass(frozen=True, eq=False)
class Synthesis:
    """A deformed scan with its landmarks, in the coordinates of the original one.

    `interior` holds the invented teeth, gums and tongue behind parted lips. It is no part of `mesh`.
    """

    mesh: Mesh
    appearance: Appearance
    landmarks: LandmarkSet
    interior: Interior | None = None


class Skin:
    """Some points (n, 3) of a target's scan, ready to move by the splines and, given its template's `fit`, the detail.

    The other arguments are those of `Deformer`.
    """

    def __init__(
        self,
        target: Target,
        points: np.ndarray,
        fit: TemplateFit | None = None,
        heights: np.ndarray | None = None,
        *,
        boundary: bool = True,
        split: bool = True,
    ) -> None:
        self._count = len(points)
        if fit is not None:
            points = np.vstack([points, probes(fit)])
            heights = None if heights is None else np.r_[heights, target.mouth.heights(target.frame(points[-4:]))]
        self._points = points
        self._deformer = Deformer(target, points, heights, boundary=boundary, split=split)
        self._layer = fit and DetailLayer(fit, points, self._deformer.freedom)

    def moved(self, motion: np.ndarray, detail: Detail | None = None) -> np.ndarray:
        """(n, 3). A motion is (POINT_COUNT, 3), as `Target.transfer` gives them, or any blend of those."""
        points = self._deformer.apply(motion, self._points.copy())
        if detail and self._layer:
            self._layer.apply(detail, points)
            self._layer.lids.apply(detail.lids, points, points[self._count :])
        return points[: self._count]


class Synthesizer:
    """Made once for a scan and its completed landmarks; each expression then costs one pass over the face.

    `mesh` is the scan with its lips cut apart. Without the template's `fit`, any detail is left out.
    """

    def __init__(
        self,
        mesh: Mesh,
        appearance: Appearance,
        landmarks: LandmarkSet,
        fit: TemplateFit | None = None,
        *,
        boundary: bool = True,
        split: bool = True,
    ) -> None:
        self.target, self.fit, self.landmarks = Target.of(landmarks), fit, landmarks
        self._scan, self._boundary, self._split = Synthesis(mesh, appearance, landmarks), boundary, split
        frame = self.target.frame
        points = frame(mesh.vertices)
        self.mesh, self.appearance, heights = (
            part_lips(mesh, appearance, points, self.target.mouth) if split else (mesh, appearance, None)
        )
        self._skin = Skin(self.target, self.mesh.vertices, fit, heights, boundary=boundary, split=split)
        points = np.vstack([points, frame(self.mesh.vertices[len(points) :])])
        self._mouth = Mouth(self.target, self.mesh.with_vertices(points), heights)

    @cached_property
    def eyeballs(self) -> Eyeballs | None:
        """Of `mesh`, if it has colour and open eyes."""
        return Eyeballs.of(self.mesh, self.appearance, self.fit) if self.fit else None

    def skin(self, points: np.ndarray) -> Skin:
        """Other (n, 3) points of the scan, which move as its vertices do."""
        return Skin(self.target, points, self.fit, boundary=self._boundary, split=self._split)

    def parts_lips(self, motion: np.ndarray) -> bool:
        return bool(self._split and self.target.mouth.opening(motion).any())

    def vertices(self, motion: np.ndarray, detail: Detail | None = None) -> np.ndarray:
        """(n, 3) for `mesh`. A few triangles may have turned over; `synthesize` undoes that."""
        vertices = self._skin.moved(motion, detail)
        self._mouth.hold_teeth(motion, vertices)
        return vertices

    def interior(
        self, motion: np.ndarray, detail: Detail | None, vertices: np.ndarray, *, teeth: bool = True
    ) -> Interior:
        """What lies behind the lips when `mesh` has these `vertices`. Without `teeth`, only a dark lining."""
        frame = self.target.frame
        skin, rim = frame(vertices.take(self._mouth.skin_vertices, 0)), frame(self._rim.moved(motion, detail))
        interior = self._mouth.interior(motion, skin, rim, teeth=teeth)
        return replace(interior, mesh=interior.mesh.with_vertices(frame.inverse()(interior.mesh.vertices)))

    def synthesize(self, motion: np.ndarray, detail: Detail | None = None) -> Synthesis:
        """While the lips stay shut, the result has exactly the scan's own vertices and triangles."""
        scan, vertices = self._scan, self.vertices(motion, detail)
        labels = list(filter(scan.landmarks.placed, scan.landmarks.points))
        points = self.skin(scan.landmarks.positions(labels)).moved(motion, detail)
        moved = {label: Landmark.at(point, Source.COMPUTED) for label, point in zip(labels, points, strict=True)}
        parted = self.parts_lips(motion)
        mesh, appearance = (self.mesh, self.appearance) if parted else (scan.mesh, scan.appearance)
        vertices = unfolded(mesh, vertices[: len(mesh.vertices)])
        if detail and self.fit and (eyeballs := self.eyeballs if parted else self._uncut_eyeballs):
            appearance = eyeballs.moved(vertices)
        interior = self.interior(motion, detail, vertices) if parted else None
        return Synthesis(mesh.with_vertices(vertices), appearance, scan.landmarks.updated(moved), interior)

    @cached_property
    def _uncut_eyeballs(self) -> Eyeballs | None:
        return Eyeballs.of(self._scan.mesh, self._scan.appearance, self.fit) if self.fit else None

    @cached_property
    def _rim(self) -> Skin:
        points, heights = self.target.frame.inverse()(self._mouth.rim), self._mouth.rim_heights
        return Skin(self.target, points, self.fit, heights, boundary=self._boundary, split=self._split)
