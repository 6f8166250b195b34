"""The augmentation of the discriminator's inputs."""

import pytest
import torch

from t2f_core.pixels import random_hflip
from t2f_core.stylegan.training.augment import AdaptiveAugment


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def make_augment(rate):
    augment = AdaptiveAugment(0.6)
    augment.rate.fill_(rate)
    return augment


def test_rate_zero_is_the_identity():
    images = torch.rand(4, 3, 16, 16)
    torch.testing.assert_close(make_augment(0)(images), images)


def test_the_fraction_of_unchanged_images_follows_the_rate():
    images = torch.rand(4000, 3, 16, 16)
    unchanged_fraction = ((make_augment(0.2)(images) - images).abs().amax(dim=(1, 2, 3)) < 1e-5).float().mean()
    # Two shifts (a quarter round to 0 px); three colour changes and the cutout; zoom and rotation at half the rate.
    assert unchanged_fraction.item() == pytest.approx((1 - 0.2 * 0.75) ** 2 * 0.8**4 * 0.9**2, abs=0.03)


def test_the_gradient_matches_finite_differences():
    def augment_in_fp64(images):
        torch.manual_seed(1)
        torch.set_default_dtype(torch.float64)
        try:
            return make_augment(0.85)(images)
        finally:
            torch.set_default_dtype(torch.float32)

    assert torch.autograd.gradcheck(augment_in_fp64, torch.rand(2, 3, 8, 8, dtype=torch.float64, requires_grad=True))


def test_random_hflip_flips_where_the_uniform_sample_is_low():
    images = torch.rand(2, 3, 4, 4)
    first, second = random_hflip(images, torch.tensor([0.1, 0.9]))
    assert first.equal(images[0, :, :, [3, 2, 1, 0]])
    assert second.equal(images[1])
