"""Weighted sampling of photos, so that each label reaches a target share of the samples."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MAX_OVERSAMPLING = 5  # a photo's probability, over the uniform probability
_ITERATIONS = 200
_STEP_SIZE = 0.5  # below 1, since overlapping labels are updated together
_MAX_LOG_WEIGHT = 12.0


class TargetShareSampler:
    """Samples row indices from the distribution nearest to uniform, in KL divergence, that meets the target shares.

    A label that is already more frequent than its target is not weighted. A target that would need a photo to be
    oversampled beyond `MAX_OVERSAMPLING` is approached as far as that limit allows.
    """

    def __init__(self, labels: Tensor, target_shares: Sequence[float]) -> None:
        """`labels` [N, K] holds 1, 0 or NaN, and `target_shares` the minimum share of each column. K may be 0."""
        is_positive = (labels == 1).double()
        targets = torch.tensor(target_shares, dtype=torch.float64).logit(1e-9)
        log_weights = torch.zeros_like(targets)
        for _ in range(_ITERATIONS):
            shares = _normalise_with_cap(is_positive @ log_weights) @ is_positive
            log_weights = (log_weights + _STEP_SIZE * (targets - shares.logit(1e-9))).clamp(0, _MAX_LOG_WEIGHT)
        self.probabilities = _normalise_with_cap(is_positive @ log_weights)
        self._cumulative_probabilities = self.probabilities.cumsum(dim=0)[:-1].numpy()

    def __call__(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """`count` row indices, sampled with replacement using `rng`."""
        return np.searchsorted(self._cumulative_probabilities, rng.random(count))


def _normalise_with_cap(log_weights: Tensor) -> Tensor:
    """Probabilities [N] proportional to exp(`log_weights`), except that none exceeds `MAX_OVERSAMPLING` / N."""
    cap = MAX_OVERSAMPLING / len(log_weights)
    weights = log_weights.softmax(dim=0)
    ascending = weights.sort().values
    capped_counts = torch.arange(len(weights) - 1, -1, -1)
    # Capping any set of the largest weights gives a lower bound on the scale; the set that exceeds the cap attains it.
    scale = ((1 - cap * capped_counts) / ascending.cumsum(dim=0)).max()
    return (scale * weights).clamp(max=cap)
