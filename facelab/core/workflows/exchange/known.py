"""Telling whether a file is a scan that the project has already, wherever it has been moved."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from facelab.core.errors import BadFileError
from facelab.core.formats.manifests import Entry
from facelab.core.formats.scans import read_scan
from facelab.core.project.records import ScanInfo
from facelab.core.study.outputs import fingerprints, origin


class KnownScans:
    """A project's scans, as seen by one import of the files `paths`."""

    def __init__(self, scans: Sequence[ScanInfo], paths: Sequence[Path]) -> None:
        self._by_origin = {scan.origin: scan for scan in scans}
        in_place = set(map(origin, paths)) if scans else set()
        # A scan whose own file is in this import is not some other file that has moved.
        self._by_content, self._by_name = defaultdict(list), defaultdict(list)
        for scan in (scan for scan in scans if scan.origin not in in_place):
            self._by_name[scan.file_name].append(scan)
            for fingerprint in scan.inputs:
                self._by_content[fingerprint].append(scan)

    def __bool__(self) -> bool:
        return bool(self._by_origin)

    def find(self, entry: Entry, fingerprints: Sequence[str]) -> ScanInfo | None:
        """The scan that came from this place, from a file of this name and surface, or from these very bytes."""
        if self._by_origin and (scan := self._by_origin.get(origin(entry.path))):
            return scan
        same = self._by_content.get(fingerprints[0], []) if fingerprints else []
        namesakes = self._by_name.get(entry.path.name, [])
        if namesakes and not same and fingerprints:  # saved again, or imported before fingerprints were kept
            surface = read_scan(entry.path, entry.calibration).mesh.key
            same = [scan for scan in namesakes if scan.geometry_key == surface]
        moved = [scan for scan in same if scan.file_name == entry.path.name]
        return next(iter(moved or [scan for scan in same if not _is_copy(entry, scan)]), None)


def already_imported(scans: Sequence[ScanInfo], entries: Sequence[Entry]) -> dict[Path, ScanInfo]:
    """For a preview, the entries that the project has. Only a file that shares a scan's name is read to see."""
    known, names = KnownScans(scans, [entry.path for entry in entries]), {scan.file_name for scan in scans}
    origins, present = {scan.origin for scan in scans}, {}
    for entry in entries:
        may_have_moved = entry.path.name in names and origin(entry.path) not in origins
        with suppress(BadFileError):
            if scan := known.find(entry, fingerprints(entry.path) if may_have_moved else ()):
                present[entry.path] = scan
    return present


def _is_copy(entry: Entry, scan: ScanInfo) -> bool:
    """Whether a file of another name is meant as a scan of its own.

    It is if the first is still beside it, or if it comes with landmarks or other labels.
    """
    first = entry.path.with_name(scan.file_name)
    labels = ((entry.labels.get(name), getattr(scan, name)) for name in ("subject", "expression", "role"))
    described = bool(entry.landmarks and not entry.sidecar) or any(new and old and new != old for new, old in labels)
    return described or (first.exists() and origin(first) == scan.origin)
