"""The script of each torchrun process in test_distributed.py. Each rank has its own directory, as a host would."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from t2f_core.runtime.device import Runtime
from t2f_core.runtime.torchrun import join_process_group
from tests.support.trainers import SPLITTABLE, make_trainer, train_steps

STEP_COUNT = 4
RESUME_STEP = 2


def train_recording_gradients(trainer):
    """Train `trainer`, and also return the gradients that each update used."""
    gradients = []

    def record_gradients(optimizer, *_):
        gradients.append([weight.grad.cpu().clone() for weight in optimizer.param_groups[0]["params"]])

    for optimizer in trainer.optimizers.values():
        optimizer.register_step_pre_hook(record_gradients)
    observed = []
    weights, records = train_steps(trainer, STEP_COUNT, on_record=observed.append)
    return {"weights": weights, "records": records, "gradients": gradients, "observed": observed}


def run_scenarios(name, runtime, directory):
    """Train `name` uninterrupted, resumed from two processes' checkpoint, and resumed from one process's."""
    result = train_recording_gradients(make_trainer(name, runtime))
    train_steps(make_trainer(name, runtime), RESUME_STEP, directory / "stopped")
    if runtime.distributed.is_main_process:
        shutil.copytree(directory / "stopped", directory / "resumed")
        single_process = Runtime(runtime.device, runtime.dtype)
        train_steps(make_trainer(name, single_process), RESUME_STEP, directory / "from-one")
    for scenario in ("resumed", "from-one"):
        observed = []
        trainer = make_trainer(name, runtime)
        weights, records = train_steps(trainer, STEP_COUNT, directory / scenario, on_record=observed.append)
        result[scenario] = weights, records, observed
    return result


def train_with_non_finite_loss(runtime):
    """The error message and the weights after a step whose loss is non-finite on rank 1 only."""
    trainer = make_trainer("flow", runtime)
    if not runtime.distributed.is_main_process:
        trainer.pairs.latents[:] = torch.inf
    with pytest.raises(FloatingPointError) as caught:
        train_steps(trainer, 1)
    return str(caught.value), train_steps(trainer, 0)[0]


def main(output_directory, device):
    torch.backends.cudnn.allow_tf32 = False
    runtime = Runtime.from_options(device, "fp32")
    with join_process_group(runtime.device) as distributed:
        runtime = replace(runtime, distributed=distributed)
        directory = output_directory / str(distributed.rank)
        results = {name: run_scenarios(name, runtime, directory / name) for name in SPLITTABLE}
        results["other seeds"] = train_steps(make_trainer("stylegan2", runtime, seed=distributed.rank), 1)[0]
        results["non-finite"] = train_with_non_finite_loss(runtime)
        torch.save(results, output_directory / f"{distributed.rank}.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
