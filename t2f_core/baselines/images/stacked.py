"""StackGAN++, AttnGAN, MirrorGAN and ControlGAN, as variants of one three-stage GAN."""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.images import fusion
from t2f_core.baselines.images.adversarial import (
    NOISE_DIM,
    ConditionalGan,
    ConditionalGenerator,
    GeneratorOutput,
    Losses,
)
from t2f_core.baselines.images.batches import Batch, CaptionedPhotos, TextEmbeddings
from t2f_core.baselines.images.captioner import Captioner
from t2f_core.baselines.images.config import ConditionalGanConfig, expand_channels
from t2f_core.baselines.images.damsm import Damsm, compute_damsm_losses
from t2f_core.baselines.images.layers import (
    CONDITION_DIM,
    Glu,
    Residual,
    StageDiscriminator,
    Stem,
    WordDiscriminator,
    build_glu_conv,
    build_image_head,
    compute_bce,
)
from t2f_core.runtime.device import Runtime

_STAGE_COUNT = 3


class Recipe(NamedTuple):
    """A variant's fusion module, its published sizes and its loss weights."""

    fusion_type: type[fusion.TiledFusion | fusion.AttnFusion]
    paper_batch_size: int
    paper_channels: tuple[int, ...] = (512, 256, 128, 64, 32)
    kl: float = 1
    damsm: float = 0
    caption: float = 0
    perceptual: float = 0
    word_level: float = 0

    @property
    def defaults(self) -> dict[str, tuple[object, object]]:
        """Each config key's default in the CPU profiles and in the `paper` profile."""
        return {
            "channels": ([128, 64, 16, 8, 8], list(self.paper_channels)),
            "discriminator_channels": ([64, 64, 32, 16], [512, 512, 512, 256, 128, 64]),
            "batch": (16, self.paper_batch_size),
            "learning_rate": (0.001, 0.0002),
            "discriminator_learning_rate": (0.001, 0.0002),
        }


RECIPES = {
    # StackGAN++ has no colour consistency loss here: its authors use that only for unconditional generation.
    "StackGAN++": Recipe(fusion.TiledFusion, 24, (1024, 512, 256, 128, 64, 32, 16), kl=2),
    "AttnGAN": Recipe(fusion.AttnFusion, 20, damsm=5),
    "MirrorGAN": Recipe(fusion.MirrorFusion, 12, caption=10),
    "ControlGAN": Recipe(fusion.ControlFusion, 8, damsm=5, perceptual=1, word_level=1),
}


class StackedGenerator(ConditionalGenerator):
    noise_dim = NOISE_DIM + CONDITION_DIM  # the last CONDITION_DIM values are for conditioning augmentation

    def __init__(self, recipe: Recipe, config: ConditionalGanConfig, resolution: int, text_dim: int) -> None:
        super().__init__()
        channels = expand_channels(config.channels, resolution)
        self.augment = nn.Sequential(nn.Linear(text_dim, 4 * CONDITION_DIM), Glu())
        self.stem = Stem(NOISE_DIM + CONDITION_DIM, channels[: 1 - _STAGE_COUNT])
        self.fusions = nn.ModuleList()
        self.stages = nn.ModuleList()
        for stage, (in_channels, out_channels) in enumerate(pairwise(channels[-_STAGE_COUNT:])):
            block = recipe.fusion_type(in_channels, resolution >> (_STAGE_COUNT - 1 - stage), text_dim)
            residuals = Residual(block.out_channels), Residual(block.out_channels)
            self.fusions.append(block)
            self.stages.append(nn.Sequential(*residuals, build_glu_conv(block.out_channels, out_channels, True)))
        self.heads = nn.ModuleList(build_image_head(width) for width in channels[-_STAGE_COUNT:])

    def forward(self, noise: Tensor, text: TextEmbeddings) -> GeneratorOutput:
        mean, log_variance = self.augment(text.sentence).float().chunk(2, dim=1)
        condition = mean + (log_variance / 2).exp() * noise[:, NOISE_DIM:]
        hidden = [self.stem(torch.cat([condition, noise[:, :NOISE_DIM]], dim=1))]
        for block, stage in zip(self.fusions, self.stages, strict=True):
            hidden.append(stage(block(hidden[-1], text, condition)))
        kl = (mean.square() + log_variance.exp() - 1 - log_variance).mean() / 2
        return GeneratorOutput([head(x).float() for head, x in zip(self.heads, hidden, strict=True)], mean, kl)


