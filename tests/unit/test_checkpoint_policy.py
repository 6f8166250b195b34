"""Which resume checkpoints are kept, and for how long."""

import os
import time
from pathlib import Path

import pytest

from t2f_tasks.common.checkpoints import manage_checkpoints, prepare_checkpoint_directory


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_directory(stage, key="key", part=""):
    directory = prepare_checkpoint_directory(stage, [key], part)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def run_stage(stage):
    with manage_checkpoints(stage):
        return create_directory(stage)


def write_lock_file(offset_seconds, path=Path("dvc.lock")):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (time.time() + offset_seconds,) * 2)


@pytest.mark.parametrize(
    ("stage", "lock_path"), [("train_text", "dvc.lock"), ("table1/baseline@ARC-I", "studies/table1/dvc.lock")]
)
def test_checkpoints_are_deleted_only_after_dvc_caches_the_outputs(stage, lock_path):
    write_lock_file(-10, Path(lock_path))
    directory = run_stage(stage)
    run_stage("report")
    assert directory.exists()
    write_lock_file(10, Path(lock_path))
    run_stage("report")
    assert not directory.exists()


def test_an_interrupted_rerun_keeps_its_checkpoints():
    directory = run_stage("train_text")
    with pytest.raises(KeyboardInterrupt), manage_checkpoints("train_text"):
        raise KeyboardInterrupt
    write_lock_file(10)
    run_stage("report")
    assert directory.exists()


@pytest.mark.parametrize("stage", ["generator", "train_mapper@flow", "table2/damsm", "table3/row@full"])
def test_retained_checkpoints_survive_caching(stage):
    directory = run_stage(stage)
    write_lock_file(10)
    run_stage("report")
    assert directory.exists()


def test_a_new_key_replaces_the_old_one_within_its_part():
    old = create_directory("table2/damsm", "old", "encoders")
    other_part = create_directory("table2/damsm", "old", "captioner")
    assert create_directory("table2/damsm", "new", "encoders") != old
    assert not old.exists()
    assert other_part.exists()


def test_the_generator_keeps_every_key():
    old = create_directory("generator", "old")
    assert create_directory("generator", "new") != old
    assert old.exists()
