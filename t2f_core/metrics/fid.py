"""The Fréchet distance between two sets of features, and the Inception features of image files."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from t2f_core.data.readers.images import read_image
from t2f_core.pixels import to_float
from t2f_core.pretrained.extractor import FeatureExtractor, concatenate_batches
from t2f_core.pretrained.inception import resize_to_input_size
from t2f_core.runtime.progress import iterate_batch_slices


class Gaussian(NamedTuple):
    mean: Tensor  # [F], float64
    root: Tensor  # R [at most F, F], float64, such that R'R is the covariance


def fit_gaussian(features: Tensor) -> Gaussian:
    """The sample mean and covariance of `features` [N, F]."""
    mean = features.mean(dim=0, dtype=torch.float64)
    root = features[:0].double()
    for part in features.split(8192):
        root = torch.cat([root, part - mean])
        if len(root) > root.shape[1]:
            root = torch.linalg.qr(root, mode="r").R
    return Gaussian(mean, root / (len(features) - 1) ** 0.5)


def compute_gaussian_distance(a: Gaussian, b: Gaussian) -> float:
    """|mean_a - mean_b|^2 + tr(C_a + C_b - 2 (C_a C_b)^(1/2)), between `a` and `b`.

    With C = R'R, the trace of the root is the sum of the singular values of R_a R_b'. That needs no matrix square
    root, and stays exact when there are fewer samples than features.
    """
    cross = a.root @ b.root.T
    gram = cross @ cross.T if len(cross) <= cross.shape[1] else cross.T @ cross
    root_trace = torch.linalg.eigvalsh(gram).clamp(min=0).sqrt().sum()
    shift = a.mean - b.mean
    return max(0.0, float(shift.square().sum() + a.root.square().sum() + b.root.square().sum() - 2 * root_trace))


def compute_frechet_distance(a: Tensor, b: Tensor) -> float:
    """The Fréchet distance between Gaussians fitted to the features `a` [N, F] and `b` [M, F]."""
    return compute_gaussian_distance(fit_gaussian(a), fit_gaussian(b))


def extract_file_features(paths: list[Path], inception: FeatureExtractor) -> Tensor:
    """The `inception` features of the images of any sizes at `paths`, preprocessed as pytorch-fid does."""

    def extract_batch(rows: slice) -> Tensor:
        images = (to_float(read_image(path)[None], inception.runtime.device) for path in paths[rows])
        return inception.extract_features(torch.cat([resize_to_input_size(image) for image in images]))

    slices = iterate_batch_slices("FID features", len(paths), inception.batch_size)
    return concatenate_batches(len(paths), map(extract_batch, slices))
