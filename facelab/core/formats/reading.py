"""What all readers share: the size limits, and errors that name the file."""

import json
import re
import stat
import struct
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from facelab.core.errors import BadFileError, FaceLabError
from facelab.core.wording import first_few

MEGABYTE = 1 << 20
MAX_SCAN_BYTES = 2048 * MEGABYTE
MAX_UNPACKED_BYTES = 512 * MEGABYTE
MAX_TEXT_BYTES = 256 * MEGABYTE
MAX_VERTICES = 20_000_000
MAX_TRIANGLES = 40_000_000
MAX_LANDMARKS = 100_000  # in one set
MAX_COORDINATE = 1e12

# Not-a-number and infinity as C libraries (MSVC's old and new among them), Fortran, R and .NET print them.
NOT_A_NUMBER = r"[-+]?(?:[qs]?nan[qs]?(?:\(\w*\))?|1[.,]#[a-z]\w*(?:\+\d+)?|inf(?:inity)?|na|∞|\*{3,})"

_ENCODINGS = {"utf_8": "", "utf_16": "UTF-16", "cp1252": "Windows-1252", "latin_1": "Latin-1"}
_STRAY_RETURNS = re.compile(r"\r(?=[,;\t ])|(?<=[,;\t])\r")
# What parsing raises when bytes are not what their format promises.
_DAMAGE = (
    ValueError, LookupError, TypeError, AttributeError, ArithmeticError, SyntaxError, EOFError, RecursionError,
    StopIteration, struct.error, zlib.error,
)  # fmt: skip


class NamedFileError(BadFileError):
    """Its message starts with the file's name."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path.name}: {cause}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong with a file into one `BadFileError` that names it."""
    try:
        yield
    except NamedFileError:
        raise
    except FaceLabError as error:
        raise NamedFileError(path, str(error)) from None
    except FileNotFoundError:
        raise NamedFileError(path, f"there is no such file in {path.absolute().parent}.") from None
    except OSError as error:
        raise NamedFileError(path, f"it cannot be read ({error.strerror or error}).") from None
    except MemoryError:
        raise NamedFileError(path, "there is not enough memory to read it.") from None
    except _DAMAGE as error:
        cause = f"it is damaged, or not a {path.suffix} file. Export it again from the program that made it."
        raise NamedFileError(path, cause) from error


def read_bytes(path: Path, limit: int) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device would never end
        raise BadFileError("it is not an ordinary file.")
    if status.st_size > limit:
        raise BadFileError(f"it is larger than {limit // MEGABYTE:,} MB, the limit for its kind.")
    if status.st_size == 0:
        raise BadFileError("the file is empty.")
    return path.read_bytes()


def decode(data: bytes, notes: list[str] | None = None) -> str:
    """Bytes as text. If they are not UTF-8, `notes` is told which encoding was taken."""
    from charset_normalizer import from_bytes

    # With a sample of one byte and no threshold, the look of the text does not count: the first that decodes it wins.
    found = from_bytes(data, steps=1, chunk_size=1, threshold=99, cp_isolation=list(_ENCODINGS)).best()
    if found is None or "\0" in str(found):
        raise BadFileError("it is not a text file. Save it as UTF-8 text, or as CSV from a spreadsheet.")
    if notes is not None and (name := _ENCODINGS.get(found.encoding)):
        notes.append(f"Its text is not UTF-8, and was read as {name}. If names look wrong, save it as UTF-8.")
    return str(found).lstrip("\ufeff")


def read_text(path: Path, notes: list[str] | None = None) -> str:
    """The text of a file, as `decode` gives it, with every line ending made a line feed."""
    text = decode(read_bytes(path, MAX_TEXT_BYTES), notes).replace("\r\n", "\n")
    if 0 < text.count("\r") <= 2 * text.count("\n"):  # what is left of a line's end, once a script has added columns
        text = _STRAY_RETURNS.sub("", text)
    return text.replace("\r", "\n")


def parse_json(text: str) -> Any:
    """JSON, in which a whole number is an integer even if it is written as 12.0."""
    try:
        return json.loads(text, parse_float=lambda word: int(n) if (n := float(word)).is_integer() else n)
    except json.JSONDecodeError as error:
        raise BadFileError(f"it is not valid JSON, or is cut short: {error.msg} (line {error.lineno}).") from None


def parse_xml(text: str | bytes) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        return ElementTree.fromstring(text)
    except DefusedXmlException:
        raise BadFileError("it declares XML entities, which FaceLab does not read. Export it again.") from None


def inflate(data: bytes, limit: int = MAX_UNPACKED_BYTES) -> bytes:
    """Unpacks a zlib or gzip stream, giving up at `limit` bytes."""
    stream = zlib.decompressobj(wbits=47)
    unpacked = stream.decompress(data, limit + 1)
    if len(unpacked) > limit:
        raise BadFileError(f"it unpacks to more than {limit:,} bytes, which is past the limit.")
    if not stream.eof:
        raise cut_short()
    return unpacked


def unzipped(data: bytes) -> bytes:
    """The contents of a gzip file; any other data as it is."""
    return inflate(data) if data.startswith(b"\x1f\x8b") else data


def within_limit(count: int, limit: int, things: str) -> int:
    if not 0 <= count <= limit:
        raise BadFileError(f"it claims {count:,} {things}; FaceLab reads up to {limit:,}.")
    return count


def composed(name: str) -> str:
    """With each accent part of its letter. macOS keeps them apart, which would make two names of one."""
    return unicodedata.normalize("NFC", name)


def file_key(name: str) -> str:
    """Equal for file names that Windows and macOS take for one."""
    return composed(name).casefold()


def merged_notes(notes: Iterable[str]) -> list[str]:
    """Of notes that each start "scan: ", those that say the same of many scans as one."""
    scans = defaultdict(list)
    for name, _, remark in (note.partition(": ") for note in notes):
        scans[remark].append(name)
    return [f"{first_few(names)}: {remark}" for remark, names in scans.items()]


def cut_short(sign: str = "it ends before all its data") -> BadFileError:
    return BadFileError(f"the file is cut short: {sign}. Copy or export it again.")
