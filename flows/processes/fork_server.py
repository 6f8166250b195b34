"""A process that imports the large libraries once and forks each `t2f stage` command, saving about 10 s a stage.

It imports no stage code and runs no computation, so a forked stage starts from the same state as a new process.
"""

import ctypes
import gc
import json
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from importlib.metadata import distribution
from multiprocessing.context import ForkProcess

from t2f_flows.processes.command import Command, Process, Spawner, spawn_subprocess
from t2f_flows.processes.termination import terminate_process_tree

_STAGE_COMMAND = re.compile(r"t2f stage [\w@/.-]+")
_MIN_STAGE_COUNT = 3  # for fewer stages, new processes import less in total than the server does
_CUDA_ERROR_NOT_INITIALIZED = 3
_PRELOADED_MODULES = (
    "pandas",
    "pyarrow.parquet",
    "torch._dynamo",  # every optimizer imports it
    "timm",
    "transformers.modeling_utils",
    "transformers.models.auto.tokenization_auto",
    "mlflow.store.tracking.sqlalchemy_store",
)


class _ForkedProcess:
    def __init__(self, server_pid: int, channel: socket.socket) -> None:
        self.pid = server_pid  # the root of the process tree to terminate
        self._channel = channel

    def wait(self) -> int:
        with self._channel, suppress(ConnectionError, ValueError):  # no reply means that the server was terminated
            return int(self._channel.recv(16))
        return -signal.SIGTERM


@contextmanager
def start_fork_server(shell_commands: Collection[object]) -> Iterator[Spawner]:
    """Yield the spawner for a run of `shell_commands`, which uses a fork server if enough of them are t2f's stages."""
    stage_count = sum(bool(_STAGE_COMMAND.fullmatch(str(command))) for command in shell_commands)
    if stage_count < _MIN_STAGE_COUNT or sys.platform != "linux":  # macOS's system libraries are not fork-safe
        yield spawn_subprocess
        return
    control, server_end = socket.socketpair()
    with server_end:
        arguments = [sys.executable, "-P", "-m", __name__, str(server_end.fileno())]
        server = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, pass_fds=[server_end.fileno()])
    with server, control:
        try:
            yield partial(_request_fork, server.pid, control)
        finally:
            terminate_process_tree(server.pid)


def _request_fork(server_pid: int, control: socket.socket, command: Command, output_fd: int) -> Process:
    shell_command = command.arguments[-1]
    if _STAGE_COMMAND.fullmatch(shell_command):
        channel, server_end = socket.socketpair()
        with suppress(ConnectionError):  # the server has exited
            with server_end:
                socket.send_fds(control, [b"\0"], [server_end.fileno(), output_fd])
            channel.sendall(json.dumps(command._replace(arguments=shell_command.split())).encode() + b"\n")
            return _ForkedProcess(server_pid, channel)
        channel.close()
    return spawn_subprocess(command, output_fd)


def _preload_libraries() -> None:
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # lets an import ask for a GPU without initialising CUDA
    gc.disable()
    for module_name in _PRELOADED_MODULES:
        with suppress(Exception):  # a stage that needs the module reports the error
            import_module(module_name)
    gc.freeze()  # a collection in a child would copy every page that holds these objects
    gc.enable()


def _is_cuda_initialized() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _CUDA_ERROR_NOT_INITIALIZED)


def _serve_requests(control: socket.socket, is_fork_safe: bool) -> None:
    """Fork for each request, until the other end of `control` is closed."""
    # The only other threads belong to OpenBLAS and jemalloc, which both handle fork.
    while fds := socket.recv_fds(control, 1, 2)[1]:
        ForkProcess(target=_handle_request, args=(control, *fds, is_fork_safe)).start()
        for fd in fds:
            os.close(fd)


def _handle_request(control: socket.socket, channel_fd: int, output_fd: int, is_fork_safe: bool) -> None:
    """Read a command from `channel_fd`, run it in a child that writes to `output_fd`, and reply with its status."""
    control.close()
    with socket.socket(fileno=channel_fd) as channel, channel.makefile() as request, suppress(ConnectionError):
        command = Command(*json.loads(request.readline()))
        process = ForkProcess(target=_execute_command, args=(command, output_fd, is_fork_safe))
        process.start()
        os.close(output_fd)
        process.join()
        channel.sendall(str(process.exitcode).encode())


def _execute_command(command: Command, output_fd: int, is_fork_safe: bool) -> None:
    os.dup2(output_fd, sys.stdout.fileno())
    os.dup2(output_fd, sys.stderr.fileno())
    os.chdir(command.cwd)
    os.environ.clear()
    os.environ.update(command.env)
    sys.argv = list(command.arguments)
    if not is_fork_safe:
        os.execvp(sys.argv[0], sys.argv)
    distribution("t2f").entry_points["t2f"].load()()


if __name__ == "__main__":
    _preload_libraries()
    # A forked child cannot use CUDA once its parent has initialised it.
    _serve_requests(socket.socket(fileno=int(sys.argv[1])), is_fork_safe=not _is_cuda_initialized())
    os._exit(0)  # finalising frozen objects would print leak warnings
