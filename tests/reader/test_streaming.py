"""What `shuffle_shards` fetches from a bucket, and where it keeps that."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sysmill
from sysmill.io import mapped
from sysmill.io.objects import ObjectStorage
from sysmill.io.storage import open_storage
from tests.reader.graphs import plain, program_graphs, write_dataset
from tests.reader.rows import write_rows

SHARDS, ROWS = 20, 4000


@pytest.fixture
def fetched(monkeypatch):
    """The paths of the data shards that this process has downloaded, with any repeats."""
    paths, chunks = [], ObjectStorage.chunks

    def noting(storage, path, *options):
        paths.extend([path] * ("/data/" in path))
        return chunks(storage, path, *options)

    monkeypatch.setattr(ObjectStorage, "chunks", noting)
    return paths


@pytest.fixture
def table(s3_bucket, tmp_path):
    """A table whose cache has room for five shards, of which four are resident."""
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


def test_later_epochs_find_the_resident_shards_in_the_cache(table, fetched, tmp_path):
    for epoch in range(3):
        fetched.clear()
        batches = list(table.batches(1500, shuffle_shards=2, epoch=epoch))
        assert all((batch["number"] == batch["row"]).all() for batch in batches)
        assert sum(len(batch["row"]) for batch in batches) == len(table)
        assert copies(table, tmp_path) == [0, 1, 2, 3]
        assert len(fetched) <= SHARDS - 4 if epoch else len(fetched) == SHARDS


def test_shards_too_large_for_memory_pass_through_the_cache(table, tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "PASSING_MEMORY_SHARE", 0)
    table.batches(100, shuffle=False, shuffle_shards=1)[-1]
    assert SHARDS - 1 in copies(table, tmp_path)


@pytest.mark.parametrize("daemon", [True, False])
def test_only_a_dataloaders_workers_share_passing_shards(table, tmp_path, daemon):
    def check():
        assert (
            table.batches(100, shuffle=False, shuffle_shards=1)[-1]["number"][-1] == len(table) - 1
        )

    worker = multiprocessing.get_context("fork").Process(target=check, daemon=daemon)
    worker.start()
    worker.join(120)
    assert worker.exitcode == 0
    assert (SHARDS - 1 in copies(table, tmp_path)) == daemon


@pytest.mark.parametrize("harm", [lambda b: b[:-9], lambda b: b + b"?", lambda b: b[::-1]])
def test_a_changed_shard_is_named_though_it_skips_the_cache(table, s3_bucket, harm):
    storage, url = open_storage(s3_bucket), table.files()[-1]
    path = url.removeprefix(f"{s3_bucket}/")
    storage.put(path, harm(storage.read(path)))
    with pytest.raises(sysmill.Damaged, match=f"{url}: its checksum"):
        list(table.batches(1500, shuffle=False, shuffle_shards=2))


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
