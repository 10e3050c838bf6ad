"""The numbers in a large text file, parsed without the GIL so that the window and other imports go on."""

from typing import NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.errors import BadFileError
from facelab.core.formats.reading import MAX_TRIANGLES, MAX_VERTICES, within_limit

_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(310)])
_LINE_FEED, _RETURN, _SPACE = b"\n\r "
_HASH, _PLUS, _COMMA, _MINUS, _POINT, _SLASH, _ZERO, _NINE, _SEMICOLON, _D, _E = b"#+,-./09;de"
_BRACKET, _STAR = b"(*"
# The words of `NOT_A_NUMBER`, each packed into one integer as the parser packs what it reads.
_NAN_WORDS = np.array(
    [
        int.from_bytes(bytes(byte | 32 for byte in word.encode()))
        for word in ("nan", "qnan", "snan", "nanq", "nans", "inf", "infinity", "na", "∞")
    ]
)
_LOWER_CASE = 32  # the bit that tells a small letter from its capital


class Rows(NamedTuple):
    """All `values` in order, and for each row how many `numbers` it has, in how many `words` ("1/2/3" is one)."""

    values: np.ndarray
    numbers: np.ndarray
    words: np.ndarray

    def columns(self, first: int, count: int) -> np.ndarray:
        """(rows, count): the same few numbers of each row."""
        if len(self.numbers) and self.numbers.min() < first + count:
            raise BadFileError("a line has too few numbers, so the file is damaged or cut short. Export it again.")
        if len(self.numbers) and self.numbers.min() == self.numbers.max():
            return self.values.reshape(len(self.numbers), -1)[:, first : first + count]
        return self.values[(np.cumsum(self.numbers) - self.numbers)[:, None] + np.arange(first, first + count)]


def line_spans(data: bytes, start: int = 0) -> np.ndarray:
    """(n, 2): where each line starts and stops, leaving out indentation, blank lines and comment lines."""
    text = np.frombuffer(data, np.uint8)
    count = _line_spans(text, start, np.empty((0, 2), np.int64))
    spans = np.empty((within_limit(count, 3 * MAX_VERTICES + MAX_TRIANGLES, "lines"), 2), np.int64)
    _line_spans(text, start, spans)
    return spans


def starts_with(data: bytes, spans: np.ndarray, keyword: bytes) -> np.ndarray:
    """The indices of the lines whose first word is `keyword`, given in lower case, in either case."""
    text = np.frombuffer(data, np.uint8)
    lines = np.flatnonzero(spans[:, 1] - spans[:, 0] > len(keyword))
    for place, letter in enumerate(keyword):
        lines = lines[text[spans[lines, 0] + place] | _LOWER_CASE == letter]
    return lines[text[spans[lines, 0] + len(keyword)] <= _SPACE]


def parse_rows(data: bytes, spans: np.ndarray, *, comma_separates: bool = False) -> Rows:
    """The numbers in each span (n, 2). A comma is a decimal mark unless it separates; `#` starts a comment.

    Not-a-number and infinity, however they are spelt, give NaN.
    """
    text, spans = np.frombuffer(data, np.uint8), np.ascontiguousarray(spans, np.int64)
    numbers, words = np.zeros((2, len(spans)), np.int64)
    room = int((spans[:, 1] - spans[:, 0]).sum()) // 4
    while True:
        values = np.empty(room)
        found = _parse(text, spans, comma_separates, _POWERS_OF_TEN, values, numbers, words)
        if found < 0:
            word = data[-found - 1 : -found + 19].split()[0].decode("latin-1")
            line = data.count(b"\n", 0, -found - 1) + 1
            raise BadFileError(f"line {line:,} has {word!a} where a number should be. Export the file again.")
        if found <= room:
            return Rows(values[:found], numbers, words)
        room = found


