"""Small operations on arrays of vectors and of values."""

import numpy as np

from facelab.core.compiled import compiled


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(k,) products of the rows of two (k, 3) arrays."""
    return np.einsum("ij,ij->i", a, b)


def lengths_of(vectors: np.ndarray) -> np.ndarray:
    """(k,) lengths of (k, 3) vectors; several times faster than `np.linalg.norm`."""
    return np.sqrt(dots(vectors, vectors))


def normalised(vectors: np.ndarray) -> np.ndarray:
    """(k, 3) vectors at unit length. One of no length stays so."""
    return vectors / np.maximum(lengths_of(vectors), 1e-12)[:, None]


def smoothstep(values: np.ndarray, zero_at: float | np.ndarray, one_at: float | np.ndarray) -> np.ndarray:
    """Rises smoothly from 0 at `zero_at` to 1 at `one_at`, which may lie on either side of it."""
    share = np.clip((values - zero_at) / (one_at - zero_at), 0, 1)
    return share * share * (3 - 2 * share)


@compiled
def between(starts: np.ndarray, start: int, ends: np.ndarray, end: int) -> tuple[float, float, float]:
    """For compiled loops: the vector from a row of one (n, 3) array to a row of another."""
    return ends[end, 0] - starts[start, 0], ends[end, 1] - starts[start, 1], ends[end, 2] - starts[start, 2]


@compiled
def squared(vector: tuple[float, float, float]) -> float:
    """Its squared length."""
    return vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2
