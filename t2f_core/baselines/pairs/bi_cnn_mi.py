"""Bi-CNN-MI (Yin and Schütze, 2015): a Siamese CNN compared at four levels, pretrained as a language model."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.layers import MASK_VALUE, build_length_mask, compute_squared_distances, pool_to_grid
from t2f_core.baselines.pairs.model import CorpusStatistics, PairHead, PairIndices, PretrainedModel, TextBatch
from t2f_core.baselines.pairs.word_prediction import WordPredictor

GRID_SIZES = (6, 6, 6, 4)  # unigrams, short n-grams, long n-grams, the sentence
_TOP_K = 4
_BETA = 2
_HISTORY_LENGTH = 3


def pool_k_max(x: Tensor, lengths: Tensor, k: Tensor) -> Tensor:
    """[N, max k, C], zero-padded: the `k` [N] largest values of each channel of `x` within `lengths`, in order."""
    max_k = int(k.max())
    x = x.transpose(1, 2)
    masked = x.detach().masked_fill(~build_length_mask(lengths, x.shape[2])[:, None], MASK_VALUE)
    top_indices = masked.contiguous().topk(max_k).indices
    is_kept = torch.zeros(x.shape, dtype=torch.bool, device=x.device)
    is_kept.scatter_(2, top_indices, build_length_mask(k, max_k)[:, None].expand_as(top_indices))
    output_indices = is_kept.cumsum(dim=2) * is_kept  # dropped values accumulate at index 0
    return x.new_zeros(*x.shape[:2], max_k + 1).scatter_add(2, output_indices, x)[..., 1:].transpose(1, 2)


class DimensionwiseConvolution(nn.Module):
    """A wide convolution per dimension, followed by the mean of each two adjacent dimensions, a bias and tanh."""

    def __init__(self, dimensions: int, in_maps: int, out_maps: int, width: int) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(width, dimensions * in_maps, out_maps) * (2 / width / in_maps) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(dimensions // 2 * out_maps))
        self.group_size = 2 * in_maps

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`x` [N, T, dimensions * in_maps] -> [N, T + width - 1, dimensions / 2 * out_maps], and its new `lengths`."""
        width, channels, _ = self.filters.shape
        # Convolution and mean together are one block-diagonal kernel, which is faster to apply than small groups.
        blocks = torch.eye(channels // self.group_size, device=x.device).repeat_interleave(self.group_size, dim=1)
        kernel = (blocks[:, None, :, None] * self.filters.permute(2, 1, 0) / 2).flatten(0, 1)[:, :, None]
        y = F.conv2d(x[:, None].permute(0, 3, 1, 2), kernel, self.bias, padding=(0, width - 1))
        return y.permute(0, 2, 3, 1)[:, 0].tanh(), lengths + width - 1


class BiCnnMi(PretrainedModel):
    def __init__(self, statistics: CorpusStatistics, config: BaselineConfig) -> None:
        super().__init__()
        maps = config.dimension_maps
        self.short = DimensionwiseConvolution(statistics.width, 1, maps, 3)
        self.long = DimensionwiseConvolution(statistics.width // 2, maps, maps, 5)
        self.head = PairHead(sum(size**2 for size in GRID_SIZES))
        self.summary = nn.Linear(_TOP_K * statistics.width // 4 * maps, statistics.width)
        self.predictor = WordPredictor(statistics)

    def encode_levels(self, texts: TextBatch) -> list[tuple[Tensor, Tensor]]:
        """The features [N, T, C] and lengths [N] of `texts` at each of the four levels."""
        unigrams = 2 * texts.unit_words, texts.lengths
        short, short_lengths = self.short(*unigrams)
        k = ((texts.lengths + 1) // 2).clamp(min=_TOP_K).minimum(short_lengths)
        long, long_lengths = self.long(pool_k_max(short, short_lengths, k), k)
        top_k = torch.full_like(k, _TOP_K)
        return [unigrams, (short, short_lengths), (long, long_lengths), (pool_k_max(long, long_lengths, top_k), top_k)]

    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        grids = []
        for (features, lengths), grid_size in zip(self.encode_levels(texts), GRID_SIZES, strict=True):
            distances = compute_squared_distances(*pairs.gather_rows(features))
            grids.append(pool_to_grid(-distances, *pairs.gather_rows(lengths), grid_size).flatten(1))
        return (torch.cat(grids, dim=1) / (2 * _BETA)).exp()

    def compute_pretraining_loss(self, texts: TextBatch) -> Tensor:
        """Predict each word of `texts` from the mean of the sentence vector and the three preceding words."""
        (words, _), *_, (sentences, _) = self.encode_levels(texts)
        padded = F.pad(words, (0, 0, _HISTORY_LENGTH, 0))
        history = sum(padded[:, start : start + words.shape[1]] for start in range(_HISTORY_LENGTH))
        return self.predictor((history + self.summary(sentences.flatten(1))[:, None]) / (_HISTORY_LENGTH + 1), texts)
