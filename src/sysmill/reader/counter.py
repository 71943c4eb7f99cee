"""Random choices as pure functions of a key and a counter, so any can be made alone.

Changing anything here changes every shuffle, triplet and fold.
"""

import hashlib
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sysmill.io.inputs import Bytes
from sysmill.io.mapped import Rows
from sysmill.jit.addresses import prefetch
from sysmill.jit.bits import scramble, shift_right
from sysmill.jit.compile import kernel, subkernel

Int64: TypeAlias = int | np.int64
"""Kernels wrap a constant in `np.int64`, or Numba would compile their callee again for it."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # what SplitMix64 adds to its state for each output
_ROUNDS, _SWAPS_AHEAD = 8, 256
_FEWEST_BITS = 8  # a narrower Feistel network favours some orders


def key_of(*settings: object) -> int:
    """Return an int64 key that depends on every setting, however large."""
    digest = hashlib.sha256(repr(settings).encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


@subkernel
def draw(key: Int64, counter: Int64) -> np.int64:
    """Return output `counter` of SplitMix64 seeded with `key`, less its lowest bit."""
    # Unsigned, since Numba leaves a signed overflow undefined.
    state = np.uint64(np.int64(key)) + np.uint64(np.int64(counter) + 1) * _GOLDEN
    return np.int64(shift_right(scramble(int(np.int64(state))), 1))


@subkernel
def permute(key: Int64, count: int, values: Rows) -> None:
    """Replace each of `values` by its image under one permutation of `range(count)`.

    A Feistel network permutes the next power of two. Applying it again to what lands at or past
    `count` walks along a cycle, which must come back below `count`.
    """
    bits = _FEWEST_BITS
    while 1 << bits < count:
        bits += 1
    low_bits = bits >> 1
    low_mask, high_mask = (1 << low_bits) - 1, (1 << bits - low_bits) - 1
    for i in range(len(values)):
        high, low = values[i] >> low_bits, values[i] & low_mask
        while True:
            for turn in range(0, _ROUNDS, 2):
                high ^= draw(key, low * _ROUNDS + turn) & high_mask
                low ^= draw(key, high * _ROUNDS + turn + 1) & low_mask
            if high << low_bits | low < count:
                break
        values[i] = high << low_bits | low


@kernel
def shuffle(key: int, count: int, positions: Rows) -> None:
    """Replace each position by the number, below `count`, that stands there."""
    permute(key, count, positions)


@kernel
def mix(key: int, values: Rows) -> None:
    """Shuffle in place, by Fisher and Yates. For a whole array that is faster than `permute`.

    Drawing and prefetching some swaps ahead takes an eighth off an epoch of flows.
    """
    others = np.empty(_SWAPS_AHEAD, np.uint64)
    for top in range(len(values) - 1, 0, -_SWAPS_AHEAD):
        swaps = min(_SWAPS_AHEAD, top)
        for swap in range(swaps):
            others[swap] = np.uint64(draw(key, np.int64(top - swap))) % np.uint64(top - swap + 1)
            prefetch(np.int64(values.ctypes.data) + 8 * np.int64(others[swap]))
        for swap in range(swaps):
            i, other = np.uint64(top - swap), others[swap]
            values[i], values[other] = values[other], values[i]


@kernel
def uniform(key: int, values: NDArray[np.float64]) -> None:
    """Fill `values` with numbers from 0 up to 1."""
    for i in range(len(values)):
        values[i] = (draw(key, np.int64(i)) >> 10) / 2.0**53


@kernel
def hash_strings(offsets: NDArray[np.int32], text: Bytes, hashes: Rows) -> None:
    """Hash each string of an Arrow array to a number that is not negative."""
    for i in range(len(hashes)):
        state = np.int64(0)
        for at in range(offsets[i], offsets[i + 1]):
            state = draw(state, np.int64(text[at]))
        hashes[i] = state
