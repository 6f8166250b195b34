"""The lifetime of `t2f run`: one run per workspace, and no process that outlives it."""

import fcntl
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

from t2f_core.errors import InputError
from t2f_flows.processes.termination import find_processes, terminate_processes
from t2f_tasks.workspace import paths

# Set once a signal has asked the run to stop.
stop_requested = threading.Event()
# Set by a flow run, so that the shutdown waits for it to terminate its stages and report its final state.
flow_started = threading.Event()

_LOCK_PATH = paths.LOCAL / "run.lock"
_RUN_VARIABLE = "T2F_RUN_LOCK"  # inherited by every process of a run; its value identifies the lock file
_POLL_SECONDS = 0.1
_FLOW_TIMEOUT_SECONDS = 6
_TERMINATION_TIMEOUT_SECONDS = 2


def supervise_run(function: Callable[[], None]) -> None:
    """Call `function` as this workspace's only run. Raises InputError if another is in progress.

    On SIGINT, SIGTERM or SIGHUP, the run's processes are terminated, and this one exits with 128 + the signal number.
    """
    _LOCK_PATH.parent.mkdir(exist_ok=True)
    with _LOCK_PATH.open("a") as lock_file, ExitStack() as cleanup:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"{Path.cwd()}: another `t2f run` is already running here") from error
        lock_status = os.fstat(lock_file.fileno())
        lock_id = f"{lock_status.st_dev}:{lock_status.st_ino}"
        _terminate_run_processes(lock_id)  # the orphans of a run that received SIGKILL
        os.environ[_RUN_VARIABLE] = lock_id
        cleanup.callback(os.environ.pop, _RUN_VARIABLE)

        received_signals = _capture_signals(cleanup)
        outcome: Future[None] = Future()
        thread = threading.Thread(target=_call_without_sigint, args=(function, outcome), daemon=True)
        thread.start()
        while thread.is_alive() and not received_signals:
            thread.join(_POLL_SECONDS)
        if received_signals:
            _shut_down(thread, lock_id, received_signals[0])
        outcome.result()


def _capture_signals(cleanup: ExitStack) -> list[int]:
    """A list to which each stop signal's number is appended, until `cleanup` restores the previous handlers."""
    received_signals: list[int] = []

    def request_stop(signal_number: int, _frame: object) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:  # Event.set is not reentrant
            stop_requested.set()

    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal_numbers.append(signal.SIGHUP)
    for signal_number in signal_numbers:
        previous_handler = signal.signal(signal_number, request_stop)
        cleanup.callback(signal.signal, signal_number, previous_handler)
    return received_signals


def _call_without_sigint(function: Callable[[], None], outcome: Future[None]) -> None:
    # A terminal sends SIGINT to the whole process group. Subprocesses inherit this mask, so the temporary Prefect
    # server stays up to record the cancellation.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        function()
    except BaseException as error:
        outcome.set_exception(error)
    else:
        outcome.set_result(None)


def _shut_down(thread: threading.Thread, lock_id: str, signal_number: int) -> NoReturn:
    with suppress(OSError):  # after SIGHUP the terminal is gone
        message = f"t2f: stopped by {signal.Signals(signal_number).name}; repeat the command to resume"
        print(message, file=sys.stderr, flush=True)
    if flow_started.is_set():
        thread.join(_FLOW_TIMEOUT_SECONDS)
    # Prefect's threads would log tracebacks as their server terminates.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    _terminate_run_processes(lock_id)
    os._exit(128 + signal_number)  # a normal exit would join the tasks that are in a retry delay


def _terminate_run_processes(lock_id: str) -> None:
    terminate_processes(find_processes(_RUN_VARIABLE, lock_id), _TERMINATION_TIMEOUT_SECONDS)
