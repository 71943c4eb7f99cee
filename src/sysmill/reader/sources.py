"""Where a table's columns are: in its parts, in its loader's lookups, or in a user's labels."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sysmill.errors import UsageError, unknown
from sysmill.io.mapped import Rows, Spec
from sysmill.io.threads import on_each_cpu
from sysmill.kinds.columns import batch_specs, flattened, row_spec
from sysmill.kinds.loader import GRAPH_KEYS, Batch, GraphLoader, Loader, Lookup, ranges, starts_of
from sysmill.kinds.parquet_loader import ParquetLoader, record_value
from sysmill.kinds.parts import ADDED
from sysmill.kinds.row_finder import RowFinder

Source: TypeAlias = str | Lookup
"""A part's name, or a lookup."""

_MANY_ROWS, _LONG_RUN = 1 << 22, 4096


class Sources:
    """Finds columns by name, and adds to the loader's batches those that it lacks.

    `picked` is the load option `columns`. Rows are the loader's.
    """

    def __init__(
        self, loader: Loader, picked: Sequence[str] | None = None, labels: Sequence[Lookup] = ()
    ) -> None:
        self.loader, self.picked, self.labels = loader, picked, labels
        self.is_plain = picked is None and not labels and ADDED not in loader.stored.parts
        """Whether a batch is just the loader's."""

    def schemas(self) -> Iterator[tuple[Source, pa.Schema]]:
        """Yield each source with its columns. The first to have a name wins, and is the cheaper."""
        stored = self.loader.stored
        yield "index", stored.arrow_schema("index")
        yield from ((lookup, lookup.values.schema) for lookup in self.labels)
        yield from ((part, stored.arrow_schema(part)) for part in (ADDED, "data"))
        yield from ((lookup, lookup.values.schema) for lookup in self._further)

    def names(self) -> set[str]:
        """Return every column's name."""
        return {name for _, schema in self.schemas() for name in schema.names}

    def find(self, name: str, others: Sequence[str] = ()) -> tuple[Source, pa.DataType]:
        """Return a column's source and type. The error for none also suggests `others`."""
        for source, schema in self.schemas():
            if name in schema.names:
                return source, schema.field(name).type
        known = {*self.names(), *others}
        raise UsageError(f"table {self.loader.stored.name!r}: {unknown('column', name, known)}")

    def read(self, names: Sequence[str], rows: Rows | None) -> pa.Table:
        """Return these columns at some rows, or at all."""
        found = {name: self.find(name)[0] for name in names}
        columns = {n: look_up(s, n, rows) for n, s in found.items() if isinstance(s, Lookup)}
        for part in {source for source in found.values() if isinstance(source, str)}:
            own = [name for name, source in found.items() if source == part]
            table = self._read_part(part, own)
            table = table if rows is None else table.take(rows)
            columns |= {name: table[name] for name in own}
        return pa.Table.from_arrays([columns[name] for name in names], list(names))

    def wanted(self) -> list[str]:
        """Return the names that were picked, and the columns of each join of which none was."""
        picked = list(self.picked or ())
        joins = (lookup.values.column_names for lookup in self.labels)
        return picked + [name for names in joins if not {*names} & {*picked} for name in names]

    def varying(self, rows: Rows) -> Iterator[str]:
        """Yield the columns that the reader adds, and that may differ from the row before these."""
        given, index = self.loader.specs(), self.loader.stored.arrow_schema("index").names
        for name in (name for name in self.wanted() if name not in given and name not in index):
            self.find(name, [*given])
            lookups = [s for s in (*self.labels, *self._further) if name in s.values.column_names]
            if not lookups or _changes(lookups[0], name, rows):
                yield name

    def record(self, row: int) -> dict[str, Any]:
        record = self._narrowed(self.loader.record(row))
        for extra in self._extras:
            for key, value in self._narrowed(extra.record(row)).items():
                record.setdefault(key, value)
        return record

    def completed(self, batch: Batch, rows: Rows) -> Batch:
        """Return the loader's batch of `rows` with the columns that are wanted, and no others."""
        batch = self._narrowed(batch)
        for extra in self._extras:
            batch.update(extra.batch(rows))
        return batch

    def specs(self) -> dict[str, Spec]:
        specs = self._narrowed(self.loader.specs())
        for extra in self._extras:
            specs |= extra.specs()
        for name in (name for name in self.picked or () if name not in specs):
            cause = f"a batch cannot hold the column {name!r}, of type {self.find(name)[1]}"
            raise UsageError(f"table {self.loader.stored.name!r}: {cause}. Leave it out.")
        return specs

    def _narrowed(self, values: dict[str, Any]) -> dict[str, Any]:
        if self.picked is None:
            return values
        return {key: value for key, value in values.items() if key in self._keys}

    def _read_part(self, part: str, names: list[str]) -> pa.Table:
        stored = self.loader.stored
        if part == "index":
            return stored.index(*names)
        files = stored.part(part)
        tables = on_each_cpu(lambda file: files.table(file, names), range(len(files)))
        return pa.concat_tables(tables or [stored.arrow_schema(part).empty_table().select(names)])

    @functools.cached_property
    def _further(self) -> list[Lookup]:
        lookups = self.loader.further_columns()
        return [Lookup(values, functools.cache(lines)) for values, lines in lookups]

    @functools.cached_property
    def _keys(self) -> set[str]:
        graph = GRAPH_KEYS if issubclass(type(self.loader), GraphLoader) else ()
        counts = [axis.counts for axis in self.loader.axes().values() if axis.counts]
        offsets = [f"{name}_offsets" for name in self.wanted()]
        return {*self.wanted(), *offsets, *self.loader.structure, *graph, *counts}

    @functools.cached_property
    def _extras(self) -> list["ParquetLoader | _HeldColumn"]:
        """What reads the wanted columns that the loader does not give."""
        stored, given = self.loader.stored, [*self.loader.specs()] if self.picked else []
        extras: list[ParquetLoader | _HeldColumn] = []
        if self.picked is None and ADDED in stored.parts:
            extras.append(ParquetLoader(stored, ADDED))
        in_parquet: dict[str, list[str]] = {}
        for name in (name for name in self.wanted() if name not in given):
            source, _ = self.find(name, given)
            if isinstance(source, Lookup):
                extras.append(_HeldColumn(name, source.values[name], source.lines()))
            elif source != "index" and stored.part(source).is_parquet():
                in_parquet.setdefault(source, []).append(name)
            else:
                extras.append(_HeldColumn(name, self._read_part(source, [name])[0], None))
        for part, names in in_parquet.items():
            extras.append(loader := ParquetLoader(stored, part))
            loader.narrow(names)
        return extras


