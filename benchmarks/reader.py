"""Speed and memory of the reader.

    python -m benchmarks.reader [--reference FILE]

`--reference` is ReGraph's `dataset.py`. Hugging Face `datasets` and `redis-server` are used where
they are installed. The tables are built from many copies of the demo's inputs, and from a random
flow log of a million lines. Everything runs on one thread, with its files in the page cache.

- Shuffled batches are of 256 rows (32 for MLGO, whose rows are whole trajectories). `datasets`
  holds the same records, each array as one flat list. It is credited with the faster of its NumPy
  format and its Arrow format with each column then viewed as one array.
- Triplet batches are of 32. `dgl.batch` and PyG collate graphs that are all in RAM, drawn with no
  rules to obey. ReGraph always pads, so it stands beside both the padded and the plain batches.
- A million rows: a new process imports sysmill, opens the table and takes a shuffled batch. It
  goes on to the end of the epoch. The peak is of anonymous memory, which leaves out mapped files.
"""

import argparse
import contextlib
import importlib.util
import io
import itertools
import json
import random
import runpy
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import sysmill
from benchmarks.flows_inputs import draw_flows, log_text
from benchmarks.harness import Row, build_table, rate, report
from sysmill.binaries.schema import INDEX_SCHEMA
from sysmill.core.parts import ArrowPart, ParquetPart
from sysmill.core.source import PACKAGE
from sysmill.reader.exports import export
from sysmill.store.storage import open_storage
from tests.reader.graphs import publish, put_shard

DEMO = PACKAGE / "demo" / "inputs"
MILLION = 1_000_000
SECONDS = 1.0

ONE_EPOCH = """
import json, sys, time
start = time.perf_counter()
import sysmill
dataset = sysmill.open(sys.argv[1], cache=sys.argv[2])
batches = dataset.table(dataset.tables[0]).batches(256)
batches[0]
first, peaks = time.perf_counter(), []
import psutil
for number, batch in enumerate(batches):
    if number % 100 == 0:
        memory = psutil.Process().memory_info()
        peaks.append((memory.rss - memory.shared) / 1e6)
print(json.dumps([first - start, time.perf_counter() - first, peaks]))
"""


def build_tables(work):
    """Return a table of each kind."""
    for copy, name in itertools.product(range(24), ("logs", "sims")):
        shutil.copytree(DEMO / name, work / name / f"copy{copy}")
    (work / "bin").mkdir()
    for copy, path in itertools.product(range(32), sorted((DEMO / "bin").iterdir())):
        shutil.copy(path, work / "bin" / path.name.replace("libkit", f"lib{copy}"))
    rng = np.random.default_rng(0)
    (work / "fct.txt").write_bytes(log_text(rng, *draw_flows(rng, 7, MILLION, 0.6)[:2]))
    inputs = {"mlgo-logs": "logs", "flow-paths": "sims", "flow-logs": "fct.txt"}
    tables = {}
    for kind, name in (inputs | {"binary-graphs": "bin"}).items():
        build_table(work / kind, kind, [work / name])
        tables[kind] = sysmill.open(work / kind / "out", cache=work / "cache").table("table")
    return tables


def per_second(epoch, size=len):
    """Time batches of one epoch after another. `epoch(n)` gives those of epoch `n`."""
    batches = itertools.chain.from_iterable(map(epoch, itertools.count()))
    return rate(lambda: size(next(batches)), SECONDS)


def rows_in(batch):
    return len(batch["row"])


def hugging_face(table, kind, size, folder):
    import datasets

    if kind == "flow-logs":
        columns = table.take(range(len(table)))
    else:
        records, keys = list(table), table.specs().keys() & table[0].keys()
        flat = [{k: r[k].ravel() if np.ndim(r[k]) else r[k] for k in keys} for r in records]
        columns = {key: [record[key] for record in flat] for key in keys}
    datasets.disable_progress_bars()
    datasets.Dataset(pa.table(columns | {"row": np.arange(len(table))})).save_to_disk(folder)
    shuffled = datasets.load_from_disk(folder).shuffle(seed=0)

    def viewed(batch):
        arrays = dict(zip(batch.column_names, batch.combine_chunks().columns, strict=True))
        for key, column in arrays.items():
            values = column.chunk(0).flatten() if pa.types.is_list(column.type) else column.chunk(0)
            arrays[key] = values.to_numpy(zero_copy_only=False)
        return arrays

    return max(
        per_second(lambda _: shuffled.with_format("numpy").iter(size), rows_in),
        per_second(lambda _: map(viewed, shuffled.with_format("arrow").iter(size)), rows_in),
    )


def shuffled_rows(tables, work):
    for kind, table in tables.items():
        size, theirs = 32 if kind == "mlgo-logs" else 256, None
        ours = per_second(lambda n, t=table, size=size: t.batches(size, epoch=n), rows_in)
        if importlib.util.find_spec("datasets"):
            theirs = hugging_face(table, kind, size, work / f"datasets-{kind}")
        yield Row(f"shuffled batches, {kind}", "rows/s", ours, "Hugging Face datasets", theirs)


def triplets(table, pool, adapter="to_dgl"):
    def size(batch):
        return batch["sample"].batch_size if "sample" in batch else batch["anchor"].num_graphs

    return per_second(lambda n: getattr(table.triplets(32, pool=pool, epoch=n), adapter)(), size)


def collated(collate, graphs, pool, pool_sizes):
    def one_batch():
        for size in [32, 32, 32, *(pool_sizes if pool else [])]:
            collate(random.choices(graphs, k=size))
        return 32

    return rate(one_batch, SECONDS)


