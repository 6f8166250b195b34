"""The jobs of Docker and Kubernetes pools, their credentials, and the champion's event. No engine is contacted."""

import asyncio
import base64
import json
import shutil
import subprocess
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest
from docker.types import HostConfig
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.settings import temporary_settings
from prefect_docker.worker import DockerWorker, DockerWorkerJobConfiguration

from t2f_core.errors import InputError
from t2f_flows.errors import StageError
from t2f_flows.events import announce_champion_change
from t2f_flows.remote.clone import WorkerConfig
from t2f_flows.remote.containers import ContainerOptions, build_container_variables
from t2f_flows.remote.job import read_secrets
from t2f_flows.remote.pools import get_variable_defaults, plan_pool
from t2f_flows.remote.resources import Resources, build_resource_variables, select_resources
from t2f_tasks.registry.outcome import ChampionChange, RegistryOutcome
from tests.support.paths import ROOT
from tests.support.webhook import serve_http

OPTIONS = ContainerOptions("t2f:cpu", "t2f:cuda", git_url="https://git.example.com/faces.git")


@pytest.fixture(autouse=True)
def tracking_uri(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://mlflow.example.com")


def create_client(pool=None):
    def read_work_pool(name):
        if pool is None:
            raise ObjectNotFound(LookupError(name))
        return pool

    return SimpleNamespace(read_work_pool=read_work_pool)


def test_a_stage_overrides_its_study_and_its_pool():
    table = {
        "gpu": {"cpus": 4, "memory_gib": 16, "gpus": 1},
        "table2": {"memory_gib": 20, "cpus": 5},
        "table2/row": {"cpus": 6, "gpus": 2},
        "table2/row@AttnGAN": {"gpus": 0},
    }
    resources = select_resources(table, "gpu", "studies/table2/dvc.yaml:row@AttnGAN", "table2")
    assert resources == Resources(cpus=6, memory_gib=20, gpus=0)
    assert select_resources(table, "gpu", "generator", None) == Resources(cpus=4, memory_gib=16, gpus=1)


def test_prefects_docker_worker_builds_a_container_with_gpus_and_no_password():
    pool = plan_pool(create_client(), "gpu", "docker")
    variables = build_container_variables("docker", OPTIONS._replace(secret="/etc/t2f.env"), {}, uses_gpu=True)
    run_variables = build_resource_variables(Resources(cpus=4, memory_gib=16, gpus=2), "docker", variables)
    variables |= run_variables | {"env": variables["env"] | run_variables["env"]}
    with temporary_settings({"PREFECT_API_URL": "http://prefect.example.com/api", "PREFECT_API_AUTH_STRING": "a:hush"}):
        job = asyncio.run(DockerWorkerJobConfiguration.from_template_and_values(pool.base_job_template, variables))
        job.prepare_for_flow_run(FlowRun(flow_id=uuid.uuid4(), name="generator"))
        settings = DockerWorker("gpu")._build_container_settings(None, job)
    assert (settings["image"], settings["command"]) == ("t2f:cuda", "t2f job --container")
    assert settings["volumes"] == [f"/etc/t2f.env:{settings['environment']['T2F_SECRETS_FILE']}:ro"]
    assert settings["environment"]["T2F_PROCESSES"] == "2"
    assert "hush" not in json.dumps(settings)
    host = HostConfig("1.45", **{key: settings[key] for key in ("cpu_shares", "mem_limit", "device_requests")})
    assert (host["CpuShares"], host["Memory"], host["DeviceRequests"][0]["Count"]) == (4096, 16 * 2**30, 2)


def test_an_existing_kubernetes_pool_keeps_its_settings():
    container = {"envFrom": [{"secretRef": {"name": "proxy"}}]}
    pod = {"containers": [container], "nodeSelector": {"zone": "a"}, "priorityClassName": "batch"}
    manifest = {"spec": {"template": {"spec": pod}}}
    template = {"job_configuration": {"job_manifest": manifest}, "variables": {"type": "object", "properties": {}}}
    existing = SimpleNamespace(type="kubernetes", base_job_template=template)
    pool = plan_pool(create_client(existing), "gpu", None)
    assert plan_pool(create_client(pool), "gpu", "kubernetes") == pool
    assert '"priorityClassName": "batch"' in json.dumps(pool.base_job_template)
    defaults = get_variable_defaults(pool)
    assert defaults["node_selector"] == {"zone": "a"}
    variables = build_container_variables("kubernetes", OPTIONS._replace(secret="t2f"), defaults, uses_gpu=False)
    assert [source["secretRef"]["name"] for source in variables["env_from"]] == ["proxy", "t2f"]
    with pytest.raises(InputError, match="gpu: the server's pool has the type kubernetes, not docker"):
        plan_pool(create_client(existing), "gpu", "docker")


@pytest.mark.parametrize(
    ("pool_type", "changes", "tracking_uri_value", "expected"),
    [
        ("kubernetes", {"image": None}, "http://m", "--image"),
        ("kubernetes", {"secret": "/etc/t2f.env"}, "http://m", "--secret"),
        ("docker", {"secret": "t2f"}, "http://m", "--secret"),
        ("docker", {"git_url": "https://hush@example.com/a.git"}, "http://m", "T2F_GIT_PASSWORD"),
        ("docker", {}, "http://admin:hush@m", "MLFLOW_TRACKING_PASSWORD"),
        ("docker", {}, "sqlite:///mlflow.db", "MLFLOW_TRACKING_URI"),
    ],
)
def test_invalid_options_are_rejected_without_their_passwords(
    monkeypatch, pool_type, changes, tracking_uri_value, expected
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri_value)
    with pytest.raises(InputError, match=expected) as error_info:
        build_container_variables(pool_type, OPTIONS._replace(**changes), {}, uses_gpu=False)
    assert "hush" not in str(error_info.value)


def test_a_secrets_file_is_read_literally(tmp_path):
    path = tmp_path / "secrets"
    path.write_text("# comment\n\nA=$x 'y'=#\r\nB=\n")
    assert read_secrets(path) == {"A": "$x 'y'=#", "B": ""}
    path.write_text("A=1\nhush\n")
    with pytest.raises(InputError, match=r"secrets: line 2 is not NAME=VALUE$"):
        read_secrets(path)


def test_git_takes_its_password_from_the_environment(tmp_path, monkeypatch):
    script = "git init -qb trunk; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a"
    subprocess.run(["sh", "-ec", f"{script}; git update-server-info"], cwd=tmp_path, check=True)
    password = "%s $(x) 'y\""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(f'ci:{password}'.encode()).decode()}":
                super().do_GET()
                return
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("T2F_GIT_USERNAME", "ci")
    with serve_http(partial(Handler, directory=tmp_path)) as url:
        monkeypatch.setenv("T2F_GIT_PASSWORD", password)
        assert WorkerConfig.from_url("job", f"{url}/.git", None).branch == "trunk"
        with pytest.raises(InputError, match="has no refs/heads/other"):
            WorkerConfig.from_url("job", f"{url}/.git", "other")
        monkeypatch.setenv("T2F_GIT_PASSWORD", "incorrect")
        with pytest.raises(StageError, match="Authentication failed"):
            WorkerConfig.from_url("job", f"{url}/.git", None)


