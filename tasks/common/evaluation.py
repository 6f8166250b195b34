"""The judges, held-out photos and protocol digest that the evaluation stages and the studies share."""

import logging
from pathlib import Path

from t2f_core.attributes.linear import Probe
from t2f_core.data.provenance import Provenance
from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest
from t2f_core.io.weights import load_weights
from t2f_core.metrics.evaluation import EvaluationSplit, Evaluator, ImageSampler, ReferenceSet
from t2f_core.metrics.extractors import FeatureExtractors
from t2f_core.metrics.scorer import TextImageScorer
from t2f_core.model import TextToFace
from t2f_tasks.common.provenance import find_training_overlap
from t2f_tasks.common.text_features import open_text_cache
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

log = logging.getLogger(__name__)

PROBE_PATH = paths.JUDGES / "probe.safetensors"
SCORER_PATH = paths.JUDGES / "scorer.safetensors"
TRAINING_FEATURES_PATH = paths.JUDGES / "training.safetensors"
_MIN_HELD_OUT_PHOTOS = 10  # after exclusion; in a split of under 20 photos, half must remain


class TooFewPhotosError(InputError):
    """Too few held-out photos remain after excluding the people that a model trained on."""


def load_extractors(context: Context) -> FeatureExtractors:
    models = context.params.models
    resolution = context.params.data.resolution
    return FeatureExtractors.load(models.fid, models.judge, models.face_embedder, resolution, context.runtime)


def load_probe() -> Probe | None:
    """The attribute judge, or None if the data has no labels."""
    return Probe.load(PROBE_PATH) if PROBE_PATH.exists() else None


def load_evaluator(context: Context) -> Evaluator:
    training, _ = load_weights(TRAINING_FEATURES_PATH, "features")
    return Evaluator(load_extractors(context), TextImageScorer.load(SCORER_PATH), load_probe(), training["dino"])


def load_image_sampler(context: Context, model_directory: Path) -> ImageSampler:
    return build_image_sampler(context, TextToFace.load(model_directory, context.runtime))


def build_image_sampler(context: Context, model: TextToFace) -> ImageSampler:
    return ImageSampler(model, open_text_cache(context, model.encoder.config.backbone), context.params.data.resolution)


def load_reference(split: EvaluationSplit) -> ReferenceSet:
    return ReferenceSet.load(paths.JUDGES, split)


def load_held_out(context: Context, split: EvaluationSplit, provenance: Provenance) -> ReferenceSet:
    """The photos of `split` in `context` whose people `provenance` does not cover. Raises TooFewPhotosError."""
    reference = load_reference(split)
    total = len(reference.captions)
    reference = reference.exclude(find_training_overlap(context, provenance, reference.captions))
    summary = f"{reference.excluded_count} of {total} {split} photos show people that the model trained on"
    minimum = max(2, min(_MIN_HELD_OUT_PHOTOS, total // 2))
    if len(reference.captions) < minimum:
        raise TooFewPhotosError(
            f"{summary}, and scoring needs {minimum} others; add other people's photos, raise judges.{split}_photos, "
            "or start from another generator.checkpoint and train_text.checkpoint"
        )
    if reference.excluded_count:
        log.info("%s, and are excluded.", summary)
    return reference


def compute_protocol_digest(context: Context, reference: ReferenceSet, *settings: object) -> str:
    """A digest of `reference`'s photos and captions, `context`'s training photos, judges and seed, and `settings`.

    It covers the judges' parameters and not their computed features, so it is the same on all hardware.
    """
    params = context.params
    captions = reference.captions[["image_id", "caption"]].to_numpy().tolist()
    training_digests = context.split["digest"].iloc[context.training_rows].tolist()
    judges = (params.models.model_dump(include={"fid", "judge", "face_embedder"}), params.judges.model_dump())
    return compute_digest(captions, training_digests, judges, params.seed, *settings)[:8]
