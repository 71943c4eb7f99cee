"""Shuffled batches of one dataset through each adapter, and the peers of its exports.

Batches are of 256 rows, or of 32 whole MLGO trajectories, one epoch after another, with the files
in the page cache. Each peer holds a random sample of the rows if they are many, which favours it.

- Hugging Face `datasets` holds each array of a record as one flat list. It is credited with the
  faster of its own format for the framework, and its Arrow format with each column then viewed as
  one array. For `tf.data`, a generator yields those.
- `dgl.batch` and `Batch.from_data_list` collate graphs that are all in RAM.
- The limit copies one batch's bytes, in one piece.
- The peak is resident memory, mapped pages included, less what the frameworks take by themselves.
- The peer of an export only saves arrays or graphs that it already holds, after starting Python
  and importing its library.
"""

import functools
import importlib
import itertools
import random
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

import sysmill
from benchmarks.harness import Row, Timing, peer_path, rate, run_python

SECONDS = 0.3
SAMPLE_BYTES, SAMPLE_ROWS, SAMPLE_GRAPHS = 64 << 20, 1_000_000, 3000
LIBRARIES = {
    "NumPy": "numpy",
    "torch": "torch",
    "DGL": "dgl",
    "PyG": "torch_geometric.data",
    "tf.data": "tensorflow",  # last, since its peer's generator slows the process's allocator
}
_METHODS = {"torch": "to_torch", "tf.data": "to_tf", "DGL": "to_dgl", "PyG": "to_pyg"}
_GRAPH_ADAPTERS = ("DGL", "PyG")


