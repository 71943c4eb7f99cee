"""Large buffers that are used again, since the system zeroes every page that it hands out.

Arrow's pool soon gives pages back. With it, an epoch of flows from a bucket takes a seventh longer.
"""

import contextlib
import weakref

import numpy as np

from sysmill.io.inputs import Bytes


class Recycler:
    """Keeps no more buffers than were ever in use at once. Threads may share it."""

    def __init__(self) -> None:
        self._spare: list[Bytes] = []

    def empty(self, size: int) -> Bytes:
        """Return bytes of any value, which are taken back once no view of them is left."""
        block = np.empty(0, np.uint8)
        with contextlib.suppress(IndexError):
            block = self._spare.pop()
        if len(block) < size:
            # Pages cost nothing until they are written, and a larger shard may come next.
            block = np.empty(2 * size, np.uint8)
        # A view of a plain slice would refer to the block, and let the slice die.
        weakref.finalize(lent := block[:size], self._spare.append, block)
        return np.frombuffer(lent.data, np.uint8)
