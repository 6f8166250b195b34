"""A stage's MLflow run, with its parameters, input digests and tags."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest, compute_file_digest
from t2f_core.runtime.distributed import DistributedContext
from t2f_tasks.tracking.record import COMMIT_TAG, RunHeader
from t2f_tasks.tracking.runs import TrackedRun, record_run
from t2f_tasks.tracking.system_metrics import log_system_metrics
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.stage_table import get_code_list_path, get_stage_spec


class _NullRun(TrackedRun):
    """The run on ranks other than 0. It opens no store and logs nothing."""

    def __init__(self, header: RunHeader) -> None:
        self.header = header

    def log_metrics(self, *records: Mapping[str, float | None]) -> None:
        pass

    def log_image(self, image: Image.Image, name: str) -> None:
        pass


@contextmanager
def track_stage(
    context: Context, sections: list[str], inputs: list[Path], protocol: str = "training"
) -> Iterator[TrackedRun]:
    """Open the run of `context`'s stage under `protocol`, with the params `sections` and the digests of `inputs`."""
    header = build_run_header(context, select_params(context, sections), inputs, {"protocol": protocol})
    check_ranks_match(context.distributed, header)
    if not context.distributed.is_main_process:
        yield _NullRun(header)
        return
    with record_run(header, paths.LOGS / f"{context.stage}.json") as run, log_system_metrics(run.id):
        if get_stage_spec(context.stage).splittable:
            # Not part of the key, and set at each start: the run may resume with another number of processes.
            header["tags"]["processes"] = str(context.distributed.world_size)
            run.client.set_tag(run.id, "processes", header["tags"]["processes"])
        yield run


def check_ranks_match(distributed: DistributedContext, header: RunHeader) -> None:
    """Raise InputError if `header` differs between the ranks of `distributed`: each host has its own workspace."""
    local_values = {**header["params"], **header["inputs"], "the code": header["tags"]["code"], "runtime.threads": ""}
    main_values = distributed.broadcast_object(local_values)
    differing = sorted(key for key in local_values | main_values if local_values.get(key) != main_values.get(key))
    if distributed.all_reduce_any(bool(differing)):
        detail = f"in {', '.join(differing)}" if differing else "(another host's log names the keys)"
        advice = "give them the same commit and data"
        raise InputError(f"{header['stage']}: the hosts' workspaces differ {detail}; {advice}")


def select_params(context: Context, sections: Sequence[str]) -> dict[str, str]:
    """The `sections` of `context`'s params, with the seed and the resolution, by dotted key."""
    return {
        key: value
        for key, value in _flatten_params(context.params.model_dump(mode="json")).items()
        if any(f"{key}.".startswith(f"{section}.") for section in ["seed", "data.resolution", *sections])
    }


def build_run_header(
    context: Context, settings: Mapping[str, Any], inputs: Sequence[Path], tags: Mapping[str, str]
) -> RunHeader:
    """The header of a run in `context`. Its `key` covers `settings`, `inputs`, `tags`, the runtime and the code."""
    params = context.params
    settings = _flatten_params({**settings, "runtime": context.runtime.get_description()})
    code_list = get_code_list_path(context.stage)
    digests = {path.as_posix(): compute_file_digest(path) for path in inputs}
    tags = {
        "stage": context.stage,
        "system": context.variant or context.stage,
        "dataset": params.data.main,
        "seed": str(params.seed),
        "profile": params.profile,
        "synthetic": str(params.data.synthetic).lower(),
        "code": compute_file_digest(code_list) if code_list.exists() else "",
        **tags,
    }
    # With `threads: null`, the actual thread count depends on the number of processes, which may change on resume.
    is_splittable = get_stage_spec(context.stage).splittable
    configured_threads = {"runtime.threads": str(params.runtime.threads)} if is_splittable else {}
    key = compute_digest(settings | configured_threads, digests, tags)
    tags[COMMIT_TAG] = get_git_commit()
    return {"stage": context.stage, "key": key, "params": settings, "inputs": digests, "tags": tags}


def get_git_commit() -> str:
    result = subprocess.run(["git", "rev-parse", "--verify", "-q", "HEAD"], capture_output=True, text=True, check=False)
    return result.stdout.strip()


def _flatten_params(tree: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in tree.items():
        flat |= _flatten_params(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": str(value)}
    return flat
