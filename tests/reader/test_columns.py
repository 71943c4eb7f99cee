import hashlib
import itertools
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sysmill.errors import Damaged
from sysmill.io import cache
from sysmill.io.cache import Cache
from sysmill.io.mapped import PartFiles, Shard, Spec
from sysmill.io.paging import map_file
from sysmill.kinds.columns import Columns
from sysmill.kinds.row_finder import RowFinder

SPECS = {
    "count": Spec(np.int64, ()),
    "time": Spec(np.float64, ()),
    "pair": Spec(np.float32, (2,)),
    "pairs": Spec(np.float32, (None, 2)),
}


def rows_from(first, count):
    numbers, pair = range(first, first + count), pa.list_(pa.float32(), 2)
    return pa.table(
        {
            "count": pa.array([n if n % 5 else None for n in numbers], pa.int64()),
            "time": pa.array([n / 2 if n % 7 else None for n in numbers], pa.float64()),
            "pair": pa.array([[n, -n] for n in numbers], pair),
            "pairs": pa.array([[[n, k] for k in range(n % 4)] for n in numbers], pa.list_(pair)),
        }
    )


def write_part(folder, counts):
    shards = []
    for number, count in enumerate(counts):
        path = folder / f"{number}.parquet"
        pq.write_table(rows_from(sum(counts[:number]), count), path, row_group_size=8)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        shards.append(Shard(str(path), "train", count, path.stat().st_size, digest))
    return lambda: local_files(shards, folder / "cache")


def local_files(shards, cache):
    return PartFiles(shards, lambda shard, _: map_file(Path(shard.location)), Cache(cache))


def test_columns_give_what_arrow_takes(tmp_path):
    files = write_part(tmp_path, [30, 1, 0, 19])
    rows = np.random.default_rng(0).integers(0, 50, 200)
    expected = rows_from(0, 50).take(rows).to_pydict()
    taken = Columns(files(), SPECS).take(rows)
    assert taken["count"].tolist() == [-1 if n is None else n for n in expected["count"]]
    np.testing.assert_array_equal(taken["time"], np.array(expected["time"], float))
    assert taken["pair"].tolist() == expected["pair"]
    assert taken["pairs"].tolist() == [pair for pairs in expected["pairs"] for pair in pairs]
    assert Columns(files(), SPECS).take(rows[:0])["pairs"].shape == (0, 2)


@pytest.mark.parametrize("seed", range(8))
def test_columns_of_any_widths_come_back_as_written(tmp_path, seed):
    random = np.random.default_rng(seed)
    count, types = int(random.integers(1, 300)), ["?", "i1", "u2", "i4", "f4", "u8", "f8"]
    written, arrays = {}, {}
    for name in "abcdefgh"[: 1 + seed]:
        shape = [(), (1,), (3,), (40,)][random.integers(4)]
        written[name] = random.integers(0, 100, (count, *shape)).astype(random.choice(types))
        items = pa.array(written[name].reshape(-1))
        arrays[name] = pa.FixedSizeListArray.from_arrays(items, *shape) if shape else items
    pq.write_table(pa.table(arrays), path := tmp_path / "0.parquet", row_group_size=100)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    files = local_files([Shard(str(path), "train", count, path.stat().st_size, digest)], tmp_path)
    specs = {name: Spec(values.dtype.type, values.shape[1:]) for name, values in written.items()}
    rows = random.integers(0, count, 101)
    for name, values in Columns(files, specs).take(rows).items():
        np.testing.assert_array_equal(values, written.pop(name)[rows], strict=True)
    assert not written


def test_rows_are_found_among_empty_tiny_and_large_files():
    counts = [0, 9000, 1, 0, 0, 2, 30_000, 1, 0]
    finder, rows = RowFinder(np.cumsum([0, *counts])), np.arange(sum(counts))
    files, within = finder.locate(rows)
    assert files.tolist() == [file for file, count in enumerate(counts) for _ in range(count)]
    assert within.tolist() == [row for count in counts for row in range(count)]
    with pytest.raises(IndexError):
        finder.locate(rows + 1)


def copy_in(folder):
    (copy,) = (path for path in (folder / "cache/columns").iterdir() if not path.suffix)
    return copy


@pytest.mark.parametrize("harm", [lambda b: b[:100], lambda b: b[:8] + b"?" + b[9:]])
def test_a_copy_that_was_cut_or_changed_is_made_again(tmp_path, harm):
    files, rows = write_part(tmp_path, [30]), np.arange(30)
    Columns(files(), SPECS).take(rows)
    whole = copy_in(tmp_path).read_bytes()
    copy_in(tmp_path).write_bytes(harm(whole))
    Columns(files(), SPECS).take(rows)
    assert copy_in(tmp_path).read_bytes() == whole


@pytest.mark.parametrize(("word", "value"), [*itertools.product([3, 4], [1 << 60, -(1 << 60)])])
def test_a_list_that_leads_out_of_its_copy_is_not_followed(tmp_path, monkeypatch, word, value):
    files = write_part(tmp_path, [30])
    Columns(files(), SPECS).take(np.arange(30))
    np.memmap(copy_in(tmp_path), np.int64)[word] = value
    monkeypatch.setattr(cache, "_is_whole", lambda *_: True)  # as if the disk did it
    with pytest.raises(Damaged, match="cache/columns"):
        Columns(files(), SPECS).take(np.arange(30))


def test_a_changed_file_never_enters_the_cache(tmp_path):
    files = write_part(tmp_path, [30])
    content = bytearray((tmp_path / "0.parquet").read_bytes())
    content[50] ^= 1
    (tmp_path / "0.parquet").write_bytes(content)
    with pytest.raises(Damaged, match=r"0\.parquet: its checksum.*sysmill verify"):
        Columns(files(), SPECS).take(np.arange(3))
    assert not list(tmp_path.glob("cache/columns/*"))


def test_maps_hold_no_file_descriptors(tmp_path):
    files = write_part(tmp_path, [1] * 50)()
    before = len(os.listdir("/dev/fd"))
    assert files.addresses(np.arange(50)).all()
    assert len(os.listdir("/dev/fd")) <= before
    assert files.content(49)[:4].tobytes() == b"PAR1"


def test_a_copy_that_is_evicted_while_it_is_checked_is_made_again(tmp_path, monkeypatch):
    files, rows, checksum = write_part(tmp_path, [30]), np.arange(1, 5), cache.file_checksum
    Columns(files(), SPECS).take(rows)

    def check_and_evict(path):
        digest = checksum(path)
        if not path.suffix:
            path.unlink()
        return digest

    monkeypatch.setattr(cache, "TRUSTED_S", 0)
    monkeypatch.setattr(cache, "file_checksum", check_and_evict)
    assert Columns(files(), SPECS).take(rows)["count"].tolist() == [1, 2, 3, 4]
