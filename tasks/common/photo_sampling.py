"""The labels by which the generator's trainer samples photos: the data's own, and the concepts."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from t2f_core.data.parquet import read_table
from t2f_core.errors import InputError
from t2f_core.training.sampling import TargetShareSampler
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


def load_sampling_labels(context: Context) -> pd.DataFrame:
    """A row per photo of `context`, and a column per concept and per attribute that has a target share."""
    config = context.params.generator.training
    table = context.label_table[[name for name in config.all_target_shares if name in context.label_table]]
    if context.params.models.concepts:
        keys = ["source", "image_id"]
        concepts = read_table(paths.CONCEPT_LABELS).pivot(index=keys, columns="concept", values="present")
        concepts = context.split[keys].join(concepts, on=keys).drop(columns=keys)
        table = table.drop(columns=concepts.columns, errors="ignore").join(concepts)
    if unknown := config.target_shares.keys() - set(table):
        raise InputError(
            f"generator.training.target_shares.{min(unknown)}: no label of the data or concept has this name"
            + ("" if context.params.models.concepts else "; concepts need models.concepts")
        )
    return table


def to_label_tensor(labels: pd.DataFrame) -> Tensor:
    """`labels` of nullable booleans as 1, 0 or NaN."""
    return torch.tensor(labels.to_numpy("float32", na_value=np.nan))


def build_sampler(context: Context, labels: pd.DataFrame) -> tuple[TargetShareSampler, Tensor]:
    """The sampler of `context.training_rows`, and the columns of `labels` by which it samples, for those rows."""
    shares = context.params.generator.training.all_target_shares
    names = [name for name in shares if name in labels]
    target_labels = to_label_tensor(labels[names].iloc[context.training_rows])
    return TargetShareSampler(target_labels, [shares[name] for name in names]), target_labels
