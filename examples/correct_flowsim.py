"""Train a Lightning model to correct flowSim's slowdowns toward those of ns-3.

    python examples/correct_flowsim.py out

Needs the extra `lightning`, and a `flow-paths` table with the default buckets and percentiles.
"""

import argparse
import sys
import tempfile

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

import sysmill
from sysmill.reader.lightning import DataModule

PERCENTILES, PARAMS = 100, 19
LEVELS = torch.arange(1, PERCENTILES + 1) / PERCENTILES
# The ten size buckets of an input map nest in the four of the target.
NESTED = (slice(0, 4), slice(4, 8), slice(8, 9), slice(9, 10))


def flowsim_estimate(batch):
    """The baseline: flowSim's map of the foreground, merged into the target's buckets."""
    foreground = batch["offsets"][:-1]
    slowdowns = batch["features"][foreground, :-PARAMS].unflatten(1, (-1, PERCENTILES))
    weights = batch["feature_weights"][foreground].view_as(slowdowns)
    merged = []
    for buckets in NESTED:
        values, order = slowdowns[:, buckets].flatten(1).sort()
        mass = weights[:, buckets].flatten(1).gather(1, order).cumsum(1)
        # The factor keeps rounding from stepping over a value that sits exactly at a level.
        merged.append(values.gather(1, torch.searchsorted(mass, mass[:, -1:] * LEVELS * 0.999999)))
    return torch.stack(merged, 1).clamp(min=1)


def path_features(batch):
    """For each path: the mean log slowdown of its foreground and of all its maps, and its setup."""
    offsets = batch["offsets"]
    slowdowns = batch["features"][:, :-PARAMS].clamp(min=1).log()
    of_map = (slowdowns * batch["feature_weights"].float()).sum(1, keepdim=True) / PERCENTILES
    of_path = torch.segment_reduce(of_map, "mean", offsets=offsets)
    params = batch["features"][offsets[:-1], -PARAMS:].log1p()
    return torch.cat([of_map[offsets[:-1]], of_path, params], 1)


def relative_errors(estimate, batch):
    """Return `[buckets, percentiles]` for the batch's size buckets that have flows."""
    target = batch["target"].view_as(estimate)
    has_flows = batch["target_weights"].view_as(estimate)[:, :, 0] > 0
    return ((estimate - target).abs() / target)[has_flows]


class Corrector(lightning.LightningModule):
    """One small network, shared by all cells of the map, gives a factor for flowSim's value."""

    def __init__(self, width=32):
        super().__init__()
        self.path = nn.Linear(2 + PARAMS, width)
        self.bucket = nn.Parameter(torch.zeros(len(NESTED), 1, width))
        self.cell = nn.Linear(3, width)
        self.head = nn.Linear(width, 1)
        # Training starts from flowSim's own answer.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, batch):
        logs = flowsim_estimate(batch).log()
        cells = torch.stack(torch.broadcast_tensors(logs, logs.mean(2, keepdim=True), LEVELS), 3)
        hidden = self.cell(cells) + self.bucket + self.path(path_features(batch))[:, None, None]
        return (logs + self.head(hidden.relu())[..., 0]).exp()

    def training_step(self, batch):
        return relative_errors(self(batch), batch).mean()

    def validation_step(self, batch):
        errors = relative_errors(self(batch), batch)
        self.log("val", errors.mean(), batch_size=len(errors))

    def test_step(self, batch):
        for name, estimate in (("baseline", flowsim_estimate(batch)), ("model", self(batch))):
            errors = relative_errors(estimate, batch)
            means = {name: errors.mean(), f"{name}_p99": errors[:, 98].mean()}
            self.log_dict(means, batch_size=len(errors))

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="the output of sysmill build")
    parser.add_argument("--table", default="paths")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    torch.set_num_threads(1)

    dataset = sysmill.open(args.dataset)
    specs = dataset.table(args.table).specs()
    if [specs[key].shape[1] for key in ("features", "target") if key in specs] != [1019, 400]:
        sys.exit(f"{args.table!r} is no flow-paths table with the default buckets and percentiles.")
    data = DataModule(dataset, args.table, batch_size=8, seed=args.seed)
    with tempfile.TemporaryDirectory() as folder:
        best = ModelCheckpoint(folder, monitor="val")
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=args.epochs,
            callbacks=[best],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(Corrector(), data)
        print(f"best val error {best.best_model_score:.3f}", file=sys.stderr)
        [errors] = trainer.test(datamodule=data, ckpt_path="best", verbose=False)

    samples = len(dataset.table(args.table, split="test"))
    for name in ("baseline", "model"):
        figures = f"error {errors[name]:.3f}  at p99 {errors[f'{name}_p99']:.3f}"
        print(f"{name:8}  test {figures}  ({samples} samples)")


if __name__ == "__main__":
    try:
        main()
    except sysmill.SysmillError as error:
        sys.exit(str(error))
