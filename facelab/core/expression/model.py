"""Deformable models (Lu and Jain, sections 2.3 and 2.4): a neutral face plus weighted synthesized displacements."""

import numpy as np

from facelab.core.expression.group import ControlGroup
from facelab.core.expression.transfer import Deformer, Target
from facelab.core.landmarks.sets import LandmarkSet

GENERIC = "generic"


def expression_bases(
    group: ControlGroup, landmarks: LandmarkSet, points: np.ndarray, *, generic: bool = False, modes: int | None = None
) -> dict[str, np.ndarray]:
    """For each expression, the (M, n, 3) displacements S_i - S_ne of (n, 3) points on a face with these landmarks.

    `generic` joins all expressions in one model. `modes` keeps only that many principal modes of each model.
    """
    target = Target.of(landmarks)
    deformer = Deformer(target, points)
    models = {GENERIC: group.motions} if generic else {name: group.of(name) for name in group.expressions}
    bases = {name: np.array([*map(deformer.shifts, target.transfer(motions))]) for name, motions in models.items()}
    return {name: principal_modes(basis, modes) for name, basis in bases.items()} if modes else bases


def principal_modes(shifts: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthogonal modes (K, n, 3) of (M, n, 3) shifts, largest first, each at its RMS size.

    The mean is not taken out: a model must still hold the neutral face, with all weights zero.
    """
    return np.tensordot(mode_mixtures(shifts, count), shifts, 1)


def mode_mixtures(shifts: np.ndarray, count: int) -> np.ndarray:
    """(K, M): how much of each of the shifts goes into each of their `principal_modes`."""
    rows = shifts.reshape(len(shifts), -1)
    strengths, mixtures = np.linalg.eigh(rows @ rows.T)
    mixtures = mixtures[:, strengths > 1e-10 * strengths[-1]][:, ::-1][:, :count]
    # An eigenvector's sign is arbitrary; this keeps a slider's direction from one face to the next.
    mixtures = mixtures * np.sign(mixtures[np.abs(mixtures).argmax(0), np.arange(mixtures.shape[1])])
    return mixtures.T / np.sqrt(len(shifts))
