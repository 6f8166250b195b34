"""Figure 4: CDWE-BiLSTM's validation scores as one hyperparameter at a time varies from the paper's best value."""

from typing import Annotated

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from t2f_core.baselines.pairs.cdwe_bilstm import CdweBiLstmClassifier
from t2f_core.baselines.pairs.config import Distinct, PairTrainingConfig
from t2f_core.config import BaseConfig
from t2f_core.report.figures import plot_sweeps
from t2f_core.report.paper_tables import TableRow
from t2f_core.text.config import TextEncoderConfig
from t2f_tasks.studies.pair_datasets import PairStudyParams, load_datasets, write_datasets
from t2f_tasks.studies.pair_study import PairEvaluation, collect_pair_rows
from t2f_tasks.studies.params import load_study_params
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

STUDY = "figure4"


class SweepTrainingConfig(PairTrainingConfig):
    learning_rate: PositiveFloat


class SweepValues(BaseConfig):
    layers: Distinct[PositiveInt]
    window: Distinct[NonNegativeInt]
    learning_rate: Distinct[PositiveFloat]
    dropout: Distinct[Annotated[float, Field(ge=0, lt=1)]]


class Figure4Params(PairStudyParams):
    training: SweepTrainingConfig
    encoder: TextEncoderConfig
    sweeps: SweepValues

    @property
    def defaults(self) -> dict[str, float]:
        """Each hyperparameter's value while another is swept."""
        return self.encoder.model_dump() | {"learning_rate": self.training.learning_rate}


def _write_pairs(context: Context) -> None:
    write_datasets(context, STUDY, load_study_params(STUDY, Figure4Params))


def _run_sweeps(context: Context) -> None:
    params = load_study_params(STUDY, Figure4Params)
    for dataset in load_datasets(STUDY):
        evaluation = PairEvaluation(context, dataset, params.training, "validation")
        for name, value in ((name, value) for name, values in params.sweeps for value in values):
            settings = params.defaults | {name: value}
            learning_rate = settings.pop("learning_rate")
            config = TextEncoderConfig.model_validate(settings)
            with evaluation.track_row(f"{name}={value:g}", {"shape": settings, "rate": learning_rate}) as run:
                evaluation.score_model(run, CdweBiLstmClassifier, config, [learning_rate])


def _write_reports(context: Context) -> None:
    rows = map(TableRow.from_log, collect_pair_rows(STUDY))
    table = pd.DataFrame([{"acc_std": 0.0, **row.tags, **row.metrics} for row in rows])
    plot_sweeps(table, load_study_params(STUDY, Figure4Params).defaults, paths.REPORTS / "figures/figure4.png")


STEPS = {"pairs": _write_pairs, "sweep": _run_sweeps, "collect": _write_reports}
