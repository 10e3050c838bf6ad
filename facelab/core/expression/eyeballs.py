"""Keeping a coloured scan's eyeballs still while the surface that shows them moves with the lids.

The triangles of the eyes get a small texture of their own, taken from the front. For each expression, every pixel
between the lids is given the colour of the place that it has moved to.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import distance_transform_edt

from facelab.core.expression.lids import eyes_of
from facelab.core.expression.mouth import faces_touching
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.rendering import Pixels, encoded
from facelab.core.geometry.vectors import smoothstep
from facelab.core.template.fit import TemplateFit

_STEP = 0.16  # mm a pixel
_BORDER = 2.0  # mm around the opening within which a triangle's corner makes it one of the eye's
_EDGE = 1.0  # mm inside the lids' edges from which the eyeball's colour is continued under them
_UNSEEN = 4  # a change of colour, out of 255, that is not worth a further material


class Eyeballs:
    """`appearance` is the scan's with the eyes' texture as its last, whose pixels are `at_rest`. Make it with `of`."""

    @classmethod
    def of(cls, mesh: Mesh, appearance: Appearance, fit: TemplateFit) -> "Eyeballs | None":
        """None for a scan with no colour or no open eye."""
        if appearance.vertex_colours is None and not appearance.textures:
            return None
        points, near = fit.pose.inverse()(mesh.vertices), np.zeros(len(mesh.vertices), bool)
        for eye in (eye for eye in eyes_of(fit) if eye.openness):
            some = np.flatnonzero(np.abs(points[:, 1] - eye.upper[12]) < 20)
            x, y, z = points[some].T
            upper, lower = eye.edges(x)
            between = (x > eye.x[0]) & (x < eye.x[-1]) & (y < upper + _BORDER) & (y > lower - _BORDER)
            near[some[between & (np.abs(z - eye.depth[12]) < 12)]] = True
        faces = faces_touching(mesh.faces, near)
        return cls(Mesh(points, mesh.faces), appearance, fit, faces) if len(faces) else None

    def __init__(self, mesh: Mesh, appearance: Appearance, fit: TemplateFit, faces: np.ndarray) -> None:
        self._scan_appearance, self._to_template = appearance, fit.pose.inverse()
        part, self._members = mesh.select(faces)
        self._corner = part.vertices[:, :2].min(0) - 1
        columns, rows = ((part.vertices[:, :2].max(0) + 1 - self._corner) / _STEP).astype(int).clip(max=1024)
        pixels = Pixels.of(part, tuple(self._corner), _STEP, (rows, columns))
        self.at_rest = np.zeros((rows, columns, 3), np.uint8)
        self.at_rest[pixels.covers] = pixels._replace(faces=faces[pixels.faces]).colours(mesh, appearance).round()
        nearest = distance_transform_edt(~pixels.covers, return_distances=False, return_indices=True)
        self.at_rest = self.at_rest[nearest[0], nearest[1]]

        x, y = self._corner[0] + _STEP * np.arange(columns), self._corner[1] + _STEP * np.arange(rows)[:, None]
        right, left = eyes_of(fit)
        upper, lower = np.where(x < 0, right.edges(x), left.edges(x))
        inside = np.minimum(upper - y, y - lower)
        under_lids = np.clip(y, lower + _EDGE, np.maximum(upper - _EDGE, lower + _EDGE))
        self._eyeball = self.at_rest.reshape(-1, 3)[
            self._nearest((x + 1j * under_lids - complex(*self._corner)) / _STEP).ravel()
        ]
        shown = (inside > 0) & pixels.covers
        self._pixels, self._shares = np.flatnonzero(shown), smoothstep(inside[shown], 0, _EDGE)[:, None]
        self._above = np.searchsorted(self._pixels, self._pixels + columns).clip(max=max(len(self._pixels) - 1, 0))
        self._stacked = self._pixels[self._above] == self._pixels + columns
        self._left = (x[self._pixels % columns] > 0).astype(int)
        chosen = shown[pixels.covers]
        self._corners, self._weights = part.faces[pixels.faces[chosen]], pixels.weights[chosen].astype(np.float32)

        self._uv = (part.vertices[:, :2] - self._corner + _STEP / 2) / _STEP / (columns, rows)
        uv, numbers = appearance.corner_uv, appearance.face_texture
        uv = np.zeros((len(mesh.faces), 3, 2), np.float32) if uv is None else uv.copy()
        numbers = np.full(len(mesh.faces), -1, np.int16) if numbers is None else numbers.copy()
        uv[faces], numbers[faces] = self._uv[part.faces], len(appearance.textures)
        textures = (*appearance.textures, encoded(self.at_rest))
        self.appearance = Appearance(appearance.vertex_colours, uv, numbers, textures)

    def texture(self, vertices: np.ndarray) -> np.ndarray:
        """The eyes' texture (rows from the bottom, columns, 3) when the mesh has these vertices."""
        moved = (self._to_template(vertices[self._members])[:, :2] - self._corner) / _STEP
        places = np.einsum("kc,kc->k", self._weights, (moved @ [1, 1j]).astype(np.complex64)[self._corners])
        # What a coarse mesh leaves open of a shut eye lies in the shadow of the lashes.
        heights = np.bincount(self._left, (places[self._above] - places).imag * self._stacked, 2)
        light = 0.3 + 0.7 * smoothstep(heights / np.bincount(self._left, self._stacked, 2).clip(1), 0.15, 0.55)
        texture = self.at_rest.copy().reshape(-1, 3)
        own = texture.take(self._pixels, 0)
        colours = own + self._shares * (self._eyeball.take(self._nearest(places), 0) - own.astype(np.float32))
        texture[self._pixels] = colours * light[self._left, None]
        return texture.reshape(self.at_rest.shape)

    def moved(self, vertices: np.ndarray) -> Appearance:
        """The appearance for these vertices: the scan's own if the eyes look the same, and never a first texture."""
        texture, scan = self.texture(vertices), self._scan_appearance
        if np.abs(texture.astype(np.int16) - self.at_rest).max() <= _UNSEEN:
            return scan
        if scan.textures or scan.vertex_colours is None:
            return replace(self.appearance, textures=(*scan.textures, encoded(texture)))
        columns, rows = (self._uv * texture.shape[1::-1]).astype(int).clip(0, np.array(texture.shape[1::-1]) - 1).T
        changed = (texture[rows, columns] != self.at_rest[rows, columns]).any(1)
        colours = scan.vertex_colours.copy()
        colours[self._members[changed]] = texture[rows[changed], columns[changed]]
        return replace(scan, vertex_colours=colours)

    def _nearest(self, places: np.ndarray) -> np.ndarray:
        """The number of the pixel at each place, which is its column plus its row times 1j."""
        rows, columns = self.at_rest.shape[:2]
        row, column = (places.imag + 0.5).astype(int), (places.real + 0.5).astype(int)
        return row.clip(0, rows - 1) * columns + column.clip(0, columns - 1)
