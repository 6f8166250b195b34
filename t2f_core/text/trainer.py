"""Training CDWE-BiLSTM on three losses: caption pairs, Eq. 8, and attribute classification."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.data.captions import build_attribute_labels
from t2f_core.runtime.device import Runtime
from t2f_core.runtime.progress import iterate_batch_slices
from t2f_core.text.cache import FeatureCache
from t2f_core.text.config import TextTrainingConfig
from t2f_core.text.contrastive import compute_contrastive_loss
from t2f_core.text.encoder import OMITTED, TextEncoder
from t2f_core.text.pairs import CaptionGroups, compute_pair_cosines, compute_pair_scores, select_evaluation_texts
from t2f_core.training.loop import Record, Trainer, compute_cosine_lr

_JOINT_DIM = 64


@torch.no_grad()
def encode_sentences(encoder: TextEncoder, cache: FeatureCache, texts: Sequence[str]) -> Tensor:
    """CPU sentence vectors [N, S] of `texts`, from their features in `cache` and an `encoder` in eval mode."""
    vectors = torch.empty(len(texts), encoder.sentence_dim)
    for rows in iterate_batch_slices("sentence vectors", len(texts), 512):
        tokens = [features.tokens for features in cache.get_features(texts[rows])]
        with cache.runtime.autocast():
            vectors[rows] = encoder(tokens)
    return vectors


class TextTrainer(Trainer):
    def __init__(
        self,
        encoder: TextEncoder,
        captions: pd.DataFrame,
        cache: FeatureCache,
        image_features: Tensor,
        config: TextTrainingConfig,
        runtime: Runtime,
    ) -> None:
        """`captions` holds the train and validation splits; `image_features` [N, E] has a row per photo."""
        super().__init__()
        self.encoder = encoder
        self.cache = cache
        self.config = config
        self.runtime = runtime
        self.validation_captions = captions[captions["split"] == "validation"]
        captions = captions[captions["split"] == "train"]
        # Free-form captions go last, so that the rows of `groups` index the whole table.
        captions = captions.sort_values("author", key=lambda author: author == "model", kind="stable")
        self.groups = CaptionGroups(captions[captions["author"] != "model"])
        self.free_form_rows = np.flatnonzero(captions["author"] == "model")
        self.texts = captions["caption"].to_numpy()
        self.photo_rows = torch.tensor(captions["photo"].to_numpy())
        self.has_labels = torch.tensor(captions["says"].notna().to_numpy())
        self.attribute_labels = build_attribute_labels(captions, encoder.config.attributes)
        self.image_features = image_features
        self.pair_head = nn.Linear(encoder.sentence_dim, _JOINT_DIM)
        self.text_head = nn.Linear(encoder.sentence_dim, _JOINT_DIM)
        self.image_head = nn.Linear(image_features.shape[1], _JOINT_DIM)
        self.threshold = nn.Parameter(torch.tensor(0.3))
        self.log_temperature = nn.Parameter(torch.tensor(math.log(0.15)))
        self.to(runtime.device)
        self.optimizers = {"text": torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)}

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        config = self.config
        free_form_count = round(config.batch * config.free_form_share) if len(self.free_form_rows) else 0
        pair_count = min(max(2, (config.batch - free_form_count) // 2), len(self.groups))
        rows_a, rows_b = self.groups.sample_pairs(rng.choice(len(self.groups), pair_count, replace=False), rng)
        rows = np.concatenate([rows_a, rows_b, rng.choice(self.free_form_rows, free_form_count)])
        tokens = [features.tokens for features in self.cache.get_features(self.texts[rows].tolist())]
        tokens = [text * torch.tensor(rng.random((len(text), 1)) >= config.token_dropout) for text in tokens]
        with self.runtime.autocast():
            sentences = self.encoder(tokens)

        terms: dict[str, Tensor] = {}
        loss = sentences.sum() * 0
        is_distinct = torch.tensor(rows_a != rows_b)
        if is_distinct.sum() > 1:
            vectors_a, vectors_b = self.pair_head(sentences[: 2 * pair_count]).split(pair_count)
            terms |= self._compute_pair_terms(vectors_a[is_distinct], vectors_b[is_distinct])
            loss = loss + config.pair_weight * terms["pair_loss"]
        has_photo = self.photo_rows[rows_a] >= 0
        if has_photo.sum() > 1:
            images = self.image_head(self.image_features[self.photo_rows[rows_a][has_photo]].to(self.runtime.device))
            views = self.text_head(sentences[: 2 * pair_count]).split(pair_count)
            losses = [compute_contrastive_loss(images, texts[has_photo], self.log_temperature.exp()) for texts in views]
            terms["contrastive_loss"] = torch.stack(losses).mean()
            loss = loss + config.contrastive_weight * terms["contrastive_loss"]
        has_labels = self.has_labels[rows]
        if self.attribute_labels.shape[1] and has_labels.any():
            logits = self.encoder.compute_attribute_logits(self.encoder.dropout(sentences[has_labels]))
            targets = (self.attribute_labels[rows][has_labels] + OMITTED).long().to(self.runtime.device)
            terms["attribute_loss"] = F.cross_entropy(logits.transpose(1, 2), targets) * targets.shape[1]
            loss = loss + config.attribute_weight * terms["attribute_loss"]
        self.step_optimizer("text", loss, compute_cosine_lr(config, examples_seen), max_grad_norm=1.0)
        return terms | {"loss": loss}

    def _compute_pair_terms(self, first: Tensor, second: Tensor) -> dict[str, Tensor]:
        positives, negatives = compute_pair_cosines(first, second)
        margins = 8 * torch.cat([positives - self.threshold, self.threshold - negatives])
        scores = compute_pair_scores(positives, negatives, self.threshold.item())
        return {"pair_loss": F.softplus(-margins).mean()} | {name: torch.tensor(v) for name, v in scores.items()}

    @torch.no_grad()
    def score_pairs(self, captions: pd.DataFrame) -> Record:
        """The pair loss, ACC and F1 on a fixed, balanced set of pairs of `captions`; empty if it has under two."""
        text_lists = select_evaluation_texts(captions)
        if len(text_lists[0]) < 2:
            return {}
        vectors = (encode_sentences(self.encoder, self.cache, texts).to(self.runtime.device) for texts in text_lists)
        return {name: term.item() for name, term in self._compute_pair_terms(*map(self.pair_head, vectors)).items()}

    def validate(self) -> Record:
        return {f"validation_{name}": value for name, value in self.score_pairs(self.validation_captions).items()}
