"""The table of landmark formats, and reading a file through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from facelab.core.errors import BadFileError
from facelab.core.formats.points import databases, documents, idav, menpo, meshlab, morphometric, slicer, table, tps
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.reading import read_text, reading
from facelab.core.formats.scans import LANDMARKS_AS_VTK, scan_stem


def _read_plain_text(text: str) -> list[Specimen]:
    return morphometric.read_morphologika(text) if morphometric.is_morphologika(text) else table.read(text)


# In the order in which they are preferred as a scan's sidecar.
READERS: dict[str, Callable[[str], list[Specimen]]] = {
    ".csv": table.read,
    ".tsv": table.read,
    ".mrk.json": documents.read,
    ".pp": meshlab.read,
    ".fcsv": slicer.read_fcsv,
    ".lm3": databases.read_lm3,
    ".bnd": databases.read_bnd,
    ".ljson": documents.read,
    ".pts": idav.read,
    ".tps": tps.read,
    ".nts": morphometric.read_nts,
    ".dta": morphometric.read_nts,
    ".json": documents.read,
    ".txt": _read_plain_text,
    LANDMARKS_AS_VTK: databases.read_vtk_points,
}
_SIDECAR_ENDINGS = ("", "_landmarks", "_picked_points")


@dataclass(frozen=True)
class Writer:
    """`ending` follows a scan's name in a format that holds one scan a file; it is None if one file holds all."""

    title: str
    write: Callable[[Sequence[Specimen]], str]
    ending: str | None = None
    marks_estimates: bool = False
    marks_unreviewed: bool = True
    tables: Callable[[Sequence[Specimen]], dict[str, str]] | None = None


# By the suffix of their files.
WRITERS = {
    "csv": Writer("CSV table", table.write, marks_estimates=True),
    "tps": Writer("TPS, for geomorph", tps.write, tables=tps.tables),
    "mrk.json": Writer("3D Slicer markups", slicer.write_markups, ".mrk.json"),
    "pp": Writer("MeshLab picked points", meshlab.write, "_picked_points.pp"),  # MeshLab loads that name by itself
    "pts": Writer("IDAV points, for Morpho", idav.write, ".pts", marks_unreviewed=False),
    "ljson": Writer("menpo and landmarker.io", menpo.write, ".ljson"),
    "json": Writer("JSON", documents.write, marks_estimates=True),
}
_FORMAT_NAMES = {"slicer": "mrk.json", "mrk": "mrk.json", "meshlab": "pp", "idav": "pts", "menpo": "ljson"}


def output_format(path: Path, name: str | None = None) -> str:
    """The key in `WRITERS` of the format that is named, or else of the one that the path ends in."""
    if name:
        name = name.strip().lower().lstrip(".")
        found = name if name in WRITERS else _FORMAT_NAMES.get(name)
    else:
        found = next((suffix for suffix in WRITERS if path.name.lower().endswith(f".{suffix}")), None)
    if found is None:
        problem = (
            f"FaceLab does not write {name}" if name else f"{path.name} does not end in a format that FaceLab writes"
        )
        raise BadFileError(f"{problem}. End the name in, or give --format, one of: {', '.join(WRITERS)}.")
    return found


def landmark_suffix(path: Path) -> str | None:
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), None)


def landmark_stem(path: Path) -> str:
    """The name of the scan that a landmark file is named after."""
    stem = path.name[: len(path.name) - len(landmark_suffix(path) or path.suffix)]
    return stem.removesuffix("_picked_points").removesuffix("_landmarks")


def read_landmarks(path: Path | str) -> list[Specimen]:
    """Each set of landmarks in a file, under the file's own labels and in its coordinates."""
    path = Path(path)
    with reading(path):
        if (suffix := landmark_suffix(path)) is None:
            path.stat()  # a mistyped name is better reported as missing
            raise BadFileError(f"FaceLab reads landmarks in {', '.join(READERS)}. Save it as CSV.")
        notes: list[str] = []
        specimens = [each.noting(*notes) for each in READERS[suffix](read_text(path, notes)) if each.labels]
        if not specimens:
            raise BadFileError("it holds no landmarks.")
    return specimens


def find_sidecar(scan: Path, neighbours: dict[str, Path]) -> Path | None:
    """The landmark file named after a scan among the files of its folder, given by their names in lower case."""
    stems = [scan_stem(scan).lower() + ending for ending in _SIDECAR_ENDINGS]
    # Any program may leave a .json or .txt of the scan's name, so these must say that they hold landmarks.
    names = (stem + suffix for suffix in READERS for stem in (stems[1:] if suffix in (".json", ".txt") else stems))
    return next((neighbours[name] for name in names if name in neighbours), None)
