"""Regions of the face. They are kept as vertices of the template, so one that is painted on a face lies on all."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.distance import cdist

from facelab.core.errors import FaceLabError
from facelab.core.shape.fields import FACE, built_in_regions, outline_of
from facelab.core.shape.superimposition import REGIONS
from facelab.core.study.study import Study
from facelab.core.template.model import face_template

__all__ = ["FACE", "outline_of"]
REGIONS_SETTING = "regions"


def painted_regions(study: Study) -> dict[str, np.ndarray]:
    """The user's own, as (n,) masks by name."""
    vertices = np.arange(len(face_template().mean))
    return {name: np.isin(vertices, painted) for name, painted in _stored(study).items()}


def all_regions(study: Study) -> dict[str, np.ndarray]:
    """The whole face, its parts, and then the user's own."""
    return built_in_regions() | painted_regions(study)


def find_region(study: Study, name: str) -> tuple[str, np.ndarray]:
    """A region's name as it is kept, and its mask. Case does not matter, and a hyphen may stand for a space."""
    regions = all_regions(study)
    for each, mask in regions.items():
        if region_key(each) == region_key(name):
            return each, mask
    raise FaceLabError(f"There is no region '{name}' to measure over. Choose from: {', '.join(regions)}.")


def save_region(study: Study, name: str, mask: np.ndarray) -> None:
    """Keeps an (n,) mask of the template's vertices, in place of the user's region of that name."""
    region = {checked_name(study, name, mask): np.flatnonzero(mask).tolist()}
    study.project.save_setting(REGIONS_SETTING, _stored(study) | region)


def checked_name(study: Study, name: str, mask: np.ndarray) -> str:
    """The name that a region would be kept under. Raises if it cannot be."""
    name = " ".join(name.split())
    if not name:
        raise FaceLabError("A region needs a name.")
    if region_key(name) in map(region_key, [*built_in_regions(), *REGIONS]):
        raise FaceLabError(f"'{name}' is one of FaceLab's own regions. Choose another name.")
    if not mask.any():
        raise FaceLabError("The region is empty. It must cover some of the face.")
    return next((each for each in _stored(study) if region_key(each) == region_key(name)), name)


def remove_region(study: Study, name: str) -> None:
    stored = _stored(study)
    others = {each: vertices for each, vertices in stored.items() if region_key(each) != region_key(name)}
    if len(others) == len(stored):
        raise FaceLabError(f"You have made no region named '{name}'. FaceLab's own cannot be removed.")
    study.project.save_setting(REGIONS_SETTING, others)


def on_both_sides(mask: np.ndarray) -> np.ndarray:
    """An (n,) mask with its mirror image."""
    return mask | mask[face_template().mirror]


def skin_around(study: Study, scan_id: int, places: Iterable[str | Iterable[float]], radius: float) -> np.ndarray:
    """(n,) mask of the skin of one scan within `radius` mm of some landmarks, or of points given in mm."""
    if not 0 < radius < np.inf:
        raise FaceLabError("The radius must be a positive number of millimetres.")
    scan = study.scan(scan_id)
    landmarks = scan.completed_landmarks
    centres = [landmarks.require([each])[0] if isinstance(each, str) else list(each) for each in places]
    return (cdist(scan.template.vertices, np.reshape(centres, (-1, 3))) <= radius).any(1)


def _stored(study: Study) -> dict[str, list[int]]:
    return study.project.setting(REGIONS_SETTING) or {}


def region_key(name: str) -> str:
    """What two spellings of a region's name have in common."""
    return " ".join(name.casefold().replace("-", " ").split())
