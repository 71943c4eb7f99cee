"""Train a DGL network to find a function among those compiled for another architecture.

    python examples/function_search.py out

Needs the extra `dgl`, and a `binary-graphs` table whose binaries have symbols.
"""

import argparse
import copy
import sys

import dgl
import numpy as np
import pyarrow.compute as pc
import torch
from torch import nn

import sysmill
from sysmill.reader import retrieval


def pooled_features(graphs):
    """The baseline's embedding: how often each token occurs in a function, on a log scale."""
    return dgl.sum_nodes(graphs, "feat").log1p()


class Encoder(nn.Module):
    """Two rounds of messages between basic blocks, then a sum over each function."""

    def __init__(self, n_features, width=64):
        super().__init__()
        self.block = nn.Linear(n_features, width)
        self.rounds = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(2))
        self.head = nn.Sequential(
            nn.Linear(width + n_features, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 128)
        )

    def forward(self, graphs):
        state = self.block(graphs.ndata["feat"].log1p()).relu()
        for layer in self.rounds:
            neighbours = dgl.ops.copy_u_sum(graphs, state)
            state = state + layer(torch.cat([state, neighbours], 1)).relu()
        summed = dgl.ops.segment_reduce(graphs.batch_num_nodes(), state).log1p()
        embedding = self.head(torch.cat([summed, pooled_features(graphs)], 1))
        return nn.functional.normalize(embedding)


def contrastive_loss(anchors, positives, temperature=0.1):
    """Each anchor has to pick its own positive from all those of the batch."""
    similarity = anchors @ positives.T / temperature
    return nn.functional.cross_entropy(similarity, torch.arange(len(anchors)))


@torch.no_grad()
def search(embed, table, opt, pool):
    """Return MRR, recall@1 and the number of queries, with each architecture searched in turn."""
    vectors = torch.cat([embed(graphs) for graphs in table.batches(256, shuffle=False).to_dgl()])
    archs, opts = (np.array(table.index[label].to_pylist()) for label in ("arch", "opt"))
    results = []
    for arch in np.unique(archs[opts == opt]).tolist():
        # Without the target's other levels, every query comes from another architecture.
        rows = table.where((pc.field("arch") != arch) | (pc.field("opt") == opt))
        kept = vectors[(archs != arch) | (opts == opt)]
        results.append(retrieval(rows, kept, pool=pool, target=(arch, opt)))
    if not results:
        sys.exit(f"{table} has no function built at {opt}. Name another level with --opt.")
    queries = [result.queries for result in results]
    mrr, recall = np.average([(r.mrr, r.recall[1]) for r in results], axis=0, weights=queries)
    return mrr, recall, sum(queries)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="the output of sysmill build")
    parser.add_argument("--table", default="functions")
    parser.add_argument("--opt", default="O2", help="the level of the binaries that are searched")
    parser.add_argument("--pool", type=int, default=32, help="wrong candidates for each query")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    torch.set_num_threads(1)

    dataset = sysmill.open(args.dataset)
    if dataset.kind(args.table) != "binary-graphs":
        sys.exit(f"{args.table!r} is no binary-graphs table. Name another with --table.")
    train, val, test = (
        dataset.table(args.table, split=split, undirected=True)
        for split in ("train", "val", "test")
    )
    # First, so that a pool which is too large for `test` is refused before the training.
    baseline = search(pooled_features, test, args.opt, args.pool)
    model = Encoder(train.specs()["feat"].shape[1])
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    best_mrr, best = 0, model
    for epoch in range(args.epochs):
        model.train()
        for batch in train.triplets(128, seed=args.seed, epoch=epoch).to_dgl():
            both = model(dgl.batch([batch["sample"], batch["same_sample"]]))
            optimizer.zero_grad()
            contrastive_loss(*both.chunk(2)).backward()
            optimizer.step()
        if epoch % 5 == 4 or epoch == args.epochs - 1:
            mrr, _, _ = search(model.eval(), val, args.opt, args.pool)
            print(f"epoch {epoch + 1}: val MRR {mrr:.3f}", file=sys.stderr)
            if mrr > best_mrr:
                best_mrr, best = mrr, copy.deepcopy(model)

    trained = search(best, test, args.opt, args.pool)
    for name, (mrr, recall, queries) in (("baseline", baseline), ("model", trained)):
        print(f"{name:8}  test MRR {mrr:.3f}  recall@1 {recall:.3f}  ({queries} queries)")


if __name__ == "__main__":
    try:
        main()
    except sysmill.SysmillError as error:
        sys.exit(str(error))
