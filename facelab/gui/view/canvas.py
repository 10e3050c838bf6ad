"""Renders scenes to pictures with their depths.

All views share one hidden OpenGL widget and show its pictures. So markers can be repainted without rendering again,
shaders are compiled once, and the rest of the window is not composed through OpenGL, which is slow in software.
"""

import atexit
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QImage, QPainter
from pyvistaqt import QtInteractor
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkFloatArray, vtkUnsignedCharArray
from vtkmodules.vtkRenderingCore import vtkRenderer

from facelab.core.errors import FaceLabError
from facelab.gui.view.camera import Camera

HIDDEN_BEHIND = 2.0  # mm; points of a smoothed or filled surface may lie a little under the scan
_TILE, _OVERLAP = 1536, 48  # pixels; without the overlap, a large dot would be cut off at the edge of a tile


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture, the camera it was taken with, and its z-buffer (rows from the top) between two clipping planes."""

    image: QImage
    camera: Camera
    z_buffer: np.ndarray
    clipping: tuple[float, float]

    @property
    def size(self) -> tuple[int, int]:
        return self.z_buffer.shape[1], self.z_buffer.shape[0]

    def depths(self, pixels: np.ndarray) -> np.ndarray:
        """How far from the eye the surface is at pixels (..., 2); infinite where there is none."""
        inside = np.clip(np.nan_to_num(pixels), 0, np.array(self.size) - 1).astype(int)
        z = self.z_buffer[inside[..., 1], inside[..., 0]].astype(float)
        near, far = self.clipping
        depths = near + z * (far - near) if self.camera.orthographic else near * far / (far - z * (far - near))
        return np.where(z < 1, depths, np.inf)

    def shows(self, points: np.ndarray) -> np.ndarray:
        """(n,) whether no surface hides each point."""
        pixels, depths = self.camera.project(points, self.size)
        # On a steep slope one pixel spans many depths, so the farthest of its neighbours decides.
        around = pixels[:, None] + np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
        return depths <= self.depths(around).max(axis=1) + HIDDEN_BEHIND


@cache
def widget() -> QtInteractor:
    """It is never shown and takes no input, so it needs none of VTK's interaction."""
    hidden = QtInteractor(off_screen=True, multi_samples=0, auto_update=False, lighting="none")
    hidden.resize(16, 16)
    hidden.grabFramebuffer()  # gives a hidden widget its OpenGL context
    atexit.register(hidden.close)
    return hidden


def render(renderer: vtkRenderer, camera: Camera, size: tuple[int, int], region: QRect | None = None) -> Frame:
    """The scene as `camera` (in its coordinates) sees it in a picture of `size`, or only a `region` of that."""
    if not widget().isValid():
        raise FaceLabError("The 3D view needs OpenGL 3.2. Update the graphics driver, or install Mesa.")
    region = region or QRect(0, 0, *size)
    width, height = region.width(), region.height()
    _aim(renderer, camera, size, region)
    window = widget().render_window
    if not window.HasRenderer(renderer):
        window.AddRenderer(renderer)
    for each in window.GetRenderers():
        each.SetDraw(each is renderer)
    window.MakeCurrent()
    window.SetSize(width, height)
    window.Render()
    colours, z_buffer = vtkUnsignedCharArray(), vtkFloatArray()
    window.GetRGBACharPixelData(0, 0, width - 1, height - 1, 1, colours, 0)
    window.GetZbufferData(0, 0, width - 1, height - 1, z_buffer)
    pixels = vtk_to_numpy(colours).reshape(height, width, 4)[::-1].copy()
    if renderer.GetBackgroundAlpha():
        pixels[..., 3] = 255
    image = QImage(pixels.data, width, height, QImage.Format.Format_RGBA8888_Premultiplied)
    image = image.convertedTo(QImage.Format.Format_ARGB32_Premultiplied)
    depth = vtk_to_numpy(z_buffer).reshape(height, width)[::-1]
    return Frame(image, camera, depth, renderer.GetActiveCamera().GetClippingRange())


def render_smoothly(renderer: vtkRenderer, camera: Camera, size: tuple[int, int], fine: int) -> QImage:
    """A picture of any size, rendered in tiles `fine` times as large and shrunk, which smooths its edges."""
    image = QImage(*size, QImage.Format.Format_ARGB32_Premultiplied)
    with QPainter(image) as painter:
        painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Source)
        for left, top in product(range(0, size[0], _TILE), range(0, size[1], _TILE)):
            kept = QRect(left, top, _TILE, _TILE) & image.rect()
            region = kept.adjusted(-_OVERLAP, -_OVERLAP, _OVERLAP, _OVERLAP) & image.rect()
            large = QRect(region.topLeft() * fine, region.size() * fine)
            tile = render(renderer, camera, (size[0] * fine, size[1] * fine), large).image
            tile = tile.scaledToWidth(region.width(), Qt.TransformationMode.SmoothTransformation)
            painter.drawImage(kept, tile, kept.translated(-region.topLeft()))
    return image


def release(renderer: vtkRenderer) -> None:
    """Frees what a renderer holds in the graphics driver."""
    if window := renderer.GetRenderWindow():
        window.MakeCurrent()
        window.RemoveRenderer(renderer)


def _aim(renderer: vtkRenderer, camera: Camera, size: tuple[int, int], region: QRect) -> None:
    half_height = camera.mm_per_pixel(size) * region.height() / 2
    lens = renderer.GetActiveCamera()
    lens.SetPosition(*camera.eye)
    lens.SetFocalPoint(*camera.target)
    lens.SetViewUp(*camera.axes[1])
    lens.SetParallelProjection(camera.orthographic)
    lens.SetParallelScale(half_height)
    lens.SetViewAngle(2 * np.degrees(np.arctan(half_height / camera.distance)))
    lens.SetWindowCenter(
        (2 * region.x() + region.width() - size[0]) / region.width(),
        (size[1] - 2 * region.y() - region.height()) / region.height(),
    )
    renderer.ResetCameraClippingRange()
