"""StyleGAN's layers, versions 1 and 2. Weights are stored unscaled (the equalised learning rate).

Activations [B, C, H, W] are channels-last and may be bf16; styles and weights stay fp32.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.pixels import get_device_constant
from t2f_core.stylegan.config import GeneratorConfig

SLOPE = 0.2
GAIN = math.sqrt(2)
EPSILON = 1e-8


class Dense(nn.Module):
    def __init__(
        self, input_dim: int, output_dim: int, lr_multiplier: float = 1.0, gain: float = 1.0, bias: float = 0.0
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(output_dim, input_dim) / lr_multiplier)
        self.bias = nn.Parameter(torch.full([output_dim], bias))
        self.lr_multiplier = lr_multiplier
        self.scale = gain * lr_multiplier / math.sqrt(input_dim)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight.T, beta=self.lr_multiplier, alpha=self.scale)


def create_conv_weight(input_dim: int, output_dim: int, size: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(output_dim, input_dim, size, size).contiguous(memory_format=torch.channels_last))


def broadcast_channels(values: Tensor, reference: Tensor) -> Tensor:
    """`values` [..., C] -> [..., C, 1, 1], in the dtype of `reference`."""
    return values.to(reference.dtype)[..., None, None]


def _build_filter(taps: tuple[int, ...], kernel_sum: float, reference: Tensor) -> Tensor:
    """A separable low-pass filter as a depthwise kernel [C, 1, k, k] that sums to `kernel_sum`."""
    taps_1d = get_device_constant(taps, reference.device).to(reference.dtype) / sum(taps)
    return (torch.outer(taps_1d, taps_1d) * kernel_sum).repeat(reference.shape[1], 1, 1, 1)


def apply_blur(x: Tensor, taps: tuple[int, ...], kernel_sum: float, bias: Tensor | None = None) -> Tensor:
    return F.conv2d(x, _build_filter(taps, kernel_sum, x), bias, padding=1, groups=x.shape[1])


def upsample(x: Tensor, method: str) -> Tensor:
    """Double the size of `x`. The `method`s `fir` and `bilinear` differ only at the border, which `fir` zero-pads."""
    if method == "fir":
        return F.conv_transpose2d(x, _build_filter((1, 3, 3, 1), 4, x), stride=2, padding=1, groups=x.shape[1])
    if torch.compiler.is_compiling():  # F.interpolate's backward pass compiles to a slow scatter
        return _upsample_axis(_upsample_axis(x.permute(0, 2, 3, 1), 1), 2).permute(0, 3, 1, 2)
    return F.interpolate(x, scale_factor=2, mode="bilinear")


def _upsample_axis(x: Tensor, dim: int) -> Tensor:
    last_index = x.shape[dim] - 1
    before = torch.cat([x.narrow(dim, 0, 1), x.narrow(dim, 0, last_index)], dim)
    after = torch.cat([x.narrow(dim, 1, last_index), x.narrow(dim, last_index, 1)], dim)
    return torch.stack([0.75 * x + 0.25 * before, 0.75 * x + 0.25 * after], dim + 1).flatten(dim, dim + 1)


def apply_adain(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Eq. 21 on `x`, with the bias that the paper's text names and its formula omits. `scale`, `bias`: [B, C]."""
    variance, mean = torch.var_mean(x.float(), dim=(2, 3), correction=0)
    scale = scale * (variance + EPSILON).rsqrt()
    return torch.addcmul(broadcast_channels(bias - mean * scale, x), x, broadcast_channels(scale, x))


class Noise(nn.Module):
    """Per-pixel noise: resampled in training, and the stored `map` in eval mode."""

    def __init__(self, strength_count: int, size: int) -> None:
        super().__init__()
        self.strength = nn.Parameter(torch.zeros(strength_count))
        self.map = nn.Buffer(torch.randn(size, size))

    def forward(self, x: Tensor, gain: float = 1.0) -> Tensor:
        """Add noise, scaled by `gain`, to `x` in place."""
        noise = self.sample_noise(x) if self.training else self.map
        return x.add_((noise * (self.strength * gain)[:, None, None]).to(x.dtype))

    def sample_noise(self, x: Tensor) -> Tensor:
        return torch.randn_like(x[:, :1])


