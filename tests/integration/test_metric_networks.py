"""The Inception and FaceNet feature extractors, on full-size networks."""

import math

import numpy as np
import pytest
import torch
from PIL import Image
from pytorch_fid import inception
from safetensors.torch import load_file
from torch import nn

from t2f_core.metrics.scores import (
    compute_face_similarity,
)
from t2f_core.pretrained import hub
from t2f_core.pretrained.facenet import load_facenet
from t2f_core.pretrained.inception import IMAGENET_WEIGHTS, load_inception
from t2f_core.pretrained.mtcnn import FaceDetector
from t2f_core.runtime.device import Runtime

CPU = Runtime(torch.device("cpu"), torch.float32)


@pytest.fixture(autouse=True)
def torch_seed():
    torch.manual_seed(0)


@torch.no_grad()
def assert_same_features(extractor, reference):
    pixels = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8)
    pixels[1] //= 3
    expected = reference.eval()(torch.tensor(pixels).permute(0, 3, 1, 2) / 255)[0].flatten(1)
    tolerance = 1e-4 * expected.max().item()
    assert (expected[0] - expected[1]).abs().max() > 100 * tolerance
    torch.testing.assert_close(extractor(pixels), expected, atol=tolerance, rtol=0)


def test_inception_with_imagenet_weights_equals_pytorch_fid(monkeypatch):
    extractor = load_inception(IMAGENET_WEIGHTS, CPU)
    with torch.device("meta"):
        source = inception._inception_v3(weights=None, aux_logits=False)
    source.load_state_dict(load_file(hub.resolve_weights_path(IMAGENET_WEIGHTS)), assign=True)
    monkeypatch.setattr(inception, "_inception_v3", lambda **options: source)
    assert extractor.name == "inception_in1k"
    assert_same_features(extractor, inception.InceptionV3(use_fid_inception=False))


def test_inception_in_the_fid_layout_equals_pytorch_fid(tmp_path, monkeypatch):
    source = inception._inception_v3(weights=None, num_classes=1008, aux_logits=False).requires_grad_(False)
    for module in source.modules():
        if isinstance(module, nn.Conv2d):
            module.weight *= math.sqrt(6)  # He initialisation, so that the last layer still depends on the input
        elif isinstance(module, nn.BatchNorm2d):
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                tensor += 0.05 * torch.randn_like(tensor)
    state = {name: tensor for name, tensor in source.state_dict().items() if "num_batches_tracked" not in name}
    torch.save(state, tmp_path / "pt_inception.pth")
    extractor = load_inception(str(tmp_path / "pt_inception.pth"), CPU)
    monkeypatch.setattr(inception, "load_state_dict_from_url", lambda *address, **options: state)
    assert extractor.name == "inception_fid"
    assert_same_features(extractor, inception.InceptionV3())


def test_face_similarity_skips_images_without_a_face(shared):
    paths = [shared / "data/celeba/img_align_celeba" / f"00000{number}.jpg" for number in (1, 2, 5)]
    faces = np.stack([np.asarray(Image.open(path).crop((19, 44, 159, 184)).resize((64, 64))) for path in paths])
    facenet = load_facenet(str(shared / "checkpoints/facenet-casia.safetensors"), FaceDetector(CPU.device), CPU)
    blank = np.full_like(faces[:1], 128)
    clean = facenet(faces)
    mixed = facenet(np.concatenate([faces[:1], blank, faces[1:]]))
    assert mixed.norm(dim=1).tolist() == pytest.approx([1, 0, 1, 1], abs=1e-5)
    expected = compute_face_similarity(clean, clean[[1, 2, 0]])
    assert expected["fss"] < 0.5
    assert compute_face_similarity(mixed, clean[[1, 0, 2, 0]]) == pytest.approx(expected, abs=1e-4)
    assert not facenet(blank).any()
