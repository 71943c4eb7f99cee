"""Decode stored `SequenceExample`s into arrays. No read goes past a record's end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sysmill.io.inputs import Bytes
from sysmill.io.mapped import Rows
from sysmill.jit import buffers
from sysmill.jit.addresses import CACHE_LINE, array_at, prefetch
from sysmill.jit.buffers import read_i64, read_u8, write_i64
from sysmill.jit.compile import inlined, kernel
from sysmill.mlgo.logs.header import DOUBLE
from sysmill.mlgo.tfrecord import wire
from sysmill.mlgo.tfrecord.step_offsets import ALL_ZERO, find_steps, regular_sizes, skip_steps
from sysmill.mlgo.tfrecord.wire import FIELD_1, FIELD_3, FRAME_BYTES, HEAD_BYTES, read_field

RECORD = np.dtype([
    ("file", np.int64),
    ("offset", np.int64),
    ("size", np.int64),  # with its frame
    ("steps", np.int64),
    ("first_line", np.int64),  # in the table's step offsets
    ("is_checked", np.bool_),  # and so has its step offsets
], align=True)  # fmt: skip

# What one row of a batch takes from its record.
_WINDOW = np.dtype([
    ("address", np.int64),  # of the record's content
    ("size", np.int64),
    ("line", np.int64),  # the last step offsets before the window
    ("span", np.int64),  # the steps from that line to the next
    ("skip", np.int64),  # the steps from that line to the window
    ("steps", np.int64),
])  # fmt: skip

_AHEAD, _AHEAD_BYTES = 16, 4096
_VARINT_MASKS = np.array([(1 << 7 * size) - 1 if size < 10 else -1 for size in range(16)])


@inlined
def _one_integer(example: Bytes, at: int) -> int:
    """Return the value of a step that is one integer, from 16 bytes and without a branch.

    With `read_varint` in its place, an epoch of windows takes a quarter longer.
    """
    low, high = read_i64(example, at + 6), buffers.read_u16(example, at + 14)
    low = low & 0x007F007F007F007F | low >> 1 & 0x3F803F803F803F80
    low = low & 0x00003FFF00003FFF | low >> 2 & 0x0FFFC0000FFFC000
    low = low & 0x000000000FFFFFFF | low >> 4 & 0x00FFFFFFF0000000
    top = np.int64(high & 127 | high >> 8 << 7) << 56
    return int((low | top) & _VARINT_MASKS[read_u8(example, at + 5) & 15])


@inlined
def _parse_step(example: Bytes, at: int, out: Bytes, to: int, elements: int, width: int) -> int:
    """Decode one step of integers. Return the offset of the next, or one past the end."""
    end = len(example)
    at, step_end = read_field(FIELD_1, example, at, end)
    at, last = read_field(FIELD_1, example, read_field(FIELD_3, example, at, end)[0], end)
    if last > end or last != step_end:
        return end + 1
    for element in range(elements):
        value, at = wire.read_varint(example, at, last)
        if width == 8:
            write_i64(out, to + 8 * element, value)
        else:
            for byte in range(width):
                buffers.write_u8(out, to + width * element + byte, value >> 8 * byte)
    return last if at == last else end + 1


@inlined
def _parse_steps(example: Bytes, at: int, steps: int, layout: Any, out: Bytes, to: int) -> bool:
    elements, width = layout["elements"], layout["width"]
    for _ in range(steps):
        if elements == 1 and width == 8 and at + 16 <= len(example):
            write_i64(out, to, _one_integer(example, at))
            at += 2 + read_u8(example, at + 1)
        else:
            at = _parse_step(example, at, out, to, elements, width)
        to += elements * width
    return at <= len(example)


@inlined
def _copy_steps(
    example: Bytes, at: int, stride: int, steps: int, layout: Any, out: Bytes, to: int
) -> None:
    """Copy regular steps of floats or of int64s. The loops for scalars save up to a quarter."""
    elements, is_float = layout["elements"], layout["type"] <= DOUBLE
    if elements == 1 and is_float:
        for step in range(steps):
            buffers.copy(out, to + 4 * step, example, at + 10 * step + 6, 4)
    elif elements == 1:
        for step in range(steps):
            write_i64(out, to + 8 * step, read_u8(example, at + 7 * step + 6))
    elif is_float:
        size = 4 * elements
        for step in range(steps):
            buffers.copy(out, to + size * step, example, at + stride * (step + 1) - size, size)
    else:
        for step in range(steps):
            values, target = at + stride * (step + 1) - elements, to + 8 * elements * step
            for element in range(elements):
                write_i64(out, target + 8 * element, read_u8(example, values + element))


@inlined
def _bounds(step_offsets: NDArray[np.uint32], line: int, number: int) -> tuple[int, int]:
    """Return where a list has its steps from one line to the next, or zeros if all values are."""
    line_bytes = 4 * step_offsets.shape[1]
    first = buffers.read_u32(step_offsets, line * line_bytes + 4 * number)
    if first & ALL_ZERO:
        return 0, 0
    return first >> 1, buffers.read_u32(step_offsets, (line + 1) * line_bytes + 4 * number) >> 1


@kernel
def decode(
    addresses: Rows,
    records: NDArray[Any],
    rows: Rows,
    starts: Rows,
    window_steps: int,
    layouts: NDArray[Any],
    list_names: Bytes,
    spacing: int,
    step_offsets: NDArray[np.uint32],
    out: Bytes,
    list_offsets: Rows,
) -> int:
    """Decode rows, from the steps `starts` on, into each list's array at its offset in `out`.

    With `window_steps`, each row gives that many, padded with zeros. Otherwise it gives all.
    Return -1, or the first row that is damaged.
    """
    windows, line_bytes = np.empty(len(rows), _WINDOW), 4 * len(layouts)
    for position in range(len(rows)):
        record, window, start = records[rows[position]], windows[position], starts[position]
        address, steps = addresses[record["file"]] + record["offset"], record["steps"]
        window["address"], window["size"] = address + HEAD_BYTES, record["size"] - FRAME_BYTES
        if not record["is_checked"]:
            framed, end = array_at(address, record["size"], np.uint8), HEAD_BYTES + window["size"]
            example, lines = framed[HEAD_BYTES:end], step_offsets[record["first_line"] :]
            if not wire.is_intact(framed, HEAD_BYTES, end):
                return rows[position]
            if not find_steps(example, steps, layouts, list_names, spacing, lines):
                return rows[position]
            record["is_checked"] = True
        window["line"], window["skip"] = record["first_line"] + start // spacing, start % spacing
        window["span"] = min(spacing, steps - start + window["skip"])
        window["steps"] = min(window_steps, steps - start) if window_steps else steps
        for byte in range(0, 2 * line_bytes, CACHE_LINE):
            prefetch(np.int64(step_offsets.ctypes.data) + window["line"] * line_bytes + byte)
    # List by list, since a list's steps look alike and so their branches are predicted.
    for number in range(len(layouts)):
        layout, to = layouts[number], list_offsets[number]
        if to == list_offsets[number + 1]:  # a list that is not wanted has no room
            continue
        is_float, least = layout["type"] <= DOUBLE, regular_sizes(layout)[0]
        step_bytes = layout["elements"] * (4 if is_float else layout["width"])
        for position in range(len(rows)):
            # Each window is a few cache lines somewhere in the table. Asking for them early
            # saves an eighth to a third.
            later, later_list = position + _AHEAD, number
            if later >= len(rows):
                later, later_list = later % len(rows), min(number + 1, len(layouts) - 1)
            at, stop = _bounds(step_offsets, windows[later]["line"], later_list)
            address = windows[later]["address"]
            first, last = address + at & -CACHE_LINE, address + min(stop, at + _AHEAD_BYTES)
            for cache_line in range(first, last if stop else first, CACHE_LINE):
                prefetch(cache_line)

            window = windows[position]
            example = array_at(window["address"], window["size"], np.uint8)
            at, stop = _bounds(step_offsets, window["line"], number)
            skip, steps = window["skip"], window["steps"]
            end = to + max(window_steps, steps) * step_bytes
            if not stop:
                steps = 0
            elif stop - at == window["span"] * least and (is_float or layout["width"] == 8):
                _copy_steps(example, at + skip * least, least, steps, layout, out, to)
            else:
                at = skip_steps(example, at, len(example), skip)
                if is_float or not _parse_steps(example, at, steps, layout, out, to):
                    return rows[position]
            to += steps * step_bytes
            if to < end:
                buffers.zero(out, to, end - to)
            to = end
    return -1
