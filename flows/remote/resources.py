"""The CPUs, memory, GPUs and disk that a job requests, and their job variables in each type of pool."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from t2f_core.errors import InputError

PARENT_KEY = "parent"

type ResourceTable = Mapping[str, Mapping[str, float]]  # by pool, study or stage


class Resources(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    cpus: float = Field(1, ge=0.01)
    memory_gib: float = Field(4, ge=0.01)
    gpus: int = Field(0, ge=0)
    disk_gib: float = Field(10, ge=0.01)


def validate_resources(table: object, subject: str) -> None:
    """Raise InputError, naming `subject` and the key, unless `table` is a valid ResourceTable."""
    try:
        TypeAdapter(dict[str, Resources]).validate_python(table)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join([subject, *map(str, first['loc'])])}: {first['msg']}") from error


def select_resources(table: ResourceTable, pool: str, address: str, study: str | None) -> Resources:
    """The entry of `pool` in `table`, overridden by those of `study` and of the stage at DVC's `address`."""
    name = f"{study}/{address.rpartition('.yaml:')[2]}" if study else address
    keys = (pool, study or "", name.partition("@")[0], name)
    return Resources.model_validate({field: value for key in keys for field, value in table.get(key, {}).items()})


def build_resource_variables(resources: Resources, pool_type: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The job variables that request `resources` in a pool of `pool_type`, whose other variables are `defaults`."""
    memory_mib = round(resources.memory_gib * 1024)
    variables: dict[str, Any]
    if pool_type == "kubernetes":
        variables = {
            "cpu_request": f"{resources.cpus:g}",
            "memory_request": f"{memory_mib}Mi",
            "memory_limit": f"{memory_mib}Mi",
            "disk_request": f"{round(resources.disk_gib * 1024)}Mi",
            **({"gpu_count": str(resources.gpus)} if resources.gpus else {}),
        }
    elif pool_type == "docker":
        options: dict[str, Any] = {"cpu_shares": round(resources.cpus * 1024), "shm_size": f"{memory_mib}m"}
        if resources.gpus:
            options["device_requests"] = [{"Count": resources.gpus, "Capabilities": [["gpu"]]}]
        options |= defaults.get("container_create_kwargs") or {}
        variables = {"mem_limit": f"{memory_mib}m", "container_create_kwargs": options}
    else:
        return {}
    return variables | ({"env": {"T2F_PROCESSES": str(resources.gpus)}} if resources.gpus > 1 else {})
