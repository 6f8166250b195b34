"""The frozen text backbones and the cache of their features."""

import numpy as np
import pytest
import torch
from PIL import Image

from t2f_core.errors import InputError
from t2f_core.pretrained import hub
from t2f_core.pretrained.bert import BertBackbone
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.pretrained.loaders import load_backbone, load_image_encoder
from t2f_core.pretrained.transformers_models import HuggingFaceBackbone
from t2f_core.runtime.device import Runtime
from t2f_core.text.cache import FeatureCache
from tests.support import tiny_clip

CPU = Runtime(torch.device("cpu"), torch.float32)
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TEXTS = ["金色长发的年轻女孩,笑得很开心", "光头", "a man 戴着眼镜"]


def assert_close_in_fp16(actual, expected):
    torch.testing.assert_close(actual.float(), expected.float(), atol=1e-3, rtol=1e-3)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_clip.save_checkpoint(tmp_path_factory.mktemp("clip") / "clip.pt")


@pytest.fixture(scope="module")
def clip(checkpoint):
    return load_backbone(BackboneConfig(model=str(checkpoint), layers=(0, -1)), CPU)


@pytest.fixture(scope="module")
def minilm():
    return load_backbone(BackboneConfig(model=MINILM, layers=(3, -1)), CPU)


@pytest.fixture
def cache_factory(tmp_path, clip):
    caches = []

    def open_cache(max_gb=1.0, **changes):
        caches.append(FeatureCache(tmp_path / "cache", clip.backbone_config.model_copy(update=changes), CPU, max_gb))
        if not changes:
            caches[-1].backbone = clip
        return caches[-1]

    yield open_cache
    for cache in caches:
        cache.db.close()


@pytest.mark.parametrize("name", ["clip", "minilm"])
def test_the_end_of_a_long_text_changes_its_features(request, name):
    backbone = request.getfixturevalue(name)
    prefix = "他站在门口,看着远处的山。" * 16
    assert len(backbone.tokenize_windows(prefix)) > 1
    first, second = backbone.encode([prefix + "他是光头", prefix + "他戴眼镜"])
    assert (first.sentence - second.sentence).abs().max() > 0.005
    assert (first.tokens[-2] - second.tokens[-2]).abs().max() > 0.1


@torch.no_grad()
def test_both_hugging_face_backbones_match_transformers(minilm):
    """The reference is the model run on one text at a time, with the tokens of the publisher's tokenizer file."""
    from tokenizers import Tokenizer

    reference = HuggingFaceBackbone(minilm.backbone_config, CPU)
    assert type(minilm) is BertBackbone
    tokenizer = Tokenizer.from_file(str(hub.resolve_weights_path(MINILM).with_name("tokenizer.json")))
    for backbone in (minilm, reference):
        for text, features in zip(TEXTS, backbone.encode(TEXTS), strict=True):
            output = reference.network(torch.tensor([tokenizer.encode(text).ids]), output_hidden_states=True)
            states = torch.cat([output.hidden_states[3], output.last_hidden_state], dim=2)[0]
            assert_close_in_fp16(features.tokens, states)
            assert_close_in_fp16(features.sentence, output.last_hidden_state[0].mean(dim=0))
    for text in ("", "<s>𠀀 🕶 </s>", "，".join(TEXTS * 30), "</s>" * 200, "𠀀 " * 200):
        assert minilm.tokenize_windows(text) == reference.tokenize_windows(text)
        assert minilm.compute_unknown_fraction(text) == reference.compute_unknown_fraction(text)


@torch.no_grad()
def test_the_chinese_clip_backbone_equals_cn_clip(clip):
    from cn_clip.clip import tokenize

    reference = tiny_clip.build_network().float()
    ids = tokenize(TEXTS)
    states = torch.cat([reference.bert.embeddings(ids), reference.bert(ids, attention_mask=(ids != 0).float())[0]], 2)
    for row, features in enumerate(clip.encode(TEXTS)):
        assert clip.tokenize_windows(TEXTS[row]) == [ids[row][ids[row] != 0].tolist()]
        assert_close_in_fp16(features.tokens, states[row][ids[row] != 0])
        assert_close_in_fp16(features.sentence, reference.encode_text(ids)[row])


