"""Reading the tables of `t2f tables` from an MLflow store, and exporting them."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Run

from t2f_core.errors import InputError
from t2f_core.io.files import write_text
from t2f_core.report.paper_tables import TABLE_SPECS, TableRow, build_table, list_table_systems
from t2f_core.report.tables import format_csv
from t2f_core.report.verdict import build_comparison_table
from t2f_tasks.registry.history import RegistrySnapshot
from t2f_tasks.registry.results import read_workspace_records
from t2f_tasks.tracking import store
from t2f_tasks.tracking.runs import ORIGIN_TAG, RunOrigin, export_run

log = logging.getLogger(__name__)

_OVERVIEW_TABLES = ("mappers", "champions", "versions")
_TABLE_NAMES = (*TABLE_SPECS, *_OVERVIEW_TABLES, "lineage")


class ResultTable(NamedTuple):
    frame: pd.DataFrame
    runs: list[Run]  # empty for the registry's tables, whose rows are not runs


@store.translate_errors()
def read_tables(
    names: Sequence[str], protocol: str | None, model_version: int | None = None, *, with_overview: bool = False
) -> dict[str, ResultTable]:
    """Those tables in `names` that have rows under `protocol`, by default each data set's latest.

    Empty `names` selects the paper's tables and, if `with_overview`, also `_OVERVIEW_TABLES`. `model_version` is the
    subject of `lineage`.
    """
    _check_names(names, _TABLE_NAMES, "no such table")
    store.require_store("tables")
    selected = names or [*TABLE_SPECS, *(_OVERVIEW_TABLES if with_overview else ())]
    tables = {name: _read_table(name, protocol, model_version) for name in selected}
    tables = {name: table for name, table in tables.items() if not table.frame.empty}
    if not tables:
        subject = protocol or ", ".join(names) or "any table"
        advice = "use `t2f run table1` and so on, or `t2f publish DIR`"
        if set(names) & set(_OVERVIEW_TABLES):
            advice = "use `t2f run`, or `t2f publish` after `dvc pull`"
        raise InputError(f"{store.get_redacted_uri()}: no rows of {subject}; {advice}")
    return tables


@store.translate_errors()
def read_reruns(names: Sequence[str], protocol: str | None) -> dict[str, ResultTable]:
    """The paper's tables in `names` under `protocol`, without imported runs. Empty if no run is left."""
    _check_names(names, list(TABLE_SPECS), "no such table for --compare")
    store.require_store("tables")
    workspace_keys = {record["key"] for record in read_workspace_records()}

    def is_rerun(run: Run) -> bool:
        if ORIGIN_TAG in run.data.tags:
            return bool(run.data.tags[ORIGIN_TAG] == RunOrigin.WORKSPACE)
        return run.data.tags.get("key") in workspace_keys  # t2f 0.6 did not record a run's origin

    tables = {
        name: _build_run_table(name, filter(is_rerun, _search_finished_rows(name)), protocol)
        for name in names or TABLE_SPECS
    }
    return {name: table for name, table in tables.items() if table.runs}


def _check_names(names: Sequence[str], valid_names: Sequence[str], message: str) -> None:
    if unknown := set(names) - set(valid_names):
        raise InputError(f"{min(unknown)}: {message}; the tables are {', '.join(valid_names)}")


def _read_table(name: str, protocol: str | None, model_version: int | None) -> ResultTable:
    if name in TABLE_SPECS or name == "mappers":
        return _build_run_table(name, _search_finished_rows(name), protocol)
    registry = RegistrySnapshot(MlflowClient())
    if name == "lineage":
        return ResultTable(registry.build_lineage_table(model_version), [])
    frame = registry.build_champion_table() if name == "champions" else registry.build_version_table()
    return ResultTable(frame[frame["protocol"] == protocol] if protocol and not frame.empty else frame, [])


def _build_run_table(name: str, table_runs: Iterable[Run], protocol: str | None) -> ResultTable:
    """Build the table `name` from the latest run per row under `protocol`. `table_runs` is ordered latest first."""
    protocols_by_dataset: dict[str, str] = {}
    latest_runs: dict[tuple[str, str, str], Run] = {}
    other_protocols = set()
    for run in table_runs:
        tags = run.data.tags
        if tags["protocol"] == protocols_by_dataset.setdefault(tags["dataset"], protocol or tags["protocol"]):
            latest_runs.setdefault((tags["dataset"], tags["system"], tags.get("baseline", "")), run)
        elif not protocol:
            other_protocols.add(tags["protocol"])
    if other_protocols:
        log.info("%s also has rows under %s; choose one with --protocol.", name, ", ".join(sorted(other_protocols)))
    runs = [run for _, run in sorted(latest_runs.items())]
    rows = [TableRow(run.data.tags, run.data.metrics) for run in runs]
    if name == "mappers":
        return ResultTable(build_comparison_table(rows, RegistrySnapshot(MlflowClient()).versions_by_weights), runs)
    return ResultTable(build_table(name, rows, list_table_systems(name)), runs)


def _search_finished_rows(table: str) -> Iterator[Run]:
    client = MlflowClient()
    experiment = client.get_experiment_by_name(f"t2f/{table}")
    if experiment is None:
        return
    query = {"filter_string": "status = 'FINISHED' AND tags.system != ''", "order_by": ["end_time DESC"]}
    page = None
    while page is None or page.token:
        page = client.search_runs([experiment.experiment_id], page_token=page and page.token, **query)
        yield from page


@store.translate_errors()
def export_tables(tables: Mapping[str, ResultTable], output_directory: Path) -> None:
    """Write each of `tables` to `output_directory`, as NAME.csv and as its rows' run records in NAME.runs.jsonl."""
    for name, table in tables.items():
        if table.runs:
            lines = (json.dumps(export_run(run, f"t2f/{name}"), ensure_ascii=False) + "\n" for run in table.runs)
            write_text(output_directory / f"{name}.runs.jsonl", "".join(lines))
        write_text(output_directory / f"{name}.csv", format_csv(table.frame))
