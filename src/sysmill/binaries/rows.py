"""Turn one binary into the rows of a table."""

import gc
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sysmill.binaries import columns
from sysmill.binaries.analysis import Graphs, shared_analysis
from sysmill.binaries.discovery import discover
from sysmill.binaries.formats import containers
from sysmill.binaries.formats.image import Image
from sysmill.binaries.functions import Function
from sysmill.binaries.labels import labels_of
from sysmill.binaries.lifting.templates import StoreFull
from sysmill.binaries.names import Identity, identities, is_runtime
from sysmill.binaries.schema import INDEX_SCHEMA, data_schema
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
    collecting = gc.isenabled()
    gc.disable()  # it would go through a large file's symbols again and again
    try:
        for _ in range(2):
            try:
                return _Conversion(name, options, split_of).run(content)
            except StoreFull:  # perhaps with the templates of earlier inputs
                analysis.templates.clear()
    finally:
        analysis.close()
        if collecting:
            gc.enable()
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
        self._counts["skipped"] = 1  # an archive may hold no program at all, as a `.deb` does
        for member, image in containers.images(content):
            self._counts["skipped"] = 0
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
        splits: dict[str, list[int]] = {}
        for number, (_, group) in names.items():
            splits.setdefault(self._split_for(group, constants["package"]), []).append(number)
        sizes = options.min_nodes, options.max_nodes
        for split, wanted in splits.items():
            for graphs in analysis.graphs(wanted, options.graph, sizes, self._counts):
                described = [(functions[n], names[n]) for n in graphs.rows["function"].tolist()]
                if described and (data := self._table(graphs, described, constants, image.base)):
                    yield self._piece(split, data)

    def _table(
        self,
        graphs: Graphs,
        described: list[tuple[Function, Identity]],
        constants: dict[str, str],
        base: int,
    ) -> pa.Table:
        hashes = graphs.rows["hash"].astype(np.uint64).tolist()
        names = [i.name or f"sub_{h:016x}" for (_, i), h in zip(described, hashes, strict=True)]
        groups = [i.group or name for (_, i), name in zip(described, names, strict=True)]
        symbols = [function.symbol.name for function, _ in described]
        starts = np.array([function.start for function, _ in described])
        found = {
            **{label: columns.repeated(text, len(names)) for label, text in constants.items()},
            "symbol": columns.strings(symbols),
            "name": columns.strings(names),
            "group": columns.strings(groups),
            "address": columns.numbers(starts - base, np.uint64),
            **columns.of_graphs(graphs, base),
        }
        table = pa.Table.from_arrays([found[n] for n in self._schema.names], schema=self._schema)
        kept = list(range(len(table)))
        if self._options.dedup:
            kept = [row for row in kept if self._is_new(groups[row], hashes[row])]
        self._counts["duplicate"] += len(table) - len(kept)
        self._counts[UNNAMED] += sum(not symbols[row] for row in kept)
        self._counts["unresolved_jumps"] += int(graphs.rows["unresolved"][kept].sum())
        return table if len(kept) == len(table) else table.take(columns.numbers(kept, np.int32))

    def _is_new(self, group: str, graph_hash: int) -> bool:
        before = len(self._seen)
        self._seen.add((group, graph_hash))
        return len(self._seen) > before

    def _piece(self, split: str, data: pa.Table) -> Piece:
        scalars = [*data.columns[: len(INDEX_SCHEMA) - 1], columns.repeated(split, len(data))]
        parts = {"data": data, "index": pa.Table.from_arrays(scalars, schema=INDEX_SCHEMA)}
        return Piece(split, parts | {"dgl": data} if self._options.dgl else parts)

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
