import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import sysmill
from sysmill.kinds.loader import Edges, Graphs, Lookup, Nodes
from sysmill.kinds.parquet_kind import ParquetRows
from sysmill.kinds.parquet_loader import ParquetLoader
from tests.reader.graphs import plain
from tests.reader.rows import length_of, write_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*found no label")
LABELS = {
    "word": ["004", "001", None, "zzz"],
    "score": [4.5, 1.5, 9, 9],
    "note": ["NA", "b", "", ""],
}


@pytest.fixture
def numbers(tmp_path):
    return write_rows(tmp_path / "out", [10, 20])


def saved(folder, form):
    if form == "parquet":
        pq.write_table(pa.table(LABELS), folder / "labels.parquet")
    elif form in ("csv", "tsv"):
        text = "\ufeffword,score,note\r\n004,4.5,NA\r\n001,1.5,b\r\n,,\r\n,,\r\n\r\n"
        (folder / f"labels.{form}").write_text(text.replace(",", "\t") if form == "tsv" else text)
    else:
        return {"dict": LABELS, "records": pa.table(LABELS).to_pylist()}[form]
    return folder / f"labels.{form}"


@pytest.mark.parametrize("form", ["csv", "tsv", "parquet", "dict", "records"])
def test_labels_reach_records_batches_filters_and_arrow(numbers, tmp_path, form):
    with pytest.warns(UserWarning, match="18 of 30 rows found no label"):
        table = numbers.join(saved(tmp_path, form), on="word")
    table = pickle.loads(pickle.dumps(table))
    scores, notes = [None, 1.5, None, None, 4.5] * 6, [None, "b", None, None, "NA"] * 6
    assert [(record["score"], record["note"]) for record in table] == [
        *zip(scores, notes, strict=True)
    ]
    assert pa.table(table)["score"].to_pylist() == scores and table.unlabelled == 18
    [batch] = table.batches(30)
    np.testing.assert_array_equal(batch["score"], np.array(scores, float)[batch["row"]])
    assert batch["note"] == [notes[row] for row in batch["row"]]
    chosen = table.where(pc.field("score") > 2).select([1, 0])
    assert (chosen.take([0, 1])["number"].tolist(), chosen.unlabelled) == ([9, 4], 0)


def test_labels_join_on_several_columns_and_may_be_lists(table, rows):
    keys = sorted({(row["name"], row["arch"]) for row in rows})[::2]
    vectors = [[n] * (n % 3) for n in range(len(keys))]
    labels = {"name": [k[0] for k in keys], "arch": [k[1] for k in keys], "vector": vectors}
    known = dict(zip(keys, vectors, strict=True))
    for graphs in table.join(labels, on=["name", "arch"]).triplets(9, pool=2)[0].values():
        found = np.split(graphs["vector"], graphs["vector_offsets"][1:-1])
        expected = [known.get((rows[n]["name"], rows[n]["arch"]), []) for n in graphs["row"]]
        assert [*map(plain, found)] == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"word": ["a", "b", "a"], "y": [1, 2, 3]}, "repeat a key.*'word': 'a'"),
        ({"words": ["a"], "y": [1]}, "Did you mean 'words'"),
        ({"word": ["a"], "even": [1]}, "both have a column 'even'"),
        ({"word": ["a"], "row": [1]}, "both have a column 'row'"),
        ({"word": ["a"]}, "no column besides"),
        ("absent.csv", "cannot read absent.csv"),
        (7, "anything that pyarrow.table takes"),
    ],
)
def test_labels_that_cannot_be_joined_say_why(numbers, labels, message):
    with pytest.raises(sysmill.UsageError, match=message):
        numbers.join(labels, on="word")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["18446744073709551615", "", "7"], [2**64 - 1, None, 7]),
        (["0xffffffff81000001", "0x10", "NA"], [0xFFFFFFFF81000001, 16, None]),
        (["9223372036854775809", "-1", "2"], ["9223372036854775809", "-1", "2"]),
        (["-9223372036854775807", "-1", "2"], [1 - 2**63, -1, 2]),
        (["1e30", "-1", "2.5"], [1e30, -1, 2.5]),
    ],
)
def test_integers_in_a_csv_keep_every_digit(numbers, tmp_path, cells, expected):
    lines = [f"{number},{cell}\n" for number, cell in enumerate(cells)]
    (path := tmp_path / "labels.csv").write_text("number,y\n" + "".join(lines))
    table = numbers.join(path, on="number")
    assert [table[row]["y"] for row in range(3)] == expected


def test_a_csv_in_utf_16_is_refused_with_the_encoding_to_use(numbers, tmp_path):
    (path := tmp_path / "labels.csv").write_text("word,y\na,1\n", "utf-16")
    with pytest.raises(sysmill.UsageError, match="in UTF-8"):
        numbers.join(path, on="word")


def test_select_takes_numbers_or_a_mask(numbers):
    assert [record["number"] for record in numbers.select([5, -1, 5])] == [5, 29, 5]
    assert plain(numbers.select(np.arange(30) > 27).columns("number")[0]) == [28, 29]
    assert len(numbers.select([])) == 0
    with pytest.raises(sysmill.UsageError, match=r"shape \[30\]"):
        numbers.select([True, False])


