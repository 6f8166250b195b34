from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.stock_fid import fid_score
from t2f_core.errors import InputError
from t2f_core.metrics import fid_statistics
from t2f_core.metrics.fid import compute_gaussian_distance, fit_gaussian
from t2f_core.metrics.fid_statistics import compute_file_statistics, load_npz_statistics
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.runtime.device import Runtime


def make_extractor(revision="1"):
    network = mock.Mock(side_effect=lambda images: images.mean(dim=(2, 3)))
    return FeatureExtractor("mean", revision, network, Runtime.from_options("cpu", "fp32"))


@pytest.fixture
def image_paths(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(3)]
    for index, path in enumerate(paths):
        Image.new("RGB", (4, 4), (40 * index, 10, 200 - index)).save(path)
    return paths


def test_a_cached_side_is_identical_and_runs_no_network(image_paths, tmp_path):
    extractor = make_extractor()
    first, second = (compute_file_statistics(image_paths, extractor, tmp_path / "cache") for _ in range(2))
    assert extractor.network.call_count == 1
    assert all(map(torch.equal, first, second, strict=True))


@pytest.mark.parametrize("change", ["image", "weights", "damage"])
def test_a_changed_input_or_damaged_entry_is_recomputed(image_paths, tmp_path, change):
    compute_file_statistics(image_paths, make_extractor(), tmp_path / "cache")
    if change == "image":
        Image.new("RGB", (4, 4), "white").save(image_paths[0])
    if change == "damage":
        next((tmp_path / "cache").glob("*.safetensors")).write_bytes(b"")
    extractor = make_extractor("2" if change == "weights" else "1")
    actual = compute_file_statistics(image_paths, extractor, tmp_path / "cache")
    assert extractor.network.call_count == 1
    assert torch.equal(actual.mean, compute_file_statistics(image_paths, extractor, None).mean)


def test_the_cache_is_bounded_and_optional(image_paths, tmp_path, monkeypatch):
    monkeypatch.setattr(fid_statistics, "_MAX_CACHE_ENTRIES", 2)
    for revision in "abc":
        expected = compute_file_statistics(image_paths, make_extractor(revision), tmp_path / "cache")
    assert len(list((tmp_path / "cache").glob("*.safetensors"))) == 2
    unwritable_directory = image_paths[0] / "cache"
    assert torch.equal(compute_file_statistics(image_paths, make_extractor(), unwritable_directory).mean, expected.mean)


def test_npz_statistics_give_pytorch_fids_distance(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 50, 6)) * np.arange(1, 7)
    np.savez_compressed(tmp_path / "a.npz", mu=a.mean(axis=0), sigma=np.cov(a.T))
    actual = compute_gaussian_distance(load_npz_statistics(tmp_path / "a.npz"), fit_gaussian(torch.tensor(b)))
    expected = fid_score.calculate_frechet_distance(a.mean(axis=0), np.cov(a.T), b.mean(axis=0), np.cov(b.T))
    assert actual == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"mu": np.zeros(2)}, "sigma"),
        ({"mu": np.zeros(2), "sigma": np.eye(3)}, r"\[3, 3\]"),
        ({"mu": np.full(2, np.nan), "sigma": np.eye(2)}, "not finite"),
        ({"mu": np.array([{}, {}]), "sigma": np.eye(2)}, "pickle"),
        (None, "not a zip"),
    ],
)
def test_an_invalid_npz_file_is_refused(tmp_path, arrays, cause):
    path = tmp_path / "bad.npz"
    np.savez(path, **arrays) if arrays else path.write_text("text")
    with pytest.raises(InputError, match=rf"bad\.npz: .*{cause}"):
        load_npz_statistics(path)
