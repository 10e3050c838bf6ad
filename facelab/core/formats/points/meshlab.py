"""MeshLab's picked points, .pp."""

from collections.abc import Sequence
from html import escape

from facelab.core.errors import BadFileError
from facelab.core.formats.points.specimen import Specimen, point_at, specimen
from facelab.core.formats.reading import parse_xml


def read(text: str) -> list[Specimen]:
    root = parse_xml(text.strip())
    if root.tag != "PickedPoints":
        raise BadFileError("it is not a MeshLab file of picked points.")
    slots = [
        (
            point.get("name", ""),
            None if point.get("active") == "0" else point_at([point.attrib[axis] for axis in "xyz"], f"point {number}"),
        )
        for number, point in enumerate(root.iter("point"), 1)
    ]
    unreviewed = {tag.attrib["source"]: map(int, tag.attrib["numbers"].split()) for tag in root.iter("Unreviewed")}
    return [specimen(slots).with_sources(unreviewed)]


def write(specimens: Sequence[Specimen]) -> str:
    """One point a line, since Morpho reads it by lines. MeshLab would add the user's name; this does not."""
    (each,) = specimens
    lines = ["<!DOCTYPE PickedPoints>", "<PickedPoints>", " <DocumentData>"]
    lines += [f'  <DataFileName name="{_text(each.mesh_file)}"/>', '  <templateName name=""/>']
    for source, numbers in each.unreviewed().items():  # MeshLab passes over an element that it does not know
        lines.append(f'  <Unreviewed source="{source}" numbers="{" ".join(map(str, numbers))}"/>')
    lines.append(" </DocumentData>")
    for label in each.labels:
        x, y, z = each.fixed_point(label, "0")
        active = int(each.seen_position(label) is not None)
        lines.append(f' <point x="{x}" y="{y}" z="{z}" active="{active}" name="{_text(label)}"/>')
    return "\n".join([*lines, "</PickedPoints>\n"])


def _text(name: str) -> str:
    return escape("".join(filter(str.isprintable, name)))
