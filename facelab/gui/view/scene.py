"""The actors and lights of one view. Changes are only noted; the work is done when a frame is drawn."""

import numpy as np
import pyvista as pv
from PySide6.QtGui import QColor
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkRenderingCore import vtkActor, vtkLight, vtkPolyDataMapper, vtkRenderer, vtkTexture

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.rendering import UNTEXTURED
from facelab.gui.view.display import DisplayScan, Part
from facelab.gui.view.overlays import Cloud, ScalarMap, Shading, Solid

KEY_LIGHT = (-0.35, 0.5, 1.0)  # toward the light, in the camera's axes
RAKING_LIGHT = (-0.8, 0.5, 0.45)
CURVATURE_LIMIT = 0.15  # 1/mm; about the bend of a lip


class Scene:
    def __init__(self) -> None:
        self.renderer = vtkRenderer()
        self.scan: DisplayScan | None = None
        self.mesh: Mesh | None = None  # the scan's, or a deformed copy
        self.shading = Shading.TEXTURE
        self.scalars: ScalarMap | None = None
        self.opacity = 1.0
        self.light: tuple[float, float, float] = RAKING_LIGHT
        self.last_texture: np.ndarray | None = None  # in place of the pixels of the scan's last texture
        self.solids: dict[str, Solid] = {}
        self._pieces: dict[Part, _Piece] = {}
        self._solid_actors: dict[Solid, vtkActor] = {}
        self._curvature: ScalarMap | None = None
        self._key, self._fill = vtkLight(), vtkLight()
        for light in (self._key, self._fill):
            light.SetLightTypeToCameraLight()
            light.SetFocalPoint(0, 0, 0)
            self.renderer.AddLight(light)
        self._fill.SetPosition(0.6, -0.3, 1)

    def colouring(self) -> ScalarMap | None:
        """The colours that replace the scan's own, if any."""
        if self.scalars is not None or self.shading != Shading.CURVATURE or self.scan is None:
            return self.scalars
        if self._curvature is None or self._curvature.values is not self.scan.relief.curvature:
            limits = (-CURVATURE_LIMIT, CURVATURE_LIMIT)
            self._curvature = ScalarMap(self.scan.relief.curvature, limits, "Curvature (1/mm)", "coolwarm")
        return self._curvature

    def synchronise(self, background: QColor, rough: bool, scale: float = 1.0) -> None:
        """Brings the renderer up to date. `rough` shows the scan's preview; `scale` enlarges dots and wires."""
        self.renderer.SetBackground(background.redF(), background.greenF(), background.blueF())
        self.renderer.SetBackgroundAlpha(background.alphaF())
        raking = self.shading == Shading.LIGHT
        self._key.SetPosition(*(self.light if raking else KEY_LIGHT))
        self._key.SetIntensity(1.1 if raking else 0.75)
        self._fill.SetIntensity(0.05 if raking else 0.3)
        self._synchronise_scan(rough)
        for solid in self._solid_actors.keys() - self.solids.values():
            self.renderer.RemoveActor(self._solid_actors.pop(solid))
        for solid in self.solids.values():
            if solid not in self._solid_actors:
                self._solid_actors[solid] = _solid_actor(solid)
                self.renderer.AddActor(self._solid_actors[solid])
            look = self._solid_actors[solid].GetProperty()
            look.SetPointSize(scale * (solid.size if isinstance(solid, Cloud) else 1))
            look.SetLineWidth(scale)

    def drop_actors(self) -> None:
        """Frees their copies of the meshes in the graphics driver. `synchronise` makes them again."""
        self.renderer.RemoveAllViewProps()
        self._pieces.clear()
        self._solid_actors.clear()

    def _synchronise_scan(self, rough: bool) -> None:
        parts = self.scan.parts if self.scan else ()
        preview = (self.scan.preview,) if self.scan and self.scan.preview else ()
        for part in self._pieces.keys() - {*parts, *preview}:
            self.renderer.RemoveActor(self._pieces.pop(part).actor)
        for piece in self._pieces.values():
            piece.actor.SetVisibility(False)
        if self.mesh is None or self.opacity == 0:
            return
        for part in preview if rough and preview else parts:
            if part not in self._pieces:
                self._pieces[part] = _Piece(part)
                self.renderer.AddActor(self._pieces[part].actor)
            if part is parts[-1] and self.last_texture is not None:
                self._pieces[part].repaint(self.last_texture, parts[0].colours is not None)
            self._pieces[part].show(self.mesh, self.colouring(), self.shading == Shading.TEXTURE, self.opacity)


