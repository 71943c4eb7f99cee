"""Parquet whose row groups are encoded side by side, which pyarrow's own writer cannot do.

Each row group becomes a Parquet file in memory. Their pages are joined, and their footers merged.
"""

import io
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, BinaryIO

import pyarrow as pa

from sysmill.core.inputs import Bytes
from sysmill.core.parts import ParquetPart, PartWriter
from sysmill.flows.logs import threads, thrift

GROUP_ROWS = 400_000

_MAGIC = b"PAR1"
# Fields of FileMetaData, RowGroup, ColumnChunk and ColumnMetaData in parquet.thrift.
_NUM_ROWS, _ROW_GROUPS = (3, thrift.I64), (4, thrift.LIST)
_COLUMNS, _FILE_OFFSET = (1, thrift.LIST), (5, thrift.I64)
_META_DATA = (3, thrift.STRUCT)
_PAGE_OFFSETS = (9, thrift.I64), (11, thrift.I64)


class ThreadedParquet:
    """A part whose payloads are record batches. Dictionary columns are read as plain strings."""

    extension = "parquet"

    def __init__(self, schema: pa.Schema, settings: Mapping[str, Any]) -> None:
        """`settings` must ask for no page index or Bloom filter, whose offsets are not moved."""
        self._schema, self._settings = schema, {**settings, "store_schema": False}

    def writer(self, sink: BinaryIO) -> PartWriter:
        return _Writer(sink, self._schema, self._settings)

    def count_rows(self, content: Bytes) -> int:
        plain = {c.name: getattr(c.type, "value_type", c.type) for c in self._schema}
        return ParquetPart(pa.schema(plain)).count_rows(content)


class _Writer:
    def __init__(self, sink: BinaryIO, schema: pa.Schema, settings: Mapping[str, Any]) -> None:
        self._sink, self._schema, self._settings = sink, schema, settings
        self._batches: list[pa.RecordBatch] = []
        self._rows = self._batched_rows = 0
        self._encoding: deque[Future[pa.Buffer]] = deque()
        self._footer: thrift.Struct = {}
        self._groups: list[thrift.Struct] = []

    def write(self, payload: pa.RecordBatch) -> None:
        if self._batched_rows >= GROUP_ROWS:
            self._encoding.append(threads.pool().submit(self._encode, self._batches))
            self._batches, self._batched_rows = [], 0
        if len(self._encoding) > threads.AHEAD:
            self._append(self._encoding.popleft().result())
        self._batches.append(payload)
        self._batched_rows += len(payload)
        self._rows += len(payload)

    def held_bytes(self) -> int:
        return 2 * len(self._schema) * (self._batched_rows + GROUP_ROWS * len(self._encoding))

    def close(self) -> int:
        last = self._encode(self._batches)
        if not self._encoding:
            self._sink.write(last)
            return self._rows
        for earlier in self._encoding:
            self._append(earlier.result())
        self._append(last)
        whole = {_NUM_ROWS: self._rows, _ROW_GROUPS: (thrift.STRUCT, self._groups)}
        footer = thrift.encode(self._footer | whole)
        self._sink.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)
        return self._rows

    def _encode(self, batches: list[pa.RecordBatch]) -> pa.Buffer:
        import pyarrow.parquet as pq

        # A dictionary that changes within a row group would make Arrow spell out each string.
        table = pa.Table.from_batches(batches, self._schema).unify_dictionaries()
        file = pa.BufferOutputStream()
        pq.write_table(table, file, **self._settings)
        return file.getvalue()

    def _append(self, file: pa.Buffer) -> None:
        pages_end = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
        pages_start = len(_MAGIC) if self._groups else 0
        shift = self._sink.tell() - pages_start
        self._sink.write(file[pages_start:pages_end])
        self._footer = thrift.read(io.BytesIO(file[pages_end:]))
        for group in self._footer[_ROW_GROUPS][1]:
            group[_FILE_OFFSET] += shift
            for column in group[_COLUMNS][1]:
                for field in column[_META_DATA].keys() & _PAGE_OFFSETS:
                    column[_META_DATA][field] += shift
            self._groups.append(group)
