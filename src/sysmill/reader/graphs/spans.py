"""Where the arrays of each graph lie in memory, and the kernels that join graphs into a batch.

A *span* is one line of int64 for one graph. Every store of graphs describes them in this way, so
all give the same batches. A store checks that the arrays exist, and `join` checks their values.
"""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sysmill.errors import SysmillError
from sysmill.io.mapped import Rows
from sysmill.jit.addresses import CACHE_LINE, array_at, prefetch
from sysmill.jit.buffers import copy, zero
from sysmill.jit.compile import kernel, subkernel

NODES, EDGES = 0, 1
SRC, DST, EDGE_TYPE = 2, 3, 4
"""Addresses of int32, int32 and uint8 `[EDGES]`."""
TOKEN_BOUNDS, TOKENS, TOKEN_COUNT = 5, 6, 7
"""Addresses of int32 `[NODES + 1]` and of the uint8 `[TOKEN_COUNT]` that it cuts into nodes.

Where `TOKEN_BOUNDS` is 0, `TOKENS` is the address of the features themselves, as float32.
"""
NODE_ADDRESS = 8
"""Address of uint64 `[NODES]`, or 0 if the store has none."""
WIDTH = 9
_GRAPHS_AHEAD = 3

Spans: TypeAlias = NDArray[np.int64]


class GraphStore(ABC):
    """Somewhere that graphs are kept."""

    features: int

    @abstractmethod
    def find(self, rows: Rows) -> tuple[Spans, Any]:
        """Return the rows' spans, and an object that keeps their memory alive."""

    @abstractmethod
    def damaged(self, row: int, cause: str) -> SysmillError:
        """Return the error for a row whose arrays are wrong."""


@kernel
def count(spans: Spans, pad: int, num_nodes: Rows, num_edges: Rows) -> tuple[int, int]:
    """Fill in each graph's counts, with at least `pad` nodes, and return their sums."""
    nodes = edges = 0
    for graph in range(len(spans)):
        num_nodes[graph] = spans[graph, NODES] if spans[graph, NODES] > pad else pad
        num_edges[graph] = spans[graph, EDGES]
        nodes += num_nodes[graph]
        edges += num_edges[graph]
    return nodes, edges


@subkernel
def _prefetch_graphs(spans: Spans, graph: int) -> None:
    """Ask for the start of later graphs' arrays, which halves the time of a shuffled batch.

    A graph's bounds must have arrived to say where its tokens lie.
    """
    near, far = graph + _GRAPHS_AHEAD, graph + 2 * _GRAPHS_AHEAD
    if far < len(spans):
        for array in range(SRC, TOKEN_BOUNDS + 1):
            prefetch(spans[far, array])
            prefetch(spans[far, array] + CACHE_LINE)
    if near < len(spans) and spans[near, NODES] and spans[near, TOKEN_BOUNDS]:
        tokens = spans[near, TOKENS] + array_at(spans[near, TOKEN_BOUNDS], 1, np.uint32)[0]
        prefetch(tokens)
        prefetch(tokens + CACHE_LINE)


@kernel
def join(
    spans: Spans,
    num_nodes: Rows,
    feat: NDArray[np.float32],
    src: Rows,
    dst: Rows,
    edge_type: NDArray[np.uint8],
) -> int:
    """Fill the arrays of a batch. Return the first graph that has a wrong value, or -1."""
    features = np.uint64(feat.shape[1])
    node_bytes = 4 * feat.shape[1]
    first_node = first_edge = 0
    for graph in range(len(spans)):
        _prefetch_graphs(spans, graph)
        nodes, edges = spans[graph, NODES], spans[graph, EDGES]
        sources = array_at(spans[graph, SRC], edges, np.uint32)
        targets = array_at(spans[graph, DST], edges, np.uint32)
        wrong = False
        for edge in range(edges):
            wrong |= (sources[edge] >= nodes) | (targets[edge] >= nodes)
            src[np.uint64(first_edge + edge)] = first_node + sources[edge]
            dst[np.uint64(first_edge + edge)] = first_node + targets[edge]
        if wrong:
            return graph
        copy(edge_type, first_edge, array_at(spans[graph, EDGE_TYPE], edges, np.uint8), 0, edges)

        # Zeroing one graph at a time leaves its lines in the processor's cache for counting.
        start, size = first_node * node_bytes, nodes * node_bytes
        zero(feat, start, num_nodes[graph] * node_bytes)
        if spans[graph, TOKEN_BOUNDS]:
            bounds = array_at(spans[graph, TOKEN_BOUNDS], nodes + 1, np.uint32)
            tokens = array_at(spans[graph, TOKENS], spans[graph, TOKEN_COUNT], np.uint8)
            for node in range(nodes):
                if bounds[node] > bounds[node + 1] or bounds[node + 1] > len(tokens):
                    return graph
                line = np.uint64(first_node + node)
                for at in range(np.uint64(bounds[node]), np.uint64(bounds[node + 1])):
                    if tokens[at] >= features:
                        return graph
                    feat[line, tokens[at]] += np.float32(1)
        else:
            copy(feat, start, array_at(spans[graph, TOKENS], size, np.uint8), 0, size)
        first_node += num_nodes[graph]
        first_edge += edges
    return -1
