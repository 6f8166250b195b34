"""The paper's generator loss, Eq. 1 to 7. Images are [B, 3, H, W] in [-1, 1].

The paper leaves its two real images undefined. We interpret I_ir as the photo and I_vi as its face region, and mask the
generated image in the same way when comparing it with I_vi.
"""

import torch
from torch import Tensor

from t2f_core.mapper.paper.config import PaperConfig
from t2f_core.stylegan.training.losses import compute_generator_loss

_SSIM_WINDOW = 11
_SSIM_SIGMA = 1.5
_C1, _C2 = 0.01**2, 0.03**2


def build_face_mask(size: int) -> Tensor:
    """A [`size`, `size`] mask: 1 inside the ellipse from brow to chin of an aligned face."""
    axis = (torch.arange(size) + 0.5) / size
    return (((axis[None] - 0.5) / 0.28) ** 2 + ((axis[:, None] - 0.58) / 0.36) ** 2 <= 1).float()


def compute_pixel_loss(target: Tensor, fake: Tensor) -> Tensor:
    """Eq. 3 and Eq. 4: the squared error between `target` and `fake`, averaged over pixels, channels and the batch."""
    return (target - fake).square().mean()


def compute_adversarial_loss(fake_logits: Tensor) -> Tensor:
    """Eq. 5, 1 - log D(G(.)), averaged over `fake_logits` instead of summed, so alpha is independent of batch size."""
    return 1 + compute_generator_loss(fake_logits)


def compute_ssim(x: Tensor, f: Tensor) -> Tensor:
    """Eq. 6 for images `x` and `f`, averaged over Gaussian windows. With c3 = c2 / 2, its last two factors merge."""
    x, f = x / 2 + 0.5, f / 2 + 0.5
    size = x.shape[-1]
    window = min(_SSIM_WINDOW, size)
    offsets = (torch.arange(size) - torch.arange(size - window + 1)[:, None] - (window - 1) / 2).to(x)
    band = (-offsets.square() / (2 * _SSIM_SIGMA**2)).exp() * (offsets.abs() < window / 2)
    band = band / band.sum(dim=1, keepdim=True)
    mean_x, mean_f, squares, product = band @ torch.stack([x, f, x * x + f * f, x * f]) @ band.T
    mean_squares = mean_x.square() + mean_f.square()
    luminance = (2 * mean_x * mean_f + _C1) / (mean_squares + _C1)
    return (luminance * (2 * (product - mean_x * mean_f) + _C2) / (squares - mean_squares + _C2)).mean()


def compute_paper_loss(photo: Tensor, fake: Tensor, fake_logits: Tensor, weights: PaperConfig) -> dict[str, Tensor]:
    """Eq. 1 (key `loss`) and its terms, for the image `fake` with `fake_logits` against `photo`, under `weights`."""
    mask = build_face_mask(photo.shape[-1]).to(photo)
    face = photo * mask
    fake_face = fake * mask
    content = compute_pixel_loss(photo, fake) + weights.gamma * compute_pixel_loss(face, fake_face)  # Eq. 2
    photo_ssim = compute_ssim(photo, fake)
    structure = 2 - weights.omega_a * photo_ssim - weights.omega_b * compute_ssim(face, fake_face)  # Eq. 7
    adversarial = compute_adversarial_loss(fake_logits)
    total = content + weights.alpha * adversarial + weights.beta * structure  # Eq. 1
    return {"loss": total, "content": content, "adversarial": adversarial, "ssim": structure}
