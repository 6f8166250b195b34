"""Helpers that run the installed command line in a workspace, as a user does."""

import http.client
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import yaml

from t2f_tasks.workspace.commands import get_subprocess_environment
from tests.support.paths import FIXTURES

# The smallest sizes at which every stage runs its real code.
TINY_PARAMS = {
    "runtime.threads": 1,
    "data.drawn_faces": 40,
    "caption.per_photo": 2,
    "caption.free_form": False,
    "labeller.total_kimg": 0.032,
    "labeller.batch": 16,
    "train_text.total_kimg": 0.128,
    "train_text.batch": 16,
    "pair_latents.samples": 32,
    "train_mapper.paper.total_kimg": 0.016,
    "train_mapper.paper.batch": 4,
    "train_mapper.flow.total_kimg": 2,
    "train_mapper.flow.width": 32,
    "train_mapper.flow.blocks": 1,
    "train_mapper.flow.steps": 2,
    "judges.validation_photos": 4,
    "judges.test_photos": 6,
    "evaluate.variety_faces": 2,
    "evaluate.faces_per_prompt": 1,
    "evaluate.test_prompts": str(FIXTURES / "prompts.jsonl"),
    "evaluate.examples": ["戴眼镜的男人", "<script>alert(1)</script>"],
    "realism.sizes": [6, 5000],
    "realism.key_point_samples": 16,
    "gate.min_baseline_gain": None,  # four validation photos cannot show a gain
}


def build_user_environment(cwd, changes=None):
    """The environment for commands in `cwd`, with `changes` applied. A value of None removes its variable."""
    excluded_prefixes = ("MLFLOW_TRACKING", "PREFECT_API", "GIT_DIR")
    env = {key: value for key, value in get_subprocess_environment().items() if not key.startswith(excluded_prefixes)}
    env["PREFECT_HOME"] = os.path.join(cwd, ".t2f", "prefect")
    return {name: str(value) for name, value in (env | (changes or {})).items() if value is not None}


def run_command(*command, cwd, check=True, env=None):
    env = build_user_environment(cwd, env)
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def set_params(workspace, changes, file="params.yaml"):
    path = workspace / file
    params = yaml.safe_load(path.read_bytes())
    for key, value in changes.items():
        *sections, name = key.split(".")
        node = params
        for section in sections:
            node = node[section]
        node[name] = value
    path.write_text(yaml.safe_dump(params, allow_unicode=True), encoding="utf-8")


def parse_executed_stages(output):
    return {line.split("'")[1] for line in output.splitlines() if line.startswith("Running stage")}


@contextmanager
def start_process(*command, cwd, env=None):
    """Start `command`, and yield the process and a function that reads its output. On exit, SIGKILL its group."""
    with tempfile.TemporaryFile("a+") as log:

        def read_output():
            return os.pread(log.fileno(), 1 << 24, 0).decode(errors="replace")

        options = {"cwd": cwd, "env": build_user_environment(cwd, env), "stdout": log, "stderr": log}
        with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
            try:
                yield process, read_output
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, process, read_output, timeout_seconds=1200):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, read_output()
        time.sleep(0.05)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def start_mlflow_server(*command, port, cwd, env=None):
    """Run the MLflow server `command` on the loopback `port`, and wait until its health check passes."""

    def is_healthy():
        with suppress(OSError):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            connection.request("GET", "/health")
            return connection.getresponse().status == 200

    with start_process(*command, "--host", "127.0.0.1", "--port", port, cwd=cwd, env=env) as (process, read_output):
        wait_until(is_healthy, process, read_output, 300)
        yield


def use_tracking_store(workspace_root, monkeypatch):
    """Change to `workspace_root`, and select its MLflow store for this process."""
    monkeypatch.chdir(workspace_root)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_ID"):
        monkeypatch.setenv(name, "")  # MLflow sets both; this makes monkeypatch restore them
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workspace_root}/mlflow.db")
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
