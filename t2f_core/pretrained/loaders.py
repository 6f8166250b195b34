"""Selects the library that loads a text backbone or an image encoder. A single-file checkpoint is cn-clip's."""

from t2f_core.pretrained import hub
from t2f_core.pretrained.bert import BertBackbone, is_plain_bert
from t2f_core.pretrained.chinese_clip import ChineseClipBackbone, load_clip_extractor
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.pretrained.text_backbone import TextBackbone
from t2f_core.pretrained.timm_models import load_timm_extractor
from t2f_core.pretrained.transformers_models import HuggingFaceBackbone
from t2f_core.runtime.device import Runtime


def load_backbone(config: BackboneConfig, runtime: Runtime) -> TextBackbone:
    """Load the text backbone of `config` on `runtime`."""
    if hub.is_single_file(config.model):
        return ChineseClipBackbone(config, runtime)
    is_plain = is_plain_bert(hub.resolve_weights_path(config.model).parent)
    return (BertBackbone if is_plain else HuggingFaceBackbone)(config, runtime)


def load_image_encoder(model: str, runtime: Runtime) -> FeatureExtractor:
    """Load the cn-clip or timm image encoder `model` on `runtime`."""
    return (load_clip_extractor if hub.is_single_file(model) else load_timm_extractor)(model, runtime)
