"""The parameters of the generator's architecture and of its training."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from t2f_core.config import BaseConfig, Share
from t2f_core.training.config import TrainingConfig

FFHQ_MARGIN = 0.05  # the fraction of an FFHQ or CelebA-HQ image, at each edge, that lies outside the photos' crop

Framing = Literal["photos", "ffhq"]


class GeneratorConfig(BaseConfig):
    """The architecture of a StyleGAN. The defaults are those of the published networks."""

    version: Literal[1, 2]
    """StyleGAN 1 (AdaIN) or StyleGAN 2 (weight modulation)."""
    channels: tuple[PositiveInt, ...] = Field(min_length=1, max_length=10)
    """One width per resolution, doubling from 4 px. Their count sets the image size."""
    z_dim: PositiveInt = 512
    """The size of the noise vector z."""
    hidden_dim: PositiveInt = 512
    """The width of the mapping network's hidden layers."""
    w_dim: PositiveInt = 512
    """The size of the latent w."""
    mapping_layers: PositiveInt = 8
    """The depth of the mapping network."""
    mapping_rate: PositiveFloat = 0.01
    """The learning-rate multiplier of the mapping network."""
    noise: bool = True
    """Whether each layer adds per-pixel noise."""
    # The default is not serialised, so resume keys and weight files from before this field keep their digests.
    framing: Framing = Field(default="photos", exclude_if=lambda framing: framing == "photos")
    """The face crop that the layers output. `ffhq` images are cropped further, to match the photos."""
    upsample: Literal["fir", "bilinear"] = "fir"
    """Version 2 only: a transposed convolution and FIR filter, as published, or the cheaper bilinear upsampling."""
    first_rgb_px: PositiveInt = 4
    """Version 2 only: the lowest resolution that has an RGB output layer."""
    clamp: PositiveFloat | None = None
    """Version 2 only: the limit on the magnitude of activations; null for none."""

    @property
    def resolution(self) -> int:
        return 2 << len(self.channels)

    @property
    def style_count(self) -> int:
        return 2 * len(self.channels)


class GanConfig(TrainingConfig):
    """The adversarial training of a StyleGAN."""

    discriminator_channels: tuple[PositiveInt, ...] = Field(min_length=1)
    """One width per resolution, from 4 px up to half the image size. The last one repeats if there are too few."""
    decay_from_kimg: PositiveFloat
    """Thousands of photos after which the learning rate decays as the inverse square root of the photos seen."""
    r1_weight: NonNegativeFloat
    """The weight of the R1 gradient penalty."""
    r1_interval: PositiveInt
    """Steps between applications of the R1 penalty."""
    average_half_life_kimg: PositiveFloat
    """The half-life, in thousands of photos, of the moving average of the weights, which is the stored generator."""
    augment_target: Share
    """The augmentation probability rises while the mean sign of the real logits is above this value."""
    discriminator_residual: bool = False
    """Residual blocks in the discriminator, in place of plain strided convolutions."""
    target_shares: dict[str, Share] = Field(default_factory=dict)
    """The minimum share of sampled photos per label or concept. An unknown name is an error."""
    rare_share: Share = 0.0
    """The target share of each of `rare_attributes`."""
    rare_attributes: tuple[str, ...] = ()
    """Labels to sample at `rare_share`. Those that the data lacks are skipped."""
    feature_weight: NonNegativeFloat = 0.0
    """The weight of the Fréchet distance to the photos in a frozen network's features. 0 disables that loss."""
    feature_model: Literal["labeller", "concepts"] = "labeller"
    """The key of `models` whose pretrained network the feature loss uses."""
    feature_from_kimg: NonNegativeFloat = 0.0
    """Thousands of photos after which the feature loss starts."""
    warm_up_kimg: NonNegativeFloat = 0.0
    """Thousands of photos over which the generator's learning rate rises quadratically from 0. 0 means no warm-up,
    or 200 if a pretrained generator is trained against a new discriminator."""

    @property
    def all_target_shares(self) -> dict[str, float]:
        return dict.fromkeys(self.rare_attributes, self.rare_share) | self.target_shares
