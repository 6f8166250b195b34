"""Detecting flow runs whose machine has failed, from the heartbeat events that Prefect's engine emits.

A Prefect automation could do so too, but it would crash every run after a server outage, and miss pending runs.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.context import FlowRunContext
from prefect.events.filters import EventFilter
from prefect.states import Crashed, Failed, Scheduled

from t2f_flows import PARENT_FLOW, RUNS_QUEUE, STAGE_FLOW, STAGES_QUEUE, qualify_name
from t2f_flows.processes.termination import terminate_process_tree

log = logging.getLogger(__name__)

_POLL_SECONDS = 5
_MAX_RESTARTS = 3
_RESTARTING_STATE = "Restarting"
_PENDING_TIMEOUT_FACTOR = 3  # a pending run emits no heartbeats yet
_MAX_CLOCK_SKEW = timedelta(days=1)


@contextmanager
def exit_if_superseded() -> Iterator[None]:
    """Terminate this process if the server ends or reschedules its flow run, as after a network partition."""
    context = FlowRunContext.get()
    run = context.client.read_flow_run(context.flow_run.id)
    finished = threading.Event()
    threading.Thread(target=_poll_own_run, args=(run.id, run.run_count, finished), daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _poll_own_run(run_id: UUID, run_count: int, finished: threading.Event) -> None:
    with get_client(sync_client=True) as client:
        while not finished.wait(_POLL_SECONDS):
            try:
                run = client.read_flow_run(run_id)
            except Exception as error:
                log.warning("Could not read this flow run from the Prefect server: %s", error)
                continue
            is_rescheduled = run.run_count != run_count or run.state.is_scheduled() or run.state.is_pending()
            if (is_rescheduled or run.state.is_final()) and not finished.is_set():
                terminate_process_tree(os.getpid(), timeout=0)
                os._exit(0)  # a normal exit would report a state, overwriting that of the next attempt


def start_monitor(timeout: float, restart_parents: bool) -> None:
    """Mark the workspace's runs as crashed after `timeout` seconds with no heartbeat, in a background thread.

    It reschedules crashed parent runs if `restart_parents`.
    """
    threading.Thread(target=_monitor_runs, args=(timeout, restart_parents), daemon=True).start()


def _monitor_runs(timeout: float, restart_parents: bool) -> None:
    # When each (run, state, heartbeat count) was first read. Only this process's clock is used, so skew is harmless.
    first_read_times: dict[tuple[UUID, UUID, int], float] = {}
    with get_client(sync_client=True) as client:
        while True:
            time.sleep(_POLL_SECONDS)
            try:
                runs = _read_runs(client, [PARENT_FLOW, STAGE_FLOW], ["PENDING", "RUNNING"])
                # A container may wait for a node or an image for any time, and its worker reports its failure.
                runs = [run for run in runs if run.state.is_running() or _is_in_process_pool(client, run)]
                keys = [(run.id, run.state_id, _count_heartbeats(client, run.id)) for run in runs]
                now = time.monotonic()
                first_read_times = {key: first_read_times.get(key, now) for key in keys}
                for run, key in zip(runs, keys, strict=True):
                    elapsed = now - first_read_times[key]
                    if elapsed > timeout * (_PENDING_TIMEOUT_FACTOR if run.state.is_pending() else 1):
                        message = f"No heartbeat for {elapsed:.0f} s."
                        log.warning("%s: %s", run.name, message)
                        client.set_flow_run_state(run.id, Crashed(message=message))
                if restart_parents:
                    _restart_crashed_parents(client)
            except Exception as error:
                first_read_times = {}  # an unreachable server receives no heartbeats
                log.warning("Could not check the runs on the Prefect server: %s", error)


def _read_runs(client: Any, flow_names: list[str], state_types: list[str]) -> list[Any]:
    queue_names = [qualify_name(RUNS_QUEUE), qualify_name(STAGES_QUEUE)]
    run_filter = FlowRunFilter(work_queue_name={"any_": queue_names}, state={"type": {"any_": state_types}})
    return list(client.read_flow_runs(flow_filter=FlowFilter(name={"any_": flow_names}), flow_run_filter=run_filter))


def _is_in_process_pool(client: Any, run: Any) -> bool:
    return bool(client.read_work_pool(run.work_pool_name).type == "process")


def _count_heartbeats(client: Any, run_id: UUID) -> int:
    event_filter = EventFilter(
        occurred={"until": datetime.now(UTC) + _MAX_CLOCK_SKEW},
        event={"name": ["prefect.flow-run.heartbeat"]},
        resource={"id": [f"prefect.flow-run.{run_id}"]},
    )
    return int(client.read_events(event_filter, limit=1).total)


def _restart_crashed_parents(client: Any) -> None:
    for run in _read_runs(client, [PARENT_FLOW], ["CRASHED"]):
        if run.work_queue_name != qualify_name(RUNS_QUEUE):
            continue
        restart_count = sum(state.name == _RESTARTING_STATE for state in client.read_flow_run_states(run.id))
        if restart_count < _MAX_RESTARTS:
            client.set_flow_run_state(run.id, Scheduled(name=_RESTARTING_STATE, message=run.state.message))
        else:
            client.set_flow_run_state(run.id, Failed(message=f"Crashed {restart_count + 1} times. {run.state.message}"))
