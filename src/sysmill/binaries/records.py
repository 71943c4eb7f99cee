"""A function's graph as one Python object."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.binaries.schema import TOKEN_NAMES


class FunctionGraph(NamedTuple):
    """A row of a `binary-graphs` table."""

    input: str
    member: str
    package: str
    binary: str
    arch: str
    compiler: str
    opt: str
    symbol: str
    name: str
    group: str
    address: int
    graph_hash: int
    num_nodes: int
    num_edges: int
    unresolved: int
    src: NDArray[np.int32]
    dst: NDArray[np.int32]
    edge_type: NDArray[np.uint8]
    node_address: NDArray[np.uint64]
    tokens: list[bytes]
    """For each node its tokens in order, one byte each."""

    @property
    def feat(self) -> NDArray[np.float32]:
        """How often each token occurs in each node, as the reader gives it."""
        width = len(TOKEN_NAMES)
        nodes = np.repeat(np.arange(self.num_nodes), [len(node) for node in self.tokens])
        cells = nodes * width + np.frombuffer(b"".join(self.tokens), np.uint8)
        counts = np.bincount(cells, minlength=self.num_nodes * width)
        return counts.reshape(-1, width).astype(np.float32)


def records_of(data: pa.Table) -> Iterator[FunctionGraph]:
    for batch in data.to_batches():
        *others, tokens = batch.columns
        columns = [
            _pieces(c.values.to_numpy(), c) if pa.types.is_list(c.type) else c.to_pylist()
            for c in others
        ]
        nodes = _pieces(tokens.values.values.to_numpy().tobytes(), tokens.values)
        yield from map(FunctionGraph, *columns, _pieces(nodes, tokens))


def _pieces(values: np.ndarray | bytes | list[object], lists: pa.ListArray) -> list[object]:
    return [values[start:end] for start, end in pairwise(lists.offsets.to_numpy().tolist())]
