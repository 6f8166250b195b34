"""Differentiable augmentation of the discriminator's inputs, at an adaptive rate (Karras et al., 2020)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.runtime.distributed import SINGLE_PROCESS, DistributedContext

_RAMP_IMAGES = 200_000  # images over which the rate can move from 0 to 1
_MAX_RATE = 0.85  # near 1, the augmentations would leak into the generated images


class AdaptiveAugment(nn.Module):
    def __init__(self, target: float, distributed: DistributedContext = SINGLE_PROCESS) -> None:
        """`target` is the mean sign of the real logits to hold. All processes of `distributed` share one rate."""
        super().__init__()
        self.target = target
        self.distributed = distributed
        self.rate = nn.Buffer(torch.zeros([]))

    @torch.no_grad()
    def update_rate(self, real_logits: Tensor) -> None:
        """Raise `rate` if the mean sign of `real_logits` is above `target`, which shows overfitting; else lower it."""
        real_logits = self.distributed.all_gather(real_logits)
        direction = (real_logits.sign().mean() - self.target).sign()
        self.rate.add_(direction * len(real_logits) / _RAMP_IMAGES).clamp_(0, _MAX_RATE)

    def forward(self, images: Tensor) -> Tensor:
        """Translate, zoom, rotate, colour-jitter and cut out `images` [B, 3, H, W], each with probability `rate`."""
        size = images.shape[-1]
        uniform = torch.rand(2, 9, len(images) * self.distributed.world_size, 1, 1, device=images.device)
        uniform = uniform[:, :, self.distributed.get_local_slice(len(images))]
        magnitudes = uniform[0] * 2 - 1
        is_applied = uniform[1] < self.rate
        shift_y, shift_x, brightness, saturation, contrast = magnitudes[:5] * is_applied[:5]
        # Resampling blurs, so zoom and rotation use half the probability, and shifts are by whole pixels.
        zoom, angle = magnitudes[5:7] * (uniform[1, 5:7] < self.rate / 2) * 0.25
        coordinates = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=images.device)
        grid_x = coordinates - (shift_x * size / 8).round() * 2 / size
        grid_y = coordinates[:, None] - (shift_y * size / 8).round() * 2 / size
        cos, sin = angle.cos() * 2**zoom, angle.sin() * 2**zoom
        grid = torch.stack([cos * grid_x - sin * grid_y, sin * grid_x + cos * grid_y], dim=3)
        x = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
        x = x + (x - x.mean(dim=1, keepdim=True)) * saturation[:, None] * 0.5
        x = x * (1 + contrast[:, None] * 0.3) + brightness[:, None] * 0.3
        cutout = ((coordinates - magnitudes[7]).abs() < 0.5) & ((coordinates[:, None] - magnitudes[8]).abs() < 0.5)
        return x * ~(cutout & is_applied[7])[:, None]
