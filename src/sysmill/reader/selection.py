"""Some of a loader's rows, and their records and batches. `Table` adds what users call."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from sysmill.errors import UsageError
from sysmill.io.mapped import Pin, Rows, Spec
from sysmill.kinds.loader import Batch, GraphLoader, Loader, starts_of
from sysmill.reader.sources import Sources

Load = TypeVar("Load", bound=Callable[..., Any])


def _pinned(load: Load) -> Load:
    """Have a load release files if too many are open, and then hold a `Pin` while it lasts."""

    @functools.wraps(load)
    def pinned_load(table: "Selection", *arguments: Any, **options: Any) -> Any:
        for part in tuple(table.loader.stored.opened.values()):
            if part.is_overfull:
                part.trim()
        try:  # not `with`, since an interrupt in `__exit__` would keep its `self`
            _pin: Pin | None = Pin.newest
            return load(table, *arguments, **options)
        finally:
            _pin = None

    return cast(Load, pinned_load)


class Selection:
    """Rows are numbered from 0 here. The loader's numbers for them are the *stored rows*."""

    def __init__(self, sources: Sources, rows: Rows | int, label: str) -> None:
        """`rows` are the stored rows, or just their count if all are selected."""
        self.sources, self.loader, self.label = sources, sources.loader, label
        self.name = self.loader.stored.name
        self.selected = None if isinstance(rows, int) else rows
        """The stored rows, unless all are selected."""
        self._length = rows if isinstance(rows, int) else len(rows)
        self.memo: dict[Any, Any] = {}
        """What samplers have worked out about these rows, for the next epoch."""

    def __len__(self) -> int:
        return self._length

    def columns(self, *names: str) -> pa.Table:
        """Return these columns of the index, the data or the labels. With no name, the index."""
        names = names or self.loader.stored.arrow_schema("index").names
        return self.sources.read(names, self.selected)

    def stored_rows(self, rows: Rows) -> Rows:
        """Return the loader's numbers for these rows."""
        return rows if self.selected is None else self.selected[rows]

    def of_rows(self, values: Rows) -> Rows:
        """Given a value for each stored row, return that of each row."""
        return values if self.selected is None else values[self.selected]

    @_pinned
    def record(self, row: int) -> dict[str, Any]:
        """Return a row that is in range."""
        stored = row if self.selected is None else int(self.selected[row])
        return self._renumbered(self.sources.record(stored))

    @_pinned
    def load(self, rows: Rows, windows: Rows | None = None) -> Batch:
        """Return the batch of these rows, or of one window of each. They are in range."""
        stored = self.stored_rows(rows)
        if windows is None:
            return self._completed(self.loader.batch(stored), rows, stored)
        return self._completed(self.loader.windows(stored, windows), rows, stored)

    @_pinned
    def load_graphs(self, rows: Rows, cuts: list[slice]) -> list[Batch]:
        """Return a batch for each slice of `rows`, from a table of graphs."""
        loader: Any = self.loader
        stored = self.stored_rows(rows)
        batches = zip(loader.batches(stored, cuts), cuts, strict=True)
        return [self._completed(batch, rows[cut], stored[cut]) for batch, cut in batches]

    def specs(self) -> dict[str, Spec]:
        """Describe each key of a batch."""
        return {"row": Spec(np.int64), **self.sources.specs()}

    def not_the_loaders(self, batch: Batch) -> Batch:
        """Return what the reader has added to the loader's batch: `row`, labels and the like."""
        own = self.loader.specs()
        return {key: values for key, values in batch.items() if key not in own}

    def require_graphs(self, call: str, or_heterogeneous: bool = False) -> None:
        """Raise `UsageError` unless each row is a graph, or a batch can be given as `Graphs`."""
        if not (
            issubclass(type(self.loader), GraphLoader)
            or (or_heterogeneous and self.is_heterogeneous)
        ):
            raise UsageError(f"{call} needs a table of graphs, which {self.name!r} is not.")

    @property
    def is_heterogeneous(self) -> bool:
        """Whether the loader gives a batch as `Graphs`."""
        return type(self.loader).graphs is not Loader.graphs

    @functools.cached_property
    def first_window(self) -> Rows | None:
        """The number of each row's first window, and then their count. None without windows."""
        counts = self.loader.windows_per_row()
        if counts is None:
            return None
        counts = self.of_rows(counts)
        if self.loader.windows_span_rows:
            for name in self.sources.varying(self.stored_rows(np.flatnonzero(counts == 0))):
                raise self.varies_in_a_window(f"the column {name!r}")
        return starts_of(counts)

    def varies_in_a_window(self, what: str) -> UsageError:
        """Return the error for values of single rows, where a batch has one for several."""
        return UsageError(
            f"table {self.label}: {what} differs among rows that a batch holds as one, such as the "
            "flows of a run. Give them all one value, or load single rows."
        )

    def _completed(self, batch: Batch, rows: Rows, stored: Rows) -> Batch:
        if not self.sources.is_plain:
            batch = self.sources.completed(batch, stored)
        return {"row": rows, **self._renumbered(batch)}

    def _renumbered(self, values: Batch) -> Batch:
        for key in () if self.selected is None else self.loader.row_keys:
            if key in values:
                values[key] = self._row_of[np.minimum(values[key], len(self._row_of) - 1)]
        return values

    @functools.cached_property
    def _row_of(self) -> Rows:
        """For each stored row up to the last selected one, its row or -1, and then another -1."""
        stored, first = np.unique(self.stored_rows(np.arange(len(self))), return_index=True)
        rows = np.full(stored.max(initial=0) + 2, -1, np.int64)
        rows[stored] = first
        return rows
