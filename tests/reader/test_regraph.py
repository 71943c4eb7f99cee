import json
import os
import pickle
import pickletools
import random

import pytest

import sysmill
from sysmill.reader import open_regraph
from sysmill.reader.exports import export
from tests import support
from tests.reader.graphs import dense, edges, plain, unbatch


@pytest.fixture(scope="module")
def exported(written, tmp_path_factory):
    folder = tmp_path_factory.mktemp("regraph") / "export"
    options = "--as", "regraph", folder, "--folds", 3, "--json"
    assert json.loads(support.sysmill("export", written[0], "functions", *options).stdout)
    return folder


def expected_graph(row):
    return dense(row), [edge[:2] for edge in edges(row, undirected=True, self_loops=True)]


def test_dgl_loads_row_i_as_graph_i(exported, rows):
    import dgl

    graphs, _ = dgl.load_graphs(str(exported / "dgl_graphs.dgl"))
    for graph, row in zip(graphs, rows, strict=True):
        pairs = list(zip(*(ends.tolist() for ends in graph.edges()), strict=True))
        assert (graph.ndata["feat"].tolist(), pairs) == expected_graph(row)


@pytest.mark.parametrize(("split", "word"), [("train", "train"), ("val", "test")])
@pytest.mark.parametrize("k", [0, 1, 3])
def test_an_index_lists_the_functions_with_several_variants(
    exported, dataset, rows, split, word, k
):
    chosen = dataset.table("functions", split=split, fold=(k, 3) if k else None)
    addresses, functions = set(chosen.index["address"].to_pylist()), {}
    for number, row in enumerate(rows):
        if row["address"] in addresses and row["symbol"]:
            labels = {key: row[key] for key in ("binary", "name", "arch", "opt", "compiler")}
            functions.setdefault((row["binary"], row["name"]), []).append(
                labels | {"index": number}
            )
    content = (exported / f"index_{word}_data{f'_{k}' if k else ''}.pkl").read_bytes()
    index = pickle.loads(content)
    assert (index["adj"], index["feature_len"], content[:2]) == (9, 64, b"\x80\x04")
    assert not any("GLOBAL" in opcode.name for opcode, _, _ in pickletools.genops(content))
    listed = {(b, name): v for b, names in index["data"].items() for name, v in names.items()}
    assert listed == {key: variants for key, variants in functions.items() if len(variants) > 1}


def test_an_export_opens_again(exported, rows):
    for k_fold in (0, 2):
        table = open_regraph(exported, k_fold=k_fold).table("functions", split="val")
        batch = pickle.loads(pickle.dumps(table)).take(range(len(table)))
        found = [(feat, [edge[:2] for edge in pairs]) for feat, pairs in unbatch(batch)]
        originals = [rows[number] for number in table.index["index"].to_pylist()]
        assert found == [expected_graph(row) for row in originals] != []
        assert table.index["group"].to_pylist() == [row["name"] for row in originals]
        assert not batch["edge_type"].any() and table.triplets(4, pool=2, mode="cross")[0]


def test_an_export_never_mixes_with_other_files_or_leaves_a_part(dataset, tmp_path):
    (tmp_path / "notes.txt").touch()
    arguments = "export", dataset.location, "functions", tmp_path, "--as"
    assert "not an empty folder" in support.sysmill(*arguments, "regraph", expect=2).stderr
    assert "regraph or redis" in support.sysmill(*arguments, "m3", expect=2).stderr
    with pytest.raises(ValueError, match="Did you mean 'regraph'"):
        export(dataset, "functions", "ReGraph", tmp_path / "new")
    with pytest.raises(ValueError, match="no option 'folds'"):
        export(dataset, "functions", "redis", "folder", folds=3)
    with (
        pytest.raises(ZeroDivisionError),
        sysmill.reader.exports.new_folder(tmp_path / "new") as new,
    ):
        (new / "half").write_text(str(1 / 0))
    assert os.listdir(tmp_path) == ["notes.txt"]


