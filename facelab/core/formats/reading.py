"""What all readers share: the size limits, and errors that name the file."""

import stat
import struct
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element

from facelab.core.errors import BadFileError, FaceLabError

MEGABYTE = 1 << 20
MAX_SCAN_BYTES = 2048 * MEGABYTE
MAX_UNPACKED_BYTES = 512 * MEGABYTE
MAX_TEXT_BYTES = 256 * MEGABYTE
MAX_VERTICES = 20_000_000
MAX_TRIANGLES = 40_000_000
MAX_LANDMARKS = 100_000  # in one set
MAX_COORDINATE = 1e12

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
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


def read_text(path: Path) -> str:
    """The text of a file as editors and spreadsheets save it, with every line ending made a line feed."""
    from charset_normalizer import from_bytes

    data = read_bytes(path, MAX_TEXT_BYTES)
    # With a sample of one byte and no threshold, the look of the text does not count: the first that decodes it wins.
    text = str(from_bytes(data, steps=1, chunk_size=1, threshold=99, cp_isolation=_ENCODINGS).best() or "\0")
    if "\0" in text:
        raise BadFileError("it is not a text file. Save it as UTF-8 text, or as CSV from a spreadsheet.")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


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


def within_limit(count: int, limit: int, things: str) -> int:
    if not 0 <= count <= limit:
        raise BadFileError(f"it claims {count:,} {things}; FaceLab reads up to {limit:,}.")
    return count


def some(names: Collection[str]) -> str:
    """A few of many names, for a message."""
    return ", ".join(islice(names, 5)) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def merged_notes(notes: Iterable[str]) -> list[str]:
    """Of notes that each start "scan: ", those that say the same of many scans as one."""
    scans = defaultdict(list)
    for name, _, remark in (note.partition(": ") for note in notes):
        scans[remark].append(name)
    return [f"{some(names)}: {remark}" for remark, names in scans.items()]


def cut_short(sign: str = "it ends before all its data") -> BadFileError:
    return BadFileError(f"the file is cut short: {sign}. Copy or export it again.")
