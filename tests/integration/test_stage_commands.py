"""Reproducing stages without Prefect: staleness, error records and the fork server."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import yaml

from t2f_core.errors import InputError
from t2f_flows.dvc.graph import plan_run
from t2f_flows.dvc.repository import track_data
from t2f_flows.dvc.repro import reproduce_stage
from t2f_flows.errors import StageError
from t2f_flows.processes import command
from t2f_flows.processes.fork_server import start_fork_server
from tests.support.cluster import find_survivors
from tests.support.workspaces import TINY_PARAMS, run_command, set_params

TIMEOUT_SECONDS = 300


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    root = tmp_path / "workspace"
    run_command("t2f", "init", root, cwd=tmp_path)
    set_params(root, TINY_PARAMS)
    monkeypatch.chdir(root)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc"))
    return root


def write_pipeline(**stages):
    Path("dvc.yaml").write_text(yaml.safe_dump({"stages": stages}))


def test_the_plan_holds_the_stale_stages_and_those_downstream(workspace):
    Path("input").write_text("1")
    write_pipeline(
        first={"cmd": "cp input a", "deps": ["input"], "outs": ["a"]},
        second={"cmd": "cp a b", "deps": ["a"], "outs": ["b"]},
        independent={"cmd": "cp .gitignore c", "deps": ["params.yaml"], "outs": ["c"]},
    )
    graph, possibly_stale = plan_run([])
    assert possibly_stale == set(graph) == {"first", "second", "independent"}
    assert [reproduce_stage(name, print) for name in [*graph, "first"]] == [True, True, True, False]
    assert plan_run([])[1] == set()
    Path("input").write_text("22")
    assert plan_run([])[1] == {"first", "second"}


def test_an_error_is_classified_by_its_record_and_not_by_the_output(workspace):
    write_pipeline(
        imitation={"cmd": "echo 't2f: error: only text'; exit 2"},
        misspelt={"cmd": "t2f stage ingets"},
        blocked={"cmd": "mkdir -p artifacts; touch artifacts/code; t2f stage code"},
    )
    lines = []
    with pytest.raises(StageError, match=r"^exited with status 2$"):
        reproduce_stage("imitation", lines.append)
    with pytest.raises(InputError, match=r"^ingets: no such stage"):
        reproduce_stage("misspelt", lines.append)
    assert lines == ["t2f: error: only text"]
    with pytest.raises(StageError, match=r"^FileExistsError: .*artifacts/code"):
        reproduce_stage("blocked", print)


def test_missing_data_is_an_input_error(workspace):
    Path("data/photo").write_text("pixels")
    track_data(workspace, "data/photo")
    Path("data/photo").unlink()
    with pytest.raises(InputError, match=r"^data/photo is missing; use `dvc pull`"):
        reproduce_stage("data/photo.dvc", print)


def test_forked_stages_match_dvc_repro_report_errors_and_stop_on_request(workspace, tmp_path, monkeypatch):
    """One test, because starting the server takes 10 s."""
    reference = shutil.copytree(workspace, tmp_path / "reference")
    run_command("dvc", "repro", "ingest", cwd=reference)
    graph, _ = plan_run(["ingest"])
    other_children = set(psutil.Process().children())
    with start_fork_server([stage.command for stage in graph.values()]) as spawn:
        (server,) = set(psutil.Process().children()) - other_children
        for name in graph:
            reproduce_stage(name, print, spawn)
        assert Path("dvc.lock").read_text() == (reference / "dvc.lock").read_text()

        misspelt_command = command.Command(["sh", "-c", "t2f stage ingets"], os.environ, str(workspace))
        with pytest.raises(InputError, match=r"^ingets: no such stage"):
            command.run_command(misspelt_command, print, spawn)

        set_params(workspace, {"data.drawn_faces": 10_000})
        monkeypatch.setattr(command, "stop_requested", threading.Event())
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(reproduce_stage, "ingest", print, spawn)
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not any(child.children() for child in server.children()):
                assert not future.done() and time.monotonic() < deadline
                time.sleep(0.1)
            descendants = server.children(recursive=True)
            command.stop_requested.set()
            assert isinstance(future.exception(TIMEOUT_SECONDS), StageError)
        assert find_survivors(descendants) == []

        command.stop_requested.clear()  # the server has been terminated, so commands start as new processes
        with pytest.raises(InputError, match=r"^ingets: no such stage"):
            command.run_command(misspelt_command, print, spawn)
