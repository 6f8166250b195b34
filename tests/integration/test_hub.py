"""Downloading and verifying models, with a mock of the hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

from t2f_core.errors import InputError
from t2f_core.io.migrations import upgrade_backbone_digest
from t2f_core.model import TextToFace
from t2f_core.pretrained import downloads, hub
from t2f_core.pretrained.backbone_digest import compute_backbone_digest
from t2f_core.pretrained.timm_models import load_timm
from tests.support import tiny_bert
from tests.support.paths import ROOT

COMMIT = "c0" * 20
MODEL = "some/model"
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FILES = {"config.json": b"{}", "tokenizer.json": b"[]", "model.safetensors": b"weights", "model.onnx": b"unused"}


def compute_etag(name, content):
    """Return the hub's ETag: the SHA-256 of a large file, and the git blob id of a small one."""
    if name.startswith("model."):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class HubHandler(BaseHTTPRequestHandler):
    """It closes each connection, so that every request must open its own."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        path = self.path.partition("?")[0]
        name = path.rpartition("/")[2]
        files = self.server.files
        self.server.requests.append(path)
        listing = [{"type": "file", "path": key, "size": len(data), "oid": COMMIT} for key, data in files.items()]
        body = files.get(name) or json.dumps(listing if "/tree/" in path else {"id": MODEL, "sha": COMMIT}).encode()
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", compute_etag(name, body))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files = dict(FILES)
        server.requests = []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 60)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def serve_directory(server, directory):
    server.files = {path.name: path.read_bytes() for path in directory.iterdir()}


def convert_to_xet_layout(weights):
    """Move the blob to the shared store, with the function that huggingface_hub calls after a Xet download."""
    from hf_xet import hash_files

    xet_hash = hash_files([str(weights)])[0].hash
    options = {"cache_dir": Path(constants.HF_HUB_CACHE).resolve(), "expected_size": weights.stat().st_size}
    assert publish_blob_to_shared_store(blob_path=str(weights.resolve()), xet_hash=xet_hash, **options)
    assert weights.resolve().parts[-3:] == ("blobs", xet_hash[:2], xet_hash)
    return xet_hash


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_model_is_downloaded_once_with_a_very_large_timeout(server, monkeypatch, setting):
    monkeypatch.setattr(constants, setting, 10**9)
    weights = hub.resolve_weights_path(MODEL)
    assert getattr(constants, setting) <= 24 * 3600
    assert weights.name == "model.safetensors"
    downloaded = {file.name: file.read_bytes() for file in weights.parent.iterdir()}
    assert downloaded == {name: data for name, data in FILES.items() if name != "model.onnx"}
    server.requests.clear()
    assert hub.resolve_weights_path(MODEL) == weights
    assert not server.requests


def test_a_pinned_model_is_requested_by_its_commit(server, monkeypatch):
    monkeypatch.setitem(downloads.PINS, MODEL, downloads.Pin(COMMIT, ("model.safetensors", "config.json")))
    assert hub.resolve_weights_path(MODEL).parent.name == COMMIT
    assert server.requests and all(COMMIT in path for path in server.requests)


@pytest.mark.parametrize("pinned", [False, True])
def test_files_that_timm_did_not_download_are_fetched(server, monkeypatch, pinned):
    import timm
    from safetensors.torch import save

    state = timm.create_model("test_resnet").state_dict()
    server.files = {"model.safetensors": save(state), "config.json": b'{"architecture": "test_resnet"}'}
    if pinned:
        monkeypatch.setitem(downloads.PINS, MODEL, downloads.Pin(COMMIT, tuple(server.files)))
    hf_hub_download(MODEL, "model.safetensors", etag_timeout=60)
    network, _ = load_timm(MODEL)
    assert torch.equal(network.conv1[0].weight, state["conv1.0.weight"])


def test_a_cache_without_a_listing_works_offline(server, monkeypatch):
    weights = hf_hub_download(MODEL, "model.safetensors", etag_timeout=60)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert hub.resolve_weights_path(MODEL) == Path(weights)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_damaged_file_is_downloaded_again_or_named_in_the_error(server, monkeypatch, name):
    path = hub.resolve_weights_path(MODEL).with_name(name)
    tiny_bert.zero_second_half(path)
    with pytest.raises(InputError, match=f"{name}: does not match its checksum"):
        hub.resolve_weights_path(str(path.parent))
    with monkeypatch.context() as offline, pytest.raises(InputError, match=f"{name}: does not match its checksum"):
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        hub.resolve_weights_path(MODEL)
    hub.resolve_weights_path(MODEL)
    assert path.read_bytes() == FILES[name]


def test_generate_gives_the_same_faces_in_either_cache_layout(server, tmp_path):
    serve_directory(server, tiny_bert.save_bert(tmp_path / "bert"))
    tiny_bert.build_model(MODEL, compute_backbone_digest(MODEL)).save(tmp_path / "model")
    expected = TextToFace.load(tmp_path / "model").generate("男人")[0]
    weights = hub.resolve_weights_path(MODEL)
    convert_to_xet_layout(weights)
    server.requests.clear()
    np.testing.assert_array_equal(TextToFace.load(tmp_path / "model").generate("男人")[0], expected)
    assert hub.compute_revision(weights) == hashlib.sha256(server.files["model.safetensors"]).hexdigest()[:16]
    assert not server.requests


def test_a_digest_of_release_0_6_is_accepted_in_any_layout_and_only_for_its_weights(server, tmp_path):
    serve_directory(server, tiny_bert.save_bert(tmp_path / "bert"))
    tiny_bert.save_bert(tmp_path / "other", seed=1)
    weights = hub.resolve_weights_path(MODEL)
    for recorded in (hub.compute_revision(weights), convert_to_xet_layout(weights)[:16]):
        for backbone in (MODEL, tmp_path / "bert"):
            assert tiny_bert.build_model(backbone, recorded).generate("男人")
        with pytest.raises(InputError, match=r"other: its model\.safetensors is not the file"):
            tiny_bert.build_model(tmp_path / "other", recorded).generate("男人")


def test_the_demo_models_are_pinned_and_found_offline_in_the_xet_layout(tmp_path, monkeypatch):
    models = yaml.safe_load((ROOT / "params.yaml").read_bytes())["models"]
    names = {name["model"] if isinstance(name, dict) else name for name in models.values() if name}
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert MINILM in names
    for name in names:
        pin = downloads.PINS[name]
        repository = tmp_path / f"models--{name.replace('/', '--')}"
        snapshot = repository / "snapshots" / pin.commit
        snapshot.mkdir(parents=True)
        (repository / "blobs").mkdir()
        for file_name in pin.files:
            etag = compute_etag(file_name, f"{name} {file_name}".encode())
            (repository / "blobs" / etag).write_text(f"{name} {file_name}")
            (snapshot / file_name).symlink_to(f"../../blobs/{etag}")
        expected = (snapshot / "model.safetensors").resolve().name[:16]
        convert_to_xet_layout(snapshot / "model.safetensors")
        assert hub.compute_revision(hub.resolve_weights_path(name)) == expected


def test_the_starter_backbone_has_its_published_digest():
    weights = hub.resolve_weights_path(MINILM)
    assert upgrade_backbone_digest(hub.compute_revision(weights), weights) == compute_backbone_digest(MINILM)


@pytest.mark.parametrize("is_zip", [False, True])
def test_weights_load_from_either_pytorch_container(tmp_path, is_zip):
    source = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    content = {"state_dict": torch.nn.ModuleDict({"module": source}).state_dict(), "epoch": 1}
    torch.save(content, tmp_path / "weights.pth", _use_new_zipfile_serialization=is_zip)
    torch.testing.assert_close(hub.read_state_dict(tmp_path / "weights.pth"), dict(source.state_dict()), rtol=0, atol=0)


def test_weights_with_a_disallowed_global_are_rejected(tmp_path):
    torch.save(torch.nn.Linear(3, 2), tmp_path / "module.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"module\.pth: .*Linear', which is not allowed and was not run$"):
        hub.read_state_dict(tmp_path / "module.pth")
