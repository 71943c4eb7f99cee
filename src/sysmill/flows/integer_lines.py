"""Parse lines of integers, which is how the HPCC and ConWeave simulators log finished flows."""

import codecs
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sysmill.core.errors import BadInput
from sysmill.core.inputs import Bytes
from sysmill.core.jit import kernel

CONWEAVE = ("src", "dst", "sport", "dport", "size", "start", "fct", "ideal")
HPCC = ("sip", "dip", *CONWEAVE[2:])
HPCC_WITH_ID = ("id", *HPCC)
_HEXADECIMAL = ("sip", "dip")

_NEWLINE, _RETURN, _SPACE, _TAB, _MINUS, _ZERO = b"\n\r \t-0"
_HEX_DIGITS = np.full(256, 16, np.uint8)
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


class IntegerLines(NamedTuple):
    """The lines that are not blank."""

    columns: dict[str, NDArray[np.int64]]
    numbers: NDArray[np.int64]
    """Each one's line number."""


def parse_integer_lines(
    text: Bytes, fields: tuple[str, ...], first_line: int = 1, prefix: str = ""
) -> IntegerLines:
    """Parse whole lines that each hold `fields`. Messages start with `prefix`."""
    if first_line == 1 and text[:3].tobytes() == codecs.BOM_UTF8:
        text = text[3:]
    n_lines = int(np.count_nonzero(text == _NEWLINE))
    if len(text) and text[-1] != _NEWLINE:
        raise BadInput(
            "truncated",
            f"{prefix}line {first_line + n_lines}: it has no newline, so its last number may be "
            "cut. The simulator was probably stopped. Run it again, or end or delete the line.",
        )
    # A line that parses has two bytes or more for each field, and the next may fail halfway.
    table = np.empty((len(fields) + 1, min(n_lines, len(text) // (2 * len(fields)) + 1)), np.int64)
    is_hex = np.array([field in _HEXADECIMAL for field in fields])
    rows, stop, line = _parse(text, is_hex, first_line, table)
    if stop < len(text):
        found = text[stop : stop + 120].tobytes().splitlines()[0].decode(errors="replace")
        raise BadInput(
            "malformed",
            f"{prefix}line {line}: expected the {len(fields)} integers `{' '.join(fields)}`, "
            f"but found {found!r}.",
        )
    return IntegerLines(dict(zip(fields, table[:-1, :rows], strict=True)), table[-1, :rows])


@kernel
def _parse(
    text: Bytes, is_hex: NDArray[np.bool_], line: int, table: NDArray[np.int64]
) -> tuple[int, int, int]:
    """Return the rows filled, and the offset and number of the first line that did not parse.

    The newline that ends `text` stops every inner loop. Offsets are unsigned, which spares each
    access a test for counting from the end.
    """
    one, n_fields = np.uint64(1), len(is_hex)
    at, row = np.uint64(0), 0
    while at < np.uint64(len(text)):
        line_start, field = at, 0
        while True:
            while text[at] == _SPACE or text[at] == _TAB or text[at] == _RETURN:
                at += one
            if text[at] == _NEWLINE or field == n_fields:
                break
            value, sign = 0, 1
            if is_hex[field]:
                start = at
                while _HEX_DIGITS[text[at]] < 16:
                    value = value << 4 | _HEX_DIGITS[text[at]]
                    at += one
                fits = at - start == 8
            else:
                if text[at] == _MINUS:
                    sign = -1
                    at += one
                start = at
                while np.uint8(text[at] - _ZERO) < 10:
                    value = value * 10 + (text[at] & 15)
                    at += one
                fits = (at > start) & (at - start <= 18)
            if not fits or text[at] > _SPACE:
                return row, int(np.int64(line_start)), line
            table[field, row] = sign * value
            field += 1
        if text[at] != _NEWLINE or 0 < field < n_fields:
            return row, int(np.int64(line_start)), line
        if field:
            table[n_fields, row] = line
            row += 1
        at += one
        line += 1
    return row, len(text), line
