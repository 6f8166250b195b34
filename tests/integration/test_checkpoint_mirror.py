"""Resume checkpoints, transferred between machines through a DVC remote that is a directory."""

import os
import shutil
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest
from dvc.repo import Repo

from t2f_flows.dvc.checkpoints import CheckpointMirror, mirror_checkpoints
from t2f_flows.errors import StageError
from t2f_flows.processes.command import Command
from t2f_tasks.common.checkpoints import manage_checkpoints
from t2f_tasks.workspace import paths


@pytest.fixture
def storage(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    monkeypatch.delenv("T2F_WORKSPACE", raising=False)
    for machine in "ab":
        (tmp_path / machine).mkdir()
        with Repo.init(tmp_path / machine, no_scm=True) as repo, repo.config.edit() as config:
            config["core"]["remote"] = "storage"
            config["remote"]["storage"] = {"url": str(tmp_path / "storage")}
    monkeypatch.chdir(tmp_path / "a")
    return tmp_path / "storage"


def list_files(root):
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())


def write_checkpoint(name, modification_time=1):
    path = paths.CHECKPOINTS / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(name)
    os.utime(path, (modification_time, modification_time))


@contextmanager
def start_stage(address):
    with mirror_checkpoints(address, print, lambda command, output_fd: None) as spawn:
        spawn(Command([], {}), 1)
        yield


def test_a_failed_study_stage_continues_elsewhere_and_success_deletes_its_checkpoints(storage):
    address = "studies/table1/dvc.yaml:baseline@ARC-I"
    with chdir("../b"), manage_checkpoints("table1/baseline@ARC-I"):  # an earlier run leaves a deletion marker
        write_checkpoint("table1/baseline@ARC-I/old/9.pt")
    Path("../b/dvc.lock").touch()
    os.utime("../b/dvc.lock", (2**32, 2**32))
    with pytest.raises(StageError), start_stage(address):
        for time, name in enumerate(["one/result.json", "two/1.pt", "two/2.pt", "two/.partial-3.pt"]):
            write_checkpoint(f"table1/baseline@ARC-I/{name}", time)
        raise StageError
    with chdir("../b"), start_stage(address), manage_checkpoints("table1/baseline@ARC-I"):
        assert list_files(paths.CHECKPOINTS / "table1/baseline@ARC-I") == ["one/result.json", "two/2.pt"]
    assert list_files(storage) == []


def test_the_generator_keeps_its_longest_run_and_workspaces_are_separate(storage, monkeypatch):
    with start_stage("generator"):
        write_checkpoint("generator/key/8.pt")
    with chdir("../b"), start_stage("generator"):  # with a lower budget
        write_checkpoint("generator/key/1.pt", 2**32)
        write_checkpoint("generator/key/2.pt", 2**32 + 1)
    assert list_files(storage / "checkpoints/v1") == ["t2f/generator/key/2.pt", "t2f/generator/key/8.pt"]
    shutil.rmtree(paths.CHECKPOINTS)
    monkeypatch.setenv("T2F_WORKSPACE", "other")
    with start_stage("generator"):
        assert not paths.CHECKPOINTS.exists()


def test_a_checkpoint_is_deleted_only_after_its_replacement_is_uploaded(storage):
    lines = []
    mirror = CheckpointMirror("train_text", lines.append)
    write_checkpoint("train_text/key/1.pt")
    assert mirror.upload_files()
    (paths.CHECKPOINTS / "train_text/key/1.pt").unlink()
    write_checkpoint("train_text/key/2.pt")
    obstacle = storage / "checkpoints/v1/t2f/train_text/key/2.pt"
    obstacle.mkdir()
    assert not mirror.upload_files()
    assert "checkpoints/v1/t2f/train_text/key/1.pt" in list_files(storage)
    assert lines[0].startswith("Could not upload")
    obstacle.rmdir()
    assert mirror.upload_files()
    CheckpointMirror("train_text", print).download_files()  # this deletes the failed upload's temporary file
    assert list_files(obstacle.parent) == ["2.pt"]
