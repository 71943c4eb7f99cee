"""Percentiles of a log's slowdowns and completion times, by size."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.core.jit import kernel
from sysmill.flows.logs import threads
from sysmill.flows.logs.columns import SLOWDOWNS, filled
from sysmill.flows.logs.complete import finished
from sysmill.flows.logs.spool import scratch_floats
from sysmill.flows.npy import for_kernel
from sysmill.flows.options import LogOptions
from sysmill.flows.percentiles import nearest_rank, size_bucket


def summarise(
    name: str, log_format: str, batches: Sequence[pa.RecordBatch], options: LogOptions
) -> pa.RecordBatch:
    """Return a log's rows of `slowdowns`. Only finished flows count."""
    edges, percentiles = options.size_buckets, np.array(options.percentiles)
    buckets = [size_bucket(filled(batch["size"], 0), edges) for batch in batches]
    counts = np.zeros(len(edges) + 1, np.int64)
    for batch, bucket in zip(batches, buckets, strict=True):
        counts += np.bincount(bucket[finished(batch)], minlength=len(counts))
    starts = counts.cumsum() - counts

    def by_bucket(column: str) -> list[NDArray[np.float64]]:
        ends, grouped = starts.copy(), scratch_floats(int(counts.sum()))
        for batch, bucket in zip(batches, buckets, strict=True):
            _deal(for_kernel(filled(batch[column], np.nan), np.float64), bucket, ends, grouped)
        runs = [grouped[start:end] for start, end in zip(starts, ends, strict=True)]
        for run in runs:
            run.sort()
        ranks = nearest_rank((ends - starts)[:, None], percentiles)
        return [run[at] if len(run) else np.empty(0) for run, at in zip(runs, ranks, strict=True)]

    each = threads.pool().map if len(batches) > 1 else map
    labels = [[label] * len(counts) for label in (name, log_format)]
    found = [*labels, [0, *edges], [*edges, None], counts, *each(by_bucket, ["slowdown", "fct_ns"])]
    return pa.RecordBatch.from_arrays(list(map(pa.array, found, SLOWDOWNS.types)), schema=SLOWDOWNS)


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
