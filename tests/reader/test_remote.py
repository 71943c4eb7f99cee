import hashlib
import multiprocessing
import pickle
import time

import pytest

import sysmill
from sysmill.io.storage import open_storage
from tests.reader.graphs import plain, program_graphs, write_dataset


@pytest.fixture
def url(s3_bucket):
    write_dataset(f"{s3_bucket}/out", program_graphs(10))
    return f"{s3_bucket}/out"


def shards(url, part):
    files = sysmill.open(url).manifest["tables"]["functions"]["files"]
    return [file for file in files if file["part"] == part]


def cached(cache):
    return {path.name: path for path in cache.rglob("*") if path.is_file() and not path.suffix}


def test_a_shard_is_fetched_on_first_use_and_kept_under_its_checksum(url, tmp_path):
    write_dataset(tmp_path / "local", program_graphs(10))
    table, cache = sysmill.open(url, cache=tmp_path / "c").table("functions"), tmp_path / "c"
    table[0]
    assert set(cached(cache)) == {
        f["sha256"] for f in shards(url, "index") + shards(url, "data")[:1]
    }
    expected = [*map(plain, sysmill.open(tmp_path / "local").table("functions").batches(16))]
    assert [*map(plain, table.batches(16))] == expected
    assert all(hashlib.sha256(p.read_bytes()).hexdigest() == n for n, p in cached(cache).items())
    # Another process, or another version, needs only the manifest.
    open_storage(url).delete(list(open_storage(url).list("tables")))
    assert [*map(plain, pickle.loads(pickle.dumps(table.batches(16))))] == expected


@pytest.mark.parametrize("harm", [lambda b: b[:10], lambda b: bytes(len(b))])
def test_a_cut_or_changed_copy_is_fetched_again(url, tmp_path, harm):
    expected = plain(sysmill.open(url, cache=tmp_path).table("functions")[0])
    time.sleep(0.05)  # a file's time is coarse
    for path in cached(tmp_path).values():
        path.write_bytes(harm(path.read_bytes()))
    assert plain(sysmill.open(url, cache=tmp_path).table("functions")[0]) == expected


@pytest.mark.parametrize("harm", [None, lambda b: b[:-9], lambda b: b[:999] + b"?" + b[1000:]])
def test_a_missing_or_changed_shard_is_named_and_never_cached(url, tmp_path, harm):
    storage, path = open_storage(url), shards(url, "data")[0]["path"]
    storage.put(path, harm(storage.read(path))) if harm else storage.delete([path])
    with pytest.raises(sysmill.Damaged, match=f"{url}/{path}.*sysmill verify"):
        sysmill.open(url, cache=tmp_path).table("functions").take([0])
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_forked_worker_fetches_by_itself(url, tmp_path):
    batches = sysmill.open(url, cache=tmp_path).table("functions").batches(16)

    def read():
        assert plain(batches[0]) == plain(pickle.loads(pickle.dumps(batches))[0])
        with pytest.raises(sysmill.UsageError, match="no version 9"):
            sysmill.open(url, version=9)

    worker = multiprocessing.get_context("fork").Process(target=read, daemon=True)
    worker.start()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0 and cached(tmp_path)
    assert sysmill.open(url).version == 1


def test_a_cache_that_cannot_be_written_is_done_without(url, tmp_path):
    (tmp_path / "file").touch()
    tables = [sysmill.open(url, cache=tmp_path / c).table("functions") for c in ("file/cache", "c")]
    assert plain(tables[0].batches(99)[0]) == plain(tables[1].batches(99)[0])
