"""The config of the frozen text backbone."""

from pydantic import Field

from t2f_core.config import BaseConfig


class BackboneConfig(BaseConfig):
    """A pretrained text model, and the layers whose hidden states are the token features."""

    model: str
    """A Hugging Face repository, a cn-clip model such as `cn-clip/ViT-B-16`, or a local path."""
    layers: tuple[int, ...] = Field(min_length=1)
    """The indexes of the hidden states to concatenate: 0 is the embeddings, and -1 the last layer."""
