"""Room for a log's rows, which must all be read before the first can be written."""

import mmap
import tempfile
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

IN_MEMORY_BYTES = 256 << 20


class Spool:
    """Keeps record batches in memory, and past `IN_MEMORY_BYTES` in a temporary file."""

    def __init__(self) -> None:
        self._held: list[pa.RecordBatch] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._writer: Any = None

    def add(self, batch: pa.RecordBatch) -> None:
        self._size += batch.get_total_buffer_size()
        if self._size <= IN_MEMORY_BYTES:
            self._held.append(batch)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._writer = pa.ipc.new_stream(self._file, batch.schema)
        self._writer.write_batch(batch)

    def batches(self) -> list[pa.RecordBatch]:
        """Return them all. Those in the file are mapped, and outlive the spool."""
        if self._file is None:
            return self._held
        self._writer.close()
        self._file.flush()
        content = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return [*self._held, *pa.ipc.open_stream(pa.py_buffer(content))]

    def close(self) -> None:
        if self._file:
            self._file.close()


def scratch_floats(length: int) -> NDArray[np.float64]:
    """Return an array to work in, which is a mapped temporary file if it is large."""
    if 8 * length <= 3 * IN_MEMORY_BYTES:
        return np.empty(length)
    with tempfile.TemporaryFile() as file:
        # Written, not just sized: a full disk must be an error here, and not a signal later.
        file.writelines(bytes(1 << 20) for _ in range(0, 8 * length, 1 << 20))
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), 0), np.float64, length)
