"""The reader on large tables: the first batch, memory over an epoch, and too little memory.

A large table is a small one's rows, written over and over under other names.

- An epoch: a new process imports sysmill, opens the table and takes a shuffled batch, with warm
  caches. It goes on to the end of the epoch. Peaks are of anonymous memory, without maps.
- Larger than memory: a table of 1 GB whose pages are all dropped before each batch, as if it were
  far larger. Dropping is not timed. The system counts the bytes that the process reads.
  Beside it stands the same reader with the system's read-ahead left to itself.
"""

import ctypes
import gc
import hashlib
import itertools
import json
import mmap
import os
import resource
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import sysmill
from benchmarks.harness import Row, run_python
from benchmarks.limits import files_in
from benchmarks.reading import bytes_of
from sysmill.io.contents import checksum
from sysmill.io.paging import Pager
from sysmill.io.storage import open_storage
from sysmill.store.manifest import encode_manifest, manifest_path

MILLION = 1_000_000
TABLE_BYTES, SHARD_BYTES = 1 << 30, 32 << 20
SECONDS = 0.5

ONE_EPOCH = """
import json, sys, time
start = time.perf_counter()
import sysmill
table = sysmill.open(sys.argv[1], cache=sys.argv[2]).table("table", **json.loads(sys.argv[3]))
batches = table.batches(256)
batches[0]
first, peaks = time.perf_counter(), []
import psutil
for number, batch in enumerate(batches):
    if number % 50 == 0:
        memory = psutil.Process().memory_info()
        peaks.append((memory.rss - memory.shared) / 1e6)
print(json.dumps([first - start, len(batches.source) / (time.perf_counter() - first), peaks]))
"""


def rows(out: Path, kind: str, folder: Path) -> Iterator[Row]:
    """Measure a large copy of the dataset `out`, which is made in `folder` and deleted."""
    large = enlarged(out, folder)
    options = {"window": 16} if kind == "mlgo-logs" else {}
    yield from one_epoch(out if kind == "flow-logs" else large, kind, **options)
    if kind == "binary-graphs":
        start = time.perf_counter()
        sysmill.open(large).table("table").triplets(32, pool=50, mode="cross")[0]
        yield Row("the same graphs: open, first triplets", "s", time.perf_counter() - start)
    yield from larger_than_memory(large, kind, 32 if kind == "mlgo-logs" else 256)
    if options:
        yield from larger_than_memory(large, "MLGO windows", 256, **options)
    gc.collect()  # which unmaps the files, so that deleting them frees their room
    shutil.rmtree(folder)


def one_epoch(out: Path, kind: str, **options) -> Iterator[Row]:
    cache = out.with_name("cache")
    batches = sysmill.open(out, cache=cache).table("table", **options).batches(1024)
    batches[0]
    run = run_python("-c", ONE_EPOCH, out, cache, json.dumps(options))
    first, speed, peaks = json.loads(run.stdout)
    case = f"{kind}, {len(batches.source):,} {'windows' if options else 'rows'}"
    yield Row(f"{case}: import, open, first batch", "s", first, peak_mb=peaks[0])
    yield Row(f"{case}: one epoch", "rows/s", speed, peak_mb=max(peaks))


