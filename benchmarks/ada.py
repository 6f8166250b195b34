"""Running NVlabs/stylegan2-ada-pytorch's own networks and loss, from the checkout that `--ada` names."""

import copy
import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from t2f_core.pixels import Pixels, to_float
from t2f_core.runtime.device import Runtime


def import_ada_module(checkout: Path, name: str) -> Any:
    if str(checkout) not in sys.path:
        sys.path.insert(0, str(checkout))
        warnings.simplefilter("ignore")
        # Its CUDA plugin loader imports the built extension by name, which current PyTorch does not support.
        vars(import_module("torch_utils.custom_ops"))["get_plugin"] = import_module("torch.utils.cpp_extension").load
        torch.backends.cudnn.benchmark = True
    return import_module(name)


def _get_precision_options() -> dict[str, int]:
    """The values of its train.py, except for fp16 on a CPU, which is many times slower."""
    return {"num_fp16_res": 4 * torch.cuda.is_available(), "conv_clamp": 256}


def build_generator(
    checkout: Path, resolution: int, widths: dict[str, int], latent_dim: int, mapping_layers: int
) -> Any:
    network = import_ada_module(checkout, "training.networks").Generator
    return network(
        latent_dim, 0, latent_dim, resolution, 3, {"num_layers": mapping_layers}, widths | _get_precision_options()
    )


class Trainer:
    """NVlabs' `auto` configuration without augmentation, at t2f's batch size and widths. Its own loop needs CUDA."""

    def __init__(
        self, checkout: Path, photos: Pixels, widths: dict[str, int], latent_dim: int, batch_size: int
    ) -> None:
        self.photos = photos
        self.batch_size = batch_size
        self.device = Runtime.from_options().device
        self.step_count = 0
        size = photos.shape[1]
        self.generator = build_generator(checkout, size, widths, latent_dim, 2).to(self.device)
        discriminator = import_ada_module(checkout, "training.networks").Discriminator(
            0, size, 3, **widths, **_get_precision_options()
        )
        self.average = copy.deepcopy(self.generator).eval().requires_grad_(False)
        self.loss = import_ada_module(checkout, "training.loss").StyleGAN2Loss(
            self.device,
            self.generator.mapping,
            self.generator.synthesis,
            discriminator.to(self.device),
            r1_gamma=0.0002 * size**2 / batch_size,
        )
        self.phases = []
        for name, network, interval in (("G", self.generator, 4), ("D", discriminator, 16)):
            lazy_ratio = interval / (interval + 1)
            optimizer = torch.optim.Adam(
                network.requires_grad_(False).parameters(), 0.0025 * lazy_ratio, (0.0, 0.99**lazy_ratio)
            )
            self.phases += [(f"{name}main", network, optimizer, 1), (f"{name}reg", network, optimizer, interval)]
        self.rng = np.random.default_rng(0)

    def train_until(self, image_count: int) -> None:
        """Train until `image_count` images have been seen."""
        while self.step_count * self.batch_size < image_count:
            real = to_float(
                self.photos[self.rng.integers(len(self.photos), size=self.batch_size)], self.device
            ).contiguous()
            for name, network, optimizer, interval in self.phases:
                if self.step_count % interval == 0:
                    z = torch.randn(self.batch_size, self.generator.z_dim, device=self.device)
                    optimizer.zero_grad()
                    network.requires_grad_(True)
                    self.loss.accumulate_gradients(name, real, z[:, :0], z, z[:, :0], sync=True, gain=interval)
                    network.requires_grad_(False)
                    optimizer.step()
            half_life = max(1e-8, min(self.batch_size * 10_000 / 32, 0.05 * self.step_count * self.batch_size))
            ema_weight = 1 - 0.5 ** (self.batch_size / half_life)
            torch._foreach_lerp_(list(self.average.parameters()), list(self.generator.parameters()), ema_weight)
            self.step_count += 1

    def generate_images(self, z: torch.Tensor) -> torch.Tensor:
        return self.average(z, None)
