"""Percentiles of a log's slowdowns and completion times, by size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.core.jit import kernel
from sysmill.flows.logs.spool import scratch_floats
from sysmill.flows.npy import for_kernel
from sysmill.flows.options import LogOptions
from sysmill.flows.percentiles import nearest_rank, size_bucket


def summarise(batches: Sequence[pa.RecordBatch], options: LogOptions) -> dict[str, Any]:
    """Return the columns of `slowdowns` that depend on the flows. Only finished ones count."""
    edges, percentiles = options.size_buckets, np.array(options.percentiles)
    buckets = [size_bucket(batch["size"].fill_null(0).to_numpy(), edges) for batch in batches]
    counts = np.zeros(len(edges) + 1, np.int64)
    for batch, bucket in zip(batches, buckets, strict=True):
        counts += np.bincount(bucket[finished(batch)], minlength=len(counts))
    columns = {"size_from": [0, *edges], "size_below": [*edges, None], "count": counts.tolist()}

    starts, grouped = counts.cumsum() - counts, scratch_floats(int(counts.sum()))
    for name in ("slowdown", "fct_ns"):
        ends = starts.copy()
        for batch, bucket in zip(batches, buckets, strict=True):
            values = for_kernel(batch[name].to_numpy(zero_copy_only=False), np.float64)
            _deal(values, bucket, ends, grouped)
        for start, end in zip(starts, ends, strict=True):
            grouped[start:end].sort()
        ranks = starts[:, None] + nearest_rank((ends - starts)[:, None], percentiles)
        columns[name] = [grouped[r] if n else [] for r, n in zip(ranks, ends - starts, strict=True)]
    return columns


def finished(flows: pa.RecordBatch) -> NDArray[np.bool_]:
    """Tell which flows have a completion time or a slowdown."""
    fct, slowdown = (flows[name].is_valid().to_numpy(False) for name in ("fct_ns", "slowdown"))
    return fct | slowdown


@kernel
def _deal(
    values: NDArray[np.float64],
    buckets: NDArray[np.uint8],
    ends: NDArray[np.int64],
    grouped: NDArray[np.float64],
) -> None:
    """Append each value but NaN to its bucket's run in `grouped`."""
    for index in range(len(values)):
        if not np.isnan(values[index]):
            grouped[ends[buckets[index]]] = values[index]
            ends[buckets[index]] += 1
