"""Copying between columns and records. With NumPy, an epoch of flows takes a fifth longer.

Both kernels take a few records at a time, which stay in the processor's nearest cache while each
column has its turn. A *field* is a line `(offset in a record, size in bytes)`, and `columns` has
the address of each field's values.
"""

import numpy as np
from numpy.typing import NDArray

from sysmill.io.inputs import Bytes
from sysmill.io.mapped import Rows
from sysmill.jit.addresses import copy_bytes, prefetch
from sysmill.jit.buffers import zero
from sysmill.jit.compile import inlined, kernel

_AT_ONCE = 32


@inlined
def _copy_value(target: int, source: int, size: int) -> None:
    """A copy whose size is a constant is one instruction, and any other is a call."""
    if size == 8:
        copy_bytes(target, source, 8)
    elif size == 4:
        copy_bytes(target, source, 4)
    else:
        copy_bytes(target, source, size)


@kernel
def to_records(columns: Rows, fields: NDArray[np.int64], record_bytes: int, out: Bytes) -> None:
    """Fill `out` with records. What lies between fields is zero."""
    count, start = len(out) // record_bytes, np.int64(out.ctypes.data)
    for first in range(0, count, _AT_ONCE):
        end = min(first + _AT_ONCE, count)
        zero(out, first * record_bytes, (end - first) * record_bytes)
        for field in range(len(fields)):
            column, offset, size = columns[field], fields[field, 0], fields[field, 1]
            for row in range(first, end):
                _copy_value(start + row * record_bytes + offset, column + row * size, size)


@kernel
def to_columns(records: Rows, fields: NDArray[np.int64], columns: Rows) -> None:
    """Fill the columns from the records at these addresses."""
    for first in range(0, len(records), _AT_ONCE):
        end = min(first + _AT_ONCE, len(records))
        for later in range(end, min(end + _AT_ONCE, len(records))):
            prefetch(records[later])
            prefetch(records[later] + fields[-1, 0])
        for field in range(len(fields)):
            column, offset, size = columns[field], fields[field, 0], fields[field, 1]
            for row in range(first, end):
                _copy_value(column + row * size, records[np.uint64(row)] + offset, size)
