"""Kernels that read records back. They trust no length, and never read past a record's end.

Steps vary in size, so reaching one means walking those before it. The first read of a record
therefore leaves *marks*: for every `spacing` steps, a line with each list's offset at that step.
"""

import numpy as np
from numpy.typing import NDArray

from sysmill.core.inputs import Bytes
from sysmill.core.jit import kernel, subkernel
from sysmill.core.mapped import Rows
from sysmill.core.memory import copy_bytes, zero_bytes
from sysmill.mlgo import header as h
from sysmill.mlgo.machine import (
    address_of,
    load8,
    load32,
    load64,
    masked_crc,
    prefetch,
    store8,
    store16,
    store32,
    store64,
)
from sysmill.mlgo.tfrecord import (
    FIELD_1,
    FIELD_2,
    FIELD_3,
    FRAME_BYTES,
    HEAD_BYTES,
    ONE_BYTE,
    ONE_FLOAT,
    TWO_BYTES,
)

# The fields of a line of `records`.
FILE, OFFSET, SIZE, STEPS, FIRST_MARK = range(5)

_RECORD, _END, _MARKS, _SKIP, _TAKE = range(5)
_AHEAD = 8


@subkernel
def _varint(at: int, end: int) -> tuple[int, int]:
    """Return a number and the address after it, which is past `end` if there is none."""
    value = shift = 0
    while at < end and shift < 64:
        byte = load8(at)
        value, at, shift = value | (byte & 127) << shift, at + 1, shift + 7
        if byte < 128:
            return value, at
    return 0, end + 1


@subkernel
def _field(tag: int, at: int, end: int) -> tuple[int, int]:
    """Return the bounds of a field's content. A failure is past `end`, so it carries through."""
    if at < end and load8(at) == tag:
        size, at = _varint(at + 1, end)
        if 0 <= size <= end - at:
            return at, at + size
    return end + 1, end + 1


@subkernel
def _skip_steps(at: int, end: int, steps: int) -> int:
    for _ in range(steps):
        at = _field(FIELD_1, at, end)[1]
    return at


