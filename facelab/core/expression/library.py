"""Control groups as files: the built-in expression library, and groups that go from one project to another."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.errors import BadFileError, LandmarkError
from facelab.core.expression.group import MODELLED, POINT_COUNT, ControlGroup, Motion, Origin
from facelab.core.resources import resource

_FORMAT, _VERSION = "facelab control group", 1
_LARGEST_FILE = 64 << 20  # bytes; about 10,000 motions
_FARTHEST = 500.0  # mm from the nose tip


@cache
def built_in_library() -> ControlGroup:
    return decode_group(json.loads(resource("expression_library.json").read_text("utf-8")), Origin.BUILT_IN)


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
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE >> 20} MB")
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != _FORMAT:
            raise ValueError("it holds something else")
        if content["version"] != _VERSION or content["labels"] != list(MODELLED):
            raise ValueError("another version of FaceLab wrote it")
        group = decode_group(content, Origin.IMPORTED)
        if not group.motions:
            raise ValueError("it holds no motion")
        if not all(np.isfinite(motion.mapping).all() for motion in group.motions):
            raise ValueError("its landmarks do not form a face")
    except OSError as error:
        raise BadFileError(f"{path.name} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        ours = type(error) in (ValueError, LandmarkError)
        cause = str(error).rstrip(".") if ours else "it is damaged, or of another kind"
        raise BadFileError(f"{path.name} is not a usable control group: {cause}. Export the group again.") from error
    return group


def _points(rows: object) -> np.ndarray:
    points = np.array(rows, float)
    if points.shape != (POINT_COUNT, 3) or not (np.abs(points) < _FARTHEST).all():
        raise ValueError(f"a face does not have {POINT_COUNT} points within {_FARTHEST:g} mm of its nose")
    return points
