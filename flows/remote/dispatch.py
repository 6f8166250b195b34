"""Starting a flow run for a stage in its pool, and waiting for the result."""

import threading
import time
from typing import Any

from prefect import get_client, get_run_logger
from prefect.client.schemas.filters import FlowRunFilter
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Cancelled

from t2f_core.errors import InputError
from t2f_flows import STAGE_FLOW, qualify_name
from t2f_flows.dvc.graph import Stage
from t2f_flows.dvc.lockfile import LockEntries
from t2f_flows.errors import StageCancelledError, StageError
from t2f_flows.remote.pools import get_variable_defaults
from t2f_flows.remote.resources import ResourceTable, build_resource_variables, select_resources
from t2f_flows.remote.stage_flow import BAD_INPUT_STATE, read_stage_result

_POLL_SECONDS = 3


class Dispatcher:
    def __init__(self, commit: str, wait_minutes: float, resources: ResourceTable) -> None:
        """Run stages at `commit` with `resources`, and cancel one whose pool has had no worker for `wait_minutes`."""
        self._resources = resources
        self._commit = commit
        self._wait_minutes = wait_minutes
        self.stopped = threading.Event()

    def run_stage(self, name: str, stage: Stage, upstream: LockEntries) -> str:
        """Have a worker of `stage`'s pool run the stage `name` on the outputs in `upstream`. Returns its entry."""
        with get_client(sync_client=True) as client:
            run = self._find_or_create_run(client, name, stage, upstream)
            state = self._wait_for_final_state(client, run, stage.pool)
            if state.is_completed():
                return read_stage_result(client, run.id)
        message = f"{name}: {state.message or state.name}"
        if state.name == BAD_INPUT_STATE:
            raise InputError(message)
        raise StageCancelledError(message) if state.is_cancelled() else StageError(message)

    def _find_or_create_run(self, client: Any, name: str, stage: Stage, upstream: LockEntries) -> Any:
        """A restarted parent reuses the runs that it created, unless they failed."""
        parameters = {"name": name, "commit": self._commit, "upstream": upstream}
        reusable_filter = FlowRunFilter(
            parent_flow_run_id={"any_": [flow_run.id]},
            name={"any_": [name]},
            state={"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING", "COMPLETED"]}},
        )
        for run in client.read_flow_runs(flow_run_filter=reusable_filter):
            if run.parameters == parameters:
                return run
        deployment_name = f"{STAGE_FLOW}/{qualify_name(stage.pool)}"
        try:
            deployment = client.read_deployment_by_name(deployment_name)
        except ObjectNotFound as error:
            message = f"{name}: its pool is {stage.pool}, and there is no deployment {deployment_name}"
            raise InputError(message) from error
        pool = client.read_work_pool(deployment.work_pool_name)
        resources = select_resources(self._resources, stage.pool, name, stage.study)
        defaults = get_variable_defaults(pool) | deployment.job_variables
        variables = build_resource_variables(resources, pool.type, defaults)
        return run_deployment(
            deployment.id, parameters=parameters, flow_run_name=name, job_variables=variables, timeout=0
        )

    def _wait_for_final_state(self, client: Any, run: Any, pool: str) -> Any:
        last_worker_time = time.monotonic()
        while not run.state.is_final():
            if self.stopped.wait(_POLL_SECONDS):
                raise StageCancelledError(f"{run.name}: the parent run has ended")
            try:
                run = client.read_flow_run(run.id)
                if not run.state.is_scheduled() or _has_worker(client, run):
                    last_worker_time = time.monotonic()
                elif time.monotonic() - last_worker_time > 60 * self._wait_minutes:
                    message = f"the {pool} pool has had no worker for {self._wait_minutes:g} minutes"
                    client.set_flow_run_state(run.id, Cancelled(message=message))
            except ObjectNotFound as error:
                raise StageCancelledError(f"{run.name}: its flow run was deleted") from error
            except Exception as error:  # the stage continues while the server is unreachable
                get_run_logger().warning("Could not read the state of %s: %s", run.name, error)
        return run.state


def _has_worker(client: Any, run: Any) -> bool:
    queue = client.request("GET", "/work_queues/{id}", path_params={"id": run.work_queue_id})
    return bool(queue.json()["status"] == "READY")
