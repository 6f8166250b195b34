"""The two forms of an image batch: uint8 arrays [B, H, W, 3], and float tensors [B, 3, H, W] in [-1, 1]."""

from functools import cache
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

Pixels = NDArray[np.uint8]


class ImageSequence(Protocol):
    """uint8 images [N, H, W, 3] that are read in slices: an array, or a data set on disk."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> Pixels: ...


@cache
def get_device_constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Return `values` as a cached tensor on `device`: a CUDA graph cannot capture a host-to-device copy."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def to_float(pixels: Pixels | Tensor, device: torch.device) -> Tensor:
    """Convert uint8 `pixels` [B, H, W, 3] to floats [B, 3, H, W] in [-1, 1] on `device`."""
    tensor = pixels.to(device) if isinstance(pixels, Tensor) else torch.tensor(pixels, device=device)
    return tensor.permute(0, 3, 1, 2) / 127.5 - 1


def random_hflip(images: Tensor, uniform_samples: Tensor) -> Tensor:
    """Flip those of `images` [B, 3, H, W] whose value in `uniform_samples` [B] is below 0.5."""
    return torch.where(uniform_samples[:, None, None, None] < 0.5, images.flip(3), images)


def to_pixels(images: Tensor) -> Pixels:
    """Convert float `images` [B, 3, H, W] in [-1, 1] to uint8 [B, H, W, 3]."""
    if not images.isfinite().all():
        raise FloatingPointError("the generator produced a non-finite pixel")
    return (images.detach() * 127.5 + 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()


def resize_image(image: Pixels, size: int) -> Pixels:
    """Resize `image` to a `size` px square. Pillow's Lanczos is antialiased; OpenCV's is not, which shifts FID."""
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.LANCZOS))


def resize_batch(images: Tensor, size: int) -> Tensor:
    """Resize `images` [B, 3, H, W] to `size` px, differentiably and with antialiasing."""
    return images if images.shape[-1] == size else F.interpolate(images, (size, size), mode="bicubic", antialias=True)


def crop_margin(images: Tensor, margin_share: float) -> Tensor:
    """Crop `margin_share` of H from each edge of `images` [B, 3, H, H], and resize back to H differentiably."""
    size = images.shape[-1]
    margin = round(size * margin_share)
    return resize_batch(images[:, :, margin : size - margin, margin : size - margin], size)


def build_image_grid(pixels: Pixels, column_count: int, gap: int = 2) -> Image.Image:
    """Tile `pixels` [N, H, H, 3] in `column_count` columns, `gap` px apart."""
    stride = pixels.shape[1] + gap
    row_count = -(-len(pixels) // column_count)
    grid = Image.new("RGB", (column_count * stride - gap, row_count * stride - gap), "white")
    for index, image in enumerate(pixels):
        grid.paste(Image.fromarray(image), (index % column_count * stride, index // column_count * stride))
    return grid
