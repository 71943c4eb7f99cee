"""Parse lines of integers, which is how the HPCC and ConWeave simulators log finished flows."""

import codecs
import re
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from sysmill.core.errors import BadInput
from sysmill.core.inputs import Bytes
from sysmill.core.jit import kernel, subkernel

CONWEAVE = ("src", "dst", "sport", "dport", "size", "start", "fct", "ideal")
HPCC = ("sip", "dip", *CONWEAVE[2:])
HPCC_WITH_ID = ("id", *HPCC)
_HEXADECIMAL = ("sip", "dip")

_NEWLINE, _RETURN, _SPACE, _TAB = b"\n\r \t"
_HEX_DIGITS = np.full(256, 16, np.uint8)
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


class IntegerLines(NamedTuple):
    """The lines that are not blank."""

    columns: dict[str, NDArray[np.int64]]
    numbers: NDArray[np.int64]
    """Each one's line number."""


def parse_integer_lines(
    text: Bytes,
    fields: tuple[str, ...],
    unused: tuple[str, ...],
    first_line: int = 1,
    prefix: str = "",
) -> IntegerLines:
    """Parse whole lines that each hold `fields`. Messages start with `prefix`."""
    if first_line == 1 and text[:3].tobytes() == codecs.BOM_UTF8:
        text = text[3:]
    n_lines = count_bytes(text, _NEWLINE)
    if len(text) and text[-1] != _NEWLINE:
        raise BadInput(
            "truncated",
            f"{prefix}line {first_line + n_lines}: it has no newline, so its last number may be "
            "cut. The simulator was probably stopped. Run it again, or end or delete the line.",
        )
    kept = [field for field in fields if field not in unused]
    slots = np.array([kept.index(field) if field in kept else -1 for field in fields])
    # A line that parses has two bytes or more for each field, and the next may fail halfway.
    table = np.empty((len(kept) + 1, min(n_lines, len(text) // (2 * len(fields)) + 1)), np.int64)
    is_hex = np.array([field in _HEXADECIMAL for field in fields])
    rows, stop, line = _parse(text, is_hex, slots, first_line, table)
    if stop < len(text):
        found = text[stop : stop + 200].tobytes().partition(b"\n")[0].decode(errors="replace")
        raise _bad_line(f"{prefix}line {line}", found.strip(), fields)
    return IntegerLines(dict(zip(kept, table[:-1, :rows], strict=True)), table[-1, :rows])


def _bad_line(place: str, line: str, fields: tuple[str, ...]) -> BadInput:
    words = line.split()
    for field, word in zip(fields, words, strict=False):
        if len(words) == len(fields) and re.fullmatch(r"-[0-9]+|[-+]?(nan|inf)", word):
            return BadInput("bad-value", f"{place}: {field} must be 0 or more, but found {word}.")
    expected = f"the {len(fields)} integers `{' '.join(fields)}`"
    return BadInput("malformed", f"{place}: expected {expected}, but found {line!r}.")


@kernel
def count_bytes(text: Bytes, byte: int) -> int:
    """Return how often a byte occurs."""
    count = 0
    for first in range(0, len(text), 1 << 15):
        in_block = np.uint16(0)  # narrow sums fit more to a vector
        for at in range(first, min(first + (1 << 15), len(text))):
            in_block = np.uint16(in_block + (text[np.uint64(at)] == np.uint8(byte)))
        count += int(in_block)
    return count


@subkernel
def _decimal(word: np.uint64, length: np.uint64) -> int:
    """Return the number that the first 1 to 8 bytes of `word` spell, or -1."""
    digits = (word ^ np.uint64(0x3030303030303030)) << np.uint64(64) - length * np.uint64(8)
    if (digits + np.uint64(0x0606060606060606) | digits) & np.uint64(0xF0F0F0F0F0F0F0F0):
        return -1
    pairs = digits * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    fours = pairs * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return int(np.int64(fours * np.uint64(10_000 << 32 | 1) >> np.uint64(32)))


@kernel
def _parse(
    text: Bytes,
    is_hex: NDArray[np.bool_],
    slots: NDArray[np.int64],
    line: int,
    table: NDArray[np.int64],
) -> tuple[int, int, int]:
    """Return the rows filled, and the offset and number of the first line that did not parse.

    Field `k` goes to `table[slots[k]]` unless that is -1, and line numbers to `table[-1]`. The
    blanks of 64 bytes are found at once, so no field waits for the one before to be read. Offsets
    are unsigned, which spares each access a test for counting from the end.
    """
    one, eight, end = np.uint64(1), np.uint64(8), np.uint64(len(text))
    start, line_start, row, field = np.uint64(0), 0, 0, 0
    for first in range(0, len(text), 64):
        blanks = np.uint64(0)
        for place in range(min(64, len(text) - first)):
            blanks |= np.uint64(text[np.uint64(first + place)] <= _SPACE) << np.uint64(place)
        while blanks:
            stop = np.uint64(first) + np.uint64(trailing_zeros(blanks))
            blanks &= blanks - one
            if stop > start:
                if field == len(slots):
                    return row, line_start, line
                value, length, at = 0, stop - start, start
                if is_hex[np.uint64(field)]:
                    seen = 0 if length == eight else 16
                    for place in range(8 if length == eight else 0):
                        digit = _HEX_DIGITS[text[start + np.uint64(place)]]
                        value, seen = value << 4 | digit, seen | digit
                    value = value if seen < 16 else -1
                else:
                    if start + eight <= end:  # a loop over a varying number of digits mispredicts
                        word = np.uint64(0)
                        for place in range(8):
                            word |= np.uint64(text[at + np.uint64(place)]) << np.uint64(8 * place)
                        value = _decimal(word, min(length, eight))
                        at += eight
                    while at < stop and value >= 0:
                        digit = _HEX_DIGITS[text[at]]
                        value = value * 10 + digit if digit < 10 and length <= 18 else -1
                        at += one
                if value < 0:
                    return row, line_start, line
                if slots[np.uint64(field)] >= 0:
                    table[np.uint64(slots[np.uint64(field)]), np.uint64(row)] = value
                field += 1
            start = stop + one
            if text[stop] == _SPACE or text[stop] == _TAB or text[stop] == _RETURN:
                continue
            if text[stop] != _NEWLINE or 0 < field < len(slots):
                return row, line_start, line
            if field:
                table[-1, row] = line
                row += 1
            line_start, line, field = int(np.int64(start)), line + 1, 0
    return row, len(text), line
