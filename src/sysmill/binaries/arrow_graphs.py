"""Graphs in the Arrow shards of a table's `data` part, read in place."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.errors import Damaged
from sysmill.io.mapped import PartFiles, PerFile, Rows
from sysmill.io.paging import request
from sysmill.jit.addresses import array_at, gather
from sysmill.jit.compile import kernel
from sysmill.kinds.row_finder import RowFinder
from sysmill.reader.graphs.spans import (
    DST,
    EDGE_TYPE,
    EDGES,
    NODE_ADDRESS,
    NODES,
    SRC,
    TOKEN_BOUNDS,
    TOKEN_COUNT,
    TOKENS,
    WIDTH,
    GraphStore,
    Spans,
)

# A record batch is described as the span of all its graphs, and where each one's share begins.
_NODE_BOUNDS, _EDGE_BOUNDS = WIDTH, WIDTH + 1
_LIST_TYPES = {
    "src": pa.int32(),
    "dst": pa.int32(),
    "edge_type": pa.uint8(),
    "node_address": pa.uint64(),
    "tokens": pa.list_(pa.uint8()),
}


class ArrowGraphs(GraphStore):
    def __init__(self, files: PartFiles, features: int) -> None:
        self.features, self._files = features, files
        self._lines = PerFile(files, WIDTH + 2, self._open)
        self._finder = RowFinder(files.first_row)

    def find(self, rows: Rows) -> tuple[Spans, Any]:
        if not self._lines.complete:
            self._lines.covering(self._finder.locate(rows)[0])
        if is_short := self._files.pager.is_short_of_memory():
            files, within = self._files.locate(rows)
            request(self._lines.lines[files, _NODE_BOUNDS:] + 4 * within[:, None], 8)
        spans = np.empty((len(rows), WIDTH), np.int64)
        wrong = _find(self._lines.lines, self._files.first_row, rows, spans)
        if wrong >= 0:
            raise self.damaged(rows[wrong], "has offsets outside its arrays")
        if is_short:
            _request_arrays(spans[spans[:, NODES] > 0])
        return spans, self

    def damaged(self, row: int, cause: str) -> Damaged:
        (file,), (within,) = self._files.locate(np.array([row]))
        return self._files.damaged(file, f"graph {within} {cause}")

    def _open(self, file: int) -> list[int]:
        content = self._files.content(file)
        try:
            batch = pa.ipc.open_file(pa.py_buffer(content)).get_batch(0)
            if len(batch) != self._files.shards[file].rows:
                raise ValueError("its number of rows is not the manifest's")
            line = _describe(batch)
        except (pa.ArrowException, OSError, ValueError, KeyError) as error:
            raise self._files.damaged(file, f"it is not a shard of graphs ({error})") from None
        self._files.keep(file, batch)
        return line


def _request_arrays(spans: Spans) -> None:
    """Ask for what a batch is made of. The tokens' bounds must arrive to say where those lie."""
    nodes, edges, bounds = spans[:, NODES], spans[:, EDGES], spans[:, TOKEN_BOUNDS]
    sizes = np.stack([4 * edges, 4 * edges, edges, 4 * nodes + 4], axis=1)
    request(spans[:, [SRC, DST, EDGE_TYPE, TOKEN_BOUNDS]], sizes)
    ends = np.empty(2 * len(spans), np.uint32)
    gather(np.concatenate([bounds, bounds + 4 * nodes]), np.full(len(ends), 4), ends.view(np.uint8))
    first, last = np.minimum(ends.reshape(2, -1), spans[:, TOKEN_COUNT])
    request(spans[:, TOKENS] + first, np.maximum(last - first, 0))


def _describe(batch: pa.RecordBatch) -> list[int]:
    for name, item in _LIST_TYPES.items():
        if batch.schema.field(name).type != pa.list_(item):
            raise ValueError(f"column {name!r} is not a list of {item}")
        batch[name].validate()  # that each buffer is as long as its array needs
    src, dst, edge_type, node_address, tokens = (batch[name] for name in _LIST_TYPES)
    line = [0] * (WIDTH + 2)
    line[NODES] = min(len(tokens.values), len(node_address.values))
    line[EDGES] = min(len(src.values), len(dst.values), len(edge_type.values))
    line[TOKEN_COUNT] = len(tokens.values.values)
    for place, array, item_bytes in (
        (SRC, src.values, 4),
        (DST, dst.values, 4),
        (EDGE_TYPE, edge_type.values, 1),
        (NODE_ADDRESS, node_address.values, 8),
        (TOKENS, tokens.values.values, 1),
        (TOKEN_BOUNDS, tokens.values, 4),
        (_NODE_BOUNDS, tokens, 4),
        (_EDGE_BOUNDS, src, 4),
    ):
        buffer = array.buffers()[1]  # a list's offsets, or the values
        line[place] = buffer.address + array.offset * item_bytes if buffer else 0
    return line


@kernel
def _find(lines: NDArray[np.int64], first_row: Rows, rows: Rows, spans: Spans) -> int:
    for graph in range(len(rows)):
        file, left = 0, len(lines)
        while left > 1:  # a search without branches, which a shuffle would mispredict
            half = left >> 1
            file += half * (first_row[file + half] <= rows[graph])
            left -= half
        within = rows[graph] - first_row[file]
        nodes = array_at(lines[file, _NODE_BOUNDS] + 4 * within, 2, np.int32)
        edges = array_at(lines[file, _EDGE_BOUNDS] + 4 * within, 2, np.int32)
        if not 0 <= nodes[0] <= nodes[1] <= lines[file, NODES]:
            return graph
        if not 0 <= edges[0] <= edges[1] <= lines[file, EDGES]:
            return graph
        spans[graph, NODES], spans[graph, EDGES] = nodes[1] - nodes[0], edges[1] - edges[0]
        spans[graph, SRC] = lines[file, SRC] + 4 * edges[0]
        spans[graph, DST] = lines[file, DST] + 4 * edges[0]
        spans[graph, EDGE_TYPE] = lines[file, EDGE_TYPE] + edges[0]
        spans[graph, NODE_ADDRESS] = lines[file, NODE_ADDRESS] + 8 * nodes[0]
        spans[graph, TOKEN_BOUNDS] = lines[file, TOKEN_BOUNDS] + 4 * nodes[0]
        spans[graph, TOKENS] = lines[file, TOKENS]
        spans[graph, TOKEN_COUNT] = lines[file, TOKEN_COUNT]
    return -1
