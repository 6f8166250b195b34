"""`t2f stack`: Prefect and MLflow servers on loopback, a git and a DVC remote, and a worker for each pool."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from t2f_core.errors import InputError
from t2f_flows.dvc.repository import push_workspace
from t2f_flows.errors import StageError
from t2f_flows.processes.command import run_git
from t2f_flows.remote.clone import get_current_branch
from t2f_tasks.workspace.commands import get_subprocess_environment

_DIRECTORY = Path(".stack")
_REMOTE = "stack"
_HOST = "127.0.0.1"
_POOLS = ("cpu", "gpu")
_POLL_SECONDS = 0.5
_START_TIMEOUT_SECONDS = 600
_STOP_TIMEOUT_SECONDS = 30
_MIN_UPTIME_SECONDS = 60  # a service that exits sooner would probably fail again, so it is not restarted

_interrupted = threading.Event()


class Service:
    def __init__(self, name: str, command: list[str], env: dict[str, str]) -> None:
        """Start `command` with `env` in a new process group, which can be killed as a whole. `name` names its log."""
        self._name = name
        self._command = command
        self._env = env
        self._log_path = _DIRECTORY / f"{name}.log"
        self._start_process()

    def stop_process(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_TIMEOUT_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        """Poll `is_ready`. Raises StageError if the process exits or the start timeout passes first."""
        while True:
            has_exited = self.process.poll() is not None
            if is_ready():
                return
            if has_exited or time.monotonic() - self._start_time > _START_TIMEOUT_SECONDS:
                raise self._build_error("failed" if has_exited else "did not start in time")
            _sleep_unless_interrupted()

    def restart_if_exited(self) -> None:
        if self.process.poll() is None:
            return
        if time.monotonic() - self._start_time < _MIN_UPTIME_SECONDS:
            raise self._build_error("exited")
        print(f"{self._name} exited, and is being restarted; see {self._log_path}", file=sys.stderr)
        self.stop_process()
        self._start_process()

    def _start_process(self) -> None:
        self._start_time = time.monotonic()
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def _build_error(self, failure: str) -> StageError:
        last_line = self._log_path.read_text(errors="replace").strip().rpartition("\n")[2]
        return StageError(f"{self._name} {failure}: {last_line} (see {self._log_path})")


def run_stack(prefect_port: int, mlflow_port: int) -> None:
    """Run the servers on `prefect_port` and `mlflow_port`, and the workers, until a stop signal."""
    branch = get_current_branch()
    _DIRECTORY.mkdir(exist_ok=True)
    (_DIRECTORY / ".gitignore").write_text("*\n")
    with ExitStack() as cleanup, suppress(InterruptedError):
        try:
            cleanup.enter_context(FileLock(_DIRECTORY / "lock", timeout=0))
        except Timeout as error:
            raise InputError(f"{Path.cwd()}: its stack is running already") from error
        _require_free_ports({"--prefect-port": prefect_port, "--mlflow-port": mlflow_port})
        _push_branch(branch)
        push_workspace(_REMOTE, _DIRECTORY / "storage")
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, lambda *_: _interrupted.set())
        services = _start_services(prefect_port, mlflow_port, cleanup)
        while True:
            _sleep_unless_interrupted()
            for service in services:
                service.restart_if_exited()


def _start_services(prefect_port: int, mlflow_port: int, cleanup: ExitStack) -> list[Service]:
    prefect_url = f"http://{_HOST}:{prefect_port}"
    mlflow_url = f"http://{_HOST}:{mlflow_port}"
    env = _build_environment() | {"PREFECT_API_URL": f"{prefect_url}/api", "MLFLOW_TRACKING_URI": mlflow_url}

    def start_service(name: str, *command: str, stack: ExitStack = cleanup) -> Service:
        service = Service(name, list(command), env)
        stack.callback(service.stop_process)
        return service

    def start_server(name: str, port: int, *arguments: str) -> Service:
        return start_service(name, sys.executable, "-P", "-m", name, *arguments, f"--host={_HOST}", f"--port={port}")

    print(f"Starting the servers. Their logs are in {_DIRECTORY}.", file=sys.stderr)
    store_option = f"--backend-store-uri=sqlite:///{_DIRECTORY.absolute()}/mlflow.db"
    artifacts_option = f"--artifacts-destination={_DIRECTORY.absolute()}/artifacts"
    prefect = start_server("prefect", prefect_port, "server", "start")
    mlflow = start_server("mlflow", mlflow_port, "server", "--workers=1", store_option, artifacts_option)
    prefect.wait_until(lambda: _is_reachable(f"{prefect_url}/api/health"))
    with ExitStack() as deploy_cleanup:
        deploy = start_service("deploy", "t2f", "deploy", stack=deploy_cleanup)
        deploy.wait_until(lambda: deploy.process.poll() == 0)
    mlflow.wait_until(lambda: _is_reachable(f"{mlflow_url}/health"))
    workers = [start_service(pool, "t2f", "worker", pool, "--remote", _REMOTE) for pool in _POOLS]
    exported_names = ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "DO_NOT_TRACK", "MLFLOW_DISABLE_TELEMETRY")
    (_DIRECTORY / "env").write_text("".join(f"export {name}={shlex.quote(env[name])}\n" for name in exported_names))
    print(f"Prefect: {prefect_url}\nMLflow:  {mlflow_url}")
    print(f"In another terminal: . {_DIRECTORY}/env && prefect deployment run t2f/pipeline --watch")
    print("Ctrl-C stops everything.", flush=True)
    return [prefect, mlflow, *workers]


def _sleep_unless_interrupted() -> None:
    time.sleep(_POLL_SECONDS)
    if _interrupted.is_set():
        raise InterruptedError


def _build_environment() -> dict[str, str]:
    """The user's environment, without the variables that name other servers or their databases."""
    prefixes = (
        *("PREFECT_API_", "PREFECT_PROFILE", "PREFECT_SERVER_API_AUTH_", "PREFECT_SERVER_DATABASE_"),
        *("MLFLOW_TRACKING_", "MLFLOW_REGISTRY_", "MLFLOW_WORKSPACE", "T2F_WORKSPACE", "T2F_GIT_"),
    )
    env = {name: value for name, value in get_subprocess_environment().items() if not name.startswith(prefixes)}
    no_proxy = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), _HOST]))
    return env | {
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
        "PREFECT_HOME": str(_DIRECTORY.absolute() / "prefect"),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(_DIRECTORY.absolute() / "prefect/ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # processes for features that t2f does not use
    }


def _require_free_ports(ports: dict[str, int]) -> None:
    with ExitStack() as listeners:
        for option, port in ports.items():
            try:
                listeners.enter_context(socket.create_server((_HOST, port)))
            except OSError as error:
                cause = os.strerror(error.errno or 0)
                raise InputError(f"port {port}: cannot be used ({cause}); set {option}") from error


def _push_branch(branch: str) -> None:
    """Workers track a bare repository in `.stack/`, so that the stack never pushes to a shared remote."""
    bare_directory = _DIRECTORY / "git"
    run_git("init", "-q", "--bare", bare_directory)
    run_git("--git-dir", bare_directory, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
    run_git("config", f"remote.{_REMOTE}.url", bare_directory)
    run_git("config", f"remote.{_REMOTE}.fetch", f"+refs/heads/*:refs/remotes/{_REMOTE}/*")
    run_git("fetch", "-q", _REMOTE)
    if run_git("rev-list", "-1", "HEAD", "--not", f"--remotes={_REMOTE}") or not run_git("ls-remote", _REMOTE, branch):
        try:
            run_git("push", "-q", _REMOTE, "HEAD")
        except StageError as error:
            raise InputError(f"{branch}: merge the stack's results with `git pull {_REMOTE} HEAD`; {error}") from error
    if run_git("status", "--porcelain"):
        print(f"Workers will not see uncommitted changes: commit, then `git push {_REMOTE} HEAD`.", file=sys.stderr)


def _is_reachable(url: str) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False
