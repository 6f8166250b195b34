"""Table 3's base model: a plain conditional GAN (Reed et al., 2016), one stage from [noise; sentence] to the image."""

import torch
from torch import nn

from t2f_core.baselines.images.adversarial import (
    NOISE_DIM,
    ConditionalGan,
    ConditionalGenerator,
    GeneratorOutput,
    Losses,
)
from t2f_core.baselines.images.batches import Batch, CaptionedPhotos, TextEmbedder, TextEmbeddings
from t2f_core.baselines.images.config import ConditionalGanConfig, expand_channels
from t2f_core.baselines.images.layers import CONDITION_DIM, StageDiscriminator, Stem, build_image_head, compute_bce
from t2f_core.runtime.device import Runtime


class PlainGenerator(ConditionalGenerator):
    def __init__(self, channels: list[int], text_dim: int) -> None:
        super().__init__()
        self.compress = nn.Sequential(nn.Linear(text_dim, CONDITION_DIM), nn.LeakyReLU(0.2))
        self.stem = Stem(NOISE_DIM + CONDITION_DIM, channels)
        self.head = build_image_head(channels[-1])

    def forward(self, noise: torch.Tensor, text: TextEmbeddings) -> GeneratorOutput:
        hidden = self.stem(torch.cat([self.compress(text.sentence).float(), noise], dim=1))
        return GeneratorOutput([self.head(hidden).float()], text.sentence)


class PlainGan(ConditionalGan):
    def __init__(
        self,
        embedder: TextEmbedder,
        text_dim: int,
        data: CaptionedPhotos,
        config: ConditionalGanConfig,
        runtime: Runtime,
    ) -> None:
        resolution = data.photos.resolution
        discriminator = StageDiscriminator(expand_channels(config.discriminator_channels, resolution // 2), text_dim)
        generator = PlainGenerator(expand_channels(config.channels, resolution), text_dim)
        super().__init__(generator, discriminator, embedder, data, config, runtime)

    def compute_discriminator_losses(self, batch: Batch, text: TextEmbeddings, fake: GeneratorOutput) -> Losses:
        real, _ = self.discriminator(batch.images, text.sentence, text.roll_batch().sentence)
        generated, _ = self.discriminator(fake.images[-1], text.sentence)
        return {"loss_d": compute_bce(real[:2], True) + compute_bce(torch.cat([generated, real[2:]]), False)}

    def compute_generator_losses(self, batch: Batch, text: TextEmbeddings, fake: GeneratorOutput) -> Losses:
        return {"loss_g": compute_bce(self.discriminator(fake.images[-1], text.sentence)[0], True)}
