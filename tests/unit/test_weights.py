"""t2f's weight files."""

import pytest
import torch
from safetensors.torch import save_file

from t2f_core.errors import InputError
from t2f_core.io import weights
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.locations import resolve_moved_path

TENSORS = {"weight": torch.linspace(-1, 1, 12).view(3, 4).T, "rows": torch.tensor([1, 70_001])}
CONFIG = {"width": 4, "attributes": ["眼镜"]}


@pytest.fixture
def path(tmp_path):
    save_weights(tmp_path / "probe.safetensors", "probe", TENSORS, CONFIG)
    return tmp_path / "probe.safetensors"


def test_tensors_and_config_round_trip(path):
    tensors, config = load_weights(path, "probe")
    torch.testing.assert_close(tensors, TENSORS, atol=0, rtol=0)
    assert config == CONFIG


def test_half_precision_loads_as_fp32_and_integers_are_unchanged(path):
    save_weights(path, "probe", TENSORS, half=True)
    expected = TENSORS | {"weight": TENSORS["weight"].half().float()}
    torch.testing.assert_close(load_weights(path, "probe")[0], expected, atol=0, rtol=0)


def test_equal_weights_give_equal_bytes(path):
    first = path.read_bytes()
    for _ in range(5):
        save_weights(path, "probe", dict(reversed(TENSORS.items())), dict(reversed(CONFIG.items())))
        assert path.read_bytes() == first
    assert list(path.parent.iterdir()) == [path]


def test_a_newer_format_is_rejected(path, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(weights, "FORMAT_VERSION", weights.FORMAT_VERSION + 1)
        save_weights(path, "probe", TENSORS)
    with pytest.raises(InputError, match="newer t2f"):
        load_weights(path, "probe")


@pytest.mark.parametrize("byte_count", [0, 4, 40, -1])
def test_a_truncated_file_is_rejected(path, byte_count):
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match="not a complete safetensors file"):
        load_weights(path, "probe")


def test_other_files_are_rejected(path):
    with pytest.raises(InputError, match="not a t2f generator file"):
        load_weights(path, "generator")
    save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(InputError, match="not a t2f probe file"):
        load_weights(path, "probe")
    with pytest.raises(InputError, match="no such file"):
        load_weights(path.with_name("missing.safetensors"), "probe")


def test_a_local_model_is_found_in_a_moved_workspace(tmp_path):
    moved = tmp_path / "new/models/clip.pt"
    moved.parent.mkdir(parents=True)
    moved.touch()
    reference_path = tmp_path / "new/artifacts/train_text/text.safetensors"
    assert resolve_moved_path(str(tmp_path / "old/models/clip.pt"), reference_path) == str(moved)
    missing = str(tmp_path / "old/models/other.pt")
    assert resolve_moved_path(missing, reference_path) == missing
    assert resolve_moved_path("models/clip.pt", reference_path) == "models/clip.pt"
