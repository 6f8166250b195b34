"""Launching worker processes with torchrun, and joining their process group."""

import logging
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

from t2f_core.errors import InputError
from t2f_core.runtime.distributed import SINGLE_PROCESS, DistributedContext

LOOPBACK = "127.0.0.1"
_TIMEOUT = timedelta(minutes=30)  # the other ranks block while the main process saves or logs


def check_devices(device: torch.device, process_count: int) -> None:
    """Raise InputError unless this host can run `process_count` processes on `device`."""
    if device.type == "mps":
        raise InputError("runtime.device: training on mps cannot be split over processes")
    if device.type == "cuda" and process_count > torch.cuda.device_count():
        raise InputError(f"{process_count} processes need a GPU each, and this host has {torch.cuda.device_count()}")


@contextmanager
def join_process_group(device: torch.device) -> Iterator[DistributedContext]:
    """Join torchrun's group, over NCCL if `device` is CUDA, else gloo. Inside, `cuda` is the local rank's GPU."""
    if os.environ["WORLD_SIZE"] == "1":
        yield SINGLE_PROCESS
        return
    check_devices(device, int(os.environ["LOCAL_WORLD_SIZE"]))
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl", timeout=_TIMEOUT, device_id=device)
    else:
        dist.init_process_group("gloo", timeout=_TIMEOUT)
    # No `finally`: destroying the group would fail the other ranks before this one has reported its error.
    yield DistributedContext(dist.get_rank(), dist.get_world_size(), str(device))
    dist.barrier()
    dist.destroy_process_group()


@contextmanager
def open_rendezvous() -> Iterator[int]:
    """Yield the port of a TCPStore bound to loopback. torchrun's own store would listen on every interface."""
    listener = socket.create_server((LOOPBACK, 0))
    port = listener.getsockname()[1]
    store = dist.TCPStore(
        LOOPBACK, port, is_master=True, wait_for_workers=False, multi_tenant=True, master_listen_fd=listener.detach()
    )
    yield store.port


def launch_processes(command: Sequence[str], process_count: int) -> None:
    """Run `command` in `process_count` local processes. Exits with a failed worker's code: for entry points only."""
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import parse_args, run

    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // process_count)))
    logging.disable(logging.ERROR)  # torchrun's failure report would obscure the worker's error message
    with open_rendezvous() as port, tempfile.TemporaryDirectory() as log_directory:
        options = [f"--nproc-per-node={process_count}", f"--master-addr={LOOPBACK}", f"--master-port={port}"]
        try:
            run(parse_args([*options, f"--log-dir={log_directory}", "--no-python", *command]))
        except SignalException as error:
            sys.exit(128 + error.sigval)
        except ChildFailedError as error:
            # After one failure torchrun sends SIGTERM to the other workers, so those exits sort last.
            failures = error.failures.values()
            cause = min(failures, key=lambda failure: (failure.exitcode == -signal.SIGTERM, failure.exitcode))
            if cause.exitcode < 0:
                raise ChildProcessError(f"process {cause.local_rank} was ended by {cause.signal_name()}") from error
            sys.exit(cause.exitcode)
