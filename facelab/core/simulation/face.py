"""FaceLab's own parametric face: any number of made-up people, each with nine expressions."""

from functools import lru_cache

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.vectors import smoothstep
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.simulation.paint import Complexion, paint
from facelab.core.simulation.scanner import shares
from facelab.core.simulation.sculpt import Head, average_head
from facelab.core.simulation.variation import ACTIONS, EXPRESSIONS, TRAITS, drift, motion, pushed

_TEETH, _THROAT = (244, 236, 222), (58, 22, 26)


def make_face(
    seed: int | None = None, expression: str = "neutral", *, spacing: float = 1.5, sitting: int = 0
) -> tuple[Mesh, Appearance, LandmarkSet]:
    """One person's head from ear to ear in the face frame, its vertex colours, and its 20 landmarks.

    `seed` names the person; None is the symmetric average. Vertices lie about `spacing` mm apart over the face,
    and all faces of one spacing share their triangles, which wind outwards. Sitting 0 is the person as defined;
    any other adds that day's slight changes of soft tissue and of the expression's strength.
    """
    if expression not in EXPRESSIONS:
        raise FaceLabError(f"There is no expression '{expression}'. Choose from: {', '.join(EXPRESSIONS)}.")
    head = average_head(spacing)
    points, actions, complexion = head.points.copy(), dict(EXPRESSIONS[expression]), Complexion()
    if seed is not None:
        rng = np.random.default_rng([seed, 0])
        complexion = Complexion.random(rng)
        points = _identity(head, rng)
        habits = dict(zip(ACTIONS, rng.uniform(0.7, 1.25, len(ACTIONS)), strict=True))
        actions = {name: strength * habits[name] for name, strength in actions.items()}
    if sitting:
        rng = np.random.default_rng([seed or 0, sitting, list(EXPRESSIONS).index(expression)])
        points += 0.3 * drift(head.points, rng, 70)
        effort = rng.uniform(0.75, 1.15)
        actions = {name: strength * effort for name, strength in actions.items()}
    colours = paint(head, complexion)
    if actions:
        shut = points[head.seam].copy()
        points += motion(head, actions)
        _line_mouth(shut, points[head.seam], colours[head.seam])

    faces, corners, parts = _topology(spacing)
    vertices = points.reshape(-1, 3)
    landmarks = LandmarkSet.from_positions(MANUAL, np.einsum("nc,nck->nk", parts, vertices[corners]), Source.IMPORTED)
    appearance = Appearance(colours.reshape(-1, 3).clip(0, 255).astype(np.uint8))
    return Mesh(vertices, faces.copy()), appearance, landmarks


def _grid_triangles(rows: int, columns: int) -> np.ndarray:
    """(m, 3) triangles over a grid whose rows go up and columns go right, facing the viewer."""
    index = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    right_half = (np.arange(columns - 1) >= columns // 2)[:, None]  # mirrored diagonals keep a symmetric grid so
    return np.where(right_half, np.dstack([a, b, c, a, c, d]), np.dstack([a, b, d, b, c, d])).reshape(-1, 3)


def _identity(head: Head, rng: np.random.Generator) -> np.ndarray:
    strengths = rng.normal(size=len(TRAITS) + 4).clip(-2, 2)
    points = head.points + pushed(head.points, TRAITS.values(), strengths[4:]) + 0.6 * drift(head.points, rng, 100)
    points += 0.3 * drift(head.points, rng, 45)
    centre = np.array([0, 10, -30])
    return centre + (points - centre) * (1 + 0.025 * strengths[0] + 0.022 * strengths[1:4])


def _line_mouth(shut: np.ndarray, seam: np.ndarray, colours: np.ndarray) -> None:
    """Where the lips have parted, folds the six rows of their seam into the upper teeth and a hollow behind them."""
    span = seam[-1] - seam[0]
    gap = np.maximum(span[:, 1] - (shut[-1] - shut[0])[:, 1] - 1, 0)
    parted = smoothstep(gap, 0, 2)[:, None]
    teeth = np.minimum(0.6, 6 / np.maximum(gap, 1))
    lining = [(0.9, 16, _THROAT), (teeth + 0.08, 4.5, _THROAT), (teeth, 3, _TEETH), (0.04, 3, _TEETH)]
    for row, (drop, depth, colour) in enumerate(lining, start=1):
        inside = seam[-1] - np.reshape(drop, (-1, 1)) * span
        inside[:, 2] -= depth * smoothstep(gap, 0, 8)
        seam[row] += parted * (inside - seam[row])
        colours[row] += parted * (colour - colours[row])


@lru_cache(maxsize=4)
def _topology(spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The triangles, and for each landmark the corners (20, 3) of the one it lies on and its share of each."""
    points = average_head(spacing).points
    faces, vertices = _grid_triangles(*points.shape[:2]), points.reshape(-1, 3)
    places = average_landmarks().positions(MANUAL)
    corners = faces[[rasterize(vertices, faces, (x, y), 1.0, (1, 1))[1].item() for x, y, _ in places]]
    return faces, corners, shares(vertices[corners], places)
