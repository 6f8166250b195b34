"""The interface of frozen text models: token and sentence features for text of any length."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched, chain, islice
from typing import NamedTuple

import torch
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.runtime.device import Runtime

WINDOW_TOKENS = 128
_LENGTH_STEP = 4


class TextFeatures(NamedTuple):
    tokens: Tensor  # [T, F], fp16
    sentence: Tensor  # [S], fp16


def compute_window_length(tokenizer_limit: int | None, position_count: int | None) -> int:
    """The most tokens in a window: within `tokenizer_limit` and, once padded, the model's `position_count`."""
    length = min(WINDOW_TOKENS, tokenizer_limit or WINDOW_TOKENS)
    if position_count is not None and position_count > 0:
        length = min(length, position_count - position_count % _LENGTH_STEP)
    return length


def compute_masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """The mean [B, H] of `states` [B, T, H] over the positions where `mask` [B, T] is set."""
    return (states.float() * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


class TextBackbone:
    def __init__(self, config: BackboneConfig, runtime: Runtime, depth: int, unknown_id: int | None) -> None:
        if any(not -depth - 1 <= layer <= depth for layer in config.layers):
            raise InputError(f"models.text_backbone.layers: {config.model} has only {depth} layers")
        self.backbone_config = config
        self.runtime = runtime
        self.unknown_id = unknown_id

    def tokenize_windows(self, text: str) -> list[list[int]]:
        """The token ids of all of `text`, in windows that fit the model's input length."""
        raise NotImplementedError

    def compute_token_offsets(self, text: str) -> list[tuple[int, int]]:
        """The character range in `text` of each row of its token features. A special token's range is empty."""
        raise InputError(f"train_text.tagger: the tokenizer of {self.backbone_config.model} gives no offsets")

    def compute_hidden_states(self, ids: Tensor, mask: Tensor) -> tuple[list[Tensor], Tensor]:
        """`ids`, `mask` [B, T] -> every layer's states [B, T, H], embeddings first, and sentence features [B, S]."""
        raise NotImplementedError

    @staticmethod
    def split_windows[T](head: list[T], body: list[T], tail: list[T], length: int) -> list[list[T]]:
        """`body` in windows of near-equal size, each between `head` and `tail` and at most `length` long."""
        count = max(1, -(-len(body) // (length - len(head) - len(tail))))
        return [head + body[i * len(body) // count : (i + 1) * len(body) // count] + tail for i in range(count)]

    @classmethod
    def split_with_special_tokens[T](cls, ids: list[T], special: list[int], length: int) -> list[list[T]]:
        """As `split_windows`; the special-token mask `special` of any text gives the head and tail of `ids`."""
        head = special.index(0)
        tail = len(ids) - special[::-1].index(0)
        return cls.split_windows(ids[:head], ids[head:tail], ids[tail:], length)

    def compute_unknown_fraction(self, text: str) -> float:
        """The fraction of the characters of `text` that are out of vocabulary."""
        characters = text.replace(" ", "")
        unknown = {c for c in set(characters) if self.unknown_id in self.tokenize_windows(c)[0]}
        return sum(c in unknown for c in characters) / max(1, len(characters))

    @torch.no_grad()
    def encode(self, texts: Sequence[str], batch_size: int = 16) -> list[TextFeatures]:
        """The features of the normalised `texts`, computed `batch_size` windows at a time.

        Rounding depends on the batch's shape. So that shape depends only on a window's own length, and a text's
        features are bit-identical whatever the other `texts` are.
        """
        text_windows = [self.tokenize_windows(text) for text in texts]
        windows = list(chain.from_iterable(text_windows))
        indices_by_length = defaultdict(list)
        for index, window in enumerate(windows):
            indices_by_length[len(window) + -len(window) % _LENGTH_STEP].append(index)
        outputs: dict[int, tuple[Tensor, Tensor]] = {}
        for length, indices in indices_by_length.items():
            for batch_indices in batched(indices, batch_size, strict=False):
                batch = self._encode_batch([windows[index] for index in batch_indices], batch_size, length)
                outputs.update(zip(batch_indices, batch, strict=True))
        ordered_outputs = map(outputs.pop, range(len(windows)))
        results = []
        for text, own_windows in zip(texts, text_windows, strict=True):
            tokens, sentences = zip(*islice(ordered_outputs, len(own_windows)), strict=True)
            features = TextFeatures(torch.cat(tokens), torch.stack(sentences).mean(dim=0).half())
            if not all(tensor.float().sum().isfinite() for tensor in features):
                raise FloatingPointError(f"{self.backbone_config.model} gave a non-finite feature for {text!r}")
            results.append(features)
        return results

    def _encode_batch(self, windows: list[list[int]], batch_size: int, length: int) -> list[tuple[Tensor, Tensor]]:
        batch = windows + windows[:1] * (batch_size - len(windows))
        ids = torch.tensor([window + [0] * (length - len(window)) for window in batch], device=self.runtime.device)
        mask = torch.arange(length) < torch.tensor([[len(window)] for window in batch])
        with self.runtime.autocast():
            layers, sentences = self.compute_hidden_states(ids, mask.to(ids))
        tokens = torch.cat([layers[index].half() for index in self.backbone_config.layers], dim=2).cpu()
        return [(tokens[row, : len(window)], sentences[row].float().cpu()) for row, window in enumerate(windows)]
