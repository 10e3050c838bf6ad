"""3D Slicer's markups: .mrk.json, and the older .fcsv."""

import json
import re
from collections.abc import Sequence
from typing import Any

from facelab.core.errors import BadFileError
from facelab.core.formats.points.specimen import SKIPPED, Specimen, point_at, sourced, specimen
from facelab.core.formats.tables import split_rows
from facelab.core.formats.units import unit_name
from facelab.core.landmarks.semilandmarks import Curve
from facelab.core.landmarks.sets import Landmark

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_FCSV_STATUS = {"0": "undefined", "1": "preview", "3": "missing"}


def from_markups(document: dict[str, Any]) -> list[Specimen]:
    """All of a file's markups belong to one scan."""
    markups = [markup for markup in document["markups"] if markup.get("controlPoints")]
    spaces = {markup.get("coordinateSystem", "LPS").upper() for markup in markups}
    if not spaces <= {"LPS"} and spaces != {"RAS"}:
        raise BadFileError("its markups are not all in LPS or all in RAS.")
    listed = [point for markup in markups[:1] for point in markup["controlPoints"]]
    # A curve may run through points of the list, as FaceLab's own do.
    known = {str((point.get("label"), point.get("position"))) for point in listed}
    further = (point for markup in markups[1:] for point in markup["controlPoints"])
    points = listed + [point for point in further if str((point.get("label"), point.get("position"))) not in known]
    slots = []
    for number, point in enumerate(points, 1):
        found = _point(point.get("positionStatus"), point.get("position"), f"point {number}")
        slots.append((point.get("label", ""), sourced(found, point.get("unreviewed"), False, point.get("uncertainty"))))
    units = markups[0].get("coordinateUnits", "") if markups else ""
    units = unit_name(units if isinstance(units, str) else units[2])
    semi = [point.get("description") == "Semi" for point in points]
    return [specimen(slots, semi, space="".join(spaces), units=units)]


def _point(status: str | None, position: Sequence[object] | None, where: str) -> Landmark | None:
    return point_at(position, where) if status in (None, "defined") else SKIPPED if status == "missing" else None


def write_markups(specimens: Sequence[Specimen]) -> str:
    """Slicer takes a mesh to be in LPS unless it says otherwise, so its own coordinates, so labelled, land on it."""
    (each,) = specimens
    space = each.space or "LPS"
    turn = -1.0 if space == "LPS" else 1.0
    points: list[dict[str, object]] = [
        {
            "id": str(number),
            "label": label,
            "description": "Semi" if label in each.semi else "Fixed",
            "position": each.seen_position(label) or [0.0, 0.0, 0.0],
            "orientation": [turn, 0.0, 0.0, 0.0, turn, 0.0, 0.0, 0.0, 1.0],
            "selected": True,
            "locked": label in each.points and each.points[label].locked,
            "visibility": True,
            "positionStatus": "defined" if each.seen_position(label) else "undefined",
        }
        for number, label in enumerate(each.labels, 1)
    ]
    for source, numbers in each.unreviewed(first=0).items():  # Slicer passes over these keys, and does not save them
        for number in numbers:
            points[number] |= {"unreviewed": source, "uncertainty": each.uncertainty(each.labels[number])}
    # Slicer refuses a file whose units are not its scene's, and takes one that names none as it takes the mesh.
    units = {"coordinateUnits": "mm"} if each.units == "mm" else {}
    markup = {"type": "Fiducial", "coordinateSystem": space, **units, "locked": False, "controlPoints": points}
    return json.dumps({"@schema": _SCHEMA, "markups": [markup, *_curves(each, markup, points)]}, indent=2) + "\n"


def _curves(each: Specimen, markup: dict[str, Any], points: list[dict[str, object]]) -> list[dict[str, Any]]:
    """A markup for each of the scheme's curves that is whole. They go after the list, which SlicerMorph reads."""
    by_label = {label: point for label, point in zip(each.labels, points, strict=True) if each.seen_position(label)}
    curves = [group for group in each.scheme.groups.values() if isinstance(group, Curve)] if each.scheme else []
    return [
        markup
        | {"type": "ClosedCurve" if curve.closed else "Curve", "name": curve.name}
        | {"controlPoints": [by_label[label] for label in dict.fromkeys(curve.chain)]}
        for curve in curves
        if by_label.keys() >= {*curve.chain}
    ]


def read_fcsv(text: str) -> list[Specimen]:
    system = re.search(r"^\W{0,3}CoordinateSystem *= *(\w+)", text, re.MULTILINE | re.IGNORECASE)
    space = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}.get(system[1].upper() if system else "RAS")
    if space is None:
        raise BadFileError("its points are voxel indices, not positions. Save them from Slicer as .mrk.json.")
    slots, semi = [], []
    for line, cells in split_rows(text, ";" if text.count(";") > text.count(",") else ","):
        if cells[0].startswith("#"):
            continue
        # Slicer 3 wrote the label, the position and two flags.
        if len(cells) != 6 and len(cells) < 12:
            raise BadFileError(f"line {line} does not have the columns of a Slicer fiducial file.")
        status = _FCSV_STATUS.get(cells[14]) if len(cells) > 14 else None
        slots.append((cells[0] if len(cells) == 6 else cells[11], _point(status, cells[1:4], f"line {line}")))
        semi.append(cells[12:13] == ["Semi"])
    return [specimen(slots, semi, space=space)]
