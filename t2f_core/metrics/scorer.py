"""The text-image scorer behind R-precision. It shares no weights or text features with any scored system."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.attributes.linear import Projection, fit_canonical_projections
from t2f_core.errors import InputError
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.text.normalise import normalise_text

_BUCKET_COUNT = 4096
_MAX_FIT_CAPTIONS = 30_000


def compute_ngram_features(texts: Sequence[str]) -> Tensor:
    """Unit vectors [N, 4096] of the hashed character n-grams (n = 1 to 3) of `texts`."""
    features = np.zeros((len(texts), _BUCKET_COUNT), np.float32)
    for row, text in enumerate(map(normalise_text, texts)):
        grams = (text[start : start + size] for size in (1, 2, 3) for start in range(len(text) - size + 1))
        features[row, [zlib.crc32(gram.encode()) % _BUCKET_COUNT for gram in grams]] = 1
    return F.normalize(torch.from_numpy(features), dim=1)


@dataclass(frozen=True)
class TextImageScorer:
    """Canonical correlation between character n-grams and DINOv2 features."""

    text: Projection
    image: Projection

    @classmethod
    def fit(cls, captions: pd.DataFrame, photo_rows: np.ndarray, features: Tensor) -> TextImageScorer:
        """Fit on those `captions` whose `photo` is among `photo_rows` [N], which have the DINOv2 `features` [N, F]."""
        indices = {photo: index for index, photo in enumerate(photo_rows.tolist())}
        captions = captions[captions["photo"].isin(indices)]
        if len(captions) < 2:
            raise InputError(f"judges.training_photos: the {len(indices)} selected photos have under 2 captions")
        captions = captions.sample(min(len(captions), _MAX_FIT_CAPTIONS), random_state=0)
        text_features = compute_ngram_features(captions["caption"].tolist())
        return cls(*fit_canonical_projections(text_features, features[captions["photo"].map(indices).tolist()]))

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        return self.text(compute_ngram_features(texts))

    def save(self, path: Path) -> None:
        tensors = {f"{name}.{key}": value for name, part in vars(self).items() for key, value in vars(part).items()}
        save_weights(path, "scorer", tensors)

    @classmethod
    def load(cls, path: Path) -> TextImageScorer:
        tensors, _ = load_weights(path, "scorer")
        return cls(*(Projection(tensors[f"{name}.mean"], tensors[f"{name}.matrix"]) for name in ("text", "image")))
