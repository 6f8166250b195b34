"""Concepts: visual traits defined by English prompts, and labelled zero-shot in a joint image-text embedding."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
import torch
from pydantic import Field, StringConstraints
from torch import Tensor

from t2f_core.config import BaseConfig
from t2f_core.errors import InputError

PACKAGED_CONCEPTS = Path(__file__).with_name("concepts.yaml")

ConceptName = Annotated[str, StringConstraints(pattern=r"^\w{1,64}$")]
Prompts = Annotated[tuple[Annotated[str, StringConstraints(min_length=1)], ...], Field(min_length=1, max_length=64)]


class Concept(BaseConfig):
    prompts: Prompts
    contrasts: Prompts
    threshold: float = 0.0  # the score above which a photo has the concept
    requires: dict[str, bool] = Field(default_factory=dict)  # values of the data's labels or of earlier concepts


class ConceptFile(BaseConfig):
    format: Literal[1] = 1
    concepts: dict[ConceptName, Concept] = Field(max_length=1000)


def compute_directions(concepts: Mapping[str, Concept], embed: Callable[[Sequence[str]], Tensor]) -> Tensor:
    """[F, K]: for each of `concepts`, the mean embedding of its prompts minus that of its contrasts.

    `embed` maps texts to unit vectors [N, F]. An image embedding times the result gives its K scores.
    """
    texts = sorted({text for concept in concepts.values() for text in concept.prompts + concept.contrasts})
    embeddings = dict(zip(texts, embed(texts), strict=True))

    def compute_mean(prompts: Sequence[str]) -> Tensor:
        return torch.stack([embeddings[prompt] for prompt in prompts]).mean(dim=0)

    directions = [compute_mean(concept.prompts) - compute_mean(concept.contrasts) for concept in concepts.values()]
    return torch.stack(directions, dim=1)


def check_requirements(concepts: Mapping[str, Concept], attributes: Sequence[str]) -> None:
    """Raise InputError if one of `concepts` requires anything but an earlier concept or one of `attributes`."""
    available_names = set(attributes)
    for name, concept in concepts.items():
        if unknown := concept.requires.keys() - available_names:
            raise InputError(f"concepts.{name}.requires: {min(unknown)} is no earlier concept or label of the data")
        available_names.add(name)


def label_concepts(concepts: Mapping[str, Concept], scores: Tensor, dataset_labels: pd.DataFrame) -> pd.DataFrame:
    """A row per photo and concept, with the columns `photo`, `concept`, `present`, `labelled_by` and `score`.

    `scores` [N, K] follows the order of `concepts`. `dataset_labels` has N rows of nullable booleans; where it has a
    value under a concept's name, that value is kept and `labelled_by` is `dataset`, otherwise it is `model`.
    """
    labels = dataset_labels.reset_index(drop=True).astype("boolean")
    tables = []
    for (name, concept), column in zip(concepts.items(), scores.T.numpy(), strict=True):
        predicted = pd.Series(column > concept.threshold)
        for required, value in concept.requires.items():
            predicted &= (labels[required] == value).fillna(False)
        dataset_column = labels.get(name, pd.Series(pd.NA, index=labels.index, dtype="boolean"))
        labels[name] = dataset_column.fillna(predicted)
        labelled_by = dataset_column.isna().map({True: "model", False: "dataset"})
        columns = {"concept": name, "present": labels[name].astype(bool), "labelled_by": labelled_by, "score": column}
        tables.append(pd.DataFrame({"photo": labels.index, **columns}))
    return pd.concat(tables, ignore_index=True)
