"""The training data of the conditional GANs: captioned photos, a vocabulary and text embeddings."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from t2f_core.data.photos import PhotoDataset
from t2f_core.data.transforms import Augmenter
from t2f_core.pixels import to_float
from t2f_core.text.normalise import normalise_text
from t2f_core.text.pairs import CaptionGroups

PADDING_ID, UNKNOWN_ID = 0, 1
_TOKEN_PATTERN = re.compile(r"[a-z]+|[^\W_]")  # a Latin word, or any other single letter or digit


class Vocabulary:
    def __init__(self, tokens: Sequence[str], max_tokens: int) -> None:
        self.tokens = list(tokens)
        self.max_tokens = max_tokens
        self.ids = {token: token_id for token_id, token in enumerate(tokens, UNKNOWN_ID + 1)}

    @classmethod
    def from_texts(cls, texts: Sequence[str], max_tokens: int) -> Vocabulary:
        """The tokens that occur at least twice in `texts`; the others train UNKNOWN_ID. Truncates at `max_tokens`."""
        counts = Counter(token for text in texts for token in _TOKEN_PATTERN.findall(normalise_text(text).lower()))
        return cls(sorted(token for token, count in counts.items() if count > 1), max_tokens)

    def __len__(self) -> int:
        return len(self.tokens) + UNKNOWN_ID + 1

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """The padded token IDs [B, T] of `texts`."""
        rows = (_TOKEN_PATTERN.findall(normalise_text(text).lower())[: self.max_tokens] or [""] for text in texts)
        ids = [torch.tensor([self.ids.get(token, UNKNOWN_ID) for token in row]) for row in rows]
        return pad_sequence(ids, batch_first=True)


class TextEmbeddings(NamedTuple):
    sentence: Tensor  # [B, E]
    words: Tensor  # [B, T, E]
    ids: Tensor  # [B, T]

    @property
    def mask(self) -> Tensor:
        return self.ids != PADDING_ID

    def roll_batch(self) -> TextEmbeddings:
        """Roll the batch by one row, to produce mismatched captions."""
        return TextEmbeddings(*(field.roll(1, dims=0) for field in self))


TextEmbedder = Callable[[Sequence[str]], TextEmbeddings]


class Batch(NamedTuple):
    images: Tensor  # [B, 3, H, W] in [-1, 1]
    photo_indices: Tensor  # [B]
    texts: list[str]
    false_negative_mask: Tensor  # [B, B]: true for two different rows with the same photo or caption


class CaptionedPhotos:
    def __init__(self, photos: PhotoDataset, captions: pd.DataFrame, device: torch.device) -> None:
        """The `photo` column of `captions` indexes `photos`. Batches are created on `device`."""
        self.photos = photos
        self.device = device
        self.groups = CaptionGroups(captions)
        self.photo_indices = captions["photo"].to_numpy()
        self.texts = captions["caption"].to_numpy()
        self.augmenter = Augmenter(jitter=False)

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> Batch:
        rows, _ = self.groups.sample_pairs(rng.integers(len(self.groups), size=batch_size), rng)
        indices, texts = self.photo_indices[rows], self.texts[rows]
        mask = ((indices[:, None] == indices) | (texts[:, None] == texts)) & ~np.eye(batch_size, dtype=bool)
        images = to_float(self.augmenter(self.photos[indices], rng), self.device)
        return Batch(images, torch.tensor(indices), texts.tolist(), torch.tensor(mask, device=self.device))
