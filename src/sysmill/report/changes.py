"""How a table differs from an earlier version."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sysmill.kinds.views.blocks import Block, Finding, Grid
from sysmill.kinds.views.stats import FileNames, TableStats, among, joined, without
from sysmill.kinds.views.words import percent
from sysmill.store.splits import split_order
from sysmill.words import some

LOSS = 0.1


def blocks(now: TableStats, before: TableStats) -> Iterator[Block]:
    version = before.manifest["version"]
    title = f"Changes since version {version}"
    if now.entry == before.entry:
        yield Grid(title, [], [], "None.")
        return
    old, new = _facts(before), _facts(now)
    rows = [
        (name, f"{old.get(name, 'none')} → {new.get(name, 'none')}")
        for name in old | new
        if old.get(name) != new.get(name)
    ]
    rejected = [{reject["input"] for reject in one.entry["rejects"]} for one in (now, before)]
    lists = _inputs(now, before) | {"newly rejected": sorted(rejected[0] - rejected[1])}
    rows += [
        (what, f"{len(names):,}: {some(names)}") for what, names in lists.items() if len(names)
    ]
    paths = [[file["path"] for file in one.entry["files"]] for one in (now, before)]
    if paths[0] == paths[1]:
        note = "The rows are the same."
    else:
        note = "" if rows else "The same inputs gave as many rows, but other files."
    yield Grid(title, ["what", "change"], rows, note)

    if (lost := before.entry["rows"] - now.entry["rows"]) > LOSS * before.entry["rows"]:
        yield Finding(
            "shrunk",
            f"It has {percent(lost, before.entry['rows'])} fewer rows than in version {version}. "
            "Check that the changes which the page lists are meant.",
        )
    held_out = joined(f.groups for f in _only_in(now, before) if f.split in ("val", "test"))
    newly = without(held_out.unique(), joined(map(before.groups, ("val", "test"))))
    trained = joined(f.groups for f in before.files.values() if f.split == "train")
    if len(moved := among(newly, trained).sort()):
        yield Finding(
            "moved-groups",
            f"Groups that were in train in version {version} and are now held out: {len(moved):,} "
            f"({some(moved)}). Do not score a model of that version on this one.",
        )


def _only_in(one: TableStats, other: TableStats) -> list[FileNames]:
    return [file for digest, file in one.files.items() if digest not in other.files]


def _inputs(now: TableStats, before: TableStats) -> dict[str, pa.Array]:
    """Compare each input's rows. Only the files that the versions do not share can differ."""
    sides = _only_in(now, before), _only_in(before, now)
    if not (files := [*sides[0], *sides[1]]):
        return {}
    coded = joined(file.inputs for file in files).dictionary_encode().combine_chunks()
    names, codes = coded.dictionary, coded.indices.to_numpy()
    rows = np.concatenate([file.rows for file in files])
    is_new = np.arange(len(rows)) < sum(len(file.rows) for file in sides[0])
    new, old = (np.bincount(codes, rows * side, len(names)) for side in (is_new, ~is_new))
    names, new, old = names.filter(differs := new != old), new[differs], old[differs]
    shared = joined(file.inputs for digest, file in now.files.items() if digest in before.files)
    stays = pc.is_in(names, among(names, shared)).to_numpy(zero_copy_only=False)
    came, went = (old == 0) & ~stays, (new == 0) & ~stays
    return {
        "new inputs with rows": names.filter(came).sort(),
        "inputs whose rows are gone": names.filter(went).sort(),
        "inputs with more or fewer rows": names.filter(~came & ~went).sort(),
    }


def _facts(stats: TableStats) -> dict[str, str]:
    entry = stats.entry
    figures = {"inputs": entry["inputs"], "rejects": len(entry["rejects"])}
    figures |= {f"rows in {s}": stats.rows[s] for s in sorted(stats.rows, key=split_order)}
    settings = {"kind": entry["kind"], "[splits]": stats.manifest["splits"], **entry["options"]}
    return (
        {name: f"{figure:,}" for name, figure in figures.items()}
        | {name: json.dumps(value, ensure_ascii=False) for name, value in settings.items()}
        | stats.manifest["libraries"]
    )
