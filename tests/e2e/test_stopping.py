"""Stopping `t2f run` and running it again, with the toy pipeline on Prefect's temporary server."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil

from tests.support import toy_pipeline as toy
from tests.support.cluster import Cluster, find_survivors
from tests.support.workspaces import run_command, start_process, wait_until

SUPERVISED_SLEEP = """
import subprocess
from t2f_flows.processes.supervisor import supervise_run
supervise_run(lambda: subprocess.run(["sh", "-c", "echo started; exec sleep 600"]))
"""


def test_sigint_terminates_all_processes_and_the_next_run_repairs_dvc_files(tmp_path):
    cluster = Cluster(tmp_path)
    stages = {
        "draw": toy.define_stage("draw", "gpu", ["data"], ["reports/face.png"]),
        "count": toy.define_stage("count", "cpu", ["reports/face.png"], ["artifacts/logs/count"]),
    }
    workspace = toy.create_workspace(cluster, stages)
    (tmp_path / "prefect").mkdir()
    (tmp_path / "prefect/profiles.toml").write_text('active = "own"\n[profiles.own]\n')  # it has no API URL
    env = {name: cluster.env[name] for name in ("PREFECT_HOME", "SIGNALS", "DVC_SITE_CACHE_DIR")}
    env["PREFECT_SERVER_EPHEMERAL_ENABLED"] = None
    (tmp_path / "hold-draw").touch()

    with start_process("t2f", "run", "count", cwd=workspace, env=env) as (process, read_output):
        wait_until(lambda: toy.read_stage_starts(cluster), process, read_output)
        second_run = run_command("t2f", "run", cwd=workspace, env=env, check=False)
        assert (second_run.returncode, second_run.stderr.count("\n")) == (2, 1)
        assert "already running" in second_run.stderr
        descendants = psutil.Process(process.pid).children(recursive=True)
        earlier_output = read_output()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
        assert find_survivors(descendants) == []
        assert read_output().removeprefix(earlier_output) == "t2f: stopped by SIGINT; repeat the command to resume\n"
    assert [name for name, _ in toy.read_stage_starts(cluster)] == ["draw"]
    with closing(sqlite3.connect(tmp_path / "prefect/prefect.db")) as database:
        assert database.execute("SELECT state_type FROM flow_run").fetchall() == [("CANCELLED",)]

    (tmp_path / "hold-draw").unlink()
    (workspace / "data/faces/new.png").write_bytes(b"new")
    for name in ("dvc.lock", ".dvc/tmp/rwlock"):
        (workspace / name).write_bytes(b"")
    run_command("t2f", "run", "count", cwd=workspace, env=env)
    status = run_command("dvc", "status", "--json", "data/faces.dvc", *stages, cwd=workspace, env=env)
    assert json.loads(status.stdout) == {}
    assert "nfiles: 2" in (workspace / "data/faces.dvc").read_text()

    env["PREFECT_API_URL"] = cluster.env["PREFECT_API_URL"]  # no server listens there, and none is needed
    assert run_command("t2f", "run", "count", cwd=workspace, env=env).stderr == "Every stage is up to date.\n"


def test_a_run_terminates_the_orphans_of_a_killed_one(tmp_path):
    with start_process(sys.executable, "-c", SUPERVISED_SLEEP, cwd=tmp_path) as (process, read_output):
        wait_until(lambda: "started" in read_output(), process, read_output)
        (orphan,) = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
        assert orphan.status() != psutil.STATUS_ZOMBIE
        script = "from t2f_flows.processes.supervisor import supervise_run; supervise_run(lambda: None)"
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
        assert find_survivors([orphan]) == []
