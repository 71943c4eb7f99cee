"""Tables with more shards than maps, and more bytes than the cache or the memory holds."""

import gc
import itertools
import multiprocessing
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sysmill
from sysmill.io import mapped, paging
from tests.reader.graphs import plain, program_graphs, write_dataset
from tests.reader.rows import write_rows


def mapped_in(folder):
    return [path for path in paging.mapped_paths() if path.is_relative_to(folder)]


def test_threads_read_the_same_while_files_are_released(tmp_path, monkeypatch):
    write_dataset(tmp_path, program_graphs(30), per_file=3)
    batches = sysmill.open(tmp_path).table("functions").batches(5)
    expected = [*map(plain, batches)]
    monkeypatch.setattr(mapped, "MAX_OPEN_FILES", 4)
    batches = sysmill.open(tmp_path).table("functions").batches(5)
    with ThreadPoolExecutor(4) as threads:
        for _ in range(3):
            assert [*map(plain, threads.map(batches.__getitem__, range(len(batches))))] == expected
    batches[0]
    gc.collect()  # of the first table
    assert len(mapped_in(tmp_path)) <= 4 + 5


def test_one_batch_may_need_more_files_than_there_are_maps(tmp_path, monkeypatch):
    table = write_rows(tmp_path, [2] * 30, cache=tmp_path / "cache")
    monkeypatch.setattr(paging, "_maps", weakref.WeakValueDictionary())  # none of other tests
    monkeypatch.setattr(paging, "MAX_MAPS", 5)
    assert table.take(range(60))["number"].tolist() == [*range(60)]
    assert len(mapped_in(tmp_path)) < 30


def test_a_local_table_is_read_with_no_room_in_the_cache(tmp_path):
    table = write_rows(tmp_path, [50] * 4, cache=tmp_path / "cache", cache_limit_mb=0)
    assert all((batch["number"] == batch["row"]).all() for batch in table.batches(32))
    assert table[77]["number"] == 77 and not list(tmp_path.glob("cache/columns/*"))


def test_with_little_memory_too_only_a_shuffle_of_everything_fails(tmp_path, monkeypatch):
    table = write_rows(tmp_path, [1000] * 20, cache=tmp_path / "cache", cache_limit_mb=0)
    monkeypatch.setattr(mapped, "memory_bytes", lambda: 800_000)
    for options in ({"shuffle": False}, {"shuffle_shards": 2}):
        numbers = [batch["number"] for batch in table.batches(300, **options)]
        assert np.sort(np.concatenate(numbers)).tolist() == [*range(20_000)]
    with pytest.raises(sysmill.SysmillError, match="Use a small shuffle_shards"):
        table.batches(300)[0]


def test_a_missing_shard_is_raised_by_the_batch_that_needs_it(tmp_path):
    table = write_rows(tmp_path, [10] * 3, cache=tmp_path / "cache")
    os.remove(table.files()[1])
    batches = table.batches(10, shuffle=False, shuffle_shards=1)
    assert batches[0]["number"][0] == 0
    with pytest.raises(sysmill.Damaged, match="the file is gone"):
        batches[1]


def stream_and_require_released(folder):
    table = write_rows(folder, [10] * 20, cache=folder / "cache")
    list(table.batches(10, shuffle_shards=1))
    held = {Path(file) for file in table.files()} & paging.mapped_paths()
    assert len(held) <= 3


@pytest.mark.parametrize("load", [lambda table: table[0], lambda table: table.take([0])])
def test_an_error_that_is_kept_holds_no_later_shards(tmp_path, load):
    broken = write_rows(tmp_path / "broken", [10], cache=tmp_path / "cache")
    os.remove(broken.files()[0])
    with pytest.raises(sysmill.Damaged) as _kept_as_by_a_notebook:
        load(broken)
    stream_and_require_released(tmp_path / "whole")


def test_an_interrupt_in_any_call_of_a_load_holds_no_later_shards(tmp_path):
    table, kept = write_rows(tmp_path / "a", [10], cache=tmp_path / "cache"), []
    table.take([0])

    def interrupt(frame, event, _):
        is_ours = frame.f_globals.get("__name__", "").startswith("sysmill.")
        if event == "call" and is_ours and next(calls) == len(kept):
            raise KeyboardInterrupt

    while True:
        calls = itertools.count()
        try:
            sys.setprofile(interrupt)
            table.take([0])
            break
        except KeyboardInterrupt as error:
            kept.append(error)
        finally:
            sys.setprofile(None)
    assert len(kept) > 5
    stream_and_require_released(tmp_path / "whole")


def test_a_fork_holds_no_shards_for_a_load_of_its_parent(tmp_path, monkeypatch):
    table, meeting = (
        write_rows(tmp_path / "a", [10], cache=tmp_path),
        threading.Barrier(2, None, 60),
    )
    monkeypatch.setattr(table.loader, "batch", lambda _: {"": [meeting.wait(), meeting.wait()]})
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=stream_and_require_released, args=(tmp_path / "b",))
    with ThreadPoolExecutor(1) as other:
        other.submit(table.take, [0])
        meeting.wait(), child.start(), meeting.wait()
    child.join(120)
    assert child.exitcode == 0
