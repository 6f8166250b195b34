"""The parent flow behind the deployments: pull, send each stale stage to its pool, and commit dvc.lock."""

from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.runtime import flow_run

from t2f_flows import PARENT_FLOW
from t2f_flows.artifacts import publish_artifacts
from t2f_flows.dvc.graph import prepare_studies, read_graph
from t2f_flows.dvc.lockfile import LockEntries, read_lock_entries, write_lock_entries
from t2f_flows.dvc.repository import require_remote
from t2f_flows.dvc.transfer import pull_and_find_stale, pull_outputs
from t2f_flows.local import should_retry, wait_for_stages
from t2f_flows.remote.clone import Clone, enter_clone, is_container_job
from t2f_flows.remote.dispatch import Dispatcher
from t2f_flows.remote.heartbeat import exit_if_superseded, start_monitor
from t2f_flows.remote.resources import validate_resources
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import load_params

_HEARTBEAT_TIMEOUT_SECONDS = 120
_TASK_OPTIONS: dict[str, Any] = {
    "retries": 3,
    "retry_delay_seconds": [5, 30, 120],
    "retry_condition_fn": should_retry,
    "cache_policy": NO_CACHE,
    "persist_result": False,
}


class Plan:
    def __init__(self, clone: Clone, targets: list[str]) -> None:
        """Check out the branch's tip in `clone`, and find which stages of `targets` are stale there."""
        logger = get_run_logger()
        clone.check_out_commit()
        require_remote()
        if targets:
            prepare_studies(targets, load_params().profile)
        self.graph = read_graph(targets)
        studies = sorted({stage.study for stage in self.graph.values() if stage.study})
        study_directories = [paths.STUDIES / study for study in studies]
        self.commit = clone.push_changes(study_directories, f"Add the files of {', '.join(studies)}")
        self.committed_entries = read_lock_entries(self.graph)
        self.stale_names = pull_and_find_stale(self.graph, logger.info, clone.spawn)
        self.entries = read_lock_entries(self.graph)
        logger.info("At %s, stale: %s", self.commit[:12], ", ".join(sorted(self.stale_names)) or "nothing")


@task(name="pull", **_TASK_OPTIONS)
def _create_plan(clone: Clone, targets: list[str]) -> Plan:
    return Plan(clone, targets)


@task(name="stage", task_run_name="{name}", **_TASK_OPTIONS)
def _update_stage(name: str, plan: Plan, dispatcher: Dispatcher, upstream_results: list[LockEntries]) -> LockEntries:
    """Returns the lock entries of the stage `name` and of all the stages upstream of it."""
    upstream = {address: entry for entries in upstream_results for address, entry in entries.items()}
    stage = plan.graph[name]
    has_new_input = any(upstream[address] != plan.entries.get(address) for address in stage.upstream_names)
    if name in plan.stale_names or has_new_input:
        return upstream | {name: dispatcher.run_stage(name, stage, upstream)}
    return upstream | {name: plan.entries[name]}


@task(name="collect", **_TASK_OPTIONS)
def _collect_outputs(entries: LockEntries) -> None:
    """Pulling every output verifies that the remote has each file that dvc.lock will name."""
    pull_outputs(entries)


@task(name="commit", **_TASK_OPTIONS)
def _commit_entries(clone: Clone, entries: LockEntries, message: str) -> None:
    """Commit on the branch's tip, which may have moved. An entry records its inputs' digests, so it stays valid."""
    clone.check_out_commit()
    commit = clone.push_changes(write_lock_entries(entries), message)
    get_run_logger().info("The results are at %s", commit[:12])


@flow(name=PARENT_FLOW, persist_result=False)
def run_pipeline(
    targets: list[str] | None = None, wait_minutes: float = 60, resources: dict[str, dict[str, float]] | None = None
) -> None:
    """Bring the stages or studies in `targets` (by default, the pipeline) up to date on workers, and push dvc.lock.

    A stage fails once its pool has had no worker for `wait_minutes`. `resources` holds the requests of container
    jobs, by pool, study or stage.
    """
    validate_resources(resources or {}, "resources")
    if is_container_job():  # there may be no `t2f worker` to notice a stage whose node has failed
        start_monitor(_HEARTBEAT_TIMEOUT_SECONDS, restart_parents=False)
    with exit_if_superseded(), enter_clone("parent") as clone:
        plan = _create_plan(clone, targets or [])
        entries = _update_stages(plan, Dispatcher(plan.commit, wait_minutes, resources or {}))
        _collect_outputs(entries)
        publish_artifacts(plan.graph)
        new_entries = {name: entry for name, entry in entries.items() if entry != plan.committed_entries.get(name)}
        if new_entries:
            subject = f"Record the results of {', '.join(targets or ['the pipeline'])}"
            _commit_entries(clone, new_entries, f"{subject}\n\nRun at {plan.commit} by Prefect flow run {flow_run.id}.")


def _update_stages(plan: Plan, dispatcher: Dispatcher) -> LockEntries:
    futures: dict[str, PrefectFuture[LockEntries]] = {}
    try:
        for name, stage in plan.graph.items():
            upstream = [futures[upstream_name] for upstream_name in stage.upstream_names]
            futures[name] = _update_stage.submit(name, plan, dispatcher, upstream)
        wait_for_stages(futures.values())
    finally:
        dispatcher.stopped.set()
    return {name: future.result()[name] for name, future in futures.items()}
