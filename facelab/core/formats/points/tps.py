"""tpsDig's .tps, written so that geomorph reads it. What it has no place for, such as labels, goes in a comment."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

from facelab.core.errors import BadFileError
from facelab.core.formats.points import geomorph
from facelab.core.formats.points.specimen import Specimen, content_lines, point_at, spaced, specimen, two_dimensional
from facelab.core.formats.points.table import covariate_columns
from facelab.core.formats.reading import MAX_LANDMARKS, cut_short, within_limit
from facelab.core.formats.tables import parse_number, table_text
from facelab.core.landmarks.sets import Landmark

_OWN_COMMENT = "FaceLab "
_KEYWORDS = re.compile("LM|SCALE|IMAGE|POINTS|CURVES|COMMENT|ID")  # geomorph finds these anywhere in a line
_NAMES = ("scan", "observer", "sitting")


@dataclass
class _Block:
    """One specimen's lines: `fixed` landmarks, then its curves' points, `expected` in all."""

    fixed: int
    expected: int
    points: list[Landmark | None] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)


def read(text: str) -> list[Specimen]:
    blocks: list[_Block] = []
    for where, line in content_lines(text):
        keyword, equals, value = (part.strip() for part in line.partition("="))
        keyword = keyword.upper() if equals else ""
        if keyword in ("LM", "LM3"):
            count = within_limit(int(value), MAX_LANDMARKS, "landmarks")
            blocks.append(_Block(count, count))
        elif not blocks:
            raise BadFileError("it is not a TPS file: it does not start with LM3=.")
        elif keyword == "POINTS":
            blocks[-1].expected += int(value)
        elif keyword == "COMMENT" and value.startswith(_OWN_COMMENT + "{"):
            blocks[-1].fields["own"] = value.removeprefix(_OWN_COMMENT)
        elif keyword:
            blocks[-1].fields[keyword] = value
        elif len(values := spaced(line)) == 2 and not any(block.points for block in blocks):
            raise two_dimensional()
        else:
            blocks[-1].points.append(point_at(values if len(values) != 2 else values[:1], where))
    counted = any(block.fields.get("ID", "").lstrip("0") in ("", "1") for block in blocks if "ID" in block.fields)
    return [_specimen(block, number, counted) for number, block in enumerate(blocks, 1)]


def _specimen(block: _Block, number: int, counted: bool) -> Specimen:
    """`counted` says that the file's IDs count its specimens, as tpsDig's do from 0."""
    if len(block.points) != block.expected:
        raise cut_short(f"specimen {number} has {len(block.points)} points where it says {block.expected}")
    own = json.loads(block.fields.get("own", "{}"))
    if len(labels := own.get("labels", [])) != block.expected:  # points were added or removed since
        own, labels = {}, [""] * block.expected
    marked = set(own.get("semi", ()))
    semi = [index >= block.fixed or index + 1 in marked for index in range(block.expected)]
    fields = {name: str(own.get(name, "")) for name in (*_NAMES, "units")}
    image, name = PureWindowsPath(block.fields.get("IMAGE", "").strip('"')), block.fields.get("ID", "")
    images = [image.stem if image.suffix[1:2].isalpha() else image.name, image.name]
    if not name.isdigit():
        names = [fields["scan"], name, *images]
    else:  # a count is no name, and could be another scan's
        names = [fields["scan"], *images, "" if counted and image.name else name]
    fields["scan"], *aliases = list(dict.fromkeys(filter(None, names))) or [""]
    found = specimen(zip(labels, block.points, strict=True), semi, aliases=tuple(aliases), **fields)
    found = found.with_sources(own.get("unreviewed", {}))
    if not (scale := parse_number(block.fields.get("SCALE") or "1")) > 0:
        raise BadFileError(f"the SCALE of specimen {number} is not a positive number.")
    return replace(found, points=found.landmarks.scaled(scale).points)


def needs_scale(specimens: Sequence[Specimen]) -> bool:
    """Specimens in different units each get the SCALE that turns them into millimetres."""
    scales = {each.mm_per_unit for each in specimens}
    return len(scales) > 1 and None not in scales


def write(specimens: Sequence[Specimen]) -> str:
    lines, scaled = [], needs_scale(specimens)
    for each, name in zip(specimens, _ids(specimens), strict=True):
        lines += [f"LM3={len(each.labels)}", *(" ".join(each.fixed_point(label, "NA")) for label in each.labels)]
        lines += [f"ID={name}", *([f"SCALE={each.mm_per_unit:.9f}"] if scaled else [])]
        semi = [number for number, label in enumerate(each.labels, 1) if label in each.semi]
        own = {field: getattr(each, field) for field in _NAMES} | {"units": "mm" if scaled else each.units}
        own |= {"labels": each.labels, "semi": semi, "unreviewed": each.unreviewed()}
        lines.append(f"COMMENT={_OWN_COMMENT}{json.dumps(own, separators=(',', ':'))}")
    return "\n".join(lines) + "\n"


def tables(specimens: Sequence[Specimen]) -> dict[str, str]:
    """What goes beside the file, by the ending of its name: a row a specimen, a row a landmark, and geomorph's."""
    covariates = covariate_columns(specimens, ("id", *_NAMES, "units"))
    units = "mm" if needs_scale(specimens) else ""
    rows = [
        [name, each.scan, each.observer, each.sitting, units or each.units, *map(each.covariates.get, covariates)]
        for each, name in zip(specimens, _ids(specimens), strict=True)
    ]
    first = specimens[0]
    kinds = [[n, label, "semi" if label in first.semi else "fixed"] for n, label in enumerate(first.labels, 1)]
    return {
        "_covariates.csv": table_text(["id", *_NAMES, "units", *covariates.values()], rows),
        "_labels.csv": table_text(["index", "label", "type"], kinds),
        **(geomorph.tables(first.labels, first.scheme) if first.scheme else {}),
    }


def _ids(specimens: Sequence[Specimen]) -> list[str]:
    ids: dict[str, None] = {}
    for number, each in enumerate(specimens, 1):
        name = _KEYWORDS.sub(lambda word: word[0].lower(), " ".join(each.scan.replace("=", " ").split()))
        while name in ids:
            name += f"_{number}"
        ids[name] = None
    return list(ids)
