"""One generator for StyleGAN 1 (the paper's Figure 2) and StyleGAN 2."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.pixels import crop_margin
from t2f_core.stylegan.config import FFHQ_MARGIN, Framing, GeneratorConfig
from t2f_core.stylegan.networks.layers import EPSILON, GAIN, SLOPE, AdaInLayer, Dense, ModulatedLayer, ToRgb, upsample

_MIN_UNBATCHED_ACTIVATIONS = 2**18  # per image; they must also outnumber a 3 x 3 convolution's weights


class Mapping(nn.Module):
    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        widths = [config.z_dim, *[config.hidden_dim] * (config.mapping_layers - 1), config.w_dim]
        # Version 1 has the activation's gain in the weights, so there it does not scale the bias.
        weight_gain = GAIN if config.version == 1 else 1.0
        self.gain = 1.0 if config.version == 1 else GAIN
        self.layers = nn.ModuleList(Dense(a, b, config.mapping_rate, weight_gain) for a, b in pairwise(widths))
        self.w_avg = nn.Buffer(torch.zeros(config.w_dim))

    def forward(self, z: Tensor) -> Tensor:
        """`z` [B, Z] -> w [B, W]."""
        x = z * (z.square().mean(dim=1, keepdim=True) + EPSILON).rsqrt()
        for layer in self.layers:
            x = F.leaky_relu(layer(x), SLOPE) * self.gain
        return x

    @torch.no_grad()
    def estimate_w_avg(self) -> None:
        z_dim = self.layers[0].get_parameter("weight").shape[1]
        z = torch.randn(10_000, z_dim, generator=torch.Generator().manual_seed(0))
        self.w_avg.copy_(self(z.to(self.w_avg.device)).mean(dim=0))


class Synthesis(nn.Module):
    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        self.config = config
        const_channels = config.channels[0]
        layer_class = AdaInLayer if config.version == 1 else ModulatedLayer
        self.const = nn.Parameter(torch.randn(const_channels, 4, 4))
        self.layers = nn.ModuleList([layer_class(config, 0, const_channels, 4, False)] if config.version == 1 else [])
        self.rgb = nn.ModuleDict()  # keyed by the index of the layer whose output it converts to RGB
        for level, width in enumerate(config.channels):
            size = 4 << level
            if level:
                self.layers.append(layer_class(config, config.channels[level - 1], width, size, True))
            self.layers.append(layer_class(config, width, width, size, False))
            if size == config.resolution or (config.version == 2 and size >= config.first_rgb_px):
                self.rgb[str(len(self.layers) - 1)] = ToRgb(config, width)

    def forward(self, w: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """`w` [B, W] or [B, styles, W] -> fp32 images [B, 3, H, W] near [-1, 1], unclipped, computed in `dtype`."""
        config = self.config
        if w.shape[1:] not in ((config.w_dim,), (config.style_count, config.w_dim)):
            raise ValueError(f"w must be [B, {config.w_dim}] or [B, {config.style_count}, {config.w_dim}]")
        styles = [w] * config.style_count if w.ndim == 2 else list(w.unbind(dim=1))
        x = self.const.to(dtype).expand(len(w), -1, -1, -1).contiguous(memory_format=torch.channels_last)
        images = self._run_layers(0, x, None, styles)
        return crop_margin(images, FFHQ_MARGIN) if config.framing == "ffhq" else images

    def _run_layers(self, start: int, x: Tensor, image: Tensor | None, styles: list[Tensor]) -> Tensor:
        """Run the layers from `start` on. In CPU inference, large activations are unbatched to fit the cache."""
        for index in range(start, len(self.layers)):
            is_large = x[0].numel() >= max(_MIN_UNBATCHED_ACTIVATIONS, 9 * x.shape[1] ** 2)
            if is_large and len(x) > 1 and x.is_cpu and not x.requires_grad:
                rows = [slice(row, row + 1) for row in range(len(x))]
                parts = ((x[row], None if image is None else image[row], [w[row] for w in styles]) for row in rows)
                return torch.cat([self._run_layers(index, *part) for part in parts])
            x = self.layers[index](x, styles[index])
            if str(index) in self.rgb:
                rgb = self.rgb[str(index)](x, styles[min(index + 1, len(styles) - 1)])
                image = rgb if image is None else rgb + upsample(image, self.config.upsample)
        assert image is not None
        return image


class Generator(nn.Module):
    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        self.config = config
        self.mapping = Mapping(config)
        self.synthesis = Synthesis(config)

    @property
    def shape(self) -> GeneratorConfig:
        """`config`, under the public name that docs/checkpoints.md shows."""
        return self.config

    @property
    def inference_batch_size(self) -> int:
        """A batch size that keeps memory use roughly constant across resolutions."""
        return max(1, min(32, 2**20 // self.config.resolution**2)) * (4 if self.mapping.w_avg.is_cuda else 1)

    def forward(self, z: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.synthesis(self.mapping(z), dtype)

    def set_framing(self, framing: Framing) -> None:
        """Record that the layers output the crop `framing`, so that images are cropped to match the photos."""
        self.config = self.config.model_copy(update={"framing": framing})
        self.synthesis.config = self.config

    def add_blocks(self, channels: tuple[int, ...]) -> Generator:
        """A copy with a block added per width in `channels`. In version 2 it initially outputs the images upsampled."""
        larger = Generator(self.config.model_copy(update={"channels": self.config.channels + channels}))
        larger.load_state_dict(self.state_dict(), strict=False)
        if self.config.version == 2:
            for index in set(larger.synthesis.rgb) - set(self.synthesis.rgb):
                nn.init.zeros_(larger.get_parameter(f"synthesis.rgb.{index}.weight"))
        return larger

    def remove_blocks(self, resolution: int) -> Generator:
        """A copy without the blocks above `resolution`, at which this generator must have an RGB layer."""
        channels = self.config.channels[: resolution.bit_length() - 2]
        smaller = Generator(self.config.model_copy(update={"channels": channels}))
        smaller.load_state_dict(self.state_dict(), strict=False)
        return smaller
