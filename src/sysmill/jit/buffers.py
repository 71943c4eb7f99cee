"""Unaligned little-endian reads and writes for kernels, by buffer and byte offset.

A buffer is any contiguous array. Every value is an int64, since Numba turns a mix of signed and
unsigned into a float. Offsets are checked under `NUMBA_BOUNDSCHECK=1`, and otherwise not.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from sysmill.jit.compile import CHECK_BOUNDS, instruction

_I64 = ir.IntType(64)
_OUTSIDE = "a kernel went outside its buffer"


def _window(buffer: NDArray[Any], offset: int, size: int) -> NDArray[np.uint8]:
    if not 0 <= offset <= offset + size <= buffer.nbytes:
        raise IndexError(_OUTSIDE)
    return buffer.reshape(-1).view(np.uint8)[offset : offset + size]


def _pointer(context: Any, builder: Any, buffer: Any, offset: Any, size: Any) -> Any:
    """Emit what `_window` does, as a pointer to its first byte."""
    if CHECK_BOUNDS:
        total = builder.mul(buffer.nitems, buffer.itemsize)
        # Taken as unsigned, a negative offset or size is too large.
        starts_outside = builder.icmp_unsigned(">", offset, total)
        ends_outside = builder.icmp_unsigned(">", size, builder.sub(total, offset))
        with builder.if_then(builder.or_(starts_outside, ends_outside), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, (_OUTSIDE,))
    return builder.gep(builder.bitcast(buffer.data, cgutils.voidptr_t), [offset])


def _reader(size: int, signed: bool) -> Callable[[NDArray[Any], int], int]:
    def emit(context: Any, builder: Any, buffer: Any, offset: Any) -> Any:
        start = _pointer(context, builder, buffer, offset, _I64(size))
        value = builder.load(builder.bitcast(start, ir.IntType(8 * size).as_pointer()), align=1)
        return builder.sext(value, _I64) if signed else builder.zext(value, _I64)

    @instruction(emit)
    def read(buffer: NDArray[Any], offset: int) -> int:
        return int.from_bytes(_window(buffer, offset, size).tobytes(), "little", signed=signed)

    return read


def _writer(size: int) -> Callable[[NDArray[Any], int, int], None]:
    def emit(context: Any, builder: Any, buffer: Any, offset: Any, value: Any) -> None:
        start, cell = _pointer(context, builder, buffer, offset, _I64(size)), ir.IntType(8 * size)
        builder.store(builder.trunc(value, cell), builder.bitcast(start, cell.as_pointer()), 1)

    @instruction(emit, numba.void)
    def write(buffer: NDArray[Any], offset: int, value: int) -> None:
        _window(buffer, offset, size)[:] = list((int(value) % 256**size).to_bytes(size, "little"))

    return write


read_u8, read_u16, read_u32 = (_reader(size, signed=False) for size in (1, 2, 4))
read_i8, read_i16, read_i32, read_i64 = (_reader(size, signed=True) for size in (1, 2, 4, 8))
write_u8, write_u16, write_u32, write_i64 = map(_writer, (1, 2, 4, 8))


def _emit_copy(
    context: Any, builder: Any, target: Any, at: Any, source: Any, start: Any, size: Any
) -> None:
    ends = (_pointer(context, builder, *end, size) for end in ((target, at), (source, start)))
    cgutils.raw_memcpy(builder, *ends, size, 1)


@instruction(_emit_copy, numba.void)
def copy(target: NDArray[Any], at: int, source: NDArray[Any], start: int, size: int) -> None:
    """Copy `size` bytes from `start` in `source` to `at` in `target`. They must not overlap."""
    _window(target, at, size)[:] = _window(source, start, size)


def _emit_zero(context: Any, builder: Any, target: Any, at: Any, size: Any) -> None:
    cgutils.memset(builder, _pointer(context, builder, target, at, size), size, 0)


@instruction(_emit_zero, numba.void)
def zero(target: NDArray[Any], at: int, size: int) -> None:
    """Set `size` bytes to zero."""
    _window(target, at, size)[:] = 0
