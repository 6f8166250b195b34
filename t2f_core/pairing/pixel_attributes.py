"""Attributes that the supported data sets do not label, measured from the pixels of aligned faces."""

import torch
import torch.nn.functional as F
from torch import Tensor

MEASURED_ATTRIBUTES = ("Sunglasses", "Dark_Tone")

_GRID_SIZE = 32
_LENSES = (slice(14, 17), [10, 11, 12, 13, 18, 19, 20, 21])
_CHEEKS = (slice(20, 23), [10, 11, 12, 19, 20, 21])
_MAX_TINTED_RATIO = 0.5  # lens luma / cheek luma
_MIN_GLARE_RATIO = 0.82
_MAX_DARK_LUMA = 0.5
_SLOPE = 25.0


def measure_brightness(images: Tensor) -> tuple[Tensor, Tensor]:
    """`images` [B, 3, H, W] in [-1, 1] -> the luma in [0, 1] of the lenses and of the cheeks, lighting included."""
    pooled = F.adaptive_avg_pool2d(images.float(), _GRID_SIZE).clamp(-1, 1) / 2 + 0.5
    luma = 0.299 * pooled[:, 0] + 0.587 * pooled[:, 1] + 0.114 * pooled[:, 2]
    lenses, cheeks = (luma[:, rows][:, :, columns].mean(dim=(1, 2)) for rows, columns in (_LENSES, _CHEEKS))
    return lenses, cheeks


def measure_attribute_logits(images: Tensor) -> Tensor:
    """The logits [B, 2] of `MEASURED_ATTRIBUTES` in `images`. The first is valid only for a face with glasses."""
    lenses, cheeks = measure_brightness(images)
    ratio = lenses / cheeks.clamp(min=0.02)
    return _SLOPE * torch.stack([_MAX_TINTED_RATIO - ratio, _MAX_DARK_LUMA - cheeks], dim=1)


def compute_glare_penalty(images: Tensor) -> Tensor:
    """A logit penalty [B, 1] for overexposed eye regions in `images`, which would be classified as clear lenses."""
    size = images.shape[-1]
    lenses, cheeks = measure_brightness(images)
    eyes = images[:, :, size * 3 // 8 : size * 9 // 16, size // 4 : size * 3 // 4]
    clipped = (eyes.amax(dim=1) > 0.9).float().mean(dim=(1, 2))
    return (40 * clipped + _SLOPE * (lenses / cheeks.clamp(min=0.02) - _MIN_GLARE_RATIO).clamp(0, 1))[:, None]
