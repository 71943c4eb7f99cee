"""The folder that ReGraph's `ASTGraphDataModule` opens."""

import pickle
from typing import Any

import numpy as np
import pyarrow as pa

from sysmill.binaries.dgl_file import chunks, write_graphs
from sysmill.core.loader import whole_number
from sysmill.core.mapped import Rows
from sysmill.reader.dataset import Dataset
from sysmill.reader.exports import new_folder
from sysmill.reader.filters import fold_rows
from sysmill.reader.regraph import GRAPHS, LABELS, index_name


def export(dataset: Dataset, table: str, destination: str, *, folds: int = 0) -> str:
    """Graph `i` is row `i` of the whole table, undirected and with self-loops."""
    whole = dataset.table(table, undirected=True, self_loops=True)
    index = whole.columns("symbol", "binary", "name", "split", "num_nodes", *LABELS)
    num_nodes, splits = index["num_nodes"].to_numpy(), index["split"].to_numpy()
    chosen = {(split, 0): np.flatnonzero(splits == split) for split in ("train", "val")}
    dealt, stored = np.union1d(*chosen.values()), dataset.stored(table, ("train", "val"))
    for k in range(1, whole_number("folds", folds, 0) + 1):
        chosen |= {(s, k): dealt[fold_rows(stored, s, (k, folds))] for s in ("train", "val")}
    sizes = {"adj": int(num_nodes.max()), "feature_len": whole.specs()["feat"].shape[1]}
    lines = [f"Wrote {len(whole):,} graphs to {destination}."]
    with new_folder(destination) as folder:
        with (folder / GRAPHS).open("wb") as sink:
            batches = (whole.load(np.arange(run.start, run.stop)) for run in chunks(num_nodes))
            write_graphs(sink, len(whole), batches, edge_types=False)
        for (split, k), rows in chosen.items():
            data, name = _variants(index, rows), index_name(split, k)
            (folder / name).write_bytes(pickle.dumps(sizes | {"data": data}, protocol=4))
            functions = [variants for names in data.values() for variants in names.values()]
            listed = sum(map(len, functions))
            lines.append(f"{name}: {len(functions):,} functions, {listed:,} of {len(rows):,} rows")
    return "\n".join([*lines, "A row is listed if it has a symbol and another variant."])


def _variants(index: pa.Table, rows: Rows) -> dict[str, dict[str, list[dict[str, Any]]]]:
    """ReGraph fails on a function with one variant, and on a binary with no function."""
    functions: dict[tuple[str, str], list[dict[str, Any]]] = {}
    lines = index.select(["symbol", "binary", "name", *LABELS]).take(rows).to_pylist()
    for row, line in zip(rows.tolist(), lines, strict=True):
        if line.pop("symbol"):
            functions.setdefault((line["binary"], line["name"]), []).append({"index": row, **line})
    data: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for (binary, name), variants in functions.items():
        if len(variants) > 1:
            data.setdefault(binary, {})[name] = variants
    return data
