"""Importing published StyleGAN checkpoints, and rejecting unsupported or damaged ones."""

import argparse
import io
import logging
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from t2f_core.errors import InputError
from t2f_core.stylegan.importers import import_generator
from t2f_core.stylegan.storage import load_generator
from tests.support.checkpoint_builders import (
    build_ada_checkpoint,
    build_ada_state_dict,
    build_genforce_state,
    build_rosinality_checkpoint,
    build_tensorflow_networks,
    pickle_with_stubs,
)

TOLERANCE = 1e-4
GENFORCE = ["stylegan1-genforce.pth", "stylegan1-genforce-128.pth", "stylegan2-genforce.pth"]
TORCH_FILES = [*GENFORCE, "stylegan2-rosinality.pt"]
deterministic = settings(derandomize=True, deadline=None, database=None, max_examples=20)


def serialize_torch(content, legacy_container=False, protocol=2):
    file = io.BytesIO()
    torch.save(content, file, pickle_protocol=protocol, _use_new_zipfile_serialization=not legacy_container)
    return file.getvalue()


WRITERS = {
    "genforce": lambda state, protocol=2: serialize_torch({"generator_smooth": state}, protocol=protocol),
    "old container": lambda state, protocol=2: serialize_torch(
        {"generator": state}, legacy_container=True, protocol=protocol
    ),
    "tensorflow": lambda state, protocol=3: pickle_with_stubs(build_tensorflow_networks(state), protocol),
    "rosinality": lambda state, protocol=2: serialize_torch(build_rosinality_checkpoint(state), protocol=protocol),
    "ada": lambda state, protocol=3: pickle_with_stubs(build_ada_checkpoint(state), protocol),
}


def import_bytes(data):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "模型.bin")
        path.write_bytes(data)
        return import_generator(path)


def assert_rejected(data, message_pattern):
    with pytest.raises(InputError, match=message_pattern) as caught:
        import_bytes(data)
    assert "模型.bin" in str(caught.value) and "\n" not in str(caught.value)


def assert_same_generator(generator, other):
    assert generator.config == other.config
    torch.testing.assert_close(generator.state_dict(), other.state_dict(), rtol=0, atol=0)


