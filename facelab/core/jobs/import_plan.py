"""From the files, folders and manifests that a user gives to a list of scans with their labels."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from facelab.core.digest import digest
from facelab.core.errors import BadFileError, FaceLabError
from facelab.core.formats.landmark_files import find_sidecar
from facelab.core.formats.manifests import MANIFEST_SUFFIXES, Entry, parse_role, read_manifest
from facelab.core.formats.naming import infer_labels
from facelab.core.formats.scans import CLOSED_FORMATS, READERS, scan_stem, scan_suffix
from facelab.core.formats.units import parse_units
from facelab.core.jobs.outputs import AnyPath


@dataclass
class Plan:
    entries: list[Entry] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def plan_import(
    paths: Iterable[AnyPath],
    *,
    subject: str | None = None,
    expression: str | None = None,
    role: str | None = None,
    units: str | None = None,
    landmarks: AnyPath | None = None,
    sidecars: bool = True,
) -> Plan:
    """Reads no scan. The options hold for every scan, over a manifest; a manifest holds over names."""
    given = {"subject": subject, "expression": expression, "role": role and parse_role(role)}
    given["units"] = units and parse_units(units)
    stated = {name: value for name, value in given.items() if value is not None}
    plan, entries = Plan(), {}
    for path in map(Path, paths):
        try:
            for entry in _entries(path, plan.failures):
                # A scan that comes twice, by its folder and by a manifest, keeps what was stated of it.
                if (key := origin(entry.path)) not in entries or entry.labels or entry.attributes:
                    entries[key] = entry
        except FaceLabError as error:
            plan.failures.append(str(error))
        except OSError as error:
            plan.failures.append(f"{path}: it cannot be read ({error.strerror}).")

    @cache
    def neighbours(folder: Path) -> dict[str, Path]:
        return {name.lower(): folder / name for _, _, names in [next(os.walk(folder), ("", [], []))] for name in names}

    for entry in entries.values():
        entry = replace(
            entry, labels={**entry.labels, **stated}, landmarks=Path(landmarks) if landmarks else entry.landmarks
        )
        if (
            sidecars
            and entry.landmarks is None
            and (sidecar := find_sidecar(entry.path, neighbours(entry.path.parent)))
        ):
            entry = replace(entry, landmarks=sidecar, sidecar=True)
        plan.entries.append(entry)
    return plan


def origin(path: Path) -> str:
    """Tells a file that is imported again from a namesake, without keeping its path."""
    return digest(os.path.normcase(os.path.realpath(path)))


def _entries(path: Path, failures: list[str]) -> list[Entry]:
    if path.is_dir():
        entries = _guessed([Entry(scan) for scan in _scans_in(path, failures)], path)
        if (manifest := path / "manifest.csv").is_file():
            return entries + _entries(manifest, failures)
        if not entries:
            raise BadFileError(f"{path} holds no scans. FaceLab reads {', '.join(READERS)}.")
        return entries
    if path.suffix.lower() in MANIFEST_SUFFIXES:
        entries, bad_rows = read_manifest(path)
        failures += bad_rows
        # A manifest with a subject column says all that is known, and its blanks are meant.
        return entries if entries and "subject" in entries[0].labels else _guessed(entries)
    if not path.exists():
        raise BadFileError(f"{path}: there is no such file or folder.")
    return _guessed([Entry(path)])


def _guessed(entries: list[Entry], root: Path | None = None) -> list[Entry]:
    guesses = infer_labels([entry.path for entry in entries], root)
    return [replace(entry, guesses=guess) for entry, guess in zip(entries, guesses, strict=True)]


def _scans_in(folder: Path, failures: list[str]) -> list[Path]:
    """Also those in a closed format with no export beside them, so that the user hears of them."""

    def unreadable(error: OSError) -> None:
        failures.append(f"{error.filename}: it cannot be read ({error.strerror}).")

    scans = []
    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        exported = {scan_stem(file) for file in files if scan_suffix(file) in READERS}
        closed = [file for file in files if scan_suffix(file) in CLOSED_FORMATS and file.stem not in exported]
        scans += [file for file in files if scan_suffix(file) in READERS] + closed
    return scans
