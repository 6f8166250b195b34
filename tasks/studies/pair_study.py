"""Training, scoring and tracking the rows of Table 1 and Figure 4."""

import logging
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

from t2f_core.baselines.pairs.config import PairTrainingConfig
from t2f_core.baselines.pairs.data import PairDataset
from t2f_core.baselines.pairs.model import CorpusStatistics, PairModel
from t2f_core.baselines.pairs.trainer import fit_pair_model
from t2f_core.config import BaseConfig
from t2f_core.io.files import compute_digest, derive_seed, read_json, write_json
from t2f_core.training.loop import Record
from t2f_tasks.common.checkpoints import prepare_checkpoint_directory
from t2f_tasks.studies.pair_datasets import get_dataset_path
from t2f_tasks.tracking.record import RunRecord
from t2f_tasks.tracking.runs import TrackedRun
from t2f_tasks.tracking.stage_runs import build_run_header
from t2f_tasks.tracking.table_rows import collect_rows, track_row
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

log = logging.getLogger(__name__)

type ModelFactory = Callable[[CorpusStatistics, Any], PairModel]  # the second argument is the model's config


@dataclass
class PairEvaluation:
    """Scores models on one `split` of one `dataset`, all under the same `training` config."""

    context: Context
    dataset: PairDataset
    training: PairTrainingConfig
    split: Literal["validation", "test"]

    def track_row(self, system: str, settings: Mapping[str, Any]) -> AbstractContextManager[TrackedRun]:
        """Open the run of `system` with the parameters `settings`. Its log is in the stage's output directory."""
        study = self.context.stage.partition("/")[0]
        metadata = self.dataset.metadata
        directory = paths.STUDY_OUTPUTS / self.context.stage.replace("@", "/") / quote(metadata["dataset"], safe="")
        shared = {
            "training": self.training.model_dump(),
            "seed": self.context.params.seed,
            "pairs": metadata["settings"],
        }
        shared["training_pairs"] = self.dataset.pairs_per_epoch
        shared[f"{self.split}_pairs"] = len(self.dataset.get_pairs(self.split))
        digest = compute_digest(metadata["digest"], shared["training"], shared["seed"])[:8]
        return track_row(
            self.context,
            study,
            directory / f"{system.replace(' ', '-')}.row.json",
            {**settings, **shared},
            [get_dataset_path(study, metadata["dataset"])],
            system=system,
            dataset=metadata["dataset"],
            protocol=f"pairs-{self.training.total_kimg:g}k-{self.split}-{digest}",
            seed=",".join(map(str, self.training.seeds)),
            synthetic=str(metadata["synthetic"]).lower(),
        )

    def fit_model(self, factory: ModelFactory, config: BaseConfig, learning_rate: float, seed: int) -> Record:
        """The result of training `factory`'s model with `config`, `learning_rate` and `seed`.

        It is cached with the stage's checkpoints, so rows with equal settings share it and a killed stage reuses it.
        """
        run_key = build_run_header(self.context, self.training.model_dump(exclude={"seeds"}), [], {})["key"]
        key_values = [run_key, self.dataset.metadata["digest"], config.model_dump(), learning_rate, seed]
        result_path = prepare_checkpoint_directory(self.context.stage, key_values) / "result.json"
        if not result_path.exists():
            result = fit_pair_model(
                lambda corpus_statistics: factory(corpus_statistics, config),
                self.dataset,
                self.training,
                learning_rate,
                derive_seed(self.context.params.seed, seed),
                self.context.runtime.device,
                score_test=self.split == "test",
                checkpoint_directory=result_path.parent,
            )
            write_json(result_path, result)
        return dict(read_json(result_path))

    def score_model(
        self, run: TrackedRun, factory: ModelFactory, config: BaseConfig, learning_rates: Sequence[float]
    ) -> Record:
        """Train `factory`'s model with `config` once per seed, and log its metrics to `run`.

        The first seed selects one of `learning_rates` by validation loss. Returns that loss for each, by metric name.
        """
        first_seed, *other_seeds = self.training.seeds
        trials = {rate: self.fit_model(factory, config, rate, first_seed) for rate in learning_rates}
        best_rate = min(trials, key=lambda rate: trials[rate]["validation_loss"])
        repeats = [self.fit_model(factory, config, best_rate, seed) for seed in other_seeds]
        metrics = {"weights": trials[best_rate]["weights"], "learning_rate": best_rate}
        metrics["core_minutes"] = sum(result["core_seconds"] for result in [*trials.values(), *repeats]) / 60
        for name in ("acc", "f1"):
            values = [result[f"{self.split}_{name}"] for result in [trials[best_rate], *repeats]]
            metrics[name] = statistics.fmean(values)
            metrics |= {f"{name}_seed{seed}": value for seed, value in zip(self.training.seeds, values, strict=True)}
            if repeats:
                metrics[f"{name}_std"] = statistics.stdev(values)
        run.log_metrics(metrics)
        row_name = "{system} on {dataset}".format_map(run.header["tags"])
        log.info("%s: %s ACC %.1f, F1 %.1f", row_name, self.split, 100 * metrics["acc"], 100 * metrics["f1"])
        return {f"validation_loss_at_{rate:g}": trial["validation_loss"] for rate, trial in trials.items()}


def collect_pair_rows(study: str) -> list[RunRecord]:
    """Write the CSV of `study` from all row logs among its outputs, and return those logs."""
    return collect_rows(study, (paths.STUDY_OUTPUTS / study).rglob("*.row.json"))
