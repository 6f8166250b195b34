"""Changed, damaged and incomplete models are rejected; damaged caches and checkpoints are replaced."""

import json
import logging
import os
import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from t2f_core.data.photos import PhotoDataset, encode_png
from t2f_core.errors import InputError
from t2f_core.io import integrity, migrations
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.model import TextToFace
from t2f_core.pretrained import backbone_digest
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.pretrained.loaders import load_backbone
from t2f_core.text.cache import FeatureCache
from t2f_core.training.checkpoints import CheckpointStore
from tests.support import tiny_bert
from tests.support.tiny_bert import CPU, zero_second_half

COMPONENTS = {"text": "text encoder", "mapper": "mapper", "generator": "generator", "probe": "probe"}
PIXELS = np.random.default_rng(0).integers(256, size=(64, 8, 8, 3), dtype=np.uint8)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_middle_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def zero_file(path):
    path.write_bytes(bytes(path.stat().st_size))


def clear_file(path):
    path.write_bytes(b"")


parametrize_damage = pytest.mark.parametrize(
    "damage", [zero_second_half, truncate_file, flip_middle_bit, zero_file, clear_file]
)


@pytest.fixture
def backbone(tmp_path):
    return tiny_bert.save_bert(tmp_path / "bert")


@pytest.fixture
def model_directory(tmp_path, backbone):
    tiny_bert.build_model(backbone, backbone_digest.compute_backbone_digest(str(backbone))).save(tmp_path / "model")
    return tmp_path / "model"


def encode_text(directory, text="戴眼镜的男人"):
    return load_backbone(BackboneConfig(model=str(directory), layers=(-1,)), CPU).encode([text])[0]


def swap_tokens(backbone):
    tiny_bert.save_tokenizer(backbone, [{"男": "女", "女": "男"}.get(token, token) for token in tiny_bert.TOKENS])


def test_the_digest_identifies_the_stored_files(model_directory, backbone):
    model = TextToFace.load(model_directory)
    assert model.digest == tiny_bert.build_model(backbone, model.encoder.config.backbone_revision).digest
    assert model.default_guidance is None
    model.save(model_directory, half=True)
    assert TextToFace.load(model_directory).digest != model.digest


def test_a_changed_vocabulary_is_rejected(model_directory, backbone):
    swap_tokens(backbone)
    with pytest.raises(InputError, match=r"bert: its tokenizer\.json is not the file"):
        TextToFace.load(model_directory).understand("男人")


def test_a_changed_vocabulary_of_a_published_backbone_is_rejected_by_a_weights_only_digest(backbone, monkeypatch):
    full_digest = backbone_digest.compute_backbone_digest(str(backbone))
    monkeypatch.setitem(migrations._PUBLISHED_BACKBONE_DIGESTS, full_digest[:16], full_digest)
    swap_tokens(backbone)
    with pytest.raises(InputError, match=r"its tokenizer\.json is not the file"):
        tiny_bert.build_model(backbone, full_digest[:16]).understand("男人")


def test_a_changed_configuration_is_rejected(model_directory, backbone):
    config = json.loads((backbone / "config.json").read_bytes())
    (backbone / "config.json").write_text(json.dumps(config | {"num_attention_heads": 2}))
    with pytest.raises(InputError, match=r"its config\.json or"):
        TextToFace.load(model_directory).understand("男人")


@pytest.mark.parametrize("change", ["prefix", "remove", "reshape"])
def test_a_backbone_with_unloaded_tensors_is_rejected(backbone, change):
    state = load_file(backbone / "model.safetensors")
    name = "encoder.layer.0.output.dense.weight"
    states = {
        "prefix": {f"text_model.{key}": tensor for key, tensor in state.items()},
        "remove": {key: tensor for key, tensor in state.items() if key != name},
        "reshape": state | {name: torch.ones(2, 2)},
    }
    save_file(states[change], backbone / "model.safetensors")
    with pytest.raises(InputError, match=r"bert: model\.safetensors does not match config\.json.* such as e\w+\."):
        encode_text(backbone)


def test_a_backbone_without_a_vocabulary_is_rejected(backbone):
    for path in backbone.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match=r"bert: .*tokenizer"):
        encode_text(backbone)


def test_a_half_zeroed_backbone_is_rejected(backbone):
    zero_second_half(backbone / "model.safetensors")
    with pytest.raises(InputError, match=r"model\.safetensors: damaged"):
        encode_text(backbone)


