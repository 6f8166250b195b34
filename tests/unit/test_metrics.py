"""The metrics, against pytorch-fid, scikit-learn and hand arithmetic."""

import json
import math

import numpy as np
import pytest
import torch
from mlflow.utils.validation import _validate_metric_name
from sklearn.linear_model import LogisticRegression

from benchmarks.stock_fid import fid_score
from t2f_core.attributes.linear import L2_PENALTY, Probe, fit_canonical_projections
from t2f_core.errors import InputError
from t2f_core.metrics.fid import compute_frechet_distance
from t2f_core.metrics.free_form import read_prompts
from t2f_core.metrics.realism import build_realism_rows, generate_and_score
from t2f_core.metrics.scores import (
    compute_adherence,
    compute_face_similarity,
    compute_r_precision,
    compute_variety,
    count_distractors,
)


@pytest.fixture(autouse=True)
def torch_seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("count_a", "count_b", "tolerance"),
    # With fewer samples than features, pytorch-fid takes the root of a singular matrix, and loses digits.
    [(200, 150, 1e-8), (9000, 40, 1e-8), (10, 200, 1e-5), (12, 7, 1e-5)],
)
@pytest.mark.filterwarnings("ignore:Matrix is (singular|ill-conditioned)")
def test_frechet_distance_equals_pytorch_fid(count_a, count_b, tolerance):
    a = torch.randn(count_a, 16) @ torch.randn(16, 16)
    b = torch.randn(count_b, 16) @ torch.randn(16, 16) + 1
    moments = [moment for x in (a.double().numpy(), b.double().numpy()) for moment in (x.mean(axis=0), np.cov(x.T))]
    assert compute_frechet_distance(a, b) == pytest.approx(
        fid_score.calculate_frechet_distance(*moments), rel=tolerance
    )


def test_frechet_distance_is_exact_with_fewer_samples_than_features():
    a = torch.randn(5, 2048).double()
    a -= a.mean(dim=0)
    assert compute_frechet_distance(a, a) == pytest.approx(0, abs=1e-3)
    assert compute_frechet_distance(a, 3 * a + 0.5) == pytest.approx(
        2048 * 0.25 + 4 * a.var(dim=0).sum().item(), rel=1e-7
    )


def test_face_similarity_equals_manual_calculation():
    a = torch.tensor([[2.0, 0], [0, 3], [0, 0], [1, 1]])
    b = torch.tensor([[3.0, 4], [0, 1], [1, 0], [0, 0]])
    expected = {"fsd": math.hypot(0.4, 0.8) / 2, "fss": 0.8, "fss_rescaled": 0.9}
    assert compute_face_similarity(a, b) == pytest.approx(expected, abs=1e-6)
    assert compute_face_similarity(a[2:], b[2:]) == dict.fromkeys(expected)


def test_r_precision_equals_manual_calculation():
    texts = torch.diag(torch.tensor([1.0, 1, 1, 9]))
    images = torch.tensor([[2.0, 0, 0, 1], [0, 1, 2, 0], [0, 1, 1, 0], [0, 0, 0, 1]])  # hit, miss, tie, hit
    assert compute_r_precision(images, texts, torch.arange(4)) == 0.5


def test_duplicate_captions_are_not_distractors():
    ids = torch.tensor([0, 0, 1])
    assert compute_r_precision(torch.eye(2)[ids], torch.eye(2)[ids], ids) == 1


@pytest.mark.parametrize("width", [7, 32, 384])
def test_ties_are_misses_despite_rounding_errors(width):
    assert compute_r_precision(torch.randn(30, width), torch.randn(1, width).repeat(30, 1), torch.arange(30)) == 0


