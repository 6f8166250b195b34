"""The gate's decisions from noisy scores, on simulated per-photo results."""

import numpy as np
import pytest
import scipy.stats
import torch

from t2f_core.metrics.intervals import compute_paired_interval
from t2f_core.metrics.measurement import Measurement
from t2f_tasks.registry.gate import check_baseline, compare_with_champion
from t2f_tasks.workspace.params import GateParams

GATE = GateParams(max_fid_ratio=1.1, min_text_gain=-0.01)


def build_measurement(hit_rows, baseline_rows=(), shift=1.0, count=24, seed=0):
    """The faces' features are drawn from the photos' distribution with `seed`, and offset by `shift`."""
    real = torch.randn(count, 4, generator=torch.Generator().manual_seed(100))
    features = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed)) + shift
    hits, baseline_hits = (torch.tensor(np.isin(range(count), rows)).double() for rows in (hit_rows, baseline_rows))
    return Measurement("r_precision", hits, baseline_hits, torch.ones(count), features, real)


def test_paired_interval_equals_scipy_with_one_added_win_and_loss():
    first, second = np.random.default_rng(0).integers(2, size=(2, 40))
    expected = scipy.stats.ttest_rel([*first, 1, 0], [*second, 0, 1]).confidence_interval()
    interval = compute_paired_interval(torch.tensor(first), torch.tensor(second), torch.ones(40))
    assert interval == pytest.approx(tuple(expected), abs=1e-9)


def test_the_paired_interval_covers_the_true_gain_with_unequal_trials():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(400):
        trials = rng.integers(0, 7, size=60)
        counts = (rng.binomial(trials, 0.7), rng.binomial(trials, 0.5), trials)
        low, high = compute_paired_interval(*map(torch.tensor, counts))
        covered.append(low < 0.2 < high)
    assert 0.93 < np.mean(covered) < 0.995


@pytest.mark.parametrize("count", [2, 4, 24, 200])
def test_baseline_check_has_a_low_false_positive_rate(count):
    rng = np.random.default_rng(0)
    draws = rng.random((300, 2, count)) < 1 / min(count, 100)
    measurements = (build_measurement(*map(np.flatnonzero, draw), count=count) for draw in draws)
    assert np.mean([check_baseline(measurement, GATE).promoted for measurement in measurements]) < 0.025


def test_baseline_check_requires_a_significant_gain_unless_disabled():
    marginal = build_measurement(range(4), [10])
    assert check_baseline(marginal, GATE).reason.startswith("does not beat its shuffled baseline beyond sampling error")
    assert check_baseline(marginal, GATE.model_copy(update={"min_baseline_gain": None})).promoted
    assert check_baseline(build_measurement(range(12), [20]), GATE).promoted


def test_insignificant_text_loss_does_not_block_a_lower_fid():
    assert compare_with_champion(build_measurement([0, 1]), build_measurement([2, 3, 4, 5], shift=3), GATE).promoted


@pytest.mark.parametrize(
    ("hit_count", "shift", "expected"),
    [
        (140, 1.0, "r_precision 0.700 against 0.500"),
        (100, 0.5, "r_precision 0.500 against 0.500"),
        (102, 0.99, "is no better beyond sampling error"),
        (60, 0.1, "follows the text too little"),
        (190, 2.0, "is less realistic"),
    ],
)
def test_gate_decides_on_significant_differences_only(hit_count, shift, expected):
    champion = build_measurement(range(100), count=200)
    decision = compare_with_champion(
        build_measurement(range(hit_count), shift=shift, count=200, seed=1), champion, GATE
    )
    assert decision.reason.startswith(expected)
    assert decision.promoted == expected.startswith("r_precision")
