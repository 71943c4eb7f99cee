import contextlib
import errno
import hashlib
import math
import os
import shutil
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from sysmill.io import cache
from sysmill.io.cache import DAY_S, Cache, cached_file


def copy_of(folder, content, writes=None, limit=math.inf):
    def write(draft):
        draft.write_bytes(content)
        if writes is not None:
            writes.append(content)

    name = f"shards/{hashlib.sha256(content).hexdigest()}"
    mapped = Cache(folder, limit).add(name, len(content), write)
    assert mapped is None or mapped.tobytes() == content
    return None if mapped is None else folder / name


def days_later(monkeypatch, days, free_share=0.5):
    now, disk = time.time(), types.SimpleNamespace(total=10**9, free=free_share * 10**9)
    monkeypatch.setattr(cache, "time", types.SimpleNamespace(time=lambda: now + days * DAY_S))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)


def test_one_of_many_writes_a_cached_file(tmp_path):
    writes = []

    def write(draft):
        writes.append(draft)
        time.sleep(0.05)
        draft.write_text("whole")

    def read(_):
        return cached_file(tmp_path / "entry", lambda path: True, write).read_text()

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(read, range(8))) == {"whole"}
    assert len(writes) == 1 and os.listdir(tmp_path) == ["entry"]


def test_a_copy_is_read_again_only_when_its_record_is_stale(tmp_path, monkeypatch):
    writes, reads, checksum = [], [], cache.file_checksum
    path = copy_of(tmp_path, b"whole", writes)
    monkeypatch.setattr(cache, "file_checksum", lambda path: reads.append(path) or checksum(path))
    copy_of(tmp_path, b"whole", writes)
    assert not reads
    days_later(monkeypatch, 8)
    for _ in range(2):
        copy_of(tmp_path, b"whole", writes)
    assert reads == [path] and len(writes) == 1


def test_a_cache_that_was_copied_elsewhere_is_checked_and_kept(tmp_path):
    writes = []
    copy_of(tmp_path / "here", b"whole", writes)
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert copy_of(tmp_path / "there", b"whole", writes).read_bytes() == b"whole"
    assert len(writes) == 1


@pytest.mark.parametrize(("days", "free_share", "kept"), [(31, 0.5, 0), (2, 0.5, 1), (2, 0.1, 0)])
def test_copies_that_lie_unused_make_way(tmp_path, monkeypatch, days, free_share, kept):
    unused, used = copy_of(tmp_path, b"unused"), copy_of(tmp_path, b"used")
    (foreign := tmp_path / "shards/notes.txt").touch()
    for path in (tmp_path / "shards").iterdir():
        os.utime(path, (0, time.time() - days * DAY_S))
    copy_of(tmp_path, b"used")
    days_later(monkeypatch, 0.1, free_share)
    copy_of(tmp_path, b"new")
    assert len([*unused.parent.glob(f"{unused.name}*")]) == 2 * kept
    assert used.exists() and foreign.exists()


def test_a_full_disk_gives_no_copy_and_keeps_no_draft(tmp_path):
    def write(draft):
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    assert Cache(tmp_path).add(f"shards/{'0' * 64}", 8, write) is None
    assert not os.listdir(tmp_path / "shards")


def test_writers_side_by_side_stay_within_the_limit(tmp_path):
    sizes, one_at_a_time = [], threading.Lock()

    def write(draft):
        with one_at_a_time, contextlib.suppress(FileNotFoundError):
            draft.write_bytes(bytes(100_000))
            sizes.append(sum(path.stat().st_size for path in [*tmp_path.glob("shards/*")]))

    def add(number):
        Cache(tmp_path, 350_000).add(f"shards/{number:064x}", 100_000, write)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, range(40)))
    assert 100_000 < max(sizes) <= 350_000


def test_a_copy_that_is_finished_during_a_listing_counts(tmp_path, monkeypatch):
    is_written, is_listed, files_in = threading.Event(), threading.Event(), cache._files_in

    def add(number, write=lambda draft: draft.write_bytes(bytes(100_000))):
        Cache(tmp_path, 250_000).add(f"shards/{number:064x}", 100_000, write)

    def write_and_wait(draft):
        draft.write_bytes(bytes(100_000)), is_written.set(), is_listed.wait(60)

    def list_and_wait(folder):
        files = files_in(folder)
        is_listed.set(), writer.join()
        return files

    add(0)
    (writer := threading.Thread(target=add, args=(1, write_and_wait))).start()
    assert is_written.wait(60)
    monkeypatch.setattr(cache, "_files_in", list_and_wait)
    add(2)
    assert sum(path.stat().st_size for path in tmp_path.glob("shards/*")) <= 250_000


def test_a_full_cache_is_seldom_listed_and_never_over_its_limit(tmp_path, monkeypatch):
    listings, entries = [], cache._entries
    monkeypatch.setattr(cache, "_entries", lambda folder: listings.append(1) or entries(folder))
    for number in range(300):
        assert copy_of(tmp_path, b"%1808d" % number, limit=2_000_000)  # 10,000 with its blocks
        assert len(os.listdir(tmp_path / "shards")) <= 2 * 200
    assert len(os.listdir(tmp_path / "shards")) > 2 * 190 and len(listings) < 30
    assert copy_of(tmp_path, b"under a lower limit", limit=100_000)
    assert len(os.listdir(tmp_path / "shards")) <= 2 * 10


def test_a_copy_in_use_is_not_evicted_for_another(tmp_path):
    name = copy_of(tmp_path, bytes(100_000)).relative_to(tmp_path)
    in_use = Cache(tmp_path).find(str(name))
    assert copy_of(tmp_path, b"x" * 100_000, limit=150_000) is None
    del in_use
    assert copy_of(tmp_path, b"x" * 100_000, limit=150_000) and not (tmp_path / name).exists()


def test_a_checksum_is_computed_once_for_each_stamp(tmp_path, monkeypatch):
    (file := tmp_path / "file").write_text("old")
    reads, checksum = [], cache.file_checksum
    monkeypatch.setattr(cache, "file_checksum", lambda path: reads.append(path) or checksum(path))
    monkeypatch.setattr(cache, "is_settled", lambda stamp: True)
    for content in (b"first", b"second"):
        file.write_bytes(content)
        for _ in range(2):
            assert cache.checksum_of(file, tmp_path) == hashlib.sha256(content).hexdigest()
    assert len(reads) == 2
