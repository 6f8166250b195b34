"""The `train_text` section of `params.yaml`."""

from typing import Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from t2f_core.config import BaseConfig
from t2f_core.training.config import TrainingConfig


class TextEncoderConfig(BaseConfig):
    width: PositiveInt
    """Width of the word vectors: H, and N of Eq. 11. It must be a multiple of `pool`."""
    pool: PositiveInt
    """Channels per max-pooling window: k of Eq. 10."""
    prototypes: PositiveInt
    """Prototypes per word: D of Eq. 12."""
    window: NonNegativeInt
    """Radius of the context window of Eq. 14, in tokens."""
    hidden: PositiveInt
    """LSTM units per direction. The sentence vector is twice as wide."""
    layers: PositiveInt
    """Depth of the BiLSTM."""
    dropout: float = Field(ge=0, lt=1)
    """Dropout probability on the word vectors, between LSTM layers and before the attribute head."""

    @model_validator(mode="after")
    def _validate_pool_size(self) -> Self:
        if self.width % self.pool:
            raise ValueError(f"width must be a multiple of pool, but they are {self.width} and {self.pool}")
        return self


class TextTrainingConfig(TrainingConfig):
    checkpoint: str | None
    """`starter` or a text.safetensors to fine-tune, with the same shape and backbone; null trains from scratch."""
    encoder: TextEncoderConfig
    """The shape of CDWE-BiLSTM."""
    token_dropout: float = Field(ge=0, lt=1)
    """Probability of zeroing all of a token's features."""
    free_form_share: float = Field(ge=0, lt=1)
    """Fraction of each batch that comes from the packaged model-written descriptions (`caption.free_form`)."""
    pair_weight: NonNegativeFloat
    """Weight of the loss on whether two captions describe the same image."""
    contrastive_weight: NonNegativeFloat
    """Weight of the contrastive loss of Eq. 8, against the photos' features."""
    attribute_weight: NonNegativeFloat
    """Weight of the loss on whether a caption affirms, negates or omits each attribute."""
    tagger: TrainingConfig | None = None
    """The budget of a new phrase tagger, which finds the phrases that a model cannot draw; null trains none."""
