"""Views of m3's paths."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sysmill.flows.options import PathOptions
from sysmill.reader.table import Table
from sysmill.report import charts
from sysmill.report.views import Block, Chart, Finding, Grid, count_by, percent, sample, some

SAMPLE_ROWS = 20_000
SPARSE = 0.5


def blocks(table: Table) -> Iterator[Block]:
    options, stored = _options(table), table.loader.stored
    runs = sample(stored.part("data"), ["target", "target_counts"], SAMPLE_ROWS)
    workloads = sample(stored.part("workloads"), ["maps", "counts"], SAMPLE_ROWS // 4)
    target, target_counts = map(_matrix, runs.columns)
    fluid, fluid_counts = (_matrix(pc.list_element(column, 0)) for column in workloads.columns)
    sides = {
        "ns-3": (options.target_edges, _typical(target, target_counts)),
        "flowSim": (options.input_edges, _typical(fluid, fluid_counts)),
    }
    basis = f"{'a sample of ' * (len(runs) < len(table))}{len(runs):,} runs"
    for name, place in charts.middle_and_tail(options.percentiles).items():

        def plot(axes: Any, name: str = name, place: int = place) -> None:
            for (side, (edges, values)), colour in zip(sides.items(), charts.COLOURS, strict=False):
                charts.by_size(
                    axes, edges, values[:, place], f"{name} slowdown", label=side, color=colour
                )

        note = f"Foreground flows: the median over {basis}. The gap is what a model has to learn."
        yield Chart(f"Slowdown by size, {name}", plot, note)

    empty = zip(
        charts.bucket_names(options.target_edges), (target_counts == 0).mean(0), strict=True
    )
    if sparse := [f"{name} (in {percent(share, 1)})" for name, share in empty if share > SPARSE]:
        yield Finding(
            "empty-buckets",
            f"Target buckets that are empty in most runs: {some(sparse)}. A model learns little "
            "about those sizes. Simulate more flows, or change target_buckets.",
        )
    yield from _flows(table)


def _flows(table: Table) -> Iterator[Block]:
    index = table.columns("input", "sample", "n_hosts", "n_flows", "n_unfinished", "n_foreground")
    hosts = count_by(index, "n_hosts").sort_by("n_hosts").to_pylist()
    yield Grid("Path lengths", ["hosts", "runs"], [list(line.values()) for line in hosts])
    flows, unfinished = index["n_flows"].to_numpy(), index["n_unfinished"].to_numpy()
    worst = np.argsort(-unfinished / flows, kind="stable")[: min(8, np.count_nonzero(unfinished))]
    rows = [
        (
            run["input"],
            run["sample"],
            run["n_unfinished"],
            percent(run["n_unfinished"], run["n_flows"]),
        )
        for run in index.take(worst).to_pylist()
    ]
    note = "The runs with the largest shares." if rows else "Every flow finished."
    yield Grid("Unfinished flows", ["workload", "sample", "flows", "share"], rows, note)
    if rows:
        yield Finding(
            "unfinished",
            f"Runs with flows that never finished: {np.count_nonzero(unfinished):,} of "
            f"{len(index):,}, at worst {rows[0][3]} of a run. These are the slowest flows, so the "
            "targets understate the tail. Simulate for longer, or lower max_unfinished.",
        )
    if idle := np.count_nonzero(index["n_foreground"].to_numpy() == 0):
        cause = "No flow crossed the whole path, so their targets have no weight."
        yield Finding("no-foreground", f"Runs without a foreground flow: {idle:,}. {cause}")


def tabulate(table: Table, record: dict[str, Any]) -> Grid:
    places = charts.middle_and_tail(_options(table).percentiles)
    rows = [
        (name, bucket, *(float(line[place]) for place in places.values()))
        for name, (buckets, values) in _maps(table, record).items()
        for bucket, line in zip(buckets, values, strict=True)
        if "link" not in name and not np.isnan(line[0])
    ]
    return Grid("Slowdowns", ["map", "size", *places], rows)


def draw(table: Table, record: dict[str, Any], figure: Any) -> None:
    """Draw each map, on one scale of colour. An empty bucket is grey."""
    from matplotlib.colors import LogNorm

    maps, percentiles = _maps(table, record), _options(table).percentiles
    maps = dict(list(maps.items())[:24])
    scale = LogNorm(1, max(np.nanmax(values, initial=2) for _, values in maps.values()))
    n_rows = -(-len(maps) // 3)
    figure.set_size_inches(12, 0.4 + 2.5 * n_rows)
    ticks = np.unique(np.linspace(0, len(percentiles) - 1, 4).astype(int))
    for number, (name, (buckets, values)) in enumerate(maps.items(), 1):
        axes = figure.add_subplot(n_rows, 3, number, title=name, xlabel="percentile", fc="0.9")
        image = axes.imshow(
            values, norm=scale, aspect="auto", origin="lower", interpolation="nearest"
        )
        axes.set_xticks(ticks, [f"{percentiles[tick]:g}" for tick in ticks])
        axes.set_yticks(range(len(buckets)), buckets, size=8)
    charts.logarithmic(figure.colorbar(image, ax=figure.axes, label="slowdown").ax.yaxis)
    figure.suptitle(f"{charts.label(record['workload'])}: {charts.label(record['sample'])}")


def _maps(table: Table, record: dict[str, Any]) -> dict[str, tuple[list[str], NDArray[Any]]]:
    """Return each map's buckets and its `[buckets, percentiles]`, with NaN where one is empty."""
    options = _options(table)
    sources = {"ns-3": (options.target_edges, record["target"], record["target_weights"])}
    for link, weights in enumerate(record["feature_weights"]):
        name = f"flowSim, background on link {link}" if link else "flowSim"
        sources[name] = options.input_edges, record["features"][link, : len(weights)], weights
    return {
        name: (
            charts.bucket_names(edges),
            np.where(weights, values, np.nan).reshape(len(edges) + 1, -1),
        )
        for name, (edges, values, weights) in sources.items()
    }


def _options(table: Table) -> PathOptions:
    return PathOptions.model_construct(**table.loader.stored.options)


def _matrix(column: Any) -> NDArray[Any]:
    return pc.list_flatten(column).to_numpy().reshape(len(column), -1)


def _typical(maps: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """Return the median `[buckets, percentiles]` of the maps in which a bucket has flows."""
    maps = maps.reshape(*counts.shape, -1)
    typical = np.full(maps.shape[1:], np.nan)
    for bucket in np.flatnonzero(counts.any(0)):
        typical[bucket] = np.median(maps[counts[:, bucket] > 0, bucket], axis=0)
    return typical
