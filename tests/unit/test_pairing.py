"""Pairing captions with latents: the optimiser, the surrogate, matching by features, and the stored pairs."""

import numpy as np
import pytest
import scipy.optimize
import torch

from t2f_core.attributes.linear import Probe
from t2f_core.errors import InputError
from t2f_core.pairing.attribute_surrogate import fit_attribute_surrogate
from t2f_core.pairing.by_features import match_latents
from t2f_core.pairing.config import PairingConfig
from t2f_core.pairing.latent_optimizer import LatentOptimizer
from t2f_core.pairing.pairs import LatentEdits, LatentPairs, load_latent_pairs, save_latent_pairs
from t2f_core.runtime.device import Runtime

CPU = Runtime(torch.device("cpu"), torch.float32)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def make_config(**changes):
    return PairingConfig(**{"samples": 16, "per_caption": 20, "label_weight": 3, "photo_weight": 12} | changes)


def compute_logits(w):
    """Male, Hat (correlated with Male), Beard (implies Male) and realism. The last coordinate affects none."""
    male = 6 * w[:, 0]
    return torch.stack([male, 4 * w[:, 1] + 3 * w[:, 0] - 6, male.minimum(6 * w[:, 2]) - 3, w[:, 3] + 2], dim=1)


def make_optimizer(**changes):
    latents = torch.randn(4000, 5)
    logits = compute_logits(latents)
    config = make_config(margin=2, free_attributes=("Male",), **changes)
    return LatentOptimizer(latents, logits, logits, ("Male", "Hat", "Beard", "looks real"), config, CPU)


def edit_random_latents(targets, **changes):
    sources = torch.randn(500, 5)
    return sources, make_optimizer(**changes)(compute_logits, torch.tensor([targets] * 500), sources)


@pytest.mark.parametrize("targets", [[1, 0, 0, 0], [-1, 1, 0, 0], [0, -1, 1, 0]])
def test_edit_reaches_targets_and_preserves_other_coordinates(targets):
    sources, edited = edit_random_latents(targets)
    for column, expected in enumerate(targets):
        assert not expected or (compute_logits(edited)[:, column].sign() == expected).all()
    assert (edited - sources)[:, 3:].abs().max() < 0.25


def test_optimizer_matches_scipy_minimum():
    optimizer = make_optimizer()
    axes = optimizer.axes.numpy()
    sources = torch.tensor([[-1.0, 0, 0, 0, 0], [0.5, 1, 1, 1, 1], [2, 0, 0, 0, 0]])

    def compute_loss(edit, source):
        male = 6 * (source + edit @ axes)[0]
        return edit @ edit / 2 + 3 * np.logaddexp(0, 2 * (optimizer.target_logits[0].item() - male)) / 2

    expected = [w + scipy.optimize.minimize(compute_loss, np.zeros(5), (w,)).x @ axes for w in sources.numpy()]
    actual = optimizer(compute_logits, torch.tensor([[1, 0, 0, 0]] * 3), sources)
    np.testing.assert_allclose(actual, expected, atol=0.05)


def test_optimizer_reaches_rare_attribute_with_saturated_logit():
    def compute_saturated_logits(w):
        return torch.stack([10 * (6 * (w[:, 0] - 1.5)).sigmoid() - 5, w[:, 1]], dim=1)

    latents = torch.randn(4000, 3)
    logits = compute_saturated_logits(latents)
    sources = torch.randn(500, 3)
    optimizer = LatentOptimizer(latents, logits, logits, ("Glasses", "looks real"), make_config(margin=2), CPU)
    edited = optimizer(compute_saturated_logits, torch.tensor([[1, 0]] * 500), sources)
    assert (compute_saturated_logits(edited)[:, 0] > 0).float().mean() > 0.95
    assert (edited - sources)[:, 1:].abs().max() < 0.1


