"""A file whose writes take effect all together or not at all: a redo journal kept at the file's own end."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PAGE = 4096
_MAGIC = b"FLJOURN1"
_PAGE_HEADER = struct.Struct("<QI")  # its number and length
_SIZE = struct.Struct("<Q")
_FOOTER = struct.Struct("<QI8s")  # the record's length, its checksum, the magic

Pending = tuple[dict[int, bytes], bytes, int]


class JournaledFile(io.RawIOBase):
    """Holds writes in memory, where reads see them, until `commit`.

    A commit first puts down all that needs new space: the bytes past the old end, then a checksummed record of the
    pages to overwrite. Only then does it touch the old bytes. So a crash or a full disk leaves either the old
    content whole or a whole record, which `recover` applies.
    """

    def __init__(self, path: Path, *, writable: bool) -> None:
        super().__init__()
        self._disk = path.open("r+b" if writable else "rb", buffering=0)
        self._position = 0
        self._pages: dict[int, bytearray] = {}  # changed pages that start before `_saved_size`
        self._tail = bytearray()  # bytes from `_saved_size` on
        self._saved_size = self._size = self._disk.seek(0, os.SEEK_END)
        self._recorded = False  # a whole record is on disk and may not have been applied yet
        if record := self._read_record():
            self._adopt(*record)

    @property
    def pending_bytes(self) -> int:
        return PAGE * len(self._pages) + len(self._tail)

    def fileno(self) -> int:
        return self._disk.fileno()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        start = self._position
        if not self._pages and start + len(buffer) <= self._saved_size:  # nearly always, and so made short
            self._read_at(start, buffer)
            self._position += len(buffer)
            return len(buffer)
        out = memoryview(buffer).cast("B")[: max(0, self._size - start)]
        old = out[: max(0, self._saved_size - start)]
        self._read_at(start, old)
        if self._pages:
            for number, inside, outside in _page_spans(start, len(old)):
                if number in self._pages:
                    old[outside] = self._pages[number][inside]
        first = max(0, start - self._saved_size)
        out[len(old) :] = self._tail[first : first + len(out) - len(old)]
        self._position += len(out)
        return len(out)

    def write(self, buffer: memoryview) -> int:  # type: ignore[override]
        start, data = self._position, memoryview(buffer).cast("B")
        old = data[: max(0, self._saved_size - start)]
        for number, inside, outside in _page_spans(start, len(old)):
            if number not in self._pages:
                self._pages[number] = bytearray(min(PAGE, self._saved_size - number * PAGE))
                self._read_at(number * PAGE, memoryview(self._pages[number]))
            self._pages[number][inside] = old[outside]
        if new := data[len(old) :]:
            first = max(0, start - self._saved_size)
            if first >= len(self._tail):  # assigning to a slice would copy it twice
                self._tail += bytes(first - len(self._tail))
                self._tail += new
            else:
                self._tail[first : first + len(new)] = new
        self._position += len(data)
        self._size = max(self._size, self._position)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        self._size = self._position if size is None else size
        wanted = max(0, self._size - self._saved_size)
        self._tail[wanted:] = bytes(max(0, wanted - len(self._tail)))
        return self._size

    def close(self) -> None:
        self._disk.close()
        super().close()

    def pending(self) -> Pending:
        """A copy of the uncommitted writes, for `restore`."""
        return {number: bytes(page) for number, page in self._pages.items()}, bytes(self._tail), self._size

    def restore(self, pending: Pending) -> None:
        pages, tail, self._size = pending
        self._pages, self._tail = {number: bytearray(page) for number, page in pages.items()}, bytearray(tail)

    def recover(self) -> None:
        """Finishes a commit that was cut short after its record was written."""
        if not self._recorded:
            return
        if record := self._read_record():
            self._apply(*record)
        self._recorded = False

    def commit(self) -> None:
        """Makes the pending writes durable. After an OSError they are still pending, and the file is still whole."""
        self.recover()
        if not self.pending_bytes:
            return
        record = b"".join(_PAGE_HEADER.pack(number, len(page)) + page for number, page in self._pages.items())
        record += _SIZE.pack(self._size)
        try:
            self._disk.truncate(self._saved_size)  # a footer only counts at the very end
            if self._tail:
                self._write_at(self._saved_size, self._tail)
                os.fsync(self._disk.fileno())
            footer = _FOOTER.pack(len(record), zlib.crc32(record), _MAGIC)
            self._write_at(self._saved_size + len(self._tail), record + footer)
            os.fsync(self._disk.fileno())
        except OSError:
            with suppress(OSError):  # bytes left past the end do no harm
                self._disk.truncate(self._saved_size)
            raise
        pages = self._pages
        self._adopt(pages, self._size)
        self._apply(pages, self._size)
        self._pages, self._recorded = {}, False

    def _adopt(self, pages: dict[int, bytearray], size: int) -> None:
        """Takes a record on disk as the truth: reads see its pages whether or not they have been applied."""
        self._saved_size = self._size = size
        self._pages, self._tail, self._recorded = {}, bytearray(), True
        for number, page in pages.items():
            self.seek(number * PAGE)
            self.write(memoryview(page)[: max(0, size - number * PAGE)])
        self._size = size

    def _apply(self, pages: dict[int, bytearray], size: int) -> None:
        for number, page in pages.items():
            self._write_at(number * PAGE, page)
        os.fsync(self._disk.fileno())
        self._disk.truncate(size)

    def _read_record(self) -> tuple[dict[int, bytearray], int] | None:
        end = self._disk.seek(0, os.SEEK_END) - _FOOTER.size
        footer = bytearray(_FOOTER.size)
        self._read_at(max(0, end), memoryview(footer))
        length, checksum, magic = _FOOTER.unpack(footer)
        if magic != _MAGIC or not _SIZE.size <= length <= end:
            return None
        record = bytearray(length)
        self._read_at(end - length, memoryview(record))
        if zlib.crc32(record) != checksum:
            return None
        pages, at = {}, 0
        while at < length - _SIZE.size:
            number, count = _PAGE_HEADER.unpack_from(record, at)
            at += _PAGE_HEADER.size + count
            pages[number] = record[at - count : at]
        return pages, _SIZE.unpack_from(record, at)[0]

    def _read_at(self, offset: int, out: memoryview) -> None:
        self._disk.seek(offset)
        while 0 < (count := self._disk.readinto(out) or 0) < len(out):
            out = memoryview(out)[count:]

    def _write_at(self, offset: int, data: bytes | bytearray) -> None:
        self._disk.seek(offset)
        written = 0
        while written < len(data):
            with memoryview(data)[written:] as rest:  # released at once: a viewed bytearray cannot grow
                written += self._disk.write(rest)


def _page_spans(start: int, length: int) -> Iterator[tuple[int, slice, slice]]:
    """Each page that a run of bytes touches: its number, the part of the page, and the part of the run."""
    for number in range(start // PAGE, -(-(start + length) // PAGE) if length else 0):
        low, high = max(start, number * PAGE), min(start + length, (number + 1) * PAGE)
        yield number, slice(low - number * PAGE, high - number * PAGE), slice(low - start, high - start)
