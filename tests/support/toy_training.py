"""The toy pipeline's training: t2f's loop and checkpoints on one weight, which is slow while `hold-draw` exists."""

import os
import time
from pathlib import Path

import torch

from t2f_core.training import loop
from t2f_core.training.config import TrainingConfig
from t2f_tasks.common.checkpoints import prepare_checkpoint_directory


class CountingTrainer(loop.Trainer):
    def __init__(self):
        super().__init__()
        self.step_count = torch.nn.Parameter(torch.zeros(()), requires_grad=False)
        self.optimizers = {}

    def train_step(self, examples_seen, rng):
        signals = Path(os.environ["SIGNALS"])
        self.step_count += 1
        with (signals / "steps").open("a") as file:
            print(int(self.step_count), file=file)
        if (signals / "hold-draw").exists():
            time.sleep(0.5)
        return {"loss": self.step_count}


if __name__ == "__main__":
    loop.SAVE_EVERY_SECONDS = 1
    config = TrainingConfig(total_kimg=2, batch=1, learning_rate=1)
    directory = prepare_checkpoint_directory("draw", [])
    loop.run_training_loop(CountingTrainer(), config, 0, name="draw", log_every=1000, checkpoint_directory=directory)
