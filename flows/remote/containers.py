"""The job variables of a deployment in a Kubernetes or Docker pool. They name secrets, and contain none."""

import os
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from t2f_core.errors import InputError
from t2f_flows.errors import StageError
from t2f_flows.processes.command import run_git
from t2f_flows.remote.clone import BRANCH_VARIABLE, GIT_URL_VARIABLE, get_current_branch, require_url_without_password
from t2f_flows.remote.job import SECRETS_FILE_VARIABLE

_SECRETS_PATH = "/run/secrets/t2f"
_FINISHED_JOB_TTL_SECONDS = 3600
_DEPLOYER_VARIABLES = ("MLFLOW_TRACKING_URI", "MLFLOW_WORKSPACE")
# Prefect's workers copy their own settings into each job, unless the job's `env` sets them to null.
_WORKER_ONLY_VARIABLES = (
    "PREFECT_API_AUTH_STRING",
    "PREFECT_API_KEY",
    "PREFECT_SERVER_API_AUTH_STRING",
    "PREFECT_SERVER_DATABASE_CONNECTION_URL",
    "PREFECT_SERVER_DATABASE_PASSWORD",
    "PREFECT_HOME",
)


class ContainerOptions(NamedTuple):
    """The options of `t2f deploy` that apply to container pools."""

    image: str | None = None
    gpu_image: str | None = None
    secret: str | None = None
    namespace: str | None = None
    git_url: str | None = None
    branch: str | None = None


def build_container_variables(
    pool_type: str, options: ContainerOptions, defaults: Mapping[str, Any], uses_gpu: bool
) -> dict[str, Any]:
    """The job variables for a pool of `pool_type`, from `options` and from the file's and the pool's `defaults`."""
    image = (uses_gpu and options.gpu_image) or options.image or defaults.get("image")
    if not image or "prefecthq/prefect:" in image:
        raise InputError(f"--image: a {pool_type} pool needs an image that is built from t2f's Dockerfile")
    env: dict[str, str | None] = dict.fromkeys(_WORKER_ONLY_VARIABLES) | _read_locations(options, defaults)
    variables: dict[str, Any] = {"image": image, "command": "t2f job --container", "env": env}

    def extend_list(name: str, item: Any) -> None:
        variables[name] = [*(other for other in defaults.get(name, []) if other != item), item]

    if pool_type == "docker":
        variables["auto_remove"] = True
        if options.secret:
            if not PurePosixPath(options.secret).is_absolute():
                raise InputError(f"--secret: {options.secret} is not the absolute path of a file on the Docker host")
            extend_list("volumes", f"{options.secret}:{_SECRETS_PATH}:ro")
            env[SECRETS_FILE_VARIABLE] = _SECRETS_PATH
        return variables
    for option, name in {"--secret": options.secret, "--namespace": options.namespace}.items():
        if name and not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", name):
            raise InputError(f"{option}: {name} is not the name of a Kubernetes object")
    variables["finished_job_ttl"] = defaults.get("finished_job_ttl", _FINISHED_JOB_TTL_SECONDS)
    if options.namespace:
        variables["namespace"] = options.namespace
    if options.secret:
        extend_list("env_from", {"secretRef": {"name": options.secret}})
    if all(mount.get("mountPath") != "/dev/shm" for mount in defaults.get("volume_mounts", [])):
        # NCCL needs more shared memory than a container's 64 MiB.
        extend_list("volumes", {"name": "t2f-shm", "emptyDir": {"medium": "Memory"}})
        extend_list("volume_mounts", {"name": "t2f-shm", "mountPath": "/dev/shm"})
    return variables


def _read_locations(options: ContainerOptions, defaults: Mapping[str, Any]) -> dict[str, str | None]:
    """The variables that tell a job, which starts in an empty directory, where git and MLflow are."""
    git_url, branch = options.git_url, options.branch
    if not git_url:
        try:
            git_url = run_git("remote", "get-url", "origin")
        except StageError as error:
            raise InputError("--git-url: not set, and this directory has no git remote origin") from error
        branch = branch or get_current_branch()
    env = {name: os.environ[name] for name in _DEPLOYER_VARIABLES if os.environ.get(name)}
    env |= {name: value for name, value in defaults.get("env", {}).items() if name in _DEPLOYER_VARIABLES}
    tracking_uri = env.get("MLFLOW_TRACKING_URI", "")
    if not tracking_uri.startswith(("http://", "https://")):
        raise InputError("MLFLOW_TRACKING_URI: must be the HTTP address at which jobs reach the MLflow server")
    require_url_without_password(tracking_uri, "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD")
    require_url_without_password(git_url, "T2F_GIT_USERNAME and T2F_GIT_PASSWORD")
    return {**env, GIT_URL_VARIABLE: git_url, BRANCH_VARIABLE: branch}
