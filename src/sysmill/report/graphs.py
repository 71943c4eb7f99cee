"""Views of functions' graphs."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sysmill.binaries.labels import UNKNOWN
from sysmill.reader.table import Table
from sysmill.report import charts
from sysmill.report.views import (
    Block,
    Chart,
    Finding,
    Grid,
    count_by,
    in_several_splits,
    percent,
    some,
)

EDGE_NAMES = ("fall-through", "jump", "taken branch", "indirect", "value", "order")
MOST_LABELLED = 80
NOTABLE = 0.05


def blocks(table: Table) -> Iterator[Block]:
    index = table.columns("group", "split", "arch", "opt", "graph_hash", "num_nodes", "unresolved")
    nodes = index["num_nodes"].to_numpy()
    plot = functools.partial(charts.histogram, sizes=nodes, of="nodes", counting="functions")
    note = f"The median has {np.median(nodes):,g} nodes, and the largest {nodes.max():,}."
    yield Chart("Sizes of graphs", plot, note)
    yield from _coverage(index)
    yield from _identical(index.filter(pc.field("split").isin(["train", "val", "test"])))

    if unnamed := table.dataset.splits(table.name).get("unnamed"):
        yield Finding(
            "unnamed",
            f"Functions without a symbol: {unnamed:,} ({percent(unnamed, len(table))}). They are "
            "in the split `unnamed`, which is not trained on. Build from unstripped binaries.",
        )
    if (unresolved := int(np.count_nonzero(index["unresolved"].to_numpy()))) > NOTABLE * len(table):
        yield Finding(
            "unresolved",
            f"{percent(unresolved, len(table))} of the graphs have an indirect jump with unknown "
            "targets, so blocks may be missing. `.where(unresolved=0)` leaves them out.",
        )
    if len(index["group"].unique()) == len(index):
        remedy = "Add builds for other architectures or levels."
        yield Finding(
            "no-pairs", f"No function occurs twice, so there is no pair to match. {remedy}"
        )


def _coverage(index: pa.Table) -> Iterator[Block]:
    cells = {(c["arch"], c["opt"]): c["rows"] for c in count_by(index, "arch", "opt").to_pylist()}
    archs, levels = (sorted({key[side] for key in cells}) for side in (0, 1))
    levels = levels[:12]  # a `pattern` may give each file a level of its own
    rows = [(arch, *(cells.get((arch, level), 0) for level in levels)) for arch in archs]
    yield Grid("Functions by architecture and level", ["arch", *levels], rows)
    if unknown := sum(rows for (_, level), rows in cells.items() if level == UNKNOWN):
        remedy = "Set `pattern` to read it from the files' names, or compile with -g."
        share = percent(unknown, len(index))
        yield Finding(
            "unlabelled", f"The optimisation level of {share} of the graphs is unknown. {remedy}"
        )
    if gaps := [f"{a} {o}" for a in archs for o in levels if (a, o) not in cells and o != UNKNOWN]:
        cause = "A model may take the level for a sign of the architecture."
        yield Finding("coverage", f"There is no function for {some(gaps)}. {cause}")


def _identical(index: pa.Table) -> Iterator[Block]:
    title = "Identical graphs on both sides of a split"
    shared = index.filter(pc.is_in(index["graph_hash"], in_several_splits(index, "graph_hash")))
    if not len(shared):
        yield Grid(title, [], [], "None.")
        return
    largest = shared.sort_by([("num_nodes", "descending"), ("graph_hash", "ascending")])
    rows = []
    for digest in largest["graph_hash"].unique()[:8]:
        copies = shared.filter(pc.equal(shared["graph_hash"], digest))
        names = count_by(copies, "split", "group").sort_by("split").to_pylist()
        first = {name["split"]: name["group"] for name in reversed(names)}
        sides = ", ".join(f"{group} ({split})" for split, group in sorted(first.items()))
        rows.append((sides, copies["num_nodes"][0].as_py(), len(copies)))
    yield Grid(title, ["functions", "nodes", "rows"], rows, "The largest.")
    is_trained = pc.field("split") == "train"
    held_out, trained = shared.filter(~is_trained), shared.filter(is_trained)["graph_hash"]
    if leaked := pc.sum(pc.is_in(held_out["graph_hash"], trained.combine_chunks())).as_py():
        yield Finding(
            "identical-graphs",
            f"Graphs of val and test that are also in train: {leaked:,} "
            f"({percent(leaked, len(index.filter(~is_trained)))}). A model can recall them. "
            "Filter on graph_hash when you evaluate, or raise min_nodes if they are small.",
        )


def tabulate(table: Table, record: dict[str, Any]) -> Grid:
    targets = defaultdict(list)
    for source, target in zip(record["src"].tolist(), record["dst"].tolist(), strict=True):
        targets[source].append(str(target))
    rows = [
        (
            str(node),
            f"{address:#x}",
            " ".join(targets[node]),
            " ".join(_tokens(table, record, node)),
        )
        for node, address in enumerate(record["node_address"].tolist())
    ]
    return Grid("Nodes", ["node", "address", "edges to", "tokens"], rows)


def draw(table: Table, record: dict[str, Any], figure: Any) -> None:
    """Draw the nodes in layers, where only the edges that close a loop point up, dashed."""
    edges = list(zip(record["src"].tolist(), record["dst"].tolist(), strict=True))
    places = layout(record["num_nodes"], edges)
    width, depth = np.ptp(places, axis=0) + 1
    is_labelled, axes = len(places) <= MOST_LABELLED, figure.add_subplot()
    across, down = (1.3, 0.62) if is_labelled else (0.3, 0.25)
    figure.set_size_inches(min(max(7, across * width + 2), 30), min(1.2 + down * depth, 50))
    box = {"boxstyle": "round", "fc": "#eef4f9", "ec": "0.4"}
    boxes = []
    for node, place in enumerate(places):
        tokens = [name for name in _tokens(table, record, node) if not name.startswith("constant")]
        text = f"{record['node_address'][node]:#x}\n{charts.label(' '.join(tokens[::-1]), 20)}"
        style = {"size": 7 if is_labelled else 4, "ha": "center", "va": "center", "bbox": box}
        boxes.append(axes.text(*place, text if is_labelled else node, **style).get_bbox_patch())
    for (source, target), sort in zip(edges, record["edge_type"].tolist(), strict=True):
        drop = places[source, 1] - places[target, 1]
        arrow = {"arrowstyle": "-|>", "color": charts.COLOURS[sort], "lw": 0.8}
        arrow |= {"patchA": boxes[source], "patchB": boxes[target]}
        # A long edge bends away from the middle, where the nodes that it passes are.
        side = 1 if (places[source, 0] + places[target, 0] <= 0) == (drop > 0) else -1
        bend = 0 if drop == 1 else side * (1.5 if drop > 0 else 2.5) / max(abs(drop), 4)
        arrow |= {"connectionstyle": f"arc3,rad={bend}", "ls": "-" if drop > 0 else "--"}
        if source == target:
            axes.annotate("↺", (1, 0.5), xycoords=boxes[source], color=arrow["color"], va="center")
        else:
            axes.annotate("", places[target], places[source], arrowprops=arrow, zorder=1)
    for sort in np.unique(record["edge_type"]):
        axes.plot([], [], color=charts.COLOURS[sort], label=EDGE_NAMES[sort])
    if edges:
        figure.legend(loc="outside lower center", ncols=len(EDGE_NAMES))
    axes.set(xlim=(-width / 2 - 0.7, width / 2 + 0.7), ylim=(0.5 - depth, 0.5))
    axes.set_axis_off()
    for text in axes.texts:
        text.set_in_layout(False)
    figure.suptitle(
        f"{charts.label(record['name'])} ({record['arch']}, {charts.label(record['opt'])})"
    )


def layout(n_nodes: int, edges: list[tuple[int, int]]) -> Any:
    """Return `[nodes, 2]` places, where a node is below all that reach it without a loop."""
    after = defaultdict(list)
    for source, target in edges:
        after[source].append(target)
    seen, finished, stack = set(), [], [(-1, iter(range(n_nodes)))]
    while stack:
        if (child := next((n for n in stack[-1][1] if n not in seen), None)) is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(child)
            stack.append((child, iter(after[child])))
    order = {node: at for at, node in enumerate(reversed(finished[:-1]))}
    places, parents, depth = np.zeros((n_nodes, 2)), defaultdict(list), Counter[int]()
    layers = defaultdict(list)
    for node in order:
        layers[depth[node]].append(node)
        for child in (child for child in after[node] if order[child] > order[node]):
            depth[child] = max(depth[child], depth[node] + 1)
            parents[child].append(node)
    for level in sorted(layers):
        layer = sorted(layers[level], key=lambda n: places[parents[n] or [n], 0].mean())
        places[layer, 0], places[layer, 1] = np.arange(len(layer)) - (len(layer) - 1) / 2, -level
    return places


def _tokens(table: Table, record: dict[str, Any], node: int) -> list[str]:
    counts = zip(table.loader.stored.schema["features"], record["feat"][node].tolist(), strict=True)
    return [name + f"*{n:g}" * (n > 1) for name, n in counts if n and name != "node"]
