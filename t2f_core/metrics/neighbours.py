"""Nearest-neighbour measures in a feature space: precision, recall and similarity to the training photos."""

import torch
import torch.nn.functional as F
from torch import Tensor

NEIGHBOUR_COUNT = 3
_CHUNK_ROWS = 1024


def is_in_manifold(queries: Tensor, support: Tensor) -> Tensor:
    """Whether each of `queries` [N, F] is as near to some row of `support` [M, F] as that row's third neighbour is.

    The mean is precision if `support` is real, and recall if `queries` are (Kynkäänniemi et al., 2019).
    """
    rank = min(NEIGHBOUR_COUNT + 1, len(support))  # the first neighbour of a row is the row itself
    radii = torch.cat([torch.cdist(chunk, support).kthvalue(rank).values for chunk in support.split(_CHUNK_ROWS)])
    return torch.cat([(torch.cdist(chunk, support) <= radii).any(dim=1) for chunk in queries.split(_CHUNK_ROWS)])


def compute_nearest_cosines(features: Tensor, training_features: Tensor) -> Tensor:
    """The cosine [N] from each of `features` [N, F] to the nearest of `training_features` [M, F].

    A mean above that of held-out photos suggests memorisation.
    """
    training_features = F.normalize(training_features, dim=1)
    chunks = F.normalize(features, dim=1).split(_CHUNK_ROWS)
    return torch.cat([(chunk @ training_features.T).amax(dim=1) for chunk in chunks])
