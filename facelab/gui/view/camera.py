"""Where a view looks from. The camera lives in the face frame, so views of different scans can share one."""

from dataclasses import dataclass, field, replace

import numpy as np

from facelab.core.geometry.transform import Transform, rotation

VIEWPOINTS = {
    "front": (0, 0),
    "right": (90, 0),
    "left": (-90, 0),
    "right oblique": (45, 0),
    "left oblique": (-45, 0),
    "below": (0, -55),
    "above": (0, 50),
}
"""Yaw and pitch in degrees. Sides are the subject's."""

FACE_CENTRE = (0.0, -5.0, -40.0)
FACE_RADIUS = 108.0


@dataclass(frozen=True, eq=False)
class Camera:
    """`axes` has the rows right, up and toward the viewer. `radius` mm around `target` fit the view's shorter side.

    Zooming changes the radius, like a lens, so the eye never ends up inside the head.
    Pixels count from the top left corner of a view of `size` (width, height).
    """

    axes: np.ndarray = field(default_factory=lambda: np.eye(3))
    target: np.ndarray = field(default_factory=lambda: np.array(FACE_CENTRE))
    radius: float = FACE_RADIUS
    orthographic: bool = False
    view_scale: float = 1.0  # the size of face that it is fitted to, against an adult's

    @property
    def distance(self) -> float:
        return max(700.0, 4 * self.radius)

    @property
    def eye(self) -> np.ndarray:
        return self.target + self.distance * self.axes[2]

    def mm_per_pixel(self, size: tuple[float, float]) -> float:
        return 2 * self.radius / max(1, min(size))

    def project(self, points: np.ndarray, size: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        """The pixels (n, 2) of points (n, 3), and their depths (n,) in mm from the eye."""
        local = (points - self.target) @ self.axes.T
        depths = self.distance - local[:, 2]
        plane = local[:, :2] * (1, -1) / self.mm_per_pixel(size)
        if not self.orthographic:
            plane *= self.distance / np.maximum(depths, 1e-3)[:, None]
        return plane + np.array(size) / 2, depths

    def unproject(self, pixel: tuple[float, float], depth: float, size: tuple[float, float]) -> np.ndarray:
        """The point seen at a pixel, `depth` mm from the eye."""
        plane = (np.array(pixel) - np.array(size) / 2) * (1, -1) * self.mm_per_pixel(size)
        if not self.orthographic:
            plane *= depth / self.distance
        return self.target + plane @ self.axes[:2] + (self.distance - depth) * self.axes[2]

    def moved(self, motion: Transform) -> "Camera":
        return replace(self, axes=self.axes @ motion.rotation.T, target=motion(self.target))

    def fitted(self, view_scale: float) -> "Camera":
        """The same view of a face of another size."""
        factor = view_scale / self.view_scale
        return replace(self, target=factor * self.target, radius=factor * self.radius, view_scale=view_scale)

    def facing(self, viewpoint: str) -> "Camera":
        yaw, pitch = VIEWPOINTS[viewpoint]
        return replace(self, axes=rotation(yaw, pitch, 0))

    def turned(self, yaw: float, pitch: float, pivot: np.ndarray, upright: bool) -> "Camera":
        """Turned by degrees about `pivot`. `upright` turns about the face's own vertical, so it never tilts."""
        nodded = rotation(0, pitch, 0) @ self.axes
        axes = nodded @ rotation(yaw, 0, 0) if upright else rotation(yaw, 0, 0) @ nodded
        return replace(self, axes=axes, target=pivot + (self.axes @ (self.target - pivot)) @ axes)

    def panned(self, right: float, down: float, size: tuple[float, float]) -> "Camera":
        """With the picture shifted by some pixels."""
        return replace(self, target=self.target - self.mm_per_pixel(size) * np.array([right, -down]) @ self.axes[:2])

    def zoomed(self, factor: float, pixel: tuple[float, float], size: tuple[float, float]) -> "Camera":
        """Magnified about a pixel, which keeps showing the same spot."""
        radius = float(np.clip(self.radius / factor, min(2.0, self.radius), max(3000.0, self.radius)))
        spot = self.unproject(pixel, self.distance, size)
        return replace(self, radius=radius, target=spot + (self.target - spot) * radius / self.radius)
