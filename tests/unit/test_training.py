"""The training loop: resuming, budgets and non-finite numbers."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from t2f_core.data.photos import PhotoDataset
from t2f_core.errors import InputError
from t2f_core.runtime.device import Runtime
from t2f_core.stylegan.config import GeneratorConfig
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.training.trainer import GanTrainer
from t2f_core.training import checkpoints, loop
from t2f_core.training.config import TrainingConfig
from tests.support.trainers import GAN_CONFIG, make_sampler

BATCH_SIZE = 4
STEP_COUNT = 7


def make_gan_trainer():
    torch.manual_seed(0)
    config = GAN_CONFIG.model_copy(
        update={"total_kimg": 1, "batch": BATCH_SIZE, "learning_rate": 0.01, "augment_target": 0.6}
    )
    generator = Generator(GeneratorConfig(version=2, channels=(8, 8), z_dim=8, hidden_dim=8, w_dim=8, mapping_layers=2))
    photos = PhotoDataset(np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8), np.arange(12))
    runtime = Runtime(torch.device("cpu"), torch.float32)
    trainer = GanTrainer(generator, photos, make_sampler(), config, runtime)
    trainer.augment.rate.fill_(0.5)
    return trainer


def train_gan(steps, directory=None, seed=0, **options):
    """A new trainer's final weights and records. A record covers three steps."""
    trainer = make_gan_trainer()
    config = TrainingConfig(total_kimg=(steps * BATCH_SIZE - 1) / 1000, batch=BATCH_SIZE, learning_rate=0.01)
    records = loop.run_training_loop(
        trainer, config, seed, name="gan", log_every=3 * BATCH_SIZE, checkpoint_directory=directory, **options
    )
    return trainer.state_dict(), records


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def list_checkpoints(directory):
    return sorted(int(path.stem) for path in directory.iterdir())


@pytest.fixture(scope="module")
def uninterrupted():
    return train_gan(STEP_COUNT)


def test_a_run_trains_every_network_and_records_its_last_steps(uninterrupted):
    weights, records = uninterrupted
    changed = {
        name.partition(".")[0]
        for name, start in make_gan_trainer().state_dict().items()
        if (weights[name] != start).any()
    }
    assert changed >= {"generator", "average", "discriminator"}
    assert [record["seen"] for record in records] == [12, 24, 28]


def test_another_seed_gives_other_records(uninterrupted):
    assert train_gan(3, seed=1)[1][0] != uninterrupted[1][0]


def test_a_stopped_run_resumes_to_the_same_weights_and_records(tmp_path, monkeypatch, uninterrupted):
    def interrupt_training(record):
        if record["seen"] == 24:
            raise InterruptedError

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    with pytest.raises(InterruptedError):
        train_gan(STEP_COUNT, tmp_path, on_record=interrupt_training)
    assert list_checkpoints(tmp_path) == [16, 20]
    observed = []
    assert_identical(train_gan(STEP_COUNT, tmp_path, on_record=observed.append), uninterrupted)
    assert [record["seen"] for record in observed] == [24, 28]


def test_a_raised_budget_continues_the_run(tmp_path, uninterrupted):
    train_gan(4, tmp_path)
    observed = []
    assert_identical(train_gan(STEP_COUNT, tmp_path, on_record=observed.append), uninterrupted)
    assert [record["seen"] for record in observed] == [24, 28]
    assert list_checkpoints(tmp_path) == [16, 28]


def test_a_lowered_budget_keeps_the_longer_checkpoint(tmp_path, monkeypatch, uninterrupted):
    train_gan(STEP_COUNT, tmp_path)
    assert_identical(train_gan(2, tmp_path), train_gan(2))
    assert list_checkpoints(tmp_path) == [8, 28]
    monkeypatch.delattr(GanTrainer, "train_step")
    assert_identical(train_gan(STEP_COUNT, tmp_path), uninterrupted)


def test_a_checkpoint_of_a_newer_format_is_rejected(tmp_path):
    checkpoints.CheckpointStore(tmp_path).save(4, {"format": checkpoints.FORMAT_VERSION + 1})
    with pytest.raises(InputError, match="newer t2f"):
        checkpoints.CheckpointStore(tmp_path).load_latest(4)


def test_a_non_finite_loss_stops_the_run_before_the_weights_change():
    trainer = make_gan_trainer()
    trainer.generator.synthesis.const.data[0] = torch.inf
    before = copy.deepcopy(trainer.state_dict())
    with pytest.raises(FloatingPointError, match="discriminator loss is not finite"):
        loop.run_training_loop(trainer, trainer.config, 0, name="gan", log_every=BATCH_SIZE)
    assert_identical(trainer.state_dict(), before)


def test_non_finite_weights_never_replace_a_valid_checkpoint(tmp_path, monkeypatch):
    class NanGradientTrainer(loop.Trainer):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.zeros(1))
            self.optimizers = {"root": torch.optim.SGD(self.parameters())}

        def train_step(self, examples_seen, rng):
            # The loss is always 0, but after the first step its gradient is NaN.
            loss = (self.weight.abs().sqrt() if examples_seen else self.weight.square()).sum()
            self.step_optimizer("root", loss, 0.1)
            return {"loss": loss}

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    config = TrainingConfig(total_kimg=0.004, batch=1, learning_rate=0.1)
    with pytest.raises(FloatingPointError):
        loop.run_training_loop(NanGradientTrainer(), config, 0, name="root", log_every=1, checkpoint_directory=tmp_path)
    assert checkpoints.CheckpointStore(tmp_path).load_latest(4)["networks"]["weight"].isfinite().all()


def test_the_cosine_learning_rate_warms_up_and_decays():
    config = TrainingConfig(total_kimg=1, batch=2, learning_rate=2)
    assert [loop.compute_cosine_lr(config, examples_seen) for examples_seen in (14, 499, 999)] == pytest.approx(
        [1, 1, 0], abs=1e-3
    )
