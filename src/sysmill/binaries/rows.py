"""Turn one binary into the rows of a table."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from sysmill.binaries import containers
from sysmill.binaries.analysis import Graphs, shared_analysis
from sysmill.binaries.discovery import discover
from sysmill.binaries.functions import Function
from sysmill.binaries.image import Image
from sysmill.binaries.labels import labels_of
from sysmill.binaries.names import Identity, identities, is_runtime
from sysmill.binaries.schema import INDEX_SCHEMA, data_schema
from sysmill.binaries.templates import StoreFull
from sysmill.core.errors import BadInput
from sysmill.core.inputs import Bytes, path_of
from sysmill.core.kind import Converted, Piece

if TYPE_CHECKING:
    from sysmill.binaries.kind import GraphOptions

UNNAMED = "unnamed"
COUNTS = ("skipped", "too_small", "too_large", "duplicate", UNNAMED, "unresolved_jumps")


def convert_binary(
    name: str, content: Bytes, options: "GraphOptions", split_of: Callable[[str], str]
) -> Converted:
    if not containers.is_binary(content):
        return Converted([], {"skipped": 1})
    analysis = shared_analysis()
    try:
        for _ in range(2):
            try:
                return _Conversion(name, options, split_of).run(content)
            except StoreFull:  # perhaps with the templates of earlier inputs
                analysis.templates.clear()
    finally:
        analysis.close()
    raise BadInput(
        "too-large", "it has over a million kinds of instruction. Is it packed? Exclude it."
    )


def warm_up(graph: str) -> None:
    """Load or compile the kernels."""
    shared_analysis().warm_up(graph)


class _Conversion:
    def __init__(self, name: str, options: "GraphOptions", split_of: Callable[[str], str]) -> None:
        self._name, self._options, self._split_of = name, options, split_of
        self._schema = data_schema(options.graph)
        self._pattern = re.compile(options.pattern) if options.pattern else None
        self._counts = Counter(dict.fromkeys(COUNTS, 0))
        self._seen: set[tuple[str, int]] = set()

    def run(self, content: Bytes) -> Converted:
        pieces: list[Piece] = []
        for member, image in containers.images(content):
            with containers.naming(member):
                pieces += self._pieces(member, image)
        return Converted(pieces, dict(self._counts))

    def _pieces(self, member: str, image: Image) -> Iterator[Piece]:
        analysis, options = shared_analysis(), self._options
        analysis.open(image)
        functions = discover(analysis, image)
        if not image.is_object and not any(
            f.symbol.name or f.symbol.address != image.entry for f in functions
        ):
            raise BadInput(
                "no-code",
                "no function was found in it. It may be packed, or hold only data or debug "
                "information. Unpack it, or exclude it.",
            )
        numbers = [n for n, function in enumerate(functions) if _is_row(function, image)]
        if not numbers:
            return
        found = identities((functions[n].symbol for n in numbers), image.symbol_prefix)
        names = dict(zip(numbers, found, strict=True))
        constants = {"input": self._name, "member": member, "arch": image.arch}
        constants |= labels_of(path_of(self._name), self._pattern, image.producers)
        sizes = options.min_nodes, options.max_nodes
        for graphs in analysis.graphs(numbers, options.graph, sizes, self._counts):
            chosen = graphs.rows["function"].tolist()
            described = [(functions[number], names[number]) for number in chosen]
            if described:
                yield from self._split(graphs, described, constants, image.base)

    def _split(
        self,
        graphs: Graphs,
        described: list[tuple[Function, Identity]],
        constants: dict[str, str],
        base: int,
    ) -> Iterator[Piece]:
        hashes = graphs.rows["hash"].astype(np.uint64)
        names, groups = [], []
        splits: dict[str, list[int]] = {}
        for row, digest in enumerate(hashes.tolist()):
            name, group = described[row][1]
            split = self._split_for(group, constants["package"])
            if not name:
                name = group = f"sub_{digest:016x}"
            names.append(name)
            groups.append(group)
            if self._options.dedup:
                if (group, digest) in self._seen:
                    self._counts["duplicate"] += 1
                    continue
                self._seen.add((group, digest))
            self._counts[UNNAMED] += not described[row][0].symbol.name
            splits.setdefault(split, []).append(row)
        starts = np.array([function.start for function, _ in described]) - base
        columns = {
            **{key: _repeat(text, len(names)) for key, text in constants.items()},
            "symbol": pa.array([function.symbol.name for function, _ in described], pa.string()),
            "name": pa.array(names, pa.string()),
            "group": pa.array(groups, pa.string()),
            "address": pa.array(starts.astype(np.uint64)),
            "graph_hash": pa.array(hashes),
            **_graph_columns(graphs, base),
        }
        batch = pa.RecordBatch.from_arrays(
            [columns[n] for n in self._schema.names], schema=self._schema
        )
        for split, rows in splits.items():
            data = batch if len(rows) == len(batch) else batch.take(pa.array(rows, pa.int32()))
            scalars = data.columns[: len(INDEX_SCHEMA) - 1]
            index = pa.RecordBatch.from_arrays(
                [*scalars, _repeat(split, len(rows))], schema=INDEX_SCHEMA
            )
            self._counts["unresolved_jumps"] += int(graphs.rows["unresolved"][rows].sum())
            table = pa.Table.from_batches([data])
            parts = {"data": table, "index": pa.Table.from_batches([index])}
            yield Piece(split, parts | {"dgl": table} if self._options.dgl else parts)

    def _split_for(self, group: str, package: str) -> str:
        options = self._options
        if options.split:
            return options.split
        if not group:
            return UNNAMED
        if options.split_by is None:
            return self._split_of(group)
        return next(
            (split for split, names in options.split_by.items() if package in names), "train"
        )


def _is_row(function: Function, image: Image) -> bool:
    symbol = function.symbol
    if not symbol.name:
        return not symbol.fragment and symbol.address != image.entry
    name = symbol.name.removeprefix(image.symbol_prefix)
    return not symbol.fragment and not is_runtime(name, image.windows)


def _repeat(text: str, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string()), count)


def _lists(ends: Any, values: Any) -> pa.ListArray:
    offsets = np.zeros(len(ends) + 1, np.int32)
    offsets[1:] = ends
    return pa.ListArray.from_arrays(pa.array(offsets), values)


def _graph_columns(graphs: Graphs, base: int) -> dict[str, pa.Array]:
    nodes, edges = graphs.rows["nodes"], graphs.rows["edges"]
    node_ends, edge_ends = nodes.cumsum(), edges.cumsum()
    return {
        "num_nodes": pa.array(nodes.astype(np.int32)),
        "num_edges": pa.array(edges.astype(np.int32)),
        "unresolved": pa.array(graphs.rows["unresolved"].astype(np.int32)),
        "src": _lists(edge_ends, pa.array(graphs.src)),
        "dst": _lists(edge_ends, pa.array(graphs.dst)),
        "edge_type": _lists(edge_ends, pa.array(graphs.edge_type)),
        "node_address": _lists(node_ends, pa.array((graphs.node_address - base).view(np.uint64))),
        "tokens": _lists(node_ends, _lists(graphs.token_ends, pa.array(graphs.tokens))),
    }
