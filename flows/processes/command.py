"""Running subprocesses: stage commands, whose output is streamed and which can be stopped, and git."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from t2f_flows.errors import ERROR_FILE_VARIABLE, StageError, read_error_record
from t2f_flows.processes.supervisor import stop_requested
from t2f_flows.processes.termination import terminate_process_tree
from t2f_tasks.workspace.commands import get_subprocess_environment

_STOP_POLL_SECONDS = 0.2
_STOP_TIMEOUT_SECONDS = 3
# The helper's shell expands the variables, so the password is in no command line or file.
_CREDENTIAL_HELPER = r'!printf "username=%s\npassword=%s\n" "${T2F_GIT_USERNAME:-git}" "$T2F_GIT_PASSWORD"; :'
_CREDENTIAL_OPTIONS = ("-c", "credential.helper=", "-c", f"credential.helper={_CREDENTIAL_HELPER}")


class Command(NamedTuple):
    arguments: Sequence[str]
    env: Mapping[str, str]
    cwd: str = "."


class Process(Protocol):
    pid: int

    def wait(self) -> int: ...


type LineLogger = Callable[[str], None]
type Spawner = Callable[[Command, int], Process]


def spawn_subprocess(command: Command, output_fd: int, pass_fds: Sequence[int] = ()) -> Process:
    """Start `command`, writing to `output_fd`. It inherits the descriptors in `pass_fds`, and so their locks."""
    return subprocess.Popen(
        command.arguments, env=command.env, cwd=command.cwd, stdout=output_fd, stderr=output_fd, pass_fds=pass_fds
    )


def run_command(command: Command, log_line: LineLogger, spawn: Spawner = spawn_subprocess) -> None:
    """Start `command` with `spawn`, and pass each line of its output to `log_line`.

    If it fails, raises the InputError or StageError that it recorded, or else a StageError with its exit status.
    """
    read_fd, write_fd = os.pipe()
    finished = threading.Event()
    with open(read_fd, errors="replace") as output, tempfile.NamedTemporaryFile() as error_file:
        env = {**command.env, "PATH": get_subprocess_environment()["PATH"], ERROR_FILE_VARIABLE: error_file.name}
        with open(write_fd, "wb"):  # closing this process's copy lets the reader reach EOF
            process = spawn(command._replace(env=env), write_fd)
        try:
            threading.Thread(target=_terminate_on_stop, args=(process.pid, finished), daemon=True).start()
            for line in filter(None, map(str.strip, output)):
                if not stop_requested.is_set():
                    log_line(line)
        except BaseException:  # a cancelled flow run must not wait for hours of training
            terminate_process_tree(process.pid)
            raise
        finally:
            exit_status = process.wait()
            finished.set()
        if exit_status:
            raise read_error_record(Path(error_file.name)) or StageError(f"exited with status {exit_status}")


def run_git(*arguments: str | Path) -> str:
    """Run git with `arguments` and return its output. Raises StageError if it fails."""
    env = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    command = ["git", *(_CREDENTIAL_OPTIONS if env.get("T2F_GIT_PASSWORD") else ()), *arguments]
    result = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        error_text = " ".join(line for line in result.stderr.splitlines() if not line.startswith("hint:"))
        raise StageError(f"git: {' '.join(error_text.split()) or f'exit status {result.returncode}'}")
    return result.stdout.strip()


def _terminate_on_stop(pid: int, finished: threading.Event) -> None:
    while not finished.wait(_STOP_POLL_SECONDS):
        if stop_requested.is_set():
            terminate_process_tree(pid, _STOP_TIMEOUT_SECONDS)
            return