@torch.no_grad()
def test_the_chinese_clip_image_tower_equals_cn_clip(checkpoint):
    from cn_clip.clip import image_transform

    pixels = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    images = torch.stack([image_transform(32)(Image.fromarray(image)) for image in pixels])
    expected = tiny_clip.build_network().float().encode_image(images)
    torch.testing.assert_close(load_image_encoder(str(checkpoint), CPU)(pixels), expected, atol=1e-4, rtol=0)


def test_a_layer_index_out_of_range_is_rejected(checkpoint):
    with pytest.raises(InputError, match="only 4 layers"):
        load_backbone(BackboneConfig(model=str(checkpoint), layers=(5,)), CPU)


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_features_are_independent_of_batch_composition(precision):
    backbone = load_backbone(BackboneConfig(model=MINILM, layers=(3, -1)), Runtime.from_options("cpu", precision))
    texts = [TEXTS[0][:length] + str(number) for length in (2, 5, 9, 14) for number in range(5)]
    batched = backbone.encode(texts)
    for expected, actual in zip(batched[::-3], backbone.encode(texts[::-3]), strict=True):
        assert torch.equal(actual.tokens, expected.tokens)
        assert torch.equal(actual.sentence, expected.sentence)


def test_the_cache_encodes_only_new_captions(cache_factory, clip):
    cache_factory().fill(TEXTS[:2])
    cache = cache_factory()
    cache.fill([*TEXTS, TEXTS[2], "光頭"])
    cached_features = cache.get_features(TEXTS)
    assert cache.encoded_count == 1
    for cached, fresh in zip(cached_features, clip.encode(TEXTS), strict=True):
        assert_close_in_fp16(cached.tokens, fresh.tokens)
        assert_close_in_fp16(cached.sentence, fresh.sentence)


def test_the_cache_is_keyed_by_the_weights_and_layers_and_not_by_the_path(cache_factory, checkpoint, tmp_path):
    def count_encoded(**changes):
        cache = cache_factory(**changes)
        cache.fill(TEXTS)
        return cache.encoded_count

    copy = tmp_path / "copy.pt"
    copy.write_bytes(checkpoint.read_bytes())
    assert [count_encoded(), count_encoded(model=str(copy)), count_encoded(layers=(1,))] == [3, 0, 3]
    state = torch.load(copy)
    state["state_dict"]["module.text_projection"] *= 2
    torch.save(state, copy)
    assert count_encoded(model=str(copy)) == 3


def test_full_cache_stops_growing_and_still_returns_features(cache_factory, clip, tmp_path):
    cache = cache_factory(max_gb=100e-6)
    texts = [f"{TEXTS[0]}{number}" for number in range(40)]
    cached_features = [cache.get_features([text])[0] for text in texts]
    # The write that reaches the cap is the last, and the file grows by pages of 16 kB.
    assert 100_000 <= next((tmp_path / "cache").glob("*.sqlite")).stat().st_size < 100_000 + 2 * 16_384
    assert_close_in_fp16(cached_features[-1].tokens, clip.encode(texts[-1:])[0].tokens)

    cache.fill(TEXTS)  # evicts the other entries
    reopened = cache_factory()
    reopened.get_features(TEXTS)
    assert reopened.encoded_count == 0


def test_non_finite_features_are_never_cached(cache_factory, clip, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(clip, "projection", clip.projection * 1e9)  # finite in fp32, but not in fp16
        with pytest.raises(FloatingPointError, match="non-finite"):
            cache_factory().fill(TEXTS)
    cache = cache_factory()
    assert all(features.sentence.isfinite().all() for features in cache.get_features(TEXTS))
    assert cache.encoded_count == len(TEXTS)
