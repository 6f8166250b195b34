"""The generator's shapes, growth, precisions and modulated convolution."""

import math

import pytest
import torch
import torch.nn.functional as F

from t2f_core.stylegan.config import GeneratorConfig
from t2f_core.stylegan.networks.blocks import convolve
from t2f_core.stylegan.networks.discriminator import Discriminator
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.networks.layers import ModulatedLayer, upsample
from t2f_core.stylegan.storage import load_generator, save_generator

each_architecture = pytest.mark.parametrize(
    "options", [{"version": 1}, {"version": 2}, {"version": 2, "upsample": "bilinear", "first_rgb_px": 8}], ids=str
)


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def make_config(version=2, channels=(16, 16, 8), **options):
    return GeneratorConfig(
        version=version, channels=channels, z_dim=6, hidden_dim=8, w_dim=8, mapping_layers=2, **options
    )


def perturb_and_freeze(network):
    """Biases and noise strengths are initialised to zero, which would hide errors in their use."""
    for name, parameter in network.eval().requires_grad_(False).named_parameters():
        if name.endswith(("bias", "strength")):
            parameter += 0.2 * torch.randn_like(parameter)
    return network


@pytest.mark.parametrize("version", [1, 2])
def test_1024_px_has_18_styles_and_8_mapping_layers(version):
    generator = Generator(GeneratorConfig(version=version, channels=(1,) * 9, z_dim=4, hidden_dim=4, w_dim=4))
    assert (generator.config.resolution, generator.config.style_count, len(generator.mapping.layers)) == (1024, 18, 8)
    assert perturb_and_freeze(generator).synthesis(torch.randn(1, 18, 4)).shape == (1, 3, 1024, 1024)
    with pytest.raises(ValueError, match="18"):
        generator.synthesis(torch.randn(1, 17, 4))


@each_architecture
def test_every_style_has_a_non_zero_gradient(options):
    styles = torch.randn(1, 6, 8, requires_grad=True)
    perturb_and_freeze(Generator(make_config(**options))).synthesis(styles).square().sum().backward()
    assert (styles.grad.abs().sum(dim=2) > 0).all()


@each_architecture
def test_an_image_does_not_depend_on_its_batch(options):
    generator = perturb_and_freeze(Generator(make_config(**options)))
    z = torch.randn(3, 6)
    torch.testing.assert_close(generator(z)[1:2], generator(z[1:2]), atol=1e-4, rtol=0)


@each_architecture
def test_unbatched_inference_equals_the_batched_training_path(options):
    generator = perturb_and_freeze(Generator(make_config(channels=(16,) * 7, clamp=2, **options)))
    w = torch.randn(2, 14, 8)
    batched = generator.synthesis(w.clone().requires_grad_())
    torch.testing.assert_close(generator.synthesis(w), batched, atol=1e-4, rtol=0)


@each_architecture
def test_bf16_agrees_with_fp32(options):
    generator = perturb_and_freeze(Generator(make_config(**options)))
    z = torch.randn(2, 6)
    expected = generator(z)
    actual = generator(z, torch.bfloat16)
    assert actual.dtype == torch.float32
    assert 0 < (actual - expected).norm() / expected.norm() < 0.04


@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 1, 1), (4, 2, 1), (1, 1, 0), (4, 1, 0)])
def test_convolution_derivatives_equal_finite_differences(size, stride, padding):
    x = torch.randn(1, 2, 4, 4, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(3, 2, size, size, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(convolve(x, weight, stride, padding), F.conv2d(x, weight, None, stride, padding))
    assert torch.autograd.gradcheck(convolve, (x, weight, stride, padding))
    assert torch.autograd.gradgradcheck(convolve, (x, weight, stride, padding))


@pytest.mark.parametrize("residual", [False, True])
def test_the_discriminator_in_bf16_agrees_with_fp32(residual):
    discriminator = perturb_and_freeze(Discriminator(16, (16, 8), residual=residual))
    images = torch.randn(4, 3, 16, 16)
    torch.testing.assert_close(discriminator(images, dtype=torch.bfloat16), discriminator(images), atol=0.03, rtol=0)


@pytest.mark.parametrize("method", ["fir", "bilinear"])
@pytest.mark.parametrize("added", [(8,), (8, 4)])
def test_added_blocks_initially_upsample_the_images(method, added):
    generator = perturb_and_freeze(Generator(make_config(upsample=method)))
    z = torch.randn(2, 6)
    expected = generator(z)
    for _ in added:
        expected = upsample(expected, method)
    torch.testing.assert_close(generator.add_blocks(added).eval()(z), expected, atol=1e-5, rtol=0)


def test_fir_and_bilinear_upsampling_differ_only_at_the_border():
    x = torch.randn(1, 3, 5, 5)
    fir, bilinear = (upsample(x, method)[..., 1:-1, 1:-1] for method in ("fir", "bilinear"))
    torch.testing.assert_close(fir, bilinear, atol=1e-6, rtol=0)


@pytest.mark.parametrize("upsamples", [False, True])
def test_the_bilinear_layer_equals_modulating_the_weights_of_each_sample(upsamples):
    layer = perturb_and_freeze(ModulatedLayer(make_config(upsample="bilinear"), 5, 7, 8 if upsamples else 4, upsamples))
    x = torch.randn(3, 5, 4, 4)
    w = torch.randn(3, 8)
    expected = []
    for sample, style in zip(x, w @ layer.affine.weight.T / math.sqrt(8) + layer.affine.bias, strict=True):
        weight = layer.weight / math.sqrt(5 * 9) * style[:, None, None]
        weight = weight / (weight.square().sum(dim=(1, 2, 3), keepdim=True) + 1e-8).sqrt()
        y = F.conv2d(sample[None], weight, padding=1)
        y = F.interpolate(y, scale_factor=2, mode="bilinear") if upsamples else y
        y = y + layer.noise.map * layer.noise.strength + layer.bias[:, None, None]
        expected.append(F.leaky_relu(y, 0.2) * math.sqrt(2))
    torch.testing.assert_close(layer(x, w), torch.cat(expected), atol=1e-5, rtol=0)


@each_architecture
def test_a_saved_generator_gives_the_same_images(tmp_path, options):
    generator = perturb_and_freeze(Generator(make_config(**options)))
    z = torch.randn(2, 6)
    save_generator(generator, tmp_path / "generator.safetensors")
    assert torch.equal(load_generator(tmp_path / "generator.safetensors")(z), generator(z))
