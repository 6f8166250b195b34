"""Real servers and workers on loopback, started by the commands of docs/operating.md."""

import base64
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress

import psutil

from t2f_tasks.workspace.commands import get_subprocess_environment
from tests.support.paths import ROOT
from tests.support.workspaces import find_free_port

PASSWORD = "servers-test-password"
_AUTHORIZATION = {"Authorization": f"Basic {base64.b64encode(f'admin:{PASSWORD}'.encode()).decode()}"}
_MLFLOW_AUTH_CONFIG = """[mlflow]
database_uri = sqlite:///auth.db
admin_username = admin
default_permission = READ
auth_cache_ttl_seconds = 3600
"""
# Mark a queue as having no worker after 15 s, not 60.
_FOREMAN_SETTINGS = {
    "PREFECT_SERVER_SERVICES_FOREMAN_WORK_QUEUE_LAST_POLLED_TIMEOUT_SECONDS": "15",
    "PREFECT_SERVER_SERVICES_FOREMAN_LOOP_SECONDS": "3",
}
# These poll the database every few seconds, for features that t2f does not use.
_DISABLED_SERVICES = ("LATE_RUNS", "PAUSE_EXPIRATIONS", "REPOSSESSOR", "CLEANUP_RECONCILER")


def read_documented_commands(heading, page="operating.md"):
    """The shell blocks under `heading` in docs/`page`."""
    section = (ROOT / "docs" / page).read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)\n```", section, re.DOTALL)


def send_request(url, body=None, method=None, headers=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})}, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
        return response.read()


def is_reachable(url):
    with suppress(OSError):
        return send_request(url) is not None
    return False


def find_survivors(processes):
    return [process for process in psutil.wait_procs(processes, 30)[1] if process.status() != psutil.STATUS_ZOMBIE]


class Cluster:
    def __init__(self, root, servers=None, workspace_name=None):
        """Processes and files under `root`. They use the Cluster `servers`, if given, under `workspace_name`."""
        self.root = root
        self.processes = {}
        self.finite_services = set()  # the names of those that may exit with status 0
        self.workspace_name = workspace_name
        self.ports = servers.ports if servers else {name: find_free_port() for name in ("prefect", "mlflow", "s3")}
        self.urls = {name: f"http://127.0.0.1:{port}" for name, port in self.ports.items()}
        excluded_prefixes = ("MLFLOW_", "PREFECT_API", "PREFECT_PROFILE", "GIT_", "AWS_", "T2F_", "KUBE")
        inherited_env = get_subprocess_environment()
        self.env = {name: value for name, value in inherited_env.items() if not name.startswith(excluded_prefixes)}
        self.env |= {
            "OMP_NUM_THREADS": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
            **{f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _DISABLED_SERVICES},
            "PREFECT_HOME": str(root / "prefect"),
            "PREFECT_API_URL": f"{self.urls['prefect']}/api",
            "MLFLOW_TRACKING_URI": self.urls["mlflow"],
            "DVC_SITE_CACHE_DIR": str(root / "dvc"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.urls["s3"],
            "S3_URL": self.urls["s3"],
            "GIT_URL": str(root / "origin.git"),
            "SIGNALS": str(root),
            **{f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")},
        }
        if servers:
            self.env |= {
                "PREFECT_API_AUTH_STRING": f"admin:{PASSWORD}",
                "MLFLOW_TRACKING_USERNAME": "admin",
                "MLFLOW_TRACKING_PASSWORD": PASSWORD,
            }
        if workspace_name:
            self.env |= {"T2F_WORKSPACE": workspace_name, "MLFLOW_WORKSPACE": workspace_name}
            self.call_mlflow("3.0/mlflow/workspaces", {"name": workspace_name}, workspace_name="default")

    def run_script(self, script, cwd=".", check=True, **env):
        command = ["bash", "-ec", script]
        env = self.env | env
        result = subprocess.run(command, cwd=self.root / cwd, env=env, capture_output=True, text=True, timeout=1800)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def start_service(self, name, script, cwd=".", base_env=None, **env):
        """Start `script` in `cwd` as the service `name`. Its last line is the long-running command."""
        *setup_lines, command = script.split("\n")
        with (self.root / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                ["bash", "-ec", "\n".join([*setup_lines, f"exec {command}"])],
                cwd=self.root / cwd,
                env=(base_env or self.env) | env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def get_process_tree(self, name):
        root = psutil.Process(self.processes[name].pid)
        return [root, *root.children(recursive=True)]

    def kill_service(self, name):
        """Simulate a power failure: stop all processes of the service `name` first, so that none reports a state."""
        tree = self.get_process_tree(name) if self.processes[name].poll() is None else []
        for signal_number in (signal.SIGSTOP, signal.SIGKILL):
            for process in tree:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal_number)
        process = self.processes.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        for name in reversed(list(self.processes)):
            self.kill_service(name)

    def wait_until(self, condition, timeout_seconds=600):
        deadline = time.monotonic() + timeout_seconds
        while not (value := condition()):
            for name, process in self.processes.items():
                expected_statuses = (None, 0) if name in self.finite_services else (None,)
                assert process.poll() in expected_statuses, (self.root / f"{name}.log").read_text()
            assert time.monotonic() < deadline, "timed out"
            time.sleep(2)
        return value

    def start_servers(self):
        """Start Prefect and MLflow, each with a password, and S3."""
        python = f"{shlex.quote(sys.executable)} -m"
        address = "--host 127.0.0.1 --port"
        command = f"{python} prefect server start --no-ui {address} {self.ports['prefect']}"
        self.start_service("prefect", command, PREFECT_SERVER_API_AUTH_STRING=f"admin:{PASSWORD}", **_FOREMAN_SETTINGS)
        store = "--backend-store-uri sqlite:///server.db --workers 1 --app-name basic-auth --enable-workspaces"
        command = f"{python} mlflow server {store} {address} {self.ports['mlflow']}"
        (self.root / "auth.ini").write_text(_MLFLOW_AUTH_CONFIG)
        settings = {"AUTH_CONFIG_PATH": "auth.ini", "AUTH_ADMIN_PASSWORD": PASSWORD, "FLASK_SERVER_SECRET_KEY": "test"}
        settings["SERVER_ENABLE_JOB_EXECUTION"] = "false"
        self.start_service("mlflow", command, **{f"MLFLOW_{name}": value for name, value in settings.items()})
        self.start_service("s3", f"{python} moto.server {address} {self.ports['s3']}")
        for name, path in {"s3": "moto-api/", "prefect": "api/health", "mlflow": "health"}.items():
            self.wait_until(lambda url=f"{self.urls[name]}/{path}": is_reachable(url))
        send_request(f"{self.urls['s3']}/faces", method="PUT")

    def share_workspace(self, workspace, deploy_command="t2f deploy"):
        self.run_script('git init -q --bare "$GIT_URL"')
        self.run_script('git --git-dir "$GIT_URL" symbolic-ref HEAD "$(git symbolic-ref HEAD)"', workspace)
        script = read_documented_commands("Set it up on your machines")[0].replace("t2f deploy", deploy_command)
        self.run_script(script.replace("faces/t2f", f"faces/{self.workspace_name or 't2f'}"), workspace)

    def start_worker(self, pool, heartbeat_timeout=45):
        script = read_documented_commands("Set it up on your machines")[1].replace("gpu", pool)
        if (self.root / f"t2f-{pool}").exists():
            script = script.partition("\n")[2]
        self.start_service(pool, f"{script} --patience {heartbeat_timeout}")

    def call_api(self, path, body=None, method=None):
        """Like Prefect's own client, retry the status 503, which means that its SQLite database is locked."""
        url = f"{self.urls['prefect']}/api/{path}"
        for remaining_attempts in reversed(range(30)):
            try:
                return json.loads(send_request(url, body, method, _AUTHORIZATION) or "null")
            except urllib.error.HTTPError as error:
                if error.code != 503 or not remaining_attempts:
                    raise
            time.sleep(1)
        return None

    def call_mlflow(self, path, body=None, workspace_name=None):
        workspace_name = workspace_name or self.workspace_name
        headers = _AUTHORIZATION | ({"X-MLFLOW-WORKSPACE": workspace_name} if workspace_name else {})
        return json.loads(send_request(f"{self.urls['mlflow']}/api/{path}", body, headers=headers))

    def read_deployment(self, name="pipeline"):
        return self.call_api(f"deployments/name/t2f/{'-'.join(filter(None, [self.workspace_name, name]))}")

    def list_stored_keys(self, prefix):
        return re.findall("<Key>(.*?)</Key>", send_request(f"{self.urls['s3']}/faces?prefix={prefix}").decode())

    def start_run(self, **parameters):
        deployment = self.read_deployment()["id"]
        return self.call_api(f"deployments/{deployment}/create_flow_run", {"parameters": parameters})["id"]

    def start_nightly(self):
        """Reschedule the scheduler's next nightly run for now, and return its id.

        Automations react late to it: Prefect waits for the event of its first state, which the scheduler does not emit.
        """
        run_filter = {"flow_runs": {"tags": {"all_": ["auto-scheduled"]}, "state": {"type": {"any_": ["SCHEDULED"]}}}}
        run_filter["deployments"] = {"id": {"any_": [self.read_deployment()["id"]]}}
        run = self.wait_until(lambda: self.call_api("flow_runs/filter", run_filter))[0]
        now = {"type": "SCHEDULED", "state_details": {"scheduled_time": run["created"]}}
        self.call_api(f"flow_runs/{run['id']}/set_state", {"state": now, "force": True})
        return run["id"]

    def wait_for_final_state(self, run, timeout_seconds=900):
        def get_final_state():
            state = self.call_api(f"flow_runs/{run}")["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CANCELLED") and state

        return self.wait_until(get_final_state, timeout_seconds)

    def read_stage_runs(self, parent):
        """The stage, pool and state of each flow run that the run `parent` started."""
        runs = self.call_api("flow_runs/filter", {"flow_runs": {"parent_flow_run_id": {"any_": [parent]}}})
        return sorted((run["name"], run["work_pool_name"], run["state_name"]) for run in runs)

    def read_artifacts(self, run):
        artifacts = self.call_api("artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run]}}})
        return {artifact["key"]: artifact["data"] for artifact in artifacts}

    def read_mlflow_runs(self):
        experiment = self.call_mlflow("2.0/mlflow/experiments/get-by-name?experiment_name=t2f/pipeline")["experiment"]
        runs = self.call_mlflow("2.0/mlflow/runs/search", {"experiment_ids": [experiment["experiment_id"]]})["runs"]
        return [run["info"] | run["data"] for run in runs]
