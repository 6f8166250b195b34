"""A strided or residual discriminator, optionally conditional by projection (Miyato and Koyama, 2018)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.stylegan.networks.blocks import ActivatedConv, ResidualBlock, convolve
from t2f_core.stylegan.networks.layers import EPSILON, GAIN, SLOPE, Dense, create_conv_weight

MINIBATCH_GROUP_SIZE = 4


def compute_minibatch_std(x: Tensor) -> Tensor:
    """`x` [B, F] -> [B, 1]: the standard deviation within each group of adjacent samples, to detect mode collapse."""
    size = math.gcd(MINIBATCH_GROUP_SIZE, len(x))
    groups = x.unflatten(0, (-1, size))
    std = ((groups - groups.mean(dim=1, keepdim=True)).square().mean(dim=1) + EPSILON).sqrt().mean(dim=1)
    return std.repeat_interleave(size)[:, None]


class Discriminator(nn.Module):
    """`channels` run from 4 px up to half the image's size; the last width repeats if there are too few."""

    def __init__(
        self, resolution: int, channels: tuple[int, ...], condition_dim: int = 0, residual: bool = False
    ) -> None:
        """With `residual`, a residual block replaces each strided convolution after the first."""
        super().__init__()
        self.resolution = resolution
        self.channels = channels
        self.residual = residual
        layers: list[nn.Module] = []
        input_channels = 3
        for level in reversed(range(int(math.log2(resolution)) - 2)):
            width = channels[min(level, len(channels) - 1)]
            if residual and layers:
                layers.append(ResidualBlock(input_channels, width))
            else:
                layers.append(ActivatedConv(input_channels, width, stride=2))
                if 4 < 4 << level < resolution // 2:
                    layers.append(ActivatedConv(width, width))
            input_channels = width
        self.convs = nn.Sequential(*layers)
        self.features = create_conv_weight(input_channels, channels[0], 4)
        self.deviation = Dense(1, channels[0], gain=0.25)
        self.score = Dense(channels[0], 1 + condition_dim)

    @torch.no_grad()
    def copy_weights_from(self, smaller: Discriminator) -> None:
        """Copy the weights of `smaller`, a discriminator of half the resolution.

        A strided discriminator then scores an image nearly as `smaller` scores the downsampled image. In a residual one
        the first convolution and block keep their initial weights.
        """
        head = {name: tensor for name, tensor in smaller.state_dict().items() if not name.startswith("convs.")}
        self.load_state_dict(head, strict=False)
        if self.residual:
            for block, source in zip(list(self.convs)[2:], list(smaller.convs)[1:], strict=True):
                block.load_state_dict(source.state_dict())
            return
        stem, entry, *convs = (conv for conv in self.convs if isinstance(conv, ActivatedConv))
        source_stem, *source_convs = (conv for conv in smaller.convs if isinstance(conv, ActivatedConv))
        # Six channels carry the downsampled image and its negative, whose difference after the activation is linear.
        signs = torch.cat([torch.eye(3), -torch.eye(3)]).to(stem.weight)
        stem.weight[:6].zero_()[:, :, 1:3, 1:3] = signs[..., None, None] / (4 * stem.scale)
        gain = source_stem.scale / (entry.scale * (1 + SLOPE))
        entry.weight.zero_()[:, :6] = torch.cat([source_stem.weight, -source_stem.weight], dim=1) * gain
        entry.bias.copy_(source_stem.bias)
        if len(convs) > len(source_convs):
            extra_conv = convs.pop(0)
            nn.init.dirac_(extra_conv.weight).div_(extra_conv.scale)
        for conv, source_conv in zip(convs, source_convs, strict=True):
            conv.load_state_dict(source_conv.state_dict())

    def forward(self, images: Tensor, condition: Tensor | None = None, dtype: torch.dtype = torch.float32) -> Tensor:
        """`images` [B, 3, H, W] in [-1, 1] and `condition` [..., B, condition_dim] -> real/fake logits [..., B]."""
        x = self.convs(images.to(dtype, memory_format=torch.channels_last))
        features = convolve(x, self.features.to(dtype)).flatten(1).float() * (GAIN / math.sqrt(x[0].numel()))
        scores = self.score(F.leaky_relu(features + self.deviation(compute_minibatch_std(x.flatten(1).float())), SLOPE))
        if condition is None:
            return scores[:, 0]
        return scores[:, 0] + (scores[:, 1:] * condition).sum(dim=-1) / math.sqrt(condition.shape[-1])
