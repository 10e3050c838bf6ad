"""Landmarks in JSON: FaceLab's own layout and plain lists, and telling them from Slicer's and menpo's."""

import json
from collections.abc import Sequence
from typing import Any

from facelab.core.errors import BadFileError
from facelab.core.formats.points import menpo, slicer
from facelab.core.formats.points.specimen import SKIPPED, Specimen, point_at, sourced, specimen
from facelab.core.formats.points.table import status
from facelab.core.formats.reading import parse_json
from facelab.core.landmarks.sets import Landmark

_FORMAT, _VERSION = "facelab-landmarks", 1
_TEXT_FIELDS = ("scan", "observer", "sitting", "units", "space")


def read(text: str) -> list[Specimen]:
    match document := parse_json(text):
        case {"markups": _}:
            return slicer.from_markups(document)
        case {"format": "facelab-landmarks", "version": version, "scans": scans}:
            if version != _VERSION:
                raise BadFileError("it was written by a newer FaceLab. Update FaceLab to read it.")
            return [_own(scan) for scan in scans]
        case {"version": _, "groups": _} | {"version": _, "landmarks": {"points": _}}:
            return menpo.from_document(document)
        case {"landmarks": points} | {"points": points} | points:
            named = points.items() if isinstance(points, dict) else [(_label(point), point) for point in points]
            return [specimen((label, _point(point, f"point {n}")) for n, (label, point) in enumerate(named, 1))]


def _own(scan: dict[str, Any]) -> Specimen:
    points = scan["landmarks"]
    return specimen(
        [(_label(point), _point(point, f"point {number}")) for number, point in enumerate(points, 1)],
        [point.get("type") == "semi" for point in points],
        covariates={name: str(value) for name, value in scan.get("attributes", {}).items()},
        **{name: str(scan.get(name, "")) for name in _TEXT_FIELDS},
    )


def _label(point: object) -> str:
    return str(point.get("label", point.get("name", ""))) if isinstance(point, dict) else ""


def _point(point: Any, where: str) -> Landmark | None:
    if not isinstance(point, dict):
        return point_at(point, where)
    found = point_at(
        point["position"] if "position" in point else [point[axis] for axis in "xyz" if axis in point], where
    )
    if found is None:
        return SKIPPED if point.get("status") == "skipped" else None
    return sourced(found, point.get("source"), point.get("reviewed") is True, point.get("uncertainty"))


def write(specimens: Sequence[Specimen]) -> str:
    scans = [
        {name: getattr(each, name) for name in _TEXT_FIELDS}
        | {
            "attributes": dict(each.covariates),
            "landmarks": [
                {
                    "label": label,
                    "position": each.position(label),
                    "source": each.points[label].source if each.position(label) else None,
                    "status": status(each, label),
                    "type": "semi" if label in each.semi else "fixed",
                    "uncertainty": each.uncertainty(label),
                    "reviewed": each.reviewed(label),
                }
                for label in each.labels
            ],
        }
        for each in specimens
    ]
    return json.dumps({"format": _FORMAT, "version": _VERSION, "scans": scans}, indent=2) + "\n"
