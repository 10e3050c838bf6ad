"""Files that name scans: other programs' scores, pair masks, and gallery and probe lists."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path, PureWindowsPath

import numpy as np

from facelab.core.errors import BadFileError, FaceLabError
from facelab.core.evaluation.scores import NameKey, Pairs, Sample, codes, natural_order
from facelab.core.formats.reading import MEGABYTE, read_text, reading, within_limit
from facelab.core.formats.tables import Row, Table, find_table, name_key, parse_number, split_rows
from facelab.core.paths import AnyPath, expanded
from facelab.core.wording import first_few

MAX_PAIRS = 100_000_000
MAX_MATRIX_BYTES = 2048 * MEGABYTE
DISTANCE, SIMILARITY = POLARITIES = "distance", "similarity"
_LARGE = 100  # columns
_PROBE = ("probe", "query")
_GALLERY = ("gallery", "target", "reference", "template")
_VALUE = ("distance", "similarity", "score", "mask")
_SCAN = ("scan", "name", "file", *_PROBE, *_GALLERY)
_SWITCHES = {"true": "1", "false": "0"}


class ScanNames:
    """Finds scans as other programs name them: by name, file name or path, ignoring case and leading zeros."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._exact = {sample.name: sample for sample in samples}
        self._loose: dict[NameKey, list[Sample]] = defaultdict(list)
        for sample in samples:
            for key in {natural_order(sample.name), natural_order(sample.file_name)}:
                self._loose[key].append(sample)

    def find(self, name: str, source: str) -> Sample | None:
        if name in self._exact:
            return self._exact[name]
        path = PureWindowsPath(name)  # which takes either kind of slash
        found = next(filter(None, (self._loose.get(natural_order(text)) for text in (name, path.name, path.stem))), [])
        if len(found) > 1:
            raise BadFileError(
                f"In {source}, '{name}' could be {first_few([each.name for each in found])}. Use scan names."
            )
        return found[0] if found else None

    def are_exact(self, names: Sequence[str]) -> bool:
        """Whether all that name a scan of the project do so by its very name."""
        return all(name in self._exact or self.find(name, "the score file") is None for name in names)

    def find_all(self, names: Sequence[str], source: str) -> list[Sample]:
        """Each scan once."""
        found = {name: self.find(name, source) for name in names}
        if unknown := [name for name, sample in found.items() if sample is None]:
            raise BadFileError(f"The project lacks scans named in {source}: {first_few(unknown)}. Import them first.")
        return list({sample.name: sample for sample in found.values() if sample}.values())


