"""The .ljson of menpo and landmarker.io. It names groups of points, so a point is named by a group of its own."""

import json
from collections.abc import Sequence
from typing import Any

from facelab.core.errors import BadFileError
from facelab.core.formats.points.specimen import Specimen, point_at, specimen
from facelab.core.landmarks.sets import Landmark

_SEMI = "semi-landmarks"
_UNREVIEWED = "unreviewed: "  # starts the name of a group, which ends in its points' source


def from_document(document: dict[str, Any]) -> list[Specimen]:
    groups: list[dict[str, Any]]
    match document["version"]:
        case 1:
            groups = [
                {
                    "landmarks": {"points": [each["point"] for each in group["landmarks"]]},
                    "labels": [{"label": group["label"], "mask": range(len(group["landmarks"]))}],
                }
                for group in document["groups"]
            ]
        case 2:
            groups = [document]
        case 3:
            groups = list(document["groups"].values())
        case _:
            raise BadFileError("it is of an LJSON version that FaceLab does not know: it reads 1, 2 and 3.")
    slots: list[tuple[str, Landmark | None]] = []
    semi, unreviewed = [], {}
    for group in groups:
        points = group["landmarks"]["points"]
        names: dict[int, str] = {}
        masks = [(each["label"], each["mask"]) for each in group.get("labels", [])]
        for label, mask in sorted(masks, key=lambda each: -len(each[1])):  # the smallest group names a point
            if label.startswith(_UNREVIEWED):
                unreviewed[label.removeprefix(_UNREVIEWED)] = [len(slots) + index for index in mask]
            elif label != _SEMI:
                names |= {index: f"{label}_{n}" if len(mask) > 1 else label for n, index in enumerate(mask, 1)}
        marked = set(dict(masks).get(_SEMI, ()))
        slots += [(names.get(index, ""), point_at(point, f"point {index + 1}")) for index, point in enumerate(points)]
        semi += [index in marked for index in range(len(points))]
    return [specimen(slots, semi).with_sources(unreviewed, first=0)]


def write(specimens: Sequence[Specimen]) -> str:
    (each,) = specimens
    labels = [{"label": label, "mask": [index]} for index, label in enumerate(each.labels)]
    if semi := [index for index, label in enumerate(each.labels) if label in each.semi]:
        labels.append({"label": _SEMI, "mask": semi})
    labels += [{"label": _UNREVIEWED + source, "mask": mask} for source, mask in each.unreviewed(first=0).items()]
    points = [each.seen_position(label) or (None,) * 3 for label in each.labels]
    document = {"version": 2, "labels": labels, "landmarks": {"points": points, "connectivity": []}}
    return json.dumps(document, indent=2) + "\n"
