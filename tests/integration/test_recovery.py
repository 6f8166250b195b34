"""What `t2f run` repairs after a kill or a power failure, and a stage in a temporary experiment's copy."""

import json
import os
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest
import yaml
from dvc.repo import Repo

from t2f_flows.dvc.recovery import repair_workspace
from t2f_tasks.tracking import store
from tests.support.workspaces import run_command, use_tracking_store

RWLOCK_PATH = Path(".dvc/tmp/rwlock")
EXPERIMENT_STAGE = """
from pathlib import Path
from t2f_tasks.tracking import store
from t2f_tasks.workspace.experiment_copy import link_model_files

link_model_files()
client, experiment_id = store.connect_client()
client.log_text(client.create_run(experiment_id).info.run_id, Path("models/weights.txt").read_text(), "weights.txt")
Path("result").write_text("done")
"""


def commit_all_files():
    run_command("git", "add", "-A", cwd=".")
    run_command("git", "commit", "-qm", "All", cwd=".")


def reproduce_pipeline():
    with Repo(".") as repo:
        repo.reproduce()


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A reproduced DVC repository whose only stage appends a line to `starts` each time that it runs."""
    directory = tmp_path / "workspace"
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc"))
    for arguments in (["init", "-q"], ["config", "user.name", "test"], ["config", "user.email", "test@localhost"]):
        subprocess.run(["git", *arguments], check=True)
    Path(".gitignore").write_text("/.t2f/\n/models/\n/mlflow.db*\n/mlruns/\n/starts\n")
    Path("data").mkdir()
    Path("data/photo").write_text("pixels")
    stage = {"cmd": "echo >> starts; cat data/photo data/photo > result", "deps": ["data/photo"], "outs": ["result"]}
    Path("dvc.yaml").write_text(yaml.safe_dump({"stages": {"copy": stage}}))
    with Repo.init(".") as repo:
        repo.add("data/photo")
    reproduce_pipeline()
    return directory


@pytest.mark.parametrize("is_committed", [False, True])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda content: bytes(len(content)), lambda content: content[:-40]], ids=range(3)
)
def test_a_damaged_lockfile_is_rebuilt_without_running_a_stage(workspace, damage, is_committed):
    expected = Path("dvc.lock").read_bytes()
    if is_committed:
        commit_all_files()
    Path("dvc.lock").write_bytes(damage(expected))
    RWLOCK_PATH.write_bytes(damage(b"{}"))
    repair_workspace()
    reproduce_pipeline()
    assert Path("dvc.lock").read_bytes() == expected
    assert Path(".t2f/damaged/dvc.lock").read_bytes() == damage(expected)
    assert Path("starts").read_text() == "\n"


def test_a_lock_of_a_reused_pid_is_released_and_a_live_one_is_kept(workspace):
    with subprocess.Popen([sys.executable, "-c", "print(flush=True); input()", "live"], stdin=-1, stdout=-1) as process:
        process.stdout.readline()
        live_owner = {"pid": process.pid, "cmd": "dvc repro live"}
        stale_owner = {"pid": process.pid, "cmd": "dvc repro before-the-reboot"}
        RWLOCK_PATH.write_text(json.dumps({"write": {"a": live_owner, "b": stale_owner}, "read": {"c": [stale_owner]}}))
        repair_workspace()
        process.communicate(b"\n")
    assert json.loads(RWLOCK_PATH.read_text()) == {"write": {"a": live_owner}, "read": {}}


def test_a_truncated_cache_object_is_deleted_and_recomputed(workspace):
    repair_workspace()
    md5 = yaml.safe_load(Path("dvc.lock").read_bytes())["stages"]["copy"]["outs"][0]["md5"]
    cache_object = Path(".dvc/cache/files/md5", md5[:2], md5[2:])
    cache_object.chmod(0o644)
    for path in (cache_object, "result"):
        os.truncate(path, 0)
    cache_object.chmod(0o444)
    repair_workspace()
    reproduce_pipeline()
    assert Path("result").read_text() == cache_object.read_text() == "pixelspixels"


def test_an_empty_pointer_file_is_restored(workspace):
    commit_all_files()
    expected = Path("data/photo.dvc").read_bytes()
    os.truncate("data/photo.dvc", 0)
    repair_workspace()
    assert Path("data/photo.dvc").read_bytes() == expected


def test_a_temporary_experiment_uses_the_workspaces_store_and_models(workspace, monkeypatch):
    Path("models").mkdir()
    Path("models/weights.txt").write_text("weights")
    Path("stage.py").write_text(EXPERIMENT_STAGE)
    Path("dvc.yaml").write_text(yaml.safe_dump({"stages": {"copy": {"cmd": "python stage.py", "outs": ["result"]}}}))
    commit_all_files()
    run_command("dvc", "exp", "run", "--temp", cwd=workspace)
    assert [path.read_text() for path in workspace.glob("mlruns/*/*/artifacts/weights.txt")] == ["weights"]
    use_tracking_store(workspace, monkeypatch)
    client, experiment_id = store.connect_client()
    (run,) = client.search_runs([experiment_id])
    assert [artifact.path for artifact in client.list_artifacts(run.info.run_id)] == ["weights.txt"]
    mlflow.set_tracking_uri(None)
