"""Reading a mesh's colour without drawing it."""

import io

import numpy as np
from PIL import Image

from facelab.core.geometry.mesh import Appearance, Mesh

_UNTEXTURED = 200


def face_colours(mesh: Mesh, appearance: Appearance, faces: np.ndarray) -> np.ndarray | None:
    """(n, 3) from 0 to 255: the colour at the middle of each of those faces. None if the scan has no colour."""
    if not appearance.textures or appearance.corner_uv is None or appearance.face_texture is None:
        return None if appearance.vertex_colours is None else appearance.vertex_colours[mesh.faces[faces]].mean(1)
    colours = np.full((len(faces), 3), float(_UNTEXTURED))
    for number, encoded in enumerate(appearance.textures):
        image = Image.open(io.BytesIO(encoded))
        image.draft("RGB", (512, 512))  # a JPEG decodes several times faster at a reduced size
        pixels = np.asarray(image.convert("RGB"))
        own = appearance.face_texture[faces] == number
        u, v = appearance.corner_uv[faces[own]].mean(1).T % 1
        colours[own] = pixels[((1 - v) * (image.height - 1)).astype(int), (u * (image.width - 1)).astype(int)]
    return colours
