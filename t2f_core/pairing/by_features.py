"""Pairing without attribute labels: each caption gets random latents whose faces resemble its photo."""

import pandas as pd
import torch
from torch import Tensor

from t2f_core.attributes.linear import fit_canonical_projections
from t2f_core.pairing.config import PairingConfig
from t2f_core.pairing.latents import extract_latent_features, sample_random_latents
from t2f_core.pairing.pairs import LatentPairs
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.runtime.progress import iterate_batch_slices
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.text.cache import FeatureCache

_MAX_FITTED_CAPTIONS = 50_000


def pair_by_features(
    captions: pd.DataFrame,
    photo_features: Tensor,
    cache: FeatureCache,
    extractor: FeatureExtractor,
    resolution: int,
    generator: Generator,
    config: PairingConfig,
    seed: int,
) -> LatentPairs:
    """Pair the `captions` that have a photo with latents of `generator`, as `config` and `seed` determine.

    `photo_features` [P, E] come from `extractor` at `resolution`. Distance is measured along the directions that
    correlate with the text features in `cache`.
    """
    captions = captions[captions["photo"] >= 0]
    subset = captions.sample(min(len(captions), _MAX_FITTED_CAPTIONS), random_state=0)
    texts = subset["caption"].tolist()
    batches = (cache.get_features(texts[rows]) for rows in iterate_batch_slices("text features", len(texts), 512))
    text_features = torch.stack([text.tokens.float().mean(dim=0) for batch in batches for text in batch])
    _, projection = fit_canonical_projections(text_features, photo_features[subset["photo"].tolist()])
    torch.manual_seed(seed)
    latents = sample_random_latents(generator, config.samples)
    samples = projection(extract_latent_features(generator, latents, extractor, resolution))
    # Remove the mean offset between generated and real images, which no caption describes.
    samples -= samples.mean(dim=0)
    matches = match_latents(torch.tensor(captions["photo"].to_numpy()), projection(photo_features), samples, config)
    return LatentPairs(caption_rows=torch.tensor(captions.index.to_numpy()), latents=latents, matches=matches)


def match_latents(photo_rows: Tensor, photos: Tensor, samples: Tensor, config: PairingConfig) -> Tensor:
    """For each caption, sample `config.per_caption` rows of `samples` [S, E] without replacement: int32 [C, M].

    A row's log-weight falls with its squared distance from the caption's photo, `photos[photo_rows]` [C, E].
    """
    # In these units, two random samples have an expected squared distance of 1.
    weight = config.photo_weight_without_labels / (2 * samples.var(dim=0).sum()).clamp(min=1e-12)
    norms = samples.square().sum(dim=1)
    matches = torch.empty(len(photo_rows), min(config.per_caption, len(samples)), dtype=torch.int32)
    for rows in iterate_batch_slices("matching", len(photo_rows), 256):
        scores = (2 * photos[photo_rows[rows]] @ samples.T - norms) * weight
        # The top k under Gumbel noise are a weighted sample without replacement.
        scores -= torch.rand_like(scores).clamp_(min=1e-20).log_().neg_().log_()
        matches[rows] = scores.topk(matches.shape[1], dim=1).indices
    return matches
