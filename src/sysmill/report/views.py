"""What a report is made of, and where each kind's views are.

A kind's module may define `blocks(table)` for the report, and `tabulate(table, record)` and
`draw(table, record, figure)` for one record.
"""

import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from sysmill.core.mapped import PartFiles

VIEWS = {
    "binary-graphs": "graphs",
    "flow-logs": "flows",
    "flow-paths": "paths",
    "mlgo-corpus": "trajectories",
    "mlgo-logs": "trajectories",
}
DECISIONS = {"inlining": "inlining_decision", "eviction": "index_to_evict", "priority": "priority"}
"""The feature that holds the answer of each of LLVM's advisors."""

MOST_ROWS = 50


class Finding(NamedTuple):
    """Something that looks wrong, why it matters, and what to do."""

    code: str
    message: str


class Grid(NamedTuple):
    """A table on the page. Only its first `MOST_ROWS` rows are shown."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


class Chart(NamedTuple):
    title: str
    draw: Callable[[Any], None]
    """Draws on the Matplotlib axes that it is given."""
    note: str = ""


Block: TypeAlias = Finding | Grid | Chart


def view(kind: str, name: str) -> Any:
    """Return one of a kind's three functions, or None if it lacks it."""
    if kind not in VIEWS:
        return None
    return getattr(importlib.import_module(f"{__package__}.{VIEWS[kind]}"), name, None)


def count_by(table: pa.Table, *keys: str) -> pa.Table:
    """Return each combination of `keys` that occurs, with how often as `rows`."""
    counted = table.group_by(keys, use_threads=False).aggregate([([], "count_all")])
    return counted.rename_columns({"count_all": "rows"})


def in_several_splits(table: pa.Table, key: str) -> pa.Array:
    """Return the values of a column that more than one split has."""
    splits = count_by(count_by(table, key, "split"), key)
    return splits[key].filter(splits["rows"].to_numpy() > 1).combine_chunks()


def sample(part: PartFiles, columns: list[str], most: int) -> pa.Table:
    """Return a Parquet part whole, or about `most` rows from the starts of files all over it."""
    is_small = part.first_row[-1] <= most
    files = range(0, len(part), 1 if is_small else -(-len(part) // 64))

    def batches() -> Iterator[pa.RecordBatch]:
        for file in files:
            each = part.parquet(file).iter_batches(most // len(files) + 1, columns=columns)
            yield from each if is_small else [next(each)]

    return pa.Table.from_batches(batches())


def some(names: Sequence[object], most: int = 5) -> str:
    """Name the first few.

    >>> some(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(str(name) for name in names[:most]) + rest


def cell(value: object) -> str:
    """Word a value for a table."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def percent(part: float, whole: float) -> str:
    """Word a share, without rounding it to none or all."""
    share = 100 * part / (whole or 1)
    return "<0.1%" if 0 < share < 0.1 else ">99.9%" if 99.9 < share < 100 else f"{share:.3g}%"
