"""Tiny Hugging Face text models with random weights, and a t2f model that is built on one."""

import json

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from t2f_core.attributes.linear import Probe
from t2f_core.mapper.base import MapperDimensions
from t2f_core.mapper.paper.config import PaperConfig
from t2f_core.mapper.paper.network import PaperMapper
from t2f_core.model import TextToFace
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.runtime.device import Runtime
from t2f_core.stylegan.config import GeneratorConfig
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.text.config import TextEncoderConfig
from t2f_core.text.encoder import EncoderMetadata, TextEncoder

CPU = Runtime(torch.device("cpu"), torch.float32)
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"戴眼镜的男女人"]
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1, "num_hidden_layers": 1}


def save_tokenizer(directory, tokens=TOKENS):
    tokenizer = Tokenizer(models.WordLevel({token: index for index, token in enumerate(tokens)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split("", "isolated")
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(directory / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "unk_token": "[UNK]"}
    (directory / "tokenizer_config.json").write_text(json.dumps(config))


def save_bert(directory, position_count=128, seed=0):
    from transformers import BertConfig, BertModel

    torch.manual_seed(seed)
    config = BertConfig(vocab_size=len(TOKENS), max_position_embeddings=position_count, **SIZES)
    BertModel(config).save_pretrained(directory)
    save_tokenizer(directory)
    return directory


def build_model(backbone, backbone_digest, w_dim=8):
    """An untrained model whose text encoder records the name `backbone` and `backbone_digest`."""
    torch.manual_seed(0)
    config = EncoderMetadata(
        shape=TextEncoderConfig(width=8, pool=4, prototypes=2, window=2, hidden=4, layers=1, dropout=0),
        backbone=BackboneConfig(model=str(backbone), layers=(-1,)),
        backbone_revision=backbone_digest,
        feature_dim=SIZES["hidden_size"],
        attributes=("Male",),
    )
    loss_weights = dict.fromkeys(("alpha", "beta", "gamma", "omega_a", "omega_b"), 1.0)
    settings = PaperConfig(
        total_kimg=1, batch=1, learning_rate=0.1, width=8, discriminator_channels=(4,), **loss_weights
    )
    mapper = PaperMapper(settings, MapperDimensions(sentence=8, attributes=1, z=8, w=w_dim))
    generator = Generator(GeneratorConfig(version=2, channels=(16, 8), z_dim=8, hidden_dim=8, w_dim=w_dim))
    probe = Probe(torch.randn(w_dim, 1), torch.randn(1), ("Male",))
    return TextToFace(TextEncoder(config), mapper, generator, CPU, probe)


def zero_second_half(path):
    """Damage a file as an interrupted copy does: its size and header stay."""
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