def assert_matches_reference(generator, fixture):
    expected = {name: torch.from_numpy(value) for name, value in np.load(fixture.with_suffix(".expected.npz")).items()}
    w = generator.mapping(expected["z"])
    w_avg = generator.mapping.w_avg
    actual = {
        "w": w,
        "image": generator(expected["z"]),
        "image_truncated": generator.synthesis(w_avg + 0.7 * (w - w_avg)),
        "image_w_plus": generator.synthesis(expected["w_plus"]),
    }
    torch.testing.assert_close(actual, {name: expected[name] for name in actual}, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("name", [*TORCH_FILES, "stylegan2-ada.pkl"])
def test_fixture_outputs_match_the_upstream_reference(shared, name):
    fixture = shared / "checkpoints" / name
    assert_matches_reference(import_generator(fixture), fixture)


@pytest.mark.parametrize("name", TORCH_FILES)
def test_fixture_imports_from_the_legacy_container(shared, name):
    fixture = shared / "checkpoints" / name
    assert_matches_reference(import_bytes(serialize_torch(torch.load(fixture), legacy_container=True)), fixture)


@pytest.mark.parametrize("name", GENFORCE)
def test_fixture_imports_from_the_tensorflow_format(shared, name):
    fixture = shared / "checkpoints" / name
    assert_matches_reference(import_bytes(WRITERS["tensorflow"](torch.load(fixture)["generator_smooth"])), fixture)


@deterministic
@given(
    version=st.sampled_from([1, 2]),
    channels=st.lists(st.integers(1, 6), min_size=1, max_size=6).map(tuple),
    widths=st.tuples(*[st.integers(1, 9)] * 3),
    depth=st.integers(1, 11),
    protocol=st.integers(2, 5),
)
def test_any_sizes_give_one_generator_in_every_format(version, channels, widths, depth, protocol):
    state = build_genforce_state(version, channels, *widths, depth)
    first, *others = (
        import_bytes(write(state, protocol)) for write in list(WRITERS.values())[: 3 if version == 1 else 5]
    )
    config = first.config
    assert (config.version, config.channels, config.mapping_layers) == (version, channels, depth)
    assert (config.z_dim, config.w_dim) == (widths[0], widths[2])
    assert first(torch.ones(1, config.z_dim)).shape == (1, 3, 2 << len(channels), 2 << len(channels))
    for other in others:
        assert_same_generator(first, other)


@pytest.mark.parametrize(
    ("version", "options", "flipped_from"),
    [(1, {}, 128), (1, {"fused_scale": True}, 8), (1, {"fused_scale": False}, 2048), (2, {}, 8)],
)
def test_upsampling_kernels_are_flipped_from_the_fused_resolution(version, options, flipped_from):
    state = build_genforce_state(version, channels=(2,) * 9)
    generator = import_bytes(pickle_with_stubs(build_tensorflow_networks(state, **options)))
    assert (generator.config.resolution, generator.config.style_count) == (1024, 18)
    for level in range(1, 9):
        index = 2 * level + 1 - version
        stored = state[f"synthesis.layer{index}.weight"]
        expected = stored.flip(2, 3) if 4 << level >= flipped_from else stored
        assert torch.equal(generator.synthesis.layers[index].weight, expected)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("name", WRITERS)
def test_every_pickle_protocol_gives_the_same_generator(name, protocol):
    state = build_genforce_state(2, channels=(3, 2))
    assert_same_generator(import_bytes(WRITERS[name](state, protocol)), import_bytes(serialize_torch(state)))


@pytest.mark.parametrize("name", ["ada", "tensorflow"])
def test_numpy_1_module_names_are_accepted(name):
    data = WRITERS[name](build_genforce_state(2))
    assert b"numpy._core." in data
    assert_same_generator(import_bytes(data.replace(b"numpy._core.", b"numpy.core.")), import_bytes(data))


@pytest.mark.parametrize("legacy_container", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions_saved_from_a_gpu_import_as_fp32(monkeypatch, dtype, legacy_container):
    state = {name: tensor.to(dtype) for name, tensor in build_genforce_state(1).items()}
    expected = import_bytes(serialize_torch({name: tensor.float() for name, tensor in state.items()}))
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
    data = serialize_torch({"generator_smooth": state}, legacy_container)
    assert b"cuda:3" in data
    assert_same_generator(import_bytes(data), expected)


def test_genforce_snapshot_gives_the_averaged_generator():
    averaged = build_genforce_state(1)
    models = {
        "generator": build_genforce_state(1, seed=1),
        "generator_smooth": {f"module.{k}": v for k, v in averaged.items()},
    }
    assert_same_generator(
        import_bytes(serialize_torch({"models": models, "running_metadata": {"iter": 5}})),
        import_bytes(serialize_torch(averaged)),
    )


def test_early_rosinality_snapshot_gets_seeded_noise_and_an_estimated_mean():
    state = {
        name: value
        for name, value in build_rosinality_checkpoint(build_genforce_state(2))["g_ema"].items()
        if "noises" not in name
    }
    moments = {"step": 3, "exp_avg": torch.ones(2)}
    snapshot = {
        "g": build_rosinality_checkpoint(build_genforce_state(2, seed=1))["g_ema"],
        "g_ema": state,
        "g_optim": {"state": {0: moments}, "param_groups": [{"betas": (0.0, 0.99), "params": [0]}]},
        "args": argparse.Namespace(size=16, ckpt=None),
    }
    before = torch.get_rng_state()
    generator = import_bytes(serialize_torch(snapshot, legacy_container=True))
    assert torch.equal(torch.get_rng_state(), before)
    assert_same_generator(generator, import_bytes(serialize_torch({"g_ema": state})))
    assert generator.synthesis.layers[-1].noise.map.std() == pytest.approx(1, abs=0.2)
    w = generator.mapping(torch.randn(20_000, 5, generator=torch.Generator().manual_seed(1)))
    assert ((generator.mapping.w_avg - w.mean(dim=0)).abs() <= 0.05 * w.std(dim=0)).all()


def test_result_is_frozen():
    generator = import_bytes(WRITERS["ada"](build_genforce_state(2)))
    assert not any(module.training for module in generator.modules())
    assert not any(parameter.requires_grad for parameter in generator.parameters())


def test_settings_come_from_the_file():
    state = build_genforce_state(2)
    config = import_bytes(
        pickle_with_stubs(build_tensorflow_networks(state, mapping_lrmul=0.1, conv_clamp=256, truncation_psi=0.5))
    ).config
    assert (config.mapping_rate, config.clamp) == (0.1, 256)
    attributes = {"mapping.fc0": {"bias_gain": 0.1}, "synthesis.b4.conv1": {"conv_clamp": 256}}
    assert import_bytes(pickle_with_stubs(build_ada_checkpoint(state, attributes))).config == config
    assert not import_bytes(
        serialize_torch({name: value for name, value in state.items() if "noise" not in name})
    ).config.noise


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_rejected(name):
    data = WRITERS[name](build_genforce_state(2, channels=(2, 2)))

    @deterministic
    @given(st.integers(2, len(data) - 1))
    def check_example(length):
        assert_rejected(data[:length], "cut off.*Accepted")

    check_example()
    assert_rejected(data[:-1], "cut off")


@pytest.mark.parametrize("name", WRITERS)
def test_a_corrupted_byte_gives_a_generator_or_an_input_error(name):
    data = WRITERS[name](build_genforce_state(2, channels=(2, 2)))

    @deterministic
    @given(st.integers(0, len(data) - 1), st.binary(min_size=1, max_size=1))
    def check_example(position, byte):
        try:
            import_bytes(data[:position] + byte + data[position + 1 :])
        except InputError as error:
            assert "\n" not in str(error)

    check_example()


@pytest.mark.parametrize(
    ("version", "changes", "message_pattern"),
    [
        (1, {"mapping.label_weight": torch.ones(4, 5)}, "class-conditional.*Accepted"),
        (1, {"synthesis.lod": torch.tensor(0.5)}, "not fully grown"),
        (1, {"synthesis.layer2.blur.kernel": torch.ones(5, 1, 3, 3) / 9}, "filter 'synthesis.layer2.blur.kernel'"),
        (1, {"synthesis.layer3.style.bias": None}, "missing: 'synthesis.layer3.style.bias'"),
        (1, {"synthesis.layer1.apply_noise.noise": None}, "missing"),
        (1, {"synthesis.output3.bias": torch.ones(3)}, "left over.*synthesis.output3.bias"),
        (1, {"synthesis.output2.bias": torch.ones(1)}, "colour channels is 1"),
        (2, {"synthesis.layer1.bias": torch.full([5], torch.nan)}, "'synthesis.layer1.bias' holds non-finite"),
        (2, {"truncation.w_avg": torch.full([6], 1e300, dtype=torch.float64)}, "non-finite"),
        (2, {"synthesis.layer1.bias": torch.ones(5, dtype=torch.int8)}, "not floating-point"),
        (2, {"synthesis.layer1.bias": "text"}, "not a tensor"),
        (2, {"synthesis.layer1.weight": torch.ones(6, 5, 3, 3)}, r"shape \[6, 5, 3, 3\], not \[5, 6, 3, 3\]"),
        (2, {"synthesis.layer4.bias": torch.ones(1).expand(10**6)}, "has shape"),
        (2, {"synthesis.skip_layer0.weight": torch.ones(5, 6, 1, 1)}, "architecture is 'resnet'"),
        (2, {"mapping.dense0.weight": torch.ones(7)}, "not laid out"),
    ],
)
def test_changed_tensors_are_rejected(version, changes, message_pattern):
    state = {name: value for name, value in (build_genforce_state(version) | changes).items() if value is not None}
    assert_rejected(serialize_torch({"generator_smooth": state}), message_pattern)


def test_a_generator_without_skip_connections_is_rejected():
    state = {
        name: value
        for name, value in build_genforce_state(2).items()
        if "output0" not in name and "output1" not in name
    }
    assert_rejected(serialize_torch(state), "only the 'skip' architecture")


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"label_size": 10}, "class-conditional"),
        ({"lod": 1.0}, "not fully grown"),
        ({"architecture": "orig"}, "architecture is 'orig'"),
        ({"nonlinearity": "relu"}, "nonlinearity is 'relu'"),
        ({"blur_filter": None}, "blur_filter"),
        ({"normalize_latents": False}, "normalize_latents"),
        ({"mapping_lrmul": -1}, "mapping_rate"),
        ({"resolution": 64}, "states 64 px"),
    ],
)
def test_unsupported_tensorflow_options_are_rejected(options, message_pattern):
    assert_rejected(pickle_with_stubs(build_tensorflow_networks(build_genforce_state(1), **options)), message_pattern)


