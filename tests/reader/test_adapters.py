import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import sysmill
from tests.reader.graphs import dense, edges, plain, program_graphs, write_dataset

ROLES = {"sample": "anchor", "same_sample": "positive", "different_sample": "negative"}


def described(graph):
    """Return a DGL graph as `dense` and `edges` do."""
    columns = (*graph.edges(), graph.edata["edge_type"])
    return graph.ndata["feat"].tolist(), list(zip(*(c.tolist() for c in columns), strict=True))


def test_torch_batches_are_the_numpy_ones(table):
    import torch

    for batches in (table.batches(50), table.triplets(20, pool=2)):
        assert [plain(batch) for batch in batches.to_torch()] == [plain(b) for b in batches]
    feat = table.batches(4).to_torch()[0]["feat"]
    assert isinstance(feat, torch.Tensor) and feat.dtype == torch.float32
    with pytest.raises(ValueError, match="unknown layout 'm3'"):
        table.batches(4).to_torch(layout="m3")


@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_loader_gives_the_batches_in_order(table, workers):
    import dgl
    from torch.utils.data import DataLoader

    batches = table.batches(64)
    loader = DataLoader(batches.to_torch(), batch_size=None, num_workers=workers)
    assert [plain(batch) for batch in loader] == [plain(batch) for batch in batches]
    graphs = table.triplets(32, pool=2).to_dgl()
    loader = DataLoader(graphs, batch_size=None, num_workers=workers)
    for batch, expected in zip(loader, graphs, strict=True):
        assert described(batch["pool"][-1]) == described(expected["pool"][-1])
        assert len(dgl.unbatch(batch["sample"])) == expected["sample"].batch_size


def test_dgl_unbatches_into_the_rows(table, rows):
    import dgl

    batches = table.batches(40)
    for graph, batch in zip(pickle.loads(pickle.dumps(batches.to_dgl())), batches, strict=True):
        expected = [(dense(rows[n]), edges(rows[n])) for n in batch["row"]]
        assert [described(one) for one in dgl.unbatch(graph)] == expected


def test_dgl_triplets_have_regraphs_shape(dataset, rows):
    import dgl

    batches = dataset.table("functions", pad=9, self_loops=True).triplets(5, pool=3)
    converted, batch = batches.to_dgl()[1], batches[1]
    assert list(converted) == [*ROLES, "label", "pool"] and converted["label"].tolist() == [0]
    members = [
        *(batch[role]["row"] for role in ROLES.values()),
        *batch["pool"]["row"].reshape(5, 3),
    ]
    for graph, chosen in zip(
        [*map(converted.get, ROLES), *converted["pool"]], members, strict=True
    ):
        expected = [(dense(rows[n], 9), edges(rows[n], pad=9, self_loops=True)) for n in chosen]
        assert [described(one) for one in dgl.unbatch(graph)] == expected
        assert graph.ndata["mask"].sum() == sum(rows[n]["num_nodes"] for n in chosen)


def test_a_dgl_layer_computes_the_same_as_on_dgls_own_batch(dataset):
    import dgl
    import torch

    table = dataset.table("functions", undirected=True, self_loops=True)
    ours, theirs = table.batches(8, shuffle=False).to_dgl()[0], []
    for record in table[:8]:
        theirs.append(dgl.graph((record["src"].tolist(), record["dst"].tolist())))
        theirs[-1].ndata["feat"] = torch.tensor(record["feat"])
    layer, results = dgl.nn.GraphConv(64, 4), []
    for graph in (ours, dgl.batch(theirs)):
        graph.ndata["h"] = layer(graph, graph.ndata["feat"])
        results.append(dgl.mean_nodes(graph, "h"))
    torch.testing.assert_close(*results)
    results[0].sum().backward()


def test_dgl_takes_graphs_without_edges(table):
    batch = table.where(num_edges=0).triplets(2, pool=1).to_dgl()[0]
    assert batch["sample"].num_edges() == batch["pool"][0].in_degrees().sum() == 0


def test_pyg_batches_equal_those_that_pyg_collates(table, rows):
    import torch
    from torch_geometric.data import Batch, Data

    def data(row):
        ends = torch.tensor([row["src"], row["dst"]], dtype=torch.int64)
        types = torch.tensor(row["edge_type"], dtype=torch.uint8)
        return Data(
            x=torch.tensor(dense(row), dtype=torch.float32), edge_index=ends, edge_type=types
        )

    triplets = table.triplets(6, pool=2).to_pyg()[0]
    assert list(triplets) == ["anchor", "positive", "negative", "pool"]
    for ours in (table.batches(30).to_pyg()[0], *triplets.values()):
        theirs = Batch.from_data_list([data(rows[n]) for n in ours.row])
        assert ours.num_graphs == theirs.num_graphs and ours.validate()
        for key in ("x", "edge_index", "edge_type", "batch", "ptr"):
            torch.testing.assert_close(ours[key], theirs[key])
        for one, other in zip(ours.to_data_list(), theirs.to_data_list(), strict=True):
            assert torch.equal(one.edge_index, other.edge_index) and torch.equal(one.x, other.x)


