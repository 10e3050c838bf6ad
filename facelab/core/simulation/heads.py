"""Simulated people: a family of heads, a person drawn from it, and that person's head on one day.

All heads of a family share their triangles, and its 20 landmarks are vertices. The families are in `families.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.simulation.shapes import Rng, smooth_field

# Mean weight of each action unit; a name stands for the units of both sides.
EXPRESSIONS: dict[str, dict[str, float]] = {
    "neutral": {},
    "smile": {"mouthSmile": 0.75, "cheekSquint": 0.35, "mouthDimple": 0.2, "eyeSquint": 0.2},
    "happy": {"mouthSmile": 0.95, "jawOpen": 0.3, "mouthUpperUp": 0.5, "cheekSquint": 0.6, "mouthLowerDown": 0.3},
    "angry": {"browDown": 0.9, "mouthPress": 0.6, "noseSneer": 0.35, "eyeSquint": 0.5, "mouthShrugLower": 0.3},
    "surprise": {"jawOpen": 0.6, "browInnerUp": 0.8, "browOuterUp": 0.8, "eyeWide": 0.7, "mouthFunnel": 0.2},
    "inflated": {"cheekPuff": 1.0, "mouthPress": 0.3, "mouthPucker": 0.2},
    "deflated": {"cheekPuff": -0.7, "mouthPucker": 0.6, "jawOpen": 0.12, "mouthClose": 0.12},
    "disgust": {"noseSneer": 0.8, "mouthUpperUp": 0.6, "browDown": 0.6, "mouthFrown": 0.3, "cheekSquint": 0.4},
    "sad": {"mouthFrown": 0.9, "browInnerUp": 0.6, "mouthShrugLower": 0.6},
}


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """Heads of one topology, in mm, with x to the subject's left, y up and z forward.

    `mean` (n, 3) is an average adult; `faces` (m, 3) wind outwards; `landmarks` (20,) are the vertices of `MANUAL`.
    `units` (k, n, 3) are the action units' displacements on `mean`, and `unit_names` (k,) their ARKit names, with
    the side as `_L` or `_R`.
    """

    mean: np.ndarray
    faces: np.ndarray
    landmarks: np.ndarray
    units: np.ndarray
    unit_names: np.ndarray

    @abstractmethod
    def draw(self, rng: Rng, age: float | None, spread: float) -> tuple[np.ndarray, float]:
        """A random neutral head (n, 3), and how large its expressions are against those of `mean`."""


@dataclass(frozen=True, eq=False)
class Head:
    """A head in or near the face frame: `vertices` (n, 3), `faces` (m, 3) and the vertex of each of `MANUAL`."""

    vertices: np.ndarray
    faces: np.ndarray
    landmark_vertices: np.ndarray

    @property
    def mesh(self) -> Mesh:
        return Mesh(self.vertices, self.faces)

    @property
    def landmarks(self) -> np.ndarray:
        """(20, 3), in the order of `MANUAL`."""
        return self.vertices[self.landmark_vertices]

    @property
    def eyes(self) -> np.ndarray:
        """(2, 3): the middle of the right eye and of the left."""
        return self.landmarks[:4].reshape(2, 2, 3).mean(1)

    @property
    def mouth(self) -> np.ndarray:
        return self.landmarks[10:].mean(0)

    def at(self, label: str) -> np.ndarray:
        return self.landmarks[MANUAL.index(label)]

    def with_vertices(self, vertices: np.ndarray) -> "Head":
        return Head(vertices, self.faces, self.landmark_vertices)


class Person:
    """One identity, with a way of pulling each face that nobody else shares.

    `age` is in years, or None for any that the family has; `spread` multiplies the family's variation.
    """

    def __init__(self, family: Family, rng: Rng, age: float | None = None, spread: float = 1.0) -> None:
        self.family, self.rng = family, rng
        self.neutral, self._size = family.draw(rng, age, spread)
        self.neutral += 0.4 * self._size * smooth_field(self.neutral, rng, 90)  # no linear model holds a real face
        self.habit = np.clip(rng.normal(1, 0.25, len(family.units)), 0.3, 1.6)
        self.gain = self._size * (1 + 0.2 * smooth_field(self.neutral, rng, 120))

    def pose(self, expression: str | dict[str, float] = "neutral") -> np.ndarray:
        """Vertices (n, 3) on one day, in the family's coordinates, where the skull stays still.

        The expression is a key of `EXPRESSIONS` or weights like its own. Each call adds some tension, a drift of the
        soft tissue, and one time in ten shut eyes, unless the expression says how the eyes are.
        """
        rng, names = self.rng, self.family.unit_names
        wanted = EXPRESSIONS[expression] if isinstance(expression, str) else expression
        weights = np.array([wanted.get(name.split("_")[0], 0.0) for name in names])
        weights *= self.habit * rng.uniform(0.65, 1.15) * rng.normal(1, 0.1, len(names))
        weights += np.abs(rng.normal(0, 0.05, len(names))) * (rng.random(len(names)) < 0.4)
        if rng.random() < 0.1 or "eyeBlink" in wanted:
            weights[np.char.startswith(names, "eyeBlink")] = wanted.get("eyeBlink", 0.95)
        motion = np.tensordot(weights.astype("f4"), self.family.units, 1) * self.gain
        return self.neutral + motion + 0.35 * self._size * smooth_field(self.neutral, rng, 70)

    def head(self, expression: str | dict[str, float] = "neutral") -> Head:
        """As `pose`, moved rigidly into the face frame of this person's neutral face. It keeps its true size."""
        frame = face_frame(LandmarkSet.from_positions(MANUAL, self.neutral[self.family.landmarks], Source.COMPUTED))
        return Head(frame(self.pose(expression)), self.family.faces, self.family.landmarks)
