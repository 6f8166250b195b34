"""Preserving a seed's identity: its residual in W, and the attributes that the text leaves unspecified."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression

from t2f_core.attributes.linear import Probe
from t2f_core.mapper.flow.identity import IdentityPreserver
from tests.support.trainers import make_generator


@pytest.mark.parametrize("seed", range(5))
def test_identity_residual_matches_linear_regression(seed):
    torch.manual_seed(seed)
    generator = make_generator().requires_grad_(False)
    directions = 10 * torch.randn(8, 2)
    # One attribute is another's negation, and one is constant.
    probe = Probe(torch.cat([directions, -directions[:, :1], torch.zeros(8, 1)], dim=1), torch.randn(4), tuple("abcd"))
    w = generator.mapping(torch.randn(20_000, 8))
    residual = IdentityPreserver(generator, probe, ()).compute_identity_residual(w)
    logits = probe(w).double()[:, :2]
    expected = w.numpy() - LinearRegression().fit(logits, w).predict(logits)
    assert np.linalg.norm(residual.numpy() - expected) < 0.06 * np.linalg.norm(expected)
    torch.testing.assert_close(probe(w + residual), probe(w), atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({}, [1, -1]),
        ({"Hat": 1}, [1, -1]),
        ({"Beard": -1}, [1, -1]),
        ({"Unseen": 1}, [1, -1]),
        ({"Male": 0.2}, [1, -1]),
        ({"Male": -1}, [-1, -1]),
        ({"Hat": 1, "Beard": 1}, [0, 0]),
    ],
)
def test_kept_attribute_is_filled_only_if_unspecified(stated, expected):
    """Hat is correlated with Male, and Beard implies it. The probe has no column for the attribute Unseen."""
    probe = Probe(torch.tensor([[1.0, 1, 1], [0, 1, 0]]), torch.tensor([0.0, -1, -1]), ("Male", "Hat", "Beard"))
    mapping = torch.nn.Identity()
    mapping.w_avg = torch.zeros(2)
    names = ("Beard", "Hat", "Unseen", "Male")
    preserver = IdentityPreserver(SimpleNamespace(mapping=mapping, config=SimpleNamespace(z_dim=2)), probe, names)
    scores = torch.tensor([[float(stated.get(name, 0)) for name in names]] * 2)
    filled = preserver.fill_unspecified_attributes(scores, torch.tensor([[0.5, 0], [-2, 0]]), ("Male", "Unseen"))
    assert filled[:, 3].tolist() == expected
    assert filled[:, :3].equal(scores[:, :3])


def test_encoder_without_attributes_gives_empty_scores():
    preserver = IdentityPreserver(
        make_generator().requires_grad_(False), Probe(torch.ones(8, 1), torch.zeros(1), ("Male",)), ()
    )
    assert preserver.fill_unspecified_attributes(torch.zeros(3, 0), torch.ones(3, 8), ("Male",)).shape == (3, 0)
