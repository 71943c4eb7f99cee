"""An epoch with `shuffle_shards` from an object store, through a cache a fifth of the table's size.

The store is SeaweedFS on loopback (the program `weed`), behind a relay that holds each request for
30 ms. Store, relay and reader share the machine. Figures are medians of five rounds. Each opens the
table anew with an empty cache, and times its first epoch and its second.

The limit downloads every shard into memory, and neither checksums, stores nor shuffles it. It
decodes Parquet with pyarrow. Nothing decodes the other formats faster than their loaders, so those
read the shard's local copy in order. It takes as many shards at a time as the epoch mixes, or as
the epoch may be fetching, whichever is faster.
"""

import asyncio
import contextlib
import multiprocessing
import os
import shutil
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sysmill
from benchmarks.harness import Row
from sysmill.io.storage import open_storage
from sysmill.io.threads import in_parallel
from sysmill.reader.fetch import read_pooled

DELAY_S, AT_ONCE, RANKS, ROUNDS = 0.03, 4, 8, 5


def rows(built: dict[str, Path], work: Path) -> Iterator[Row]:
    """Measure datasets, by the name of their kind, whose `table` has many shards."""
    from tests.seaweed import seaweed_server

    (work / "store").mkdir()
    with seaweed_server(work / "store") as server, _relay(server.variables) as delayed:
        for kind, out in built.items():
            with mock.patch.dict(os.environ, server.variables):
                files = {str(p.relative_to(out)): p for p in out.rglob("*") if p.is_file()}
                open_storage(bucket := server.new_bucket()).put_files(files)
            with mock.patch.dict(os.environ, delayed):
                yield from _measure(bucket, out, kind, work / "cache")


def _measure(bucket: str, out: Path, kind: str, cache: Path) -> Iterator[Row]:
    data = sysmill.open(bucket, cache=cache).stored("table").part("data")
    size = 4096 if data.is_parquet() else 256

    def fresh(limit_mb=None):
        shutil.rmtree(cache, ignore_errors=True)
        return sysmill.open(bucket, cache=cache, cache_limit_mb=limit_mb).table("table")

    def epoch(table, number: int) -> float:
        start = time.perf_counter()
        batches = table.batches(size, epoch=number, shuffle_shards=AT_ONCE)
        return sum(len(batch["row"]) for batch in batches) / (time.perf_counter() - start)

    def limit() -> float:
        return max(_limit(bucket, out, size, n) for n in (AT_ONCE, 2 * AT_ONCE))

    def one_round() -> list[float]:
        table = fresh(int(data.sizes.sum() / 5e6))
        return [epoch(table, 0), epoch(table, 1), limit()]

    *speeds, best = np.median([one_round() for _ in range(ROUNDS)], axis=0)
    case = f"{kind}, {data.sizes.sum() / 1e6:,.0f} MB in {len(data)} shards on S3"
    for name, speed in zip(("first epoch", "second epoch"), speeds, strict=True):
        yield Row(f"{case}: {name}", "rows/s", speed, limit="download and decode", at_limit=best)

    shares = []
    for rank in range(RANKS):
        for _ in fresh().batches(size, shuffle_shards=AT_ONCE, rank=rank, world_size=RANKS):
            pass
        fetched = [s.size for s in data.shards if (cache / "shards" / s.sha256).exists()]
        shares.append(sum(fetched) / data.sizes.sum())
    yield Row(f"{case}: the most that one of {RANKS} ranks fetches", "%", 100 * max(shares))


def _limit(bucket: str, out: Path, size: int, at_once: int) -> float:
    """Return the rows a second at which shards are downloaded and decoded, so many at a time."""
    storage, local = open_storage(bucket), sysmill.open(out, cache=out.with_name("cache"))
    table = local.table("table")
    data, columns = table.loader.stored.part("data"), [*table.loader.specs()]
    if not data.is_parquet():
        table.take(data.first_row[:-1])  # which reads the index, and checks Arrow's files

    def download_and_decode(file: int) -> None:
        shard = data.shards[file]
        content = read_pooled(storage, str(Path(shard.location).relative_to(out)), shard)
        if data.is_parquet():
            pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)
        else:
            rows = np.arange(*data.first_row[file : file + 2])
            for first in range(0, len(rows), size):
                table.load(rows[first : first + size])

    start = time.perf_counter()
    in_parallel(download_and_decode, range(len(data)), at_once)
    return len(table) / (time.perf_counter() - start)


@contextlib.contextmanager
def _relay(variables: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield the same settings, pointed at a relay in a process of its own."""
    port = int(variables["AWS_ENDPOINT_URL"].rpartition(":")[2])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(listener, port))
        process.start()
        try:
            yield variables | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        finally:
            process.kill()


def _serve(listener: socket.socket, port: int) -> None:
    async def copy(source, sink, delay_s: float) -> None:
        with contextlib.suppress(ConnectionError), contextlib.closing(sink):
            while chunk := await source.read(1 << 20):
                await asyncio.sleep(delay_s)  # a request without a body comes in one chunk
                sink.write(chunk)
                await sink.drain()

    async def connect(from_client, to_client) -> None:
        from_store, to_store = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        await asyncio.gather(copy(from_client, to_store, DELAY_S), copy(from_store, to_client, 0))

    async def main() -> None:
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    asyncio.run(main())
