"""Reproducing one stage. DVC decides whether it runs and records its outputs; t2f starts its command."""

import threading
from contextvars import ContextVar
from typing import Any

from dvc.exceptions import ReproductionError
from dvc.stage import run as dvc_run
from dvc.stage.exceptions import MissingDataSource

from t2f_core.errors import InputError
from t2f_flows.dvc.repository import open_repository
from t2f_flows.errors import StageError
from t2f_flows.processes.command import Command, LineLogger, Spawner, run_command, spawn_subprocess

_dvc_lock = threading.Lock()  # DVC is not thread-safe, so a thread holds this except while its stage's command runs
_command_options: ContextVar[tuple[LineLogger, Spawner]] = ContextVar("command_options")
_run_with_dvc = dvc_run._run


def reproduce_stage(name: str, log_line: LineLogger, spawn: Spawner = spawn_subprocess, pull: bool = False) -> bool:
    """Do `dvc repro --single-item` for the stage `name`, with `--pull` if `pull`. Returns whether it was stale.

    `spawn` starts its command, and `log_line` receives the output. Raises InputError or StageError.
    """
    with _dvc_lock, _command_options.set((log_line, spawn)), open_repository() as repo:
        try:
            return bool(repo.reproduce(name, single_item=True, pull=pull))
        except ReproductionError as error:
            cause = error.__cause__
            if isinstance(cause, MissingDataSource):
                raise InputError(f"{name.removesuffix('.dvc')} is missing; use `dvc pull`") from cause
            error_class = InputError if isinstance(cause, InputError) else StageError
            raise error_class(str(cause)) from cause


def _run_stage_command(executable: str, shell_command: str, **popen_options: Any) -> None:
    options = _command_options.get(None)
    if options is None:
        _run_with_dvc(executable, shell_command, **popen_options)
        return
    command = Command(dvc_run._make_cmd(executable, shell_command), popen_options["env"], popen_options["cwd"])
    _dvc_lock.release()
    try:
        run_command(command, *options)
    finally:
        _dvc_lock.acquire()


dvc_run._run = _run_stage_command  # DVC has no public hook for starting a stage's command