def enlarged(out: Path, folder: Path, shard_bytes: int = SHARD_BYTES) -> Path:
    """Return a dataset in `folder` with `out`'s rows so often that a reader maps `TABLE_BYTES`."""
    folder.mkdir(parents=True)
    dataset = sysmill.open(out, cache=folder / "measured")
    dataset.table("table").batches(MILLION, shuffle=False)[0]
    decoded = sum(path.stat().st_size for path in files_in(folder / "measured/columns"))
    stored, entry = dataset.stored("table"), dataset.manifest["tables"]["table"]
    size = int(decoded or stored.part("data").sizes.sum())
    repeats = -(-shard_bytes // size)
    storage, files = open_storage(folder / "out"), []
    for part in ("data", "index", "workloads"):
        shards = stored.part(part).shards
        contents = [Path(shard.location).read_bytes() for shard in shards]
        for number in range(-(-TABLE_BYTES // (size * repeats)) if shards else 0):
            suffix, copies = Path(shards[0].location).suffix, range(repeats)
            if suffix != ".tfrecord" or not number:
                content = _joined(contents, suffix, [f"-{number}-{copy}" for copy in copies])
                sums = {"sha256": hashlib.sha256(content).hexdigest(), "crc32c": checksum(content)}
            storage.put(path := f"tables/table/{part}/{number}{suffix}", content)
            file = {"path": path, "part": part, "split": "train", "bytes": len(content)}
            files.append(file | {"rows": repeats * sum(s.rows for s in shards)} | sums)
    rows = sum(file["rows"] for file in files if file["part"] == "data")
    tables = {"table": entry | {"files": files, "rows": rows}}
    storage.put(manifest_path(1), encode_manifest(dataset.manifest | {"tables": tables}))
    return folder / "out"


def _joined(contents: list[bytes], suffix: str, endings: list[str]) -> bytes:
    """Return one file with the rows of several, once for each ending of their inputs' names."""
    sink = pa.BufferOutputStream()
    if suffix == ".arrow":
        table = pa.concat_tables([pa.ipc.open_file(c).read_all() for c in contents] * len(endings))
        table = table.replace_schema_metadata({"copy": endings[0]})  # or a cache would know it
        with pa.ipc.new_file(sink, table.schema) as file:
            file.write_table(table.combine_chunks())
    elif suffix == ".parquet":
        table = pa.concat_tables(pq.read_table(pa.BufferReader(c)) for c in contents)
        copies = pa.concat_tables(_renamed(table, ending) for ending in endings)
        pq.write_table(copies, sink, use_dictionary=["input"], write_statistics=False)
    else:
        return b"".join(contents) * len(endings)
    return sink.getvalue().to_pybytes()


def _renamed(table: pa.Table, ending: str) -> pa.Table:
    for at, name in enumerate(table.column_names):
        if name in ("input", "binary"):
            table = table.set_column(at, name, pc.binary_join_element_wise(table[at], ending, ""))
    return table


def larger_than_memory(out: Path, label: str, size: int, **options) -> Iterator[Row]:
    table = sysmill.open(out, cache=out.with_name("cache")).table("table", **options)
    table.batches(1024)[0]  # opens every shard
    os.sync()
    read, epochs = _bytes_read(), (table.batches(size, epoch=n) for n in itertools.count())
    with mock.patch.object(Pager, "is_short_of_memory", return_value=False):
        plain_speed, plain_share = _cold(next(epochs), out.parent)
        while _bytes_read() - read < 1.1 * TABLE_BYTES:  # which is how the reader notices
            _cold(next(epochs), out.parent)
    speed, share = _cold(next(epochs), out.parent)
    case = f"{label}, larger than memory"
    yield Row(f"{case}: shuffled batches", "rows/s", speed, "read-ahead", plain_speed)
    unit = "bytes delivered for 1,000 read"
    yield Row(case, unit, 1000 / share, "read-ahead", 1000 / plain_share)


def _cold(batches, folder: Path) -> tuple[float, float]:
    """Return the rows a second, and the bytes read for each byte delivered."""
    maps = [m for m in psutil.Process().memory_maps(False) if m.path.startswith(str(folder))]
    rows = seconds = delivered = 0
    read, deadline = _bytes_read(), time.perf_counter() + SECONDS
    for number in range(len(batches)):
        for one in maps:
            _drop(one.path, *(int(address, 16) for address in one.addr.split("-")))
        start, batch = time.perf_counter(), batches[number]
        seconds += time.perf_counter() - start
        rows, delivered = rows + len(batch["row"]), delivered + bytes_of(batch)
        if time.perf_counter() > deadline:
            break
    if _bytes_read() == read:
        raise SystemExit(f"{folder} is not on a disk, so its pages cannot be dropped")
    return rows / seconds, (_bytes_read() - read) / delivered


def _drop(path: str, start: int, end: int) -> None:
    libc = ctypes.CDLL(None)
    libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _bytes_read() -> int:
    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock
