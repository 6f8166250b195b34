"""BR-BiLSTM, implemented as Sent2Vec's mean n-gram vector (Pagliardini et al., 2018) concatenated with a BiLSTM's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.layers import Bidirectional, compute_match_features, pool_mean
from t2f_core.baselines.pairs.model import CorpusStatistics, PairHead, PairIndices, PretrainedModel, TextBatch
from t2f_core.baselines.pairs.word_prediction import WordPredictor

_BIGRAM_DROPOUT = 0.2


class BrBiLstm(PretrainedModel):
    """A unigram's vector is the shared input feature plus a learned offset; a bigram's is a hashed embedding."""

    def __init__(self, statistics: CorpusStatistics, config: BaselineConfig) -> None:
        super().__init__()
        self.offsets = nn.Parameter(torch.zeros(len(statistics.frequencies), statistics.width))
        self.bigrams = nn.Parameter(torch.zeros(max(1, config.bigram_buckets), statistics.width))
        self.use_bigrams = config.bigram_buckets > 0
        self.predictor = WordPredictor(statistics)
        self.bilstm = Bidirectional(nn.LSTM, statistics.width, config.hidden)
        self.head = PairHead(2 * (statistics.width + 2 * config.hidden) + 1)

    def embed_ngrams(self, texts: TextBatch, dropout: float = 0) -> tuple[Tensor, Tensor, Tensor]:
        """The unigram and bigram [N, T, W] at each start position of `texts`, and a bigram mask after `dropout`."""
        next_ids = F.pad(texts.ids[:, 1:], (0, 1))
        has_bigram = (next_ids > 0) & self.use_bigrams
        if dropout:
            has_bigram &= torch.rand(has_bigram.shape, device=has_bigram.device) >= dropout
        unigrams = (texts.words + F.embedding(texts.ids, self.offsets)) * texts.mask[..., None]
        bigrams = F.embedding((texts.ids * 1_000_003 + next_ids) % len(self.bigrams), self.bigrams)
        return unigrams, bigrams * has_bigram[..., None], has_bigram

    def compute_contexts(self, texts: TextBatch, dropout: float) -> Tensor:
        """[N, T, W]: for each word of `texts`, the mean of the n-grams that exclude it, with bigram `dropout`."""
        unigrams, bigrams, has_bigram = self.embed_ngrams(texts, dropout)
        total = (unigrams + bigrams).sum(dim=1, keepdim=True)
        ngram_count = texts.lengths + has_bigram.sum(dim=1)
        # No bigram starts at the last position, so rolling puts zeros at position 0.
        context_count = ngram_count[:, None] - 1 - has_bigram.long() - has_bigram.roll(1, dims=1).long()
        return (total - unigrams - bigrams - bigrams.roll(1, dims=1)) / context_count.clamp(min=1)[..., None]

    def compute_pretraining_loss(self, texts: TextBatch) -> Tensor:
        return self.predictor(self.compute_contexts(texts, _BIGRAM_DROPOUT), texts)

    def begin_phase(self, phase: int) -> None:
        self.offsets.requires_grad_(False)
        self.bigrams.requires_grad_(False)

    def encode_texts(self, texts: TextBatch) -> Tensor:
        """[N, W + 2 * hidden]: the mean n-gram vector of `texts`, then the mean BiLSTM state."""
        unigrams, bigrams, has_bigram = self.embed_ngrams(texts)
        ngrams = unigrams + bigrams
        mean = ngrams.sum(dim=1) / (texts.lengths + has_bigram.sum(dim=1))[:, None]
        return torch.cat([mean, pool_mean(self.bilstm(ngrams, texts.lengths), texts.mask)], dim=1)

    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        return compute_match_features(self.encode_texts(texts), pairs)
