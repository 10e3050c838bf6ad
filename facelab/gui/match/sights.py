"""An overlay made ready for drawing. All of this needs no window and belongs on a worker thread."""

from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.deviation import Deviation, Ruler, on_face, vertex_areas
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.thinning import cluster
from facelab.core.geometry.transform import Transform
from facelab.core.matching.protocol import Overlay, Stage
from facelab.gui.view.display import DisplayScan, prepare_scan

_WIRE_SPACING = 6.0  # mm; a finer net would hide the model behind it
_REACH = 110.0  # mm from the middle of the face: the rest of a probe is left out of the wireframe


@dataclass(frozen=True, eq=False)
class Sight:
    """One stage of a fit in the overlay's frame. `distances` and `areas` (0 off the face) are the model's vertices'."""

    stage: Stage
    model: DisplayScan
    probe: Mesh
    wire: Mesh
    distances: np.ndarray
    areas: np.ndarray
    deviation: Deviation | None


class Pair:
    """The sights of one overlay, each made when it is first asked for. Step 0 is the model before it deforms."""

    def __init__(self, overlay: Overlay, fitted_distances: np.ndarray | None = None) -> None:
        self.overlay = overlay
        self.stages = (overlay.neutral, *overlay.iterations)
        self._fitted_distances = fitted_distances
        self._sights: dict[Stage, Sight] = {}
        self._ruler: Ruler | None = None
        probe, pose = overlay.probe, overlay.fitted.pose
        near = np.linalg.norm(pose(probe.vertices) - [0, 0, -40], axis=1) < _REACH
        self._face = probe.select(near[probe.faces].all(1))[0]
        # Thinned in the face frame, so that the net runs along the face however the file is turned.
        wire = cluster(self._face.with_vertices(pose(self._face.vertices)), _WIRE_SPACING).mesh
        self._wire = wire.with_vertices(pose.inverse()(wire.vertices))

    def sight(self, step: int) -> Sight:
        stage = self.stages[step]
        if stage not in self._sights:
            model = stage.model
            probe, wire = (mesh.with_vertices(stage.pose(mesh.vertices)) for mesh in (self._face, self._wire))
            areas = vertex_areas(model) * on_face(model.vertices)
            display = prepare_scan(model, frame=Transform())
            distances = self._distances(stage)
            self._sights[stage] = Sight(stage, display, probe, wire, distances, areas, Deviation.of(distances, areas))
        return self._sights[stage]

    def _distances(self, stage: Stage) -> np.ndarray:
        if stage is self.overlay.fitted and self._fitted_distances is not None:
            return self._fitted_distances
        self._ruler = self._ruler or Ruler(SurfaceLocator(self.overlay.probe), stage.pose)
        return self._ruler(stage.pose.inverse()(stage.model.vertices))
