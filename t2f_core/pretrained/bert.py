"""Plain BERT text encoders, such as MiniLM, without transformers, whose import takes several seconds."""

from itertools import chain
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.files import read_json
from t2f_core.pretrained import hub
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.pretrained.text_backbone import TextBackbone, compute_masked_mean, compute_window_length
from t2f_core.runtime.device import Runtime

_PLAIN_BERT_CONFIG = {"model_type": "bert", "architectures": ["BertModel"], "hidden_act": "gelu"}
_WORD_EMBEDDINGS_KEY = "embeddings.word_embeddings.weight"


def is_plain_bert(directory: Path) -> bool:
    """Whether `directory` has every tensor of a BERT without a head, and a self-contained tokenizer.json."""
    try:
        config, tokenizer = (read_json(directory / name) for name in ("config.json", "tokenizer_config.json"))
    except OSError, ValueError:
        return False
    return (
        all(config.get(key) == value for key, value in _PLAIN_BERT_CONFIG.items())
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
        and tokenizer.get("tokenizer_class") == "PreTrainedTokenizerFast"
        and isinstance(tokenizer.get("unk_token"), str)
        and (directory / "tokenizer.json").is_file()
        and _has_all_tensors(directory / "model.safetensors", config)
    )


def _has_all_tensors(weights_path: Path, config: dict[str, Any]) -> bool:
    """Whether `weights_path` has each tensor of the BERT in `config`, with the expected name and shape."""
    try:
        width = config["hidden_size"]
        inner_width = config["intermediate_size"]
        expected = {
            _WORD_EMBEDDINGS_KEY: [config["vocab_size"], width],
            "embeddings.position_embeddings.weight": [config["max_position_embeddings"], width],
            "embeddings.token_type_embeddings.weight": [config["type_vocab_size"], width],
        }
        layer_modules = {f"attention.self.{part}": [width, width] for part in ("query", "key", "value")} | {
            "attention.output.dense": [width, width],
            "attention.output.LayerNorm": [width],
            "intermediate.dense": [inner_width, width],
            "output.dense": [width, inner_width],
            "output.LayerNorm": [width],
        }
        modules = {"embeddings.LayerNorm": [width]}
        for index in range(config["num_hidden_layers"]):
            modules |= {f"encoder.layer.{index}.{name}": shape for name, shape in layer_modules.items()}
        for name, shape in modules.items():
            expected |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        with safe_open(weights_path, "pt") as file:
            return all(file.get_slice(name).get_shape() == shape for name, shape in expected.items())
    except KeyError, OSError, SafetensorError:
        return False


class BertBackbone(TextBackbone):
    """Gives the same features as `HuggingFaceBackbone` for a model that passes `is_plain_bert`."""

    def __init__(self, config: BackboneConfig, runtime: Runtime) -> None:
        from tokenizers import Tokenizer

        weights_path = hub.resolve_weights_path(config.model)
        self.bert_config = read_json(weights_path.with_name("config.json"))
        options = read_json(weights_path.with_name("tokenizer_config.json"))
        try:
            self.tokenizer = Tokenizer.from_file(str(weights_path.with_name("tokenizer.json")))
        except Exception as error:  # tokenizers has no specific exception type
            raise InputError(f"{config.model}: its tokenizer.json is invalid ({error})") from error
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        position_count = self.bert_config["max_position_embeddings"]
        self.window_length = compute_window_length(options.get("model_max_length"), position_count)
        state = hub.read_state_dict(weights_path)
        # The word embeddings are most of the file. They stay memory-mapped, and only the indexed rows are read.
        self.word_embeddings = state.pop(_WORD_EMBEDDINGS_KEY)
        self.weights = {
            name: tensor.to(runtime.device, torch.float32 if "LayerNorm" in name or "embed" in name else runtime.dtype)
            for name, tensor in state.items()
        }
        unknown_id = self.tokenizer.token_to_id(options["unk_token"])
        super().__init__(config, runtime, self.bert_config["num_hidden_layers"], unknown_id)

    def tokenize_windows(self, text: str) -> list[list[int]]:
        encoding = self.tokenizer.encode(text)
        return self._split_encoding(encoding.ids, encoding.special_tokens_mask)

    def compute_token_offsets(self, text: str) -> list[tuple[int, int]]:
        encoding = self.tokenizer.encode(text)
        return list(chain.from_iterable(self._split_encoding(encoding.offsets, encoding.special_tokens_mask)))

    def _split_encoding[T](self, tokens: list[T], special_mask: list[int]) -> list[list[T]]:
        if len(tokens) <= self.window_length:
            return [tokens]
        return self.split_with_special_tokens(tokens, special_mask, self.window_length)

    def compute_hidden_states(self, ids: Tensor, mask: Tensor) -> tuple[list[Tensor], Tensor]:
        x = self.word_embeddings[ids.cpu()].to(ids.device) + self.weights["embeddings.token_type_embeddings.weight"][0]
        x = x + self.weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        states = [self._apply_layer_norm(x, "embeddings")]
        for index in range(self.bert_config["num_hidden_layers"]):
            states.append(self._apply_encoder_layer(states[-1], mask, f"encoder.layer.{index}"))
        return states, compute_masked_mean(states[-1], mask)

    def _apply_encoder_layer(self, x: Tensor, mask: Tensor, prefix: str) -> Tensor:
        head_shape = (self.bert_config["num_attention_heads"], -1)
        inputs = x.to(self.runtime.dtype)
        query, key, value = (
            self._apply_linear(inputs, f"{prefix}.attention.self.{part}").unflatten(2, head_shape).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attention = F.scaled_dot_product_attention(query, key, value, mask[:, None, None].bool())
        attention = self._apply_linear(attention.transpose(1, 2).flatten(2), f"{prefix}.attention.output.dense")
        x = self._apply_layer_norm(x + attention, f"{prefix}.attention.output")
        hidden = F.gelu(self._apply_linear(x, f"{prefix}.intermediate.dense"))
        return self._apply_layer_norm(x + self._apply_linear(hidden, f"{prefix}.output.dense"), f"{prefix}.output")

    def _apply_linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _apply_layer_norm(self, x: Tensor, name: str) -> Tensor:
        scale, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return F.layer_norm(x, x.shape[2:], scale, shift, self.bert_config["layer_norm_eps"])
