"""The images of a generator with FFHQ framing are cropped to match the photos."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from t2f_core.data.cropping import FaceCropper
from t2f_core.locations import DEMO_DIRECTORY
from t2f_core.pixels import to_pixels
from t2f_core.stylegan.config import GeneratorConfig
from t2f_core.stylegan.framing import detect_framing
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.storage import load_generator, save_generator
from t2f_tasks.common.generator_training import load_framed_generator
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.profiles import load_profile

CPU = torch.device("cpu")


@pytest.fixture
def generator():
    return load_generator(DEMO_DIRECTORY / "generator.safetensors")


def test_a_stored_ffhq_generator_outputs_the_crop_that_celeba_hq_photos_get(generator, tmp_path):
    latents = torch.randn(1, generator.config.z_dim, generator=torch.Generator().manual_seed(0))
    (uncropped,) = to_pixels(generator(latents))
    expected = FaceCropper(128, CPU)(uncropped, "celeba-hq").pixels.astype(int)
    generator.set_framing("ffhq")
    save_generator(generator, tmp_path / "generator.safetensors")
    (cropped,) = to_pixels(load_generator(tmp_path / "generator.safetensors")(latents))
    assert np.abs(cropped - expected).mean() < 1 < 5 < np.abs(uncropped - expected).mean()


def test_the_framing_is_detected_from_the_faces(generator):
    assert detect_framing(generator, CPU) == detect_framing(generator.remove_blocks(32), CPU) == "photos"
    generator.register_forward_hook(
        lambda module, inputs, images: F.interpolate(F.pad(images, [7] * 4, "replicate"), 128, mode="bilinear")
    )
    assert detect_framing(generator, CPU) == "ffhq"


@pytest.mark.parametrize(("setting", "expected"), [("auto", "ffhq"), ("photos", "photos")])
def test_framing_defaults_to_ffhq_when_no_face_is_detected(tmp_path, setting, expected):
    save_generator(
        Generator(GeneratorConfig(version=2, channels=(4, 4), z_dim=8, hidden_dim=8, w_dim=8)),
        tmp_path / "checkpoint.safetensors",
    )
    params = load_profile("demo")
    params = params.model_copy(update={"generator": params.generator.model_copy(update={"framing": setting})})
    framed = load_framed_generator(Context("generator", params), tmp_path / "checkpoint.safetensors")
    assert framed.synthesis.config.framing == expected
