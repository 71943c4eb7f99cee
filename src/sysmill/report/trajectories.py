"""Views of MLGO's trajectories."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sysmill.reader.table import Table
from sysmill.report import charts
from sysmill.report.views import DECISIONS, Block, Chart, Finding, Grid, percent, some

SCAN_BYTES, BATCH_BYTES = 2 << 30, 8 << 20
"""Of a larger table, a seeded sample of about `SCAN_BYTES` is decoded."""
MOST_CLASSES = 64
LOPSIDED = 0.95


@dataclass
class _Range:
    low: float = np.inf
    high: float = -np.inf
    non_finite: int = 0

    def add(self, values: NDArray[Any]) -> None:
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            self.non_finite += values.size - int(np.count_nonzero(finite))
            values = values[finite]
        if values.size:
            self.low = min(self.low, values.min().item())
            self.high = max(self.high, values.max().item())

    @property
    def remark(self) -> str:
        return "not finite" if self.non_finite else "constant" if self.low == self.high else ""


def blocks(table: Table) -> Iterator[Block]:
    yield from _modules(table)
    ranges = {key: _Range() for key in table.loader.specs() if key != "steps"}
    decision = next((key for key in DECISIONS.values() if key in ranges), None)
    batches, answers, echoes = _batches(table), [], [key for key in ranges if key != decision]
    for rows in batches:
        batch = table.take(rows)
        for key, seen in ranges.items():
            seen.add(batch[key])
        if decision:
            answers.append(batch[decision].ravel().copy())  # a view would keep the whole batch
            echoes = [key for key in echoes if np.array_equal(batch[key], batch[decision])]
    scanned = sum(map(len, batches))
    note = f"From a sample of {scanned:,} records." if scanned < len(table) else ""
    if decision:
        yield from _decisions(decision, np.concatenate(answers), note)
    if decision and echoes and not ranges[decision].remark:
        remedy = "Keep it out of a model's inputs, or the model will only copy it."
        yield Finding("label-leak", f"{some(echoes)} always equals {decision}. {remedy} {note}")

    lines = [
        (key, *((s.low, s.high) if s.low <= s.high else (None, None)), s.non_finite, s.remark)
        for key, s in sorted(
            ranges.items(), key=lambda item: (not item[1].non_finite, not item[1].remark)
        )
    ]
    yield Grid("Features", ["feature", "least", "most", "NaN or ∞", ""], lines, note)
    if broken := [f"{key} ({s.non_finite:,})" for key, s in ranges.items() if s.non_finite]:
        remedy = "One such value makes a loss NaN. Clip or mask them."
        yield Finding(
            "non-finite", f"Features with NaN or infinity: {some(broken)}. {remedy} {note}"
        )
    constant = [key for key, seen in ranges.items() if seen.remark == "constant"]
    if "reward" in constant:
        use = "The table can teach a policy to imitate, but not to improve."
        yield Finding("no-reward", f"The reward is always {ranges['reward'].low:g}. {use} {note}")
    if features := [key for key in constant if key not in ("reward", decision)]:
        yield Finding(
            "constant",
            f"Features that never vary: {some(features)}. They teach nothing, and dividing by "
            f"their deviation gives NaN. {note}",
        )


def _batches(table: Table) -> list[NDArray[np.int64]]:
    sizes = table.columns("record_bytes")[0].to_numpy()
    order = np.random.default_rng(0).permutation(len(sizes))
    rows = np.sort(order[: sizes[order].cumsum().searchsorted(SCAN_BYTES) + 1])
    return np.split(rows, np.flatnonzero(np.diff(sizes[rows].cumsum() // BATCH_BYTES)) + 1)


def _modules(table: Table) -> Iterator[Block]:
    modules = table.columns("module", "steps").group_by("module").aggregate([("steps", "sum")])
    steps = modules["steps_sum"].to_numpy()
    total = int(steps.sum())
    draw = functools.partial(charts.histogram, sizes=steps, of="steps", counting="modules")
    yield Chart(
        "Steps per module", draw, f"{total:,} steps, with a median of {np.median(steps):,g}."
    )
    largest = modules.sort_by([("steps_sum", "descending"), ("module", "ascending")]).slice(0, 8)
    rows = [
        (m["module"], m["steps_sum"], percent(m["steps_sum"], total)) for m in largest.to_pylist()
    ]
    yield Grid("Largest modules", ["module", "steps", "share"], rows)
    if len(steps) > 2 and 2 * steps.max() > total:
        yield Finding(
            "one-module",
            f"{rows[0][0]} holds {rows[0][2]} of all steps, and will dominate training.",
        )


def _decisions(name: str, answers: NDArray[Any], note: str) -> Iterator[Block]:
    values, counts = np.unique(answers, return_counts=True)
    commonest = (
        f"{name} is {values[counts.argmax()]:g} in {percent(counts.max(), len(answers))} of steps."
    )

    def draw(axes: Any) -> None:
        if len(values) > MOST_CLASSES:
            finite = np.isfinite(values)
            axes.hist(
                values[finite].astype(float), 40, weights=counts[finite], log=True, ec="white"
            )
            charts.logarithmic(axes.yaxis)
        else:
            axes.bar(range(len(values)), counts, 0.7)
            every = range(0, len(values), -(-len(values) // 16))
            axes.set_xticks(every, [f"{values[at]:g}" for at in every])
        axes.set(xlabel=name, ylabel="steps")

    yield Chart("Balance of decisions", draw, f"{commonest} {note}")
    if counts.max() > LOPSIDED * len(answers):
        yield Finding(
            "lopsided", f"{commonest} A policy that always says so will look accurate. {note}"
        )


def draw(table: Table, record: dict[str, Any], figure: Any) -> None:
    """Draw the decisions, above a line for each feature that varies, scaled to its own range."""
    lists = {key: record[key] for key in table.loader.specs() if key != "steps"}
    decision = next((key for key in DECISIONS.values() if key in lists), "reward")
    n_steps, lines = len(lists[decision]), {}
    for key, values in lists.items():
        with np.errstate(invalid="ignore"):
            line = np.ma.masked_invalid(values.reshape(n_steps, -1).mean(1, dtype=np.float64))
        if key != decision and line.count() and (spread := line.max() - line.min()):
            lines[key + " (mean)" * (values.ndim > 1)] = (line - line.min()) / spread
    lines = dict(itertools.islice(lines.items(), 100))
    height = 0.6 + 0.16 * len(lines)
    figure.set_size_inches(10, 2 + height)
    top, below = figure.subplots(2, sharex=True, height_ratios=[1, height])
    top.plot(lists[decision].reshape(n_steps, -1)[:, 0], ".")
    top.set_title(charts.label(decision), loc="left", size=9)
    if lines:
        image = below.imshow(
            np.ma.stack([*lines.values()]), aspect="auto", cmap="Blues", interpolation="nearest"
        )
        figure.colorbar(image, ticks=[0, 1], aspect=40).set_ticklabels(["least", "most"])
    below.set_yticks(range(len(lines)), map(charts.label, lines), size=8)
    below.set_xlabel("step")
    below.xaxis.get_major_locator().set_params(integer=True)
    figure.suptitle(f"{charts.label(record['module'])}: {charts.label(record['context'])}")
