"""An overlay measured for showing: how far the probe lies from the model all over, at each stage of the fit."""

from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.deviation import Deviation, SurfaceDistance, on_face, section, vertex_areas, visible
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.thinning import cluster
from facelab.core.matching.overlay import Overlay, Stage, own_surface

_WIRE_SPACING = 6.0  # mm; a finer net would hide the model behind it


@dataclass(frozen=True, eq=False)
class MeasuredStage:
    """One stage of a fit with the `probe`, and a coarse `wire` net of it, in the overlay's frame.

    For each vertex of the model: its signed `distances` to the probe, its `areas` (0 off the face), and whether it
    was left out as `covered`, in which case it has no distance. Nor has one inside the head, and that has no area.
    """

    stage: Stage
    probe: Mesh
    wire: Mesh
    distances: np.ndarray
    areas: np.ndarray
    covered: np.ndarray
    deviation: Deviation | None

    def sections(self, axis: int, level: float, other: "MeasuredStage | None" = None) -> list[np.ndarray]:
        """The (k, 2, 3) segments where a plane cuts the `other` stage's model if given, this model, and the probe."""
        meshes = [self.stage.model, self.probe]
        if other is not None:
            # Each stage places the probe in its own way; the probe is what the two have in common.
            across, model = self.stage.pose @ other.stage.pose.inverse(), other.stage.model
            meshes.insert(0, model.with_vertices(across(model.vertices)))
        return [section(mesh, axis, level) for mesh in meshes]


class MeasuredOverlay:
    """Measures each stage of an overlay when it is first asked for. Step 0 is the model before it is fitted."""

    def __init__(self, overlay: Overlay, fitted_distances: np.ndarray | None = None) -> None:
        self.overlay = overlay
        self.stages = tuple(dict.fromkeys((overlay.neutral, *overlay.iterations)))
        self._fitted_distances = fitted_distances
        self._measured: dict[Stage, MeasuredStage] = {}
        self._distance_to: SurfaceDistance | None = None
        # Thinned in the face frame, so that the net runs along the face however the file is turned.
        self._face = own_surface(overlay.probe, overlay.fitted.pose)
        self._wire = cluster(self._face, _WIRE_SPACING).mesh

    def stage(self, step: int) -> MeasuredStage:
        stage, fitted = self.stages[step], self.overlay.fitted
        if stage not in self._measured:
            model, move = stage.model, stage.pose @ fitted.pose.inverse()
            probe, wire = (mesh.with_vertices(move(mesh.vertices)) for mesh in (self._face, self._wire))
            on = on_face(model.vertices)
            hidden = on.copy()
            hidden[on] = ~visible(model, model.vertices[on])
            areas = vertex_areas(model) * (on & ~hidden)
            covered = self.overlay.covered
            if covered is None or model.faces is not fitted.model.faces:
                covered = np.zeros(len(areas), bool)
            distances = np.where(covered | hidden, np.nan, self._distances(stage))
            deviation = Deviation.of(distances, areas)
            self._measured[stage] = MeasuredStage(stage, probe, wire, distances, areas, covered, deviation)
        return self._measured[stage]

    def _distances(self, stage: Stage) -> np.ndarray:
        if stage is self.overlay.fitted and self._fitted_distances is not None:
            return self._fitted_distances
        self._distance_to = self._distance_to or SurfaceDistance(SurfaceLocator(self.overlay.probe), stage.pose)
        return self._distance_to(stage.pose.inverse()(stage.model.vertices))
