"""Control groups as files: the built-in expression library, and groups that go from one project to another."""

import json
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.expression.detail import Detail, expression_lines, mean_fit
from facelab.core.expression.group import MODELLED, POINT_COUNT, ControlGroup, Motion, Origin
from facelab.core.expression.learning import split_motion
from facelab.core.expression.transfer import Target
from facelab.core.formats.reading import MEGABYTE, read_bytes, reading
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.landmarks.derived import complete
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.resources import resource
from facelab.core.template.model import face_template

_FORMAT, _VERSION = "facelab control group", 1
_LARGEST_FILE = 64 * MEGABYTE  # about 10,000 motions
_FARTHEST = 500.0  # mm from the nose tip


@cache
def built_in_library() -> ControlGroup:
    return decode_group(json.loads(resource("expression_library.json").read_text("utf-8")), Origin.BUILT_IN)


def library_detail(motion: Motion) -> Detail:
    """The detail for a motion that has no scans: that of the most similar mixture of the library's expressions."""
    from scipy.optimize import nnls

    # In tenths, so that the many motions of a large group share a few details.
    return _mixed_detail(tuple(nnls(_usual_motions(), (motion.moved - motion.neutral).ravel())[0].round(1)))


@cache
def average_face() -> LandmarkSet:
    """The 105 points of the template's average face."""
    template = face_template()
    manual = template.mean[[template.landmarks[label] for label in MANUAL]]
    return complete(GeodesicSurface(template.mesh), LandmarkSet.from_positions(MANUAL, manual, Source.COMPUTED))


@cache
def _usual_motions() -> np.ndarray:
    library = built_in_library()
    means = [np.mean([each.moved - each.neutral for each in library.of(name)], 0) for name in library.expressions]
    return np.reshape(means, (len(means), -1)).T


@lru_cache(maxsize=256)
def _mixed_detail(weights: tuple[float, ...]) -> Detail:
    used = {name: weight for name, weight in zip(built_in_library().expressions, weights, strict=True) if weight}
    return Detail.sum(list(used.values()), [*map(_expression_detail, used)])


@cache
def _expression_detail(expression: str) -> Detail:
    template, units = face_template(), json.loads(resource("expression_units.json").read_text("utf-8"))[expression]
    weights = np.array([units.get(name.partition("_")[0], 0.0) for name in template.unit_names])
    detail = split_motion(Target.of(average_face()), mean_fit(), template.shape(None, weights) - template.mean)[1]
    return Detail.sum([1, 1], [detail, expression_lines(units)])


def encode_group(group: ControlGroup) -> dict[str, Any]:
    """As JSON can hold it, to a thousandth of a millimetre. Motions that start from one face list it once."""
    faces: dict[tuple[str, bytes], dict[str, Any]] = {}
    for motion in group.motions:
        face = {"subject": motion.subject, "neutral": motion.neutral.round(3).tolist(), "motions": []}
        shifts = (motion.moved - motion.neutral).round(3).tolist()
        face = faces.setdefault((motion.subject, motion.neutral.tobytes()), face)
        face["motions"].append({"expression": motion.expression, "shifts": shifts})
    return {"format": _FORMAT, "version": _VERSION, "labels": list(MODELLED), "faces": list(faces.values())}


def decode_group(content: dict[str, Any], origin: Origin) -> ControlGroup:
    motions = []
    for face in content["faces"]:
        neutral = _points(face["neutral"])
        for motion in face["motions"]:
            moved = neutral + _points(motion["shifts"])
            motions.append(Motion(str(face["subject"]), str(motion["expression"]), neutral, moved))
    return ControlGroup(tuple(motions), origin)


def write_group(path: Path, group: ControlGroup) -> None:
    path.write_text(json.dumps(encode_group(group), separators=(",", ":")) + "\n", "utf-8")


def read_group(path: Path) -> ControlGroup:
    """A file that `write_group` wrote; anything else is refused with the reason."""
    with reading(path):
        content = json.loads(read_bytes(path, _LARGEST_FILE))
        if not isinstance(content, dict) or content.get("format") != _FORMAT:
            raise BadFileError("it is not a control group. Export one from the project that has the control scans.")
        if content["version"] != _VERSION or content["labels"] != list(MODELLED):
            raise BadFileError("another version of FaceLab wrote it. Export the group again with this one.")
        group = decode_group(content, Origin.IMPORTED)
        if not (group.motions and all(np.isfinite(motion.mapping).all() for motion in group.motions)):
            raise BadFileError("it holds no usable motion. Export the group again.")
    return group


def _points(rows: object) -> np.ndarray:
    points = np.array(rows, float)
    if points.shape != (POINT_COUNT, 3) or not (np.abs(points) < _FARTHEST).all():
        raise BadFileError(f"a face lacks its {POINT_COUNT} points, or they are not in mm. Export the group again.")
    return points
