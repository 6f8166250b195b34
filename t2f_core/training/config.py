"""The parameters that every training run has."""

import math

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from t2f_core.config import BaseConfig


class TrainingConfig(BaseConfig):
    """The length, batch size and learning rate of a training run."""

    total_kimg: NonNegativeFloat
    """Thousands of examples to train on, rounded up to whole batches. 0 takes no step."""
    batch: PositiveInt
    """Examples per step, summed over all processes."""
    learning_rate: PositiveFloat
    """The peak learning rate."""

    @property
    def total_examples(self) -> int:
        return math.ceil(self.total_kimg * 1000 / self.batch) * self.batch
