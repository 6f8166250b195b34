"""Registering the pools and deployments of a prefect.yaml on the Prefect server."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml
from prefect import get_client
from prefect.client.schemas.schedules import CronSchedule

from t2f_core.errors import InputError
from t2f_flows import PARENT_FLOW, WORKSPACE_VARIABLE, qualify_name
from t2f_flows.prefect_server import require_server
from t2f_flows.remote.automations import read_webhook_url, register_automations
from t2f_flows.remote.containers import ContainerOptions, build_container_variables
from t2f_flows.remote.pools import get_variable_defaults, plan_pool, save_pool
from t2f_flows.remote.resources import PARENT_KEY, Resources, build_resource_variables, validate_resources

DEFAULT_PROJECT_PATH = Path(__file__).parents[1] / "prefect.yaml"

_PARENT_ENTRYPOINT = "t2f_flows.remote.parent_flow.run_pipeline"
_MOVED_ENTRYPOINTS = {
    "t2f_flows.scheduled.scheduled": _PARENT_ENTRYPOINT,
    "t2f_flows.one_stage.one_stage": "t2f_flows.remote.stage_flow.run_stage",
}


def register_deployments(project_path: Path, cron: str | None, pool_type: str | None, options: ContainerOptions) -> str:
    """Create or update the pools, deployments and automations for `project_path`. Returns a summary.

    `cron` replaces the nightly schedule, new pools get `pool_type`, and `options` apply to container pools.
    """
    project, pool_names = _read_project(project_path)
    resources = _pop_resources(project, project_path)
    if cron is not None:
        _set_nightly_schedule(project, cron)
    webhook_url = read_webhook_url()
    server_url = require_server()
    deployments = project["deployments"]
    parents = [deployment for deployment in deployments if deployment.get("entrypoint") == _PARENT_ENTRYPOINT]
    with get_client(sync_client=True) as client:
        pools = {name: plan_pool(client, name, pool_type) for name in pool_names}
        if any(pool.type != "process" for pool in pools.values()):
            for deployment in parents:
                deployment["parameters"] = {"resources": resources} | (deployment.get("parameters") or {})
        elif options.image or options.gpu_image or options.secret or options.namespace:
            raise InputError("--type: the pools are process pools, which take no image, secret or namespace")
        for deployment in deployments:
            resource_key = PARENT_KEY if deployment in parents else deployment["name"]
            pool = pools[deployment["work_pool"]["name"]]
            _configure_deployment(deployment, pool, Resources(**resources.get(resource_key, {})), options)
        for pool in pools.values():
            save_pool(client, pool)
        _run_prefect_deploy(project, project_path)
        saved_parents = [client.read_deployment_by_name(f"{PARENT_FLOW}/{parent['name']}") for parent in parents]
        for queue_id in {row.work_queue_id for row in saved_parents if pools[row.work_pool_name].type != "process"}:
            # One parent run at a time, as on a `t2f worker`: two would run the same stale stages.
            client.request("PATCH", "/work_queues/{id}", path_params={"id": queue_id}, json={"concurrency_limit": 1})
        has_webhook = register_automations(client, webhook_url, [row.id for row in saved_parents])
    summary = f"Registered {len(deployments)} deployments, in the pools {' and '.join(pools)}, on {server_url}"
    return summary + ("\nFailed runs and new champions are sent to the webhook." if has_webhook else "")


def _configure_deployment(deployment: Any, pool: Any, resources: Resources, options: ContainerOptions) -> None:
    """Give `deployment` the workspace's names, and the job variables that `pool` needs."""
    work_pool = dict(deployment["work_pool"])  # YAML anchors share it between deployments
    variables = dict(work_pool.get("job_variables") or {})
    env = dict(variables.get("env") or {})
    if pool.type != "process":
        defaults = get_variable_defaults(pool) | variables
        variables |= build_container_variables(pool.type, options, defaults, uses_gpu=resources.gpus > 0)
        env = variables["env"] | env
        if deployment.get("entrypoint") == _PARENT_ENTRYPOINT:  # a stage's requests are set on each of its runs
            variables |= build_resource_variables(resources, pool.type, defaults)
    if workspace := os.environ.get(WORKSPACE_VARIABLE):
        env[WORKSPACE_VARIABLE] = workspace
        deployment["tags"] = [*(deployment.get("tags") or []), workspace]
        work_pool["work_queue_name"] = qualify_name(work_pool.get("work_queue_name") or "default")
    deployment["name"] = qualify_name(deployment["name"])
    deployment["work_pool"] = work_pool | {"job_variables": variables | {"env": env}}


def _run_prefect_deploy(project: Any, project_path: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "prefect.yaml").write_text(yaml.safe_dump(project), encoding="utf-8")
        command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "deploy", "--all"]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if result.returncode:
        output_lines = (result.stderr.strip() or result.stdout.strip()).splitlines()
        raise InputError(f"{project_path}: `prefect deploy` failed: {' '.join(output_lines[-3:])}")


def _pop_resources(project: Any, project_path: Path) -> Any:
    """Remove `resources`, which is not a key of Prefect's, from `project`. The default is the packaged table."""
    if "resources" not in project:
        return yaml.safe_load(DEFAULT_PROJECT_PATH.read_bytes())["resources"]
    resources = project.pop("resources")
    validate_resources(resources, f"{project_path}: resources")
    return resources


def _read_project(path: Path) -> tuple[Any, list[str]]:
    try:
        project = yaml.safe_load(path.read_bytes())
        pools = {deployment["work_pool"]["name"] for deployment in project["deployments"]}
        entrypoints = [(deployment["name"], deployment.get("entrypoint")) for deployment in project["deployments"]]
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error}") from error
    except (KeyError, TypeError) as error:
        raise InputError(f"{path}: needs `deployments`, each with a `name` and a named `work_pool`") from error
    moved = sorted({entrypoint for _, entrypoint in entrypoints if entrypoint in _MOVED_ENTRYPOINTS})
    replacements = [f"{old} with {_MOVED_ENTRYPOINTS[old]}" for old in moved]
    if replacements:
        raise InputError(f"{path}: names entrypoints that have moved; replace {', and '.join(replacements)}")
    return project, sorted(pools)


def _set_nightly_schedule(project: Any, cron: str) -> None:
    try:
        CronSchedule(cron=cron)
    except ValueError as error:
        raise InputError(f"--cron: {cron!r} is not a cron expression, such as '0 2 * * *'") from error
    schedules = (schedule for deployment in project["deployments"] for schedule in deployment.get("schedules") or [])
    nightly_schedules = [schedule for schedule in schedules if schedule.get("slug") == "nightly"]
    if not nightly_schedules:
        raise InputError("--cron: no schedule has the slug nightly")
    for schedule in nightly_schedules:
        schedule["cron"] = cron
