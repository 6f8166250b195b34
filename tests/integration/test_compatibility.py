"""Everything that t2f 0.6.0 stored still loads: see fixtures/README.md."""

import io
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from t2f_core.data.parquet import read_table
from t2f_core.data.photos import PhotoDataset
from t2f_core.io.files import read_json
from t2f_core.model import TextToFace
from t2f_core.training.checkpoints import CheckpointStore
from t2f_tasks.common.checksums import compute_weights_digest
from t2f_tasks.registry import versions
from t2f_tasks.registry.candidate import Candidate
from t2f_tasks.registry.champion import ChampionHistory
from t2f_tasks.runner import run_stage
from t2f_tasks.tracking import store
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import load_params
from tests.support.paths import FIXTURES
from tests.support.tiny_bert import CPU
from tests.support.workspaces import set_params, use_tracking_store

ARCHIVE = FIXTURES / "workspace-0.6.0.tar.xz"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path / "workspace")
    use_tracking_store(tmp_path / "workspace", monkeypatch)


def assert_generates_stored_faces(directory, mapper):
    expected = np.load("expected_faces.npz")
    faces = np.stack(list(TextToFace.load(directory, CPU).generate_pixels(expected["texts"].tolist(), n=2)))
    assert expected[mapper].std(axis=0).mean() > 5, "the stored faces differ from each other"
    np.testing.assert_allclose(faces.astype(int), expected[mapper], rtol=0, atol=1)  # processors round differently


@pytest.mark.parametrize("mapper", ["flow", "paper"])
def test_model_directory_generates_the_stored_faces(mapper):
    assert_generates_stored_faces(paths.MODELS / mapper, mapper)


def test_parameters_tables_photos_and_candidates_load():
    params = load_params()
    assert params.data.resolution == 16
    assert params.generator.architecture.channels == (4, 4, 4)
    for path in paths.ARTIFACTS.rglob("*.parquet"):
        assert len(read_table(path)) == pq.read_metadata(path).num_rows
    expected = [np.asarray(Image.open(io.BytesIO(png))) for png in read_table(paths.PHOTOS)["png"]]
    assert len(expected) == 40
    np.testing.assert_array_equal(PhotoDataset.open(paths.PHOTOS, paths.CACHE / "photos")[:], expected)
    digests = {candidate.system: candidate.weights for candidate in Candidate.load_all()}
    assert digests == {mapper: compute_weights_digest(paths.MODELS / mapper) for mapper in ("flow", "paper")}


def test_runs_and_registered_champion_load(tmp_path):
    client, experiment_id = store.connect_client()
    stages = {run.data.tags["stage"] for run in client.search_runs([experiment_id])}
    assert stages >= {read_json(path)["stage"] for path in paths.LOGS.glob("*.json")} > {"generator"}
    history = ChampionHistory(client)
    assert history.champion_version == 1
    assert history.list_versions().keys() == {1, 2}
    (tmp_path / "download").mkdir()
    assert_generates_stored_faces(versions.download_model("models:/t2f@champion", tmp_path / "download"), "flow")


def test_resume_checkpoints_load_as_with_torch_load():
    checkpoint_paths = list(paths.CHECKPOINTS.glob("*/*/*.pt"))
    assert len(checkpoint_paths) == 3
    for path in checkpoint_paths:
        expected = torch.load(path, weights_only=True)
        state = CheckpointStore(path.parent).load_latest(int(path.stem))
        assert state.keys() == expected.keys()
        assert state.pop("history") == expected.pop("history")
        torch.testing.assert_close(state, expected, rtol=0, atol=0)


def test_generator_stage_resumes_from_its_checkpoint(monkeypatch):
    loaded_states = []
    load_state = CheckpointStore.load_latest

    def record_load(self, at_most):
        loaded_states.append(load_state(self, at_most))
        return loaded_states[-1]

    monkeypatch.setattr(CheckpointStore, "load_latest", record_load)
    monkeypatch.setattr("t2f_tasks.workspace.context.tune_process", lambda threads: None)
    set_params(Path(), {"generator.training.total_kimg": 0.02})
    run_stage("generator")
    assert loaded_states[0]["seen"] == 16
    assert sorted(int(path.stem) for path in paths.CHECKPOINTS.glob("generator/*/*.pt")) == [16, 20]