@pytest.mark.parametrize(
    ("attributes", "message_pattern"),
    [
        ({"": {"c_dim": 10}}, "class-conditional"),
        ({"synthesis.input": {}}, "StyleGAN3.*Accepted"),
        ({"synthesis.b8": {"architecture": "resnet"}}, "architecture is 'resnet'"),
        ({"mapping.fc1": {"activation": "relu"}}, "activation is 'relu'"),
        ({"synthesis.b8": {"_buffers": {"resample_filter": torch.ones(2, 2) / 4}}}, "filter"),
        ({"synthesis.b8.conv0": {"conv_clamp": 1}, "synthesis.b8.conv1": {"conv_clamp": None}}, "differ in conv_clamp"),
    ],
)
def test_unsupported_ada_settings_are_rejected(attributes, message_pattern):
    assert_rejected(pickle_with_stubs(build_ada_checkpoint(build_genforce_state(2), attributes)), message_pattern)


@pytest.mark.parametrize(
    ("data", "message_pattern"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n", "neither"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x05\x06" + bytes(18), "zip archive"),
        (pickle_with_stubs([1, 2]), "no StyleGAN"),
        (serialize_torch({"fc.weight": torch.ones(2, 2), 3: 4}), "no StyleGAN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_rejected_with_the_accepted_formats(data, message_pattern):
    assert_rejected(data, f"{message_pattern}.*Accepted:.*ada.*TensorFlow.*rosinality.*genforce")


def test_a_missing_file_or_a_directory_is_rejected(tmp_path):
    for path, message_pattern in [(tmp_path / "absent.pkl", "no such file"), (tmp_path, "not a file")]:
        with pytest.raises(InputError, match=message_pattern):
            import_generator(path)


def scale_tensors(state, pattern, factor):
    return {name: tensor * factor if re.search(pattern, name) else tensor for name, tensor in state.items()}


STATE_DICT_WRITERS = {
    "genforce": WRITERS["genforce"],
    "rosinality": WRITERS["rosinality"],
    "ada": lambda state: serialize_torch(build_ada_state_dict(state)),
    "ada under G_ema": lambda state: serialize_torch({"G_ema": build_ada_state_dict(state)}, legacy_container=True),
    "ada in safetensors": lambda state: safetensors.torch.save(build_ada_state_dict(state)),
}


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.1, 1])
@pytest.mark.parametrize("name", STATE_DICT_WRITERS)
def test_a_state_dict_gives_the_same_images_at_any_usual_mapping_rate(name, rate):
    state = build_genforce_state(2)
    expected = import_bytes(WRITERS["ada"](state))
    generator = import_bytes(STATE_DICT_WRITERS[name](scale_tensors(state, "^mapping", 0.01 / rate)))
    z = torch.randn(2, 5, generator=torch.Generator().manual_seed(0))
    assert generator.config == expected.config.model_copy(update={"mapping_rate": rate})
    torch.testing.assert_close(generator(z), expected(z), rtol=0, atol=TOLERANCE)


