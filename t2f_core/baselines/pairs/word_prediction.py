"""The pretraining objective of Bi-CNN-MI and BR-BiLSTM: discriminating each word from sampled noise words."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.pairs.model import CorpusStatistics, TextBatch

_NOISE_WORD_COUNT = 10


class WordPredictor(nn.Module):
    """Covers both noise-contrastive estimation and negative sampling: each word's bias absorbs its noise log-odds."""

    def __init__(self, statistics: CorpusStatistics) -> None:
        super().__init__()
        self.noise = nn.Buffer(statistics.frequencies.sqrt(), persistent=False)
        self.targets = nn.Parameter(torch.zeros(len(self.noise), statistics.width))
        self.bias = nn.Parameter(torch.full((len(self.noise), 1), -math.log(_NOISE_WORD_COUNT)))

    def forward(self, contexts: Tensor, texts: TextBatch) -> Tensor:
        """The mean loss of predicting the words of `texts` from `contexts` [N, T, W]. Noise is sampled per text."""
        text_count, length, _ = contexts.shape
        noise_ids = self.noise.multinomial(text_count * _NOISE_WORD_COUNT, replacement=True).view(text_count, -1)
        ids = torch.cat([texts.ids, noise_ids], dim=1)
        vectors = F.embedding(ids, self.targets)
        bias = F.embedding(ids, self.bias)[..., 0]
        word_logits = (contexts * vectors[:, :length]).sum(dim=2) + bias[:, :length]
        noise_logits = contexts @ vectors[:, length:].transpose(1, 2) + bias[:, None, length:]
        return ((F.softplus(-word_logits) + F.softplus(noise_logits).sum(dim=2)) * texts.mask).sum() / texts.mask.sum()
