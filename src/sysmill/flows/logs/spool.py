"""Room for what a log gives, which must all be read before any of it can be written."""

import contextlib
import mmap
import tempfile
from collections.abc import Hashable
from typing import IO, Any

IN_MEMORY_BYTES = 1 << 30


class Spool(contextlib.ExitStack):
    """Named runs of bytes. They grow in memory, and past `IN_MEMORY_BYTES` in temporary files."""

    def __init__(self) -> None:
        super().__init__()
        self._held: dict[Hashable, bytearray] = {}
        self._files: dict[Hashable, IO[bytes]] = {}
        self._size = 0

    def append(self, name: Hashable, content: Any) -> None:
        if not (content := memoryview(content)).nbytes:
            return
        if name not in self._files and self._size + content.nbytes > IN_MEMORY_BYTES:
            self._files[name] = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._size -= self._files[name].write(self._held.pop(name, b""))
        if name in self._files:
            self._files[name].write(content)
        else:
            self._held.setdefault(name, bytearray()).extend(content)
            self._size += content.nbytes

    def take(self, name: Hashable) -> bytearray | mmap.mmap:
        """Give up a run. It is writable, and outlives the spool."""
        if name not in self._files:
            return self._held.pop(name, bytearray())
        self._files[name].flush()
        return mmap.mmap(self._files[name].fileno(), 0)