def test_a_backbone_in_the_old_container_loads_without_its_unused_pooler(backbone):
    expected = encode_text(backbone)
    state = load_file(backbone / "model.safetensors")
    state = {f"bert.{name}": tensor for name, tensor in state.items() if not name.startswith("pooler.")}
    torch.save(state, backbone / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    (backbone / "model.safetensors").unlink()
    torch.testing.assert_close(encode_text(backbone), expected, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize(("family", "position_count"), [("Siglip", 64), ("Bert", 30), ("Roberta", 33)])
def test_windows_fit_the_position_embeddings(tmp_path, family, position_count):
    import transformers

    sizes = tiny_bert.SIZES | {"vocab_size": len(tiny_bert.TOKENS), "max_position_embeddings": position_count}
    if family == "Siglip":
        sizes = {"text_config": sizes, "vision_config": tiny_bert.SIZES | {"image_size": 16}}
    config = getattr(transformers, f"{family}Config")(**sizes)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    tiny_bert.save_tokenizer(tmp_path)
    loaded = load_backbone(BackboneConfig(model=str(tmp_path), layers=(-1,)), CPU)
    texts = ["男" * length for length in range(20, 100)]
    for text, features in zip(texts, loaded.encode(texts), strict=True):
        assert len(features.tokens) == len(text) + 2 * len(loaded.tokenize_windows(text))


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_non_finite_weight_names_its_file(model_directory, component):
    path = model_directory / f"{component}.safetensors"
    tensors, config = load_weights(path, COMPONENTS[component])
    name = next(iter(tensors))
    save_weights(path, COMPONENTS[component], tensors | {name: tensors[name] * torch.nan}, config)
    with pytest.raises(InputError, match=f"{component}.safetensors: its tensor {name} has non-finite"):
        TextToFace.load(model_directory)


@pytest.mark.parametrize("component", ["text", "mapper", "generator"])
def test_a_missing_tensor_is_named(model_directory, component):
    path = model_directory / f"{component}.safetensors"
    tensors, config = load_weights(path, COMPONENTS[component])
    name, _ = tensors.popitem()
    save_weights(path, COMPONENTS[component], tensors, config)
    with pytest.raises(InputError, match=f"{component}.safetensors: .*{name}"):
        TextToFace.load(model_directory)


@parametrize_damage
def test_a_damaged_model_file_is_named(model_directory, damage):
    for component in COMPONENTS:
        path = model_directory / f"{component}.safetensors"
        content = path.read_bytes()
        damage(path)
        with pytest.raises(InputError, match=f"{component}.safetensors"):
            TextToFace.load(model_directory)
        path.write_bytes(content)


def test_a_file_without_a_checksum_opens_unless_it_is_zero_filled(model_directory):
    path = model_directory / "generator.safetensors"
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["t2f"])
    del header["sha256"]
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(tensors, path, {"t2f": json.dumps(header)})
    torch.testing.assert_close(load_weights(path, "generator")[0], tensors)
    zero_second_half(path)
    with pytest.raises(InputError, match=r"generator\.safetensors: damaged"):
        TextToFace.load(model_directory)


def test_a_missing_probe_or_another_models_generator_is_rejected(model_directory, backbone, tmp_path):
    tiny_bert.build_model(backbone, "", w_dim=4).save(tmp_path / "other")
    (tmp_path / "other/generator.safetensors").replace(model_directory / "generator.safetensors")
    with pytest.raises(InputError, match=r"generator\.safetensors: its w size is 4, and the mapper's is 8"):
        TextToFace.load(model_directory)
    (model_directory / "probe.safetensors").unlink()
    with pytest.raises(InputError, match=r"probe\.safetensors: no such file"):
        TextToFace.load(model_directory)


def test_a_memoized_digest_is_reused_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(integrity, "_MIN_MEMOIZED_BYTES", 0)
    path = tmp_path / "weights"
    path.write_bytes(b"weights")
    os.utime(path, (0, 0))
    first = integrity.compute_sha256(path)
    with monkeypatch.context() as patched:
        patched.delattr(integrity, "compute_file_digest")
        assert integrity.compute_sha256(path) == first
    zero_second_half(path)
    assert integrity.compute_sha256(path) != first


@parametrize_damage
def test_a_damaged_feature_cache_is_rebuilt(tmp_path, damage):
    calls = []
    extractor = FeatureExtractor("flatten", "", lambda images: calls.append(1) or images.flatten(1), CPU, len(PIXELS))
    photos = PhotoDataset(PIXELS, np.arange(len(PIXELS)))
    expected = extractor.extract_cached(photos, tmp_path)
    damage(next(tmp_path.iterdir()))
    for _ in range(2):
        assert torch.equal(extractor.extract_cached(photos, tmp_path), expected)
    assert len(calls) == 2


@pytest.fixture
def photo_table(tmp_path):
    pq.write_table(pa.table({"png": [encode_png(image) for image in PIXELS]}), tmp_path / "photos.parquet")
    return tmp_path / "photos.parquet"


@parametrize_damage
def test_damaged_unpacked_photos_are_rebuilt(tmp_path, photo_table, damage):
    PhotoDataset.open(photo_table, tmp_path / "cache")
    damage(next(tmp_path.glob("cache/*.npy")))
    np.testing.assert_array_equal(PhotoDataset.open(photo_table, tmp_path / "cache")[:], PIXELS)


@parametrize_damage
def test_a_damaged_photo_table_is_named(tmp_path, photo_table, damage):
    damage(photo_table)
    with pytest.raises(InputError, match=r"photos\.parquet: damaged"):
        PhotoDataset.open(photo_table, tmp_path / "cache")


def zero_stored_tokens(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE features SET tokens = zeroblob(length(tokens))")


@pytest.mark.parametrize("damage", [zero_second_half, truncate_file, zero_file, clear_file, zero_stored_tokens])
def test_a_damaged_text_cache_is_rebuilt(tmp_path, backbone, damage):
    def read_features():
        cache = FeatureCache(tmp_path / "cache", BackboneConfig(model=str(backbone), layers=(-1,)), CPU, 1)
        texts = ["男" * length for length in range(1, 60)]
        with closing(cache.db):
            cache.fill(texts)
            features = cache.get_features(texts)
            assert cache.db.execute("PRAGMA auto_vacuum").fetchone() == (1,)
        return features, cache.encoded_count

    expected, _ = read_features()
    damage(next(tmp_path.glob("cache/*.sqlite")))
    features, encoded_count = read_features()
    torch.testing.assert_close(features, expected, rtol=0, atol=0)
    assert encoded_count > 0
    assert read_features()[1] == 0


def test_the_text_cache_is_keyed_by_the_vocabulary(tmp_path, backbone):
    def compute_key():
        cache = FeatureCache(tmp_path / "cache", BackboneConfig(model=str(backbone), layers=(-1,)), CPU, 1)
        cache.db.close()
        return cache.compute_key("男人")

    first = compute_key()
    swap_tokens(backbone)
    assert compute_key() != first


def save_checkpoints(checkpoints, *counts):
    for count in counts:
        checkpoints.save(count, {"weights": torch.full([4096], float(count))})
    return sorted(int(path.stem) for path in checkpoints.directory.iterdir())


@parametrize_damage
def test_a_damaged_checkpoint_is_skipped_and_an_intact_one_is_retained(tmp_path, monkeypatch, caplog, damage):
    monkeypatch.setattr(logging.getLogger("t2f_core"), "propagate", True)  # the command line turns it off
    assert save_checkpoints(CheckpointStore(tmp_path), 1, 2, 3) == [2, 3]
    damage(max(tmp_path.iterdir()))
    checkpoints = CheckpointStore(tmp_path)
    with caplog.at_level(logging.WARNING):
        assert torch.equal(checkpoints.load_latest(10)["weights"], torch.full([4096], 2.0))
    assert "000000000003.pt" in caplog.text
    assert save_checkpoints(checkpoints, 4) == [2, 4]


def test_training_restarts_if_every_checkpoint_is_damaged(tmp_path):
    save_checkpoints(CheckpointStore(tmp_path), 1, 2)
    for path in tmp_path.iterdir():
        truncate_file(path)
    assert CheckpointStore(tmp_path).load_latest(10) is None


def test_a_checkpoint_is_synced_before_its_rename_and_before_an_older_one_is_deleted(tmp_path, monkeypatch):
    checkpoints = CheckpointStore(tmp_path)
    save_checkpoints(checkpoints, 1, 2)
    syncs = []

    def record_sync(descriptor):
        syncs.append((os.fstat(descriptor).st_ino, sorted(int(path.stem) for path in tmp_path.glob("0*.pt"))))

    monkeypatch.setattr(os, "fsync", record_sync)
    save_checkpoints(checkpoints, 3)
    assert syncs == [(max(tmp_path.glob("*.pt")).stat().st_ino, [1, 2]), (tmp_path.stat().st_ino, [1, 2, 3])]
