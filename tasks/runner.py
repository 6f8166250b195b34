"""Running one stage by its name in `dvc.yaml`, in one process or in several."""

import ctypes
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from t2f_core.errors import InputError
from t2f_tasks.common.checkpoints import manage_checkpoints
from t2f_tasks.stages import link
from t2f_tasks.studies import STUDIES
from t2f_tasks.workspace.commands import get_subprocess_environment
from t2f_tasks.workspace.experiment_copy import link_model_files
from t2f_tasks.workspace.params import Params, load_params
from t2f_tasks.workspace.stage_table import get_stage_spec, list_stage_names

_PR_SET_PDEATHSIG = 1
_ERROR_DELAY_SECONDS = 20


def run_stage(name: str) -> None:
    """Run the stage `name` in the current directory, whether or not it is stale."""
    link_model_files()
    if "TORCHELASTIC_RUN_ID" in os.environ:
        with _guard_torchrun_worker(), manage_checkpoints(name):
            _run_rank(name)
        return
    params = load_params()
    entry_point = _import_entry_point(name, params)
    if "/" not in name:
        link.run_stage(params)  # a model file may have been added since the link stage ran
    if name in ("link", "code"):  # these take no context, which would import PyTorch
        entry_point(params)
    elif (process_count := _get_process_count(name, params)) > 1:
        _launch_processes(name, params, process_count)
    else:
        from t2f_tasks.workspace.context import Context

        with manage_checkpoints(name):
            entry_point(Context(name, params))


def _import_entry_point(name: str, params: Params) -> Callable[[Any], None]:
    base_name = name.partition("@")[0]
    study, _, step = base_name.partition("/")
    if study in STUDIES:
        steps = import_module(f"t2f_tasks.studies.{study}").STEPS
        if step not in steps:
            raise InputError(f"{name}: no such stage; the steps of {study} are {', '.join(steps)}")
        return steps[step]
    stage_names = list_stage_names(params.train_mapper.names)
    if name not in stage_names:
        raise InputError(f"{name}: no such stage; the stages are {', '.join(stage_names)}")
    return import_module(f"t2f_tasks.stages.{base_name}").run_stage


def _get_process_count(name: str, params: Params) -> int:
    """The number of processes on this host. It is not in params.yaml, so changing it makes no stage stale."""
    requested = os.environ.get("T2F_PROCESSES") or "1"
    if not requested.isdecimal() or int(requested) < 1:
        raise InputError(f"T2F_PROCESSES: {requested} is not a whole number above 0")
    is_import_only = name == "generator" and not params.generator.training.total_kimg
    return int(requested) if get_stage_spec(name).splittable and not is_import_only else 1


def _launch_processes(name: str, params: Params, process_count: int) -> None:
    from t2f_core.runtime.device import Runtime
    from t2f_core.runtime.torchrun import check_devices, launch_processes

    check_devices(Runtime.from_options(params.runtime.device, "fp32").device, process_count)
    executable = shutil.which("t2f", path=get_subprocess_environment()["PATH"]) or "t2f"
    launch_processes([executable, "stage", name], process_count)


@contextmanager
def _guard_torchrun_worker() -> Iterator[None]:
    if sys.platform == "linux":
        # Workers run in their own sessions, so they would otherwise survive a SIGKILL of torchrun and keep training.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    try:
        yield
    except Exception:
        if os.environ["LOCAL_RANK"] != "0":
            # If local rank 0 has failed too, torchrun terminates this rank during the delay: the error prints once.
            time.sleep(_ERROR_DELAY_SECONDS)
        raise


def _run_rank(name: str) -> None:
    params = load_params()
    names = [each for each in list_stage_names(params.train_mapper.names) if get_stage_spec(each).splittable]
    if name not in names:
        raise InputError(f"{name}: cannot be split, so run it without torchrun; only {', '.join(names)} can")
    from t2f_core.runtime.device import Runtime
    from t2f_core.runtime.torchrun import join_process_group
    from t2f_tasks.workspace.context import Context

    entry_point = _import_entry_point(name, params)
    with join_process_group(Runtime.from_options(params.runtime.device, "fp32").device) as distributed:
        entry_point(Context(name, params, distributed))
