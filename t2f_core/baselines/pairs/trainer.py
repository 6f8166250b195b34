"""Training a pair model with the shared training loop."""

import copy
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from t2f_core.baselines.pairs.config import PairTrainingConfig
from t2f_core.baselines.pairs.data import PairDataset
from t2f_core.baselines.pairs.model import CorpusStatistics, PairModel, PretrainedModel
from t2f_core.baselines.pairs.scores import Calibration, compute_cross_entropy
from t2f_core.baselines.pairs.task import PairRows
from t2f_core.io.files import derive_seed
from t2f_core.training.config import TrainingConfig
from t2f_core.training.loop import Record, Trainer, compute_cosine_lr, run_training_loop

_INFERENCE_BATCH_SIZE = 128


class _PhaseTrainer(Trainer):
    def __init__(self, model: PairModel, dataset: PairDataset, config: TrainingConfig, seed: int) -> None:
        super().__init__()
        self.model = model
        self.dataset = dataset
        self.config = config
        self.seed = seed
        self.device = model.head.out.weight.device
        self.optimizers = {"pairs": torch.optim.Adam(model.parameters(), fused=True)}

    def compute_loss(self, examples_seen: int) -> Tensor:
        raise NotImplementedError

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        loss = self.compute_loss(examples_seen)
        self.step_optimizer("pairs", loss, compute_cosine_lr(self.config, examples_seen), max_grad_norm=1.0)
        return {"loss": loss}


class _Pretrainer(_PhaseTrainer):
    model: PretrainedModel

    def compute_loss(self, examples_seen: int) -> Tensor:
        texts = self.dataset.sample_training_texts(examples_seen, self.config.batch, self.seed, self.device)
        return self.model.compute_pretraining_loss(texts)


class PairTrainer(_PhaseTrainer):
    """Trains on labelled pairs. `best` holds the weights with the lowest validation loss, and `least` that loss."""

    def __init__(self, model: PairModel, dataset: PairDataset, config: TrainingConfig, seed: int) -> None:
        super().__init__(model, dataset, config, seed)
        self.best = copy.deepcopy(model)
        self.least = nn.Buffer(torch.tensor(math.inf, dtype=torch.float64))  # stays on the CPU

    def compute_loss(self, examples_seen: int) -> Tensor:
        pairs = self.dataset.sample_training_pairs(examples_seen, self.config.batch, self.seed)
        scores = self.model(*self.dataset.collate_pairs(pairs, self.device))
        return self.model.compute_loss(scores, torch.from_numpy(pairs[:, 2]).to(scores))

    @torch.no_grad()
    def score_pairs(self, pairs: PairRows) -> Tensor:
        batches = np.split(pairs, range(_INFERENCE_BATCH_SIZE, len(pairs), _INFERENCE_BATCH_SIZE))
        return torch.cat([self.model(*self.dataset.collate_pairs(batch, self.device)) for batch in batches]).cpu()

    def validate(self) -> Record:
        pairs = self.dataset.get_pairs("validation")
        scores = self.score_pairs(pairs)
        calibration = Calibration.fit(scores, pairs)
        record = _prefix_keys("validation", calibration.compute_metrics(scores, pairs))
        if record["validation_loss"] < self.least:
            self.least.fill_(record["validation_loss"])
            self.best.load_state_dict(self.model.state_dict())
        return record | calibration._asdict()


class LearningCurveTrainer(PairTrainer):
    """For Figure 3: also scores the test pairs and equally many training pairs, with an uncalibrated loss."""

    def validate(self) -> Record:
        record = super().validate()
        calibration = Calibration(record["slope"], record["intercept"])
        test_pairs = self.dataset.get_pairs("test")
        training_pairs = self.dataset.sample_training_pairs(0, len(test_pairs), self.seed)
        for split, pairs in {"training": training_pairs, "test": test_pairs}.items():
            scores = self.score_pairs(pairs)
            metrics = calibration.compute_metrics(scores, pairs) | {"loss": compute_cross_entropy(scores, pairs)}
            record |= _prefix_keys(split, metrics)
        return record


def build_step_config(step_count: int, batch_size: int, learning_rate: float) -> TrainingConfig:
    """A config for exactly `step_count` steps of `batch_size` examples, with the peak `learning_rate`."""
    # The loop rounds up to whole batches; subtracting one example prevents a rounding error from adding a step.
    total_kimg = max(0, step_count * batch_size - 1) / 1000
    return TrainingConfig(total_kimg=total_kimg, batch=batch_size, learning_rate=learning_rate)


def fit_pair_model(
    build_model: Callable[[CorpusStatistics], PairModel],
    dataset: PairDataset,
    config: PairTrainingConfig,
    learning_rate: float,
    seed: int,
    device: torch.device,
    score_test: bool,
    checkpoint_directory: Path | None = None,
) -> Record:
    """Train the model from `build_model` on `dataset`, with `config`, `learning_rate` and `seed`, on `device`.

    Resumes from `checkpoint_directory`. Returns the cost, the validation metrics and, if `score_test`, test metrics.
    """
    torch.manual_seed(seed)
    model = build_model(dataset.statistics).to(device)
    step_count = math.ceil(config.total_kimg * 1000 / config.batch)
    result = {"weights": sum(weight.numel() for weight in model.parameters()), "core_seconds": 0.0}

    def run_phase(trainer: _PhaseTrainer, phase_name: str) -> list[Record]:
        history = run_training_loop(
            trainer,
            trainer.config,
            trainer.seed,
            name=type(model).__name__,
            log_every=math.ceil(step_count / config.checks) * config.batch,
            checkpoint_directory=checkpoint_directory / phase_name if checkpoint_directory else None,
        )
        result["core_seconds"] += trainer.core_seconds
        return history

    if isinstance(model, PretrainedModel):
        phase_steps = math.ceil(config.pretraining_kimg * 1000 / config.batch)
        phase_config = build_step_config(phase_steps, config.batch, learning_rate)
        run_phase(_Pretrainer(model, dataset, phase_config, seed), "texts")
    boundaries = np.round(np.cumsum([0, *model.phase_fractions]) * step_count).astype(int)
    for phase, phase_steps in enumerate(np.diff(boundaries).tolist()):
        model.begin_phase(phase)
        phase_config = build_step_config(max(1, phase_steps), config.batch, learning_rate)
        trainer = PairTrainer(model, dataset, phase_config, derive_seed(seed, phase))
        best = min(run_phase(trainer, f"pairs-{phase}"), key=lambda record: record["validation_loss"])
        model.load_state_dict(trainer.best.state_dict())
    if score_test:
        pairs = dataset.get_pairs("test")
        calibration = Calibration(best["slope"], best["intercept"])
        result |= _prefix_keys("test", calibration.compute_metrics(trainer.score_pairs(pairs), pairs))
    return result | {name: value for name, value in best.items() if name.startswith("validation_")}


def _prefix_keys(prefix: str, metrics: Record) -> Record:
    return {f"{prefix}_{name}": value for name, value in metrics.items()}
