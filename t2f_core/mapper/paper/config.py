"""The `train_mapper.paper` section of `params.yaml`."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from t2f_core.mapper.config import MapperConfig


class PaperConfig(MapperConfig):
    kind: Literal["paper"] = "paper"
    """The mapper's name in the registry."""
    width: PositiveInt
    """Width of the two hidden layers."""
    discriminator_channels: tuple[PositiveInt, ...] = Field(min_length=1)
    """Channels of the conditional discriminator at each resolution, from 4 px up."""
    alpha: NonNegativeFloat
    """Weight of the adversarial loss in Eq. 1."""
    beta: NonNegativeFloat
    """Weight of the structural loss in Eq. 1."""
    gamma: NonNegativeFloat
    """Weight of the face region's pixel loss in Eq. 2."""
    omega_a: NonNegativeFloat
    """Weight of the whole image's SSIM in Eq. 7."""
    omega_b: NonNegativeFloat
    """Weight of the face region's SSIM in Eq. 7."""
