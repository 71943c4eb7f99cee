"""Raw addresses, which let one call of a kernel read from any number of memory maps.

Nothing checks an address or keeps its memory alive. Within one buffer, use `jit.buffers`.
"""

import ctypes
from typing import Any, TypeAlias

import numba
import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba.core import cgutils
from numba.extending import overload
from numpy.typing import NDArray

from sysmill.jit.compile import instruction, kernel

Address: TypeAlias = int | np.int64

ALIGNMENT = 64
"""What TensorFlow needs to use an array without copying it."""
CACHE_LINE = 64
_WORTH_ALIGNING = 1 << 15  # values
_RUNS_AHEAD = 16


def aligned_empty(lines: int, width: int, dtype: Any) -> NDArray[Any]:
    """Return `np.empty((lines, width), dtype)`, aligned if TensorFlow's copy would be slow.

    Arrow's pool also keeps the pages of the last batch, which `malloc` may give back each time.
    """
    if lines * width < _WORTH_ALIGNING:
        return np.empty((lines, width), dtype)
    room = pa.allocate_buffer(int(lines) * width * np.dtype(dtype).itemsize)
    return np.ndarray((lines, width), dtype, room)


def _as_pointer(_context: Any, builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, cgutils.voidptr_t)


@instruction(_as_pointer, numba.types.voidptr)
def _pointer(address: int) -> Any:
    return ctypes.c_void_p(address)


def array_at(address: Address, length: int, dtype: Any) -> Any:
    """View `length` values at an address, as in `array_at(a, n, np.uint8)`. Do not write them."""
    memory = (ctypes.c_char * (int(length) * np.dtype(dtype).itemsize)).from_address(int(address))
    return np.frombuffer(memory, dtype) if length else np.empty(0, dtype)


@overload(array_at)
def _array_at(address, length, dtype):  # type: ignore[no-untyped-def]
    return lambda address, length, dtype: numba.carray(_pointer(address), length, dtype)


def _emit_copy(context: Any, builder: Any, target: Any, source: Any, size: Any) -> None:
    ends = (_as_pointer(context, builder, address) for address in (target, source))
    cgutils.raw_memcpy(builder, *ends, size, 1)


@instruction(_emit_copy, numba.void)
def copy_bytes(target: Address, source: Address, size: int) -> None:
    """Copy between two addresses. The bytes must not overlap."""
    ctypes.memmove(int(target), int(source), int(size))


def _emit_prefetch(context: Any, builder: Any, address: Any) -> None:
    flag = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    reading, keep, data = flag(0), flag(3), flag(1)
    builder.call(function, [_as_pointer(context, builder, address), reading, keep, data])


@instruction(_emit_prefetch, numba.void)
def prefetch(address: Address) -> None:
    """Ask the processor for a byte that will soon be read. Any address is harmless."""


@kernel
def gather(addresses: NDArray[np.int64], sizes: NDArray[np.int64], out: NDArray[np.uint8]) -> None:
    """Fill `out` with `sizes[i]` bytes from each of `addresses`, one run after the other.

    Prefetching takes a tenth off a shuffled batch of small rows.
    """
    target = np.int64(out.ctypes.data)
    for i in range(len(addresses)):
        ahead = addresses[min(i + _RUNS_AHEAD, len(addresses) - 1)]
        prefetch(ahead)
        prefetch(ahead + CACHE_LINE - 1)
        copy_bytes(target, addresses[i], sizes[i])
        target += sizes[i]
