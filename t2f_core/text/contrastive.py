"""CLIP's objective, Eq. 8."""

import torch
import torch.nn.functional as F
from torch import Tensor


def compute_match_log_probabilities(images: Tensor, texts: Tensor, temperature: Tensor | float) -> Tensor:
    """Eq. 8: log p(y | x) [I, K] of `texts` [K, E] given `images` [I, E], with cosines over `temperature`."""
    return (F.normalize(images, dim=1) @ F.normalize(texts, dim=1).T / temperature).log_softmax(dim=1)


def compute_contrastive_loss(images: Tensor, texts: Tensor, temperature: Tensor | float) -> Tensor:
    """Eq. 8's negative log-likelihood at `temperature` that `images` and `texts` match by row, in both directions."""
    log_probabilities = (
        compute_match_log_probabilities(a, b, temperature).diagonal() for a, b in ((images, texts), (texts, images))
    )
    return -torch.cat(list(log_probabilities)).mean()
