"""CNN-SVM, implemented as a linear SVM on the features of a Siamese CNN and two lexical coverage scores."""

import torch
from torch import Tensor, nn

from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.layers import Convolution, compute_match_features, compute_word_similarities, pool_mean
from t2f_core.baselines.pairs.model import CorpusStatistics, PairHead, PairIndices, PairModel, TextBatch

_KERNEL_SIZES = (2, 3, 4)
_SVM_C = 1.0


def compute_hinge_loss(scores: Tensor, labels: Tensor) -> Tensor:
    return (1 - (2 * labels - 1) * scores).relu().mean()


class CnnSvm(PairModel):
    phase_fractions = (0.75, 0.25)  # train the CNN with cross-entropy, then the SVM on the frozen CNN
    is_svm_phase = False

    def __init__(self, statistics: CorpusStatistics, config: BaselineConfig) -> None:
        super().__init__()
        self.cnn = nn.ModuleList(Convolution(statistics.width, config.maps, size) for size in _KERNEL_SIZES)
        self.head = PairHead(2 * len(_KERNEL_SIZES) * config.maps + 3)
        self.idf = nn.Buffer(((statistics.text_count + 1) / (statistics.frequencies + 0.5)).log(), persistent=False)
        self.pair_count = statistics.pair_count

    def compute_coverage(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        """[B, 2]: for both `texts` in `pairs`, the IDF-weighted mean of each word's highest similarity in the other."""
        similarities = compute_word_similarities(texts, pairs).relu()
        maxima = similarities.amax(dim=2), similarities.amax(dim=1)
        weights = pairs.gather_rows(self.idf[texts.ids] * texts.mask)
        return torch.cat([pool_mean(x[..., None], w) for x, w in zip(maxima, weights, strict=True)], dim=1)

    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        mask = texts.mask[..., None].float()
        vectors = torch.cat([(layer(texts.words) * mask).max(dim=1).values for layer in self.cnn], dim=1).relu()
        return torch.cat([compute_match_features(vectors, pairs), self.compute_coverage(texts, pairs)], dim=1)

    def begin_phase(self, phase: int) -> None:
        self.is_svm_phase = phase == 1
        self.cnn.requires_grad_(not self.is_svm_phase)

    def compute_loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        if self.is_svm_phase:
            return compute_hinge_loss(scores, labels) + self.head.compute_l2_penalty(_SVM_C, self.pair_count)
        return super().compute_loss(scores, labels)
