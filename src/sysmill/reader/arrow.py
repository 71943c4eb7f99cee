"""A table as a stream of Arrow record batches, read a shard at a time."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sysmill.errors import UsageError
from sysmill.io import arrays
from sysmill.io.mapped import Rows
from sysmill.kinds.loader import Lookup
from sysmill.kinds.parts import ADDED, is_sketch
from sysmill.reader.selection import Selection
from sysmill.reader.sources import Source, look_up

_RECORDS_AT_ONCE = 256


def stream(table: Selection, names: Sequence[str] | None = None) -> pa.RecordBatchReader:
    """Return these columns, by default those that were picked or else all that are stored."""
    columns = _Columns(table, names)
    return pa.RecordBatchReader.from_batches(columns.schema, columns.batches())


class _Columns:
    """Stored columns are read from their files. The others, such as TFRecords', from records."""

    def __init__(self, table: Selection, names: Sequence[str] | None) -> None:
        self._table, self._stored, sources = table, table.loader.stored, table.sources
        if names is None and sources.picked is not None:
            names = sources.wanted()
        if names is not None and not names:
            raise UsageError(
                f"table {self._stored.name!r}: no column was picked, and Arrow needs one to hold "
                "the rows. Name one in `columns`."
            )
        index, *parts = (self._stored.arrow_schema(part) for part in ("index", "data", ADDED))
        in_parts = [name for schema in parts for name in schema.names]
        self._loaded: dict[str, pa.DataType] = {}
        """The columns that only records have, or have as arrays where the index has a total."""
        if len(table) and (not parts[0] or {*(names or ())} - {*in_parts}):
            known = sources.names()
            for name, value in table.record(0).items():
                is_array = isinstance(value, np.ndarray) and name in index.names
                if (is_array or name not in known) and (names is None or name in names):
                    self._loaded[name] = _column([value]).type
        if names is None:
            described = [column.name for column in index if not is_sketch(column)]
            names = [*dict.fromkeys([*described, *in_parts, *self._loaded, *sources.wanted()])]
        found = {name: sources.find(name) for name in names if name not in self._loaded}
        self._sources: dict[str, Source] = {name: source for name, (source, _) in found.items()}
        types = self._loaded | {name: arrow_type for name, (_, arrow_type) in found.items()}
        self.schema = pa.schema([(name, types[name]) for name in names])

    def batches(self) -> Iterator[pa.RecordBatch]:
        selected = self._table.selected
        if selected is None or (np.diff(selected) >= 0).all():
            for table in self._by_file(None):
                yield from table.to_batches()
        else:  # each file is still read once, which takes all rows to be in memory
            order = selected.argsort(kind="stable")
            yield from pa.concat_tables(self._by_file(order)).take(order.argsort()).to_batches()

    def _by_file(self, order: Rows | None) -> Iterator[pa.Table]:
        """Yield all lines, in an `order` in which their stored rows rise."""
        stored, selected = self._stored, self._table.selected
        has_files = "index" in stored.parts
        first_row = stored.part("index").first_row if has_files else np.array([0, 1 << 62])
        if selected is None:
            bounds = first_row.clip(max=len(self._table))
        else:
            bounds = selected.searchsorted(first_row, sorter=order)
        for file, (first, end) in enumerate(itertools.pairwise(bounds)):
            read = functools.cache(functools.partial(self._read, file))
            step = _RECORDS_AT_ONCE if self._loaded else max(end - first, 1)
            for start in range(first, end, step):
                rows = np.arange(start, min(start + step, end))
                rows = rows if order is None else order[rows]
                columns, stored_rows = self._from_records(rows), self._table.stored_rows(rows)
                for name, source in self._sources.items():
                    if isinstance(source, Lookup):
                        columns[name] = look_up(source, name, stored_rows)
                    else:
                        columns[name] = _taken(read(source)[name], stored_rows - first_row[file])
                yield pa.table(columns).select(self.schema.names).cast(self.schema)

    def _read(self, file: int, part: str) -> pa.Table:
        names = [name for name, source in self._sources.items() if source == part]
        if part in self._stored.parts:
            return self._stored.part(part).table(file, names)
        return self._stored.index(*names)

    def _from_records(self, rows: Rows) -> dict[str, Any]:
        records = [*map(self._table.record, rows.tolist())] if self._loaded else []
        return {name: _column([record[name] for record in records]) for name in self._loaded}


def _taken(column: pa.ChunkedArray, rows: Rows) -> pa.ChunkedArray:
    is_whole = len(rows) == len(column) and (np.diff(rows) == 1).all()
    return column if is_whole else column.take(arrays.numbers(rows))


def _column(values: list[Any]) -> pa.Array:
    """Return values as a column. An array becomes a list along its first dimension."""
    if not isinstance(values[0], np.ndarray):
        return pa.array(values)
    items = pa.array(np.concatenate(values).reshape(-1))
    for size in reversed(values[0].shape[1:]):
        items = pa.FixedSizeListArray.from_arrays(items, size)
    return arrays.lists(np.cumsum([*map(len, values)]), items)
