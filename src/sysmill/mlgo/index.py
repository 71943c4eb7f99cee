"""The index of a table of trajectories.

Its columns are made from buffers. `pyarrow.array` takes ten times as long, which counts with
thousands of small logs, and imports pandas where that is installed.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

SCHEMA = pa.schema(
    dict.fromkeys(["input", "group", "split", "module", "context"], pa.string())
    | {"steps": pa.int64(), "reward": pa.float64(), "native_size": pa.int64()}
    | {"record_bytes": pa.int64()}  # with the frame, so that these add up to each record's offset
)


def numbers(values: NDArray[Any]) -> pa.Array:
    """View a contiguous array as a column."""
    buffers = [None, pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers, 0)


def strings(joined: bytes, bounds: NDArray[np.int64]) -> pa.Array:
    """Return the column whose value `i` is the UTF-8 from `bounds[i]` to `bounds[i + 1]`."""
    buffers = [None, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(joined)]
    return pa.Array.from_buffers(SCHEMA.types[0], len(bounds) - 1, buffers, 0)


def repeated(text: str, rows: int) -> pa.Array:
    """Return a column that is one string throughout."""
    encoded = text.encode()
    return strings(encoded * rows, np.arange(rows + 1) * len(encoded))
