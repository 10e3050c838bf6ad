"""The metadata that comes with FRGC: each scan's date and expression, which its name does not give."""

import re
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from facelab.core.formats.reading import MAX_TEXT_BYTES, parse_xml, read_bytes, reading

_NEUTRAL = ("blankstare", "blank stare", "neutral", "neutralexpression")
_UNSTATED = ("", "unknown", "none", "null", "na", "n/a")
_SIGNATURE_SETS = re.compile(r"all|.*\.0\.3.*", re.IGNORECASE)  # experiment 3 is the one with the 3D scans


class FrgcMetadata:
    """Reads the BEE_DIST folder that stands beside, or up to two folders above, a scan's own."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, dict[str, dict[str, str]]] = {}
        self.files: list[Path] = []  # those that were read
        self.without_expression: list[str] = []  # the scans that were asked for, and have none

    def labels(self, scan: Path, stem: str) -> dict[str, str]:
        """The `date` and `expression` of a scan, as far as the metadata has them."""
        labels: dict[str, str] = {}
        for parent in scan.absolute().parents[:3]:
            if parent not in self._by_folder:
                self._by_folder[parent] = _read(parent / "BEE_DIST", self.files) or _read(
                    parent / "bee_dist", self.files
                )
            if labels := self._by_folder[parent].get(stem, {}):
                break
        if "expression" not in labels:
            self.without_expression.append(stem)
        return labels


def _read(folder: Path, opened: list[Path]) -> dict[str, dict[str, str]]:
    """The metadata describes recordings by id, and the signature sets say which file each id is."""
    # The Linux archive puts them two folders deeper, under linux/FRGC.
    files = {path: str(path.relative_to(folder).parent).lower() for path in sorted(folder.rglob("*.[xX][mM][lL]"))}
    recordings: dict[str | None, dict[str, str]] = {}
    metadata = [path for path, place in files.items() if place.endswith("metadata")]
    sets = [path for path, place in files.items() if "signature_sets" in place and _SIGNATURE_SETS.fullmatch(path.stem)]
    opened += [*metadata, *sets]
    for path in metadata:
        for recording in _elements(path):
            if name := recording.get("recording_id"):
                recordings.setdefault(name, {}).update(_labels(recording))
    labels = {}
    for path in sets:
        for element in _elements(path):
            if element.get("name") in recordings and (file := element.get("file-name")):
                labels[PureWindowsPath(file).name.split(".")[0].lower()] = recordings[element.get("name")]
    return labels


def _elements(path: Path) -> list[Element]:
    with reading(path):
        return list(parse_xml(read_bytes(path, MAX_TEXT_BYTES).lstrip()).iter())


def _labels(recording: Element) -> dict[str, str]:
    labels = {}
    if date := re.match(r"(\d\d?)/(\d\d?)/(\d{4})", recording.get("capturedate", "")):
        labels["date"] = f"{date[3]}-{date[1]:0>2}-{date[2]:0>2}"
    fields = list(recording.attrib.items())
    for child in recording:
        values = (value for name, value in child.attrib.items() if not name.endswith("_id"))
        fields.append((child.tag, child.get("type") or next(values, child.text or "")))
    for name, value in fields:
        if re.search("emotion|expression", name, re.IGNORECASE) and (value := value.strip().lower()) not in _UNSTATED:
            labels["expression"] = "neutral" if value in _NEUTRAL else value.removesuffix("expression")
    return labels
