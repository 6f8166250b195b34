"""An auxiliary generator loss: the Fréchet distance to the photos, in a frozen network's features.

Each image's features regress to their optimal-transport target between two Gaussians, the generator's and the photos'.
Unlike a discriminator, this loss needs no training, and it penalises a loss of variance immediately.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from t2f_core.runtime.distributed import DistributedContext

_WHITENING_POWER = 0.85  # the power of the photos' covariance that is divided out
_CLIP_STDS = 3.0  # in standard deviations, so that one outlier cannot compensate for missing variance
_COVARIANCE_WINDOW_IMAGES = 2000
STEPS_PER_MAP = 32


def compute_transport_map(source: Tensor, target: Tensor) -> Tensor:
    """The symmetric T with T `source` T = diag(`target`), for a covariance [F, F] and variances [F]."""
    root = target.sqrt()
    product = root[:, None] * source * root
    values, vectors = torch.linalg.eigh(product.cpu() if product.is_mps else product)
    half = root[:, None] * (vectors * values.clamp(min=1e-20) ** -0.25).to(source.device)
    return half @ half.T


class FeatureLoss(nn.Module):
    def __init__(
        self, extract_features: Callable[[Tensor], Tensor], real_features: Tensor, distributed: DistributedContext
    ) -> None:
        """`extract_features` is differentiable and takes images in [-1, 1]. `real_features`: [N, F]."""
        super().__init__()
        self.extract_features = extract_features
        self.distributed = distributed
        std = real_features.std(dim=0)
        self.mean = nn.Buffer(real_features.mean(dim=0))
        self.scale = nn.Buffer(std + 0.3 * std.mean() + 1e-6)
        clipped = self._soft_clip(real_features)
        variances, axes = torch.linalg.eigh(clipped.T.cov())
        variances = variances.clamp(min=1e-12)
        gains = (variances + 0.1 * variances.mean()) ** -_WHITENING_POWER
        gains /= (gains * variances).sum()
        # On these axes the photos have zero mean, a diagonal covariance and a total variance of 1.
        self.centre = nn.Buffer(clipped.mean(dim=0))
        self.axes = nn.Buffer(axes * gains.sqrt())
        self.target = nn.Buffer(variances * gains)
        self.covariance = nn.Buffer(self.target.diag())
        self.map = nn.Buffer(torch.eye(len(axes)))

    def _soft_clip(self, features: Tensor) -> Tensor:
        return _CLIP_STDS * ((features - self.mean) / (self.scale * _CLIP_STDS)).tanh()

    def update_map(self) -> None:
        """Recompute the transport map from the running covariance. Call it every `STEPS_PER_MAP` steps."""
        ridge = torch.full_like(self.target, 0.05 / len(self.target))
        self.map.copy_(compute_transport_map(self.covariance + ridge.diag(), self.target + ridge))

    def forward(self, images: Tensor) -> Tensor:
        """The loss of `images`, this process's slice of a batch. Also updates the generator's running covariance."""
        features = (self._soft_clip(self.extract_features(images.clamp(-1, 1))) - self.centre) @ self.axes
        batch = self.distributed.all_gather(features)
        # Offsets are from the leave-one-out batch mean. A running mean would lag, and training would diverge.
        correction = len(batch) / max(1, len(batch) - 1)
        offsets = batch - batch.mean(dim=0)
        ema_weight = min(1, len(batch) / _COVARIANCE_WINDOW_IMAGES)
        self.covariance.lerp_(offsets.T @ offsets * (correction / len(batch)), ema_weight)
        targets = (correction * offsets[self.distributed.get_local_slice(len(features))]) @ self.map
        return (features - targets).square().sum(dim=1).mean()
