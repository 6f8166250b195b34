"""The commands that run stages in a workspace: `run` and `stage`."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from t2f_flows.errors import StageError

if TYPE_CHECKING:
    from t2f_flows.dvc.graph import Graph
    from t2f_tasks.workspace.params import Params

_TARGETS_HELP = "Default: every stage. The studies are table1, table2, table3, table4, figure3 and figure4."
_MAX_DEFAULT_JOBS = 4


def run_pipeline(
    targets: Annotated[list[str] | None, typer.Argument(metavar="[STAGE_OR_STUDY...]", help=_TARGETS_HELP)] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Stages at once. Default: cores / runtime.threads.")] = None,
) -> None:
    """Bring stages or studies, and what they need, up to date through Prefect."""
    from t2f_flows.processes.supervisor import supervise_run
    from t2f_tasks.workspace.params import load_params

    params = load_params()  # outside a workspace, fail before the lock file is created
    core_count = os.process_cpu_count() or 1
    default_jobs = max(1, min(_MAX_DEFAULT_JOBS, core_count // (params.runtime.threads or core_count)))
    supervise_run(lambda: _update_targets(targets or [], jobs or default_jobs, params))


def _update_targets(targets: list[str], jobs: int, params: Params) -> None:
    from t2f_flows.dvc.graph import plan_run, prepare_studies
    from t2f_flows.dvc.recovery import repair_workspace
    from t2f_tasks.stages import link
    from t2f_tasks.studies.files import render_study_files
    from t2f_tasks.tracking import local_store
    from t2f_tasks.workspace import paths
    from t2f_tasks.workspace.migrations import migrate_workspace

    migrate_workspace(lambda study: render_study_files(study, params.profile)["dvc.yaml"])
    repair_workspace()
    link.run_stage(params)  # so that DVC hashes this installation, even if another one created the workspace
    prepare_studies(targets, params.profile)
    graph, possibly_stale = plan_run(targets)
    if Path("mlflow.db").is_file():  # the workspace may have been moved, even if no stage is stale
        local_store.repair_artifact_paths(Path("mlflow.db"))
    if possibly_stale:
        _run_stale_stages(targets, jobs, graph, possibly_stale)
    else:
        print("Every stage is up to date.", file=sys.stderr)
    if "report" in graph:
        print(f"Faces:  {(paths.EVALUATIONS / 'flow/faces/grid.png').absolute()}")
        print(f"Report: {(paths.REPORTS / 'index.html').absolute()}")
    for report_path in (path for stage in graph.values() if stage.study for path in stage.report_paths):
        print(f"Wrote {report_path}")
    if "table4" in targets:
        print("Print the table with `t2f tables table4`.")


def _run_stale_stages(targets: list[str], jobs: int, graph: Graph, possibly_stale: set[str]) -> None:
    from t2f_flows.processes.fork_server import start_fork_server
    from t2f_tasks.tracking.urls import check_tracking_uri, remove_credentials

    check_tracking_uri(os.environ.get("MLFLOW_TRACKING_URI", ""))
    # The flow prints the stages' output itself. Prefect's console handler would repeat it, with tracebacks.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # The fork server does its imports while Prefect starts.
    with start_fork_server([graph[name].command for name in possibly_stale]) as spawn:
        import httpx

        from t2f_flows.local import run_flow
        from t2f_flows.prefect_server import check_server

        check_server()
        try:
            run_flow(targets, jobs, graph, possibly_stale, spawn)
        except httpx.HTTPError as error:
            cause = remove_credentials(str(error).partition("\n")[0])
            raise StageError(f"a request to the Prefect server failed: {cause}") from error


def run_single_stage(name: str) -> None:
    """Run one stage, stale or not. This is what dvc.yaml calls."""
    from t2f_tasks.runner import run_stage

    if "TORCHELASTIC_RUN_ID" not in os.environ:  # torchrun identifies the ranks that it terminated by their signal
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that the MLflow run is closed
    run_stage(name)
