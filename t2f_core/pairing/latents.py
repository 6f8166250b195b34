"""Sampling a generator's latents, and extracting the features of their images."""

import torch
from torch import Tensor

from t2f_core.pixels import resize_batch
from t2f_core.pretrained.extractor import FeatureExtractor, concatenate_batches
from t2f_core.runtime.progress import iterate_batch_slices
from t2f_core.stylegan.networks.generator import Generator


def sample_random_latents(generator: Generator, count: int) -> Tensor:
    """w [`count`, W] on the CPU, from the frozen `generator`."""
    z = torch.randn(count, generator.config.z_dim)
    return torch.cat([generator.mapping(batch.to(generator.mapping.w_avg.device)).cpu() for batch in z.split(8192)])


def extract_latent_features(
    generator: Generator, latents: Tensor, extractor: FeatureExtractor, resolution: int
) -> Tensor:
    """The features from `extractor` of the images that `generator` synthesises from `latents`, at `resolution`."""

    def extract_batch(rows: slice) -> Tensor:
        images = generator.synthesis(latents[rows].to(extractor.runtime.device), extractor.runtime.dtype)
        return extractor.extract_features(resize_batch(images, resolution).clamp(-1, 1))

    batches = iterate_batch_slices("generator samples", len(latents), generator.inference_batch_size)
    return concatenate_batches(len(latents), map(extract_batch, batches))
