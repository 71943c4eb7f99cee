"""The integer hash that kernels share. Changing it changes every shuffle, fold and graph hash."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""What SplitMix64 adds to its state for each output."""

_INT64 = ir.IntType(64)


def _scramble(context: Any, value: Any) -> Any:
    """SplitMix64's finaliser: a bijection in which every bit affects every other.

    It gives a uint64 for a uint64, and an int64 for any other integer.
    """

    def emit(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = values[0]
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _INT64(shift))), _INT64(factor))
        return bits

    wide = numba.uint64 if value == numba.uint64 else numba.int64
    return wide(wide), emit


scramble = cast(Callable[[Any], Any], intrinsic(_scramble))