@pytest.fixture
def foreign(tmp_path):
    """Write a folder as someone else's script would, and return the graphs in it."""
    import dgl
    import torch

    def write(change=lambda graph: graph):
        graphs = []
        for number in range(6):
            graph = dgl.graph(([0, 2, 2, 1], [1, 0, 0, 1]), num_nodes=3 + number)
            if number % 2:
                graph.ndata["depth"] = torch.arange(3 + number)
                graph.edata["weight"] = torch.ones(4, 2, dtype=torch.float64)
            graph.ndata["feat"] = torch.randn(3 + number, 5)
            graphs.append(change(graph))
        dgl.save_graphs(str(tmp_path / "dgl_graphs.dgl"), graphs, {"labels": torch.arange(6)})
        for word, numbers in (("train", [5, 0, 3, 2]), ("test", [1, 4])):
            variants = [{"index": n, "arch": "x86", "opt": f"O{n}", "size": 1.5} for n in numbers]
            data = {"uboot": {f"{word}_a": variants[:2], f"{word}_b": variants[2:]}}
            index = {"adj": 8, "feature_len": 5, "data": data}
            (tmp_path / f"index_{word}_data.pkl").write_bytes(pickle.dumps(index))
        return graphs

    return write


@pytest.mark.parametrize("formats", [["coo", "csr", "csc"], ["coo", "csr"], "coo"], ids=str)
def test_a_folder_that_dgl_wrote_opens(foreign, tmp_path, formats):
    graphs, dataset = foreign(lambda graph: graph.formats(formats)), open_regraph(tmp_path)
    assert dataset.splits("functions") == {"train": 4, "val": 2}
    for record, number in zip(dataset.table("functions"), [5, 0, 3, 2, 1, 4], strict=True):
        assert plain(record)["feat"] == graphs[number].ndata["feat"].tolist()
        assert (record["src"].tolist(), record["dst"].tolist()) == ([0, 2, 2, 1], [1, 0, 0, 1])
        assert (record["opt"], record["compiler"]) == (f"O{number}", "unknown")
    padded = dataset.table("functions", split="train", pad=8).triplets(2).to_dgl()[0]["sample"]
    assert padded.ndata["feat"].shape == (16, 5)
    with pytest.raises(sysmill.UsageError, match=r"has no index_train_data_2\.pkl"):
        open_regraph(tmp_path, k_fold=2)


def with_feat(graph, feat):
    graph.ndata.pop("feat")
    graph.ndata.update({} if feat is None else {"feat": feat})
    return graph


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g.int(), "int64 ids"),
        (lambda g: g.formats("csr"), "COO format"),
        (lambda g: with_feat(g, None), r'no ndata\["feat"\]'),
        (lambda g: with_feat(g, g.ndata["feat"].double()), r"not float32 \[nodes, 5\]"),
        (lambda g: with_feat(g, g.ndata["feat"][:, :4]), r"not float32 \[nodes, 5\]"),
    ],
)
def test_another_layout_is_an_error(foreign, tmp_path, change, message):
    foreign(change)
    with pytest.raises(sysmill.BadInput, match=rf"dgl_graphs\.dgl: byte \d+: graph 0 .*{message}"):
        open_regraph(tmp_path)


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickle_cannot_run_code(foreign, tmp_path):
    foreign()
    (tmp_path / "index_test_data.pkl").write_bytes(pickle.dumps(MakesFolder(tmp_path / "ran")))
    with pytest.raises(
        sysmill.BadInput, match=r"index_test_data\.pkl.*mkdir, which could run code"
    ):
        open_regraph(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["dgl_graphs.dgl", "index_train_data.pkl"])
def test_a_changed_file_gives_an_error_or_graphs_in_bounds(foreign, tmp_path, name):
    foreign()
    rng, path, refused = random.Random(0), tmp_path / name, 0
    original = path.read_bytes()
    for _ in range(400):
        content, at = bytearray(original), rng.randrange(4096 * (".dgl" in name), len(original))
        content[at] = rng.choice([0, 1, 6, 0x80, 0xFF])
        path.unlink()
        path.write_bytes(content[: at if rng.random() < 0.1 else None])
        try:
            table = open_regraph(tmp_path).table("functions")
            graphs = unbatch(table.take(range(len(table))))
        except sysmill.BadInput:
            refused += 1
        else:
            assert all(0 <= n < len(feat) for feat, pairs in graphs for e in pairs for n in e[:2])
    assert refused > 150
