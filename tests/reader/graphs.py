"""Made-up tables of graphs, written as a build would write them, and plain-Python oracles."""

import hashlib
import io
import itertools
import random

import google_crc32c
import numpy as np
import pyarrow as pa

from sysmill.binaries.schema import FACTS, INDEX_SCHEMA, TOKEN_NAMES, data_schema
from sysmill.io.storage import open_storage
from sysmill.kinds.parts import ArrowPart, ParquetPart
from sysmill.store.manifest import encode_manifest, list_versions, manifest_path

FEATURES = len(TOKEN_NAMES)
ENVIRONMENTS = list(itertools.product(["x86_64", "arm_64", "mips_32"], ["O0", "O2"]))
SCHEMA = pa.schema([column for column in data_schema("cfg") if column.name not in FACTS])


def graph(
    rng, name, arch="x86_64", opt="O2", binary="tool", split="train", most_nodes=9, **columns
):
    nodes = rng.randint(1, most_nodes)
    edges = sorted({(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(rng.randrange(12))})
    return {
        "input": f"{binary}-{arch}-{opt}",
        "member": "",
        "package": "demo",
        "binary": binary,
        "arch": arch,
        "compiler": "gcc",
        "opt": opt,
        "symbol": name,
        "name": name,
        "group": name,
        "address": rng.getrandbits(64),
        "graph_hash": rng.getrandbits(64),
        "num_nodes": nodes,
        "num_edges": len(edges),
        "unresolved": 0,
        "size": 4 * nodes,
        "source": "",
        "split": split,
        "src": [src for src, _ in edges],
        "dst": [dst for _, dst in edges],
        "edge_type": [rng.randrange(4) for _ in edges],
        "node_address": [rng.getrandbits(64) for _ in range(nodes)],
        "tokens": [sorted(rng.choices(range(FEATURES), k=rng.randrange(9))) for _ in range(nodes)],
        **columns,
    }


def program_graphs(functions=60, seed=0):
    """Two binaries that share some functions. Each function lacks some environments."""
    rng = random.Random(seed)
    splits = ["train", "train", "train", "val", "test"]
    return [
        graph(rng, f"f{n}", arch, opt, binary, splits[n % 5], **({} if n % 13 else {"symbol": ""}))
        for binary, step in (("tool", 1), ("lib", 3))
        for arch, opt in ENVIRONMENTS
        for n in range(0, functions, step)
        if rng.random() < (0.75 if n % 7 else 0.2)
    ]


def write_dataset(location, graphs, per_file=40, added=None):
    """Publish the next version, with the table `functions`. Return its rows in their order.

    `added` is the schema of further columns that the rows have.
    """
    storage, files, ordered = open_storage(location), [], []
    formats = {"data": ArrowPart(SCHEMA), "index": ParquetPart(INDEX_SCHEMA)}
    formats |= {"added": ParquetPart(added)} if added else {}
    for first, split in itertools.product(
        range(0, len(graphs), per_file), sorted({row["split"] for row in graphs})
    ):
        rows = [row for row in graphs[first : first + per_file] if row["split"] == split]
        ordered += rows
        for part, form in formats.items() if rows else ():
            writer = form.writer(sink := io.BytesIO())
            writer.write(pa.Table.from_pylist(rows, form.schema))
            writer.close()
            files.append(
                put_shard(storage, part, split, form.extension, len(rows), sink.getvalue())
            )
    publish(storage, files)
    return ordered


def put_shard(storage, part, split, extension, rows, content):
    digest = hashlib.sha256(content).hexdigest()
    path = f"tables/functions/{part}/{split}-{digest[:32]}.{extension}"
    storage.put(path, content)
    entry = {"path": path, "part": part, "split": split, "rows": rows}
    return entry | {"bytes": len(content), "sha256": digest, "crc32c": google_crc32c.value(content)}


def publish(storage, files, kind="binary-graphs"):
    table = {
        "kind": kind,
        "options": {},
        "schema": {"features": TOKEN_NAMES},
        "inputs": 1,
        "rows": sum(file["rows"] for file in files if file["part"] == "index"),
        "counts": {},
        "recipe": "",
        "source": "",
        "files": files,
        "rejects": [],
    }
    version = len(list_versions(storage)) + 1
    manifest = {"format": 1, "version": version, "libraries": {}, "splits": {}}
    storage.put(
        manifest_path(version), encode_manifest(manifest | {"tables": {"functions": table}})
    )


def dense(row, pad=0):
    counts = [[tokens.count(k) for k in range(FEATURES)] for tokens in row["tokens"]]
    return counts + [[0] * FEATURES] * (pad - len(counts))


def edges(row, undirected=False, pad=0, self_loops=False):
    found = list(zip(row["src"], row["dst"], row["edge_type"], strict=True))
    if undirected:
        both = found + [(dst, src, kind) for src, dst, kind in found]
        found = {(s, d, min(k for a, b, k in both if (a, b) == (s, d))) for s, d, _ in both}
    if self_loops:
        looped = {src for src, dst, _ in found if src == dst}
        found = [*found, *((n, n, 8) for n in range(max(pad, row["num_nodes"])) if n not in looped)]
    return sorted(found)


def unbatch(batch):
    """Return the features and the edges of each graph of a NumPy batch."""
    graphs, node, edge = [], 0, 0
    for nodes, count in zip(batch["num_nodes"].tolist(), batch["num_edges"].tolist(), strict=True):
        span = slice(edge, edge + count)
        columns = batch["src"][span] - node, batch["dst"][span] - node, batch["edge_type"][span]
        found = list(zip(*(column.tolist() for column in columns), strict=True))
        graphs.append((batch["feat"][node : node + nodes].tolist(), found))
        node, edge = node + nodes, edge + count
    assert (node, edge) == (len(batch["feat"]), len(batch["src"]))
    return graphs


def plain(value):
    """Return a batch as lists, to compare it."""
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    return np.asarray(value).tolist()
