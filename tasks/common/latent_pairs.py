"""Pairing a workspace's training captions with a generator's latents."""

from t2f_core.attributes.labeller import Labeller
from t2f_core.io.weights import load_weights
from t2f_core.pairing.by_attributes import AttributePairing
from t2f_core.pairing.by_features import pair_by_features
from t2f_core.pairing.pairs import LatentPairs
from t2f_core.pretrained.loaders import load_image_encoder
from t2f_core.stylegan.networks.generator import Generator
from t2f_tasks.common.text_features import open_text_cache
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


def build_latent_pairs(context: Context, generator: Generator) -> LatentPairs:
    """Pair the captions of `context` with latents of `generator`: by attributes if it has labels, else by features."""
    params = context.params
    captions = context.training_captions
    generator.to(context.runtime.device)
    outputs, _ = load_weights(paths.IMAGE_FEATURES, "image features")
    if "logits" in outputs:
        labeller = Labeller.load(paths.LABELLER, params.models.labeller)
        photos = context.photos.select_rows(context.training_rows)
        pairing = AttributePairing(generator, labeller, photos, outputs["logits"], params.pair_latents, context.runtime)
        return pairing.build_pairs(captions, context.seed)
    extractor = load_image_encoder(params.models.image_encoder, context.runtime)
    cache = open_text_cache(context)
    resolution = params.data.resolution
    return pair_by_features(
        captions, outputs["features"], cache, extractor, resolution, generator, params.pair_latents, context.seed
    )
