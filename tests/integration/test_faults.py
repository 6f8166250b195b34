"""Killed processes, full disks, a server outage and concurrent writers. test_pipeline.py kills a whole run."""

import errno
import os
import resource
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import mlflow
import numpy as np
import pytest
import torch
from PIL import Image

from t2f_core.io.files import read_json, write_atomically, write_text
from t2f_core.training.checkpoints import CheckpointStore
from t2f_tasks.tracking import store
from t2f_tasks.tracking.runs import record_run
from tests.support.workspaces import find_free_port, start_mlflow_server, use_tracking_store

LOG = Path("artifacts/logs/stage.json")


def build_header(key):
    return {
        "stage": "stage",
        "key": key,
        "params": {"a": "1"},
        "inputs": {"in": "01"},
        "tags": {"protocol": "training"},
    }


def get_logged_steps(run):
    return sorted(metric.step for metric in run.client.get_metric_history(run.id, "loss"))


def get_status(run):
    return run.client.get_run(run.id).info.status


@contextmanager
def limit_file_size(size):
    """Limit the files that this process writes to `size` bytes."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@pytest.fixture(scope="module")
def workspace_root(tmp_path_factory):
    return tmp_path_factory.mktemp("faults")


@pytest.fixture
def workspace(workspace_root, monkeypatch):
    use_tracking_store(workspace_root, monkeypatch)
    yield workspace_root
    mlflow.set_tracking_uri(None)


def test_partial_file_is_deleted_only_after_its_writer_exits(tmp_path):
    script = """
import sys, pathlib, t2f_core.io.files
with t2f_core.io.files.write_atomically(pathlib.Path(sys.argv[1])) as temporary:
    temporary.write_text("half")
    print(flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "partial"], **pipes) as writer:
        writer.stdout.readline()
        write_text(tmp_path / "complete", "whole")
        assert len(list(tmp_path.glob(".partial-*"))) == 1
        writer.kill()
    write_text(tmp_path / "complete", "whole")
    assert os.listdir(tmp_path) == ["complete"]


def test_full_disk_error_names_the_file_and_keeps_the_last_checkpoint(tmp_path):
    checkpoints = CheckpointStore(tmp_path)
    checkpoints.save(16, {"weights": torch.ones(4)})
    with limit_file_size(1 << 20):
        with pytest.raises(OSError, match=r"/000000000032\.pt") as failure:
            checkpoints.save(32, {"weights": torch.ones(1 << 20)})
        with pytest.raises(OSError, match=r"/features\.npy"), write_atomically(tmp_path / "features.npy") as temporary:
            np.save(temporary, np.ones(1 << 20))
    assert failure.value.errno == errno.EFBIG
    assert os.listdir(tmp_path) == ["000000000016.pt"]
    assert CheckpointStore(tmp_path).load_latest(32)["seen"] == 16


def test_store_is_recreated_after_an_interrupted_creation(workspace):
    (workspace / "mlflow.db").unlink(missing_ok=True)
    with limit_file_size(100_000), pytest.raises(store.StoreError, match=r"mlflow\.db: disk I/O error$"):
        store.connect_client()
    assert not (workspace / "mlflow.db").exists()
    assert store.connect_client()[1] == "1"


def test_unwritable_store_raises_a_one_line_error_and_the_run_resumes(workspace, monkeypatch):
    def raise_disk_full(*arguments):
        raise sqlite3.OperationalError("database or disk is full")

    failure = pytest.raises(store.StoreError, match=r"mlflow\.db: database or disk is full$")
    with failure, record_run(build_header("full"), LOG) as first, monkeypatch.context() as patch:
        first.log_metrics({"seen": 1, "loss": 0.5})
        patch.setattr("sqlalchemy.orm.Session.commit", raise_disk_full)
        first.log_metrics({"seen": 2, "loss": 0.25})
    with record_run(build_header("full"), LOG) as second:
        second.log_metrics({"seen": 1, "loss": 0.5}, {"seen": 2, "loss": 0.25})
    assert (second.id, get_status(second), get_logged_steps(second)) == (first.id, "FINISHED", [1, 2])


def test_killed_run_is_closed_when_a_run_with_another_key_starts(workspace):
    with pytest.raises(KeyboardInterrupt), record_run(build_header("killed"), LOG) as killed:
        raise KeyboardInterrupt
    killed.client.update_run(killed.id, "RUNNING")  # the status after a SIGKILL
    with record_run(build_header("changed"), LOG) as finished:
        pass
    with pytest.raises(KeyboardInterrupt), record_run(build_header("changed"), LOG):
        raise KeyboardInterrupt
    assert (get_status(killed), get_status(finished)) == ("KILLED", "FINISHED")


def test_concurrent_writers_of_one_log_are_serialized_into_one_run(workspace):
    def write_run(_):
        with record_run(build_header("twice"), LOG) as run:
            assert writer_lock.acquire(blocking=False)
            for step in range(3):
                run.log_metrics({"seen": step, "loss": 1 / (step + 1)})
                time.sleep(0.1)
            writer_lock.release()
        return run

    writer_lock = threading.Lock()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(write_run, range(2))
    assert (first.id, get_logged_steps(first)) == (second.id, [0, 1, 2])


def test_run_retries_during_a_server_outage_and_loses_no_record(workspace, monkeypatch, caplog):
    """The server is killed, and is unreachable during its restart plus T2F_TEST_OUTAGE seconds."""

    def start_server():
        stores = ["--backend-store-uri", f"sqlite:///{workspace}/mlflow.db", "--artifacts-destination", "served"]
        return start_mlflow_server("mlflow", "server", *stores, "--workers", 1, port=port, cwd=workspace)

    def log_training():
        with record_run(build_header("outage") | {"experiment": "t2f/served"}, LOG) as run:
            run.log_metrics({"seen": 1, "loss": 0.5})
            run_started.set()
            assert server_stopped.wait(600)
            run.log_image(Image.new("RGB", (8, 8)), "samples.png")
            run.log_metrics({"seen": 2, "loss": 0.25})
        return run

    store.connect_client()
    port = find_free_port()
    run_started = threading.Event()
    server_stopped = threading.Event()
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    monkeypatch.setattr(store.log, "handlers", [caplog.handler])
    with ThreadPoolExecutor(1) as pool:
        with start_server():
            training = pool.submit(log_training)
            assert run_started.wait(120)
        server_stopped.set()
        time.sleep(float(os.environ.get("T2F_TEST_OUTAGE", 0)))
        with start_server():
            run = training.result()
            assert (get_status(run), get_logged_steps(run)) == ("FINISHED", [1, 2])
            assert [each.path for each in run.client.list_artifacts(run.id)] == ["samples.png"]
    assert len(read_json(LOG)["records"]) == 2
    assert "Waiting for the MLflow server" in caplog.text

    port = find_free_port()  # the killed server's port may briefly accept and then reset connections
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://user:secret@127.0.0.1:{port}")
    with pytest.raises(store.StoreError, match=rf"^http://127\.0\.0\.1:{port}: .*Connection refused$"):
        store.connect_client()
