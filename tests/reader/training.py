"""A model that notes what it is given. As a script, one rank of a run on two."""

import json
import os
import sys
from pathlib import Path

import lightning.pytorch as pl
import torch

from sysmill.reader.lightning import DataModule

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Witness(pl.LightningModule):
    def __init__(self, fail_at=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.seen, self.validated, self.fail_at = [], [], fail_at

    def training_step(self, batch, number):
        if self.global_step == self.fail_at:
            raise RuntimeError("the machine is going down")
        self.seen.append([self.current_epoch, number, batch["row"].tolist()])
        return (self.weight * batch["feat"].mean()) ** 2

    def validation_step(self, batch, number):
        self.validated.append(batch["row"].tolist())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(module, resume=None, model=None, **settings):
    settings = {"enable_checkpointing": "callbacks" in settings, "max_epochs": 3, **settings}
    trainer = pl.Trainer(accelerator="cpu", num_sanity_val_steps=0, **QUIET, **settings)
    trainer.fit(model or Witness(), datamodule=module, ckpt_path=resume)
    return trainer


def run_rank(dataset, folder, *runs):
    # Meeting in a file keeps torch from listening on every interface.
    rank, meeting = int(os.environ["LOCAL_RANK"]), f"file://{folder}/meeting-{runs[0]}"
    torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=2)
    checkpoint = f"{folder}/stopped.ckpt"
    settings = {"unbroken": {}, "stopped": {"max_steps": 9}, "resumed": {"resume": checkpoint}}
    for run in runs:
        module = DataModule(dataset, "functions", 16, seed=5)
        trainer = fit(module, devices=2, strategy="ddp", **settings[run])
        if run == "stopped":
            trainer.save_checkpoint(checkpoint)
        model = trainer.lightning_module
        Path(folder, f"{run}-{rank}.json").write_text(json.dumps([model.seen, model.weight.item()]))


if __name__ == "__main__":
    run_rank(*sys.argv[1:])
