"""The flow mapper's trainer and sampler, on low-dimensional distributions."""

from types import SimpleNamespace

import pytest
import torch

from t2f_core.mapper.base import MapperDimensions
from t2f_core.mapper.flow.config import FlowConfig
from t2f_core.mapper.flow.network import FlowMapper
from t2f_core.mapper.flow.sampler import FlowSampler
from t2f_core.mapper.flow.trainer import FlowTrainer
from t2f_core.pairing.pairs import LatentEdits, LatentPairs
from t2f_core.runtime.device import Runtime
from t2f_core.training.loop import run_training_loop

CPU = Runtime(torch.device("cpu"), torch.float32)
SENTENCES = torch.tensor([[1.0], [-1]])
TWO_CAPTIONS = {"caption_rows": torch.arange(2), "matches": torch.arange(400).view(2, 200)}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def make_config(**changes):
    sizes = {"total_kimg": 40, "batch": 256, "learning_rate": 0.02, "width": 32, "blocks": 2, "steps": 4}
    return FlowConfig(**sizes | {"condition_dropout": 0.15, "sentence_dropout": 0, "guidance": 1} | changes)


def train_mapper(mapper, sentences, scores, pairs):
    run_training_loop(FlowTrainer(mapper, sentences, scores, pairs, CPU), mapper.config, 0, name="", log_every=10**6)
    mapper.requires_grad_(False)


def test_flow_trained_on_edits_applies_them_to_source_latent():
    mapper = FlowMapper(make_config(), MapperDimensions(sentence=1, attributes=0, z=3, w=2, from_face=True))
    generator = SimpleNamespace(mapping=lambda z: 5 + z[:, :2])
    sources = generator.mapping(torch.randn(400, 3))
    edits = torch.tensor([[2.0, 0], [0, -1]])
    pairs = LatentEdits(**TWO_CAPTIONS, latents=sources + edits.repeat_interleave(200, dim=0), source_latents=sources)
    train_mapper(mapper, SENTENCES, SENTENCES[:, :0], pairs)
    z = torch.randn(100, mapper.noise_dim)
    for caption, guidance, expected in ((0, None, edits[0]), (1, None, edits[1]), (0, 0, 0)):
        w = FlowSampler(mapper, generator).sample_latents(SENTENCES[[caption] * 100], z[:, :0], z, guidance)
        assert (w - generator.mapping(z) - expected).abs().mean() < 0.05


@pytest.mark.parametrize(("cap", "expected"), [(None, [0.3, 6]), (0.5, [0.3, 3])])
def test_guidance_cap_limits_only_large_deltas(cap, expected):
    config = make_config(steps=2, guidance=3, guidance_cap=cap)
    mapper = FlowMapper(config, MapperDimensions(sentence=1, attributes=0, z=4, w=4))
    mapper.forward = lambda x, time, condition, points: condition.expand_as(x)
    deltas = torch.tensor([[0.1], [2]])
    w = FlowSampler(mapper, None).sample_latents(deltas, deltas[:, :0], torch.zeros(2, 4), None)
    assert w[:, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("attribute_count", [0, 1], ids=["sentence vector", "attribute scores"])
def test_flow_learns_conditional_mode_and_keeps_unconditioned_modes(attribute_count):
    # The caption determines the first coordinate, 10 +- 2, and is independent of the second, +- 3.
    modes = torch.tensor([[12.0, 3], [12, -3], [8, 3], [8, -3]])
    pairs = LatentPairs(**TWO_CAPTIONS, latents=modes.repeat_interleave(100, dim=0) + 0.2 * torch.randn(400, 2))
    scores = SENTENCES[:, :attribute_count]
    dimensions = MapperDimensions(sentence=1, attributes=attribute_count, z=2, w=2)
    mapper = FlowMapper(make_config(sentence_dropout=1, steps=8), dimensions)
    train_mapper(mapper, SENTENCES, scores, pairs)

    def sample_latents(caption, guidance=None):
        rows = [caption] * 500
        return FlowSampler(mapper, None).sample_latents(SENTENCES[rows], scores[rows], torch.randn(500, 2), guidance)

    for caption, centre in enumerate([12, 8]):
        w = sample_latents(caption)
        assert ((w[:, 0] - centre).abs() < 1).float().mean() > 0.95
        mode_fractions = [((w[:, 1] - y).abs() < 1.5).float().mean().item() for y in (3, -3)]
        assert mode_fractions == pytest.approx([0.5, 0.5], abs=0.15)
    assert (sample_latents(0, guidance=0)[:, 0] > 10).float().mean().item() == pytest.approx(0.5, abs=0.15)


def test_key_points_are_an_optional_condition():
    config = make_config(total_kimg=60, blocks=1, guidance=2)
    latents = torch.randn(500, 4)
    points = (0.5 + 0.02 * latents[:, :2]).masked_fill(torch.arange(500)[:, None] >= 400, torch.nan)
    original = FlowMapper(config, MapperDimensions(sentence=2, attributes=0, z=4, w=4))
    mapper = original.copy_with_key_points(points[:400], config)
    sentences = torch.ones(100, 2)
    noise = torch.randn(100, 4)

    def sample_latents(mapper, points=None):
        return FlowSampler(mapper, None).sample_latents(sentences, sentences[:, :0], noise, None, points)

    assert torch.equal(sample_latents(mapper, points[:100]), sample_latents(original))
    matches = torch.arange(500).view(100, 5)
    pairs = LatentPairs(caption_rows=torch.arange(100), latents=latents, matches=matches, key_points=points)
    train_mapper(mapper, sentences, sentences[:, :0], pairs)
    conditioned = sample_latents(mapper, points[:100])
    errors = [(conditioned - targets)[:, :2].abs().mean() for targets in (latents[:100], latents[100:200])]
    assert errors[0] < errors[1] / 2
    assert conditioned[:, 2:].std() > 0.7
    assert sample_latents(mapper).std(dim=0).min() > 0.7
    torch.testing.assert_close(sample_latents(mapper), sample_latents(mapper, torch.full((100, 2), torch.nan)))