class _Piece:
    """The actor of one `Part`. It hands arrays to the driver again only when they have changed."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._data = pv.PolyData()
        self._data.SetPolys(pv.CellArray.from_regular_cells(part.faces))
        self._mesh: Mesh | None = None
        self._colours: np.ndarray | None = None
        self._texture = None if part.texture is None else _texture(part.texture)
        if part.uv is not None:
            self._data.GetPointData().SetTCoords(numpy_to_vtk(part.uv))
        self._pixels, self._beside_colours = part.texture, False
        self.actor = _actor(self._data)

    def repaint(self, pixels: np.ndarray, beside_colours: bool) -> None:
        """Gives its texture other pixels. `beside_colours` lights it as the vertex colours around it are."""
        if pixels is not self._pixels:
            self._pixels, self._texture, self._beside_colours = pixels, _texture(pixels), beside_colours

    def show(self, mesh: Mesh, scalars: ScalarMap | None, own_colours: bool, opacity: float) -> None:
        part = self._part
        if mesh is not self._mesh:
            self._mesh = mesh
            self._data.SetPoints(pv.vtk_points(part.take(mesh.vertices), deep=False))
            self._data.GetPointData().SetNormals(numpy_to_vtk(part.take(mesh.shading_normals)))
        own_colours = own_colours and scalars is None
        colours = scalars.rgb if scalars else part.colours if own_colours else None
        if colours is not self._colours:
            self._colours = colours
            _colour_points(self._data, part.take(scalars.rgb) if scalars else colours)
        texture = self._texture if own_colours else None
        self.actor.SetTexture(texture)  # type: ignore[arg-type]
        self.actor.SetVisibility(True)
        # A photograph has its own shadows, and a scale's colours must stay readable, so both are lit more evenly.
        ambient = 0.62 if texture and not self._beside_colours else 0.42 if texture or colours is not None else 0.12
        look = self.actor.GetProperty()
        look.SetColor([1.0] * 3 if texture else [part / 255 for part in UNTEXTURED])
        look.SetAmbient(ambient)
        look.SetDiffuse(1.08 - ambient)
        look.SetSpecular(0 if texture or colours is not None else 0.1)
        look.SetOpacity(opacity)


def _actor(data: pv.PolyData) -> vtkActor:
    mapper = vtkPolyDataMapper()
    mapper.SetInputData(data)
    mapper.SetColorModeToDirectScalars()
    actor = vtkActor()
    actor.SetMapper(mapper)
    actor.GetProperty().SetSpecularPower(25)
    return actor


def _colour_points(data: pv.PolyData, rgb: np.ndarray | None) -> None:
    data.GetPointData().SetScalars(None if rgb is None else numpy_to_vtk(np.ascontiguousarray(rgb)))


def _texture(pixels: np.ndarray) -> vtkTexture:
    image = vtkImageData()
    image.SetDimensions(pixels.shape[1], pixels.shape[0], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(pixels.reshape(-1, 3)))
    texture = vtkTexture()
    texture.SetInputData(image)
    texture.InterpolateOn()
    return texture


def _solid_actor(solid: Solid) -> vtkActor:
    if isinstance(solid, Cloud):
        data = pv.PolyData(np.asarray(solid.points, float))
    else:
        data = pv.PolyData.from_regular_faces(solid.mesh.vertices, solid.mesh.faces)
        data.GetPointData().SetNormals(numpy_to_vtk(solid.mesh.shading_normals))
    _colour_points(data, solid.scalars.rgb if solid.scalars else None if isinstance(solid, Cloud) else solid.colours)
    actor = _actor(data)
    look = actor.GetProperty()
    colour = QColor(solid.colour)
    look.SetColor(colour.redF(), colour.greenF(), colour.blueF())
    look.SetAmbient(0.3)
    look.SetDiffuse(0.75)
    if isinstance(solid, Cloud):
        look.LightingOff()
    else:
        look.SetOpacity(solid.opacity)
        if solid.wireframe:
            look.SetRepresentationToWireframe()
            look.LightingOff()
    return actor
