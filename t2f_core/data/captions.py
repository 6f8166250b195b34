"""The caption table's `says` column: a JSON object of the labels that a caption states, or null if unknown."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor


def encode_attribute_labels(labels: Mapping[str, bool]) -> str:
    """Serialise `labels` for the `says` column."""
    return json.dumps(dict(labels), sort_keys=True)


def list_mentioned_attributes(captions: pd.DataFrame) -> tuple[str, ...]:
    """Return the sorted names of the attributes that any of `captions` states."""
    return tuple(sorted({name for labels in captions["says"].dropna() for name in json.loads(labels)}))


def build_attribute_labels(captions: pd.DataFrame, attributes: Sequence[str]) -> Tensor:
    """Return int8 [N, K] for `captions` and `attributes`: 1 if stated present, -1 if stated absent, else 0."""
    columns = {name: index for index, name in enumerate(attributes)}
    matrix = np.zeros((len(captions), len(columns)), np.int8)
    for row, labels in enumerate(captions["says"].fillna("{}")):
        for name, value in json.loads(labels).items():
            if name in columns:
                matrix[row, columns[name]] = 1 if value else -1
    return torch.from_numpy(matrix)
