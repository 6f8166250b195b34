"""The text encoder's inputs in a workspace: the feature cache, its metadata and the photos' features."""

from pathlib import Path

from torch import Tensor

from t2f_core.data.captions import list_mentioned_attributes
from t2f_core.io.weights import load_weights
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.text.cache import FeatureCache
from t2f_core.text.encoder import EncoderMetadata
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


def open_text_cache(context: Context, backbone: BackboneConfig | None = None) -> FeatureCache:
    """The feature cache of `backbone`, by default the `models.text_backbone` of `context`."""
    backbone = backbone or context.params.models.text_backbone
    # A trained model stores its backbone's path, which must resolve from any working directory.
    if (local := Path(backbone.model).expanduser()).exists():
        backbone = backbone.model_copy(update={"model": str(local.absolute())})
    return FeatureCache(paths.CACHE / "text", backbone, context.runtime, context.params.runtime.text_cache_gb)


def build_encoder_metadata(context: Context, cache: FeatureCache) -> EncoderMetadata:
    """The metadata of a new encoder for the captions of `context` and the backbone of `cache`."""
    return EncoderMetadata(
        shape=context.params.train_text.encoder,
        backbone=cache.backbone_config,
        backbone_revision=cache.revision,
        feature_dim=cache.get_features([context.captions["caption"].iloc[0]])[0].tokens.shape[1],
        attributes=list_mentioned_attributes(context.training_captions),
    )


def load_photo_features(context: Context) -> Tensor:
    """A feature row per photo for Eq. 8, standardised over the training photos of `context`."""
    images = load_weights(paths.IMAGE_FEATURES, "image features")[0]["features"]
    training_images = images[context.training_rows]
    return (images - training_images.mean(dim=0)) / training_images.std(dim=0).mean()
