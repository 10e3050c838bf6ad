"""Manifests: CSV files that list scans with their labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from facelab.core.errors import BadFileError
from facelab.core.formats.cameras import Calibration
from facelab.core.formats.dates import date_heading, iso_text, read_dates
from facelab.core.formats.reading import composed, file_key, reading
from facelab.core.formats.tables import Table, is_missing, read_table
from facelab.core.formats.units import parse_units
from facelab.core.wording import first_few

MANIFEST_SUFFIXES = (".csv", ".tsv")
_FILE = ("file", "filename", "file_name", "path", "file_path", "filepath", "scan_file", "files")
_COLUMNS = {
    "subject": ("subject", "subject_id"),
    "expression": ("expression",),
    "role": ("role",),
    "units": ("units", "unit"),
    "landmarks": ("landmarks", "landmark_file", "landmarks_file"),
}
_ROLES = ("control", "gallery", "probe")


@dataclass(frozen=True)
class Entry:
    """A scan to import. `labels` (subject, expression, role, units) were stated by the user.

    `guesses` are labels read from names, which never replace what a project already says. A `sidecar` was
    found rather than named, so the scan is imported even if it cannot be used.
    """

    path: Path
    labels: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)
    guesses: Mapping[str, str] = field(default_factory=dict)
    landmarks: Path | None = None
    sidecar: bool = False
    wants_sidecar: bool = True  # not if a manifest has left its landmarks blank
    drops_role: bool = False  # the role was given as none, which unlike a blank takes one away
    calibration: Calibration | None = None  # for a depth image
    face: int | None = None  # which of several, counted from the left

    def label(self, name: str) -> str:
        return self.labels.get(name, self.guesses.get(name, ""))


def parse_role(text: str) -> str:
    role = text.strip().lower().removesuffix("s")
    if role not in _ROLES and not is_missing(text):
        raise BadFileError(f"{text[:40]!r} is not a role. Use one of: {', '.join(_ROLES)}; or leave it blank.")
    return role if role in _ROLES else ""


@dataclass
class Listing:
    """The `entries` to import, a message for each row or file that cannot be used, and `notes` for the user."""

    entries: list[Entry] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_manifest(path: Path) -> Listing:
    """A manifest's scans with their labels. Dates that can be read in one way only are rewritten as 2024-06-03."""
    table = read_table(path, _FILE)
    with reading(path):
        file_column = table.column(*_FILE) or 0
        columns = {name: column for name, names in _COLUMNS.items() if (column := table.column(*names)) is not None}
        if not table.rows:
            raise BadFileError("it lists no scans.")
    notes = [f"{path.name}: {note}" for note in (*table.notes, *_rewrite_dates(table))]
    further = [n for n, heading in enumerate(table.header) if heading and n not in (file_column, *columns.values())]
    entries: dict[Path, tuple[int, Entry]] = {}
    failures = []
    for line, cells in table.rows:
        labels = {name: cells[column] for name, column in columns.items()}
        landmarks = labels.pop("landmarks", "")
        labels = {name: composed(value) for name, value in labels.items()}
        try:
            if not cells[file_column]:
                raise BadFileError("it names no file.")
            if "role" in labels:
                labels["role"] = parse_role(labels["role"])
            if "units" in labels:
                labels["units"] = "" if is_missing(labels["units"]) else parse_units(labels["units"])
            entry = Entry(
                _locate(cells[file_column], path.parent),
                labels,
                {table.header[column]: composed(cells[column]) for column in further if cells[column]},
                landmarks=None if is_missing(landmarks) else _locate(landmarks, path.parent),
                wants_sidecar="landmarks" not in columns,
            )
            first_line, first = entries.setdefault(entry.path, (line, entry))
            if first != entry:
                raise BadFileError(f"{entry.path.name} is also on line {first_line}, with other labels. Remove one.")
        except (BadFileError, OSError) as error:
            failures.append(f"{path.name}, line {line} ({cells[file_column][:80]}): {error}")
    return Listing([entry for _, entry in entries.values()], failures, notes)


def _rewrite_dates(table: Table) -> list[str]:
    """Changes the table's dates in place, and returns a remark on those that had to stay as they are."""
    if (heading := date_heading(table.header)) is None:
        return []
    column = table.header.index(heading)
    dates = read_dates(cells[column] for _, cells in table.rows)
    doubtful: dict[str, dict[str, None]] = {"could have the day or the month first": {}, "cannot be read": {}}
    ambiguous, unreadable = doubtful.values()
    for _, cells in table.rows:
        by_day, by_month = dates[text := cells[column]]
        if by_day and by_day == by_month:
            cells[column] = text if text[:4].isdigit() and text[4:5] in ("", "-") else iso_text(by_day)
        elif not is_missing(text):
            (ambiguous if by_day else unreadable)[text[:40]] = None
    return [
        f"These dates {why}: {first_few(texts)}. Write them as 2024-06-03." for why, texts in doubtful.items() if texts
    ]


def _locate(cell: str, folder: Path) -> Path:
    """A path relative to the manifest, which may have been written on Windows, where case does not matter."""
    text = cell.strip('"').replace("\\", "/")
    if (folder / text).exists():
        return folder / text
    parts = text.split("/")
    # A full path from another machine is followed from the first of its parts that is here too.
    is_absolute = text.startswith("/") or text[1:3] == ":/"
    for start in range(1, len(parts)) if is_absolute else [0]:
        found: Path | None = folder
        for part in parts[start:]:
            found = found and _child(found, part)
        if found:
            return found
    return folder / text


def _child(folder: Path, name: str) -> Path | None:
    if (folder / name).exists():
        return folder / name
    files = folder.iterdir() if folder.is_dir() else ()
    alike = [file for file in files if file_key(file.name) == file_key(name)]
    return alike[0] if len(alike) == 1 else None
