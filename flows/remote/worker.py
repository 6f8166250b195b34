"""A pool's worker: one slot for stages and, if the pool has the queue, a separate one for parent runs."""

import asyncio
import fcntl
import os
import signal
import socket

from prefect import get_client
from prefect.exceptions import ObjectNotFound
from prefect.workers.process import ProcessWorker

from t2f_core.errors import InputError
from t2f_flows import RUNS_QUEUE, STAGES_QUEUE, qualify_name
from t2f_flows.prefect_server import require_server
from t2f_flows.processes.termination import terminate_process_tree
from t2f_flows.remote.clone import WorkerConfig
from t2f_flows.remote.heartbeat import start_monitor
from t2f_tasks.workspace.commands import get_subprocess_environment


def run_worker(pool: str, config: WorkerConfig, heartbeat_timeout: float) -> None:
    """Run the flow runs of `pool` with `config` until a stop signal, and monitor all runs with `heartbeat_timeout`."""
    require_server()
    config.clones_directory.mkdir(parents=True, exist_ok=True)
    with (config.clones_directory / "worker.lock").open("w") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"{config.name}: a worker of this name is running here; choose another --name") from error
        os.environ.update(get_subprocess_environment() | config.to_environment())
        asyncio.run(_poll_queues(pool, f"{socket.gethostname()}-{config.name}", heartbeat_timeout))


async def _poll_queues(pool: str, name: str, heartbeat_timeout: float) -> None:
    queues = await _read_queue_names(pool)
    start_monitor(heartbeat_timeout, restart_parents=qualify_name(RUNS_QUEUE) in queues)
    interrupted = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signal_number, interrupted.set)
    tasks = [asyncio.create_task(interrupted.wait())]
    for queue in queues:
        worker = ProcessWorker(pool, [queue], name=f"{name}-{queue}", limit=1, create_pool_if_not_found=False)
        tasks.append(asyncio.create_task(worker.start()))
    finished_tasks, running_tasks = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    terminate_process_tree(os.getpid())  # this blocks the event loop, so no new flow run starts meanwhile
    for task in running_tasks:
        task.cancel()
    await asyncio.gather(*running_tasks, return_exceptions=True)
    for task in finished_tasks:
        task.result()


async def _read_queue_names(pool: str) -> list[str]:
    async with get_client() as client:
        try:
            names = {queue.name for queue in await client.read_work_queues(work_pool_name=pool)}
        except ObjectNotFound:
            names = set()
        if names and (pool_type := (await client.read_work_pool(pool)).type) != ProcessWorker.type:
            raise InputError(f"{pool}: is a {pool_type} pool; use `prefect worker start --pool {pool}`")
    queues = [queue for queue in map(qualify_name, (STAGES_QUEUE, RUNS_QUEUE)) if queue in names]
    if not queues:
        raise InputError(f"{pool}: the server has no such pool with this workspace's deployments; use `t2f deploy`")
    return queues
