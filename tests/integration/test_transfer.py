"""Workers' clones, and the transfer of results between them, without Prefect."""

import os
import shutil
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest

from t2f_core.errors import InputError
from t2f_flows.dvc.graph import read_graph
from t2f_flows.dvc.transfer import pull_and_find_stale, reproduce_and_push_stage
from t2f_flows.errors import StageError
from t2f_flows.remote.clone import WorkerConfig, enter_clone
from tests.support import toy_pipeline as toy
from tests.support.cluster import Cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    return Cluster(tmp_path_factory.mktemp("clones"))


@pytest.fixture(scope="module")
def workspace(cluster):
    """Its DVC remote and its git remote are directories, named by relative paths."""
    root = toy.create_workspace(cluster, toy.STAGES)
    script = """
        dvc remote add -d storage ../storage; git commit -qam Storage; dvc push -q
        git clone -q --bare . "$GIT_URL"; git remote add origin ../origin.git
    """
    cluster.run_script(script, root)
    return root


@pytest.fixture
def worker_clone(cluster, workspace, monkeypatch):
    """A context manager that enters the clone of the worker with a given name."""
    monkeypatch.chdir(workspace)
    for name in ("SIGNALS", "DVC_SITE_CACHE_DIR"):
        monkeypatch.setenv(name, cluster.env[name])
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))

    @contextmanager
    def enter_worker_clone(worker_name):
        for name, value in WorkerConfig.from_workspace(worker_name, "origin").to_environment().items():
            monkeypatch.setenv(name, value)
        with enter_clone("stage") as clone:
            clone.check_out_commit()
            yield clone

    return enter_worker_clone


def run_stage(clone, name, **upstream):
    return reproduce_and_push_stage(name, upstream, clone.worker.name, print, clone.spawn)


def test_the_run_cache_transfers_results_and_different_model_files_are_rejected(cluster, workspace, worker_clone):
    with worker_clone("a") as clone:
        code_entry = run_stage(clone, "code")
        count_entry = run_stage(clone, "count", code=code_entry)
        expected_outputs = toy.read_outputs(Path())
    with worker_clone("b") as clone:
        assert run_stage(clone, "count", code=code_entry) == count_entry
        assert toy.read_outputs(Path()) == expected_outputs
        assert not Path("data/faces").exists()
    assert [name for name, _ in toy.read_stage_starts(cluster)] == ["code", "count"]

    (workspace / "models").mkdir()
    (workspace / "models/prompts.jsonl").write_text("{}")
    with worker_clone("b") as clone, pytest.raises(InputError, match="worker b: its local model files differ"):
        run_stage(clone, "count", code=code_entry)
    shutil.rmtree(workspace / "models")
    assert cluster.run_script("git status --porcelain", workspace).stdout == ""


def test_data_that_was_never_pushed_is_an_input_error(cluster, worker_clone):
    storage = cluster.root / "storage"
    backup = storage.rename(cluster.root / "backup")
    storage.mkdir()
    try:
        with worker_clone("c") as clone, pytest.raises(InputError, match=r"data/faces: not in the DVC remote"):
            run_stage(clone, "draw")
    finally:
        storage.rmdir()
        backup.rename(storage)
    with worker_clone("c") as clone:
        assert pull_and_find_stale(read_graph([]), print, clone.spawn) == set(toy.STAGES)
        assert Path("data/faces/face.png").is_file()


def test_a_push_is_never_forced_and_the_t2f_repository_runs_its_own_code(worker_clone):
    module_paths = [Path(directory, "__init__.py") for directory in ("t2f_core", "tasks", "flows")]
    with worker_clone("a") as outdated_clone:
        outdated_directory = Path.cwd()
    with worker_clone("b") as clone:
        for path in module_paths:
            path.parent.mkdir()
            path.write_text("print('from the commit')")
        commit = clone.push_changes(module_paths, "Add code")
    with chdir(outdated_directory):
        Path("note").touch()
        with pytest.raises(StageError, match="rejected"):
            outdated_clone.push_changes([Path("note")], "Add a note")
        outdated_clone.check_out_commit(commit)
        assert subprocess.check_output([sys.executable, "-P", "-c", "import t2f_tasks"]) == b"from the commit\n"
        shutil.rmtree("tasks")
        outdated_clone.push_changes([Path("tasks")], "Remove code")
