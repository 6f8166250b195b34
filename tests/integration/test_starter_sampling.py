"""The starter's samples: adherence to the text, and what a seed preserves across texts."""

import shutil

import numpy as np
import pytest
import torch

from t2f_core.attributes.linear import Probe
from t2f_core.errors import InputError
from t2f_core.locations import STARTER_DIRECTORY
from t2f_core.mapper.config import MAX_GUIDANCE
from t2f_core.mapper.flow.sampler import FlowSampler
from t2f_core.model import TextToFace
from t2f_core.pixels import resize_image
from t2f_core.pretrained.transformers_models import load_dino
from t2f_core.runtime.device import Runtime

CPU = Runtime.from_options("cpu", "fp32")
FACE_COUNT = 32


def load_starter(**sampling_changes):
    model = TextToFace.load(runtime=CPU)
    model.mapper.config = model.mapper.config.model_copy(update=sampling_changes)
    return model


def sample_latents(model, guidance=None):
    torch.manual_seed(0)
    sentences = torch.randn(1, model.encoder.sentence_dim).expand(64, -1)
    scores = model.encoder.compute_attribute_scores(sentences)
    return model.sampler.sample_latents(sentences, scores, torch.randn(64, model.mapper.noise_dim), guidance)


@pytest.fixture(scope="module")
def attribute_classifier():
    """A function from a text and an attribute to the prediction for each face, by the evaluation's DINOv2 probe."""
    model = load_starter()
    judge = Probe.load(STARTER_DIRECTORY / "judge.safetensors")
    dino = load_dino("facebook/dinov2-small", CPU)

    def classify_faces(text, attribute):
        faces = model.draw(model.interpret(text).sentence.expand(FACE_COUNT, -1), range(FACE_COUNT))
        logits = judge(dino(np.stack([resize_image(face, 64) for face in faces])))
        return logits[:, judge.attributes.index(attribute)] > 0

    return classify_faces


@pytest.mark.parametrize(
    ("text", "attribute", "expected"),
    [
        ("一个小伙", "Male", True),
        ("一位女士", "Male", False),
        ("她在开心地笑", "Smiling", True),
        ("金发", "Blond_Hair", True),
        ("秃顶的人", "Bald", True),
    ],
)
def test_faces_have_the_described_attribute(attribute_classifier, text, attribute, expected):
    assert (attribute_classifier(text, attribute) == expected).float().mean() > 0.8


def test_editing_the_text_preserves_the_sex(attribute_classifier):
    original = attribute_classifier("一位黑发的同学", "Male")
    assert 0.25 <= original.float().mean() <= 0.75
    for edited_text in ("一位金发的同学", "一位黑发的同学，戴着帽子"):
        assert (attribute_classifier(edited_text, "Male") == original).float().mean() > 0.75


def test_spread_increases_variance_and_preserves_attribute_logits():
    model = load_starter(spread=0.3)
    with_spread = sample_latents(model)
    without_spread = sample_latents(load_starter(spread=0))
    assert with_spread.var(dim=0).sum() > 1.2 * without_spread.var(dim=0).sum()
    torch.testing.assert_close(model.probe(with_spread), model.probe(without_spread), atol=0.1, rtol=0)


def test_model_without_probe_ignores_spread_and_kept_attributes():
    model = load_starter()
    model.probe = None
    assert sample_latents(model).equal(sample_latents(load_starter(spread=0, kept_attributes=())))


@pytest.mark.parametrize("has_probe", [True, False])
def test_saving_over_another_model_replaces_its_probe(tmp_path, has_probe):
    directory = shutil.copytree(STARTER_DIRECTORY, tmp_path / "model")
    model = load_starter()
    model.probe = Probe(model.probe.weight[:, :3], model.probe.bias[:3], tuple("abc")) if has_probe else None
    model.save(directory)
    assert sample_latents(TextToFace.load(directory, CPU)).equal(sample_latents(model))


def test_latents_stay_bounded_at_maximum_guidance():
    model = load_starter()
    torch.manual_seed(0)
    sentences = torch.randn(64, model.encoder.sentence_dim)
    scores = model.encoder.compute_attribute_scores(sentences)
    noise = torch.randn(64, model.mapper.noise_dim)
    w = FlowSampler(model.mapper, model.generator).sample_latents(sentences, scores, noise, MAX_GUIDANCE)
    assert model.mapper.standardise(w).abs().max() < 10


def test_model_without_key_point_embedding_rejects_points():
    model = load_starter()
    with pytest.raises(InputError, match="has not learnt key points"):
        model.draw(torch.zeros(1, model.encoder.sentence_dim), [0], points=torch.zeros(1, 10))