def test_a_champion_restored_from_the_run_cache_is_not_announced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    payloads = []
    monkeypatch.setattr("t2f_flows.events.emit_event", lambda *_, payload: payloads.append(payload))
    change = ChampionChange(old=1, new=3, system="flow", reason="better", number=2)
    RegistryOutcome(model="t2f", champion=3, champion_change=change, candidates={}).save()
    with announce_champion_change("register", print):
        pass
    assert payloads == []
    with announce_champion_change("register", print) as spawn:
        spawn("command", 1)
    assert [(payload["old"], payload["new"]) for payload in payloads] == [(1, 3)]


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose (conda-forge has it)")
def test_the_compose_file_needs_passwords_and_publishes_ports_on_loopback_only(tmp_path):
    env_path = tmp_path / "env"
    env_path.touch()
    command = [shutil.which("docker-compose"), "--env-file", env_path, "--profile", "*", "config", "--format", "json"]
    run_compose = partial(subprocess.run, command, cwd=ROOT, env={}, capture_output=True, text=True)
    assert "set it in .env" in run_compose().stderr
    names = ("POSTGRES_PASSWORD", "S3_PASSWORD", "PREFECT_PASSWORD", "MLFLOW_PASSWORD", "MLFLOW_SECRET_KEY")
    env_path.write_text("".join(f"{name}=value\n" for name in (*names, "T2F_GIT_URL")))
    services = json.loads(run_compose(check=True).stdout)["services"].values()
    assert [port["host_ip"] for service in services for port in service.get("ports", [])] == ["127.0.0.1"] * 3