def test_distractor_count_is_limited_by_the_most_duplicated_caption():
    assert count_distractors(torch.arange(30).clamp(min=14)) == 15
    assert count_distractors(torch.arange(500) // 2) == 99


def write_prompts(path, kinds):
    path.write_text("\n".join(json.dumps({"text": "人", "kind": kind, "expect": {}}) for kind in kinds))
    return path


def test_any_prompt_kind_gives_a_valid_metric_name(tmp_path):
    kinds = read_prompts(write_prompts(tmp_path / "prompts.jsonl", ["性别+年龄", "a-b.c", "x/../y", "hat/"]))["kind"]
    assert kinds.tolist() == ["性别_年龄", "a-b.c", "x____y", "hat_"]
    for kind in kinds:
        _validate_metric_name(f"test_adherence_free_form_{kind}")


@pytest.mark.parametrize("kinds", [["a+b", "a&b"], ["a", "a_floor"], ["长" * 300]])
def test_colliding_or_overlong_prompt_kinds_are_rejected(tmp_path, kinds):
    with pytest.raises(InputError, match=r"prompts\.jsonl: the kind"):
        read_prompts(write_prompts(tmp_path / "prompts.jsonl", kinds))


def test_r_precision_samples_99_distractors():
    """Of 198 other texts, exactly one outranks each image's own, and it is sampled with probability 0.5."""
    texts = torch.eye(199)
    assert compute_r_precision(texts + 2 * texts.roll(1, dims=0), texts, torch.arange(199)) == pytest.approx(
        0.5, abs=0.1
    )


def test_adherence_equals_manual_calculation():
    logits = torch.tensor([[2.0, -1, 3], [-2, 1, -1]])
    targets = torch.tensor([[1.0, -1, 0], [1, 0, -1]])
    assert compute_adherence(logits, targets) == 0.75
    assert compute_adherence(logits, 0 * targets) is None


def test_variety_equals_manual_calculation():
    groups = torch.tensor([[[0.0, 0], [2, 2]], [[9, 9], [9, 9]]])
    real = torch.tensor([[0.0, 0], [4, 0]])
    assert compute_variety(groups, real) == pytest.approx((4 + 0) / 2 / 8)


def test_realism_is_the_ratio_of_two_distances_and_never_resamples():
    reference = torch.randn(8, 2)
    measured, too_large = build_realism_rows([8, 9], reference + 1, reference + 2, reference)
    assert [measured[key] for key in ("fid_truth", "fid_virtual", "matching_percent")] == [2, 8, 25]
    assert too_large["matching_percent"] is None and too_large["status"].startswith("not run")


@pytest.mark.parametrize("balanced", [False, True])
def test_the_probe_equals_scikit_learn(balanced):
    x = torch.randn(300, 5)
    labels = (x @ torch.randn(5, 2) + torch.randn(300, 2) > 1).float()
    labels[:80, 1] = torch.nan
    features = x * torch.tensor([1, 10, 0.1, 3, 1]) + 4
    logits = Probe.fit(features, labels, ("Bald", "Smiling"), balanced)(features)
    standard = ((features - features.mean(dim=0)) / features.std(dim=0)).double().numpy()
    for column, known in enumerate(~labels.isnan().numpy().T):
        reference = LogisticRegression(alpha=L2_PENALTY, class_weight="balanced" if balanced else None, tol=1e-8)
        reference.fit(standard[known], labels.numpy()[known, column])
        np.testing.assert_allclose(logits[:, column], reference.decision_function(standard), atol=0.01)


def test_canonical_projections_recover_a_planted_signal():
    signal = torch.randn(1200, 1)
    a, b = (signal * torch.randn(width) + 0.5 * torch.randn(1200, width) + 3 for width in (12, 20))
    a += 2 * torch.randn(1200, 1) * torch.randn(12)  # noise of higher variance than the signal, in `a` only
    for project, view in zip(fit_canonical_projections(a[:1000], b[:1000], dim=3), (a, b), strict=True):
        held_out = project(view[1000:])
        assert abs(np.corrcoef(held_out[:, 0], signal[1000:, 0])[0, 1]) > 0.95
        assert held_out[:, 1:].std() < 0.2 * held_out[:, 0].std()


def test_key_point_error_is_small_only_for_faces_that_follow_their_points():
    def render_markers(texts, first_seed, points):
        """A white square on black, at the horizontal position of the first point."""
        images = np.zeros((len(points), 64, 64, 3), np.uint8)
        for image, column in zip(images, (64 * points[:, 0]).round().int().tolist(), strict=True):
            image[30:40, column : column + 8] = 255
        return images

    def extract_means(images):
        return torch.tensor(images).float().mean(dim=(1, 2))

    offsets = torch.randint(12, (300, 1)) / 64
    points = torch.tensor([20, 30, 40, 30, 30, 40, 24, 48, 36, 48]) / 64 + offsets * torch.tensor([1, 0] * 5)
    photos = render_markers([], 0, points)
    features, errors = generate_and_score(render_markers, extract_means, ["人"] * 300, photos, points)
    assert features.shape == (300, 3)
    expected_floor = (offsets - offsets.roll(1)).abs().mean().item() / (20 / 64)
    assert errors["key_point_error_floor"] == pytest.approx(expected_floor, rel=0.1)
    assert errors["key_point_error"] < 0.2 * expected_floor
