"""The operator's commands: `stack`, `deploy`, `worker`, and the hidden `job`."""

import os
import re
import runpy
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from t2f_core.errors import InputError
from t2f_flows import WORKSPACE_VARIABLE

_Workspace = Annotated[
    str | None, typer.Option(envvar=WORKSPACE_VARIABLE, help="A name, where several workspaces share the server.")
]
_GitUrl = Annotated[str | None, typer.Option(envvar="T2F_GIT_URL", help="Default: that of this directory's remote.")]
_Branch = Annotated[
    str | None, typer.Option(envvar="T2F_GIT_BRANCH", help="Default: the current one or, with --git-url, its HEAD.")
]


def _select_workspace(name: str | None) -> None:
    if not name:
        return
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise InputError(f"--workspace: {name} may contain only lower-case letters, digits and single dashes")
    os.environ[WORKSPACE_VARIABLE] = name


def start_stack(
    prefect_port: Annotated[int, typer.Option(min=1, max=65535)] = 4200,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Run Prefect, MLflow and two workers for this workspace, on loopback, until Ctrl-C."""
    from t2f_flows.remote.stack import run_stack

    run_stack(prefect_port, mlflow_port)


def deploy_flows(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Default: t2f's own prefect.yaml.")] = None,
    cron: Annotated[str | None, typer.Option(help="When the pipeline runs. Default: 0 2 * * *, in UTC.")] = None,
    pool_type: Annotated[
        Literal["process", "docker", "kubernetes"] | None,
        typer.Option("--type", help="The pools' type. Default: that of an existing pool, else process."),
    ] = None,
    image: Annotated[str | None, typer.Option(help="The jobs' container image.")] = None,
    gpu_image: Annotated[str | None, typer.Option(help="The image for pools with GPUs. Default: --image.")] = None,
    secret: Annotated[
        str | None, typer.Option(help="The jobs' credentials: a Kubernetes Secret, or a file on the Docker host.")
    ] = None,
    namespace: Annotated[str | None, typer.Option(help="The jobs' Kubernetes namespace.")] = None,
    git_url: _GitUrl = None,
    branch: _Branch = None,
    workspace: _Workspace = None,
) -> None:
    """Register the work pools and deployments on the server in PREFECT_API_URL.

    If T2F_WEBHOOK_URL is set, automations call it when a run fails or crashes, and when the champion changes.
    """
    _select_workspace(workspace)
    from t2f_flows.remote.containers import ContainerOptions
    from t2f_flows.remote.deploy import DEFAULT_PROJECT_PATH, register_deployments

    options = ContainerOptions(image, gpu_image, secret, namespace, git_url, branch)
    print(register_deployments(file or DEFAULT_PROJECT_PATH, cron, pool_type, options))


def start_worker(
    pool: Annotated[str, typer.Argument(help="cpu or gpu.")],
    name: Annotated[str | None, typer.Option(help="Unique in this directory. Default: the pool.")] = None,
    remote: Annotated[str, typer.Option(help="The git remote to pull from and push to.")] = "origin",
    heartbeat_timeout: Annotated[
        int, typer.Option("--patience", min=45, help="Seconds without a heartbeat after which a run has crashed.")
    ] = 120,
    git_url: _GitUrl = None,
    branch: _Branch = None,
    workspace: _Workspace = None,
) -> None:
    """Run a pool's stages, one at a time, for the workspace in this directory or at --git-url."""
    _select_workspace(workspace)
    from t2f_flows.remote.clone import WorkerConfig
    from t2f_flows.remote.job import HEARTBEAT_SETTINGS

    name = name or pool
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError(f"{name}: a worker's name may contain only letters, digits, - and _")
    config = (
        WorkerConfig.from_url(name, git_url, branch) if git_url else WorkerConfig.from_workspace(name, remote, branch)
    )
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError("MLFLOW_TRACKING_URI: not set, and all workers must log to one MLflow server")
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "3")  # every stage waits for the next poll
    os.environ.update(HEARTBEAT_SETTINGS)
    from t2f_flows.remote.worker import run_worker

    run_worker(pool, config, heartbeat_timeout)


def run_job(container: bool = False) -> None:
    """Run the flow run that a worker names in the environment, with this installation's Python."""
    if container:
        from t2f_flows.remote.job import execute_container_job

        execute_container_job()
    del sys.argv[1:]
    runpy.run_module("prefect.engine", run_name="__main__")
