"""What users run today for flow data. As a program, it converts a folder of logs with Polars."""

import ctypes
import importlib
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

LOG_COLUMNS = ["flow", "src", "dst", "sport", "dport", "size", "start", "fct", "ideal"]


def import_m3(checkout):
    """Import m3's `util/dataset.py`, without the plotting libraries of its `util/utils.py`."""
    sys.path.append(str(checkout))
    sys.modules["util.utils"] = types.SimpleNamespace(decode_dict=None)
    return importlib.import_module("util.dataset")


def m3_dataset(m3, root, folders, tags="*"):
    """Return m3's dataset over the samples of these folders. Reading one writes `feat_*.npz`."""
    entries = [
        (folder.name, (0, int(folder.name.partition("nhosts")[2][0]) - 1), path.stem[3:])
        for folder in folders
        for path in sorted(folder.glob(f"fid_{tags}.npy"))
    ]
    return m3.PathDataset_Context(entries, str(root), 10, 1, True)


def seconds_in_processes(dataset, workers):
    """Return how long forked processes take to read a dataset, each its own run of rows."""

    def read(worker, rows):
        dataset[rows[0]]  # so that forking and first use are not timed
        together.wait(timeout=300)
        start = time.perf_counter()
        for row in rows:
            dataset[row]
        seconds[worker] = time.perf_counter() - start

    context = get_context("fork")
    together, seconds = context.Barrier(workers), context.Array("d", workers)
    shares = enumerate(np.array_split(range(len(dataset)), workers))
    processes = [context.Process(target=read, args=share) for share in shares]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        if process.exitcode:
            raise RuntimeError("m3's dataset failed")
    return max(seconds)


class _FlowSimResult(ctypes.Structure):
    _fields_ = [("fct", ctypes.POINTER(ctypes.c_double)), ("others", ctypes.c_void_p * 3)]


def c_flowsim(path, sizes, arrivals, ends):
    """Call m3's program for a one-layer path of 7 hosts at 10 Gbit/s."""
    simulate = ctypes.CDLL(str(path)).get_fct_mmf
    simulate.restype = _FlowSimResult
    arrays = [arrivals.astype(float), sizes.astype(float), *ends.T.copy(), np.int32([1, 4])]
    *flows, link_factors = (array.ctypes.data_as(ctypes.c_void_p) for array in arrays)
    result = simulate(len(sizes), *flows, 7, link_factors, 2, 8, 2, 10)
    return np.ctypeslib.as_array(result.fct, sizes.shape)


def convert_line_by_line(text):
    """Return the three arrays of a sample from ns-3's output."""
    ids, fcts, ideals = [], [], []
    for line in text.decode().splitlines():
        fields = line.split()
        if int(fields[4]) == 100:
            ids.append(int(fields[0]))
            fcts.append(int(fields[7]))
            ideals.append(int(fields[8]))
    return np.array(ids), np.maximum(fcts, ideals), np.array(ideals)


def convert_with_polars(workers, logs, out):
    """Write each log's flows as Parquet, with their slowdowns, and take percentiles by size."""
    import polars as pl

    schema = {name: pl.String if name in ("src", "dst") else pl.Int64 for name in LOG_COLUMNS}

    def convert(log):
        is_csv = log.suffix == ".csv"
        flows = pl.read_csv(log, separator="," if is_csv else " ", has_header=is_csv, schema=schema)
        flows = flows.drop("sport").with_columns(slowdown=(pl.col("fct") / pl.col("ideal")).clip(1))
        flows.write_parquet(Path(out, log.stem), compression="zstd", compression_level=1)
        buckets = np.digitize(flows["size"].to_numpy(), [1000, 10_000, 50_000])
        columns = [flows[name].to_numpy() for name in ("slowdown", "fct")]
        runs = (np.sort(column[buckets == bucket]) for column in columns for bucket in range(4))
        shares = np.arange(1, 101) / 100
        return [run[np.rint((len(run) - 1) * shares).astype(int)] for run in runs if len(run)]

    with ThreadPoolExecutor(int(workers)) as threads:
        list(threads.map(convert, sorted(Path(logs).iterdir())))


if __name__ == "__main__":
    convert_with_polars(*sys.argv[1:])
