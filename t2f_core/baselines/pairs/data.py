"""The pairs and features of one data set: serialisation, sampling and collation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from t2f_core.baselines.pairs.config import PairDataConfig
from t2f_core.baselines.pairs.corpus import encode_corpus
from t2f_core.baselines.pairs.model import CorpusStatistics, PairIndices, TextBatch
from t2f_core.baselines.pairs.task import SPLITS, PairRows, PairTask, interleave_negatives
from t2f_core.io.files import compute_digest
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.text.cache import FeatureCache

_FILE_KIND = "text pairs"


@dataclass(frozen=True)
class PairDataset:
    tensors: Mapping[str, Tensor]  # the corpus, each split's pairs and, if negatives are sampled, each text's image
    metadata: Mapping[str, Any]

    @classmethod
    def build(cls, task: PairTask, cache: FeatureCache, config: PairDataConfig, **metadata: Any) -> PairDataset:
        """Encode `task` through `cache` with `config`. `metadata` gains a digest that is independent of hardware."""
        tensors = encode_corpus(task.texts, np.unique(task.splits["train"][:, :2]), cache, config)
        tensors |= {split: torch.from_numpy(pairs) for split, pairs in task.splits.items()}
        if task.images is not None:
            tensors["images"] = torch.from_numpy(task.images)
        content = task.texts, [task.splits[split].tolist() for split in SPLITS]
        features = cache.revision, cache.backbone_config.layers, config.width, config.max_tokens
        return cls(tensors, metadata | {"settings": config.model_dump(), "digest": compute_digest(content, features)})

    def save(self, path: Path) -> None:
        save_weights(path, _FILE_KIND, self.tensors, self.metadata)

    @classmethod
    def load(cls, path: Path) -> PairDataset:
        return cls(*load_weights(path, _FILE_KIND))

    def get_pairs(self, split: str) -> PairRows:
        return self.tensors[split].numpy()

    @property
    def pairs_per_epoch(self) -> int:
        """The size of the training split, including sampled negatives."""
        return len(self.get_pairs("train")) * (2 if "images" in self.tensors else 1)

    @cached_property
    def statistics(self) -> CorpusStatistics:
        lengths = self.tensors["lengths"]
        vocabulary_size = int(self.tensors["ids"].max()) + 1
        text_indices = torch.arange(len(lengths)).repeat_interleave(lengths)
        is_training = torch.isin(text_indices, torch.from_numpy(self._training_indices))
        occurrences = (text_indices * vocabulary_size + self.tensors["ids"][1:])[is_training].unique()
        frequencies = (occurrences % vocabulary_size).bincount(minlength=vocabulary_size).float()
        width = self.tensors["words"].shape[1]
        text_count = len(self._training_indices)
        return CorpusStatistics(width, int(lengths.max()), text_count, self.pairs_per_epoch, frequencies)

    def sample_training_pairs(self, start: int, count: int, seed: int) -> PairRows:
        """`count` pairs from offset `start` of the infinite stream for `seed`, with their texts randomly swapped."""
        factor = 2 if "images" in self.tensors else 1
        pairs = _slice_shuffled_stream(self.get_pairs("train"), start // factor, count // factor, seed)
        is_swapped = np.random.default_rng([seed, start, 1]).random(len(pairs)) < 0.5
        pairs = np.where(is_swapped[:, None], pairs[:, [1, 0, 2]], pairs)
        return interleave_negatives(pairs, self.tensors["images"].numpy()) if factor == 2 else pairs

    def sample_training_texts(self, start: int, count: int, seed: int, device: torch.device) -> TextBatch:
        indices = _slice_shuffled_stream(self._training_indices, start, count, seed)
        return self._collate_texts(torch.from_numpy(indices), device)

    def collate_pairs(self, pairs: PairRows, device: torch.device) -> tuple[TextBatch, PairIndices]:
        indices, inverse = torch.from_numpy(pairs[:, :2]).unique(return_inverse=True)
        return self._collate_texts(indices, device), PairIndices(*inverse.T.contiguous().to(device))

    def _collate_texts(self, indices: Tensor, device: torch.device) -> TextBatch:
        lengths = self.tensors["lengths"][indices, None]
        positions = torch.arange(int(lengths.max()))
        token_indices = (self._token_offsets[indices, None] + positions) * (positions < lengths)
        words = self.tensors["words"].index_select(0, token_indices.flatten()).unflatten(0, token_indices.shape)
        fields = words.float(), self.tensors["ids"][token_indices], self.tensors["numerals"][indices]
        return TextBatch(*(field.to(device) for field in fields))

    @cached_property
    def _token_offsets(self) -> Tensor:
        return 1 + self.tensors["lengths"].cumsum(dim=0) - self.tensors["lengths"]

    @cached_property
    def _training_indices(self) -> NDArray[np.int64]:
        return np.unique(self.get_pairs("train")[:, :2])


def _slice_shuffled_stream(items: NDArray[np.int64], start: int, count: int, seed: int) -> NDArray[np.int64]:
    """`count` elements from offset `start` of `items` repeated infinitely, and reshuffled from `seed` each epoch."""
    epochs = range(start // len(items), (start + count - 1) // len(items) + 1)
    order = np.concatenate([np.random.default_rng([seed, epoch]).permutation(len(items)) for epoch in epochs])
    return items[order[start % len(items) :][:count]]
