"""SigLIP 2: normalised embeddings of images and of short English prompts, in one space."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.files import read_json
from t2f_core.pretrained import hub
from t2f_core.pretrained.extractor import FeatureExtractor, PixelStatistics, freeze_network, preprocess_images
from t2f_core.pretrained.transformers_models import load_pretrained
from t2f_core.runtime.device import Runtime

_PIXEL_STATISTICS: PixelStatistics = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))


def _load_component(class_name: str, model: str, **options: Any) -> Any:
    config_path = hub.resolve_weights_path(model).with_name("config.json")
    if not config_path.is_file() or read_json(config_path).get("model_type") != "siglip":
        raise InputError(f"{model}: not a SigLIP model (its config.json must have model_type siglip)")
    return load_pretrained(class_name, model, config_path.parent, **options)


def load_siglip_extractor(model: str, runtime: Runtime, input_px: int | None = None) -> FeatureExtractor:
    """The image encoder of `model` on `runtime`. Its `network` is differentiable, and returns unit vectors.

    `input_px` replaces the model's own image size, by interpolating the position embeddings.
    """
    network = _load_component("SiglipVisionModel", model, dtype=runtime.dtype)
    freeze_network(network, runtime)
    size = input_px or network.config.image_size

    def embed_images(images: Tensor) -> Tensor:
        pixel_values = preprocess_images(images, size, _PIXEL_STATISTICS).to(runtime.dtype)
        output = network(pixel_values=pixel_values, interpolate_pos_encoding=True)
        return F.normalize(output.pooler_output.float(), dim=1)

    revision = hub.compute_revision(hub.resolve_weights_path(model))
    return FeatureExtractor(f"siglip_{size}px", revision, embed_images, runtime)


@torch.no_grad()
def embed_prompts(model: str, prompts: Sequence[str]) -> Tensor:
    """Unit vectors [len(prompts), F] from the text encoder of `model`, computed in fp32 on the CPU."""
    network = _load_component("SiglipTextModel", model, dtype=torch.float32).eval()
    tokenizer = _load_component("AutoTokenizer", model)
    # SigLIP is trained on lower-case text padded to all positions, and pools the last position.
    position_count = network.config.max_position_embeddings
    token_ids = tokenizer([prompt.lower() for prompt in prompts], padding="max_length", max_length=position_count)
    for prompt, ids in zip(prompts, token_ids["input_ids"], strict=True):
        if len(ids) > position_count:
            raise InputError(f"the prompt {prompt[:40]!r} has {len(ids)} tokens; {model} accepts {position_count}")
    batches = torch.tensor(token_ids["input_ids"]).split(32)
    return F.normalize(torch.cat([network(input_ids=batch).pooler_output for batch in batches]), dim=1)