def rows(out: Path, label: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as work:
        dataset = sysmill.open(out, cache=work)
        kind, table = dataset.kind("table"), dataset.table("table")
        size = min(32 if kind.startswith("mlgo") else 256, len(table))
        adapters = [a for a in LIBRARIES if kind == "binary-graphs" or a not in _GRAPH_ADAPTERS]
        row_bytes = np.mean([bytes_of(b) / len(b["row"]) for b in table.batches(size)[:4]])
        del table
        at_start, ours = _resident_mb(), {}
        for adapter in adapters:  # before the peers, whose freed memory would hide ours
            importlib.import_module(LIBRARIES[adapter])
            before, table = _resident_mb(), dataset.table("table")
            speed = _shuffled(table, size, adapter)
            ours[adapter] = speed, at_start + max(_resident_mb() - before, 0)
            del table
        table, block = dataset.table("table"), np.ones(int(size * row_bytes), np.uint8)
        limit = "copying", rate(lambda: len(block.copy()) / row_bytes, SECONDS / 3)
        held = _hugging_face(table, min(SAMPLE_ROWS, int(SAMPLE_BYTES / row_bytes) + size), work)
        for adapter, (speed, peak) in ours.items():
            if adapter in _GRAPH_ADAPTERS:
                peer = _collated(table, size, adapter)
            else:
                peer = ("datasets", _from_hugging_face(held, size, adapter)) if held else ("", None)
            yield Row(f"{label}: batches, {adapter}", "rows/s", speed, *peer, peak, *limit)


def export_peer(out: Path, layout: str) -> Timing | None:
    """The layout `mlgo` has none: it is a copy of the shards, which is the limit."""
    peers = {
        "regraph": ("dgl.save_graphs alone", "dgl", saving_graphs),
        "m3": ("numpy.savez alone", "numpy", _saving_samples),
    }
    if layout not in peers:
        return None
    name, library, saving = peers[layout]
    with tempfile.TemporaryDirectory() as work:
        seconds = saving(sysmill.open(out, cache=work), Path(work))
    return name, seconds + run_python("-c", f"import {library}").seconds


def saving_graphs(dataset, work: Path, most: int = SAMPLE_GRAPHS) -> float:
    """Return the seconds that DGL takes to save the graphs of the layout `regraph`."""
    import dgl

    table = dataset.table("table", undirected=True, self_loops=True)
    graphs, start = graphs_in_ram(table, "DGL", most), time.perf_counter()
    dgl.save_graphs(str(work / "saved.dgl"), graphs)
    return (time.perf_counter() - start) * len(table) / len(graphs)


def graphs_in_ram(table, adapter: str, most: int = SAMPLE_GRAPHS) -> list:
    """Return a sample of a table's graphs, each with only its features and edges."""
    import torch

    batch, graphs, node, edge = table.batches(most)[0], [], 0, 0
    for nodes, edges in zip(batch["num_nodes"].tolist(), batch["num_edges"].tolist(), strict=True):
        ends = np.stack([batch[end][edge : edge + edges] for end in ("src", "dst")]) - node
        ends, feat = torch.from_numpy(ends), torch.tensor(batch["feat"][node : node + nodes])
        library = importlib.import_module(LIBRARIES[adapter])
        if adapter == "DGL":
            graphs.append(library.graph(tuple(ends), num_nodes=nodes))
            graphs[-1].ndata["feat"] = feat
        else:
            graphs.append(library.Data(feat, ends))
        node, edge = node + nodes, edge + edges
    return graphs


def collation(adapter: str):
    """Return the name of the framework's own way to batch graphs, and that function."""
    library = importlib.import_module(LIBRARIES[adapter])
    if adapter == "DGL":
        return "dgl.batch", library.batch
    return "Batch.from_data_list", library.Batch.from_data_list


def bytes_of(batch) -> int:
    return sum(value.nbytes for value in batch.values() if isinstance(value, np.ndarray))


def _resident_mb() -> float:
    return psutil.Process().memory_info().rss / 1e6


def _per_second(epoch, count: int, size: int, seconds: float = SECONDS) -> float:
    """Time the batches that `epoch(n)` gives of `count` rows, for one `n` after another."""
    batches = itertools.chain.from_iterable(map(epoch, itertools.count()))
    sizes = (min(size, count - first) for first in itertools.cycle(range(0, count, size)))
    timed = zip(batches, sizes, strict=False)
    return rate(lambda: next(timed)[1], seconds)


def _repeated(tf_data):
    """Starting a pass from Python costs as much as dozens of batches, so it is done once."""
    return lambda _: tf_data.repeat()


def _shuffled(table, size: int, adapter: str) -> float:
    def epoch(number):
        batches = table.batches(size, epoch=number)
        return batches if adapter == "NumPy" else getattr(batches, _METHODS[adapter])()

    for _ in table.batches(size)[:20]:  # which opens the shards
        pass
    return _per_second(_repeated(epoch(0)) if adapter == "tf.data" else epoch, len(table), size)


def _collated(table, size: int, adapter: str) -> tuple[str, float]:
    graphs, (name, collate) = graphs_in_ram(table, adapter), collation(adapter)
    return name, rate(lambda: (collate(random.choices(graphs, k=size)), size)[1], SECONDS)


def _hugging_face(table, most: int, folder: str):
    if (packages := peer_path("packages")) and str(packages) not in sys.path:
        sys.path.append(str(packages))
    try:
        import datasets
    except ImportError:
        return None
    batch, columns = table.batches(most)[0], {}
    for key in batch.keys() - {"offsets"}:
        values, lengths = batch[key], _lengths(batch, key)
        if isinstance(values, list) or (lengths is None and values.ndim == 1):
            columns[key] = pa.array(values)
        elif lengths is None:
            columns[key] = pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
        else:
            ends = np.r_[0, lengths.cumsum()] * int(np.prod(values.shape[1:]))
            columns[key] = pa.ListArray.from_arrays(ends, values.ravel())
    datasets.disable_progress_bars()
    datasets.Dataset(pa.table(columns), fingerprint="sample").save_to_disk(f"{folder}/datasets")
    return datasets.load_from_disk(f"{folder}/datasets").shuffle(seed=0)


def _lengths(batch, key: str):
    """Return how much of an array belongs to each row, or None if it has one line for each."""
    if "steps" in batch:
        return None if key in ("row", "steps") else batch["steps"]
    if key in ("features", "feature_weights"):
        return np.diff(batch["offsets"])
    if key in ("feat", "src", "dst", "edge_type"):
        return batch["num_nodes" if key == "feat" else "num_edges"]
    return None


def _viewed(batch: pa.Table) -> dict:
    arrays = {}
    for key, column in zip(batch.column_names, batch.combine_chunks().columns, strict=True):
        values = column.chunk(0).flatten() if pa.types.is_nested(column.type) else column.chunk(0)
        arrays[key] = values.to_numpy(zero_copy_only=False)
    return arrays


def _from_hugging_face(held, size: int, adapter: str) -> float:
    library = importlib.import_module(LIBRARIES[adapter])
    arrow, own = held.with_format("arrow"), held.with_format(library.__name__)

    def viewed(_=None):
        return map(_viewed, arrow.iter(size))

    def tensors(batch):
        return {k: v if v.dtype == object else library.from_numpy(v) for k, v in batch.items()}

    ways = [viewed, lambda _: own.iter(size)]
    if adapter == "torch":
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        ways[0] = lambda _: map(tensors, viewed())
    elif adapter == "tf.data":
        types = {k: "string" if v.dtype == object else v.dtype for k, v in next(viewed()).items()}
        specs = {key: library.TensorSpec([None], dtype) for key, dtype in types.items()}
        ways = [_repeated(library.data.Dataset.from_generator(viewed, output_signature=specs))]
    timed = functools.partial(_per_second, count=len(held), size=size, seconds=SECONDS / len(ways))
    return max(map(timed, ways))


def _saving_samples(dataset, work: Path) -> float:
    table = dataset.table("table")
    samples = [table[row] for row in table.batches(500).items(0)]
    start = time.perf_counter()
    for number, sample in enumerate(samples):
        arrays = [value for value in sample.values() if isinstance(value, np.ndarray)]
        np.savez(work / f"{number}.npz", *arrays, len(sample["features"]))
    return (time.perf_counter() - start) * len(table) / len(samples)
