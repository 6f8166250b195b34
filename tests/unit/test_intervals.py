"""Confidence intervals, and precision and recall."""

import numpy as np
import pytest
import scipy.stats
import torch
from sklearn.neighbors import NearestNeighbors

from t2f_core.metrics.fid import compute_frechet_distance
from t2f_core.metrics.intervals import compute_jackknife_interval, compute_mean_interval, compute_proportion_interval
from t2f_core.metrics.neighbours import compute_nearest_cosines, is_in_manifold


@pytest.fixture(autouse=True)
def torch_seed():
    torch.manual_seed(0)


def test_share_interval_equals_wilson_interval():
    assert compute_proportion_interval(torch.arange(10) < 8) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert compute_proportion_interval(torch.zeros(0)) is None


def test_jackknife_interval_of_a_mean_equals_t_interval():
    values = torch.randn(10, dtype=torch.float64)
    expected = tuple(scipy.stats.ttest_1samp(values.numpy(), 0).confidence_interval())
    assert compute_mean_interval(values) == pytest.approx(expected)
    assert compute_jackknife_interval(torch.mean, values.mean().item(), values) == pytest.approx(expected)


def test_frechet_interval_covers_the_mean_of_reruns():
    pairs = [(torch.randn(100, 6), 0.5 + torch.randn(100, 6)) for _ in range(100)]
    values = [compute_frechet_distance(*pair) for pair in pairs]
    intervals = [
        compute_jackknife_interval(compute_frechet_distance, v, *pair) for v, pair in zip(values, pairs, strict=True)
    ]
    assert 0.88 <= np.mean([low < np.mean(values) < high for low, high in intervals]) < 1


def test_manifold_membership_and_nearest_cosines_equal_scikit_learn():
    support = torch.randn(1500, 8).double()
    queries = 1.3 * torch.randn(1100, 8).double()
    radii = NearestNeighbors(n_neighbors=3).fit(support.numpy()).kneighbors()[0][:, -1]
    expected = (scipy.spatial.distance.cdist(queries.numpy(), support.numpy()) <= radii).any(axis=1)
    assert 0.2 < expected.mean() < 0.9
    np.testing.assert_array_equal(is_in_manifold(queries, support), expected)
    distances = NearestNeighbors(n_neighbors=1, metric="cosine").fit(support.numpy()).kneighbors(queries.numpy())[0]
    np.testing.assert_allclose(compute_nearest_cosines(queries, support), 1 - distances[:, 0])
