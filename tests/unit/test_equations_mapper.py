"""Eq. 1 to 7: the loss of the paper's mapper."""

import math

import numpy as np
import pytest
import torch
from scipy.signal import correlate2d
from torchmetrics.functional.image import structural_similarity_index_measure

from t2f_core.mapper.paper.config import PaperConfig
from t2f_core.mapper.paper.losses import (
    build_face_mask,
    compute_adversarial_loss,
    compute_paper_loss,
    compute_pixel_loss,
    compute_ssim,
)

WEIGHTS = PaperConfig(
    total_kimg=1,
    batch=2,
    learning_rate=0.1,
    width=8,
    discriminator_channels=(8,),
    alpha=0.3,
    beta=0.7,
    gamma=2.0,
    omega_a=0.4,
    omega_b=1.3,
)
LOGITS = torch.tensor([0.5, 0.8]).logit()


@pytest.fixture
def images():
    torch.manual_seed(0)
    photo = torch.rand(2, 3, 24, 24) * 2 - 1
    return photo, 0.6 * photo + 0.4 * torch.rand_like(photo)


def compute_reference_ssim(x, f):
    """torchmetrics pads the images, so only the windows that lie wholly inside are averaged."""
    _, windows = structural_similarity_index_measure(x / 2 + 0.5, f / 2 + 0.5, data_range=1.0, return_full_image=True)
    return windows[..., 5:-5, 5:-5].mean().item()


def test_eq1_total(images):
    terms = {name: term.item() for name, term in compute_paper_loss(*images, LOGITS, WEIGHTS).items()}
    adversarial = 1 - math.log(0.5 * 0.8) / 2
    assert terms["loss"] == pytest.approx(terms["content"] + 0.3 * adversarial + 0.7 * terms["ssim"], abs=1e-6)


def test_eq2_content():
    photo = torch.full((2, 3, 24, 24), 0.25)
    face_fraction = build_face_mask(24).mean().item()
    content = compute_paper_loss(photo, photo - 0.5, LOGITS, WEIGHTS)["content"]
    assert content.item() == pytest.approx(0.25 + 2.0 * 0.25 * face_fraction, abs=1e-6)


def test_eq3_pixels():
    target = torch.tensor([[1.0, 0], [-1, 0.5]])
    fake = torch.tensor([[0.0, 0], [1, 0]])
    loss = compute_pixel_loss(target.expand(2, 3, 2, 2), fake.expand(2, 3, 2, 2))
    assert loss.item() == pytest.approx((1 + 0 + 4 + 0.25) / 4, abs=1e-6)


@pytest.mark.parametrize(("row", "column", "weight"), [(13, 12, 1 + 2.0), (0, 0, 1), (2, 12, 1)])
def test_eq4_face_region(row, column, weight):
    photo = torch.zeros(1, 3, 24, 24)
    fake = photo.clone()
    fake[..., row, column] = 1
    assert compute_paper_loss(photo, fake, LOGITS, WEIGHTS)["content"].item() == pytest.approx(weight / 24**2, rel=1e-5)


def test_eq5_adversarial():
    summed = (1 - math.log(0.5)) + (1 - math.log(0.8))
    assert compute_adversarial_loss(LOGITS).item() == pytest.approx(summed / 2, abs=1e-6)


def test_eq6_ssim(images):
    assert compute_ssim(*images).item() == pytest.approx(compute_reference_ssim(*images), abs=1e-5)


def test_ssim_is_the_product_of_three_factors(images):
    x, f = (image[0, 0].double().numpy() / 2 + 0.5 for image in images)
    kernel = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))

    def compute_window_mean(values):
        return correlate2d(values, np.outer(kernel, kernel) / kernel.sum() ** 2, mode="valid")

    mx, mf = map(compute_window_mean, (x, f))
    sx = np.sqrt(compute_window_mean(x * x) - mx**2)
    sf = np.sqrt(compute_window_mean(f * f) - mf**2)
    sxf = compute_window_mean(x * f) - mx * mf
    c1, c2, c3 = 0.01**2, 0.03**2, 0.03**2 / 2
    luminance = (2 * mx * mf + c1) / (mx**2 + mf**2 + c1)
    expected = luminance * (2 * sx * sf + c2) / (sx**2 + sf**2 + c2) * (sxf + c3) / (sx * sf + c3)
    assert compute_ssim(*(image[:1, :1] for image in images)).item() == pytest.approx(expected.mean(), abs=1e-5)


def test_eq7_structure(images):
    photo, fake = images
    mask = build_face_mask(24)
    expected = 2 - 0.4 * compute_reference_ssim(photo, fake) - 1.3 * compute_reference_ssim(photo * mask, fake * mask)
    assert compute_paper_loss(photo, fake, LOGITS, WEIGHTS)["ssim"].item() == pytest.approx(expected, abs=1e-4)
