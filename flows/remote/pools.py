"""Creating work pools, and adding t2f's variables to the job templates of Kubernetes pools."""

import copy
from importlib import import_module
from typing import Any

from prefect.client.schemas.actions import WorkPoolCreate, WorkPoolUpdate
from prefect.exceptions import ObjectNotFound

from t2f_core.errors import InputError

_WORKER_CLASSES = {
    "process": ("prefect.workers.process", "ProcessWorker"),
    "docker": ("prefect_docker.worker", "DockerWorker"),
    "kubernetes": ("prefect_kubernetes.worker", "KubernetesWorker"),
}
_CONTAINER = ("containers", 0)
_GPU_RESOURCE = "nvidia.com/gpu"
# The variables that Prefect's template lacks: each one's JSON type, and its paths in the pod's spec.
_KUBERNETES_VARIABLES: dict[str, tuple[str, list[tuple[str | int, ...]]]] = {
    "gpu_count": ("string", [(*_CONTAINER, "resources", kind, _GPU_RESOURCE) for kind in ("requests", "limits")]),
    "disk_request": ("string", [(*_CONTAINER, "resources", "requests", "ephemeral-storage")]),
    "env_from": ("array", [(*_CONTAINER, "envFrom")]),
    "volume_mounts": ("array", [(*_CONTAINER, "volumeMounts")]),
    "volumes": ("array", [("volumes",)]),
    "node_selector": ("object", [("nodeSelector",)]),
    "tolerations": ("array", [("tolerations",)]),
    "image_pull_secrets": ("array", [("imagePullSecrets",)]),
}


def plan_pool(client: Any, name: str, pool_type: str | None) -> Any:
    """The definition of the pool `name`: the server's, with t2f's variables, or else a new one of `pool_type`."""
    try:
        pool = client.read_work_pool(name)
    except ObjectNotFound:
        pool_type = pool_type or "process"
        template = _get_default_template(pool_type)
    else:
        if pool.type not in _WORKER_CLASSES or pool_type not in (None, pool.type):
            expected = pool_type or ", ".join(_WORKER_CLASSES)
            advice = "delete that pool, or name another in a copy of prefect.yaml"
            raise InputError(f"{name}: the server's pool has the type {pool.type}, not {expected}; {advice}")
        pool_type = pool.type
        template = copy.deepcopy(pool.base_job_template) or _get_default_template(pool.type)
    if pool_type == "kubernetes":
        _add_kubernetes_variables(name, template)
    return WorkPoolCreate(name=name, type=pool_type, base_job_template=template)


def save_pool(client: Any, pool: Any) -> None:
    """Create `pool`, or update only the job template of the existing one."""
    try:
        if client.read_work_pool(pool.name).base_job_template != pool.base_job_template:
            client.update_work_pool(pool.name, WorkPoolUpdate(base_job_template=pool.base_job_template))
    except ObjectNotFound:
        client.create_work_pool(pool)


def get_variable_defaults(pool: Any) -> dict[str, Any]:
    properties = pool.base_job_template.get("variables", {}).get("properties", {})
    return {name: schema["default"] for name, schema in properties.items() if schema.get("default") is not None}


def _get_default_template(pool_type: str) -> Any:
    module_name, class_name = _WORKER_CLASSES[pool_type]
    try:
        return getattr(import_module(module_name), class_name).get_default_base_job_template()
    except ImportError as error:
        raise InputError(f"--type {pool_type}: install t2f with its `{pool_type}` extra") from error


def _add_kubernetes_variables(pool_name: str, template: Any) -> None:
    """A constant that `template` has at a variable's path becomes its default, so other deployments are unchanged."""
    for name, (json_type, locations) in _KUBERNETES_VARIABLES.items():
        placeholder = f"{{{{ {name} }}}}"
        for *parent_keys, key in locations:
            try:
                node = template["job_configuration"]["job_manifest"]["spec"]["template"]["spec"]
                for parent_key in parent_keys:
                    node = node[parent_key] if isinstance(parent_key, int) else node.setdefault(parent_key, {})
                current = node.get(key, placeholder)
                schema = template["variables"]["properties"].setdefault(name, {"type": json_type, "title": name})
            except (LookupError, TypeError, AttributeError) as error:
                raise InputError(f"{pool_name}: its job template has no pod spec that can take {key}") from error
            if isinstance(current, str) and current != placeholder and "{{" in current:
                raise InputError(f"{pool_name}: its job template sets {key} to {current}; use {placeholder}")
            if current != placeholder:
                schema["default"] = str(current) if json_type == "string" else current
            node[key] = placeholder
