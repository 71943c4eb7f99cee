"""What `shuffle_shards` fetches from a bucket, and where it keeps that."""

import functools
import multiprocessing
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sysmill
from sysmill.io.objects import ObjectStorage
from sysmill.io.storage import open_storage
from tests.reader.graphs import plain, program_graphs, write_dataset
from tests.reader.rows import write_rows

SHARDS, ROWS = 20, 4000


@pytest.fixture
def fetched(s3_bucket, monkeypatch):
    """The paths of the bucket's data shards that this process has downloaded, with any repeats."""
    paths, chunks = [], ObjectStorage.chunks

    def noting(storage, path, *options):
        paths.extend([path] * ("/data/" in path and storage.location == s3_bucket))
        return chunks(storage, path, *options)

    monkeypatch.setattr(ObjectStorage, "chunks", noting)
    return paths


@pytest.fixture
def table(s3_bucket, tmp_path):
    """A table whose cache has room for about five shards."""
    size = write_rows(s3_bucket, [ROWS] * SHARDS).loader.files.sizes[:5].sum()
    return sysmill.open(s3_bucket, cache=tmp_path, cache_limit_mb=size / 1e6 * 1.05).table(
        "functions"
    )


def copies(table, cache):
    digests = [shard.sha256 for shard in table.loader.files.shards]
    return [file for file, digest in enumerate(digests) if (cache / "shards" / digest).exists()]


def test_a_rank_fetches_only_its_own_shards_and_each_once(table, fetched):
    batches = table.batches(1500, shuffle_shards=1, rank=1, world_size=4)
    batches[0]
    assert 1 <= len(fetched) <= 2
    shards = {number // ROWS for batch in batches for number in batch["number"]}
    assert len(shards) == len(fetched) == SHARDS // 4


def test_a_shard_that_is_decoded_twice_is_fetched_once(table, fetched):
    for batch in table.batches(1500, shuffle_shards=2):
        assert table[batch["row"][0]]["number"] == batch["number"][0]
    assert len(fetched) == SHARDS


def run_epoch(table, **options):
    batches = list(table.batches(1500, shuffle_shards=1, **options))
    assert sum(len(batch["number"]) for batch in batches) == len(table)


def test_later_epochs_find_the_same_shards_in_the_cache(table, fetched, tmp_path):
    run_epoch(table)
    kept = copies(table, tmp_path)
    assert len(fetched) == SHARDS and len(kept) >= 2
    for epoch in (1, 2):
        fetched.clear()
        run_epoch(table, epoch=epoch)
        assert copies(table, tmp_path) == kept and len(fetched) <= SHARDS - len(kept)


def test_a_subset_that_fits_takes_the_place_of_an_earlier_runs_shards(table, tmp_path):
    run_epoch(table, shuffle=False)
    time.sleep(0.05)  # a file's time is coarse
    again = pickle.loads(pickle.dumps(table))
    run_epoch(again.select(np.arange((SHARDS - 2) * ROWS, SHARDS * ROWS)))
    assert copies(table, tmp_path)[-2:] == [SHARDS - 2, SHARDS - 1]


def test_a_thread_that_is_a_step_behind_fetches_nothing_again(table, fetched):
    batches = table.batches(1000, shuffle_shards=2)
    with ThreadPoolExecutor(1) as other:
        for step in range(1, len(batches) - 1, 2):
            batches[step + 1]
            other.submit(batches.__getitem__, step).result()
    assert len(fetched) == SHARDS


def test_only_the_first_step_back_fetches_shards_again(table, fetched):
    batches = table.batches(1000, shuffle_shards=1)
    for step in range(1, len(batches) - 1, 2):
        batches[step + 1], batches[step]
    assert len(fetched) <= SHARDS + 2


def test_threads_that_want_one_shard_fetch_it_once(s3_bucket, fetched, tmp_path):
    files = write_rows(s3_bucket, [ROWS], cache=tmp_path, cache_limit_mb=0).loader.files
    fetched.clear()
    files.prefetch([0] * 8)
    assert len(fetched) == 1


def test_shards_too_large_for_memory_pass_through_the_cache(table, tmp_path, monkeypatch):
    monkeypatch.setattr("sysmill.reader.shards.PASSING_MEMORY_SHARE", 0)
    run_epoch(table, shuffle=False)
    assert SHARDS - 1 in copies(table, tmp_path)


@pytest.mark.parametrize("daemon", [True, False])
def test_only_a_dataloaders_workers_share_passing_shards(table, tmp_path, daemon):
    epoch = functools.partial(run_epoch, table, shuffle=False)
    worker = multiprocessing.get_context("fork").Process(target=epoch, daemon=daemon)
    worker.start()
    worker.join(120)
    assert worker.exitcode == 0
    assert (SHARDS - 1 in copies(table, tmp_path)) == daemon


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda content: content[:-9], r"it has [\d,]+ bytes, not"),
        (lambda content: content + b"?", "it has more than"),
        (lambda content: content[::-1], "its checksum"),
    ],
)
def test_a_changed_shard_is_named_though_it_skips_the_cache(table, s3_bucket, harm, cause):
    storage, url = open_storage(s3_bucket), table.files()[-1]
    path = url.removeprefix(f"{s3_bucket}/")
    storage.put(path, harm(storage.read(path)))
    with pytest.raises(sysmill.Damaged, match=f"{url}: {cause}"):
        list(table.batches(1500, shuffle=False, shuffle_shards=2))


