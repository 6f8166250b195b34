"""Chinese-CLIP's text and image encoders. Only this module imports cn-clip."""

import math
from typing import Any

from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.pretrained import hub
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.pretrained.extractor import FeatureExtractor, PixelStatistics, freeze_network, preprocess_images
from t2f_core.pretrained.text_backbone import TextBackbone
from t2f_core.runtime.device import Runtime

_CONTEXT_TOKENS = 52
_HEAD_WIDTH = 64
_STATISTICS: PixelStatistics = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))


def load_clip(model: str) -> Any:
    """Load the cn-clip `model`, which has a ViT image encoder, in eval mode. Its sizes come from the tensors."""
    from cn_clip.clip.model import CLIP

    state = hub.read_state_dict(hub.resolve_weights_path(model))

    def count_layers(prefix: str) -> int:
        return len({name.removeprefix(prefix).partition(".")[0] for name in state if name.startswith(prefix)})

    try:
        width, _, patch_px, _ = state["visual.conv1.weight"].shape
        text_width, embed_dim = state["text_projection"].shape
        network = CLIP(
            embed_dim=embed_dim,
            image_resolution=patch_px * math.isqrt(len(state["visual.positional_embedding"]) - 1),
            vision_layers=count_layers("visual.transformer.resblocks."),
            vision_width=width,
            vision_patch_size=patch_px,
            vision_head_width=80 if width == 1280 else _HEAD_WIDTH,  # ViT-H has wider heads
            vocab_size=len(state["bert.embeddings.word_embeddings.weight"]),
            text_attention_probs_dropout_prob=0.1,
            text_hidden_act="gelu",
            text_hidden_dropout_prob=0.1,
            text_hidden_size=text_width,
            text_initializer_range=0.02,
            text_intermediate_size=len(state["bert.encoder.layer.0.intermediate.dense.weight"]),
            text_max_position_embeddings=len(state["bert.embeddings.position_embeddings.weight"]),
            text_num_attention_heads=max(1, text_width // _HEAD_WIDTH),
            text_num_hidden_layers=count_layers("bert.encoder.layer."),
            text_type_vocab_size=len(state["bert.embeddings.token_type_embeddings.weight"]),
        )
    except KeyError as error:
        raise InputError(f"{model}: not a cn-clip checkpoint with a ViT image tower (no {error})") from error
    hub.load_checked_state_dict(network, state, model, "Chinese-CLIP")
    return network.eval().requires_grad_(False)


class ChineseClipBackbone(TextBackbone):
    """Its sentence feature is CLIP's own text embedding."""

    def __init__(self, config: BackboneConfig, runtime: Runtime) -> None:
        clip = load_clip(config.model)
        self.bert = clip.bert.to(runtime.device)
        self.projection = clip.text_projection.to(runtime.device)
        self.bert.encoder.output_hidden_states = True
        self.tokenizer = clip.tokenizer
        super().__init__(config, runtime, clip.bert_config.num_hidden_layers, self.tokenizer.vocab["[UNK]"])

    def tokenize_windows(self, text: str) -> list[list[int]]:
        vocabulary = self.tokenizer.vocab
        ids = self.tokenizer.convert_tokens_to_ids(self.tokenizer.tokenize(text))
        return self.split_windows([vocabulary["[CLS]"]], ids, [vocabulary["[SEP]"]], _CONTEXT_TOKENS)

    def compute_hidden_states(self, ids: Tensor, mask: Tensor) -> tuple[list[Tensor], Tensor]:
        last, _, layers = self.bert(ids, attention_mask=mask.float())
        return list(layers), last[:, 0] @ self.projection


def load_clip_extractor(model: str, runtime: Runtime) -> FeatureExtractor:
    """Load the image encoder of the cn-clip `model` on `runtime`."""
    encoder = load_clip(model).visual
    freeze_network(encoder, runtime)
    revision = hub.compute_revision(hub.resolve_weights_path(model))
    size = encoder.input_resolution
    return FeatureExtractor("cn_clip", revision, lambda x: encoder(preprocess_images(x, size, _STATISTICS)), runtime)
