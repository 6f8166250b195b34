"""ARC-I (Hu et al., 2014): a CNN encodes each sentence independently, and an MLP classifies the two vectors."""

import torch
from torch import Tensor, nn

from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.layers import Convolution, build_length_mask, pool_adjacent
from t2f_core.baselines.pairs.model import CorpusStatistics, PairHead, PairIndices, PairModel, TextBatch


class Arc1(PairModel):
    def __init__(self, statistics: CorpusStatistics, config: BaselineConfig) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(Convolution(width, config.maps, 3) for width in (statistics.width, config.maps))
        self.head = PairHead(2 * config.maps, config.mlp)

    def compute_feature_maps(self, texts: TextBatch) -> Tensor:
        """[N, T / 4, maps] for `texts`. Windows that contain only padding are zero."""
        x = texts.words
        lengths = texts.lengths
        for convolution in self.rounds:
            x = pool_adjacent(convolution(x) * build_length_mask(lengths, x.shape[1])[..., None]).relu()
            lengths = (lengths + 1) // 2
        return x

    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        # Max pooling replaces the original's flattening, which requires a fixed text length.
        return torch.cat(pairs.gather_rows(self.compute_feature_maps(texts).max(dim=1).values), dim=1)
