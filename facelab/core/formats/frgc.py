"""The metadata that comes with FRGC: each scan's date and expression, which its name does not give."""

import re
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from facelab.core.formats.reading import parse_xml, read_text, reading

_NEUTRAL = ("blankstare", "blank stare", "neutral", "neutralexpression")


class FrgcMetadata:
    """Reads the BEE_DIST folder that stands beside, or up to two folders above, a scan's own."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, dict[str, dict[str, str]]] = {}

    def labels(self, scan: Path, stem: str) -> dict[str, str]:
        for parent in scan.absolute().parents[:3]:
            if parent not in self._by_folder:
                self._by_folder[parent] = _read(parent / "BEE_DIST")
            if stem in self._by_folder[parent]:
                return self._by_folder[parent][stem]
        return {}


def _read(folder: Path) -> dict[str, dict[str, str]]:
    """The metadata describes recordings by id, and the signature sets say which file each id is."""
    recordings = {
        recording.get("recording_id"): _labels(recording)
        for path in sorted(folder.glob("*/metadata/*.xml"))
        for recording in _elements(path)
        if recording.get("recording_id")
    }
    labels = {}
    # Experiment 3 is the one with the 3D scans.
    for path in sorted([*folder.glob("*/signature_sets/**/*.0.3*.xml"), *folder.glob("*/signature_sets/all.xml")]):
        for element in _elements(path):
            if element.get("name") in recordings and (file := element.get("file-name")):
                labels[PureWindowsPath(file).name.split(".")[0]] = recordings[element.get("name")]
    return labels


def _elements(path: Path) -> list[Element]:
    with reading(path):
        return list(parse_xml(read_text(path).strip()).iter())


def _labels(recording: Element) -> dict[str, str]:
    labels = {}
    if date := re.match(r"(\d\d?)/(\d\d?)/(\d{4})", recording.get("capturedate", "")):
        labels["date"] = f"{date[3]}-{date[1]:0>2}-{date[2]:0>2}"
    fields = list(recording.attrib.items())
    fields += [(child.tag, next(iter(child.attrib.values()), child.text or "")) for child in recording]
    for name, value in fields:
        if re.search("emotion|expression", name, re.IGNORECASE) and (value := value.strip().lower()):
            labels["expression"] = "neutral" if value in _NEUTRAL else value.removesuffix("expression")
    return labels
