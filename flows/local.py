"""The flow behind `t2f run`: one Prefect task for each of DVC's stages, in the current directory."""

import contextvars
import sys
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from prefect import flow, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, wait
from prefect.runtime import flow_run
from prefect.states import Cancelled

from t2f_core.errors import InputError
from t2f_flows import PARENT_FLOW
from t2f_flows.artifacts import publish_artifacts
from t2f_flows.dvc.graph import Graph
from t2f_flows.dvc.repro import reproduce_stage
from t2f_flows.errors import StageCancelledError, StageError
from t2f_flows.events import announce_champion_change
from t2f_flows.processes.command import Spawner
from t2f_flows.processes.supervisor import flow_started, stop_requested

_STOPPED_MESSAGE = "Stopped by a signal."


def should_retry(_task: Any, _task_run: Any, state: Any) -> bool:
    """Prefect's retry condition: whether the error in `state` may be transient."""
    return not isinstance(state.data, InputError | StageCancelledError) and not stop_requested.is_set()


def wait_for_stages(futures: Iterable[PrefectFuture[Any]]) -> None:
    """Wait until every one of `futures` that can run has finished, then raise the error of the first that failed."""
    futures = list(futures)
    wait(futures)
    for future in futures:
        if future.state.is_failed() or future.state.is_crashed():
            future.result()


def run_flow(targets: list[str], jobs: int, graph: Graph, possibly_stale: Collection[str], spawn: Spawner) -> None:
    """Reproduce the `possibly_stale` stages of `graph`, `jobs` at a time, starting their commands with `spawn`.

    `targets` and `jobs` are recorded as the flow run's parameters.
    """

    @flow(name=PARENT_FLOW)
    def run_pipeline(targets: list[str], jobs: int) -> Any:
        flow_started.set()
        threading.Thread(target=contextvars.copy_context().run, args=(_cancel_on_stop,), daemon=True).start()
        slots = threading.Semaphore(jobs)
        futures: dict[str, PrefectFuture[None]] = {}
        for name, stage in graph.items():
            upstream = [futures[upstream_name] for upstream_name in stage.upstream_names]
            futures[name] = _run_stage.submit(name, name in possibly_stale, slots, spawn, wait_for=upstream)
        wait(list(futures.values()))
        if stop_requested.is_set():
            return Cancelled(message=_STOPPED_MESSAGE)
        wait_for_stages(futures.values())
        publish_artifacts(graph)
        return None

    run_pipeline(targets, jobs)


@task(
    name="run_stage",
    task_run_name="{name}",
    retries=2,
    retry_delay_seconds=[5, 30],
    retry_condition_fn=should_retry,
    cache_policy=NO_CACHE,
)
def _run_stage(name: str, is_possibly_stale: bool, slots: threading.Semaphore, spawn: Spawner) -> None:
    logger = get_run_logger()
    if not is_possibly_stale:
        logger.info("Up to date")
        return

    def log_line(line: str) -> None:
        logger.info("%s", line)
        sys.stderr.write(f"[{name}] {line}\n")

    with slots:
        if stop_requested.is_set():
            raise StageError(f"{name}: the run was stopped")
        log_line("started")
        try:
            with announce_champion_change(name, spawn) as observed_spawn:
                was_stale = reproduce_stage(name, log_line, observed_spawn)
        except (InputError, StageError) as error:
            if isinstance(error, StageError) and not stop_requested.is_set():
                log_line(f"failed: {error}")
            raise type(error)(f"{name}: {error}") from error
        log_line("finished" if was_stale else "up to date")


def _cancel_on_stop() -> None:
    """Report the cancellation at once: the process may exit while a task in a retry delay still blocks the flow."""
    stop_requested.wait()
    with suppress(Exception):  # an unreachable server must not add a traceback to the shutdown
        get_client(sync_client=True).set_flow_run_state(flow_run.id, Cancelled(message=_STOPPED_MESSAGE), force=True)
