"""The `pair_latents` section of `params.yaml`."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from t2f_core.config import BaseConfig, Share


class PairingConfig(BaseConfig):
    samples: int = Field(ge=16)
    """Faces to generate: the surrogate's training set or, without labels, the candidates for matching."""
    per_caption: PositiveInt
    """Latents paired with each caption."""
    label_weight: NonNegativeFloat
    """Weight of each attribute that a caption states, relative to the cost of moving the latent."""
    photo_weight: NonNegativeFloat
    """Weight of the attributes of a caption's photo, for a caption that has no labels."""
    photo_weight_without_labels: NonNegativeFloat = 80.0
    """Inverse temperature of matching latents to a caption's photo, in data with no attribute labels at all."""
    margin: NonNegativeFloat = 0.0
    """Minimum target logit of an attribute. It is raised to the logit that 45% of the photos with it reach."""
    realism_weight: NonNegativeFloat = 0.0
    """Weight of a linear real-or-generated classifier, which also penalises glare; a stated attribute weighs 1."""
    free_weight: Share = 0.0
    """Weight of keeping each of `free_attributes` unchanged; a stated attribute weighs 1."""
    free_attributes: tuple[str, ...] = ()
    """Attributes that keep the source face's value, unless the caption states or implies them."""
    truncation: Share = 0.0
    """Fraction of the distance that each latent first moves towards the mean: less variety, fewer artefacts."""
