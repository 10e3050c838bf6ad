"""Fusing the frames of one capture into one surface, with less noise and fewer gaps than any of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.depth import DepthMap, Grid
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.registration import FIXED_SIZE, register, shape_of
from facelab.core.geometry.transform import Transform
from facelab.core.matching.protocol import Face, stacked
from facelab.core.matching.robust import Robust, enrolled, log_ratios

_LEFT, _BOTTOM, _WIDTH, _HEIGHT = -90.0, -120.0, 180.0, 230.0  # of the fused surface in the face frame, mm
_WIDTHS = (5.0, 4.0, 3.0, 2.0, 2.0, 1.5, 1.5, 1.0)  # of the loss at each step of a registration, mm
_SAME_FACE = 3.0  # the least log likelihood ratio of two frames of one capture; simulated ones give 8 to 25
_AGREEING = 0.5  # of the typical one, which a frame must reach too
_LEAST_NOISE = 0.3  # mm: registration is no better, so no frame counts as cleaner
_LEAST_WEIGHT = 0.05  # of the median: what no frame saw better is left open
_STEEPEST = 12.0  # mm between neighbours that are still joined up


@dataclass(frozen=True, eq=False)
class Fusion:
    """The face seen from the front, in the coordinates of the frame `reference`.

    `left_out` says, by position, why a frame is no part of it.
    """

    mesh: Mesh
    reference: int
    left_out: dict[int, str]


def fuse(frames: Sequence[Face]) -> Fusion:
    """Registers frames rigidly and averages their skin, each by how well it saw a place. Refuses mixed people."""
    reference, left_out = _choose_reference(frames)
    used = [frame for position, frame in enumerate(frames) if position not in left_out]
    target = frames[reference]
    spacing = float(np.clip(target.quality.spacing_mm if target.quality else 0, 1, 2))
    grid = Grid(_LEFT, _BOTTOM, spacing, int(_HEIGHT / spacing), int(_WIDTH / spacing))
    surface, motions = target.depth, [Transform()] * len(used)
    for _ in range(2):  # the second time on to the fused surface, which is cleaner and wider than the reference
        motions = [_registered(frame, surface, start) for frame, start in zip(used, motions, strict=True)]
        surface = _averaged(used, motions, grid)
    mesh = surface.mesh()
    mesh, _ = mesh.select(np.ptp(mesh.vertices[mesh.faces.T, 2], axis=0) < _STEEPEST)
    return Fusion(mesh.with_vertices(target.frame.inverse()(mesh.vertices)), reference, left_out)


def _choose_reference(frames: Sequence[Face]) -> tuple[int, dict[int, str]]:
    """The frame that agrees best with the others, and why some of those cannot be used."""
    method, prepared, left_out = Robust(), {}, {}
    for position, frame in enumerate(frames):
        try:
            prepared[position] = method.prepare(frame)
        except FaceLabError as error:
            left_out[position] = str(error)
    if not prepared:
        raise FaceLabError(left_out[0])
    positions, gallery = np.array(list(prepared)), stacked([*map(enrolled, prepared.values())])
    ratios = np.array([log_ratios(method.compare(probe, gallery).scores) for probe in prepared.values()])
    if len(positions) == 1:
        return int(positions[0]), left_out
    np.fill_diagonal(ratios, np.nan)
    typical = np.nanmedian(ratios, axis=1)
    best = typical.argmax()
    if 2 * (ratios[best] < _SAME_FACE).sum() >= len(positions):
        raise FaceLabError("These scans show different faces, so they are not frames of one capture. Give just one.")
    odd = positions[ratios[best] < max(_SAME_FACE, _AGREEING * typical[best])].tolist()
    return int(positions[best]), left_out | dict.fromkeys(odd, "It agrees too little with the other frames.")


def _registered(frame: Face, target: DepthMap, start: Transform) -> Transform:
    """From a frame's own face frame to the target's."""
    places = frame.depth.grid.points()[::3, ::3].reshape(-1, 2)
    points = frame.depth.sample(places[np.linalg.norm(places / (62, 75), axis=1) < 1])
    shape = shape_of(points)._replace(size_stiffness=FIXED_SIZE if frame.sized else 1.0)
    return register(shape, target, start, _WIDTHS).pose


def _averaged(frames: Sequence[Face], motions: Sequence[Transform], grid: Grid) -> DepthMap:
    """The mean depth by each frame's samples and noise, in which a depth far from the median counts for little."""
    depths, weights = np.zeros((2, len(frames), grid.rows, grid.columns), np.float32)
    noises = np.array([frame.noise for frame in frames])[:, None, None]
    noises = np.maximum(noises, max(_LEAST_NOISE, 0.7 * np.median(noises)))  # so that no one frame outweighs the rest
    for layer, (frame, motion) in enumerate(zip(frames, motions, strict=True)):
        # Averaging takes out noise, so each frame needs less smoothing than it would alone.
        quality = frame.quality and replace(frame.quality, noise_mm=frame.noise / np.sqrt(len(frames)))
        surface = replace(frame, quality=quality).cleaned(grid, 0.0, motion @ frame.frame)
        depths[layer] = np.where(surface.measured, surface.depth, 0)
        weights[layer] = surface.measured * (surface.density + 1e-4) / noises[layer] ** 2
    order = np.argsort(depths, axis=0)
    below = np.cumsum(np.take_along_axis(weights, order, 0), axis=0)
    median = np.take_along_axis(np.take_along_axis(depths, order, 0), (below < below[-1] / 2).sum(0)[None], 0)
    weights /= 1 + ((depths - median) / (2 * noises)) ** 2
    total = weights.sum(0)
    seen = total > _LEAST_WEIGHT * np.median(total[total > 0])
    return DepthMap(np.where(seen, (weights * depths).sum(0) / (total + 1e-30), np.float32(np.nan)), seen, grid)
