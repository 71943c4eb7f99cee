"""The two rules that every summary of flows follows: its size bucket, and a percentile's rank."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def size_bucket(sizes: NDArray[np.int64], edges: Sequence[int]) -> NDArray[np.uint8]:
    """Return, for each size, how many of the edges are at or below it."""
    buckets = np.zeros(len(sizes), np.uint8)
    for edge in edges:  # for a few edges, vector comparisons beat a binary search tenfold
        buckets += (sizes >= edge).view(np.uint8)
    return buckets


def nearest_ranks(counts: NDArray[np.int64], percentiles: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return `[counts, percentiles]` positions among sorted values, by NumPy's rule `nearest`."""
    return np.rint((counts[:, None] - 1) * (percentiles / 100)).astype(np.int64)