@dataclass(frozen=True, eq=False)
class PairTable:
    """A number for pairs of named scans: `values` is (probes, gallery), NaN where none is given.

    `polarity` is one of `POLARITIES` if that is known. `corner` is the heading of a matrix's first column.
    """

    name: str
    probes: Sequence[str]
    gallery: Sequence[str]
    values: np.ndarray
    polarity: str = ""
    corner: str = ""
    notes: tuple[str, ...] = ()  # on how the file was read

    def stated(self, polarity: str) -> "PairTable":
        """With the polarity that the user gives, which must not contradict the file."""
        if (polarity := polarity.strip().lower()) not in POLARITIES:
            raise FaceLabError(f"A polarity is distance or similarity, not '{polarity}'.")
        if self.polarity not in ("", polarity):
            raise BadFileError(f"{self.name} says that each score is a {self.polarity}, not a {polarity}.")
        return replace(self, polarity=polarity)

    def lacks_polarity(self, pairs: Pairs, names: ScanNames) -> bool:
        """Whether the user must be asked: the file does not say, and it is not one of FaceLab's own.

        Those hold distances, under the heading "probe" and the scans' own names. Another program's file may copy that
        layout, so one that would be worse than chance as distances is asked about too. Nothing is ever turned round
        because of who the scans show.
        """
        if self.polarity:
            return False
        if self.corner != "probe" or not names.are_exact([*self.probes, *self.gallery]):
            return True
        genuine, impostors = self._trials(self.aligned(pairs, names), pairs)
        return bool(np.median(genuine) > np.median(impostors))

    def aligned(self, pairs: Pairs, names: ScanNames) -> np.ndarray:
        """The values in the rows and columns of `pairs`."""
        rows, columns = self._places(self.probes, pairs.probes, names), self._places(self.gallery, pairs.gallery, names)
        values = self.values.take(rows, 0).take(columns, 1)
        values[rows < 0], values[:, columns < 0] = np.nan, np.nan
        return values

    def distances(self, pairs: Pairs, names: ScanNames) -> tuple[np.ndarray, tuple[str, ...]]:
        """As `aligned`, with similarities negated; and a note if they were."""
        values = self.aligned(pairs, names)
        self._trials(values, pairs)
        if self.lacks_polarity(pairs, names):
            raise BadFileError(
                f"{self.name} does not say whether its scores are distances (lower for faces more alike) or "
                "similarities. Give --polarity distance or --polarity similarity, or write that word at the head of "
                "its column of scores, or in the corner of its matrix."
            )
        if self.polarity == SIMILARITY:
            return -values, (*self.notes, "Its scores are similarities, higher for faces more alike, and were negated.")
        return values, self.notes

    def _trials(self, values: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """The genuine and the impostor scores among aligned values. Raises if there are none of either."""
        scored, is_genuine = np.isfinite(values) & pairs.counted, pairs.genuine
        genuine, impostors = values[scored & is_genuine], values[scored & ~is_genuine]
        if not len(genuine) or not len(impostors):
            raise BadFileError(
                f"{self.name} has no score for any {'impostor' if len(genuine) else 'genuine'} pair of this protocol. "
                "Its rows must be the probes and its columns the gallery, named as the project's scans or their files."
            )
        return genuine, impostors

    def _places(self, written: Sequence[str], wanted: Sequence[Sample], names: ScanNames) -> np.ndarray:
        found = [(sample.name, place) for place, name in enumerate(written) if (sample := names.find(name, self.name))]
        if twice := [name for name, count in Counter(name for name, _ in found).items() if count > 1]:
            raise BadFileError(f"{self.name} has two rows or columns for {first_few(twice)}. Keep one.")
        places = dict(found)
        return np.array([places.get(sample.name, -1) for sample in wanted])


def read_pair_table(path: AnyPath) -> PairTable:
    """A CSV matrix with a row a probe and a column a gallery scan, or a list with the columns probe and gallery."""
    path = expanded(path)
    with reading(path):
        notes: list[str] = []
        if large := _from_large_matrix(path):
            return large
        table = find_table(read_text(path, notes), lambda keys: len(keys) > 1)
        if table is None or not table.rows:
            raise BadFileError("it is neither a matrix under a row of gallery names nor a list of pairs.")
        if set(_GALLERY).intersection(map(name_key, table.header[1:])) or table.column(*_PROBE) not in (0, None):
            return replace(_from_list(path.name, table), notes=tuple(notes))
        named = [column for column, name in enumerate(table.header) if column and name]
        values = np.array([[_number(cells[column], line) for column in named] for line, cells in table.rows])
        probes, gallery = [row.cells[0] for row in table.rows], [table.header[column] for column in named]
        return PairTable(path.name, probes, gallery, values, _polarity(table.header[0]), table.header[0], tuple(notes))


def read_scan_list(path: AnyPath) -> list[str]:
    """One name a line, or a CSV file with a column of them."""
    path = expanded(path)
    with reading(path):
        text = read_text(path)
        if table := find_table(text, lambda keys: not set(_SCAN).isdisjoint(keys)):
            column = table.column(*_SCAN) or 0
            return [row.cells[column] for row in table.rows if row.cells[column]]
        return [name for line in text.splitlines() if (name := line.strip('\t ",;')) and not name.startswith("#")]


def _from_list(name: str, table: Table) -> PairTable:
    probe, scan, value = table.column(*_PROBE), table.column(*_GALLERY), table.column(*_VALUE)
    if probe is None or scan is None or (value is None and len(table.header) > 2):
        raise BadFileError(
            "a list of pairs has the columns probe and gallery, and distance, similarity, score or mask."
        )
    if blank := [row.line for row in table.rows if not (row.cells[probe] and row.cells[scan])]:
        raise BadFileError(f"line {blank[0]} lacks its probe or its gallery scan.")
    probes, gallery = ([row.cells[column] for row in table.rows] for column in (probe, scan))
    rows, columns = codes(probes), codes(gallery)
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    values = np.full(within_limit(shape[0] * shape[1], MAX_PAIRS, "combinations of probe and gallery"), np.nan)
    given = np.array([1.0 if value is None else _number(row.cells[value], row.line) for row in table.rows])
    places = np.ravel_multi_index((rows, columns), shape)
    values[places] = given
    if len(clashes := np.flatnonzero((values[places] != given) & ~np.isnan(given))):
        raise BadFileError(f"the pair on line {table.rows[clashes[0]].line} comes again with another value. Keep one.")
    polarity = "" if value is None else _polarity(table.header[value])
    return PairTable(name, list(dict.fromkeys(probes)), list(dict.fromkeys(gallery)), values.reshape(shape), polarity)


def _from_large_matrix(path: Path) -> PairTable | None:
    """Millions of plain numbers are read a line at a time, and many times quicker by numpy. None for other files."""
    if not path.is_file() or path.stat().st_size > MAX_MATRIX_BYTES:
        return None
    with path.open(encoding="utf-8-sig") as file, suppress(UnicodeError):
        header = file.readline(16 * MEGABYTE)
        mark = max(",;\t", key=header.count)
        if header.count(mark) < _LARGE:
            return None
        (corner, *gallery), heads = next(split_rows(header, mark), Row(0, [""])).cells, []
        lines = (line.rstrip("\n") for line in file if not line.isspace())
        if (first := next(lines, None)) is None:
            return None

        def numbers(line: str) -> str:
            heads.append(line.rsplit(mark, len(gallery))[0] if line.startswith('"') else line.partition(mark)[0])
            empty, nan = 2 * mark, f"{mark}nan{mark}"
            return f"{line[len(heads[-1]) :]}{mark}".replace(empty, nan).replace(empty, nan)[1:-1] or "nan"

        most = MAX_PAIRS // max(len(gallery), 1)
        try:
            values = np.loadtxt(
                map(numbers, chain([first], islice(lines, most))), delimiter=mark, comments=None, ndmin=2
            )
        except ValueError:
            return None
        if len(heads) > most:
            raise BadFileError(f"it has more than {MAX_PAIRS:,} scores, which is past the limit.")
        names = [row.cells for row in split_rows("\n".join(heads), mark)]
        if values.shape == (len(names), len(gallery)) and all(len(cells) == 1 for cells in names):
            return PairTable(path.name, [cells[0] for cells in names], gallery, values, _polarity(corner), corner)
    return None


def _polarity(heading: str) -> str:
    """What a heading such as "similarity" or "probe (distances)" says of the scores, if anything."""
    text = heading.casefold()
    if "distance" in text or "dissimilarit" in text:
        return DISTANCE
    return SIMILARITY if "similarit" in text else ""


def _number(cell: str, line: int) -> float:
    try:
        return np.nan if cell.lower().lstrip("+-") == "inf" else parse_number(_SWITCHES.get(cell.lower(), cell))
    except BadFileError:
        raise BadFileError(f"{cell[:40]!r} on line {line} is not a number.") from None
