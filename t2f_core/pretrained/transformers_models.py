"""Hugging Face text encoders and DINOv2. Only this module imports transformers."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.pretrained import hub
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.pretrained.extractor import IMAGENET_STATISTICS, FeatureExtractor, freeze_network, preprocess_images
from t2f_core.pretrained.text_backbone import TextBackbone, compute_masked_mean, compute_window_length
from t2f_core.runtime.device import Runtime

_UNUSED_MODULES = ("pooler.", "decoder.", "lm_head.")  # checkpoints may omit these, and t2f never runs them
_DINO_PX = 112
_DINO_DETAIL_PX = 128


def load_pretrained(auto_class: str, model: str, directory: Path, **options: Any) -> Any:
    """The network or tokenizer of transformers' class `auto_class` in `directory`, built with `options`.

    Raises InputError, naming `model`, where transformers would use random weights or an empty vocabulary.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    loader = getattr(transformers, auto_class)
    options |= {"local_files_only": True, "trust_remote_code": False}
    try:
        if "Tokenizer" in auto_class:
            return _load_tokenizer(loader, model, directory, options)
        return _load_network(loader, model, directory, options)
    except InputError, MemoryError:
        raise
    except Exception as error:  # tokenizers has no specific exception type
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{model}: transformers cannot load it ({cause})") from error


def _load_tokenizer(loader: Any, model: str, directory: Path, options: dict[str, Any]) -> Any:
    tokenizer = loader.from_pretrained(directory, **options)
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:  # an empty SentencePiece model still has "▁"
        raise InputError(f"{model}: its tokenizer has no vocabulary; tokenizer.json is missing")
    return tokenizer


def _load_network(loader: Any, model: str, directory: Path, options: dict[str, Any]) -> Any:
    from transformers import MODEL_MAPPING, AutoConfig, AutoModel

    weights_path = hub.resolve_weights_path(str(directory))
    options = options | {"output_loading_info": True, "ignore_mismatched_sizes": True}
    state = hub.read_state_dict(weights_path)  # transformers cannot safely read the pre-1.6 container
    if loader is AutoModel:
        config = AutoConfig.from_pretrained(directory, local_files_only=True, trust_remote_code=False)
        loader = MODEL_MAPPING[type(config)]
    else:
        config = loader.config_class.from_pretrained(directory, local_files_only=True)
    network, report = loader.from_pretrained(None, config=config, state_dict=state, **options)
    unloaded = {*report["missing_keys"], *(name for name, *_shapes in report["mismatched_keys"])}
    if names := sorted(name for name in unloaded if not name.startswith(_UNUSED_MODULES)):
        raise InputError(
            f"{model}: {weights_path.name} does not match config.json; {len(names)} tensors are missing or have "
            f"another shape, such as {', '.join(names[:2])}"
        )
    return network


class HuggingFaceBackbone(TextBackbone):
    """Its sentence feature is the mean of the last layer's states."""

    def __init__(self, config: BackboneConfig, runtime: Runtime) -> None:
        directory = hub.resolve_weights_path(config.model).parent
        network = load_pretrained("AutoModel", config.model, directory, dtype=torch.float32)
        has_decoder = network.config.is_encoder_decoder
        network = network.get_encoder() if has_decoder else getattr(network, "text_model", network)
        self.network = network.eval().requires_grad_(False).to(runtime.device)
        self.tokenizer = load_pretrained("AutoTokenizer", config.model, directory)
        position_count = getattr(network.config, "max_position_embeddings", None)
        # RoBERTa's positions start after its padding index.
        padding_index = getattr(getattr(network, "embeddings", None), "padding_idx", None)
        if position_count and padding_index is not None:
            position_count -= padding_index + 1
        self.window_length = compute_window_length(self.tokenizer.model_max_length, position_count)
        super().__init__(config, runtime, network.config.num_hidden_layers, self.tokenizer.unk_token_id)

    def tokenize_windows(self, text: str) -> list[list[int]]:
        return self._split_encoding(self.tokenizer(text, verbose=False)["input_ids"])

    def compute_token_offsets(self, text: str) -> list[tuple[int, int]]:
        if not self.tokenizer.is_fast:
            return super().compute_token_offsets(text)
        offsets = self.tokenizer(text, verbose=False, return_offsets_mapping=True)["offset_mapping"]
        return [offset for window in self._split_encoding(offsets) for offset in window]

    def _split_encoding[T](self, tokens: list[T]) -> list[list[T]]:
        if len(tokens) <= self.window_length:
            return [tokens]
        special_mask = self.tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        return self.split_with_special_tokens(tokens, special_mask, self.window_length)

    def compute_hidden_states(self, ids: Tensor, mask: Tensor) -> tuple[list[Tensor], Tensor]:
        output = self.network(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        return list(output.hidden_states), compute_masked_mean(output.last_hidden_state, mask)


def load_dino(model: str, runtime: Runtime, detail: bool = False) -> FeatureExtractor:
    """The CLS token of the DINOv2 `model`, on images resized to 112 px.

    With `detail`, the input is the central whole patches of a 128 px image (126 px), so that a 128 px image is not
    resampled and keeps its pixel-level artefacts.
    """
    weights_path = hub.resolve_weights_path(model)
    network = load_pretrained("AutoModel", model, weights_path.parent, dtype=torch.float32)
    if not network.config.model_type.startswith("dinov2"):
        raise InputError(f"{model}: not a DINOv2 model")
    freeze_network(network, runtime)
    size = _DINO_DETAIL_PX if detail else _DINO_PX
    margin = size % network.config.patch_size // 2
    center = slice(margin, size - margin)

    def extract_features(images: Tensor) -> Tensor:
        pixel_values = preprocess_images(images, size, IMAGENET_STATISTICS)[:, :, center, center]
        return network(pixel_values=pixel_values).last_hidden_state[:, 0]

    name = "dinov2_detail" if detail else "dinov2"
    return FeatureExtractor(name, hub.compute_revision(weights_path), extract_features, runtime)
