"""The convolutional blocks of the discriminator. The residual one follows StyleGAN 2, with average pooling."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

from t2f_core.stylegan.networks.layers import GAIN, SLOPE, create_conv_weight


class TwiceDifferentiableConv(torch.autograd.Function):
    """A convolution whose input gradient is an explicit transposed convolution.

    The R1 penalty differentiates that gradient again. PyTorch's own second derivative is a convolution with a
    kernel as large as the feature map, for which cuDNN has no fast algorithm.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.options = {"stride": stride, "padding": padding}
        return F.conv2d(x, weight, **ctx.options)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        x, weight = ctx.saved_tensors
        input_gradient = weight_gradient = None
        if ctx.needs_input_grad[0]:
            input_gradient = F.conv_transpose2d(gradient, weight, **ctx.options)
        if ctx.needs_input_grad[1]:
            weight_gradient = conv2d_weight(x, weight.shape, gradient, **ctx.options)
        return input_gradient, weight_gradient, None, None


def convolve(x: Tensor, weight: Tensor, stride: int = 1, padding: int = 0) -> Tensor:
    """`F.conv2d` of `x` and `weight` without bias, with a fast second derivative. `stride` must divide the size."""
    if torch.compiler.is_compiling():  # compiled graphs are differentiated once
        return F.conv2d(x, weight, None, stride, padding)
    return TwiceDifferentiableConv.apply(x, weight, stride, padding)


class ActivatedConv(nn.Module):
    """Convolution, bias and leaky ReLU: 3 x 3 at stride 1, or 4 x 4 at stride 2."""

    def __init__(self, input_channels: int, output_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.weight = create_conv_weight(input_channels, output_channels, 2 + stride)
        self.bias = nn.Parameter(torch.zeros(output_channels))
        self.stride = stride
        self.scale = GAIN / math.sqrt(self.weight[0].numel())

    def forward(self, x: Tensor) -> Tensor:
        x = convolve(x, (self.weight * self.scale).to(x.dtype), self.stride, padding=1)
        return F.leaky_relu(x + self.bias.to(x.dtype)[:, None, None], SLOPE)


class ResidualBlock(nn.Module):
    """Halves the resolution."""

    def __init__(self, input_channels: int, output_channels: int) -> None:
        super().__init__()
        self.first = ActivatedConv(input_channels, input_channels)
        self.second = ActivatedConv(input_channels, output_channels)
        self.skip = create_conv_weight(input_channels, output_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        skip = convolve(F.avg_pool2d(x, 2), (self.skip / math.sqrt(x.shape[1])).to(x.dtype))
        return (self.second(F.avg_pool2d(self.first(x), 2)) + skip) / math.sqrt(2)
