"""The `train_mapper.flow` section of `params.yaml`."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from t2f_core.config import Share
from t2f_core.mapper.config import MAX_GUIDANCE, MapperConfig


class FlowConfig(MapperConfig):
    sampling_keys = ("steps", "guidance", "guidance_cap", "spread", "kept_attributes")
    kind: Literal["flow"] = "flow"
    """The mapper's name in the registry."""
    width: PositiveInt
    """Width of the hidden layers."""
    blocks: PositiveInt
    """Number of residual blocks."""
    condition_dropout: Share
    """Probability of dropping the text, which trains the unconditional branch of guidance."""
    sentence_dropout: Share
    """Probability of dropping the sentence vector but not the attribute scores computed from it."""
    steps: PositiveInt
    """Sampling only: midpoint-rule steps per face."""
    guidance: float = Field(ge=0, le=MAX_GUIDANCE)
    """Sampling only: the default guidance scale. 0 ignores the text; higher values follow it, with less variety."""
    guidance_cap: PositiveFloat | None = None
    """Sampling only: the largest RMS change, in standard deviations of W, that guidance amplifies; null has no cap."""
    spread: Share = 0.3
    """Sampling only: weight of the seed's identity residual, which adds variety and leaves attributes unchanged."""
    kept_attributes: tuple[str, ...] = ("Male",)
    """Sampling only: attributes that keep the value of the seed's own face, unless the text states or implies them."""
