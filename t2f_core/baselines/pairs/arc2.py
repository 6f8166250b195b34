"""ARC-II (Hu et al., 2014): a 2-D CNN over the interactions of all windows of two sentences."""

import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.layers import MASK_VALUE, Convolution, build_length_mask, pool_adjacent, pool_to_grid
from t2f_core.baselines.pairs.model import CorpusStatistics, PairHead, PairIndices, PairModel, TextBatch

_GRID_SIZE = 2


def compute_interactions(rows: Tensor, columns: Tensor) -> Tensor:
    """Layer 1: `rows` [B, n, F] and `columns` [B, m, F] -> [B, n, m, F]."""
    return (rows[:, :, None] + columns[:, None]).relu_()


class Arc2(PairModel):
    def __init__(self, statistics: CorpusStatistics, config: BaselineConfig) -> None:
        super().__init__()
        self.both = Convolution(statistics.width, 2 * config.maps, 3)
        channels = config.maps // 2
        self.blocks = nn.ModuleList(nn.Conv2d(width, channels, 3, padding=1) for width in (config.maps, channels))
        self.head = PairHead(_GRID_SIZE**2 * channels, config.mlp)

    def encode_windows(self, texts: TextBatch) -> Tensor:
        """[N, T, 2F]: the row term, then the column term, of each window of `texts`. The ReLU zeroes MASK_VALUE."""
        return self.both(texts.words).masked_fill(~texts.mask[..., None], MASK_VALUE)

    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        # The maximum of a sum over a 2 x 2 cell is the sum of two maxima, so pooling first is exact, and faster.
        rows, columns = pool_adjacent(self.encode_windows(texts)).chunk(2, dim=2)
        x = compute_interactions(rows.index_select(0, pairs.first), columns.index_select(0, pairs.second))
        x = x.permute(0, 3, 1, 2)
        n, m = pairs.gather_rows((texts.lengths + 1) // 2)
        for block in self.blocks:
            gate = build_length_mask(n, x.shape[2])[:, :, None] & build_length_mask(m, x.shape[3])[:, None]
            x = F.max_pool2d(block(x) * gate[:, None].float(), 2, ceil_mode=True).relu()
            n, m = (n + 1) // 2, (m + 1) // 2
        return pool_to_grid(x.permute(0, 2, 3, 1), n, m, _GRID_SIZE).flatten(1)
