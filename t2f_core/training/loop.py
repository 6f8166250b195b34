"""The training loop: seeding, logging, validation and resuming. A `Trainer` supplies the step."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from t2f_core.io.files import derive_seed
from t2f_core.runtime.distributed import SINGLE_PROCESS, DistributedContext
from t2f_core.runtime.progress import create_progress_bar
from t2f_core.training.checkpoints import CheckpointStore
from t2f_core.training.config import TrainingConfig

Record = dict[str, float]
SAVE_EVERY_SECONDS = 60
_MAX_QUEUED_STEPS = 32  # reading a term synchronises with the GPU, so terms are queued and read in batches


class Trainer(nn.Module):
    """The mutable state of a training run: its networks as submodules, and their optimizers."""

    optimizers: dict[str, torch.optim.Optimizer]
    core_seconds = 0.0  # the CPU time of all steps, including those before a resume
    distributed: DistributedContext = SINGLE_PROCESS  # set by data-parallel subclasses

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        """Train on the batch after `examples_seen` examples, sampled with `rng`, and return the named terms to log."""
        raise NotImplementedError

    def validate(self) -> Record:
        return {}

    def step_optimizer(
        self, name: str, loss: Tensor, learning_rate: float | Tensor, max_grad_norm: float | None = None
    ) -> None:
        """Backpropagate `loss`, clip to `max_grad_norm`, and step the optimizer `name` at `learning_rate`.

        A non-finite `loss` raises FloatingPointError before the update. A CUDA graph cannot read its loss, so there
        the loop raises later, but before the weights are logged or saved.
        """
        is_capturing = loss.is_cuda and torch.cuda.is_current_stream_capturing()
        if not is_capturing and self.distributed.all_reduce_any(not loss.isfinite()):
            raise FloatingPointError(f"the {name} loss is not finite; lower the learning rate")
        optimizer = self.optimizers[name]
        optimizer.zero_grad()
        loss.backward()
        for group in optimizer.param_groups:
            group.update(lr=learning_rate, capturable=is_capturing)
            if max_grad_norm:
                nn.utils.clip_grad_norm_(group["params"], max_grad_norm)
        optimizer.step()


def compute_cosine_lr(config: TrainingConfig, examples_seen: int) -> float:
    """The learning rate after `examples_seen`: a 3% warm-up to `config.learning_rate`, and a cosine decay to zero."""
    progress = min(1.0, (examples_seen + config.batch / 2) / (config.total_kimg * 1000))
    return config.learning_rate * min(1.0, progress / 0.03) * (1 + math.cos(math.pi * progress)) / 2


@dataclass
class _LoopState:
    examples_seen: int = 0
    history: list[Record] = field(default_factory=list)
    pending: dict[str, list[float]] = field(default_factory=dict)  # each term's values since the last record


def _restore_state(trainer: Trainer, store: CheckpointStore | None, max_examples: int) -> _LoopState:
    """Give every process the main process's latest checkpoint, or else its initial weights."""
    checkpoint = trainer.distributed.broadcast_object(store.load_latest(max_examples) if store else None)
    if not checkpoint:
        if trainer.distributed.world_size > 1:
            trainer.load_state_dict(trainer.distributed.broadcast_object(trainer.state_dict()))
        return _LoopState()
    trainer.load_state_dict(checkpoint["networks"])
    for name, optimizer in trainer.optimizers.items():
        optimizer.load_state_dict(checkpoint["optimisers"][name])
    trainer.core_seconds = checkpoint["core_seconds"]
    return _LoopState(checkpoint["seen"], checkpoint["history"], checkpoint["pending"])


def _save_state(trainer: Trainer, store: CheckpointStore, state: _LoopState) -> None:
    optimizers = {name: optimizer.state_dict() for name, optimizer in trainer.optimizers.items()}
    log = {"history": state.history, "pending": state.pending, "core_seconds": trainer.core_seconds}
    store.save(state.examples_seen, {"networks": trainer.state_dict(), "optimisers": optimizers, **log})


def _append_record(trainer: Trainer, state: _LoopState, on_record: Callable[[Record], None]) -> None:
    with torch.no_grad():
        scores = trainer.eval().validate()
    trainer.train()
    means = {key: sum(values) / len(values) for key, values in state.pending.items()}
    state.history.append({"seen": state.examples_seen} | means | scores)
    state.pending.clear()
    if trainer.distributed.is_main_process:
        on_record(state.history[-1])


def run_training_loop(
    trainer: Trainer,
    config: TrainingConfig,
    seed: int,
    *,
    name: str,
    log_every: int,
    checkpoint_directory: Path | None = None,
    on_record: Callable[[Record], None] = lambda record: None,
) -> list[Record]:
    """Train `trainer` for `config.total_kimg`, and return a record per `log_every` examples, counted under "seen".

    Each step's randomness, including its batch, derives from `seed` and the examples seen. So a run that resumes from
    `checkpoint_directory` ends with the same weights and records as an uninterrupted one. Only the main process uses
    that directory and calls `on_record`. `name` labels the progress bar and errors.
    """
    distributed = trainer.distributed
    store = CheckpointStore(checkpoint_directory) if checkpoint_directory and distributed.is_main_process else None
    state = _restore_state(trainer, store, config.total_examples)
    queued_terms: list[dict[str, Tensor]] = []
    trainer.train()
    save_time = time.monotonic()
    with create_progress_bar(name, config.total_examples, initial=state.examples_seen) as progress_bar:
        while state.examples_seen < config.total_examples:
            start_time = time.process_time()
            step_seed = derive_seed(seed, state.examples_seen)
            torch.manual_seed(step_seed)
            terms = trainer.train_step(state.examples_seen, np.random.default_rng(step_seed))
            queued_terms.append({key: term.detach().clone() for key, term in terms.items()})
            state.examples_seen += config.batch
            should_log = state.examples_seen % log_every < config.batch
            interval_elapsed = distributed.is_main_process and time.monotonic() - save_time > SAVE_EVERY_SECONDS
            should_save = distributed.all_reduce_any(interval_elapsed or state.examples_seen == config.total_examples)
            if should_log or should_save or len(queued_terms) == _MAX_QUEUED_STEPS:
                for terms in queued_terms:
                    for key, value in distributed.all_reduce_means(terms).items():
                        state.pending.setdefault(key, []).append(value)
                queued_terms.clear()
            trainer.core_seconds += (time.process_time() - start_time) * distributed.world_size
            progress_bar.update(config.batch)
            if (should_log or should_save) and not _has_finite_weights(trainer):
                raise FloatingPointError(f"{name}: the weights are not finite; lower the learning rate")
            if should_log:
                _append_record(trainer, state, on_record)
            if should_save:
                if store:
                    _save_state(trainer, store, state)
                save_time = time.monotonic()
    if state.pending:
        _append_record(trainer, state, on_record)
    trainer.eval()
    return state.history


def _has_finite_weights(trainer: Trainer) -> bool:
    return bool(torch.stack([weight.isfinite().all() for weight in trainer.parameters()]).all())
