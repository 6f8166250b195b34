"""Running the training loop inside a stage, with logging and resume checkpoints."""

from collections.abc import Callable
from pathlib import Path

from t2f_core.training.config import TrainingConfig
from t2f_core.training.loop import Record, Trainer, run_training_loop
from t2f_tasks.common.checkpoints import prepare_checkpoint_directory
from t2f_tasks.tracking.runs import TrackedRun
from t2f_tasks.workspace.context import Context

_DEFAULT_RECORD_COUNT = 25


def train_in_stage(
    context: Context,
    run: TrackedRun,
    trainer: Trainer,
    config: TrainingConfig,
    log_every: int | None = None,
    *,
    checkpoint_directory: Path | None = None,
    on_record: Callable[[Record], None] | None = None,
) -> None:
    """Train `trainer` for `config.total_kimg` in `context`'s stage, logging to `run` every `log_every` examples.

    `checkpoint_directory` defaults to that of `run`'s key, so a killed run resumes if its inputs, parameters and code
    are unchanged. `on_record` receives each new record, and defaults to logging it.
    """
    history = run_training_loop(
        trainer,
        config,
        context.seed,
        name=context.stage,
        log_every=log_every or max(config.batch, round(config.total_kimg * 1000 / _DEFAULT_RECORD_COUNT)),
        checkpoint_directory=checkpoint_directory or prepare_checkpoint_directory(context.stage, [run.header["key"]]),
        on_record=on_record or run.log_metrics,
    )
    run.log_metrics(*history)  # includes the records from before a resume
