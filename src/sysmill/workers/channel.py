"""Messages between a parent and its child. Large arrays cross beside the pickle, not inside it."""

import pickle
import select
import socket
from typing import Any

import numpy as np

INLINE_BYTES = 64 << 10


class Channel:
    """One end of a socket pair. Both ends are sysmill, so no input is ever unpickled here."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # whatever default timeout the user's program has set
        self._end = end

    def send(self, message: Any) -> None:
        apart: list[memoryview] = []

        def is_inline(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes > INLINE_BYTES:
                apart.append(buffer.raw())
            return not is_large

        pickled = pickle.dumps(message, protocol=5, buffer_callback=is_inline)
        sizes = np.array([len(apart) + 1, len(pickled), *map(len, apart)], np.int64)
        for piece in (sizes.data, memoryview(pickled), *apart):
            self._end.sendall(piece)

    def wait(self, seconds: float) -> bool:
        """Tell whether a message has begun to arrive, or the other end has closed."""
        poll = select.poll()
        poll.register(self._end, select.POLLIN)
        return bool(poll.poll(1000 * seconds))

    def receive(self) -> Any:
        """Return the next message, or raise `EOFError`."""
        [count] = self._read(8).cast("q")
        pickled, *apart = map(self._read, self._read(8 * count).cast("q"))
        return pickle.loads(pickled, buffers=apart)

    def close(self) -> None:
        self._end.close()

    def _read(self, size: int) -> memoryview:
        whole = left = np.empty(size, np.uint8).data
        while left:
            if not (received := self._end.recv_into(left)):
                raise EOFError
            left = left[received:]
        return whole
