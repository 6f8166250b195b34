"""AM-CNN, implemented as one ABCNN-3 block (Yin et al., 2016): attention on the convolution's input and pooling."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.layers import Convolution, build_length_mask, compute_squared_distances, pool_mean
from t2f_core.baselines.pairs.model import CorpusStatistics, PairHead, PairIndices, PairModel, TextBatch

_KERNEL_SIZE = 4


def compute_attention(a: Tensor, b: Tensor, a_mask: Tensor, b_mask: Tensor) -> Tensor:
    """[B, n, m]: 1 / (1 + distance) between the rows of `a` and `b`, and 0 outside `a_mask` and `b_mask`."""
    distances = (compute_squared_distances(a, b) + 1e-6).sqrt()  # the epsilon keeps the gradient finite at 0
    return (a_mask[:, :, None].float() * b_mask[:, None].float()) / (1 + distances)


class AmCnn(PairModel):
    def __init__(self, statistics: CorpusStatistics, config: BaselineConfig) -> None:
        super().__init__()
        self.projection = nn.Parameter(0.01 * torch.randn(statistics.max_tokens, statistics.width))
        # One two-channel convolution, split into a sum so that the word channel is computed once per text.
        self.on_words = Convolution(statistics.width, config.maps, _KERNEL_SIZE, wide=True)
        self.on_attention = Convolution(statistics.width, config.maps, _KERNEL_SIZE, wide=True)
        for convolution in (self.on_words, self.on_attention):
            nn.init.zeros_(convolution.get_parameter("bias"))
        self.head = PairHead(2)

    def encode_pairs(self, texts: TextBatch, pairs: PairIndices) -> tuple[Tensor, Tensor]:
        """Sentence vectors [B, maps] of both `texts` in `pairs`, each conditioned on the other."""
        words = texts.unit_words
        weights = compute_attention(*pairs.gather_rows(words), *pairs.gather_rows(texts.mask))
        attended = torch.cat([weights, weights.mT]) @ self.projection[: words.shape[1]] / len(self.projection)
        a, b = (torch.cat(pairs.gather_rows(self.on_words(words))) + self.on_attention(attended)).tanh().chunk(2)
        mask = build_length_mask(texts.lengths + _KERNEL_SIZE - 1, a.shape[1])
        weights = compute_attention(a, b, *pairs.gather_rows(mask))
        return pool_mean(a, weights.sum(dim=2)), pool_mean(b, weights.sum(dim=1))

    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        levels = pairs.gather_rows(pool_mean(texts.words, texts.mask)), self.encode_pairs(texts, pairs)
        return torch.stack([F.cosine_similarity(*level) for level in levels], dim=1)
