"""The generator blocks, discriminators and adversarial loss of the multi-stage and plain GANs."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.images.batches import TextEmbeddings

CONDITION_DIM = 100


class Glu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        # Gating along the last axis preserves the channels-last memory format.
        return F.glu(x.movedim(1, -1), dim=-1).movedim(-1, 1)


class UpConv(nn.Conv2d):
    """Nearest-neighbour 2x upsampling and a 3 x 3 convolution, as one transposed convolution at 4/9 of the cost."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool = False) -> None:
        super().__init__(in_channels, out_channels, 3, bias=bias)
        # Row i selects the taps of the 3-tap kernel that sum to tap i of the 4-tap transposed kernel.
        taps = torch.tensor([[0.0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
        self.tap_matrix = nn.Buffer(torch.kron(taps, taps), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        kernel = (self.tap_matrix @ self.weight.flatten(2).permute(1, 2, 0)).unflatten(1, (4, 4)).permute(0, 3, 1, 2)
        return F.conv_transpose2d(x, kernel, self.bias, stride=2, padding=1)


def build_glu_conv(in_channels: int, out_channels: int, upsample: bool = False) -> nn.Sequential:
    width = 2 * out_channels
    conv = UpConv(in_channels, width) if upsample else nn.Conv2d(in_channels, width, 3, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width), Glu())


def build_image_head(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(channels, 3, 3, padding=1, bias=False), nn.Tanh())


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        conv = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.branch = nn.Sequential(build_glu_conv(channels, channels), conv, nn.BatchNorm2d(channels))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


class Stem(nn.Module):
    """Projects a vector to a 4 x 4 feature map, then upsamples it once per further entry of `channels`."""

    def __init__(self, input_dim: int, channels: list[int]) -> None:
        super().__init__()
        width = 2 * 16 * channels[0]
        self.linear = nn.Sequential(nn.Linear(input_dim, width, bias=False), nn.BatchNorm1d(width), Glu())
        self.ups = nn.Sequential(*(build_glu_conv(a, b, upsample=True) for a, b in pairwise(channels)))

    def forward(self, x: Tensor) -> Tensor:
        return self.ups(self.linear(x).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2))


class StageDiscriminator(nn.Module):
    """Strided convolutions with an unconditional and a conditional head. `channels` covers 4 px to half the input."""

    def __init__(self, channels: list[int], condition_dim: int) -> None:
        super().__init__()
        self.downs = nn.ModuleList()
        for in_channels, out_channels in pairwise([3, *reversed(channels)]):
            norm = nn.BatchNorm2d(out_channels) if self.downs else nn.Identity()
            conv = nn.Conv2d(in_channels, out_channels, 4, 2, 1, bias=False)
            self.downs.append(nn.Sequential(conv, norm, nn.LeakyReLU(0.2, inplace=True)))
        self.unconditional = nn.Linear(16 * channels[0], 1)
        self.conditional = nn.Linear(16 * channels[0], 1)
        # The joint convolution, split into a term for the feature map and a term for the tiled condition.
        self.join = nn.Conv2d(channels[0], channels[0], 3, padding=1, bias=False)
        self.condition = nn.Linear(condition_dim, channels[0], bias=False)
        self.norm = nn.BatchNorm2d(channels[0])

    def forward(self, images: Tensor, *conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [1 + len(`conditions`), B] for `images`, the unconditional first, and the 8 x 8 feature map."""
        regions = images
        for block in self.downs[:-1]:
            regions = block(regions)
        features = self.downs[-1](regions)
        joint = self.join(features)
        logits = [self.unconditional(features.movedim(1, -1).flatten(1))]
        for condition in conditions:
            x = F.leaky_relu(self.norm(joint + self.condition(condition)[:, :, None, None]), 0.2)
            logits.append(self.conditional(x.movedim(1, -1).flatten(1)))
        return torch.cat(logits, dim=1).T.float(), regions


class WordDiscriminator(nn.Module):
    """ControlGAN's word-level discriminator, on the stage discriminator's feature map.

    Unlike the released code, it propagates gradients, masks padding, and weights the words outside the cosine.
    """

    def __init__(self, channels: int, text_dim: int) -> None:
        super().__init__()
        self.project = nn.Linear(text_dim, channels, bias=False)
        self.gain = nn.Parameter(torch.tensor(5.0))

    def forward(self, regions: Tensor, text: TextEmbeddings) -> Tensor:
        """Logits [B] for whether `regions` [B, C, H, W] match the words of `text`."""
        words = self.project(text.words)
        regions = regions.flatten(2).mT
        contexts = (words @ regions.mT).softmax(dim=2) @ regions
        relevance = (text.words * text.sentence[:, None]).sum(dim=2) / text.words.shape[2] ** 0.5
        importance = relevance.masked_fill(~text.mask, -torch.inf).softmax(dim=1)
        return self.gain * (importance * F.cosine_similarity(words.float(), contexts.float(), dim=2)).sum(dim=1)


def compute_bce(logits: Tensor, is_real: bool) -> Tensor:
    """The mean binary cross-entropy of `logits` against the constant label `is_real`."""
    return F.softplus(-logits if is_real else logits).mean()
