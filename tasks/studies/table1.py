"""Table 1 and Figure 3: CDWE-BiLSTM and the registered baselines on the pair task."""

import math

from pydantic import PositiveFloat, PositiveInt

from t2f_core.baselines.pairs.cdwe_bilstm import CdweBiLstmClassifier
from t2f_core.baselines.pairs.config import BaselineConfig, Distinct, PairTrainingConfig
from t2f_core.baselines.pairs.data import PairDataset
from t2f_core.baselines.pairs.registry import ENCODER_SYSTEM, PAIR_BASELINES
from t2f_core.baselines.pairs.scores import score_trivial_baselines
from t2f_core.baselines.pairs.trainer import LearningCurveTrainer, build_step_config
from t2f_core.config import BaseConfig
from t2f_core.errors import InputError
from t2f_core.report.figures import plot_training
from t2f_core.text.config import TextEncoderConfig
from t2f_tasks.common.training import train_in_stage
from t2f_tasks.studies import pair_datasets
from t2f_tasks.studies.pair_study import ModelFactory, PairEvaluation, collect_pair_rows
from t2f_tasks.studies.params import load_study_params
from t2f_tasks.tracking.record import read_record
from t2f_tasks.tracking.runs import record_run, replay_run
from t2f_tasks.tracking.stage_runs import build_run_header
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

STUDY = "table1"
_CURVES_PATH = paths.STUDY_OUTPUTS / STUDY / "curves.json"


class TuningConfig(PairTrainingConfig):
    learning_rates: Distinct[PositiveFloat]


class CurveParams(BaseConfig):
    dataset: str | None
    epochs: PositiveInt
    learning_rate: PositiveFloat


class Table1Params(pair_datasets.PairStudyParams):
    training: TuningConfig
    baselines: BaselineConfig
    encoder: TextEncoderConfig
    curves: CurveParams


def _write_pairs(context: Context) -> None:
    pair_datasets.write_datasets(context, STUDY, load_study_params(STUDY, Table1Params))


def _score_trivial_baselines(context: Context) -> None:
    training = load_study_params(STUDY, Table1Params).training
    for dataset in pair_datasets.load_datasets(STUDY):
        for system, metrics in score_trivial_baselines(dataset).items():
            with PairEvaluation(context, dataset, training, "test").track_row(system, {}) as run:
                run.log_metrics({"acc": metrics["acc"], "f1": metrics["f1"]})


def _score_baseline(context: Context) -> None:
    name = context.variant
    if name not in PAIR_BASELINES:
        raise InputError(f"{context.stage}: unknown baseline; the baselines are {', '.join(PAIR_BASELINES)}")
    _score_system(context, name, PAIR_BASELINES[name], load_study_params(STUDY, Table1Params).baselines)


def _score_encoder(context: Context) -> None:
    _score_system(context, ENCODER_SYSTEM, CdweBiLstmClassifier, load_study_params(STUDY, Table1Params).encoder)


def _score_system(context: Context, system: str, factory: ModelFactory, config: BaseConfig) -> None:
    training = load_study_params(STUDY, Table1Params).training
    for dataset in pair_datasets.load_datasets(STUDY):
        evaluation = PairEvaluation(context, dataset, training, "test")
        with evaluation.track_row(system, {"shape": config.model_dump()}) as run:
            validation_losses = evaluation.score_model(run, factory, config, training.learning_rates)
            run.log_metrics(validation_losses)


def _record_learning_curves(context: Context) -> None:
    """Figure 3's run. It is longer than a row's, and is not used for model selection."""
    params = load_study_params(STUDY, Table1Params)
    names = pair_datasets.list_dataset_names(STUDY)
    name = params.curves.dataset or (context.params.data.main if context.params.data.main in names else names[0])
    if name not in names:
        location = f"{paths.STUDIES / STUDY / 'params.yaml'}: {STUDY}.curves.dataset"
        raise InputError(f"{location}: {name} is not among the study's data sets: {', '.join(names)}")
    path = pair_datasets.get_dataset_path(STUDY, name)
    dataset = PairDataset.load(path)
    batch_size = params.training.batch
    steps_per_epoch = math.ceil(dataset.pairs_per_epoch / batch_size)
    config = build_step_config(params.curves.epochs * steps_per_epoch, batch_size, params.curves.learning_rate)
    epoch_pairs = steps_per_epoch * batch_size
    settings = {"curves": params.curves.model_dump(), "shape": params.encoder.model_dump(), "batch": batch_size}
    synthetic = str(dataset.metadata["synthetic"]).lower()
    tags = {"system": ENCODER_SYSTEM, "dataset": name, "protocol": "training", "synthetic": synthetic}
    header = build_run_header(context, settings | {"epoch_pairs": epoch_pairs}, [path], tags)
    with record_run(header, _CURVES_PATH) as run:
        context.reset_seed()
        model = CdweBiLstmClassifier(dataset.statistics, params.encoder).to(context.runtime.device)
        train_in_stage(context, run, LearningCurveTrainer(model, dataset, config, context.seed), config, epoch_pairs)


def _write_reports(context: Context) -> None:
    collect_pair_rows(STUDY)
    curves = read_record(_CURVES_PATH)
    replay_run(curves)
    epoch_pairs = int(curves["params"]["epoch_pairs"])
    records = [record | {"epoch": record["seen"] / epoch_pairs} for record in curves["records"]]
    dataset = "captions of synthetic faces" if curves["tags"]["synthetic"] == "true" else curves["tags"]["dataset"]
    plot_training(records, dataset, paths.REPORTS / "figures/figure3.png")


STEPS = {
    "pairs": _write_pairs,
    "floors": _score_trivial_baselines,
    "baseline": _score_baseline,
    "encoder": _score_encoder,
    "curves": _record_learning_curves,
    "collect": _write_reports,
}
