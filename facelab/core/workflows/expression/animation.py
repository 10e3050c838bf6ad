"""An expression as an animation from neutral and back: a glTF file with morph targets, or an animated picture."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.expression.blend import Blend
from facelab.core.formats.morph_gltf import MorphMesh, encode_animation
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.rendering import encoded, render
from facelab.core.geometry.transform import Transform
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.study.study import Study
from facelab.core.workflows.expression.model import DeformableModel, Frame, drawable

ANIMATIONS = {".glb": "glTF with morph targets", ".gif": "Animated GIF", ".webp": "Animated WebP"}
CYCLE = 2.4  # seconds from neutral to the full expression and back
_TARGETS = 4  # lips part late, so one straight morph would not do
_FRAMES = 30
_WIDTH, _EXTENT, _CENTRE = 440, (190.0, 230.0), np.array([0.0, -3, -40])  # pixels, and mm in the face frame


def is_animation(path: AnyPath) -> bool:
    return Path(path).suffix.lower() in ANIMATIONS


def strength_at(seconds: float) -> float:
    """From 0 to 1 and back, once in a `CYCLE`."""
    return float(np.sin(np.pi * seconds / CYCLE) ** 2)


def write_animation(
    study: Study,
    model: DeformableModel,
    blend: Blend,
    path: AnyPath,
    *,
    teeth: bool = False,
    axes: np.ndarray | None = None,
    progress: Progress = silent,
) -> None:
    """Writes the kind of file that the path's ending names. Invented `teeth` are left out unless asked for.

    A picture looks along `axes` (3, 3), whose rows are right, up and toward the viewer in the face frame.
    """
    if not is_animation(path):
        raise FaceLabError(f"{Path(path).name}: end an animation's name in {', '.join(ANIMATIONS)}.")

    def frame(strength: float) -> Frame:
        movement = model.movement(replace(blend, intensity=blend.intensity * strength))
        return model.frame(movement, teeth=teeth, unfold=True)

    with study.outputs.file(path) as target:
        if target.suffix.lower() == ".glb":
            frames = [frame(step / _TARGETS) for step in range(_TARGETS + 1)]
            target.write_bytes(_gltf(model, frames, blend.expression, teeth))
            return
        view = Transform(np.eye(3) if axes is None else axes) @ Transform(translation=-_CENTRE) @ model.target.frame
        appearance, pictures = drawable(model.synthesizer)[1], []
        for step in range(_FRAMES // 2 + 1):
            progress("Drawing the animation", step, _FRAMES // 2 + 1)
            layers = _layers(model, appearance, frame(strength_at(CYCLE * step / _FRAMES)))
            pictures.append(render([(m.with_vertices(view(m.vertices)), look) for m, look in layers], _EXTENT, _WIDTH))
        if target.suffix.lower() == ".gif":  # one palette for all, or the colours would flicker
            palette = pictures[-1].quantize(255)
            pictures = [picture.quantize(palette=palette) for picture in pictures]
        following = pictures[1:] + pictures[-2:0:-1]
        pictures[0].save(target, save_all=True, append_images=following, duration=1000 * CYCLE / _FRAMES, loop=0)


def _layers(model: DeformableModel, appearance: Appearance, frame: Frame) -> list[tuple[Mesh, Appearance]]:
    if frame.eyes is not None:
        appearance = replace(appearance, textures=(*appearance.textures[:-1], encoded(frame.eyes)))
    inside = [(frame.interior.mesh, Appearance(frame.interior.colours))] if frame.interior else []
    return [(model.mesh.with_vertices(frame.vertices), appearance), *inside]


def _gltf(model: DeformableModel, frames: list[Frame], expression: str, teeth: bool) -> bytes:
    synthesizer, to_metres = model.synthesizer, Transform(scale=1e-3) @ model.target.frame
    shapes = [to_metres(frame.vertices) for frame in frames]
    meshes = [MorphMesh("face", model.mesh.faces, synthesizer.appearance, shapes)]
    if teeth and frames[-1].interior:
        insides = [synthesizer.interior(*frame.movement, frame.vertices) for frame in frames]
        shapes = [to_metres(each.mesh.vertices) for each in insides]
        meshes.append(MorphMesh("invented teeth", insides[-1].mesh.faces, Appearance(insides[-1].colours), shapes))
    times = np.linspace(0, CYCLE, 2 * _FRAMES + 1)
    steps = _TARGETS * np.array([strength_at(time) for time in times])
    weights = np.maximum(1 - np.abs(steps[:, None] - np.arange(1, _TARGETS + 1)), 0)
    names = [f"{expression} {step / _TARGETS:.0%}" for step in range(1, _TARGETS + 1)]
    return encode_animation(meshes, names, times, weights)
