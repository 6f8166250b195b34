"""Training the phrase tagger on the packaged span-labelled text."""

import random
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.data.grammar.requests import generate_tagger_texts
from t2f_core.data.grammar.spans import Span, parse_spans
from t2f_core.text.cache import FeatureCache
from t2f_core.text.normalise import normalise_text
from t2f_core.text.tagger import NO_REQUEST, PhraseTagger
from t2f_core.training.config import TrainingConfig
from t2f_core.training.loop import Trainer, compute_cosine_lr

_PRESENTATIONS_PER_COMPOSED_TEXT = 16
_TOKEN_DROPOUT = 0.08  # a request must also be recognised from its context


def label_tokens(offsets: Sequence[tuple[int, int]], spans: Sequence[Span], concepts: Sequence[str]) -> Tensor:
    """The class [T] of each token in `offsets`: that of the span in `spans` that covers at least half of it."""
    classes = torch.full([len(offsets)], NO_REQUEST)
    for span in spans:
        for index, (start, end) in enumerate(offsets):
            overlap = min(end, span.end) - max(start, span.start)
            if not span.is_negated and 2 * overlap >= end - start > 0:
                classes[index] = 1 + concepts.index(span.concept)
    return classes


def normalise_markup(markup: str) -> tuple[str, list[Span]]:
    """The normalised text of `markup`, and its spans as offsets into that text."""
    text, spans = parse_spans(markup)
    moved_spans = []
    for span in spans:
        end = len(normalise_text(text[: span.end]))
        start = end - len(normalise_text(text[span.start : span.end]))
        moved_spans.append(span._replace(start=start, end=end))
    return normalise_text(text), moved_spans


class TaggerTrainer(Trainer):
    def __init__(self, cache: FeatureCache, config: TrainingConfig, seed: int) -> None:
        """Train a new tagger on the features of `cache`, within `config`. `seed` samples the composed texts."""
        super().__init__()
        self.cache = cache
        self.config = config
        markups = generate_tagger_texts(config.total_examples // _PRESENTATIONS_PER_COMPOSED_TEXT, random.Random(seed))
        self.examples = sorted(map(normalise_markup, markups), key=lambda example: len(example[0]))
        concepts = sorted({span.concept for _, spans in self.examples for span in spans})
        feature_dim = cache.get_features([self.examples[0][0]])[0].tokens.shape[1]
        self.tagger = PhraseTagger(feature_dim, concepts).to(cache.runtime.device)
        self.optimizers = {"tagger": torch.optim.AdamW(self.parameters(), weight_decay=0.1, fused=True)}

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        # A batch comes from one tenth of the examples, which are sorted by length, to limit padding.
        rows = rng.choice(np.array_split(np.arange(len(self.examples)), 10)[rng.integers(10)], self.config.batch)
        texts, span_lists = zip(*(self.examples[row] for row in rows), strict=True)
        tokens = [features.tokens for features in self.cache.get_features(texts)]
        tokens = [text * torch.tensor(rng.random((len(text), 1)) >= _TOKEN_DROPOUT) for text in tokens]
        targets = [
            label_tokens(self.cache.backbone.compute_token_offsets(text), spans, self.tagger.concepts)
            for text, spans in zip(texts, span_lists, strict=True)
        ]
        logits = self.tagger(tokens)
        loss = F.cross_entropy(logits, torch.cat(targets).to(logits.device))
        self.step_optimizer("tagger", loss, compute_cosine_lr(self.config, examples_seen), max_grad_norm=1.0)
        return {"tagger_loss": loss}
