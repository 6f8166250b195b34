"""BRNN, implemented as a bidirectional tanh RNN plus the lexical score of Fernando and Stevenson (2008)."""

import torch
from torch import Tensor, nn

from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.layers import Bidirectional, compute_match_features, compute_word_similarities, pool_mean
from t2f_core.baselines.pairs.model import CorpusStatistics, PairHead, PairIndices, PairModel, TextBatch

_MIN_SIMILARITY = 0.8


def compute_lexical_score(texts: TextBatch, pairs: PairIndices) -> Tensor:
    """[B]: a'Wb / (|a| |b|) for `pairs` of `texts` as binary bags of words. W is the thresholded word similarity."""
    is_repeated = (texts.ids[:, :, None] == texts.ids[:, None]).tril(diagonal=-1).any(dim=2)
    a, b = pairs.gather_rows((texts.mask & ~is_repeated).float())
    similarities = compute_word_similarities(texts, pairs)
    total = a[:, None] @ (similarities * (similarities >= _MIN_SIMILARITY)) @ b[..., None]
    return total.flatten() / (a.sum(dim=1) * b.sum(dim=1)).sqrt()


class Brnn(PairModel):
    def __init__(self, statistics: CorpusStatistics, config: BaselineConfig) -> None:
        super().__init__()
        self.rnn = Bidirectional(nn.RNN, statistics.width, config.hidden)
        self.head = PairHead(4 * config.hidden + 2)

    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        vectors = pool_mean(self.rnn(texts.words, texts.lengths), texts.mask)
        return torch.cat([compute_match_features(vectors, pairs), compute_lexical_score(texts, pairs)[:, None]], dim=1)
