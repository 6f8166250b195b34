"""The configuration of the conditional GANs, DAMSM and the captioner. docs/studies.md describes each key."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from t2f_core.config import BaseConfig
from t2f_core.training.config import TrainingConfig

Channels = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]  # per resolution, ascending; the last one repeats


class DamsmConfig(TrainingConfig):
    embedding: PositiveInt
    hidden: PositiveInt
    channels: Channels
    dropout: float = Field(ge=0, lt=1)
    max_tokens: PositiveInt


class CaptionerConfig(TrainingConfig):
    hidden: PositiveInt


class ConditionalGanConfig(BaseConfig):
    channels: Channels
    discriminator_channels: Channels
    batch: int = Field(ge=2)
    learning_rate: PositiveFloat
    discriminator_learning_rate: PositiveFloat

    def to_training_config(self, total_kimg: float) -> TrainingConfig:
        return TrainingConfig(total_kimg=total_kimg, batch=self.batch, learning_rate=self.learning_rate)


def expand_channels(channels: Channels, largest_px: int, smallest_px: int = 4) -> list[int]:
    """One entry of `channels` for each power of two from `smallest_px` to `largest_px`."""
    return [channels[min(level, len(channels) - 1)] for level in range((largest_px // smallest_px).bit_length())]
