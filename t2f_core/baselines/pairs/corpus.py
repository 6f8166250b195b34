"""The input features of all pair models: the frozen backbone's token features, reduced by PCA."""

import math
import re
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from t2f_core.attributes.linear import Projection
from t2f_core.baselines.pairs.config import PairDataConfig
from t2f_core.errors import InputError
from t2f_core.io.files import derive_seed
from t2f_core.runtime.progress import iterate_batch_slices
from t2f_core.text.cache import FeatureCache
from t2f_core.text.normalise import normalise_text

_MAX_PCA_TEXTS = 2000
_MAX_NUMERALS = 8
_NUMERAL_PATTERN = re.compile(r"\d+(?:[.,]\d+)*")


def encode_corpus(
    texts: Sequence[str], training_indices: NDArray[np.int64], cache: FeatureCache, config: PairDataConfig
) -> dict[str, Tensor]:
    """Encode `texts` through `cache` at the sizes in `config`, with a PCA fitted on those at `training_indices`.

    `words` and `ids` concatenate all tokens after one padding row. The other tensors have one row per text.
    """
    cache.fill(texts)
    stride = math.ceil(len(training_indices) / _MAX_PCA_TEXTS)
    sample = cache.get_features([texts[index] for index in training_indices[::stride]])
    projection = fit_pca_projection(torch.cat([features.tokens for features in sample]).float(), config.width)
    words = [torch.zeros(1, config.width).half()]
    sentences = []
    for batch_slice in iterate_batch_slices("pair features", len(texts), 512):
        batch = cache.get_features(texts[batch_slice])
        words.append(projection(torch.cat([features.tokens[: config.max_tokens] for features in batch]).float()).half())
        sentences += [features.sentence for features in batch]
    normalised = [normalise_text(text) for text in texts]
    token_ids = [np.concatenate(cache.backbone.tokenize_windows(text))[: config.max_tokens] for text in normalised]
    return {
        "words": torch.cat(words),
        "ids": torch.from_numpy(np.concatenate([[-1], *token_ids])).unique(return_inverse=True)[1],
        "lengths": torch.tensor([len(ids) for ids in token_ids]),
        "numerals": torch.tensor([hash_numerals(text) for text in normalised]),
        "sentences": torch.stack(sentences),
    }


def fit_pca_projection(tokens: Tensor, width: int) -> Projection:
    """Standardise `tokens` [N, F], keep `width` principal components, and scale the result to a mean square of 1."""
    if width > tokens.shape[1]:
        raise InputError(f"pairs.width: {width} exceeds the text backbone's feature dimension, {tokens.shape[1]}")
    mean = tokens.mean(dim=0)
    std = tokens.std(dim=0).clamp(min=1e-6)
    scaled = (tokens - mean) / std
    variances, axes = torch.linalg.eigh((scaled.T @ scaled).double() / len(tokens))
    axes = axes[:, -width:] / variances[-width:].mean().sqrt()
    # The sign of an eigenvector differs between linear algebra backends, so make its largest component positive.
    axes = axes * axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()
    return Projection(mean, axes.float() / std[:, None])


def hash_numerals(text: str) -> list[int]:
    """Non-zero hashes of the distinct numbers in `text`, zero-padded or truncated to a fixed length."""
    hashes = sorted({derive_seed(number) | 1 for number in _NUMERAL_PATTERN.findall(text)})
    return (hashes + [0] * _MAX_NUMERALS)[:_MAX_NUMERALS]
