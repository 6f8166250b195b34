"""DF-GAN (Tao et al., 2022): one stage, text-conditioned affine layers, and a matching-aware gradient penalty."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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
from t2f_core.baselines.images.damsm import Damsm
from t2f_core.baselines.images.layers import UpConv, build_image_head
from t2f_core.runtime.device import Runtime

_NEGATIVE_SLOPE = 0.2
# Each config key's default in the CPU profiles and in the `paper` profile.
DEFAULTS = {
    "channels": ([128, 96, 48, 16, 8], [256, 256, 256, 256, 128, 64, 32]),
    "discriminator_channels": ([64, 64, 32, 16, 8], [256, 256, 256, 256, 128, 64, 32]),
    "batch": (16, 32),
    "learning_rate": (0.0005, 0.0001),
    "discriminator_learning_rate": (0.002, 0.0004),
}


class Affine(nn.Module):
    """A per-channel scale and shift, each predicted by a two-layer MLP. Initialised to the identity."""

    def __init__(self, condition_dim: int, channels: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(condition_dim, 2 * channels)
        self.weight = nn.Parameter(torch.zeros(2, channels, channels))
        self.bias = nn.Parameter(torch.stack([torch.ones(1, channels), torch.zeros(1, channels)]))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        hidden = self.hidden(condition).relu().unflatten(1, (2, -1)).transpose(0, 1)
        scale, shift = torch.baddbmm(self.bias, hidden, self.weight)[..., None, None]
        return F.leaky_relu_(x * scale + shift, _NEGATIVE_SLOPE)


class UpBlock(nn.Module):
    """Pointwise operations precede the upsampling, which gives the same result at a quarter of the cost."""

    def __init__(self, in_channels: int, out_channels: int, condition_dim: int) -> None:
        super().__init__()
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1) if in_channels != out_channels else nn.Identity()
        self.affines = nn.ModuleList(Affine(condition_dim, width) for width in 2 * [in_channels] + 2 * [out_channels])
        self.first = UpConv(in_channels, out_channels, bias=True)
        self.second = nn.Conv2d(out_channels, out_channels, 3, padding=1)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        branch = self.first(self.affines[1](self.affines[0](x, condition), condition))
        branch = self.second(self.affines[3](self.affines[2](branch, condition), condition))
        return F.interpolate(self.shortcut(x), scale_factor=2) + branch


class DfGenerator(ConditionalGenerator):
    truncation = 0.88

    def __init__(self, config: ConditionalGanConfig, resolution: int, text_dim: int) -> None:
        super().__init__()
        channels = expand_channels(config.channels, resolution)
        self.linear = nn.Linear(NOISE_DIM, 16 * channels[0])
        self.blocks = nn.ModuleList(UpBlock(a, b, NOISE_DIM + text_dim) for a, b in pairwise(channels))
        self.head = nn.Sequential(nn.LeakyReLU(_NEGATIVE_SLOPE), build_image_head(channels[-1]))

    def forward(self, noise: Tensor, text: TextEmbeddings) -> GeneratorOutput:
        x = self.linear(noise).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)
        for block in self.blocks:
            x = block(x, torch.cat([noise, text.sentence], dim=1))
        return GeneratorOutput([self.head(x).float()], text.sentence)


class DownBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1) if in_channels != out_channels else nn.Identity()
        self.branch = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 4, 2, 1, bias=False),
            nn.LeakyReLU(_NEGATIVE_SLOPE, inplace=True),
            nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False),
            nn.LeakyReLU(_NEGATIVE_SLOPE, inplace=True),
        )
        self.gain = nn.Parameter(torch.zeros([]))

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(F.avg_pool2d(x, 2)) + self.gain * self.branch(x)


class DfDiscriminator(nn.Module):
    def __init__(self, config: ConditionalGanConfig, resolution: int, text_dim: int) -> None:
        super().__init__()
        channels = expand_channels(config.discriminator_channels, resolution)[::-1]
        blocks = (DownBlock(a, b) for a, b in pairwise(channels))
        self.features = nn.Sequential(nn.Conv2d(3, channels[0], 3, padding=1), *blocks)
        width = channels[-1] // 2 + 1
        # The joint convolution, split into a term for the feature map and a term for the tiled sentence vector.
        self.join = nn.Conv2d(channels[-1], width, 3, padding=1, bias=False)
        self.sentence = nn.Linear(text_dim, width, bias=False)
        self.score = nn.Linear(16 * width, 1, bias=False)

    def forward(self, images: Tensor, sentences: Tensor) -> Tensor:
        """`images` [B, 3, H, W] and `sentences` [..., B, E] -> scores [..., B]."""
        x = self.join(self.features(images)).flatten(2).mT + self.sentence(sentences)[..., None, :]
        return self.score(F.leaky_relu(x, _NEGATIVE_SLOPE).flatten(-2))[..., 0].float()


def compute_matching_aware_penalty(scores: Tensor, images: Tensor, sentences: Tensor) -> Tensor:
    """MA-GP: 2 E |gradient of `scores`|^6, with respect to real `images` and their matching `sentences` jointly."""
    gradients = torch.autograd.grad(scores.sum(), (images, sentences), create_graph=True)
    image_term, sentence_term = (gradient.square().flatten(1).sum(dim=1) for gradient in gradients)
    return 2 * (image_term + sentence_term).pow(3).mean()


class DfGan(ConditionalGan):
    betas = (0.0, 0.9)

    def __init__(
        self, damsm: Damsm, captioner: Captioner, data: CaptionedPhotos, config: ConditionalGanConfig, runtime: Runtime
    ) -> None:
        generator = DfGenerator(config, data.photos.resolution, damsm.dim)
        discriminator = DfDiscriminator(config, data.photos.resolution, damsm.dim)
        super().__init__(generator, discriminator, runtime.move_to_device(damsm).encode_texts, data, config, runtime)

    def compute_discriminator_losses(self, batch: Batch, text: TextEmbeddings, fake: GeneratorOutput) -> Losses:
        images = batch.images.detach().requires_grad_()
        sentences = text.sentence.detach().requires_grad_()
        real, mismatched = self.discriminator(images, torch.stack([sentences, text.roll_batch().sentence]))
        generated = self.discriminator(fake.images[-1], text.sentence)
        hinge = (1 - real).relu().mean() + ((1 + generated).relu().mean() + (1 + mismatched).relu().mean()) / 2
        return {"loss_d": hinge, "penalty": compute_matching_aware_penalty(real, images, sentences)}

    def compute_generator_losses(self, batch: Batch, text: TextEmbeddings, fake: GeneratorOutput) -> Losses:
        return {"loss_g": -self.discriminator(fake.images[-1], text.sentence).mean()}
