"""Terminating a process and its descendants."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

_POLL_SECONDS = 0.05


def terminate_process_tree(pid: int, timeout: float = 10) -> None:
    """Terminate process `pid` and its descendants, except the caller, and kill what is left after `timeout` seconds."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        terminate_processes([root, *root.children(recursive=True)], timeout)


def find_processes(variable: str, value: str) -> list[psutil.Process]:
    """The processes that were started with the environment variable `variable` set to `value`."""
    processes = psutil.process_iter(["environ"])
    return [process for process in processes if (process.info["environ"] or {}).get(variable) == value]


def terminate_processes(processes: Sequence[psutil.Process], timeout: float) -> None:
    """Send SIGTERM to `processes`, except the caller, and SIGKILL to those that still run after `timeout` seconds.

    None is reaped, so each one's parent can still read its exit status.
    """
    targets = [process for process in processes if process.pid != os.getpid()]
    for process in targets:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    deadline = time.monotonic() + timeout
    while any(map(_is_running, targets)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    for process in targets:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _is_running(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
