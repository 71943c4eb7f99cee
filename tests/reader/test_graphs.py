import itertools
import os
import random
import resource

import numpy as np
import pytest

import sysmill
from tests.reader.graphs import dense, edges, graph, plain, program_graphs, unbatch, write_dataset


@pytest.mark.parametrize(
    ("undirected", "pad", "self_loops"),
    list(itertools.product([False, True], [None, 11], [False, True])),
)
def test_a_batch_is_the_union_of_its_graphs(dataset, rows, undirected, pad, self_loops):
    table = dataset.table("functions", undirected=undirected, pad=pad, self_loops=self_loops)
    for batch in table.batches(64):
        chosen = [rows[row] for row in batch["row"]]
        assert unbatch(batch) == [
            (dense(row, pad or 0), edges(row, undirected, pad or 0, self_loops)) for row in chosen
        ]
        assert {key: array.dtype for key, array in batch.items()} == {
            key: spec.dtype for key, spec in table.specs().items()
        }
        assert all(a.flags.writeable and a.flags.c_contiguous for a in batch.values())
        if pad:
            real = [node < row["num_nodes"] for row in chosen for node in range(pad)]
            assert batch["mask"].tolist() == real
    assert unbatch(table.take([])) == []


def test_a_record_has_the_rows_columns(table, rows):
    for record, row in zip(table, rows, strict=True):
        expected = {key: value for key, value in row.items() if key != "tokens"}
        assert plain(record) == expected | {"feat": dense(row)}
    assert (record["src"].dtype, record["node_address"].dtype) == (np.int32, np.uint64)


def test_a_graph_larger_than_pad_is_an_error_that_shows_the_filter(dataset):
    import pyarrow.compute

    table = dataset.table("functions", pad=5)
    for call in (table.batches, table.triplets):
        with pytest.raises(ValueError, match="Use pad=9") as error:
            call(4)
    remedy = str(error.value).split("leave them out with ")[1].rstrip(".")
    small = eval(f"table{remedy}", {"table": table, "pyarrow": pyarrow})
    assert set(small.batches(100)[0]["num_nodes"]) == {5}


@pytest.mark.parametrize("part", ["data", "index"])
@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 900)])
def test_a_missing_or_cut_file_is_named(tmp_path, part, harm):
    write_dataset(tmp_path, program_graphs(10))
    shard = min((tmp_path / "tables/functions" / part).iterdir())
    harm(shard)
    table = sysmill.open(tmp_path).table("functions")
    with pytest.raises(sysmill.Damaged, match=f"{shard.name}.*sysmill verify"):
        list(table)


def test_the_index_is_read_without_any_shard(tmp_path):
    rows = write_dataset(tmp_path, program_graphs(10))
    for shard in (tmp_path / "tables/functions/data").iterdir():
        shard.unlink()
    table = sysmill.open(tmp_path).table("functions", pad=9)
    assert len(table.index) == len(rows) and len(table.triplets(2))


@pytest.mark.parametrize("cache", ["cache", "file/cannot be made"])
def test_a_changed_value_is_noticed_also_in_a_shard_that_was_whole_before(tmp_path, cache):
    (row,) = write_dataset(tmp_path / "out", [graph(random.Random(1), "f")])
    (shard,) = (tmp_path / "out/tables/functions/data").iterdir()
    (tmp_path / "file").touch()
    dataset = sysmill.open(tmp_path / "out", cache=tmp_path / cache)
    assert dataset.table("functions")[0]["node_address"].tolist() == row["node_address"]
    address = row["node_address"][0].to_bytes(8, "little")
    shard.with_name("changed").write_bytes(shard.read_bytes().replace(address, bytes(8)))
    shard.with_name("changed").replace(shard)
    with pytest.raises(sysmill.Damaged, match=f"{shard.name}: its checksum"):
        dataset.table("functions")[0]


def test_a_changed_shard_is_never_read_out_of_bounds(tmp_path, monkeypatch):
    monkeypatch.setattr("sysmill.reader.fetch.require_checksum", lambda *_: None)  # as if listed so
    rng = random.Random(1)
    write_dataset(tmp_path, [graph(rng, f"f{n}") for n in range(6)])
    (shard,) = (tmp_path / "tables/functions/data").iterdir()
    original, dataset, refused = shard.read_bytes(), sysmill.open(tmp_path), 0
    for at in range(0, len(original), 4):
        shard.unlink()
        wrong = rng.choice([b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", b"\x50\0\0\0", bytes(4)])
        shard.write_bytes((original[:at] + wrong + original[at + 4 :])[: len(original)])
        try:
            batch = dataset.table("functions").take(range(6))
        except sysmill.Damaged as error:
            assert shard.name in str(error)
            refused += 1
        else:
            for feat, found in unbatch(batch):
                assert all(0 <= node < len(feat) for edge in found for node in edge[:2])
    assert refused > 200


def test_more_shards_than_open_files(tmp_path):
    rng = random.Random(0)
    write_dataset(tmp_path, [graph(rng, f"f{n}") for n in range(150)], per_file=1)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    try:
        table = sysmill.open(tmp_path).table("functions")
        batch = table.batches(150, shuffle=False)[0]
        assert batch["num_nodes"].tolist() == table.index["num_nodes"].to_pylist()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_folder_whose_name_is_not_utf8_is_read(tmp_path):
    rows = write_dataset(folder := tmp_path / os.fsdecode(b"caf\xe9"), program_graphs(3))
    assert sysmill.open(folder).table("functions")[0]["feat"].tolist() == dense(rows[0])
