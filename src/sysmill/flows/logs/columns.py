"""The columns and files of a `flow-logs` table."""

from collections.abc import Mapping
from typing import BinaryIO

import pyarrow as pa

from sysmill.core.inputs import Bytes
from sysmill.core.parts import ParquetPart, Part, PartWriter

INTEGERS = ("flow", "dport", "size")
REALS = ("start_ns", "fct_ns", "ideal_ns", "slowdown")
NAMES = pa.dictionary(pa.int32(), pa.string())
"""In memory, a column of few different strings. The files hold plain strings."""

DATA = pa.schema(
    {
        "input": NAMES,
        "flow": pa.int64(),
        **dict.fromkeys(["src", "dst"], NAMES),
        **dict.fromkeys(["dport", "size"], pa.int64()),
        **dict.fromkeys(REALS, pa.float64()),
    }
)
INDEX = pa.schema(dict.fromkeys(["input", "group", "split"], NAMES))
SLOWDOWNS = pa.schema(
    {
        **dict.fromkeys(["input", "format"], pa.string()),
        **dict.fromkeys(["size_from", "size_below", "count"], pa.int64()),
        **dict.fromkeys(["slowdown", "fct_ns"], pa.list_(pa.float64())),
    }
)


class _NamesAsStrings:
    """Parquet written from dictionary arrays, which is faster, and read as plain strings."""

    extension = "parquet"

    def __init__(self, schema: pa.Schema, settings: Mapping[str, object]) -> None:
        plain = {c.name: pa.string() if c.type == NAMES else c.type for c in schema}
        self._written = ParquetPart(schema, {**settings, "store_schema": False})
        self._read = ParquetPart(pa.schema(plain))

    def writer(self, sink: BinaryIO) -> PartWriter:
        return self._written.writer(sink)

    def count_rows(self, content: Bytes) -> int:
        return self._read.count_rows(content)


_DATA_SETTINGS = {
    "use_dictionary": ["input", "src", "dst"],
    "column_encoding": dict.fromkeys(INTEGERS, "DELTA_BINARY_PACKED")
    | dict.fromkeys(REALS, "BYTE_STREAM_SPLIT"),
    "write_statistics": [*INTEGERS, *REALS],
    "compression": "zstd",
}
PARTS: dict[str, Part] = {
    "data": _NamesAsStrings(DATA, _DATA_SETTINGS),
    "slowdowns": ParquetPart(SLOWDOWNS),
    "index": _NamesAsStrings(INDEX, {"write_statistics": False}),
}