@subkernel
def _mark(
    record: int,
    end: int,
    steps: int,
    columns: NDArray[np.int64],
    names: int,
    spacing: int,
    marks: int,
) -> bool:
    """Check a record's lists against the table's, and write its marks at an address."""
    n_lists = len(columns)
    at, lists_end = _field(FIELD_2, _field(FIELD_1, record + HEAD_BYTES, end)[1], end)
    if lists_end != end or load64(record) != end - record - HEAD_BYTES:
        return False
    for column in range(n_lists):
        key, key_end = _field(FIELD_1, _field(FIELD_1, at, end)[0], end)
        at, list_end = _field(FIELD_2, key_end, end)
        if list_end > end or key_end - key != columns[column, h.NAME_BYTES]:
            return False
        for byte in range(key_end - key):
            if load8(key + byte) != load8(names + columns[column, h.NAME_AT] + byte):
                return False
        # Floats, and integers under 128, take the least room that is possible, step after step.
        least = columns[column, h.COUNT] * (4 if columns[column, h.TYPE] <= h.DOUBLE else 1)
        for _ in range(3):
            least += 2 + (least >= 1 << 7) + (least >= 1 << 14) + (least >= 1 << 21)
        regular, mark = list_end - at == steps * least, marks + 4 * column
        store32(mark, at - record)
        for _ in range((steps - 1) // spacing):
            at = at + spacing * least if regular else _skip_steps(at, list_end, spacing)
            mark += 4 * n_lists
            store32(mark, at - record)
        if at > list_end:
            return False
        at = list_end
    return at == end


@subkernel
def _step(at: int, end: int, to: int, count: int, code: int, width: int) -> int:
    """Decode one step of a list. Return the address of the next, or one past `end`."""
    floating = code <= h.DOUBLE
    at, step_end = _field(FIELD_1, at, end)
    at, last = _field(FIELD_1, _field(FIELD_2 if floating else FIELD_3, at, end)[0], end)
    if last > end or last != step_end or (floating and last - at != 4 * count):
        return end + 1
    if floating:
        copy_bytes(to, at, 4 * count)
    elif width == 8 and last - at == count:
        for element in range(count):
            store64(to + 8 * element, load8(at + element))
    else:
        for element in range(count):
            value, at = _varint(at, last)
            if width == 8:
                store64(to + 8 * element, value)
            elif width == 4:
                store32(to + 4 * element, value)
            elif width == 2:
                store16(to + 2 * element, value)
            else:
                store8(to + element, value)
        if at != last:
            return end + 1
    return last


@subkernel
def _steps(at: int, end: int, to: int, steps: int, count: int, code: int, width: int) -> bool:
    """Decode steps of a list. Most are one number, which one load and one comparison recognise."""
    head_bytes, scalar = (1 << 48) - 1, count == 1
    for _ in range(steps):
        word = load64(at) if scalar and at + 10 <= end else 0
        if word & head_bytes == ONE_BYTE and width == 8:
            store64(to, word >> 48 & 127)
            at += 7
        elif word & head_bytes == TWO_BYTES and width == 8:
            store64(to, word >> 48 & 127 | word >> 49 & 127 << 7)
            at += 8
        elif word & head_bytes == ONE_FLOAT and code <= h.DOUBLE:
            store32(to, load32(at + 6))
            at += 10
        else:
            at = _step(at, end, to, count, code, width)
        to += count * width
    return at <= end


@kernel
def decode(
    addresses: Rows,
    records: NDArray[np.int64],
    rows: Rows,
    starts: Rows,
    window: int,
    columns: NDArray[np.int64],
    names: Bytes,
    spacing: int,
    marks: NDArray[np.uint32],
    marked: NDArray[np.bool_],
    out: Bytes,
    offsets: Rows,
) -> int:
    """Decode rows, from `starts` on, into the array of each list at its offset in `out`.

    With a `window`, each row gives that many steps, padded with zeros. Otherwise it gives all.
    Return -1, or the first row that is damaged.
    """
    places, names_at = np.empty((len(rows), 5), np.int64), address_of(names)
    for position in range(len(rows)):
        row, start = rows[position], starts[position]
        record = addresses[records[row, FILE]] + records[row, OFFSET]
        end, steps = record + records[row, SIZE] - 4, records[row, STEPS]
        line = address_of(marks) + 4 * len(columns) * records[row, FIRST_MARK]
        if not marked[row]:
            if not _mark(record, end, steps, columns, names_at, spacing, line):
                return row
            marked[row] = True
        places[position, _RECORD], places[position, _END] = record, end
        places[position, _MARKS] = line + 4 * len(columns) * (start // spacing)
        places[position, _SKIP] = start % spacing
        places[position, _TAKE] = min(window, steps - start) if window else steps
    # List by list, since a list's steps look alike and so their branches are predicted.
    for column in range(len(columns)):
        count, code = columns[column, h.COUNT], columns[column, h.TYPE]
        width = 4 if code <= h.DOUBLE else columns[column, h.WIDTH]
        to = address_of(out) + offsets[column]
        ahead_bytes = min(window * (6 + count * (4 if code <= h.DOUBLE else 1)) + 64, 4096)
        for position in range(len(rows)):
            # Each window is a few cache lines somewhere in the table. Ask for them early.
            later = min(position + _AHEAD, len(rows) - 1)
            at = places[later, _RECORD] + load32(places[later, _MARKS] + 4 * column)
            for byte in range(0, ahead_bytes, 64):
                prefetch(at + byte)
            end, taken = places[position, _END], places[position, _TAKE]
            at = places[position, _RECORD] + load32(places[position, _MARKS] + 4 * column)
            at = _skip_steps(at, end, places[position, _SKIP])
            if not _steps(at, end, to, taken, count, code, width):
                return rows[position]
            if taken < window:
                zero_bytes(to + taken * count * width, (window - taken) * count * width)
            to += max(window, taken) * count * width
    return -1


@kernel
def count_records(content: Bytes) -> tuple[int, int]:
    """Return how many whole records with right checksums a file starts with, and their end."""
    rows, at = 0, address_of(content)
    end = at + len(content)
    while at + FRAME_BYTES <= end and masked_crc(at, at + 8) == load32(at + 8):
        size, data = load64(at), at + HEAD_BYTES
        if not 0 <= size <= end - at - FRAME_BYTES:
            break
        if masked_crc(data, data + size) != load32(data + size):
            break
        rows, at = rows + 1, at + size + FRAME_BYTES
    return rows, at - address_of(content)