def test_an_unusual_mapping_rate_must_be_given(tmp_path):
    data = serialize_torch(scale_tensors(build_genforce_state(2, z=32, hidden=32), "^mapping", 0.5))
    assert_rejected(data, "standard deviation.*--mapping-rate")
    (tmp_path / "g.pth").write_bytes(data)
    assert load_generator(tmp_path / "g.pth", mapping_rate=0.02).config.mapping_rate == 0.02


def test_a_clamp_that_changes_the_images_must_be_given(tmp_path):
    data = STATE_DICT_WRITERS["ada"](scale_tensors(build_genforce_state(2), r"layer\d\.bias", 1e4))
    assert_rejected(data, "--conv-clamp")
    (tmp_path / "g.pth").write_bytes(data)
    assert [load_generator(tmp_path / "g.pth", conv_clamp=value).config.clamp for value in (0, 256)] == [None, 256]


def test_weights_without_the_equalised_learning_rate_are_rejected():
    assert_rejected(serialize_torch(scale_tensors(build_genforce_state(2), r"layer\d\.weight", 0.05)), "use_wscale")


def test_settings_that_cannot_be_verified_are_reported(monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("t2f_core"), "propagate", True)  # the command line turns it off
    import_bytes(WRITERS["rosinality"](build_genforce_state(2)))
    assert not caplog.records
    import_bytes(WRITERS["genforce"](build_genforce_state(2)))
    assert "final_tanh=False, demodulate=True" in caplog.text


@pytest.mark.parametrize(
    ("name", "message_pattern"),
    [
        ("mapping.embed.weight", "class-conditional"),
        ("synthesis.input.freqs", "StyleGAN3"),
        ("synthesis.b8.skip.weight", "architecture is 'resnet'"),
    ],
)
def test_ada_state_dicts_of_other_networks_are_rejected(name, message_pattern):
    assert_rejected(
        serialize_torch(build_ada_state_dict(build_genforce_state(2)) | {name: torch.ones(2, 2)}), message_pattern
    )
