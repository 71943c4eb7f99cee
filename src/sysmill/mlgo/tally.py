"""Counting the distinct values of each feature in a hash table of fixed size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sysmill.core.jit import kernel
from sysmill.mlgo import header as h
from sysmill.mlgo.machine import load64, shift_right, store64, stored_value
from sysmill.mlgo.scan import Log
from sysmill.mlgo.vocab import float_order

SLOT_BITS = 19

# A slot is a value, then its count above the low 16 bits, which hold the number of its list.
_ONCE = 1 << 16

Run = tuple[NDArray[np.uint16], NDArray[np.int64], NDArray[np.int64]]
"""Lists, keys and counts, sorted by list and then by key."""


class Tally:
    """Counts every element of every list but `reward`, over logs of one schema."""

    def __init__(self, header: h.Header) -> None:
        self._floating = header.columns[:, h.TYPE] <= h.DOUBLE
        self._slots = np.zeros((1 << SLOT_BITS, 2), np.int64)
        self._room = len(self._slots) // 2

    @property
    def size_bytes(self) -> int:
        return self._slots.nbytes

    def add(self, log: Log) -> Iterator[Run]:
        """Count a log. Whenever the table is full, yield what it holds and start afresh."""
        header, place = log.header, (0, 0, 0)
        while place[0] < log.step_bounds[-1]:
            self._room, place = _count(
                header.columns,
                header.reward_list,
                log.steps,
                log.step_bounds[-1],
                place,
                self._slots.ctypes.data,
                len(self._slots),
                self._room,
            )
            if not self._room:
                yield self.run()
                self._slots[:], self._room = 0, len(self._slots) // 2

    def run(self) -> Run:
        """Return what has been counted since the table was last full."""
        values, tags = self._slots.take(np.flatnonzero(self._slots[:, 1] != 0), axis=0).T
        lists = tags.astype(np.uint16)
        keys = np.where(self._floating[lists], float_order(values.astype(np.int32)), values)
        order = keys.argsort()
        order = order[lists[order].argsort(kind="stable")]
        return lists[order], keys[order], tags[order] // _ONCE


@kernel
def _count(
    columns: NDArray[np.int64],
    reward_list: int,
    steps: NDArray[np.int64],
    n_steps: int,
    place: tuple[int, int, int],
    slots: int,
    n_slots: int,
    room: int,
) -> tuple[int, tuple[int, int, int]]:
    """Count from a step, column and element on. Return the room left, and where to go on."""
    first_step, first_column, first_element = place
    for step in range(first_step, n_steps):
        for column in range(first_column, len(columns)):
            if column == reward_list:
                continue
            tensor = steps[columns[column, h.SOURCE], step] + columns[column, h.OFFSET]
            code, width = columns[column, h.TYPE], columns[column, h.WIDTH]
            count, element = columns[column, h.COUNT], first_element
            while element < count:
                value, first = stored_value(tensor + width * element, code), element
                element += 1
                # Tensors are padded with zeros, so neighbours are often equal.
                while element < count and stored_value(tensor + width * element, code) == value:
                    element += 1
                number = shift_right((value + (column << 33)) * 0x2545F4914F6CDD1D, 64 - SLOT_BITS)
                while True:
                    slot = slots + 16 * (number & n_slots - 1)
                    tag = load64(slot + 8)
                    if not tag:
                        if not room:
                            return room, (step, column, first)
                        store64(slot, value)
                        room, tag = room - 1, column
                        break
                    if load64(slot) == value and tag & _ONCE - 1 == column:
                        break
                    number += 1
                store64(slot + 8, tag + (element - first) * _ONCE)
            first_element = 0
        first_column = 0
    return room, (n_steps, 0, 0)
