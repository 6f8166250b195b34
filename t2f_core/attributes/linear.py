"""Small linear models: an attribute probe, and canonical correlation between two feature spaces."""

from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.io.weights import load_weights, save_weights

L2_PENALTY = 100.0  # L2, on standardised features: alpha in scikit-learn


@dataclass(frozen=True)
class Probe:
    """A logit per attribute, linear in the input features."""

    weight: Tensor  # [F, K]
    bias: Tensor  # [K]
    attributes: tuple[str, ...]

    def __call__(self, features: Tensor) -> Tensor:
        return features @ self.weight + self.bias

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor, attributes: tuple[str, ...], balanced: bool) -> Probe:
        """Logistic regression from `features` [N, F] to `labels` [N, K] in [0, 1] or NaN, one column per attribute.

        With `balanced`, positives and negatives have equal total weight.
        """
        mean = features.mean(dim=0)
        std = features.std(dim=0).clamp(min=1e-6)
        x = (features - mean) / std
        y = labels.nan_to_num()
        is_labelled = ~labels.isnan()
        positive_rate = (y.sum(dim=0) / is_labelled.sum(dim=0).clamp(min=1)).clamp(1e-3, 1 - 1e-3)
        weights = (
            is_labelled * (y / positive_rate + (1 - y) / (1 - positive_rate)) / 2 if balanced else is_labelled.float()
        )
        weight = torch.zeros(x.shape[1], y.shape[1], requires_grad=True)
        bias = torch.zeros(y.shape[1], requires_grad=True)
        optimizer = torch.optim.LBFGS([weight, bias], max_iter=200, history_size=20, line_search_fn="strong_wolfe")

        def compute_loss() -> Tensor:
            optimizer.zero_grad()
            total = F.binary_cross_entropy_with_logits(x @ weight + bias, y, weights, reduction="sum")
            loss = (total + L2_PENALTY * weight.square().sum() / 2) / len(x)
            loss.backward()
            return loss

        optimizer.step(compute_loss)
        scaled = weight.detach() / std[:, None]
        return cls(scaled, bias.detach() - mean @ scaled, attributes)

    def save(self, path: Path, half: bool = False) -> None:
        save_weights(path, "probe", {"weight": self.weight, "bias": self.bias}, self.attributes, half)

    @classmethod
    def load(cls, path: Path) -> Probe:
        tensors, attributes = load_weights(path, "probe")
        return cls(tensors["weight"], tensors["bias"], tuple(attributes))


@dataclass(frozen=True)
class Projection:
    mean: Tensor  # [F]
    matrix: Tensor  # [F, E]

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ self.matrix


def fit_canonical_projections(a: Tensor, b: Tensor, dim: int = 32, ridge: float = 0.1) -> tuple[Projection, Projection]:
    """CCA of the paired rows `a` [N, A] and `b` [N, B], regularised by `ridge`: `dim` axes, scaled by correlation."""
    means = a.mean(dim=0), b.mean(dim=0)
    a, b = a - means[0], b - means[1]

    def compute_whitening(x: Tensor) -> Tensor:
        covariance = (x.T @ x / len(x)).double()
        # The ridge grows with the ratio of columns to rows, as the covariance's sampling error does.
        covariance.diagonal().add_((ridge + x.shape[1] / len(x)) * covariance.diagonal().mean() + 1e-12)
        identity = torch.eye(x.shape[1], dtype=torch.float64)
        return torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), identity, upper=False).T.float()

    whitening_a, whitening_b = compute_whitening(a), compute_whitening(b)
    u, correlations, vt = torch.linalg.svd(whitening_a.T @ (a.T @ b / len(a)) @ whitening_b, full_matrices=False)
    scale = correlations[:dim]
    return Projection(means[0], whitening_a @ u[:, :dim] * scale), Projection(
        means[1], whitening_b @ vt[:dim].T * scale
    )
