"""What can be said of any table: its splits, its rejects, and how it differs from before."""

import functools
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sysmill.reader.built import BuiltDataset
from sysmill.report.views import Block, Finding, Grid, count_by, in_several_splits, percent, some
from sysmill.store.splits import SPLITS, split_order

FEW_GROUPS = 5
LOSS = 0.1


class Census:
    """One version of a table, with the rows of each input, group and split."""

    def __init__(self, dataset: BuiltDataset, name: str) -> None:
        self.manifest, self.entry = dataset.manifest, dataset.manifest["tables"][name]
        self.rows = dataset.splits(name)
        self._index = dataset.stored(name).part("index")

    @functools.cached_property
    def lines(self) -> pa.Table:
        # File by file, since a table of flows may have more rows than memory holds.
        keys, files = ["input", "group", "split"], range(len(self._index))
        return pa.concat_tables(count_by(self._index.parquet(f).read(keys), *keys) for f in files)

    @functools.cached_property
    def inputs(self) -> dict[str, int]:
        sums = self.lines.group_by("input", use_threads=False).aggregate([("rows", "sum")])
        return dict(zip(sums["input"].to_pylist(), sums["rows_sum"].to_pylist(), strict=True))


def blocks(now: Census, before: Census | None) -> Iterator[Block]:
    yield from _splits(now)
    yield from _rejects(now)
    if counts := [(name.replace("_", " "), n) for name, n in now.entry["counts"].items() if n]:
        yield Grid("Counted while building", ["what", "count"], counts)
    if before:
        yield from _changes(now, before)


def _splits(now: Census) -> Iterator[Block]:
    shares, total, rows = now.manifest["splits"], now.entry["rows"], []
    is_dealt = not now.entry["options"].get("split")
    for split in sorted({*SPLITS, *now.rows}, key=split_order):
        count, lines = now.rows.get(split, 0), now.lines.filter(pc.field("split") == split)
        groups, inputs = (len(lines[name].unique()) for name in ("group", "input"))
        rows.append((split, count, percent(count, total), groups, inputs))
        if is_dealt and shares.get(split) and not count:
            remedy = "Add inputs of more groups, or raise its share under [splits]."
            yield Finding("empty-split", f"{split} has no row. {remedy}")
        elif is_dealt and shares.get(split) and groups < FEW_GROUPS:
            held = "one group" if groups == 1 else f"{groups} groups"
            remedy = "Add inputs, or use folds."
            yield Finding("few-groups", f"{split} has only {held}, too few to rely on. {remedy}")
    yield Grid("Splits", ["split", "rows", "share", "groups", "inputs"], rows)
    if len(shared := in_several_splits(now.lines, "group")):
        yield Finding(
            "shared-groups",
            f"Groups with rows in more than one split: {len(shared):,} ({some(shared.sort())}). "
            "A model is tested on what it was trained on. Remove split_by, or filter them out.",
        )


def _rejects(now: Census) -> Iterator[Block]:
    if not (rejects := now.entry["rejects"]):
        return
    causes = Counter(reject["code"] for reject in rejects).most_common()
    first = {reject["code"]: reject for reject in reversed(rejects)}
    rows = [(code, n, first[code]["input"], first[code]["message"]) for code, n in causes]
    yield Grid("Rejects by cause", ["cause", "inputs", "for example", "message"], rows)
    if faults := [(code, n) for code, n in causes if code != "filtered"]:
        yield Finding(
            "rejects",
            f"Inputs rejected: {sum(n for _, n in faults):,} of {now.entry['inputs']:,} "
            f"({some([f'{n:,} {code}' for code, n in faults])}). `sysmill rejects` lists them.",
        )


def _changes(now: Census, before: Census) -> Iterator[Block]:
    version = before.manifest["version"]
    title, rows = f"Changes since version {version}", []
    if now.entry == before.entry:
        yield Grid(title, [], [], "None.")
        return
    old, new = _facts(before), _facts(now)
    for name in old | new:
        if old.get(name) != new.get(name):
            rows.append((name, f"{old.get(name, 'none')} → {new.get(name, 'none')}"))
    both = now.inputs.keys() & before.inputs.keys()
    rejected = [{reject["input"] for reject in one.entry["rejects"]} for one in (now, before)]
    lists = {
        "new inputs with rows": now.inputs.keys() - both,
        "inputs whose rows are gone": before.inputs.keys() - both,
        "inputs with more or fewer rows": {n for n in both if now.inputs[n] != before.inputs[n]},
        "newly rejected": rejected[0] - rejected[1],
    }
    rows += [
        (what, f"{len(names):,}: {some(sorted(names))}") for what, names in lists.items() if names
    ]
    yield Grid(title, ["what", "change"], rows, "" if rows else "Only the content of files.")

    if (lost := before.entry["rows"] - now.entry["rows"]) > LOSS * before.entry["rows"]:
        share = percent(lost, before.entry["rows"])
        yield Finding("shrunk", f"It has {share} fewer rows than in version {version}.")
    trained, held_out = (
        pc.field("split") == "train",
        pc.field("split").isin(["val", "test"]),
    )
    moved = _groups(now, held_out) & _groups(before, trained) - _groups(before, held_out)
    if moved:
        yield Finding(
            "moved-groups",
            f"Groups that were in train in version {version} and are now held out: {len(moved):,} "
            f"({some(sorted(moved))}). Do not score a model of that version on this one.",
        )


def _groups(census: Census, where: Any) -> set[str]:
    return set(census.lines.filter(where)["group"].unique().to_pylist())


def _facts(census: Census) -> dict[str, str]:
    entry = census.entry
    figures = {"inputs": entry["inputs"], "rejects": len(entry["rejects"])}
    figures |= {f"rows in {s}": census.rows[s] for s in sorted(census.rows, key=split_order)}
    settings = {"kind": entry["kind"], "[splits]": census.manifest["splits"], **entry["options"]}
    return (
        {name: f"{figure:,}" for name, figure in figures.items()}
        | {name: json.dumps(value, ensure_ascii=False) for name, value in settings.items()}
        | census.manifest["libraries"]
    )
