"""Eq. 17 to 21: the adversarial losses and AdaIN."""

import math

import pytest
import torch
import torch.nn.functional as F

from t2f_core.stylegan.networks.layers import apply_adain
from t2f_core.stylegan.training.losses import (
    compute_discriminator_loss,
    compute_generator_loss,
    compute_r1_penalty,
    compute_value_function,
)

REAL = torch.tensor([0.9, 0.6]).logit()
FAKE = torch.tensor([0.2, 0.5]).logit()
VALUE = math.log(0.9 * 0.6) / 2 + math.log(0.8 * 0.5) / 2


def test_eq17_value():
    assert compute_value_function(REAL, FAKE).item() == pytest.approx(VALUE, abs=1e-6)


def test_eq18_two_losses():
    assert compute_discriminator_loss(REAL, FAKE).item() == pytest.approx(-VALUE, abs=1e-6)
    assert compute_generator_loss(FAKE).item() == pytest.approx(-math.log(0.2 * 0.5) / 2, abs=1e-6)


def test_eq19_generator_lowers_the_value():
    fake = torch.tensor([-12.0, 0, 3], requires_grad=True)
    (non_saturating,), (minimax,) = (
        torch.autograd.grad(loss, fake) for loss in (compute_generator_loss(fake), compute_value_function(REAL, fake))
    )
    assert compute_value_function(REAL, fake - non_saturating) < compute_value_function(REAL, fake)
    # Where the discriminator saturates, only the non-saturating form still has a gradient.
    assert non_saturating[0].item() == pytest.approx(-1 / 3, abs=1e-5)
    assert minimax[0].item() == pytest.approx(0, abs=1e-5)


def test_eq20_best_discriminator():
    """Over two outcomes, the loss is stationary at D = p_data / (p_data + p_G)."""
    real = [0, 0, 0, 1]
    fake = [0, 0, 1, 1]
    logits = torch.tensor([3 / 5, 1 / 3]).logit().requires_grad_()
    optimal_loss = compute_discriminator_loss(logits[real], logits[fake])
    assert torch.autograd.grad(optimal_loss, logits)[0].tolist() == pytest.approx([0, 0], abs=1e-6)
    assert optimal_loss < compute_discriminator_loss(logits[real] + 0.1, logits[fake] + 0.1)


def test_eq21_adain():
    torch.manual_seed(0)
    x = 3 * torch.randn(2, 4, 5, 5) + 1
    (scale, bias) = torch.randn(2, 2, 4)
    expected = F.instance_norm(x, eps=1e-8) * scale[..., None, None] + bias[..., None, None]
    torch.testing.assert_close(apply_adain(x, scale, bias), expected, atol=1e-5, rtol=0)


def test_the_losses_are_finite_for_saturated_logits():
    logits = torch.tensor([-200.0])
    assert compute_discriminator_loss(logits, -logits).item() == pytest.approx(400)
    assert compute_generator_loss(logits).item() == pytest.approx(200)


def test_r1_of_a_linear_discriminator_is_half_its_squared_weights():
    images = torch.ones(2, 3, 2, 2, requires_grad=True)
    assert compute_r1_penalty((0.5 * images).sum(dim=(1, 2, 3)), images).item() == pytest.approx(
        12 * 0.25 / 2, abs=1e-6
    )