class StackedGan(ConditionalGan):
    def __init__(
        self,
        recipe: Recipe,
        damsm: Damsm,
        captioner: Captioner,
        data: CaptionedPhotos,
        config: ConditionalGanConfig,
        runtime: Runtime,
    ) -> None:
        # Only StackGAN++ conditions its discriminators on the augmented condition's mean, and sums their terms.
        is_stackgan = recipe.fusion_type is fusion.TiledFusion
        resolution = data.photos.resolution
        channels = [expand_channels(config.discriminator_channels, resolution >> shift) for shift in (3, 2, 1)]
        stages = [StageDiscriminator(widths, CONDITION_DIM if is_stackgan else damsm.dim) for widths in channels]
        # At 8 px, the word-level discriminator's input is the RGB image.
        words = [WordDiscriminator([*widths, 3][1], damsm.dim) for widths in channels if recipe.word_level]
        generator = StackedGenerator(recipe, config, resolution, damsm.dim)
        discriminator = nn.ModuleList([nn.ModuleList(stages), nn.ModuleList(words)])
        super().__init__(generator, discriminator, damsm.encode_texts, data, config, runtime)
        self.recipe = recipe
        self.is_stackgan = is_stackgan
        self.uses_captioner = recipe.caption > 0
        self.stage_discriminators = stages
        self.word_discriminators = words
        # A tuple is not registered as a submodule, so checkpoints and `train()` skip these networks.
        self.frozen_networks = runtime.move_to_device(damsm), captioner.to(runtime.device)

    def compute_discriminator_losses(self, batch: Batch, text: TextEmbeddings, fake: GeneratorOutput) -> Losses:
        condition = fake.condition if self.is_stackgan else text.sentence
        losses = {}
        for stage, real_images in enumerate(_build_pyramid(batch.images)):
            discriminator = self.stage_discriminators[stage]
            (real, matched, mismatched), regions = discriminator(real_images, condition, condition.roll(1, dims=0))
            generated, _ = discriminator(fake.images[stage], condition)
            positive = compute_bce(real, True) + compute_bce(matched, True)
            negative = compute_bce(torch.stack([*generated, mismatched]), False)
            if self.is_stackgan:  # six terms: the unconditional head also labels the mismatched photo as real
                losses[f"loss_d{stage}"] = positive + compute_bce(real, True) + 3 * negative
            else:
                losses[f"loss_d{stage}"] = positive / 2 + negative
            if self.word_discriminators:
                positive = compute_bce(self.word_discriminators[stage](regions, text), True)
                negative = compute_bce(self.word_discriminators[stage](regions, text.roll_batch()), False)
                losses[f"word_d{stage}"] = self.recipe.word_level * (positive + negative) / 2
        return losses

    def compute_generator_losses(self, batch: Batch, text: TextEmbeddings, fake: GeneratorOutput) -> Losses:
        recipe = self.recipe
        damsm, captioner = self.frozen_networks
        condition = fake.condition if self.is_stackgan else text.sentence
        losses = {"kl": recipe.kl * torch.as_tensor(fake.kl)}
        for stage, images in enumerate(fake.images):
            logits, regions = self.stage_discriminators[stage](images, condition)
            losses[f"loss_g{stage}"] = 2 * compute_bce(logits, True)
            if self.word_discriminators:
                word_logits = self.word_discriminators[stage](regions, text)
                losses[f"word_g{stage}"] = recipe.word_level * compute_bce(word_logits, True)
        if recipe.damsm:
            matching = compute_damsm_losses(*damsm.encode_images(fake.images[-1]), text, batch.false_negative_mask)
            losses |= {name: recipe.damsm * loss for name, loss in matching.items()}
        if recipe.caption:
            losses["caption_loss"] = recipe.caption * captioner(damsm.encode_images(fake.images[-1])[1], text.ids)
        if recipe.perceptual:
            generated = map(damsm.extract_perceptual_features, fake.images)
            real = map(damsm.extract_perceptual_features, _build_pyramid(batch.images))
            errors = list(map(F.mse_loss, generated, real, strict=True))
            losses["perceptual"] = recipe.perceptual * torch.stack(errors).mean()
        return losses


def _build_pyramid(images: Tensor) -> list[Tensor]:
    half = F.avg_pool2d(images, 2)
    return [F.avg_pool2d(half, 2), half, images]