class AdaInLayer(nn.Module):
    """Version 1: convolution (none on the constant, where `input_dim` is 0), noise, bias, activation, AdaIN."""

    def __init__(self, config: GeneratorConfig, input_dim: int, output_dim: int, size: int, upsamples: bool) -> None:
        super().__init__()
        self.weight = create_conv_weight(input_dim, output_dim, 3) if input_dim else None
        self.bias = nn.Parameter(torch.zeros(output_dim))
        self.affine = Dense(config.w_dim, 2 * output_dim)
        self.noise = Noise(output_dim, size) if config.noise else None
        self.upsamples = upsamples

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        if self.weight is not None:
            weight = (self.weight * (GAIN / math.sqrt(self.weight[0].numel()))).to(x.dtype)
            x = F.conv2d(F.interpolate(x, scale_factor=2) if self.upsamples else x, weight, padding=1)
        if self.upsamples:
            x = apply_blur(x, (1, 2, 1), 1)
        x = x + broadcast_channels(self.bias, x)
        if self.noise is not None:
            x = self.noise(x)
        scale, bias = self.affine(w).chunk(2, dim=1)
        return apply_adain(F.leaky_relu_(x, SLOPE), scale + 1, bias)


class ModulatedLayer(nn.Module):
    """Version 2. Modulates the activations, so that a batch shares one convolution. For a single image with more
    activations than weights, it modulates the weights, which is cheaper.
    """

    def __init__(self, config: GeneratorConfig, input_dim: int, output_dim: int, size: int, upsamples: bool) -> None:
        super().__init__()
        self.weight = create_conv_weight(input_dim, output_dim, 3)
        self.bias = nn.Parameter(torch.zeros(output_dim))
        self.affine = Dense(config.w_dim, input_dim, bias=1.0)
        self.noise = Noise(1, size) if config.noise else None
        self.upsample = config.upsample if upsamples else None
        self.clamp = config.clamp

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        style = self.affine(w)
        # The weights' equalising scale cancels in demodulation, except against epsilon.
        squared_norm = style.square() @ self.weight.square().sum(dim=(2, 3)).T + EPSILON * self.weight[0].numel()
        # Leaky ReLU commutes with its gain, so the gain is folded into the small scale and bias tensors.
        scale = GAIN * squared_norm.rsqrt()
        bias = GAIN * self.bias
        if len(x) == 1 and x.numel() > self.weight.numel():
            x = self._convolve(x, self.weight * (scale.T * style)[..., None, None], bias.to(x.dtype))
        else:
            x = self._convolve(x * broadcast_channels(style, x), self.weight, None)
            x = torch.addcmul(broadcast_channels(bias.expand_as(scale), x), x, broadcast_channels(scale, x))
        if self.upsample == "bilinear":
            x = upsample(x, "bilinear")
        if self.noise is not None:
            x = self.noise(x, GAIN)
        x = F.leaky_relu_(x, SLOPE)
        if self.clamp is not None:
            x = (x.clamp if x.requires_grad else x.clamp_)(-self.clamp, self.clamp)
        return x

    def _convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.upsample == "fir":
            transposed = weight.transpose(0, 1).to(x.dtype, memory_format=torch.channels_last)
            return apply_blur(F.conv_transpose2d(x, transposed, stride=2), (1, 3, 3, 1), 4, bias)
        return F.conv2d(x, weight.to(x.dtype), bias, padding=1)


class ToRgb(nn.Module):
    """A 1 x 1 convolution to fp32 RGB, modulated in version 2."""

    def __init__(self, config: GeneratorConfig, input_dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3, input_dim))
        self.bias = nn.Parameter(torch.zeros(3))
        self.affine = Dense(config.w_dim, input_dim, bias=1.0) if config.version == 2 else None
        self.clamp = config.clamp

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        weight = self.weight / math.sqrt(x.shape[1])
        if self.affine is not None:
            weight = weight * self.affine(w)[:, None]
        pixels = x.permute(0, 2, 3, 1).flatten(1, 2) @ weight.mT.to(x.dtype)
        image = (pixels.float() + self.bias).unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)
        return image if self.clamp is None else image.clamp(-self.clamp, self.clamp)
