"""Frozen networks that map images to feature vectors, and their shared preprocessing."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest, compute_file_digest
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.pixels import ImageSequence, get_device_constant, to_float
from t2f_core.runtime.device import Runtime
from t2f_core.runtime.progress import iterate_batch_slices

log = logging.getLogger(__name__)

PixelStatistics = tuple[tuple[float, ...], tuple[float, ...]]  # per-channel mean and deviation of pixels in [0, 1]
IMAGENET_STATISTICS: PixelStatistics = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def preprocess_images(images: Tensor, size: int, statistics: PixelStatistics) -> Tensor:
    """Resize `images` [B, 3, H, W] in [-1, 1] to `size` px, and standardise them with `statistics`."""
    if images.shape[2:] != (size, size):
        images = F.interpolate(images, (size, size), mode="bicubic", antialias=images.shape[-1] > size).clamp(-1, 1)
    mean, deviation = (get_device_constant(values, images.device)[:, None, None] for values in statistics)
    return (images / 2 + (0.5 - mean)) / deviation


def concatenate_batches(row_count: int, batches: Iterable[Tensor]) -> Tensor:
    """Copy `batches` into one tensor of `row_count` rows. A list of small batches would fragment the heap."""
    output = torch.empty(0)
    start = 0
    for batch in batches:
        if start == 0:
            output = batch.new_empty(row_count, *batch.shape[1:])
        output[start : start + len(batch)] = batch
        start += len(batch)
    return output


def fold_batch_norm(network: nn.Module) -> nn.Module:
    """Fuse each batch norm of the frozen `network` into the convolution that is declared directly before it."""
    for block in list(network.eval().modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(block.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
                setattr(block, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(block, norm_name, nn.Identity())
    return network


def freeze_network(network: nn.Module, runtime: Runtime) -> None:
    """Put `network` in eval mode, without gradients, on the device of `runtime`."""
    runtime.move_to_device(network.eval().requires_grad_(False))


@dataclass(frozen=True)
class FeatureExtractor:
    name: str  # part of metric names
    revision: str
    network: Callable[[Tensor], Tensor]  # images [B, 3, H, W] in [-1, 1] -> [B, F]
    runtime: Runtime
    cpu_batch_size: int = 32

    @property
    def batch_size(self) -> int:
        return self.cpu_batch_size if self.runtime.device.type == "cpu" else 128

    @torch.no_grad()
    def extract_features(self, images: Tensor) -> Tensor:
        """Map one batch of `images` [B, 3, H, W] in [-1, 1] to fp32 features [B, F] on the CPU."""
        with self.runtime.autocast():
            features = self.network(images).float().cpu()
        if not features.isfinite().all():
            raise FloatingPointError(f"{self.name} gave a non-finite feature")
        return features

    def __call__(self, images: ImageSequence) -> Tensor:
        """Map uint8 `images` [N, H, W, 3] to fp32 features [N, F] on the CPU."""
        slices = iterate_batch_slices(f"{self.name} features", len(images), self.batch_size)
        batches = (self.extract_features(to_float(images[rows], self.runtime.device)) for rows in slices)
        return concatenate_batches(len(images), batches)

    def compute_cache_key(self) -> str:
        """A digest of all that the features depend on, other than the images."""
        code_digests = [compute_file_digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
        return compute_digest(self.name, self.revision, code_digests, self.runtime.get_description())

    def extract_cached(self, images: ImageSequence, cache_directory: Path) -> Tensor:
        """Return the features of `images`, cached in `cache_directory` by weights, code, runtime and pixels."""
        key = hashlib.sha256(self.compute_cache_key().encode())
        for start in range(0, len(images), 256):
            key.update(images[start : start + 256].tobytes())
        path = cache_directory / f"{key.hexdigest()[:24]}.safetensors"
        if path.exists():
            try:
                return load_weights(path, "features")[0]["features"]
            except InputError as error:
                log.warning("%s; rebuilding it", error)
        features = self(images)
        save_weights(path, "features", {"features": features})
        return features
