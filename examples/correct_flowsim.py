"""Train a Lightning model to correct flowSim's slowdowns toward those of ns-3.

    python examples/correct_flowsim.py out

Needs the extra `lightning`, and a `flow-paths` table with `context` and the default buckets and
percentiles.
"""

import argparse
import sys

import lightning
import torch
from torch import nn

import sysmill
from sysmill.reader.lightning import DataModule

PERCENTILES, PARAMS = 100, 19
LEVELS = torch.arange(1, PERCENTILES + 1, dtype=torch.float64) / PERCENTILES
IS_HPCC = 10  # its place in `params`
# The ten size buckets of an input map nest in the four of the target.
NESTED = (slice(0, 4), slice(4, 8), slice(8, 9), slice(9, 10))


def ranks(counts):
    """Which of a bucket's sorted flows each percentile is, counted from 1; 0 if it has none."""
    return (((counts[..., None] - 1) * LEVELS).round() + 1) * (counts[..., None] > 0)


def flowsim_estimate(batch):
    """The baseline: flowSim's map of the foreground in the target's buckets, and their counts."""
    foreground = batch["offsets"][:-1]
    slowdowns = batch["features"][foreground, :-PARAMS].unflatten(1, (-1, PERCENTILES))
    weights = batch["feature_weights"][foreground, ::PERCENTILES]
    counts = (weights / (1 - weights.sum(1, keepdim=True))).round()
    # A percentile stands for the flows between the one before it and itself.
    flows = ranks(counts).diff(prepend=torch.zeros_like(counts)[..., None])
    merged, totals = [], []
    for buckets in NESTED:
        values, order = slowdowns[:, buckets].flatten(1).sort()
        up_to = flows[:, buckets].flatten(1).gather(1, order).cumsum(1)
        totals.append(up_to[:, -1])
        merged.append(values.gather(1, torch.searchsorted(up_to, ranks(totals[-1]))))
    return torch.stack(merged, 1).clamp(min=1), torch.stack(totals, 1)


def relative_errors(estimate, batch):
    """Return `[buckets, percentiles]` for the batch's size buckets that have flows."""
    target = batch["target"].view_as(estimate)
    has_flows = batch["target_weights"].view_as(estimate)[:, :, 0] > 0
    return ((estimate - target).abs() / target)[has_flows]


class Corrector(lightning.LightningModule):
    """Adds two things that flowSim leaves out: HPCC's unused bandwidth, and waiting in a queue.

    A few dozen workloads can fit these ten weights. A general network would memorise them.
    """

    def __init__(self):
        super().__init__()
        # Each has a weight for every size bucket, and then a slope.
        self.headroom = nn.Parameter(torch.zeros(len(NESTED) + 1, 1))
        self.queue = nn.Parameter(torch.zeros(len(NESTED) + 1, 1))

    def forward(self, batch):
        flowsim, counts = flowsim_estimate(batch)
        # A queue forms at the last link, if other hosts' flows join the path's there.
        last = batch["offsets"][1:] - 1
        others, params = batch["features"][last, None].tensor_split([-PARAMS], 2)
        weights = batch["feature_weights"][last, None]
        load = (others.clamp(min=1).log() * weights).sum(2, keepdim=True) / PERCENTILES
        stretch = params[..., IS_HPCC, None] * (self.headroom[:-1] + self.headroom[-1] * load) / 5
        # The slowest flows of a bucket met the longest queue. The bound keeps outliers in check.
        place = (ranks(counts) - 0.5) / counts.clamp(min=1)[..., None] - 0.5
        waiting = 2 * load * (self.queue[:-1] + self.queue[-1] * place - 1.7).sigmoid()
        return flowsim * stretch.exp() + waiting

    def training_step(self, batch):
        return relative_errors(self(batch), batch).mean() + 1e-4 * self.queue.square().sum()

    def validation_step(self, batch):
        for name, estimate in (("baseline", flowsim_estimate(batch)[0]), ("model", self(batch))):
            errors = relative_errors(estimate, batch)
            means = {name: errors.mean(), f"{name}_p99": errors[:, 98].mean()}
            self.log_dict(means, batch_size=len(errors))

    test_step = validation_step

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=0.1)
        decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, self.trainer.max_epochs)
        return [optimizer], [decay]


def require_default_maps(dataset, name):
    table = dataset.table(name)
    widths = [spec.shape[1] for key, spec in table.specs().items() if key in ("features", "target")]
    if widths != [1019, 400] or len(table[0]["features"]) == 1:
        sys.exit(
            f"{name!r} is no flow-paths table with context and the default buckets and "
            "percentiles. Build it so, or name another."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="the output of sysmill build")
    parser.add_argument("--table", default="paths")
    parser.add_argument("--epochs", type=int, default=80)
    parser.add_argument("--seed", type=int, default=0)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--fold", type=int, choices=range(1, 6), help="score it in place of test")
    either.add_argument("--test-table", help="score this table's test in place of --table's")
    args = parser.parse_args()
    torch.set_num_threads(1)

    dataset = sysmill.open(args.dataset)
    scored_table = args.test_table or args.table
    for name in (args.table, scored_table):
        require_default_maps(dataset, name)
    fold = args.fold and (args.fold, 5)
    data = DataModule(dataset, args.table, batch_size=8, fold=fold, seed=args.seed)
    model = Corrector()
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=args.epochs,
        check_val_every_n_epoch=args.epochs,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, data)
    split, score = ("val", trainer.validate) if fold else ("test", trainer.test)
    [errors] = score(model, DataModule(dataset, scored_table, 8, fold=fold), verbose=False)

    samples = len(dataset.table(scored_table, split=split, fold=fold))
    for name in ("baseline", "model"):
        figures = f"error {errors[name]:.3f}  at p99 {errors[f'{name}_p99']:.3f}"
        print(f"{name:8}  {split} {figures}  ({samples} samples)")


if __name__ == "__main__":
    try:
        main()
    except sysmill.SysmillError as error:
        sys.exit(str(error))