def parse_numbers(data: bytes, start: int = 0, stop: int | None = None, *, comma_separates: bool = False) -> np.ndarray:
    """All the numbers in a stretch of text, however it is broken into lines."""
    span = np.array([[start, len(data) if stop is None else stop]])
    return parse_rows(data, span, comma_separates=comma_separates).values


@compiled
def _line_spans(text: np.ndarray, at: int, spans: np.ndarray) -> int:
    count = 0
    while at < len(text):
        if text[at] > _SPACE:
            start = at
            while at < len(text) and text[at] != _LINE_FEED and text[at] != _RETURN:
                at += 1
            if text[start] != _HASH:
                if count < len(spans):
                    spans[count, 0], spans[count, 1] = start, at
                count += 1
        at += 1
    return count


@compiled
def _parse(
    text: np.ndarray,
    spans: np.ndarray,
    comma_separates: bool,
    powers: np.ndarray,
    values: np.ndarray,
    numbers: np.ndarray,
    words: np.ndarray,
) -> int:
    """Returns how many numbers there are, storing those that fit; or -1 minus the place of a word that is none."""
    found = 0
    for row in range(len(spans)):
        at, stop = spans[row, 0], spans[row, 1]
        before, joined = found, 0
        while at < stop:
            byte = text[at]
            if 0 < byte <= _SPACE or (comma_separates and (byte == _COMMA or byte == _SEMICOLON)):  # noqa: SIM109
                at += 1
                continue
            if byte == _HASH:
                while at < stop and text[at] != _LINE_FEED and text[at] != _RETURN:
                    at += 1
                continue
            start, after_slash = at, byte == _SLASH
            if after_slash:
                at += 1
                joined += 1
            negative = at < stop and text[at] == _MINUS
            if negative or (at < stop and text[at] == _PLUS):
                at += 1
            mantissa, exponent, digits, fraction = 0, 0, 0, 0
            while at < stop:
                byte = text[at]
                if _ZERO <= byte <= _NINE:
                    digits += 1
                    if mantissa < 10**17:
                        mantissa = 10 * mantissa + (byte - _ZERO)
                        exponent -= fraction
                    else:
                        exponent += 1 - fraction
                elif fraction == 0 and (byte == _POINT or (byte == _COMMA and not comma_separates)):
                    fraction = 1
                else:
                    break
                at += 1
            if digits and at + 1 < stop and _D <= text[at] | _LOWER_CASE <= _E:  # Fortran writes 1.5D+01
                at += 1
                sign, power = -1 if text[at] == _MINUS else 1, 0
                if text[at] == _MINUS or text[at] == _PLUS:
                    at += 1
                while at < stop and _ZERO <= text[at] <= _NINE:
                    power = min(10 * power + (text[at] - _ZERO), 9999)
                    at += 1
                exponent += sign * power
            scale = powers[min(abs(exponent), len(powers) - 1)]
            value = mantissa / scale if exponent < 0 else mantissa * scale
            end = at  # of the word
            while end < stop and text[end] > _SPACE and text[end] != _SLASH:
                if comma_separates and (text[end] == _COMMA or text[end] == _SEMICOLON):
                    break
                end += 1
            if digits == 1 and fraction and at + 1 < end and text[at] == _HASH and mantissa == 1:  # MSVC's 1.#QNAN
                value, at = np.nan, end
            elif digits == 0 and not after_slash:  # after a slash, nothing stands for zero: "1//3"
                word = 0
                while at < end and text[at] != _BRACKET:  # as in nan(ind)
                    word, at = word << 8 | text[at] | _LOWER_CASE, at + 1
                known = text[start] == _STAR  # Fortran's overflow
                for each in _NAN_WORDS:
                    known |= word == each
                if not known:
                    return -1 - start
                value, at = np.nan, end
            elif at < end and text[at] != _HASH:
                return -1 - start
            if found < len(values):
                values[found] = -value if negative else value
            found += 1
        numbers[row], words[row] = found - before, found - before - joined
    return found
