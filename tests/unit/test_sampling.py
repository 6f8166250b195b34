"""Sampling photos by target share."""

import numpy as np
import pytest
import scipy.optimize
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from t2f_core.training.sampling import MAX_OVERSAMPLING, TargetShareSampler


@pytest.mark.parametrize(
    ("positive_count", "expected"),
    [(10, 0.2), (1, 0.05), (40, 0.4), (0, 0), (100, 0.9)],
    ids=["rare", "oversampled five times at most", "common", "absent", "universal"],
)
def test_an_attribute_is_sampled_at_its_target_share_within_the_cap(positive_count, expected):
    labels = (torch.arange(100) < positive_count).float()[:, None]
    labels[-10:] = torch.nan
    rows = TargetShareSampler(labels, [0.2])(50_000, np.random.default_rng(0))
    assert (labels[rows] == 1).float().mean() == pytest.approx(expected, abs=0.006)
    assert set(rows) == set(range(100))


def test_sampling_is_uniform_without_attributes():
    rows = TargetShareSampler(torch.zeros(4, 0), [])(50_000, np.random.default_rng(0))
    assert np.bincount(rows) / len(rows) == pytest.approx([0.25] * 4, abs=0.006)


def test_overlapping_targets_give_the_maximum_entropy_distribution():
    labels = np.random.default_rng(0).random((60, 3)) < [0.2, 0.25, 0.5]
    targets = [0.45, 0.5, 0.2]
    constraints = [
        scipy.optimize.LinearConstraint(labels.T, lb=targets),
        scipy.optimize.LinearConstraint([1] * 60, 1, 1),
    ]
    bounds = [(1e-9, MAX_OVERSAMPLING / 60)] * 60
    expected = scipy.optimize.minimize(
        lambda p: p @ np.log(p), np.full(60, 1 / 60), method="SLSQP", bounds=bounds, constraints=constraints, tol=1e-12
    ).x
    np.testing.assert_allclose(TargetShareSampler(torch.tensor(labels), targets).probabilities, expected, atol=1e-4)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.lists(st.floats(0, 1), max_size=5), st.integers(0, 1000))
def test_any_targets_give_a_distribution_within_the_oversampling_limit(row_count, targets, seed):
    labels = torch.tensor(np.random.default_rng(seed).random((row_count, len(targets))) < 0.1)
    probabilities = TargetShareSampler(labels, targets).probabilities
    assert probabilities.sum() == pytest.approx(1)
    assert 0 < probabilities.min() <= probabilities.max() <= MAX_OVERSAMPLING / row_count + 1e-12
