"""What a report is made of, and where each kind's views are.

A kind's module may define `blocks(census)` for the report, and `tabulate(table, record)` and
`draw(table, record, figure)` for one record.
"""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

VIEWS = {
    "binary-graphs": "graphs",
    "flow-logs": "flows",
    "flow-paths": "paths",
    "mlgo-corpus": "trajectories",
    "mlgo-logs": "trajectories",
}
DECISIONS = {"inlining": "inlining_decision", "eviction": "index_to_evict", "priority": "priority"}
"""The feature that holds the answer of each of LLVM's advisors."""

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"]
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
    has_bars: bool = False
    """Whether to draw the second column as bars."""


class BySize(NamedTuple):
    """A plot of values for buckets of flow size."""

    title: str
    lines: Mapping[str, tuple[Sequence[int], Sequence[float]]]
    """Each line's edges, and its value in each bucket. NaN leaves a gap."""
    note: str = ""


Block: TypeAlias = Finding | Grid | BySize


def view(kind: str, name: str) -> Any:
    """Return one of a kind's three functions, or None if it lacks it."""
    if kind not in VIEWS:
        return None
    return getattr(importlib.import_module(f"{__package__}.{VIEWS[kind]}"), name, None)
