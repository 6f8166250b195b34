"""Scores of a generator's random samples, without text."""

from torch import Tensor

from t2f_core.metrics.evaluation import ReferenceSet, score_distribution
from t2f_core.metrics.scores import Score
from t2f_core.pairing.latents import extract_latent_features, sample_random_latents
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.stylegan.networks.generator import Generator

_SAMPLES_PER_PHOTO = 2


def score_generator(
    generator: Generator, dino: FeatureExtractor, detail: FeatureExtractor, reference: ReferenceSet, resolution: int
) -> tuple[dict[str, Score], Tensor]:
    """Score `generator`'s samples at `resolution` px against `reference` by `detail`. Also returns `dino` features."""
    latents = sample_random_latents(generator, _SAMPLES_PER_PHOTO * len(reference.captions))
    dino_features = extract_latent_features(generator, latents, dino, resolution)
    detail_latents = latents[: len(reference.features["detail"])]
    detail_features = extract_latent_features(generator, detail_latents, detail, resolution)
    return score_distribution(detail_features, reference, resolution), dino_features
