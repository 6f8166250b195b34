"""The provenance of the packaged models, and its accumulation through the training stages."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from t2f_core.data.duplicates import compute_fingerprint
from t2f_core.data.provenance import Provenance, hash_identity, hash_photos
from t2f_core.io.files import read_json
from t2f_core.locations import DEMO_DIRECTORY, STARTER_DIRECTORY
from t2f_core.pixels import resize_image
from t2f_tasks.common.provenance import (
    compute_training_provenance,
    load_model_provenance,
    load_provenance,
    save_provenance,
)
from t2f_tasks.runner import run_stage
from t2f_tasks.tracking import stage_runs
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.model_files import find_model_files
from t2f_tasks.workspace.params import load_params
from tests.support.paths import FIXTURES
from tests.support.workspaces import set_params, use_tracking_store


def test_the_packaged_records_cover_the_training_photos(shared):
    provenance = load_model_provenance(STARTER_DIRECTORY)
    assert provenance == load_provenance(DEMO_DIRECTORY / "generator.safetensors")
    files = [shared / f"data/celeba/img_align_celeba/00000{number}.jpg" for number in range(1, 6)]
    crops = [resize_image(np.asarray(Image.open(file).crop((19, 45, 159, 185))), 64) for file in files]
    is_training = [True, True, False, True, False]
    assert provenance.match_photos(hash_photos(list(map(compute_fingerprint, crops)))).tolist() == is_training
    identities = ["2880", "2937", "8692", "5805", "9295"]
    assert [hash_identity(identity, "1.jpg") in provenance.identities for identity in identities] == is_training


@pytest.fixture
def stored_workspace(tmp_path, monkeypatch):
    with tarfile.open(FIXTURES / "workspace-0.6.0.tar.xz") as archive:
        archive.extractall(tmp_path / "workspace")
    use_tracking_store(tmp_path / "workspace", monkeypatch)


def test_records_accumulate_through_checkpoints_into_the_model(stored_workspace):
    assert load_model_provenance(paths.MODELS / "paper") == Provenance(is_complete=False)
    noise = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    earlier = Provenance(frozenset(hash_photos([compute_fingerprint(noise)])))
    shutil.copy(paths.GENERATOR, "earlier.safetensors")
    save_provenance(earlier, Path("earlier.safetensors"))
    set_params(Path(), {"generator.checkpoint": "earlier.safetensors", "generator.training.total_kimg": 0})
    assert find_model_files(load_params())["generator"][-1].name == "earlier.provenance.safetensors"
    run_stage("generator")
    assert load_provenance(paths.GENERATOR) == earlier

    set_params(Path(), {"generator.training.total_kimg": 0.004})
    run_stage("generator")
    run_stage("train_mapper@paper")
    training = compute_training_provenance(Context("generator", load_params()))
    assert len(training.photos) == (pd.read_parquet(paths.SPLIT)["split"] == "train").sum()
    assert load_provenance(paths.GENERATOR) == earlier | training
    assert load_provenance(paths.MODELS / "paper/mapper.safetensors").photos == (earlier | training).photos


def test_finished_generator_keeps_its_training_commit(stored_workspace, monkeypatch):
    def run_generator(commit, total_kimg):
        monkeypatch.setattr(stage_runs, "get_git_commit", lambda: commit)
        (paths.CODE / "generator.txt").write_text(commit)
        set_params(Path(), {"generator.training.total_kimg": total_kimg})
        run_stage("generator")
        tags = read_json(paths.LOGS / "generator.json")["tags"]
        return tags["mlflow.source.git.commit"], tags["training_commits"]

    assert run_generator("first", 0.016) == ("unknown", "unknown")
    assert run_generator("second", 0.02) == ("second", "unknown second")
    assert run_generator("third", 0.02) == ("second", "unknown second")
