"""The commands that prepare, publish and check a study: `study`, `export` and `rerun`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from t2f_core.errors import InputError
from t2f_flows.cli.pipeline import run_pipeline

_STAGE_COMMAND_PREFIX = "t2f stage "


def write_study_files(
    names: Annotated[list[str], typer.Argument(metavar="STUDY...", help="table1, table2, table3, figure3 or figure4.")],
) -> None:
    """Write a study's params.yaml and dvc.yaml, to edit before it runs. Existing files are kept."""
    from t2f_tasks.studies import ALIASES, STUDIES
    from t2f_tasks.studies.files import write_study
    from t2f_tasks.workspace import paths
    from t2f_tasks.workspace.params import load_params

    profile = load_params().profile
    for name in names:
        if name == "table4":
            raise InputError("table4: has no files of its own; its parameters are under `realism` in params.yaml")
        if ALIASES.get(name, name) not in STUDIES:
            raise InputError(f"{name}: no such study; the studies are {', '.join(sorted(STUDIES))}")
    for study in (ALIASES.get(name, name) for name in names):
        write_study(study, profile)
        print(f"Edit {paths.STUDIES / study / 'params.yaml'}, then type `t2f run {study}`.")


def export_table(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="table1, table2, table3, table4 or figure4.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty directory.")],
) -> None:
    """Write a finished table with the parameters, lock files and data file names that produced it."""
    from t2f_flows.dvc.graph import plan_run
    from t2f_tasks.stages import link
    from t2f_tasks.studies import STUDIES
    from t2f_tasks.studies.bundle import check_table_name
    from t2f_tasks.workspace import paths
    from t2f_tasks.workspace.params import load_params

    params = load_params()
    check_table_name(table)
    if table in STUDIES and not (paths.STUDIES / table / "dvc.lock").is_file():
        raise InputError(f"{table}: has not run in this workspace; use `t2f run {table}`")
    link.run_stage(params)  # so that DVC hashes this installation
    graph, possibly_stale = plan_run([table])
    if stale_name := next((name for name in graph if name in possibly_stale), None):
        raise InputError(f"{table}: its stage {stale_name} is not up to date; use `t2f run {table}`")
    from t2f_tasks.studies.bundle_export import export_bundle

    stage_names = [str(stage.command).removeprefix(_STAGE_COMMAND_PREFIX) for stage in graph.values()]
    export_bundle(table, stage_names, params, out)
    print(f"Wrote {table} to {out}")


def rerun_row(
    system: Annotated[str, typer.Argument(metavar="ROW", help="The row's `system` in the published table.")],
) -> None:
    """Run one row in a workspace from `t2f init --from`, and compare it with the published row."""
    from t2f_flows.dvc.graph import read_graph
    from t2f_tasks.studies.bundle import PUBLISHED_DIRECTORY, Bundle
    from t2f_tasks.studies.rows import compare_row, find_row_stage

    if not PUBLISHED_DIRECTORY.is_dir():
        raise InputError(f"{Path.cwd()}: has no published table; create a workspace with `t2f init DIR --from BUNDLE`")
    bundle = Bundle.load(PUBLISHED_DIRECTORY)
    command = _STAGE_COMMAND_PREFIX + find_row_stage(bundle, system)
    addresses = [name for name, stage in read_graph([bundle.manifest.table]).items() if stage.command == command]
    if not addresses:
        raise InputError(f"{system}: no stage of this workspace runs `{command}`")
    run_pipeline(addresses)
    lines, agrees = compare_row(bundle, system)
    print("\n".join(lines))
    if not agrees:
        sys.exit(1)