def look_up(lookup: Lookup, name: str, rows: Rows | None) -> pa.ChunkedArray:
    """Return a column of a lookup at some rows, or at all, with null where a row has no line."""
    lines = lookup.lines() if rows is None else lookup.lines()[rows]
    return lookup.values[name].take(pa.array(lines, mask=lines < 0))


def _changes(lookup: Lookup, name: str, rows: Rows) -> bool:
    """Tell whether a column differs between any of these rows and the one before it."""
    rows = rows[lookup.lines()[rows] != lookup.lines()[rows - 1]]
    return not look_up(lookup, name, rows).equals(look_up(lookup, name, rows - 1))


def _line_finder(lines: Rows, count: int) -> Callable[[Rows], Rows]:
    """Return what finds rows' lines, in so little memory that the processor's cache holds it.

    With a line for each of 45 million flows, a label of their inputs slows a batch by a sixth.
    """
    is_first = np.append(True, lines[1:] != lines[:-1])
    if len(lines) < max(_MANY_ROWS, _LONG_RUN * int(np.count_nonzero(is_first))):
        return lines.astype(np.min_scalar_type(-count - 1)).take
    runs, of_runs = RowFinder(np.flatnonzero(np.append(is_first, True))), lines[is_first]
    return lambda rows: of_runs[runs.locate(rows)[0]]


class _HeldColumn:
    """A column in memory, which gives what `ParquetLoader` would. The line -1 is null."""

    def __init__(self, name: str, values: pa.ChunkedArray, lines: Rows | None) -> None:
        self._name, self._spec = name, row_spec(values.type)
        self._lines_of = np.asarray if lines is None else _line_finder(lines, len(values))
        self._values = pa.concat_arrays([*values.chunks, pa.nulls(1, values.type)])
        self._starts: Rows | None = None
        if self._spec and self._spec.dtype in (str, bytes):
            encoded = self._values.dictionary_encode()
            texts = np.array([*encoded.dictionary.to_pylist(), None], object)
            self._items = texts[encoded.indices.fill_null(-1).to_numpy()]
        elif self._spec:
            numbers, lengths = flattened(self._values, self._spec)
            self._starts = None if lengths is None else starts_of(lengths)
            count = len(self._values) if self._starts is None else int(self._starts[-1])
            self._items = numbers.reshape(count, *(n for n in self._spec.shape if n is not None))

    def record(self, row: int) -> dict[str, Any]:
        line = int(self._lines_of(np.array([row]))[0])
        return {self._name: record_value(self._values[line])}

    def batch(self, rows: Rows) -> Batch:
        if not self._spec:
            return {}
        lines = self._lines_of(rows)
        if self._starts is None:
            items = self._items.take(lines, axis=0)
            return {self._name: items.tolist() if items.dtype.hasobject else items}
        lines = lines.astype(np.int64) % len(self._values)
        lengths = self._starts[lines + 1] - self._starts[lines]
        items = self._items[ranges(self._starts[lines], lengths)]
        return {self._name: items, f"{self._name}_offsets": starts_of(lengths)}

    def specs(self) -> dict[str, Spec]:
        return batch_specs({self._name: self._spec}) if self._spec else {}
