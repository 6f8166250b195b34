"""The modules with which the multi-stage GANs condition a hidden feature map [B, C, H, W] on the text."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.images.batches import TextEmbeddings
from t2f_core.baselines.images.layers import CONDITION_DIM, build_glu_conv


def compute_masked_attention(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    """[B, Q, T]: the softmax attention of `queries` [B, Q, D] over the `keys` [B, T, D] within `mask` [B, T]."""
    padding = torch.zeros_like(mask, dtype=keys.dtype).masked_fill(~mask, -torch.inf)
    return torch.baddbmm(padding[:, None], queries, keys.mT).softmax(dim=2)


class WordAttention(nn.Module):
    """AttnGAN: each pixel attends to the words."""

    def __init__(self, channels: int, text_dim: int) -> None:
        super().__init__()
        self.project = nn.Linear(text_dim, channels, bias=False)

    def forward(self, hidden: Tensor, text: TextEmbeddings) -> Tensor:
        words = self.project(text.words)  # [B, T, C]
        attention = compute_masked_attention(hidden.flatten(2).mT, words, text.mask)  # [B, H * W, T]
        return (attention @ words).mT.unflatten(2, hidden.shape[2:])


class ChannelAttention(nn.Module):
    """ControlGAN: each word is projected to a spatial map, and each channel attends to the words."""

    def __init__(self, resolution: int, text_dim: int) -> None:
        super().__init__()
        self.project = nn.Linear(text_dim, resolution**2, bias=False)

    def forward(self, hidden: Tensor, text: TextEmbeddings) -> Tensor:
        words = self.project(text.words)  # [B, T, H * W]
        attention = compute_masked_attention(hidden.flatten(2), words, text.mask)  # [B, C, T]
        return (words.mT @ attention.mT).mT.unflatten(2, hidden.shape[2:])


class TiledFusion(nn.Module):
    """StackGAN++: one convolution over the feature map and the tiled condition."""

    def __init__(self, channels: int, resolution: int, text_dim: int) -> None:
        super().__init__()
        self.out_channels = channels
        self.join = build_glu_conv(channels, channels)
        # Except at the border, convolving a tiled vector gives a constant per channel, so a linear layer replaces it.
        self.condition = nn.Linear(CONDITION_DIM, 2 * channels, bias=False)

    def forward(self, hidden: Tensor, text: TextEmbeddings, condition: Tensor) -> Tensor:
        return self.join[1:](self.join[0](hidden) + self.condition(condition)[:, :, None, None])


class AttnFusion(nn.Module):
    def __init__(self, channels: int, resolution: int, text_dim: int) -> None:
        super().__init__()
        self.out_channels = 2 * channels
        self.words = WordAttention(channels, text_dim)

    def forward(self, hidden: Tensor, text: TextEmbeddings, condition: Tensor) -> Tensor:
        return torch.cat([hidden, self.words(hidden, text)], dim=1)


class MirrorFusion(AttnFusion):
    """MirrorGAN adds channel-wise sentence attention, and projects 3C channels to 2C."""

    def __init__(self, channels: int, resolution: int, text_dim: int) -> None:
        super().__init__(channels, resolution, text_dim)
        self.sentence = nn.Linear(CONDITION_DIM, channels)
        self.score = nn.Conv2d(channels, channels, 1, bias=False)
        self.merge = nn.Conv2d(3 * channels, 2 * channels, 1, bias=False)

    def forward(self, hidden: Tensor, text: TextEmbeddings, condition: Tensor) -> Tensor:
        sentence = self.sentence(condition)[:, :, None, None]
        attention = F.softmax(self.score(hidden * sentence).movedim(1, -1), dim=-1).movedim(-1, 1)
        return self.merge(torch.cat([hidden, self.words(hidden, text), attention * sentence], dim=1))


class ControlFusion(AttnFusion):
    def __init__(self, channels: int, resolution: int, text_dim: int) -> None:
        super().__init__(channels, resolution, text_dim)
        self.out_channels = 3 * channels
        self.channels = ChannelAttention(resolution, text_dim)

    def forward(self, hidden: Tensor, text: TextEmbeddings, condition: Tensor) -> Tensor:
        return torch.cat([hidden, self.words(hidden, text), self.channels(hidden, text)], dim=1)
