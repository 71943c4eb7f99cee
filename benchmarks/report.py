"""How fast `sysmill report` is on tables of a million rows.

The whole command is timed, start-up included, after one run on the demo has compiled the kernels.
Each dataset has two versions that share no file of the index, which is the most that comparing
them can cost. The flow log is generated and built. The other tables are the demo's, enlarged
without a build: 100 index files of 10,000 rows, with their own inputs, groups and hashes, which all
stand for one data file of the demo's rows repeated. So the disk plays no part. The limit is a
process that reads both versions' indexes with Arrow.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Row, build_table, run_python, run_sysmill
from sysmill.store.manifest import manifest_path

FILES, FILE_ROWS = 100, 10_000
ROWS = FILES * FILE_ROWS
READ_ALL = (
    "import sys, pyarrow.parquet as pq\nfor path in sys.argv[1:]: pq.ParquetFile(path).read()"
)


def rows(work: Path) -> Iterator[Row]:
    run_sysmill("demo", work / "demo")
    demo, page = work / "demo" / "out", work / "report.html"
    run_sysmill("report", demo, "-o", page)
    manifest = json.loads((demo / manifest_path(1)).read_text())
    outputs = [_enlarged(demo, manifest, name, work / name) for name in manifest["tables"]]
    for out in (*outputs, _flow_log(work / "flows")):
        kind, indexes = _add_version(out)
        run = run_sysmill("report", out, "-o", page)
        bare = run_python("-c", READ_ALL, *indexes).seconds
        case = f"{kind}, a million rows: report"
        yield Row(case, "s", run.seconds, peak_mb=run.peak_mb, limit="Arrow", at_limit=bare)


def _add_version(out: Path) -> tuple[str, list[Path]]:
    """Write the index again as other bytes. Return the table's kind, and both versions' files."""
    manifest = json.loads((out / manifest_path(1)).read_text()) | {"version": 2}
    [table], indexes = manifest["tables"].values(), []
    for file in table["files"]:
        if file["part"] == "index":
            old = out / file["path"]
            pq.write_table(pq.read_table(old), new := old.with_suffix(".new"), compression="zstd")
            file.update(_entry(out, new, "index"), rows=file["rows"])
            indexes += [old, new]
    (out / manifest_path(2)).write_text(json.dumps(manifest))
    return table["kind"], indexes


def _flow_log(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(9, 2, ROWS).astype(np.int64) + 1
    ideal = sizes + 4000
    fct = (ideal * (1 + rng.exponential(2, ROWS))).astype(np.int64)
    folder.mkdir()
    columns = np.stack([sizes, fct, ideal], axis=1)
    np.savetxt(folder / "fct.csv", columns, "%d", ",", header="size,fct,ideal", comments="")
    build_table(folder, "flow-logs", [folder / "fct.csv"])
    return folder / "out"


def _enlarged(demo: Path, manifest: dict[str, Any], name: str, out: Path) -> Path:
    table, folder = manifest["tables"][name], out / "tables" / name / "all"
    folder.mkdir(parents=True)

    def repeated(part: str, to: str) -> dict[str, Any]:
        paths = [demo / file["path"] for file in table["files"] if file["part"] == part]
        path = folder / f"{to}{paths[0].suffix}"
        if path.suffix == ".parquet":
            pq.write_table(_cycled(map(pq.read_table, paths)), path)
        elif path.suffix == ".arrow":
            graphs = _cycled(pa.ipc.open_file(one).read_all() for one in paths)
            with pa.ipc.new_file(path, graphs.schema) as writer:
                writer.write_table(graphs)
        else:
            size = sum(index["record_bytes"].to_pylist())
            records = b"".join(one.read_bytes() for one in paths)
            path.write_bytes((records * (size // len(records) + 1))[:size])
        return _entry(out, path, part)

    index = pq.read_table(out / repeated("index", "index")["path"])
    parts = {"data", "workloads"} & {file["part"] for file in table["files"]}
    shared, files = [repeated(part, part) for part in sorted(parts)], []
    rng = np.random.default_rng(0)
    for number in range(FILES):
        split = {8: "val", 9: "test"}.get(number % 10, "train")
        names = [f"project{number}/unit{row // 4}" for row in range(FILE_ROWS)]
        own = dict.fromkeys(["input", "group", "module"], names) | {"split": [split] * FILE_ROWS}
        own["graph_hash"] = rng.integers(0, ROWS, FILE_ROWS, np.uint64)
        columns = {key: own.get(key, index[key]) for key in index.column_names}
        pq.write_table(pa.table(columns, index.schema), path := folder / f"{number}.parquet")
        files += [entry | {"split": split} for entry in (*shared, _entry(out, path, "index"))]
    table = table | {"files": files, "rows": ROWS, "inputs": ROWS // 4}
    (out / "manifests").mkdir()
    (out / manifest_path(1)).write_text(json.dumps(manifest | {"tables": {name: table}}))
    return out


def _cycled(tables: Iterator[pa.Table]) -> pa.Table:
    whole = pa.concat_tables(tables)
    return whole.take(np.arange(FILE_ROWS) % len(whole))


def _entry(out: Path, path: Path, part: str) -> dict[str, Any]:
    content = path.read_bytes()
    about = {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    return {"path": path.relative_to(out).as_posix(), "part": part, "rows": FILE_ROWS, **about}
