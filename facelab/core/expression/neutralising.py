"""Taking an expression off a face of which no neutral scan is used.

The deformable model is fitted as it is to a real scan, but the neutral face is unknown too: it is one of those that
the template can make. Both are linear in their weights, so one bounded least-squares problem gives them together.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from facelab.core.expression.blend import Blend, Mixer, Movement
from facelab.core.expression.detail import Detail, mean_fit
from facelab.core.expression.group import ControlGroup, Motion
from facelab.core.expression.learning import split_motion
from facelab.core.expression.library import average_face
from facelab.core.expression.synthesis import Synthesizer
from facelab.core.expression.transfer import Target
from facelab.core.geometry.mesh import Appearance
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import face_template

# Tuned on simulated faces of two families, and on real neutral ones, which should hardly move.
_SAMPLES = 500
_ERROR = 1.5  # mm in each coordinate, between a face and the nearest that the model can make
_EVIDENCE = 1.0  # standard errors that an expression's weight must exceed, if the scan is not labelled with it


def candidates(group: ControlGroup, label: str) -> list[str]:
    """The expressions to look for on a scan: that of its label if the group has it, else all."""
    return [name for name in group.expressions if name.casefold() == label.casefold()] or list(group.expressions)


def neutralising(
    target: Target, fit: TemplateFit, group: ControlGroup, details: Callable[[Motion], Detail] | None, label: str = ""
) -> Movement:
    """The movement that undoes the mixture of the group's mean expressions which a face with this `label` shows."""
    template = face_template()
    names = candidates(group, label)
    average = Synthesizer(template.mesh, Appearance(), average_face(), mean_fit())
    mixer = Mixer(group, average.target, details)
    moved = np.array([average.vertices(*mixer.movement(Blend(name)))[: len(template.mean)] for name in names])
    basis = moved - template.mean

    samples = template.samples[(fit.seen & ~template.regions["margin"])[template.samples]][:_SAMPLES]
    points = template.mean[samples]
    pose = [*(np.cross(axis, points) for axis in np.eye(3)), *(axis + 0 * points for axis in np.eye(3)), points]
    neutral = np.concatenate([template.identity[:, samples], 100 * np.array(pose)]).reshape(-1, points.size) / _ERROR
    face = fit.pose.inverse()(fit.vertices[samples]) - points
    shown = np.array([*basis[:, samples], face]).reshape(len(names) + 1, -1) / _ERROR
    # What any neutral face could explain is no evidence of an expression.
    explained = shown @ neutral.T
    normal = shown @ shown.T - explained @ np.linalg.solve(neutral @ neutral.T + np.eye(len(neutral)), explained.T)
    precision = normal[:-1, :-1] + np.eye(len(names))
    pull = normal[:-1, -1] - _EVIDENCE * (len(names) > 1) * np.sqrt(np.diag(precision))
    root = np.linalg.cholesky(precision)
    weights = nnls(root.T, np.linalg.solve(root, pull))[0]
    shifts = -fit.pose.scale * np.tensordot(weights, basis, 1) @ fit.pose.rotation.T
    return Movement(*split_motion(target, fit, shifts))
