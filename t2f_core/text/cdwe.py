"""Convolution-deconvolution word embedding (CDWE), Eq. 9 to 15."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def compute_context(words: Tensor, mask: Tensor, radius: int) -> Tensor:
    """Eq. 14: the mean [B, T, H] of the `words` within `radius` of each word. `mask` [B, T] is false on padding."""
    positions = torch.arange(words.shape[1], device=words.device)
    window = (((positions[:, None] - positions).abs() <= radius) & mask[:, None, :]).float()
    return (window / window.sum(dim=2, keepdim=True).clamp(min=1)).to(words.dtype) @ words


def compute_similarity(prototypes: Tensor, contexts: Tensor) -> Tensor:
    """Eq. 15: the cosine [B, T, D] of `prototypes` [B, T, D, H] with their words' `contexts` [B, T, H]."""
    products = (prototypes * F.normalize(contexts, dim=-1)[:, :, None]).sum(dim=-1)
    return products / torch.linalg.vector_norm(prototypes, dim=-1).clamp(min=1e-8)


def select_prototypes(prototypes: Tensor, similarities: Tensor) -> Tensor:
    """Eq. 12 and 13: for each word, the one of `prototypes` with the highest of `similarities`: [B, T, H].

    An argmax has no gradient, so the backward pass uses the softmax's (straight-through) and all prototypes train.
    """
    soft = similarities.softmax(dim=-1)
    hard = F.one_hot(similarities.argmax(dim=-1), similarities.shape[-1])
    return ((hard + (soft - soft.detach())).to(prototypes.dtype)[..., None] * prototypes).sum(dim=2)


class Cdwe(nn.Module):
    def __init__(self, width: int, pool: int, prototypes: int, radius: int) -> None:
        super().__init__()
        self.pool = pool
        self.radius = radius
        self.convolution = nn.Linear(width, width)  # N = H kernels of length 1
        self.filters = nn.Parameter(1 + 0.25 * torch.randn(prototypes, pool))
        self.filter_bias = nn.Parameter(torch.zeros(prototypes))

    def convolve(self, words: Tensor) -> Tensor:
        """Eq. 9: `words` [B, T, H] -> [B, T, N]."""
        return self.convolution(words).relu()

    def max_pool(self, features: Tensor) -> Tensor:
        """Eq. 10 and 11: the maximum of each k adjacent channels: `features` [B, T, N] -> [B, T, N / k]."""
        return F.max_pool1d(features, self.pool)

    def deconvolve(self, pooled: Tensor) -> Tensor:
        """D transposed convolutions of window and stride (1, k): `pooled` [B, T, N / k] -> [B, T, D, N].

        Their windows do not overlap, so together they are one block-diagonal matrix, which is faster to apply.
        """
        count = pooled.shape[-1]
        matrix = torch.eye(count, device=pooled.device)[None, :, None, :] * self.filters[:, None, :, None]
        bias = self.filter_bias.repeat_interleave(count * self.pool)
        return F.linear(pooled, matrix.flatten(0, 2), bias).unflatten(-1, (len(self.filters), -1))

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        prototypes = self.deconvolve(self.max_pool(self.convolve(words)))
        return select_prototypes(prototypes, compute_similarity(prototypes, compute_context(words, mask, self.radius)))
