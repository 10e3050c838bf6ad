"""A scan's deformable model: the scan, and the ways in which a control group can move it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.expression.blend import Blend, Mixer, Movement
from facelab.core.expression.detail import Detail
from facelab.core.expression.folds import strain, unfolded
from facelab.core.expression.group import ControlGroup, Motion
from facelab.core.expression.interior import Interior
from facelab.core.expression.library import built_in_library
from facelab.core.expression.neutralising import neutralising
from facelab.core.expression.synthesis import Synthesis, Synthesizer
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.thinning import cluster
from facelab.core.landmarks.labels import LOWER_LIP, UPPER_LIP
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.study.scan import Scan
from facelab.core.template.fit import TemplateFit
from facelab.core.workflows.expression.controls import landmarks_for_transfer

_NO_MOUTH = 8.0  # mm from the lips' points to the scan, once its holes are filled
_MOST_DRAWN = 400_000  # triangles


@dataclass(frozen=True, eq=False)
class Frame:
    """One state of a model, for drawing: the `vertices` of its mesh, the pixels of its eyes' texture if it has one,
    and the `interior` if its lips are apart."""

    movement: Movement
    vertices: np.ndarray
    eyes: np.ndarray | None
    interior: Interior | None


class DeformableModel:
    """Turns a `Blend` into a face. Without `details`, or a template in the synthesizer, the splines work alone."""

    def __init__(
        self, synthesizer: Synthesizer, group: ControlGroup, details: Callable[[Motion], Detail] | None = None
    ) -> None:
        self.synthesizer, self.target, self.mesh = synthesizer, synthesizer.target, synthesizer.mesh
        self.mixer = Mixer(group, self.target, details if synthesizer.fit else None)

    def movement(self, blend: Blend) -> Movement:
        return self.mixer.movement(blend)

    def synthesize(self, blend: Blend) -> Synthesis:
        return self.synthesizer.synthesize(*self.movement(blend))

    def frame(self, movement: Movement, *, teeth: bool = True, unfold: bool = False) -> Frame:
        """Quick enough to follow a slider, unless it is to `unfold` the triangles that turned over, as exports do."""
        synthesizer = self.synthesizer
        vertices = synthesizer.vertices(*movement)
        vertices = unfolded(self.mesh, vertices) if unfold else vertices
        eyeballs, parted = synthesizer.eyeballs, synthesizer.parts_lips(movement.motion)
        eyes = None if eyeballs is None else eyeballs.texture(vertices) if movement.detail else eyeballs.at_rest
        return Frame(
            movement, vertices, eyes, synthesizer.interior(*movement, vertices, teeth=teeth) if parted else None
        )

    def strain(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """The change of area around each vertex (n,) in per cent, and the indices of the triangles that turned over."""
        return strain(self.mesh, frame.vertices)


class NeutralisingModel(DeformableModel):
    """Takes off the expression that a scan with this `label` shows. Only a blend's intensity counts."""

    def __init__(
        self, synthesizer: Synthesizer, group: ControlGroup, details: Callable[[Motion], Detail] | None, label: str
    ) -> None:
        super().__init__(synthesizer, group, details)
        assert synthesizer.fit is not None
        self._whole = neutralising(self.target, synthesizer.fit, group, details, label)

    def movement(self, blend: Blend) -> Movement:
        motion, detail = self._whole
        return Movement(blend.intensity * motion, Detail.sum([blend.intensity], [detail]) if detail else None)


def require_mouth(scan: Scan, *, quick: bool = False) -> LandmarkSet:
    """The scan's 105 points. Refuses a scan that has no surface at its lips."""
    landmarks = landmarks_for_transfer(scan, quick=quick)
    lips = scan.geodesics.repaired_locator.closest(landmarks.positions(UPPER_LIP + LOWER_LIP))
    if np.median(lips.distances) > _NO_MOUTH:
        raise LandmarkError(
            f"{scan.name}: The scan has no surface where its mouth should be. "
            "Check the lips' landmarks, or choose a scan that shows the whole face."
        )
    return landmarks


def prepare_synthesis(
    scan: Scan,
    fit: TemplateFit | None,
    *,
    boundary: bool = True,
    split: bool = True,
    thinned: bool = False,
    quick: bool = False,
) -> Synthesizer:
    """What puts any motion on the scan, and any detail if given its template's `fit`.

    With `thinned`, a very dense scan is replaced by a copy that is quick to draw. `quick` takes rougher geodesics.
    """
    landmarks = require_mouth(scan, quick=quick)
    mesh, appearance = scan.mesh, scan.appearance
    if thinned and len(mesh.faces) > _MOST_DRAWN:
        mesh, appearance = scan.held("thinned", lambda: _thinned(scan.mesh, scan.appearance))
    return Synthesizer(mesh, appearance, landmarks, fit, boundary=boundary, split=split)


def drawable(synthesizer: Synthesizer) -> tuple[Mesh, Appearance]:
    """The mesh and the appearance that a model's frames belong to.

    Its mouth is wide open, so that a coarser copy of it does not join the lips again.
    """
    agape = synthesizer.target.transfer(built_in_library().of("surprise")[:1])[0]
    appearance = synthesizer.eyeballs.appearance if synthesizer.eyeballs else synthesizer.appearance
    return synthesizer.mesh.with_vertices(synthesizer.vertices(agape)), appearance


def _thinned(mesh: Mesh, appearance: Appearance) -> tuple[Mesh, Appearance]:
    thin = cluster(mesh, float(np.sqrt(4 * mesh.rough_area / _MOST_DRAWN)))
    a, b, c = (thin.merged[corners] for corners in mesh.faces.T)
    kept, members = (a != b) & (b != c) & (c != a), np.empty(len(thin.mesh.vertices), int)
    members[thin.merged] = np.arange(len(mesh.vertices))
    rows: Mapping[str, np.ndarray] = {"vertex_colours": members, "corner_uv": kept, "face_texture": kept}
    parts = {name: values[which] for name, which in rows.items() if (values := getattr(appearance, name)) is not None}
    return thin.mesh, replace(appearance, **parts)
