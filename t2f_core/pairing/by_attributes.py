"""Pairing with attribute labels: random latents are optimised until their faces have the captions' attributes."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from t2f_core.attributes.labeller import Labeller
from t2f_core.attributes.linear import Probe
from t2f_core.data.captions import build_attribute_labels
from t2f_core.data.photos import PhotoDataset
from t2f_core.pairing.attribute_scorer import AttributeScorer
from t2f_core.pairing.attribute_surrogate import fit_attribute_surrogate
from t2f_core.pairing.config import PairingConfig
from t2f_core.pairing.latent_optimizer import LatentOptimizer
from t2f_core.pairing.latents import extract_latent_features, sample_random_latents
from t2f_core.pairing.pairs import LatentEdits
from t2f_core.runtime.device import Runtime
from t2f_core.stylegan.networks.generator import Generator

SAMPLES_PER_PHOTO = 6  # generated faces per real photo that the attribute scorer processes
_MAX_LATENT_ELEMENTS = 2**25  # over all edited latents; above it, only a sample of the captions is paired


class LabeledLatents(NamedTuple):
    """The attribute scorer's logits for generated faces, of which the first half are random, and for photos."""

    latents: Tensor  # [S, W]
    logits: Tensor  # [S, K]
    real_logits: Tensor  # [R, K]
    attributes: tuple[str, ...]


@dataclass
class AttributePairing:
    generator: Generator
    labeller: Labeller
    photos: PhotoDataset  # the training photos
    photo_logits: Tensor  # [P, K]: the labeller's, indexed by the captions' `photo` column
    config: PairingConfig
    runtime: Runtime

    def build_pairs(self, captions: pd.DataFrame, seed: int) -> LatentEdits:
        """Edit `per_caption` latents, sampled from `seed`, for each of `captions` that has labels or a photo."""
        max_count = max(1, _MAX_LATENT_ELEMENTS // self.generator.config.w_dim // self.config.per_caption)
        captions = captions[(captions["photo"] >= 0) | captions["says"].notna()]
        captions = captions.sample(min(len(captions), max_count), random_state=0)
        torch.manual_seed(seed)
        data = self._collect_surrogate_data(captions)
        random_rows = slice(self.config.samples // 2)
        probabilities = data.logits[random_rows, : len(self.labeller.attributes)].sigmoid()
        probe = Probe.fit(data.latents[random_rows], probabilities, self.labeller.attributes, balanced=False)
        torch.manual_seed(seed)
        sources = sample_random_latents(self.generator, len(captions) * self.config.per_caption)
        return LatentEdits(
            caption_rows=torch.tensor(captions.index.to_numpy()),
            latents=self._edit_latents(data, captions, sources),
            matches=torch.arange(len(sources), dtype=torch.int32).view(len(captions), -1),
            source_latents=sources,
            probe=probe,
        )

    def _collect_surrogate_data(self, captions: pd.DataFrame) -> LabeledLatents:
        """Score random latents, then two rounds of edited ones, which cover rare attributes and surrogate errors."""
        photo_rows = torch.randperm(len(self.photos)).numpy()[: self.config.samples // SAMPLES_PER_PHOTO]
        scorer = AttributeScorer(self.labeller, self.runtime)
        extract_features = partial(extract_latent_features, self.generator, extractor=scorer.extractor)
        real_features = scorer.extractor(self.photos.select_rows(photo_rows))
        latents = sample_random_latents(self.generator, self.config.samples // 2)
        fake_features = extract_features(latents, resolution=self.photos.resolution)
        compute_logits = scorer.fit_realism_classifier(real_features, fake_features)
        data = LabeledLatents(latents, compute_logits(fake_features), compute_logits(real_features), scorer.attributes)
        for rows in torch.randint(len(captions), [self.config.samples - len(latents)]).chunk(2):
            sources = sample_random_latents(self.generator, len(rows))
            edited = self._edit_latents(data, captions.iloc[rows.numpy()], sources)
            logits = compute_logits(extract_features(edited, resolution=self.photos.resolution))
            data = data._replace(latents=torch.cat([data.latents, edited]), logits=torch.cat([data.logits, logits]))
        return data

    def _edit_latents(self, data: LabeledLatents, captions: pd.DataFrame, sources: Tensor) -> Tensor:
        """`sources` has equally many consecutive rows per caption. An unlabelled caption targets its photo's logits."""
        rows = slice(self.config.samples // 2)
        optimizer = LatentOptimizer(
            data.latents[rows], data.logits[rows], data.real_logits, data.attributes, self.config, self.runtime
        )
        targets = build_attribute_labels(captions, data.attributes).float()
        is_unlabelled = torch.tensor(captions["says"].isna().to_numpy())
        photo_logits = self.photo_logits[torch.tensor(captions["photo"].to_numpy())[is_unlabelled]]
        targets[is_unlabelled, : photo_logits.shape[1]] = optimizer.compute_photo_targets(photo_logits)
        surrogate = fit_attribute_surrogate(data.latents.to(self.runtime.device), data.logits.to(self.runtime.device))
        return optimizer(surrogate, targets.repeat_interleave(len(sources) // len(targets), dim=0), sources)