def test_shards_of_a_manifest_without_crc32c_are_checked_too(table, s3_bucket):
    files, storage = table.loader.files, open_storage(s3_bucket)
    files.shards = [shard._replace(crc32c=None) for shard in files.shards]
    run_epoch(table, shuffle=False)
    path = table.files()[SHARDS // 2].removeprefix(f"{s3_bucket}/")
    storage.put(path, storage.read(path)[::-1])
    with pytest.raises(sysmill.Damaged, match="its checksum"):
        run_epoch(table, shuffle=False)


def test_a_reader_without_the_crc32c_library_streams(table, s3_bucket, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "google_crc32c", None)
    run_epoch(sysmill.open(s3_bucket, cache=tmp_path, cache_limit_mb=0).table(table.name))


@pytest.mark.parametrize("limit_mb", [None, 0])
def test_a_crc32c_does_not_do_for_a_shard_that_others_may_get(s3_bucket, tmp_path, limit_mb):
    table = write_rows(s3_bucket, [ROWS], cache=tmp_path, cache_limit_mb=limit_mb)
    files = table.loader.stored._files("data", ["train"])
    files.shards = [files.shards[0]._replace(sha256="0" * 64)]
    with pytest.raises(sysmill.Damaged, match="its checksum"):
        files.content(0)


def test_the_first_shards_arrive_while_a_loader_gets_ready(s3_bucket, fetched, tmp_path):
    write_dataset(s3_bucket, program_graphs(30), per_file=3)
    table = sysmill.open(s3_bucket, cache=tmp_path).table("functions")
    batch, deadline, before = table.loader.batch, time.monotonic() + 60, len(fetched)

    def batch_when_fetched(rows):
        while len(fetched) == before:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return batch(rows)

    table.loader.batch = batch_when_fetched
    assert len(table.batches(2, shuffle_shards=2)[0]["row"]) == 2


def test_threads_get_the_local_batches_from_shards_in_memory(s3_bucket, tmp_path):
    for location in (s3_bucket, tmp_path / "local"):
        write_dataset(location, program_graphs(30), per_file=3)
    local, remote = (
        sysmill.open(location, cache=tmp_path / "cache", cache_limit_mb=0.01)
        .table("functions")
        .batches(5, shuffle_shards=2)
        for location in (tmp_path / "local", s3_bucket)
    )
    with ThreadPoolExecutor(4) as threads:
        order = np.random.default_rng(0).permutation(len(local))
        assert [*map(plain, threads.map(remote.__getitem__, order))] == [
            plain(local[n]) for n in order
        ]


def test_epochs_that_stop_early_leave_the_cache_as_it_is(table, tmp_path):
    run_epoch(table)
    kept = copies(table, tmp_path)
    for epoch in range(1, 9):
        batches = table.batches(1500, shuffle_shards=1, epoch=epoch)
        batches[0], batches[3]
    run_epoch(table)
    assert copies(table, tmp_path) == kept


def test_a_finished_epoch_leaves_no_threads(table):
    run_epoch(table)
    before, batches = {*threading.enumerate()}, table.batches(1500, shuffle_shards=2)
    list(batches)
    for thread in (started := {*threading.enumerate()} - before):
        thread.join(20)
    assert not any(thread.is_alive() for thread in started)