def test_free_attribute_is_preserved_unless_implied():
    def measure_flip_rate(targets, free_weight):
        sources, edited = edit_random_latents(targets, free_weight=free_weight)
        return (edited[sources[:, 0] < 0, 0] > 0).float().mean().item()

    assert measure_flip_rate([0, 1, 0, 0], 0) > 0.7
    assert measure_flip_rate([0, 1, 0, 0], 0.6) < 0.15
    assert measure_flip_rate([0, 0, 1, 0], 0.6) == 1


def test_photo_targets_reproduce_photo_attributes():
    optimizer = make_optimizer(free_weight=0.6)
    expected = compute_logits(torch.randn(500, 5))[:, :3]
    targets = torch.cat([optimizer.compute_photo_targets(expected), torch.zeros(500, 1)], dim=1)
    actual = compute_logits(optimizer(compute_logits, targets, torch.randn(500, 5)))[:, :3]
    assert (actual.sign() == expected.sign())[expected.abs() > 1].float().mean() > 0.97


def test_truncation_moves_latents_towards_mean():
    sources, edited = edit_random_latents([0, 0, 0, 0], truncation=0.25)
    torch.testing.assert_close(edited, 0.75 * sources, atol=0.02, rtol=0)


def test_attribute_surrogate_learns_nonlinear_boundary():
    latents = 5 + torch.randn(2, 2000, 4)
    logits = 6 - 6 * (latents[..., :1] - 5).abs()
    surrogate = fit_attribute_surrogate(latents[0], logits[0])
    assert (surrogate(latents[1]).sign() == logits[1].sign()).float().mean() > 0.9


def test_match_probability_is_softmax_of_negative_squared_distance():
    samples = torch.tensor([[0.0], [1], [-1]])
    config = make_config(per_caption=1, photo_weight_without_labels=2)
    matches = match_latents(torch.zeros(5000, dtype=torch.long), torch.tensor([[0.5]]), samples, config)
    expected = torch.tensor([-0.25, -0.25, -2.25]).softmax(dim=0)
    assert (matches.flatten().bincount() / 5000).tolist() == pytest.approx(expected.tolist(), abs=0.02)


def test_matches_come_from_cluster_of_photo():
    photos = torch.tensor([[1.0, 5], [-1, 5]])
    samples = photos.repeat_interleave(50, dim=0) + 0.05 * torch.randn(100, 2)
    matches = match_latents(torch.tensor([1, 0]), photos, samples, make_config())
    assert (matches // 50).tolist() == [[1] * 20, [0] * 20]


@pytest.fixture
def tensors():
    return {"caption_rows": torch.tensor([3, 1]), "latents": torch.randn(4, 2), "matches": torch.arange(4).view(2, 2)}


def test_stored_pairs_ignore_unrelated_probe_file(tmp_path, tensors):
    Probe(torch.ones(2, 1), torch.zeros(1), ("Male",)).save(tmp_path / "probe.safetensors")
    save_latent_pairs(LatentPairs(**tensors), tmp_path / "pairs.safetensors")
    loaded = load_latent_pairs(tmp_path / "pairs.safetensors")
    assert (type(loaded), loaded.probe) == (LatentPairs, None)
    torch.testing.assert_close({name: getattr(loaded, name) for name in tensors}, tensors)


def test_stored_edits_include_sources_and_require_probe(tmp_path, tensors):
    path = tmp_path / "pairs.safetensors"
    tensors["source_latents"] = torch.randn(4, 2)
    save_latent_pairs(LatentEdits(**tensors, probe=Probe(torch.ones(2, 1), torch.zeros(1), ("Male",))), path)
    loaded = load_latent_pairs(path)
    assert (type(loaded), loaded.probe.attributes) == (LatentEdits, ("Male",))
    torch.testing.assert_close({name: getattr(loaded, name) for name in tensors}, tensors)
    (tmp_path / "probe.safetensors").unlink()
    with pytest.raises(InputError, match=r"probe\.safetensors"):
        load_latent_pairs(path)
