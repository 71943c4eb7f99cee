"""The reader's options on windows that span rows: the runs of a `flow-networks` table."""

import numpy as np
import pytest

import sysmill
from tests import support
from tests.flows.networks import write_network


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for seed in range(3):
        write_network(root / f"runs/w{seed}", seed, 20 + seed, ["dctcp", "hpcc"])
    tables = {"flows": {"kind": "flow-networks", "inputs": ["runs"]}}
    return sysmill.open(support.build(root, tables))


def test_a_run_takes_a_label_and_a_weight_that_its_flows_share(dataset):
    table = dataset.table("flows", unit="run")
    table = table.join({"run": ["dctcp", "hpcc"], "y": [0, 1]}, on="run")
    backwards = table.select(np.arange(len(table))[::-1])
    assert backwards.batches(6, weights="y")[0]["y"].tolist() == [1] * 6


def test_flows_may_share_a_label_through_lines_of_their_own(dataset):
    table = dataset.table("flows", unit="run")
    table = table.join({"flow": range(30), "y": [7] * 30}, on="flow")
    assert table.batches(6)[0]["y"].tolist() == [7] * 6


def test_the_first_flow_never_stands_for_its_run(dataset):
    table = dataset.table("flows", unit="run")
    of_flows = table.join({"flow": range(30), "y": range(30)}, on="flow")
    for wrong in of_flows, dataset.table("flows", unit="run", columns=["size", "src"]):
        with pytest.raises(sysmill.UsageError, match=r"column '(y|src)' differs among rows"):
            wrong.batches(2)
    with pytest.raises(sysmill.UsageError, match="weight differs"):
        table.batches(2, weights="size")


def test_stats_of_runs_have_links_and_edges(dataset):
    table = dataset.table("flows", unit="run")
    stats, [batch] = table.stats(), table.batches(6)
    for key in ("size", "link_load", "edge_share"):
        assert stats[key].mean == pytest.approx(batch[key].mean())
        assert stats[key].present == len(batch[key])


def test_runs_have_one_shape_without_any_column_of_flows(dataset):
    table = dataset.table("flows", unit="run", columns=["link_load"])
    batches = list(table.batches(budget=50, fixed_shape=True))
    assert len({tuple(map(len, batch.values())) for batch in batches}) == 1
    assert sum(batch["flows_mask"].sum() for batch in batches) == len(table)