def test_tf_gives_the_same_batches_with_known_shapes(table):
    import tensorflow as tf

    for batches in (table.triplets(20, pool=2, start=1), table.batches(50)):
        converted = batches.to_tf(reshuffle=False)
        assert converted.cardinality() == len(batches)
        for _ in range(2):
            assert [plain(batch) for batch in converted] == [plain(batch) for batch in batches]
    assert converted.element_spec["feat"] == tf.TensorSpec([None, 64], tf.float32)
    assert converted.element_spec["edge_type"] == tf.TensorSpec([None], tf.uint8)
    nodes = converted.map(lambda batch: tf.shape(batch["feat"])[0])
    assert sum(nodes.as_numpy_iterator()) == np.sum(table.index["num_nodes"])


def test_a_large_batch_is_aligned_for_tensorflow_and_still_the_callers_own(table):
    feat, again = (table.batches(len(table))[0]["feat"] for _ in range(2))
    assert feat.nbytes > 1 << 17 and feat.ctypes.data % 64 == 0
    feat += 1
    assert (feat == again + 1).all()


def test_added_columns_reach_records_and_every_adapter(tmp_path):
    added = {"score": pa.float32(), "device": pa.string(), "tags": pa.list_(pa.int64())}
    graphs = [
        row | {"score": n / 2, "device": f"d{n}", "tags": [n] * (n % 3)}
        for n, row in enumerate(program_graphs(20))
    ]
    rows = write_dataset(tmp_path, graphs, added=pa.schema(added))
    table = sysmill.open(tmp_path).table("functions")
    assert [plain(table[5][name]) for name in added] == [rows[5][name] for name in added]

    def check(columns):
        chosen = [rows[n] for n in plain(columns["row"])]
        assert plain(columns["score"]) == [row["score"] for row in chosen]
        assert np.array(columns["device"], "U").tolist() == [row["device"] for row in chosen]
        tags = np.split(np.array(plain(columns["tags"])), plain(columns["tags_offsets"])[1:-1])
        assert [*map(plain, tags)] == [row["tags"] for row in chosen]

    batches, triplets = table.batches(7), table.triplets(3, pool=4)
    from_tf = next(batches.to_tf().as_numpy_iterator())
    for batch in (batches[0], batches.to_torch()[0], batches.to_pyg()[0], from_tf):
        check(batch)
    for graph in (batches.to_dgl()[0], *triplets.to_dgl()[0]["pool"]):
        check(graph.gdata)
        assert graph.row is graph.gdata["row"] and graph.device.type == "cpu"
    one = triplets.to_pyg()[0]["pool"][5]
    assert (one.device, plain(one.tags)) == (rows[one.row]["device"], rows[one.row]["tags"])


def test_pyg_cuts_the_mask_of_a_padded_list_as_it_cuts_the_list(table):
    names = sorted(set(table.index["name"].to_pylist()))
    labelled = table.join({"name": names, "tags": [[1, 2, 3]] * len(names)}, on="name")
    *graphs, padding = labelled.batches(budget=40, fixed_shape=True).to_pyg()[0].to_data_list()
    assert all(graph.tags_mask.tolist() == [True] * 3 for graph in graphs if graph.row >= 0)
    assert padding.tags_mask.tolist() == [False] * len(padding.tags)


EXIT_WHILE_PREFETCHING = """
import time, numpy as np
from sysmill.io.mapped import Spec
from sysmill.reader.adapters.tensorflow import dataset

class Slow(list):
    def __getitem__(self, steps):
        print("begun", flush=True)
        time.sleep(0.3)
        print("ended", flush=True)
        return super().__getitem__(steps)

batches = Slow([{"x": np.zeros(100_000)}] * 50)
iterator = iter(dataset(lambda _: batches, {"x": Spec(np.float64)}, 50).prefetch(3))
next(iterator)
"""


def test_python_exits_while_tensorflow_prefetches():
    command = [sys.executable, "-c", EXIT_WHILE_PREFETCHING]
    output = subprocess.run(command, capture_output=True, timeout=120, check=True).stdout
    assert output.count(b"begun") == output.count(b"ended") > 2
