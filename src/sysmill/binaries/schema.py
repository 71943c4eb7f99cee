"""The columns of a `binary-graphs` table, its edge types, and the tokens that make up features."""

import functools
import json

import pyarrow as pa

TOKEN_NAMES = (
    *("node", "frame", "register"),
    *("load_1", "load_2", "load_wide", "store_1", "store_2", "store_wide"),
    *("add", "subtract", "multiply", "divide", "and", "or", "xor", "not"),
    *("shift_left", "shift_right", "compare"),
    *("float_add", "float_multiply", "float_divide", "float_other"),
    *("call", "jump", "branch", "indirect_jump", "return", "other", "select", "string"),
    *(f"constant_{bucket}" for bucket in range(32)),
)
"""A token is its position here. `feat[n, k]` counts token `k` in node `n`."""

FALL_THROUGH, JUMP_EDGE, TAKEN_EDGE, INDIRECT_EDGE, VALUE_EDGE, ORDER_EDGE = range(6)

LABELS = ("package", "binary", "arch", "compiler", "opt")

_SCALARS = [
    *((name, pa.string()) for name in ("input", "member", *LABELS, "symbol", "name", "group")),
    ("address", pa.uint64()),
    ("graph_hash", pa.uint64()),
    ("num_nodes", pa.int32()),
    ("num_edges", pa.int32()),
    ("unresolved", pa.int32()),
]
_LISTS = [
    ("src", pa.list_(pa.int32())),
    ("dst", pa.list_(pa.int32())),
    ("edge_type", pa.list_(pa.uint8())),
    ("node_address", pa.list_(pa.uint64())),
    ("tokens", pa.list_(pa.list_(pa.uint8()))),
]

INDEX_SCHEMA = pa.schema([*_SCALARS, ("split", pa.string())])


@functools.cache
def data_schema(graph: str) -> pa.Schema:
    """Return the schema of the `data` part for `graph`, which is `cfg` or `dataflow`."""
    metadata = {"graph": graph, "features": json.dumps(TOKEN_NAMES)}
    return pa.schema([*_SCALARS, *_LISTS], metadata=metadata)
