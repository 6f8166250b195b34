"""The generator stage, continuing a checkpoint with default settings."""

import shutil

import pytest
import torch

from t2f_core.errors import InputError
from t2f_core.io.weights import load_weights
from t2f_core.locations import STARTER_DIRECTORY, get_discriminator_path
from t2f_core.stylegan.storage import load_generator
from t2f_tasks.runner import run_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.profiles import load_profile
from tests.support.workspaces import set_params, use_tracking_store

FIRST_RUN = {
    "data.drawn_faces": 20,
    "data.resolution": 32,
    "generator.checkpoint": None,
    "generator.architecture.channels": [8, 8, 8, 8],
    "generator.training.total_kimg": 0.016,
    "generator.training.batch": 4,
    "generator.training.feature_weight": 0,
    "generator.training.discriminator_channels": [8],
}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A workspace whose parameters continue, for one step, the generator that its first run has trained."""
    use_tracking_store(tmp_path, monkeypatch)
    monkeypatch.setattr("t2f_tasks.workspace.context.tune_process", lambda threads: None)
    shutil.copyfile(paths.TEMPLATES / "demo.yaml", "params.yaml")
    set_params(tmp_path, FIRST_RUN)
    for stage in ("code", "ingest", "split", "generator"):
        run_stage(stage)
    shutil.move(paths.GENERATOR.parent, "models")
    set_params(
        tmp_path, {"generator.checkpoint": "models/generator.safetensors", "generator.training.total_kimg": 0.004}
    )
    return tmp_path


def test_a_checkpoint_continues_with_its_discriminator_and_at_its_resolution(workspace):
    checkpoint = workspace / "models/generator.safetensors"
    run_stage("generator")
    before, _ = load_weights(get_discriminator_path(checkpoint), "discriminator")
    after, config = load_weights(get_discriminator_path(paths.GENERATOR), "discriminator")
    torch.testing.assert_close(after, before, atol=0.05, rtol=0)  # new weights would differ by about 1
    assert config["examples_seen"] == 20

    set_params(workspace, {"data.resolution": 16})
    run_stage("ingest")
    run_stage("split")
    with pytest.raises(InputError, match=r"data\.resolution: is 16, but generator\.checkpoint outputs 32 px"):
        run_stage("generator")
    set_params(workspace, {"generator.remove_blocks": True})
    run_stage("generator")
    assert load_generator(paths.GENERATOR).config.resolution == 16


def test_the_small_profile_uses_the_starter_resolution():
    resolution = load_generator(STARTER_DIRECTORY / "generator.safetensors").config.resolution
    assert load_profile("small").data.resolution == resolution
