"""Identity modes from both families of heads, and MakeHuman's action units."""

import numpy as np

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import fit_similarity
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.simulation.families import MakeHuman
from facelab.core.template.fit import fit_template
from facelab.core.template.model import MIRROR, Template
from facelab.core.template.places import Places

_SYMMETRIC, _ANTISYMMETRIC = 130, 30
_HEADS, _SPREAD = 600, 1.2


def symmetric_modes(deviations: np.ndarray, mirror: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal modes (k, n, 3) of faces and their mirror images, strongest first, and each one's parity, 1 or -1.

    The outer products of `deviations` (d, n, 3) add up to the covariance.
    """
    modes, parities = [], []
    for parity, count in ((1, _SYMMETRIC), (-1, _ANTISYMMETRIC)):
        part = ((deviations + parity * deviations[:, mirror] * MIRROR) / 2).reshape(len(deviations), -1)
        mixtures = np.linalg.eigh(part @ part.T)[1][:, ::-1][:, : min(count, len(part))]
        modes += list((mixtures.T @ part).reshape(-1, len(mirror), 3))
        parities += [parity] * mixtures.shape[1]
    order = np.argsort([-(mode**2).sum() for mode in modes])
    return np.array(modes, np.float32)[order], np.array(parities, np.int8)[order]


def makehuman_units(family: MakeHuman, places: Places, template: Template) -> np.ndarray:
    """(u, n, 3): MakeHuman's version of each of the template's action units. One that moves both sides is split."""
    to_template, names = (
        fit_similarity(places.sample(family.mean, family.faces), template.mean),
        list(family.unit_names),
    )
    left, units = np.clip(0.5 + template.mean[:, :1] / 30, 0, 1), []
    for name in template.unit_names:
        whole, share = (name, 1) if name in names else (name[:-2], left if name.endswith("_L") else 1 - left)
        moves = places.sample(family.units[names.index(whole)], family.faces) @ to_template.matrix[:3, :3].T
        units.append(share * _smoothed(template, moves, 1))
    return np.array(units, np.float32)


def makehuman_deviations(family: MakeHuman, places: Places, template: Template) -> np.ndarray:
    """(d, n, 3): how heads of all ages differ from the template's mean, each at the mean's size and pose."""
    rng, middle = np.random.default_rng(15), template.regions["face"] + 0.2

    def aligned(head: np.ndarray) -> np.ndarray:
        points = places.sample(head, family.faces)
        return fit_similarity(points, template.mean, middle)(points)

    base = aligned(family.mean)
    moves = np.hstack([aligned(family.draw(rng, None, _SPREAD)[0]) - base for _ in range(_HEADS)])
    # The mean keeps its own fine detail, so that no mode is spent on how the two families' meshes are built.
    moves = _smoothed(template, moves, 1) + np.tile(_smoothed(template, base - template.mean, 4), _HEADS)
    return moves.reshape(len(base), _HEADS, 3).swapaxes(0, 1).astype(np.float32) / np.float32(np.sqrt(_HEADS))


def places_on(family: MakeHuman, template: Template) -> Places:
    """Where the template's vertices lie on MakeHuman's skin. The mouth is open meanwhile, to tell the lips apart."""
    head = Mesh(family.mean + 0.4 * family.units[family.unit_names.tolist().index("jawOpen")], family.faces)
    landmarks = LandmarkSet.from_positions(MANUAL, head.vertices[family.landmarks], Source.IMPORTED)
    return Places.nearest(head, fit_template(head, landmarks, template=template).vertices)


def _smoothed(template: Template, values: np.ndarray, passes: int) -> np.ndarray:
    for _ in range(passes):
        values = (values + 2 * (template.averaging @ values)) / 3
    return values
