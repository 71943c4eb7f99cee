"""Views of simulators' flow logs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sysmill.reader.table import Table
from sysmill.report import charts
from sysmill.report.views import Block, Chart, Finding, percent, sample, some

SAMPLE_ROWS = 40_000


def blocks(table: Table) -> Iterator[Block]:
    stored = table.loader.stored
    part, edges = stored.part("slowdowns"), stored.options["size_buckets"]
    lines = sample(part, ["input", "size_from", "count", "slowdown", "fct_ns"], SAMPLE_ROWS)
    for column, name in {"slowdown": "slowdown", "fct_ns": "completion time (ns)"}.items():
        known = lines.filter(pc.list_value_length(pc.field(column)) > 0)
        if not len(known):
            continue
        values = pc.list_flatten(known[column]).to_numpy().reshape(len(known), -1)
        buckets = (values[known["size_from"].to_numpy() == edge] for edge in (0, *edges))
        typical = np.array([np.median(b, 0) if len(b) else values[0] * np.nan for b in buckets])

        def plot(axes: Any, typical: Any = typical, name: str = name) -> None:
            places = charts.middle_and_tail(stored.options["percentiles"]).items()
            for (label, place), colour in zip(places, charts.COLOURS, strict=False):
                charts.by_size(axes, edges, typical[:, place], name, label=label, color=colour)

        basis = "a sample of the logs" if len(lines) < part.first_row[-1] else "the logs"
        yield Chart(f"{name.capitalize()} by size", plot, f"The median over {basis}.")

    lacking = (pc.list_value_length(pc.field("slowdown")) == 0) & (pc.field("count") > 0)
    if logs := sorted(lines.filter(lacking)["input"].unique().to_pylist()):
        remedy = "They give no ideal time. Set link_rate, and base_delay."
        yield Finding("no-slowdown", f"Logs without slowdowns: {some(logs)}. {remedy}")
    counts = table.dataset.manifest["tables"][table.name]["counts"]  # type: ignore[attr-defined]
    if unfinished := counts.get("unfinished_flows"):
        yield Finding(
            "unfinished",
            f"Flows that never finished: {unfinished:,} ({percent(unfinished, len(table))}). They "
            "are the slowest, so the percentiles understate the tail. Simulate for longer.",
        )