def test_where_names_columns_of_the_data_and_the_index_together(numbers):
    chosen = numbers.where(
        (pc.field("even") > 10) & (pc.field("group") != "g4"), word=["001", "002"]
    )
    assert plain(chosen.columns("number")[0]) == [16, 22, 26]


def test_columns_picks_from_the_data_the_index_and_the_labels(numbers, dataset, rows):
    picked = numbers.dataset.table("functions", columns=["items", "group", "score"])
    with pytest.raises(sysmill.UsageError, match="unknown column 'score'"):
        picked.batches(4)
    picked = picked.join(LABELS, on="word")
    batch = picked.take([4, 1])
    assert (
        batch.keys() == picked.specs().keys() == {"row", "items", "items_offsets", "group", "score"}
    )
    assert (batch["group"], plain(batch["score"])) == (["g1", "g0"], [4.5, 1.5])
    assert picked[4].keys() == {*pa.table(picked).column_names} == {"items", "group", "score"}
    assert "note" in numbers.dataset.table("functions", columns=["even"]).join(LABELS, "word")[0]

    batch = dataset.table("functions", columns=["opt", "node_address"]).take([7])
    assert (batch["opt"], plain(batch["node_address"])) == (
        [rows[7]["opt"]],
        rows[7]["node_address"],
    )
    assert {"feat", "src", "dst"} < batch.keys()


def test_a_table_is_known_by_its_content(numbers, tmp_path):
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    assert repr(sysmill.open(tmp_path / "copy").table("functions")) == repr(numbers)
    others = [numbers.select([1]), numbers.select([2]), write_rows(tmp_path / "other", [20, 10])]
    others += [numbers.join(LABELS | {"score": [n] * 4}, on="word") for n in (1, 2)]
    assert len({repr(table) for table in (numbers, *others)}) == 6
    assert "where(word='001'): 6 rows, version 1" in repr(numbers.where(word="001"))


class Stars(ParquetLoader):
    """A row is a hub with an edge from each of its items."""

    row_keys = ("number",)

    def further_columns(self):
        return [
            Lookup.by_key(pa.table({"group": ["g2", "g0"], "load": [2, 9]}), self.stored, "group")
        ]

    def graphs(self, batch):
        counts = np.diff(batch["items_offsets"])
        ends = np.stack([np.arange(counts.sum()), np.arange(len(counts)).repeat(counts)])
        hubs = Nodes(np.ones_like(counts), {"even": batch["even"]})
        nodes = {"item": Nodes(counts, {"x": batch["items"]}), "hub": hubs}
        return Graphs(nodes, {("item", "of", "hub"): Edges(counts, ends, {"w": -batch["items"]})})


@pytest.fixture
def stars(numbers, monkeypatch):
    monkeypatch.setattr(ParquetRows, "loader", Stars)
    return numbers.dataset


def test_a_loader_offers_further_columns_and_row_numbers(stars):
    assert plain(stars.table("functions", columns=["load"]).take([7, 4, 0])["load"]) == [2, -1, 9]
    chosen = stars.table("functions").where(load=2)
    assert plain(chosen.columns("number")[0]) == [6, 7, 8]
    assert plain(chosen.take([2, 0])["number"]) == [2, 0] and chosen[1]["number"] == 1


def test_a_loader_gives_heterogeneous_graphs_to_dgl_and_pyg(stars):
    import dgl

    batches = stars.table("functions").join(LABELS, on="word").batches(12, shuffle=False)
    ours, theirs = batches.to_dgl()[0], batches.to_pyg()[0]
    assert (
        plain(ours.row) == plain(theirs.row) == [*range(12)]
        and ours.score[4] == theirs.score[4] == 4.5
    )
    for n, (one, other) in enumerate(zip(dgl.unbatch(ours), theirs.to_data_list(), strict=True)):
        assert plain(one.nodes["item"].data["x"]) == plain(other["item"].x) == [n] * length_of(n)
        assert plain(one.edges["of"].data["w"]) == plain(other["of"].w) == [-n] * length_of(n)
        assert [*map(plain, one.edges())] == plain(other["of"].edge_index)


@pytest.mark.parametrize("as_runs", [False, True])
def test_rows_in_a_run_share_their_label(tmp_path, monkeypatch, as_runs):
    if as_runs:
        monkeypatch.setattr("sysmill.reader.sources._MANY_ROWS", 1)
        monkeypatch.setattr("sysmill.reader.sources._LONG_RUN", 1)
    groups = [9, 0, 4, 5, 2]  # of three rows each
    labels = {"group": [f"g{n}" for n in groups], "y": groups, "text": [*map(str, groups)]}
    labels["pair"] = pa.array([[n, n] for n in groups], pa.list_(pa.int32(), 2))
    labels["list"] = [[n] * (n % 3) for n in groups]
    table = write_rows(tmp_path, [10, 20], cache=tmp_path / "cache").join(labels, on="group")
    [batch] = table.batches(30)
    expected = [n if n in groups else None for n in batch["row"] // 3]
    assert batch["y"].tolist() == [-1 if n is None else n for n in expected]
    assert batch["pair"].tolist() == [[n, n] for n in batch["y"]]
    assert batch["text"] == [None if n is None else str(n) for n in expected]
    assert batch["list"].tolist() == [n for n in expected if n for _ in range(n % 3)]
    assert [table[row]["y"] for row in batch["row"]] == expected
