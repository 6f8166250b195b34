"""The pair task: its pairs, its shared features, its metrics and its trainer."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import minimize

from t2f_core.baselines.pairs.cdwe_bilstm import CdweBiLstmClassifier
from t2f_core.baselines.pairs.config import BaselineConfig, PairDataConfig, PairTrainingConfig
from t2f_core.baselines.pairs.data import PairDataset
from t2f_core.baselines.pairs.registry import ENCODER_SYSTEM, PAIR_BASELINES
from t2f_core.baselines.pairs.scores import Calibration, score_trivial_baselines
from t2f_core.baselines.pairs.task import SPLITS, build_caption_task, build_labelled_task
from t2f_core.baselines.pairs.trainer import fit_pair_model
from t2f_core.text.config import TextEncoderConfig

CPU = torch.device("cpu")
BASELINE_CONFIG = BaselineConfig(maps=8, dimension_maps=1, hidden=8, mlp=32, bigram_buckets=64)
ENCODER_CONFIG = TextEncoderConfig(width=16, pool=2, prototypes=2, window=2, hidden=8, layers=1, dropout=0)
TRAINING_CONFIG = PairTrainingConfig(total_kimg=2, batch=32, pretraining_kimg=0.1, checks=2, seeds=(0,))
DATA_CONFIG = PairDataConfig(images=200, captions_per_image=3, scored_pairs=200, width=8, max_tokens=6)


class FakeFeatureCache:
    """Its tokens are the integers 0 to 39, in eight clusters of five similar embeddings."""

    revision = "fake"
    backbone_config = SimpleNamespace(layers=(-1,))
    backbone = SimpleNamespace(tokenize_windows=lambda text: [[int(word) for word in text.split()]])

    def __init__(self):
        rng = np.random.default_rng(0)
        self.words = torch.tensor(rng.normal(size=(8, 12)).repeat(5, axis=0) + 0.3 * rng.normal(size=(40, 12))).half()

    def fill(self, texts):
        pass

    def get_features(self, texts):
        token_features = [self.words[self.backbone.tokenize_windows(text)[0]] for text in texts]
        return [SimpleNamespace(tokens=tokens, sentence=tokens.mean(dim=0)) for tokens in token_features]


def build_captions():
    """Three captions per image, whose tokens all come from one cluster."""
    rng = np.random.default_rng(0)
    rows = [
        (str(image), split, " ".join(map(str, 5 * (image % 8) + rng.integers(5, size=rng.integers(2, 9)))))
        for image, split in enumerate(["train"] * 120 + ["validation"] * 40 + ["test"] * 40)
        for _ in range(3)
    ]
    return pd.DataFrame(rows, columns=["image_id", "split", "caption"])


def build_dataset(captions):
    return PairDataset.build(build_caption_task(captions, DATA_CONFIG.scored_pairs), FakeFeatureCache(), DATA_CONFIG)


def build_model(name, statistics):
    if name == ENCODER_SYSTEM:
        return CdweBiLstmClassifier(statistics, ENCODER_CONFIG)
    return PAIR_BASELINES[name](statistics, BASELINE_CONFIG)


def fit_model(name, dataset, config=TRAINING_CONFIG, **options):
    return fit_pair_model(partial(build_model, name), dataset, config, 0.02, 0, CPU, **options)


@pytest.fixture(scope="module")
def dataset():
    return build_dataset(build_captions())


def test_evaluation_pairs_are_balanced_correctly_labelled_and_within_their_split():
    captions = build_captions()
    task = build_caption_task(captions, scored_pairs=100)
    for split in ("validation", "test"):
        first, second, label = task.splits[split].T
        assert len(label) == 100
        assert label.mean() == 0.5
        assert ((task.images[first] == task.images[second]) == label).all()
        assert (first != second).all()
        assert sorted(second[label == 0]) == sorted(second[label == 1])
    for split in SPLITS:
        assert set(captions["split"].iloc[task.splits[split][:, :2].ravel()]) == {split}


def test_epoch_contains_each_positive_once_and_correctly_labelled_negatives(dataset):
    starts = range(0, dataset.pairs_per_epoch, 20)
    pairs = np.concatenate([dataset.sample_training_pairs(start, 20, seed=3) for start in starts])
    images = dataset.tensors["images"].numpy()
    assert sorted(map(sorted, pairs[::2, :2].tolist())) == dataset.get_pairs("train")[:, :2].tolist()
    assert ((images[pairs[:, 0]] == images[pairs[:, 1]]) == pairs[:, 2]).all()
    assert 0.5 <= pairs[:, 2].mean() < 0.52
    assert 0.4 < (pairs[::2, 0] < pairs[::2, 1]).mean() < 0.6


def test_labelled_pairs_keep_their_labels():
    columns = {"pair_id": list("abab"), "image_id": ["a", "b#1", "a", "b#2"], "caption": list("wxyz")}
    task = build_labelled_task(pd.DataFrame(columns).assign(split=["train", "test"] * 2))
    assert task.texts == list("wyxz")
    assert [task.splits[split].tolist() for split in SPLITS] == [[[0, 1, 1]], [], [[2, 3, 0]]]


def test_test_split_does_not_leak_into_training_features_or_statistics(dataset):
    captions = build_captions()
    captions.loc[captions["split"] == "test", "caption"] = "1 1 1 2"
    modified = build_dataset(captions)
    texts = dataset.sample_training_texts(0, 50, 0, CPU)
    torch.testing.assert_close(texts.words, modified.sample_training_texts(0, 50, 0, CPU).words, atol=2e-3, rtol=0)
    assert torch.equal(dataset.statistics.frequencies, modified.statistics.frequencies)
    assert texts.words[texts.mask].square().mean() == pytest.approx(1, abs=0.15)
    assert not texts.words[~texts.mask].any()
    assert dataset.metadata["digest"] != modified.metadata["digest"]


def test_calibration_equals_logistic_regression():
    rng = np.random.default_rng(0)
    labels = (rng.random(2000) < 0.7).astype(np.int64)
    scores = 5 + 0.1 * (labels + rng.normal(size=2000))
    expected = minimize(lambda w: np.logaddexp(0, (1 - 2 * labels) * (w[0] * (scores - 5) + w[1])).sum(), [0, 0]).x
    slope, intercept = Calibration.fit(torch.tensor(scores), np.stack([labels] * 3, axis=1))
    assert [slope, intercept + 5 * slope] == pytest.approx(expected, abs=0.01)


def test_constant_baseline_scores_chance_and_cosine_baseline_exceeds_it(dataset):
    metrics = score_trivial_baselines(dataset)
    assert (metrics["Always yes"]["acc"], metrics["Always yes"]["f1"]) == pytest.approx((1 / 2, 2 / 3))
    assert metrics["Frozen backbone cosine"]["acc"] > 0.8


@pytest.mark.parametrize("name", [*PAIR_BASELINES, ENCODER_SYSTEM])
def test_trained_model_outperforms_the_constant_baseline(dataset, name):
    result = fit_model(name, dataset, score_test=True)
    assert result["test_acc"] > 0.7
    assert result["test_f1"] > 0.7


def test_fit_uses_its_exact_budget_without_test_labels_and_resumes_to_the_same_result(dataset, tmp_path, monkeypatch):
    config = TRAINING_CONFIG.model_copy(update={"total_kimg": 0.256})
    batch_sizes = []
    sample_training_pairs = PairDataset.sample_training_pairs

    def record_batch_size(self, start, count, seed):
        batch_sizes.append(count)
        return sample_training_pairs(self, start, count, seed)

    monkeypatch.setattr(PairDataset, "sample_training_pairs", record_batch_size)
    without_test = PairDataset(
        {key: value for key, value in dataset.tensors.items() if key != "test"}, dataset.metadata
    )
    result = fit_model("CNN-SVM", without_test, config, score_test=False, checkpoint_directory=tmp_path)
    assert fit_model("CNN-SVM", without_test, config, score_test=False, checkpoint_directory=tmp_path) == result
    assert sum(batch_sizes) == 256
    assert fit_model("CNN-SVM", dataset, config, score_test=True)["validation_loss"] == result["validation_loss"]
