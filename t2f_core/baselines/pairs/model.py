"""The interface of a pair model: its input types, its base classes and its classification head."""

import math
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn


class TextBatch(NamedTuple):
    """Texts with zero padding in every field."""

    words: Tensor  # [N, T, W]: the backbone's token features, projected, with a mean square of 1
    ids: Tensor  # [N, T]: token IDs
    numerals: Tensor  # [N, K]: a hash of each distinct number in the text

    @property
    def mask(self) -> Tensor:
        return self.ids > 0

    @property
    def lengths(self) -> Tensor:
        return self.mask.sum(dim=1)

    @property
    def unit_words(self) -> Tensor:
        """`words` scaled to a norm of about 1, so that distances are independent of W."""
        return self.words * self.words.shape[2] ** -0.5


class PairIndices(NamedTuple):
    """Indices [B] into a `TextBatch`. A text that occurs in several pairs is encoded once."""

    first: Tensor
    second: Tensor

    def gather_rows(self, per_text: Tensor) -> tuple[Tensor, Tensor]:
        return per_text.index_select(0, self.first), per_text.index_select(0, self.second)


class CorpusStatistics(NamedTuple):
    """Input sizes and training split statistics, passed to a model's constructor."""

    width: int
    max_tokens: int
    text_count: int
    pair_count: int
    frequencies: Tensor  # [vocabulary]: the number of training texts that contain each token


class PairHead(nn.Module):
    """Standardises features [B, F] by their running moments, and scores them linearly or, with `hidden`, by an MLP."""

    def __init__(self, feature_count: int, hidden: int = 0, clip: float = math.inf) -> None:
        super().__init__()
        self.clip = clip
        self.norm = nn.BatchNorm1d(feature_count, eps=1e-4, affine=False)
        self.hidden = nn.Sequential(nn.Linear(feature_count, hidden), nn.ReLU()) if hidden else nn.Identity()
        self.out = nn.Linear(hidden or feature_count, 1)

    def forward(self, features: Tensor) -> Tensor:
        # Use a cumulative average for the first batches, so that the initial moments do not bias a short fit.
        self.norm.momentum = max(0.1, 1 / (1 + int(self.norm.num_batches_tracked or 0)))
        return self.out(self.hidden(self.norm(features).clamp(-self.clip, self.clip)))[:, 0]

    def compute_l2_penalty(self, c: float, pair_count: int) -> Tensor:
        """The per-example L2 term of a linear classifier with inverse regularisation `c` and `pair_count` examples."""
        return self.out.weight.square().sum() / (2 * c * pair_count)


class PairModel(nn.Module):
    head: PairHead
    phase_fractions: tuple[float, ...] = (1.0,)  # the fraction of the training steps in each supervised phase

    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        raise NotImplementedError

    def forward(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        """Paraphrase scores [B] for `pairs` of `texts`."""
        return self.head(self.extract_features(texts, pairs))

    def begin_phase(self, phase: int) -> None:
        """Freeze the parameters that the supervised phase with index `phase` must not update."""

    def compute_loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(scores, labels)


class PretrainedModel(PairModel):
    """A model with an unsupervised first phase on single texts."""

    def compute_pretraining_loss(self, texts: TextBatch) -> Tensor:
        raise NotImplementedError
