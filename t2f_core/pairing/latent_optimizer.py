"""Gradient descent in W for the smallest edit of a latent that gives its face the target attributes.

The flow mapper learns these edits. Each leaves the other attributes unchanged, so a seed keeps its identity.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.pairing.config import PairingConfig
from t2f_core.runtime.device import Runtime
from t2f_core.runtime.progress import iterate_batch_slices

_STEP_COUNT = 40
_LEARNING_RATE = 0.04
_MOMENTUM = 0.6
_MAX_UPDATE_NORM = 0.25
_INITIAL_STEP = 2.0  # along the direction of each target attribute that the source lacks
_TARGET_QUANTILE = 0.55  # an attribute's target logit is this quantile over the photos that have it
_IMPLICATION_THRESHOLD = 0.95
_MAX_BASE_RATE = 0.9  # a more frequent attribute value does not count as implied
_MAX_SOFT_TARGET = 0.99

type Surrogate = Callable[[Tensor], Tensor]  # w [N, W] -> logits [N, K]


def concat_with_negation(values: Tensor) -> Tensor:
    """`values` [N, K] -> [N, 2K]: a column for each attribute, then one for each attribute's negation."""
    return torch.cat([values, -values], dim=1)


class LatentOptimizer:
    def __init__(
        self,
        latents: Tensor,
        logits: Tensor,
        real_logits: Tensor,
        attributes: Sequence[str],
        config: PairingConfig,
        runtime: Runtime,
    ) -> None:
        """`logits` [S, K] belong to random `latents` [S, W], and `real_logits` to photos. Realism is attribute K."""
        self.config = config
        self.runtime = runtime
        # Edits are expressed in standard deviations along the principal axes of W.
        variances, axes = torch.linalg.eigh(latents.T.cov())
        self.axes = (axes * variances.clamp(min=0).sqrt()).T.to(runtime.device)
        self.mean = latents.mean(dim=0)
        real_logits = concat_with_negation(real_logits)
        quantiles = real_logits.masked_fill(real_logits <= 0, torch.nan).nanquantile(_TARGET_QUANTILE, dim=0)
        self.target_logits = quantiles.nan_to_num().clamp(min=config.margin)
        self.target_logits[len(attributes) - 1] = 0
        # [2K, W]: the edit from the mean latent to the mean of those that reach each target logit.
        weights = F.normalize((concat_with_negation(logits) - self.target_logits).sigmoid(), p=1, dim=0)
        self.attribute_directions = weights.T @ (latents - self.mean) @ torch.linalg.pinv(self.axes.cpu())
        self.is_free = torch.tensor([name in config.free_attributes for name in attributes])
        # [stated, implied]: P(Male | Beard) is near 1, while P(Male) is not.
        probabilities = real_logits.sigmoid()
        conditional = probabilities.T @ probabilities / probabilities.sum(dim=0)[:, None]
        self.implies = ((conditional > _IMPLICATION_THRESHOLD) & (probabilities.mean(dim=0) < _MAX_BASE_RATE)).float()

    def compute_photo_targets(self, logits: Tensor) -> Tensor:
        """The soft targets in (-1, 1) that reproduce the photos' `logits` [N, K]."""
        positive, negative = self.target_logits.clamp(min=1e-3).view(2, -1)[:, : logits.shape[1]]
        return (logits / torch.where(logits > 0, positive, negative)).clamp(-_MAX_SOFT_TARGET, _MAX_SOFT_TARGET)

    def __call__(self, surrogate: Surrogate, targets: Tensor, sources: Tensor) -> Tensor:
        """Latents near `sources` [N, W] for which `surrogate` predicts `targets` [N, K]. All are on the CPU.

        A target is 1 (present), -1 (absent), 0 (unspecified), or a soft value from `compute_photo_targets`.
        """
        device = self.runtime.device
        edited = torch.empty_like(sources)
        for rows in iterate_batch_slices("optimising latents", len(sources), 512 if device.type == "cpu" else 32_768):
            source_logits = surrogate(sources[rows].to(device)).cpu()
            # A rare attribute's logit is flat far from it, so gradient descent from the source would not reach it.
            missing = (concat_with_negation(targets[rows]) == 1) * concat_with_negation(-source_logits).sigmoid()
            initial_edit = _INITIAL_STEP * missing @ self.attribute_directions
            anchors = sources[rows].lerp(self.mean, self.config.truncation)
            inputs = (anchors, initial_edit, *self._build_objective(targets[rows], source_logits))
            edited[rows] = self._minimise_loss(surrogate, *(tensor.to(device) for tensor in inputs))
        return edited

    def _build_objective(self, targets: Tensor, source_logits: Tensor) -> tuple[Tensor, Tensor]:
        """The loss weights and target logits, both [N, 2K], of each attribute and its negation."""
        config = self.config
        attribute_count = targets.shape[1]
        strengths = concat_with_negation(targets.float()).relu()
        is_stated = (strengths == 1).float()
        is_soft = (strengths > 0) & (strengths < 1)
        is_unspecified = ((targets == 0) & self.is_free).repeat(1, 2)
        is_implied = is_unspecified & (is_stated @ self.implies > 0)
        is_preserved = is_unspecified & ~is_implied & ~is_implied.roll(attribute_count, dims=1)
        weights = config.label_weight * (is_stated + is_implied / 2 + is_preserved * config.free_weight)
        weights[is_soft] = config.photo_weight / attribute_count**0.5
        weights[:, attribute_count - 1] = config.label_weight * config.realism_weight
        logits = torch.where(is_soft, strengths * self.target_logits, self.target_logits)
        preserved_logits = concat_with_negation(source_logits).minimum(self.target_logits) - 1
        return weights, torch.where(is_preserved, preserved_logits, logits)

    def _minimise_loss(
        self, surrogate: Surrogate, anchors: Tensor, edit: Tensor, weights: Tensor, target_logits: Tensor
    ) -> Tensor:
        """From the initial `edit`, minimise half its squared norm plus a weighted soft hinge at `target_logits`."""
        velocity = torch.zeros_like(edit)
        for step in range(_STEP_COUNT):
            with torch.enable_grad(), self.runtime.autocast():
                logits = concat_with_negation(surrogate(anchors + edit.requires_grad_() @ self.axes).float())
                hinge_loss = (weights * F.softplus(target_logits - logits, beta=2)).sum()
            (gradient,) = torch.autograd.grad(hinge_loss, edit)
            edit = edit.detach()
            velocity = _MOMENTUM * velocity + (_LEARNING_RATE * (gradient + edit)).renorm(2, 0, _MAX_UPDATE_NORM)
            edit = edit - (1 - 0.9 * step / _STEP_COUNT) * velocity
        return anchors + edit @ self.axes
