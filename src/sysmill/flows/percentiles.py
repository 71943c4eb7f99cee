"""The two rules that every summary of flows follows: its size bucket, and a percentile's rank."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sysmill.core.jit import kernel
from sysmill.flows.npy import for_kernel

_BLOCK = 2048  # sizes that stay in the first-level cache


def size_bucket(sizes: NDArray[np.int64], edges: Sequence[int]) -> NDArray[np.uint8]:
    """Return, for each size, how many of the edges are at or below it."""
    buckets = np.zeros(len(sizes), np.uint8)
    _count_edges(for_kernel(sizes, np.int64), np.array(edges, np.int64), buckets)
    return buckets


def nearest_rank(count: Any, percentile: Any) -> Any:
    """Return a percentile's position among sorted values, by NumPy's rule `nearest`."""
    return np.int64(np.rint((count - 1) * (percentile / 100)))


@kernel
def _count_edges(
    sizes: NDArray[np.int64], edges: NDArray[np.int64], buckets: NDArray[np.uint8]
) -> None:
    # For a few edges, vector comparisons are much faster than a binary search.
    for first in range(0, len(sizes), _BLOCK):
        for edge in edges:
            for flow in range(first, min(first + _BLOCK, len(sizes))):
                buckets[np.uint64(flow)] += sizes[np.uint64(flow)] >= edge