def regraph_triplets(reference, folder, pool):
    module = reference["ASTGraphDataModule"](str(folder), pool_size=pool)
    module.prepare_data()
    data = module.train_set

    def one_batch():
        reference["collate_fn"]([data[i] for i in random.choices(range(len(data)), k=32)])
        return 32

    return rate(one_batch, SECONDS)


def graph_rows(table, work, reference):
    import dgl
    import torch
    from torch_geometric.data import Batch

    torch.set_num_threads(1)
    dataset, everything = table.dataset, table.batches(len(table), shuffle=False)
    graphs, data = dgl.unbatch(everything.to_dgl()[0]), everything.to_pyg()[0].to_data_list()
    for graph, one in zip(graphs, data, strict=True):
        del graph.edata["edge_type"], one.edge_type, one.row

    start = time.perf_counter()
    export(dataset, "table", "regraph", str(work / "regraph"))
    ours, start = len(table) / (time.perf_counter() - start), time.perf_counter()
    dgl.save_graphs(str(work / "saved.dgl"), graphs)
    theirs = len(table) / (time.perf_counter() - start)
    yield Row("export --as regraph", "graphs/s", ours, "dgl.save_graphs alone", theirs)

    most = max(graph.num_nodes() for graph in graphs)
    padded = dataset.table("table", undirected=True, pad=most, self_loops=True)
    opened = sysmill.reader.open_regraph(work / "regraph").table("functions", split="train")
    for pool in (0, 50):
        case, ours = f"triplets, pool {pool}", triplets(table, pool)
        theirs = collated(dgl.batch, graphs, pool, [pool] * 32)
        yield Row(f"{case}, DGL", "triplets/s", ours, "dgl.batch, in RAM", theirs)
        slow = reference and regraph_triplets(reference, work / "regraph", pool)
        if reference:
            yield Row(f"{case}, DGL", "triplets/s", ours, "ReGraph", slow)
        yield Row(f"{case}, DGL, padded", "triplets/s", triplets(padded, pool), "ReGraph", slow)
        yield Row(f"{case}, open_regraph", "triplets/s", triplets(opened, pool), "ReGraph", slow)
        ours = triplets(table, pool, "to_pyg")
        theirs = collated(Batch.from_data_list, data, pool, [pool * 32])
        yield Row(f"{case}, PyG", "triplets/s", ours, "Batch.from_data_list, in RAM", theirs)
    if shutil.which("redis-server"):
        with redis_server(work) as url:
            export(dataset, "table", "redis", url)
            ours = triplets(sysmill.open(url).table("table"), 0)
        yield Row("triplets, pool 0, DGL, from Redis", "triplets/s", ours)

    embeddings = np.random.default_rng(0).standard_normal((len(table), 128), np.float32)
    ours = rate(lambda: sysmill.reader.retrieval(table, embeddings).queries, SECONDS)
    yield Row("retrieval, pool 50, 128 dimensions", "queries/s", ours)


@contextlib.contextmanager
def redis_server(work):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=work, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.kill()


def million_graphs(table, folder, shards=100):
    """Write the table's smaller graphs over and over, as other binaries."""
    part = table.dataset.stored("table").part("data")
    real = pa.concat_tables(pa.ipc.open_file(shard.location).read_all() for shard in part.shards)
    small, count = np.flatnonzero(real["num_nodes"].to_numpy() < 12), MILLION // shards
    storage, files, rng = open_storage(folder), [], np.random.default_rng(0)
    for shard in range(shards):
        data = real.take(rng.choice(small, count))
        binaries = pa.array([f"program{shard}-{n % 50}" for n in range(count)])
        data = data.set_column(data.column_names.index("binary"), "binary", binaries)
        index = data.append_column("split", pa.array(["train"] * count)).select(INDEX_SCHEMA.names)
        for name, form, payload in (
            ("data", ArrowPart(data.schema), data),
            ("index", ParquetPart(INDEX_SCHEMA), index),
        ):
            writer = form.writer(sink := io.BytesIO())
            writer.write(payload)
            writer.close()
            files.append(put_shard(storage, name, "train", form.extension, count, sink.getvalue()))
    publish(storage, files)
    return folder


def million_rows(tables, work):
    graphs = million_graphs(tables["binary-graphs"], work / "million")
    for what, location in (("flows", work / "flow-logs/out"), ("graphs", graphs)):
        command = [sys.executable, "-c", ONE_EPOCH, location, work / "cache"]
        first, epoch, peaks = [json.loads(subprocess.check_output(command)) for _ in range(2)][-1]
        yield Row(f"a million {what}: import, open, first batch", "s", first, peak_mb=peaks[0])
        yield Row(f"a million {what}: one epoch", "rows/s", MILLION / epoch, peak_mb=max(peaks))
    start = time.perf_counter()
    sysmill.open(graphs).table("functions").triplets(32, pool=50, mode="cross")[0]
    yield Row("a million graphs: open, first triplets", "s", time.perf_counter() - start)


def rows(work: Path, reference: Path | None = None) -> Iterator[Row]:
    tables = build_tables(work)
    measured = itertools.chain(
        shuffled_rows(tables, work),
        graph_rows(tables["binary-graphs"], work, reference and runpy.run_path(str(reference))),
        million_rows(tables, work),
    )
    return (row if row.theirs else row._replace(peer="") for row in measured)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--reference", type=Path, metavar="FILE")
    with tempfile.TemporaryDirectory() as folder:
        report(rows(Path(folder), parser.parse_args().reference))
