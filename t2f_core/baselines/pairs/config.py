"""The configuration of the pair task, its training and its baselines. The studies' templates describe each key."""

from collections.abc import Hashable
from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from t2f_core.config import BaseConfig


def _validate_distinct[T: Hashable](values: tuple[T, ...]) -> tuple[T, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("must be non-empty and contain no duplicates")
    return values


type Distinct[T: Hashable] = Annotated[tuple[T, ...], AfterValidator(_validate_distinct)]


class PairDataConfig(BaseConfig):
    images: PositiveInt
    captions_per_image: int = Field(ge=2)
    scored_pairs: int = Field(ge=100)
    width: int = Field(ge=4, multiple_of=4)  # Bi-CNN-MI divides `width` by 4
    max_tokens: int = Field(ge=3)


class PairTrainingConfig(BaseConfig):
    total_kimg: PositiveFloat
    batch: int = Field(ge=4, multiple_of=2)
    pretraining_kimg: NonNegativeFloat = 0
    checks: PositiveInt = 1
    seeds: Distinct[NonNegativeInt]


class BaselineConfig(BaseConfig):
    maps: int = Field(ge=2)
    dimension_maps: PositiveInt
    hidden: PositiveInt
    mlp: PositiveInt
    bigram_buckets: NonNegativeInt
